"""One fit with all that is inferred from it: what the public results and the reports draw on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from addsmooth.data.design import Design
from addsmooth.data.observations import Observations
from addsmooth.data.response import Response
from addsmooth.errors import SmoothError
from addsmooth.fitting.dispatch import Options
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.fit import Fit
from addsmooth.inference.coefficients import Coefficients
from addsmooth.inference.effects.averages import Averages
from addsmooth.inference.effects.functionals import Effects
from addsmooth.inference.effects.partial import PartialEffects
from addsmooth.inference.prediction import NewRows
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.inference.statistics import Fitted, Statistics
from addsmooth.inference.support import Support
from addsmooth.inference.tests.bootstrap import FEWEST_UNITS
from addsmooth.inference.tests.hypotheses import Hypotheses
from addsmooth.inference.uncertainty import OfCoefficients, OfSmoother, Uncertainty
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.points import Array, Sample, grouping, scale_rows
from addsmooth.projection.project import project
from addsmooth.runtime import single_threaded_blas
from addsmooth.search.stages import Settings
from addsmooth.search.working import NoiseModel
from addsmooth.terms import INTERCEPT, RandomTerm, Term
from addsmooth.terms.parts import Finding

CLEAR_EXCESS = 1.5  # a dispersion above this, and far beyond chance, is worth a warning


@dataclass(frozen=True, eq=False)
class Analysis:
    """`observations` are the rows at hand: all, the distinct ones, a sample, or none.

    Where copies were left out, `copies` gives each original row's place among them. Values that
    need rows which are not at hand are put in with `knowing`.
    """

    observations: Observations
    options: Options
    fit: Fit
    choice: CovarianceChoice
    copies: Array | None = None
    table: Any = None  # a Dask table, of which the rows at hand are a sample

    def knowing(self, **values: Any) -> Analysis:
        vars(self).update(values)
        return self

    @property
    def design(self) -> Design:
        return self.observations.design

    @property
    def response(self) -> Response:
        return self.observations.response

    @cached_property
    def rows(self) -> int:
        """How many the fit counts."""
        return self.design.rows

    @property
    def sampled(self) -> bool:
        """Whether the rows at hand are a sample of those."""
        return self.table is not None or 0 < self.design.rows < self.rows

    def needing_rows(self, call: str) -> Analysis:
        if not self.design.rows:
            raise SmoothError(
                f"{call} needs the rows of the fit, and this result was saved without them."
            )
        return self

    def by_row(self, values: Array) -> Array:
        """Give each copy of a row the value of its original."""
        return values if self.copies is None else values[self.copies]

    # Degrees of freedom and the noise

    @cached_property
    @single_threaded_blas
    def traces(self) -> dict[str, float]:
        return self.fit.smoother.traces

    @property
    def edf_by_term(self) -> dict[str, float]:
        edf = {term.label: self.traces.get(term.label, 0.0) for term in self.design.terms}
        if INTERCEPT in edf and (term := self.fit.problem.multivariate) and not self.fit.selection:
            edf[term.label] += edf[INTERCEPT] - 1  # a published estimator holds the constant itself
            edf[INTERCEPT] = 1.0
        return edf

    @cached_property
    def cluster_count(self) -> int:
        return self.choice.cluster_count

    @property
    def edf(self) -> float:
        return sum(self.traces.values())

    @property
    def room(self) -> float:
        """The residual df, kept positive."""
        return max(self.rows - self.edf, 1e-8)

    @property
    def use_t(self) -> bool:
        return self.choice.name == "nonrobust" and self.fit.family.least_squares

    @property
    def df(self) -> float:
        """Of the coefficients' t distribution, as in statsmodels; infinite for the normal."""
        return self.room if self.use_t else np.inf

    @property
    def curve_df(self) -> float:
        """Curves allow for the number of clusters."""
        few = self.cluster_count and not self.fit.problem.parametric
        return float(self.cluster_count - 1) if few else self.df

    @cached_property
    def has_constant(self) -> bool:
        return self.fit.problem.has_constant

    @cached_property
    def statistics(self) -> Statistics:
        """Over all rows, copies too, so that any fits to one table compare."""
        return self._statistics(slice(None) if self.copies is None else self.copies)

    @cached_property
    def variance(self) -> float:
        """Of the working response, at weight 1."""
        if scale := self.fit.family.scale or (self.fit.selection and self.fit.selection.scale):
            return scale / self.fit.precision
        return self._squares / self.room / (self.noise_model.fill if self.noise_model else 1)

    @property
    def noise_model(self) -> NoiseModel | None:
        """The model of a Gaussian response's noise, if there is one."""
        selection = self.fit.selection
        return selection.noise if selection and self.fit.family.least_squares else None

    @cached_property
    def other_predictors(self) -> Array:
        """The values of all predictors but the first, at the rows."""
        sides = map(self.observations.side_points, self.fit.family.predictors[1:])
        return np.reshape(
            [self.fit.read(points) for points in sides], (-1, max(self.design.rows, 1))
        )

    @property
    def scale(self) -> float:
        return self.variance * (self.fit.precision if self.fit.family.of_mean else 1)

    @cached_property
    def loglike(self) -> float:
        return self.statistics.loglike(self.scale)

    @cached_property
    def dispersion(self) -> float:
        """Pearson's statistic over its df, for a family that takes it to be 1. Single trials have
        none."""
        family, response = self.fit.family, self.response
        if not family.remedy or (family.bounds[1] == 1 and np.all(response.y == response.y**2)):
            return np.nan
        return self._squares * self.fit.precision / self.room

    @property
    def overdispersed(self) -> bool:
        if not self.dispersion > max(CLEAR_EXCESS, 1 + 5 * np.sqrt(2 / self.room)):
            return False
        # A few rows with tiny means can inflate Pearson's statistic, but not the deviance too.
        squares = self.fit.problem.sample.weights * self.fit.residuals**2
        return bool(
            np.sort(squares)[:-3].sum() > 0.5 * squares.sum()
            or self.statistics.deviance > CLEAR_EXCESS * self.room
        )

    def noise_sd(self, rows: NewRows, predictor: Array, weights: Array) -> Array:
        """Return the sd of an observation about its mean."""
        family = self.fit.family
        family = family.given(
            np.array([self.fit.read(rows.sides[k]) for k in family.predictors[1:]])
        )
        if not family.of_mean:
            raise SmoothError("A quantile fit has no model of the noise.")
        variance = self.scale * family.variance(family.inside(family.mean(predictor))) / weights
        if model := self.noise_model:
            variance = variance * model.variance(rows.with_noise, predictor - rows.offset, weights)
        return np.sqrt(variance)

    @cached_property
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
        return Effects(self.fit)

    @cached_property
    @single_threaded_blas
    def uncertainty(self) -> Uncertainty:
        fit, choice = self.fit, self.choice
        if choice.name == "nonrobust" and not fit.family.of_mean:
            choice = replace(choice, name="HC1")  # the weights are only an estimate of the density
        if choice.name == "nonrobust":
            if fit.posterior:
                return OfCoefficients.of(fit, self.variance)
            w = fit.problem.sample.weights
            return OfSmoother(fit, grouping(np.arange(len(w)), np.sqrt(self.variance / w), len(w)))
        sample, scores = fit.problem.sample, choice.scores(fit, self.room)
        if not fit.posterior:
            return OfSmoother(fit, scale_rows(1 / sample.weights, scores))
        if fit.problem.parametric:
            bread = (
                project(fit.posterior.columns, self._observed) if fit.family.link else fit.posterior
            )
            return OfCoefficients.of(
                fit, self.variance, bread.inverse.sandwich(sample.points, scores)
            )
        inverse = fit.posterior.inverse
        return OfCoefficients.of(
            fit,
            self.variance,
            inverse.sandwich(sample.points, scores),
            fit.posterior.sampling,
            choice.units is None,
        )

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.effects, lambda: self.uncertainty)

    @cached_property
    def averages(self) -> Averages:
        return Averages(self.design, self.response, self.effects)

    @cached_property
    def partial(self) -> PartialEffects:
        return PartialEffects(
            self.design, self.effects, self.averages, self.uncertainty, self.curve_df
        )

    @cached_property
    def support(self) -> Support:
        return Support(self.fit.problem)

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
        return centred + self.fit.shift + rows.offset

    def additivity(self, term: Term, x: Array) -> dict[str, Array]:
        """η, W2 and the departure from additivity, at points of a multivariate term."""
        fit = self.fit
        eta, weight = fit.estimator.additivity(fit.problem, fit.tuning, term.label, x)
        additive = np.all(eta == 2) and np.all(weight == 1)
        rest = np.zeros(len(x)) if additive else self.effects.nonadditive(term, x)
        return {"eta": eta, "W2": weight, "nonadditive": rest}

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What the summary computed, for the report."""
        return {}

    @property
    def _squares(self) -> float:
        return (self.statistics if self.copies is None else self._statistics(slice(None))).squares

    def _statistics(self, rows: slice | Array) -> Statistics:
        def total(work: Callable[[Fitted], Sequence[Any]]) -> list[Any]:
            fit, own, sample = self.fit, self.response, self.fit.errors
            arrays = own.y, own.weights, own.offset, self._predictors, fit.residuals
            if self.copies is not None:
                sample = Sample(sample.points, sample.weights[rows])
            return list(work(Fitted._make([*(values[..., rows] for values in arrays), sample])))

        return Statistics(total, self.fit.family, self.fit.shift, self.has_constant)

    @property
    def _predictors(self) -> Array:
        return np.vstack([self.fit.predictor + self.response.offset, *self.other_predictors])

    @property
    def _observed(self) -> Sample:
        """The rows under Newton's weights, which statsmodels' robust errors use."""
        curvature = self.fit.family.curvature(self.response.y, self._predictors)
        return replace(self.fit.problem.sample, weights=self.response.weights * curvature)

    @cached_property
    def all_rows_hypotheses(self) -> Hypotheses:
        fit = self.needing_rows("A test").fit
        base = replace(fit.problem.unweighted, y=self.response.y, memo={})
        response = replace(self.response, family=fit.family.held())
        errors = Errors.of(self.observations, self.choice.clusters)
        settings = Settings(errors.settings.others, clusters=errors.settings.clusters)
        errors = replace(errors, series=fit.errors.series, settings=settings)
        return Hypotheses(base, response, errors, self.choice.units)

    @cached_property
    def _hypotheses(self) -> Hypotheses:
        return self.all_rows_hypotheses.thinned(self.options.budget.test_rows)
