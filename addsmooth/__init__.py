"""Nonparametric regression that finds out where a relationship is additive and where it is not."""

import lazy_loader

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
