"""Contents to a file and back. A file cannot run code of its choosing."""

from __future__ import annotations

import importlib
import json
import zipfile
import zlib
from os import PathLike
from tokenize import TokenError
from types import ModuleType
from typing import Any

import numpy as np

from addsmooth.data.safety import check_safe
from addsmooth.errors import SmoothError
from addsmooth.fitting.dispatch import Options
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.likelihoods.choice import FAMILIES
from addsmooth.likelihoods.quantile import Quantile
from addsmooth.projection import Blocks, Columns, Component, Groups, Moments, Tiled
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.basis import By, Constant, Linear
from addsmooth.projection.bases.directions import Bends, Contrasts, Waves
from addsmooth.projection.bases.extension import Extension
from addsmooth.projection.bases.lattice import Lattice
from addsmooth.projection.bases.lines import BlendedLines, GridLines
from addsmooth.projection.bases.products import Product, Window
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.kernels import Kernel
from addsmooth.projection.points import Series
from addsmooth.runtime import write_atomically
from addsmooth.search.rows import Predictor
from addsmooth.search.selection import Selection
from addsmooth.search.working import Spread
from addsmooth.storage import format1
from addsmooth.storage.codec import Reader, Writer
from addsmooth.storage.contents import Contents, Functions
from addsmooth.terms import FactorTerm, LinearTerm, RandomTerm, SmoothTerm
from addsmooth.terms.parts import Finding
from addsmooth.terms.reading import Reading

FORMAT, VERSION = "addsmooth", 2
TYPES: tuple[type, ...] = (
    *(Axis, BlendedLines, GridLines, Kernel, Lattice, Bends, Contrasts, Waves, By),
    *(Constant, Linear, Component, Product, Window, Groups, Tiled),
    *(
        Blocks,
        Extension,
        Columns,
        Moments,
        Covariance,
        Series,
        Predictor,
        Spread,
        Selection,
        Finding,
        Reading,
    ),
    *(LinearTerm, FactorTerm, SmoothTerm, RandomTerm, Options, CovarianceChoice, Quantile),
    *(kind for kind, _ in FAMILIES.values()),
    *format1.TYPES,
)
# All that a damaged archive can raise on its way through zipfile, NumPy and JSON.
_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, EOFError, OSError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, OverflowError),
)


def save(contents: Contents, path: str | PathLike[str]) -> None:
    request = contents.analysis.observations.request
    for own in filter(None, (request, request.noise)):
        check_safe(own.parsed, own.context)
    write = Writer(TYPES)
    state = {key: write(value) for key, value in contents.state()[0].items()}
    text = json.dumps({"format": FORMAT, "version": VERSION, **state}, allow_nan=False)
    with write_atomically(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **write.arrays)


def load(path: str | PathLike[str], functions: Functions) -> Contents:
    with open(path, "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError("another format")
            if header["version"] > VERSION:
                raise SmoothError(
                    f"{path} has format {header['version']}. Upgrade addsmooth to read it."
                )
            return unpack(header, arrays, functions, trusted=False)
        except SmoothError:
            raise
        except _DAMAGE as error:
            raise SmoothError(
                f"{path} is not a saved addsmooth result, or it is damaged."
            ) from error


def unpack(
    header: dict[str, Any], arrays: dict[str, Any], functions: Functions, trusted: bool = True
) -> Contents:
    read = Reader(TYPES, arrays)
    if header["version"] == 1:
        return Contents.of(format1.upgraded(header, read, functions, trusted), functions, trusted)
    return Contents.of({key: read(value) for key, value in header.items()}, functions, trusted)


class Pickled:
    """Pickles as the contents, with the caller's functions too."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        (state, functions), write = self.contents.state(), Writer(TYPES, trusted=True)
        header = {"version": VERSION} | {key: write(value) for key, value in state.items()}
        named = {
            name: _Module(own.__name__) if isinstance(own, ModuleType) else own
            for name, own in functions.items()
        }
        return unpack, (header, write.arrays, named)


class _Module:
    """Pickles as the module of this name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)
