"""Threads, the progress bar and safe writing."""

import functools
import inspect
import os
import shutil
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

P = ParamSpec("P")
T = TypeVar("T")

MOST_THREADS = 4  # passes over the rows are bound by memory beyond that
_bar: ContextVar[tqdm | None] = ContextVar("bar", default=None)
_threads: ContextVar[int] = ContextVar("threads", default=0)


def thread_count() -> int:
    """Count the threads to use. That reads several files, so a public call does it once."""
    return _threads.get() or _allowed_threads()


def _allowed_threads() -> int:
    """Count those that a container's quota, the affinity and OMP_NUM_THREADS allow."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpu_count(), MOST_THREADS, max(int(asked), 1) if asked.isdigit() else MOST_THREADS)


_limiting = threading.Lock()  # held by the one call that has limited BLAS
_controller = functools.cache(ThreadpoolController)


def single_threaded_blas(function: Callable[P, T]) -> Callable[P, T]:
    """Limit BLAS, whose threads slow the many small solves. The engine has its own for rows.

    The limit is the whole process's, and only the thread that set it can lift it. So of calls that
    overlap, only the first sets it.
    """

    @functools.wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        if not _limiting.acquire(blocking=False):
            return function(*args, **kwargs)
        with ExitStack() as stack:
            stack.callback(_limiting.release)
            stack.callback(_threads.reset, _threads.set(_allowed_threads()))
            stack.enter_context(_controller().limit(limits=1, user_api="blas"))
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
    """An existing file is replaced only once the new one is whole, and keeps its permissions."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def progress_bar(show: bool | None, unit: str = "fits") -> Iterator[None]:
    """Count each `tick` inside. With `show` None, long fits show to a watching user."""
    if sys.stderr is None:
        show = False
    if show is False or (show is None and not (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield
        return
    with tqdm(desc="Tuning", unit=f" {unit}", delay=0 if show else 2, leave=False) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def tick(unit: str = "fits") -> None:
    """Advance the progress bar, if there is one that counts this unit."""
    if (bar := _bar.get()) is not None and bar.unit == f" {unit}":
        bar.update()
