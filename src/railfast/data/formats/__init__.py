"""One module per label format: a pure parser, and a writer where `convert` offers one."""
