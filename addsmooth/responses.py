"""From the arguments `family` and `quantile` to a checked response."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from addsmooth.errors import SmoothError, check_choice
from addsmooth.estimators.links import LinkResponse
from addsmooth.estimators.quantiles import QuantileResponse
from addsmooth.estimators.response import Response
from addsmooth.projection.points import Array

FAMILIES = {"gaussian": "Gaussian", "binomial": "Binomial", "poisson": "Poisson", "gamma": "Gamma"}


def response_for(
    name: str, y: Array, weights: Array, offset: Array, family: Any, quantile: float | None
) -> Response:
    unit = float(weights.mean())
    relative = weights / unit
    if family is not None:
        family = _family(family)
        if (type(family).__name__, type(family.link).__name__.lower()) == ("Gaussian", "identity"):
            family = None
    if quantile is not None:
        if family is not None:
            raise SmoothError("Give family= or quantile=, not both.")
        if not (isinstance(quantile, float | np.floating) and 0 < quantile < 1):
            raise SmoothError(f"quantile must be one number between 0 and 1, not {quantile!r}.")
        return QuantileResponse(y, relative, offset, float(quantile), unit=unit)
    if family is None:
        return Response(y, relative, offset, unit=unit)
    kind = type(family).__name__
    needs, valid = {
        "Binomial": ("between 0 and 1 (with the trials as weights)", (y >= 0) & (y <= 1)),
        "Poisson": ("0 or more", y >= 0),
        "Gamma": ("positive", y > 0),
    }.get(kind, ("", np.ones(len(y), bool)))
    if not valid.all():
        raise SmoothError(
            f"The {kind} family needs {name} to be {needs}, but it has {y[~valid][0]:g}."
        )
    response = LinkResponse(y, relative, offset, family, unit=unit)
    if response.known_scale and (not y.any() or (kind == "Binomial" and np.all(y == 1))):
        raise SmoothError(
            f"{name} is {y[0]:g} in every row, so the {kind} family has nothing to fit."
        )
    return replace(response, weights=weights, unit=1.0) if response.known_scale else response


def _family(family: Any) -> Any:
    from statsmodels.genmod import families  # slow to import, and most fits need no family

    if isinstance(family, str):
        check_choice("family", family.lower(), FAMILIES)
        family = getattr(families, FAMILIES[family.lower()])
    family = family() if isinstance(family, type) else family
    check_choice("family", type(family).__name__, FAMILIES.values())
    return type(family)(family.link)
