"""Fits and scores the timing model on measured times."""
