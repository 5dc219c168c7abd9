"""Distributions of the response. A new one is a subclass of `Likelihood`, named in `choice.py`."""
