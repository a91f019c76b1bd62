"""The modules that the two papers add to their base detectors."""
