"""Threads, the progress bar and safe writing."""

import functools
import inspect
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

P = ParamSpec("P")
T = TypeVar("T")

_controller = functools.cache(ThreadpoolController)


def single_threaded_blas(function: Callable[P, T]) -> Callable[P, T]:
    """Threaded BLAS slows the many small solves. The engine has threads of its own for rows."""

    @functools.wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return limited


def public_calls(cls: type[T]) -> type[T]:
    """Apply `single_threaded_blas` to a class's public methods."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, single_threaded_blas(member))
    return cls


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """An existing file is replaced only once the new one is whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def progress_bar(show: bool | None) -> Iterator[Callable[[], object]]:
    """Yields a function to call for each candidate fit. None shows long fits to a watching user."""
    if show is False or (show is None and not (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield tuple
        return
    with tqdm(desc="Tuning", unit=" fits", delay=0 if show else 2, leave=False) as bar:
        yield bar.update
