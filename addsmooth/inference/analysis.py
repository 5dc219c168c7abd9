"""One fit with all that is inferred from it: what the public results and the reports draw on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from addsmooth.data.design import Design
from addsmooth.data.observations import Observations
from addsmooth.data.response import Response
from addsmooth.errors import SmoothError
from addsmooth.fitting.copies import copies_among
from addsmooth.fitting.dispatch import Options
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.fit import Fit
from addsmooth.inference.coefficients import Coefficients
from addsmooth.inference.degrees import Degrees
from addsmooth.inference.effects.averages import Averages
from addsmooth.inference.effects.departure import nonadditive
from addsmooth.inference.effects.functionals import Effects
from addsmooth.inference.effects.partial import PartialEffects
from addsmooth.inference.prediction import NewRows
from addsmooth.inference.recorded import Known, recorded
from addsmooth.inference.robust import CovarianceChoice, bread
from addsmooth.inference.statistics import Fitted, Statistics
from addsmooth.inference.support import Support
from addsmooth.inference.tests.bootstrap import FEWEST_UNITS
from addsmooth.inference.tests.hypotheses import Hypotheses
from addsmooth.inference.tests.nulls import NullModels
from addsmooth.inference.uncertainty import OfCoefficients, OfSmoother, Uncertainty
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.points import Array, Points, each_row, scale_rows, slices
from addsmooth.runtime import single_threaded_blas
from addsmooth.search.dispersion import excess_dispersion
from addsmooth.search.stages import Settings
from addsmooth.search.working import NoiseModel
from addsmooth.terms.parts import Finding
from addsmooth.terms.random import RandomTerm
from addsmooth.terms.term import INTERCEPT, Smooth

# Landmarks lie where residuals are large, which overstates the remainder's variance elsewhere. With
# this share of what they miss, intervals cover about as often as they claim.
UNRESOLVED = 0.6
CLEAR_EXCESS = 1.5  # a dispersion above this, and far beyond chance, is worth a warning


@dataclass(frozen=True, eq=False)
class Analysis:
    """`observations` are the rows at hand: all of them, a sample of the `partitions`, or none."""

    observations: Observations
    options: Options
    fit: Fit
    choice: CovarianceChoice
    known: Known = field(default_factory=dict)
    partitions: Any = None  # the rows of a Dask table

    @property
    def design(self) -> Design:
        return self.observations.design

    @property
    def response(self) -> Response:
        return self.observations.response

    @recorded
    def rows(self) -> int:
        """The number of rows that were fitted."""
        return self.design.rows

    @property
    def sampled(self) -> bool:
        """Whether the rows at hand are a sample of those."""
        return self.partitions is not None or 0 < self.design.rows < self.rows

    @property
    def with_rows(self) -> Analysis:
        """This analysis, for a call that cannot do without rows."""
        if not self.design.rows:
            raise SmoothError("This call needs the rows of the fit, which was saved without them.")
        return self

    # Degrees of freedom and the noise

    @recorded
    @single_threaded_blas
    def traces(self) -> dict[str, float]:
        return self.fit.smoother.traces

    @property
    def edf_by_term(self) -> dict[str, float]:
        edf = {term.label: self.traces.get(term.label, 0.0) for term in self.design.terms}
        joint = self.design.terms.multivariate
        if INTERCEPT in edf and joint and not self.fit.selection:
            edf[joint[0].label] += edf[INTERCEPT] - 1  # a published estimator holds the constant
            edf[INTERCEPT] = 1.0
        return edf

    @recorded
    def cluster_count(self) -> int:
        return self.choice.cluster_count

    @property
    def edf(self) -> float:
        return sum(self.traces.values())

    @property
    def room(self) -> float:
        """The residual df, kept positive."""
        return max(self.rows - self.edf, 1e-8)

    @cached_property
    def degrees(self) -> Degrees:
        return Degrees(self.fit, self.choice, self.rows, self.room, self.cluster_count)

    @recorded
    def has_constant(self) -> bool:
        return self.fit.problem.has_constant

    @cached_property
    def statistics(self) -> Statistics:
        fit = self.fit
        return Statistics(self._total, fit.family, fit.shift, self.has_constant, self.known)

    @recorded
    def variance(self) -> float:
        """The variance of the working response in a row of weight 1."""
        if scale := (self.fit.selection and self.fit.selection.scale) or self.fit.family.scale:
            return scale / self.fit.precision
        return (
            self.statistics.squares / self.room / (self.noise_model.fill if self.noise_model else 1)
        )

    @property
    def noise_model(self) -> NoiseModel | None:
        """The model of a Gaussian response's noise, if there is one."""
        selection = self.fit.selection
        return selection.noise if selection and self.fit.family.least_squares else None

    @cached_property
    def other_predictors(self) -> Array:
        """The values of all predictors but the first, at the rows."""
        sides = map(self.observations.side_points, self.fit.family.predictors[1:])
        values = [self.fit.read(points) for points in sides]
        return np.reshape(values, (-1, max(self.design.rows, 1)))

    @property
    def scale(self) -> float:
        family = self.fit.family
        return family.scale or self.variance * (self.fit.precision if family.of_mean else 1)

    @recorded
    def loglike(self) -> float:
        return self.statistics.loglike(self.scale)

    @recorded
    def dispersion(self) -> float:
        """Pearson's statistic over its df, if the family takes that to be 1 and rows can tell."""
        family, response = self.fit.family, self.response
        if not family.remedy or np.array_equal(response.y, response.y**2):
            return np.nan
        return self.statistics.squares * self.fit.precision / self.room

    @property
    def overdispersed(self) -> bool:
        if not self.dispersion > max(CLEAR_EXCESS, 1 + 5 * np.sqrt(2 / self.room)):
            return False
        # A few rows with tiny means can inflate Pearson's statistic, but not the scores' variance.
        own, precision = self.response, self.fit.errors.weights * self.fit.precision
        room = self.room / self.rows
        return excess_dispersion(own.y, own.weights, self.fit.residuals, precision, room) > 1

    def noise_sd(self, rows: NewRows, predictor: Array, weights: Array) -> Array:
        """Return the sd of an observation about its mean."""
        family = self.fit.family
        others = [self.fit.read(rows.sides[name]) for name in family.predictors[1:]]
        family = family.given(np.array(others))
        if not family.of_mean:
            raise SmoothError("A quantile fit has no model of the noise.")
        variance = self.scale * family.variance(family.inside(family.mean(predictor))) / weights
        if model := self.noise_model:
            variance = variance * model.variance(rows.with_noise, predictor - rows.offset, weights)
        return np.sqrt(variance)

    @recorded
    def has_offset_argument(self) -> bool:
        return bool(self.observations.offset.any())

    @cached_property
    def random_parts(self) -> list[tuple[RandomTerm, Groups, Finding]]:
        terms = [t for t in self.design.terms if isinstance(t, RandomTerm)]
        selection = self.fit.selection
        if not (terms and selection):
            return []
        blocks = selection.columns.blocks
        bases = {basis.term: basis for basis in blocks.all if isinstance(basis, Groups)}
        findings = {finding.term: finding for finding in selection.findings}
        return [(term, bases[term.label], findings[term.label]) for term in terms]

    # Inference

    @cached_property
    def effects(self) -> Effects:
        return Effects(self.fit, dict(self.known.get("means", {})))

    @cached_property
    @single_threaded_blas
    def uncertainty(self) -> Uncertainty:
        fit, choice, sample = self.fit, self.choice, self.fit.problem.sample
        if saved := self.known.get("uncertainty"):
            return saved(fit)  # type: ignore[no-any-return]
        if not choice.robust and fit.posterior and fit.family.of_mean:
            return OfCoefficients.of(fit, self.variance)
        if not choice.robust and fit.family.of_mean:
            return OfSmoother(fit, each_row(np.sqrt(self.variance / sample.weights)))
        factor = choice.correction(self.rows, self.room)
        if not fit.posterior:
            return OfSmoother(fit, scale_rows(np.sqrt(factor) / sample.weights, choice.scores(fit)))
        sandwich = self.known.get("sandwich")
        sandwich = sandwich or bread(fit, self._total).sandwich(sample.points, choice.scores(fit))
        sandwich = sandwich.plus(sandwich, factor - 1)
        return OfCoefficients.of(fit, self.variance, sandwich, choice.units is None)

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.effects, lambda: self.uncertainty, self.degrees, self.known)

    @cached_property
    def averages(self) -> Averages:
        return Averages(self.observations, self.effects)

    @cached_property
    def partial(self) -> PartialEffects:
        return PartialEffects(
            self.averages, self.support, self.uncertainty, self.degrees.of_effects
        )

    @cached_property
    def support(self) -> Support:
        return Support(self.fit.problem, self.known)

    @property
    def testable(self) -> bool:
        """Whether there are enough clusters for a bootstrap test."""
        units = self.choice.units
        return units is None or bool(units.max() + 1 >= FEWEST_UNITS)

    def hypotheses(self, seed: int | None = 0) -> Hypotheses:
        if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
            raise SmoothError(f"seed must be a whole number from 0, or None, not {seed!r}.")
        return self._hypotheses if seed == 0 else replace(self._hypotheses, seed=seed)

    def predictor(self, rows: NewRows) -> Array:
        training = rows.points is self.design.points
        centred = self.fit.centred_fit if training else self.fit.read(rows.points)
        if rows.unknown:
            centred[rows.unknown.rows] = rows.unknown.read(self.fit).mean(axis=1)
        return centred + self.fit.shift + rows.offset

    def variances(self, at: Points) -> Array:
        """Return the variance of the predictor's error at each point."""
        return np.asarray(self.uncertainty.variances(at) + self.unresolved(at))

    def unresolved(self, at: Points) -> Array:
        """Return the variance of the detail that lies between a remainder's landmarks."""
        total = np.zeros(len(at))
        for part in (f for f in self.fit.findings if f.role == "remainder" and f.term in at.terms):
            total += self.variance * part.variances[0] * self.fit.remainder(part).unresolved(at)
        return UNRESOLVED * total

    def additivity(self, term: Smooth, x: Array) -> dict[str, Array]:
        """η, W2 and the departure from additivity, at points of a multivariate term."""
        fit = self.fit

        def chunk(rows: slice) -> Array:
            return np.column_stack(
                fit.estimator.additivity(fit.problem, fit.tuning, term.label, x[rows])
            )

        eta, weight = np.vstack(
            [chunk(rows) for rows in slices(len(x), 1000 * bool(fit.selection))]
        ).T
        additive = np.all(eta == 2) and np.all(weight == 1)
        rest = np.zeros(len(x)) if additive else nonadditive(self.effects, term, x)
        return {"eta": eta, "W2": weight, "nonadditive": rest}

    @recorded
    def memo(self) -> dict[str, Any]:
        """What the summary computed, for the report."""
        return {}

    def _total(self, work: Callable[[Fitted], Sequence[Any]]) -> list[Any]:
        """Add up what `work` makes of the fitted rows, wherever they lie."""
        fit, own = self.fit, self.response
        if self.partitions is not None:
            return Fitted.total(self.partitions, fit, work)
        predictors = np.vstack([fit.predictor + own.offset, *self.other_predictors])
        rows = own.y, own.weights, own.offset, predictors, fit.residuals, fit.errors
        return list(work(Fitted(*rows)))

    @cached_property
    def all_rows_hypotheses(self) -> Hypotheses:
        fit = self.with_rows.fit
        base = replace(fit.problem.unweighted, y=self.response.y, memo={})
        response = replace(self.response, family=fit.family.held())
        named = self.choice.clusters if self.choice.name == "cluster" else None
        errors = Errors.of(self.observations, named, copies_among(self.observations))
        settings = Settings(errors.settings.others, clusters=errors.settings.clusters)
        errors = replace(errors, series=fit.errors.series, settings=settings)
        return Hypotheses(NullModels(base, response, errors, fit), self.choice.units)

    @cached_property
    def _hypotheses(self) -> Hypotheses:
        return self.all_rows_hypotheses.thinned(self.options.budget.test_rows)
