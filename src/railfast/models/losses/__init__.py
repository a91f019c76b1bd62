"""Label assignment and losses, batched and free of host synchronisation."""
