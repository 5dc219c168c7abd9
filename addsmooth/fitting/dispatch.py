"""Which estimator a formula and the options of `fit` ask for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.default import Default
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
from addsmooth.terms.term import Smooth, Terms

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


def estimator_for(terms: Terms, options: Options, mixed: bool = False) -> Estimator:
    """`mixed` says that a finite λ was selected, where the formula gives none."""
    default = Default(criterion=options.named_criterion)
    smooth = terms.smooth
    if not any(mixed or is_published(term, options) or term.kind == "nwa" for term in smooth):
        return default
    term = next(iter(terms.multivariate), None)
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


def is_published(term: Smooth, options: Options) -> bool:
    """Whether a smooth term has a part from the papers, whose cost grows faster than the rows."""
    if options.classic or options.additive_only or term.degree == 0:
        return True
    if term.kind in ("lla", "nwa"):
        return term.penalty != np.inf and (term.h is not None or term.penalty is not None)
    return term.kind not in ("s", "ladd")
