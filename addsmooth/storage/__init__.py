"""Saved results: a NumPy archive with a header of strict JSON, and no pickle."""
