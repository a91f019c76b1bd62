"""The embedded sample: synthetic top-down track scenes, drawn from a seed."""
