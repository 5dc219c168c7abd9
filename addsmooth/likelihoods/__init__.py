"""Distributions of the response. A new one is a subclass of `Family`, and a line in `choice.py`."""
