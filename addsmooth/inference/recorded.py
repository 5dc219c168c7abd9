"""Values that need all the rows, and so are recorded where those are not at hand."""

from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from typing import Any, TypeVar

Known = Mapping[str, Any]  # by the names of the properties that they stand for
T = TypeVar("T")


def recorded(compute: Callable[[Any], T]) -> cached_property[T]:
    """Make a cached property that is computed only if its owner's `known` values lack it."""

    @wraps(compute)
    def value(owner: Any) -> Any:
        return owner.known[compute.__name__] if compute.__name__ in owner.known else compute(owner)

    return cached_property(value)
