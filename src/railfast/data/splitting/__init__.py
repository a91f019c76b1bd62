"""Which photos are kin, and the splits and folds that keep them together."""
