"""railfast against its peers, in turn, on the same data, size and cores."""
