"""Contents to a file and back. A file cannot run code of its choosing."""

import importlib
import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from os import PathLike
from tokenize import TokenError
from types import ModuleType
from typing import Any

import numpy as np

from addsmooth.data.safety import check_safe
from addsmooth.errors import SmoothError
from addsmooth.runtime import write_atomically
from addsmooth.storage import format1, format2
from addsmooth.storage.codec import Reader, Writer
from addsmooth.storage.merged import unmerged
from addsmooth.storage.record import Contents, Functions

FORMAT, VERSION = "addsmooth", 4
# All that a damaged archive can raise on its way through zipfile, NumPy and JSON.
_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, EOFError, OSError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, OverflowError),
)


def save(contents: Contents, path: str | PathLike[str]) -> None:
    request = contents.analysis.observations.request
    for own in (request, *request.sides.values()):
        check_safe(own.parsed, own.context)
    write = Writer()
    state = {key: write(value) for key, value in contents.record()[0].items()}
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
                raise SmoothError(f"{path} has format {header['version']}. Upgrade addsmooth.")
            return unpack(header, arrays, functions, trusted=False)
        except SmoothError:
            raise
        except _DAMAGE as error:
            raise SmoothError(f"{path} is not a saved addsmooth result, or is damaged.") from error


def unpack(
    header: dict[str, Any], arrays: dict[str, Any], functions: Functions, trusted: bool = True
) -> Contents:
    """Make the contents from a record of any version. Only a pickle's formulas are `trusted`."""
    read = Reader(arrays)
    if header["version"] == 1:
        record = format1.upgraded(header, read, functions)
    elif header["version"] == 2:
        record = format2.upgraded(header, arrays)
    else:
        record = {key: read(value) for key, value in header.items()}
    if header["version"] < 3 and not record["family"].of_mean and not record["choice"].robust:
        record["choice"] = replace(record["choice"], name="HC1")  # as a quantile's errors then were
    merged = record.get("copies") is not None
    return (unmerged if merged else Contents.of)(record, functions, trusted)


class Pickled:
    """Pickles as the contents, with the caller's functions too."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        (state, functions), write = self.contents.record(), Writer(pickled=True)
        header = {"version": VERSION} | {key: write(value) for key, value in state.items()}
        modules = [name for name, own in functions.items() if isinstance(own, ModuleType)]
        named = functions | {name: _Module(functions[name].__name__) for name in modules}
        return unpack, (header, write.arrays, named)


@dataclass(frozen=True)
class _Module:
    """Pickles as the module of this name."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)
