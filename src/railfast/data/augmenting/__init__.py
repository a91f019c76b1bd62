"""Changed photos: training batches, offline copies and simulated bad conditions."""
