"""Detectors, their blocks and their losses."""
