"""From the arguments `family` and `quantile` to a family."""

from typing import Any

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError, check_choice
from addsmooth.likelihoods.beta import Beta
from addsmooth.likelihoods.counts import (
    Binomial,
    NegativeBinomial,
    Poisson,
    QuasiBinomial,
    QuasiPoisson,
)
from addsmooth.likelihoods.gaussian import Gaussian
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.likelihoods.positive import Gamma, InverseGaussian, Tweedie
from addsmooth.likelihoods.quantile import Quantile
from addsmooth.likelihoods.student import Student

# Each name's family, and its link among statsmodels'.
FAMILIES: dict[str, tuple[type[Likelihood], str | None]] = {
    "gaussian": (Gaussian, None),
    "binomial": (Binomial, "Logit"),
    "poisson": (Poisson, "Log"),
    "gamma": (Gamma, "Log"),
    "negativebinomial": (NegativeBinomial, "Log"),
    "tweedie": (Tweedie, "Log"),
    "beta": (Beta, "Logit"),
    "t": (Student, None),
    "quasipoisson": (QuasiPoisson, "Log"),
    "quasibinomial": (QuasiBinomial, "Logit"),
    "inversegaussian": (InverseGaussian, "Log"),
}
_IN_R = {"tw": "tweedie", "betar": "beta", "scat": "t"}
_IN_R |= dict.fromkeys(["nb", "negbin"], "negativebinomial")


def family_for(family: Any, quantile: float | None) -> Likelihood:
    """A name estimates the family's parameter, and a statsmodels instance fixes it."""
    family = "gaussian" if family is None else family
    found = _named(family) if isinstance(family, str) else _given(family)
    if quantile is None:
        return found
    if not found.least_squares:
        raise SmoothError("Give family= or quantile=, not both.")
    if not (isinstance(quantile, float | np.floating) and 0 < quantile < 1):
        raise SmoothError(f"quantile must be one number between 0 and 1, not {quantile!r}.")
    return Quantile(estimated=True, tau=float(quantile))


def _named(name: str) -> Likelihood:
    key = "".join(filter(str.isalpha, name.lower()))
    if key in _IN_R:
        raise SmoothError(f"mgcv's family {name!r} is {_IN_R[key]!r} here.")
    check_choice("family", key if key in FAMILIES else name, FAMILIES)
    kind, link = FAMILIES[key]
    if link is None:
        return kind(estimated=bool(kind.shape_bounds))
    from statsmodels.genmod.families import links  # slow to import, and most fits need no link

    return kind(getattr(links, link)(), estimated=bool(kind.shape_bounds))


def _given(family: Any) -> Likelihood:
    family = family() if isinstance(family, type) else family
    if isinstance(family, Likelihood):
        return family
    name = type(family).__name__
    check_choice("family", name.lower() if name.lower() in FAMILIES else name, FAMILIES)
    kind, link, shape = FAMILIES[name.lower()][0], family.link, tuple[float, ...]()
    if kind is NegativeBinomial:
        shape = (float(np.log(family.alpha)),)
    elif kind is Tweedie:
        power = float(family.var_power)
        if power in (limits := {0: Gaussian, 1: QuasiPoisson, 2: Gamma, 3: InverseGaussian}):
            kind = limits[int(power)]
        elif 1 < power < 2:
            shape = (float(special.logit(power - 1)),)
        else:
            raise SmoothError(
                f"The Tweedie family needs a var_power from 1 to 2, or 0 or 3, not {power:g}."
            )
    return kind(None if type(link).__name__.lower() == "identity" else link, shape)
