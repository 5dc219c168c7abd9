"""Steps 3-5: a full-dimensional fit, pulled towards a local additive pilot by λη(x)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from addsmooth import limits
from addsmooth.projection import Distance, Full, Smoother, project
from addsmooth.projection.local.boxes import Boxes, Connected, connect, window_moments
from addsmooth.projection.local.pointwise import Local
from addsmooth.projection.mix import Mix
from addsmooth.projection.points import Array, row_dots, stacked
from addsmooth.projection.project import local_fit
from addsmooth.published.full import SEARCH_ROWS, seminorm, spreads
from addsmooth.published.problem import Chosen, Estimator, Problem, Tuning, by_covariate
from addsmooth.runtime import tick

Assessed = tuple[Array, Array]  # fitted values and leverages
Trial = Callable[[float], Assessed]  # of a λ
Trials = Callable[[Local], tuple[Trial, float]]  # of a local fit, with the λ that weighs it evenly


@dataclass(frozen=True)
class LinearAdditive(Estimator):
    """(2.10) for degree 1 and (2.12) for degree 0, with (h, λ) chosen by (3.4).

    A finite λ must beat the pilot by `margin` on the criterion. `scales` are the candidate
    bandwidths, as multiples of a rule of thumb.
    """

    pilot: Estimator
    degree: int
    scales: tuple[float, ...] = (0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 4.0)
    margin: float = 0.0

    def tune(self, problem: Problem) -> Tuning:
        return self.complete(problem, self.pilot.tune(problem))

    def complete(self, problem: Problem, tuning: Tuning) -> Tuning:
        """Add h and λ to the pilot's tuning."""
        term, rows = problem.term, problem.thinned(SEARCH_ROWS)
        if term.h and term.penalty:
            return tuning | {"h": list(term.h), "penalty": term.penalty}
        if term.penalty == np.inf or len(problem) > limits.TEXTBOOK_ROWS.most:
            return tuning | {"h": None, "penalty": np.inf}
        eta, rate = self._eta(rows, tuning, rows.x(term)), -1 / (4 + len(term.covariates))
        pilot = self.pilot.build(rows, tuning)
        if self.degree == 1 and isinstance(pilot, Boxes):
            assessed, trials = _plane_trials(rows, pilot, eta)
        else:
            assessed, trials = _level_trials(rows, pilot, eta)

        def score(fitted: Array, leverage: Array) -> float:
            return rows.criterion.from_rows(rows.y - fitted, leverage, rows.sample.weights)

        candidates = [] if term.penalty else [(score(*assessed) - self.margin, term.h, np.inf)]
        thumb = spreads(rows, term)[0]
        for h in [np.array(term.h)] if term.h else np.outer(self.scales, thumb * len(rows) ** rate):
            tick()
            trial, even = trials(local_fit(Full(self.degree), seminorm(rows, term, h)))
            h = h if term.h else h * (len(problem) / len(rows)) ** rate
            for penalty in [term.penalty] if term.penalty else even * 3.0 ** np.arange(-2, 4):
                candidates.append((score(*trial(penalty)), tuple(h.tolist()), float(penalty)))
        _, best, penalty = min(candidates, key=lambda candidate: candidate[0])
        return tuning | {"h": best and list(best), "penalty": penalty}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        pilot = self.pilot.build(problem, tuning)
        if tuning["penalty"] == np.inf:
            return pilot
        distance = Distance(pilot, partial(self._eta, problem, tuning))
        norm = seminorm(problem, problem.term, tuning["h"])
        return project(Full(self.degree), norm + tuning["penalty"] * distance)

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        own = by_covariate(problem.term, h=tuning["h"] or np.nan, penalty=tuning["penalty"])
        pilot = self.pilot.chosen(problem, tuning)
        return {key: row | own.get(key, {}) for key, row in pilot.items()}

    def additivity(
        self, problem: Problem, tuning: Tuning, label: str, x: Array
    ) -> tuple[Array, Array]:
        eta, weight = self.pilot.additivity(problem, tuning, label, x)
        if tuning["penalty"] < np.inf:
            smoother = self.build(problem, tuning)
            assert isinstance(smoother, Connected | Mix)
            weight = smoother.last_share(x)
        return eta, weight

    def _eta(self, problem: Problem, tuning: Tuning, x: Array) -> Array:
        return self.pilot.additivity(problem, tuning, problem.term.label, x)[0]


def _level_trials(problem: Problem, pilot: Smoother, eta: Array) -> tuple[Assessed, Trials]:
    """The pilot's fit, and (2.12) at the data for any h and λ, from one pass for each h."""
    x, y = problem.x(problem.term), problem.y
    fitted, leverage = pilot.assess(y)

    def trials(local: Local) -> tuple[Trial, float]:
        (own, hat), precision = local.assess(y), local.precision(x)

        def trial(penalty: float) -> Assessed:
            share = precision / (precision + penalty * eta)
            return fitted + share * (own - fitted), leverage + share * (hat - leverage)

        return trial, float(np.mean(precision / eta)) + 1e-12

    return (fitted, leverage), trials


def _plane_trials(problem: Problem, pilot: Boxes, eta: Array) -> tuple[Assessed, Trials]:
    """The same for (2.10): what `Connected` gives, with its sums kept from one λ to the next."""
    x, y = problem.x(problem.term), problem.y

    def pilot_planes(part: slice) -> Array:
        planes = pilot.planes(x[part])[0]
        return np.hstack([planes @ y, planes.diagonal(part.start, 0, 2).T])

    planes, own_weights = np.hsplit(stacked(pilot_planes, len(y), pilot.work), 2)
    pull = eta[:, None, None] * stacked(lambda k: window_moments(pilot, x[k]), len(y), pilot.work)

    def trials(local: Local) -> tuple[Trial, float]:
        def sums(part: slice) -> Array:
            kernel = local.density * local.kernels(x[part])
            targets = local.designs.sums(kernel * y, x[part])[:, None]
            return np.hstack([targets, local.designs.moments(kernel, x[part])[0]])

        targets, moments = np.split(stacked(sums, len(y), local.work), [1], axis=1)

        def trial(penalty: float) -> Assessed:
            gains = connect(moments, penalty * pull)[:, 0]
            shares = penalty * np.einsum("ka,kab->kb", gains, pull)
            own = local.density * problem.sample.weights * gains[:, 0]
            fitted = row_dots(gains, targets[:, 0]) + row_dots(shares, planes)
            return fitted, own + row_dots(shares, own_weights)

        return trial, float(np.median(moments[:, 0, 0] / pull[:, 0, 0]))

    return (planes[:, 0], own_weights[:, 0]), trials
