"""The one training loop, and the search for its learning rate."""
