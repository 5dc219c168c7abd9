"""Which estimator a formula and the options of `fit` ask for, and which pairings exist."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from addsmooth import limits
from addsmooth.errors import SmoothError, check_choice
from addsmooth.estimators.blended import BlendedAdditive
from addsmooth.estimators.classic import LocalAdditive, SmoothBackfit
from addsmooth.estimators.criteria import CRITERIA
from addsmooth.estimators.curves import curves_of, kernel_name
from addsmooth.estimators.joined import Joined
from addsmooth.estimators.lecture import Backfit, HengartnerSperlich, MarginalIntegration
from addsmooth.estimators.linear_additive import DefaultLinearAdditive, LinearAdditive
from addsmooth.estimators.oracle_step import OracleStep, Series
from addsmooth.estimators.problem import Estimator
from addsmooth.estimators.single_index import SingleIndex
from addsmooth.estimators.textbook import GloballyPenalised, LocalPolynomial
from addsmooth.terms import INTERCEPT, WINDOWED, Term

LECTURE: dict[str, tuple[Callable[..., Estimator], tuple[str, ...]]] = {
    "backfit": (Backfit, ()),
    "marginal_integration": (MarginalIntegration, ("nuisance_degree",)),
    "hengartner_sperlich": (HengartnerSperlich, ("dirac",)),
    "two_step": (Series, ()),
}
METHODS = ("smooth_backfit", *LECTURE)


@dataclass(frozen=True)
class Options:
    """The arguments of `fit` that choose the estimator."""

    method: str = "smooth_backfit"
    classic: bool = False
    oracle_step: bool = False
    criterion: str = "aicc"
    method_kwds: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("criterion", self.criterion, CRITERIA)
        for name in ("classic", "oracle_step"):
            check_choice(f"value of {name}", getattr(self, name), (True, False))
        for name in self.method_kwds:
            known = LECTURE[self.method][1] if self.method in LECTURE else ()
            check_choice(f"option of method {self.method!r}", name, known)
        check_choice("nuisance_degree", self.method_kwds.get("nuisance_degree", 1), (0, 1))

    @property
    def stepped(self) -> bool:
        return self.oracle_step or self.method == "two_step"

    @property
    def additive_only(self) -> bool:
        return self.oracle_step or self.method in LECTURE


def estimator_for(terms: tuple[Term, ...], options: Options, loss: str, rows: int) -> Estimator:
    """`loss` is "squared", "link" or "quantile". Raises where a pairing does not exist."""
    smooth = [term for term in terms if not term.linear]
    if not smooth:
        return BlendedAdditive()
    term = next((term for term in smooth if term.multivariate), None)
    _check_pairing(terms, term, options, loss)
    _check_size(smooth, term, options, rows)
    if term is None:
        pilot: Estimator = SmoothBackfit() if options.classic else BlendedAdditive()
        if options.method in LECTURE:
            pilot = LECTURE[options.method][0](**options.method_kwds)
        return OracleStep(pilot) if options.stepped else pilot

    degree = int(term.kind not in ("nw", "nwa"))
    core: Estimator
    if term.kind == "si":
        core = SingleIndex()
    elif term.kind == "gpe":
        core = GloballyPenalised()
    elif term.kind in ("ll", "nw") or term.penalty == 0:
        core = LocalPolynomial(degree)
    elif not options.classic:
        return BlendedAdditive() if term.kind == "ladd" else DefaultLinearAdditive(degree)
    elif term.kind == "ladd" or term.penalty == np.inf:
        core = LocalAdditive()
    else:
        core = LinearAdditive(LocalAdditive(), degree)
    return Joined(core, options.classic)


def _is_textbook(term: Term, options: Options) -> bool:
    """Whether the term has a part whose cost grows faster than the rows."""
    if options.classic or options.additive_only or term.degree == 0:
        return True
    if term.kind in ("lla", "nwa"):
        return term.penalty != np.inf and (term.h is not None or term.penalty is not None)
    return term.kind not in ("s", "ladd")


def _check_pairing(terms: tuple[Term, ...], term: Term | None, options: Options, loss: str) -> None:
    smooth = [other for other in terms if not other.linear]
    asked = "oracle_step=True" if options.oracle_step else f"method={options.method!r}"
    if options.additive_only:
        for other in smooth:
            if other.multivariate or other.by or other.bounds:
                raise SmoothError(
                    f"{asked} is for plain s() terms, and cannot fit {other.label}. "
                    "Write s(x1) + s(x2), or use the default method."
                )
        pilots = options.method in ("marginal_integration", "hengartner_sperlich")
        if pilots and len({(kernel_name(other), other.degree) for other in smooth}) > 1:
            raise SmoothError(f"{asked} has one pilot: give every s() the same kernel and degree.")
        if options.method == "marginal_integration" and not smooth[0].degree:
            raise SmoothError(f"{asked} has a local linear pilot: remove degree=0.")
        if isinstance(point := options.method_kwds.get("dirac"), Mapping):
            for name in point:
                check_choice("covariate in dirac", name, [other.covariates[0] for other in smooth])
    if loss != "squared":
        default = not (
            options.classic or options.additive_only or (term and term.kind not in WINDOWED)
        )
        if loss == "quantile" and (term or not (default or options.method == "two_step")):
            raise SmoothError(
                "quantile= is for s() and linear terms, by the default method or method='two_step'."
            )
        if not (default or options.method == "two_step") or (term and term.penalty == 0):
            raise SmoothError(
                "family= is for the default fit of s(), ladd(), lla() and nwa(), and for s() with "
                "method='two_step'. Remove the other options, or the family."
            )
    for other in smooth:
        textbook = _is_textbook(other, options)
        blended = not textbook and (other.kind in ("s", "ladd") or other.penalty == np.inf)
        if blended and (other.kernel or other.bounds):
            raise SmoothError(
                f"{other.label} is a blended fit, which has one kernel of its own. "
                "Remove kernel= and bounds=, or use fit(classic=True)."
            )
        if len(other.window or ()) == 1 and other.window != (np.inf,) and not options.classic:
            raise SmoothError(
                f"{other.label} has one covariate, and so is additive. Remove window=."
            )
        if textbook and all(each.label != INTERCEPT for each in terms):
            raise SmoothError(f"{other.label} holds a constant. Keep the formula's intercept.")


def _check_size(smooth: list[Term], term: Term | None, options: Options, rows: int) -> None:
    limits.COMPONENTS.check(len(curves_of(tuple(smooth))), "The formula")
    for other in smooth:
        if _is_textbook(other, options):
            limits.TEXTBOOK_ROWS.check(rows, other.label)
    if term and options.classic and term.kind in WINDOWED:
        limits.BOX_ROWS.check(rows, f"Classic {term.label}")
    if term and term.kind == "gpe" and term.penalty not in (0, np.inf):
        limits.GRID_CELLS.check(4 ** len(term.covariates), term.label)
