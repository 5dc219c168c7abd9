"""The upgrade from format 2, whose entries were named after classes and held all their fields."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from addsmooth.projection.points import Array
from addsmooth.storage.codec import Reader
from addsmooth.storage.record import Record
from addsmooth.storage.schema import KINDS

_RENAMED = {
    **{"Family": "gaussian", "Student": "t", "Component": "curve", "Spread": "noise"},
    "CovarianceChoice": "cov_type",
}


def upgraded(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Record:
    """Return the record that gives the same fit. A file with rows did not hold its design."""
    read = Reader(arrays, _Entries())
    old = {key: read(value) for key, value in header.items()}
    known, working, learned = old["known"], old.get("working"), old.get("learned", ())
    return _with_sides(old) | {
        "learned": [own for own in learned if own],
        "covariance": known and known["covariance"],
        "working": working and working | {"errors": None},
    }


def _with_sides(old: Record) -> Record:
    return old | {"sides": {"noise": _with_sides(old["noise"])} if old["noise"] else {}}


class _Entries:
    """Makes today's objects from the entries of format 2."""

    def __init__(self) -> None:
        self.kinds = {name.replace(" ", ""): name for name in KINDS}
        self.trust: dict[Any, tuple[float, float]] = {}  # by axis: it was no field of the curve

    def __call__(self, name: str, fields: dict[str, Any]) -> Any:
        kind, names = KINDS[_RENAMED.get(name) or self.kinds[name.lower()]]
        changes: Callable[..., dict[str, Any]] = getattr(self, f"_{name.lower()}", dict)
        fields = fields | changes(**fields)
        made = kind(**{key: fields[key] for key in names.split() if key in fields})
        if name == "Axis":
            self.trust[made] = fields["trust"]
        return made

    def _component(self, lines: Any, tempered: bool, **_: Any) -> dict[str, Any]:
        return {"fences": lines.axis.fences, "trust": self.trust[lines.axis]} if tempered else {}

    def _contrasts(self, levels: int, **_: Any) -> dict[str, Any]:
        return {"ranks": np.arange(levels)}

    def _finding(self, role: str, variances: Array, tilt: float, **_: Any) -> dict[str, Any]:
        mixing = np.eye(len(variances) * (role == "random"))
        mixing[1:2, :1] = tilt
        return {"mixing": mixing}

    def _moments(self, weight: float, **_: Any) -> dict[str, Any]:
        return {"weight": np.array([weight])}

    def _predictor(self, shift: float, **_: Any) -> dict[str, Any]:
        return {"shifts": np.array([shift])}

    def _quantile(self, **_: Any) -> dict[str, Any]:
        return {"estimated": True}

    def _selection(self, drift: Any, doubt: Any, spread: Any, **_: Any) -> dict[str, Any]:
        df = spread.edf if spread else 0.0
        return {"parameter_error": drift, "prior_excess": doubt, "noise": spread, "other_df": df}
