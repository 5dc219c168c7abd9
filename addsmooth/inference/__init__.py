"""Variances, effects and tests, written against the linear-smoother interface."""
