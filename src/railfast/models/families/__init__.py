"""One file per family of detectors."""
