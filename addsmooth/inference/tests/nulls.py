"""Null models: the whole fit without some of its columns, or else a smaller model fitted afresh."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.data.response import Response
from addsmooth.fitting.default import Default
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.fit import Fit
from addsmooth.fitting.run import run
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.projection.project import project
from addsmooth.published.problem import Problem
from addsmooth.terms.parts import Finding
from addsmooth.terms.term import Smooth, Term, Terms

ABSENT = 1e-8  # a penalty that settles the levels which a sample lacks
STEPS, DAMPING = 6, 0.6  # towards a quantile's null fit


@dataclass(frozen=True, eq=False)
class NullModels:
    """The nulls of one `fit`, on the rows of `base`: all of them, or those that were `kept`."""

    base: Problem
    response: Response
    errors: Errors
    fit: Fit
    kept: Array | None = None

    def take(self, rows: Array) -> NullModels:
        own = self.base.take(rows), self.response.take(rows), self.errors.take(rows)
        return NullModels(*own, self.fit, rows)

    def without(self, dropped: Callable[[Finding], bool], lines: bool = True) -> Fit:
        """Leave out some parts, or without `lines` all but their lines. Tune nothing again."""
        whole, smoother = self.whole, self.whole.posterior
        assert smoother is not None and whole.selection is not None
        parts = [f for f in whole.findings if dropped(f) and (lines or f.role != "line")]
        left_out = np.array([k for part in parts for k in part.columns], int)
        columns, dense = smoother.columns, left_out[left_out < smoother.blocks.dense_size]
        if len(dense) < len(left_out):  # the eliminated block cannot go, but can be held at 0
            columns = replace(columns, group_penalty=columns.group_penalty / ABSENT**2)
        columns = columns.without(dense if lines else dense[columns.penalty[dense] > 0])
        used = np.r_[columns.kept, smoother.blocks.dense_size : smoother.size]
        columns, problem = replace(columns, blocks=columns.blocks.only(used)), self._problem
        null = Penalised(columns, problem.sample, project(columns, smoother.solution.moments))
        coefficients = null.solve(problem.y[:, None])
        fit = replace(
            whole, problem=problem, smoother=null, coefficients=coefficients, outcome=None
        )
        return fit if fit.family.of_mean else self._relinearised(fit)

    def fitted(self, terms: Sequence[Term], points: Points) -> Fit:
        """Fit some terms by the default estimator, whatever the model's own."""
        own = [term.restricted() if isinstance(term, Smooth) else term for term in terms]
        sample = Sample(points.only(*(term.label for term in terms)), self.base.sample.weights)
        null = Problem(Terms(own), sample, self.base.y, budget=self.base.budget)
        return run(Default(), null, self.response, self.errors)

    def _relinearised(self, null: Fit) -> Fit:
        """Take a quantile's scores at the null. They jump, so the whole fit's cannot stand in."""
        response, predictor = self.response, null.centred_fit
        y = response.y - response.offset - null.shift
        family = null.family.with_noise(response.weights / null.problem.sample.weights)
        for _ in range(STEPS if null.family.shape else 0):
            score, information = family.scoring(y, predictor)
            z = predictor + score / information
            problem, coefficients = replace(null.problem, y=z), null.smoother.solve(z[:, None])
            null = replace(null, problem=problem, coefficients=coefficients)
            predictor = predictor + DAMPING * (null.centred_fit - predictor)
        return null

    @cached_property
    def _problem(self) -> Problem:
        """The whole fit's rows. If they are few, they keep their columns for the next null."""
        problem, points = self.whole.problem, self.whole.problem.sample.points
        few = len(problem) <= problem.budget.share_rows
        return replace(
            problem, sample=replace(problem.sample, points=points.remembering() if few else points)
        )

    @cached_property
    def whole(self) -> Fit:
        """The default fit of the whole model, as a projection on these rows."""
        fit, whole = self.fit, self.fit.posterior
        if not (whole and fit.findings) or any(f.role == "lattice" for f in fit.findings):
            return self.fitted(self.base.terms, self.base.sample.points)
        sample, y = fit.errors if fit.errors.series else fit.problem.sample, fit.problem.y
        as_fitted = bool(sample.series) == bool(fit.problem.sample.series)
        if as_fitted and self.kept is None and len(y) == whole.solution.moments.rows:
            return fit
        rows = slice(None) if self.kept is None else self.kept
        sample = replace(sample.take(rows), weights=sample.weights[rows])
        penalty = whole.columns.penalty
        ridge = np.where(penalty == 0, ABSENT * sample.weights.mean(), penalty)
        part = replace(fit.problem, sample=sample, y=y[rows], origin=None, memo={})
        smoother = project(replace(whole.columns, penalty=ridge), sample)
        return replace(fit, problem=part, smoother=smoother)
