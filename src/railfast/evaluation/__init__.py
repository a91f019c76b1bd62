"""Scoring detections and timing models."""
