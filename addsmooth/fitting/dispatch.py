"""Which estimator a formula and the options of `fit` ask for, and which pairings exist."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from addsmooth import limits
from addsmooth.data.checks import check_alone
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.default import Default
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.published.classic import LocalAdditive, SmoothBackfit
from addsmooth.published.full import GloballyPenalised, LocalPolynomial
from addsmooth.published.joined import Joined
from addsmooth.published.lecture import Backfit, HengartnerSperlich, MarginalIntegration
from addsmooth.published.linear_additive import LinearAdditive
from addsmooth.published.oracle_step import OracleStep, Splines
from addsmooth.published.problem import Estimator
from addsmooth.published.single_index import SingleIndex
from addsmooth.search.budget import Budget
from addsmooth.search.criteria import CRITERIA
from addsmooth.terms import INTERCEPT, WINDOWED, Term
from addsmooth.terms.curves import curves_of, kernel_name

LECTURE: dict[str, tuple[Callable[..., Estimator], tuple[str, ...]]] = {
    "backfit": (Backfit, ()),
    "marginal_integration": (MarginalIntegration, ("nuisance_degree",)),
    "hengartner_sperlich": (HengartnerSperlich, ("dirac",)),
    "two_step": (Splines, ()),
}
METHODS = ("smooth_backfit", *LECTURE)
MARGIN = 6.0  # what a finite λ must gain over the default pilot, as it makes the fit pointwise


@dataclass(frozen=True)
class Options:
    """The arguments of `fit` that choose the estimator."""

    method: str = "smooth_backfit"
    classic: bool = False
    oracle_step: bool = False
    criterion: str | None = None
    method_kwds: Mapping[str, Any] = field(default_factory=dict)
    budget: Budget = Budget()

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        if not isinstance(self.budget, Budget):
            raise SmoothError(f"budget must be an addsmooth.Budget, not {self.budget!r}.")
        if self.criterion is not None:
            check_choice("criterion", self.criterion, (*CRITERIA, "reml"))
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

    @property
    def named_criterion(self) -> str | None:
        return None if self.criterion == "reml" else self.criterion


def estimator_for(terms: tuple[Term, ...], options: Options, mixed: bool = False) -> Estimator:
    """`mixed` says that a finite λ was selected, where the formula gives none."""
    default = Default(criterion=options.named_criterion)
    smooth = [term for term in terms if term.smooth]
    if not any(mixed or is_published(term, options) or term.kind == "nwa" for term in smooth):
        return default
    term = next((term for term in smooth if term.multivariate), None)
    if term is None:
        pilot: Estimator = SmoothBackfit() if options.classic else default
        if options.method in LECTURE:
            pilot = LECTURE[options.method][0](**options.method_kwds)
        return OracleStep(pilot) if options.stepped else pilot

    degree = int(term.kind not in ("nw", "nwa"))
    core: Estimator
    if term.kind == "si":
        core = SingleIndex(degree=int(not options.classic))
    elif term.kind == "gpe":
        core = GloballyPenalised()
    elif term.kind in ("ll", "nw") or term.penalty == 0:
        core = LocalPolynomial(degree)
    elif options.classic:
        additive = term.kind == "ladd" or term.penalty == np.inf
        core = LocalAdditive() if additive else LinearAdditive(LocalAdditive(), degree)
    elif mixed or is_published(term, options):
        core = LinearAdditive(Default(pilot=True), degree, (0.5, 1.0), MARGIN)
    else:
        return default if term.kind != "nwa" else Default(True, default.criterion)
    return Joined(core, options.classic)


def may_mix(terms: tuple[Term, ...], options: Options, family: Likelihood, rows: int) -> bool:
    """Whether nwa() is free to select a finite λ: (2.12) is a published fit, with its limits."""
    free = [
        t for t in terms if t.kind == "nwa" and t.penalty is None and not is_published(t, options)
    ]
    if not (free and family.least_squares):
        return False
    try:
        _check_published(terms, free, options, rows)
    except SmoothError:
        return False
    return True


def is_published(term: Term, options: Options) -> bool:
    """Whether a smooth term has a part from the papers, whose cost grows faster than the rows."""
    if options.classic or options.additive_only or term.degree == 0:
        return True
    if term.kind in ("lla", "nwa"):
        return term.penalty != np.inf and (term.h is not None or term.penalty is not None)
    return term.kind not in ("s", "ladd")


def check_pairing(terms: tuple[Term, ...], options: Options, family: Likelihood, rows: int) -> None:
    """Raises where the terms, the options and the family do not go together."""
    smooth = [term for term in terms if term.smooth]
    limits.COMPONENTS.check(len(curves_of(terms)), "The formula")
    published = [term for term in smooth if is_published(term, options)]
    if published:
        _check_published(terms, published, options, rows)
        _check_family(published, options, family)
    if options.additive_only and smooth:
        _check_lecture(smooth, options)
    for term in smooth:
        blended = term not in published and (term.kind != "nwa" or term.penalty == np.inf)
        if blended and (term.bounds or (term.kernel and (term.kind != "lla" or term.penalty))):
            raise SmoothError(
                f"{term.label} is a default fit, which has one kernel of its own. "
                "Remove kernel= and bounds=, or use fit(classic=True)."
            )
        if len(term.window or ()) == 1 and term.window != (np.inf,) and not options.classic:
            raise SmoothError(
                f"{term.label} has one covariate, and so is additive. Remove window=."
            )
        widths = term.window or term.local_h or (term.h and term.kind == "s")
        if widths and (
            term.period or term.max_df or any(term.factors) or (term.by and term.multivariate)
        ):
            raise SmoothError(
                f"{term.label} gives widths, which go with neither period=, max_df=, a factor "
                "among "
                "the covariates nor a surface's by=. Let the widths be selected."
            )
    lattices = [term.label for term in smooth if min(term.window or [np.inf]) < np.inf]
    if len(lattices) > 1:
        raise SmoothError(f"Only one term may give a window, but {' and '.join(lattices)} do.")


def _check_published(
    terms: tuple[Term, ...], published: list[Term], options: Options, rows: int
) -> None:
    first = published[0].label
    if options.criterion == "reml":
        raise SmoothError(f"REML is for default fits, and {first} is a published one. Use 'aicc'.")
    check_alone(terms, first)
    for term in terms:
        if (
            term.random
            or term.period
            or term.max_df
            or any(term.factors)
            or (term.by and term.multivariate)
        ):
            raise SmoothError(
                f"{term.label} needs the default fit, and {first} asks for a published estimator. "
                "Use s(), ladd() or lla() without classic=, method=, degree=0, h= or penalty=."
            )
        if term.coded:
            limits.LEVELS.check(len(term.covariates), term.label)
    if all(term.label != INTERCEPT for term in terms):
        raise SmoothError(f"{first} holds a constant. Keep the formula's intercept.")
    limits.TEXTBOOK_ROWS.check(rows, first)
    for term in published:
        if options.classic and term.kind in WINDOWED:
            limits.BOX_ROWS.check(rows, f"Classic {term.label}")
        if term.kind == "gpe" and term.penalty not in (0, np.inf):
            limits.GRID_CELLS.check(4 ** len(term.covariates), term.label)


def _check_family(published: list[Term], options: Options, family: Likelihood) -> None:
    if family.least_squares or options.method == "two_step":
        return
    plain = not (options.classic or options.additive_only)
    if not family.of_mean and not (plain and all(term.kind == "s" for term in published)):
        raise SmoothError("quantile= is for default fits, and for s() with method='two_step'.")
    if not (
        plain and all(term.kind in ("s", *WINDOWED) and term.penalty != 0 for term in published)
    ):
        raise SmoothError(
            "family= is for the default fit of s(), ladd(), lla() and nwa(), and for s() with "
            "method='two_step'. Remove the other options, or the family."
        )


def _check_lecture(smooth: list[Term], options: Options) -> None:
    asked = "oracle_step=True" if options.oracle_step else f"method={options.method!r}"
    for term in smooth:
        if term.multivariate or term.by or term.bounds:
            raise SmoothError(
                f"{asked} is for plain s() terms, and cannot fit {term.label}. "
                "Write s(x1) + s(x2), or use the default method."
            )
    pilots = options.method in ("marginal_integration", "hengartner_sperlich")
    if pilots and len({(kernel_name(term), term.degree) for term in smooth}) > 1:
        raise SmoothError(f"{asked} has one pilot: give every s() the same kernel and degree.")
    if options.method == "marginal_integration" and not smooth[0].degree:
        raise SmoothError(f"{asked} has a local linear pilot: remove degree=0.")
    if isinstance(point := options.method_kwds.get("dirac"), Mapping):
        for name in point:
            check_choice("covariate in dirac", name, [term.covariates[0] for term in smooth])
