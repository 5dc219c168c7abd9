"""Summaries, plots and reports. Each is imported on first use, as matplotlib is slow to load."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
