"""Saved results: a NumPy archive with a header of strict JSON, and no pickle."""

from addsmooth.storage.archive import Pickled, load, save
from addsmooth.storage.record import Contents

__all__ = ["Contents", "Pickled", "load", "save"]
