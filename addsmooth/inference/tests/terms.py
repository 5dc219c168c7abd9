"""The summary's p-values: the wild bootstrap test of each smooth term, and of each of its levels.

To be quick, a null model is the default fit without the term's columns, with no fresh tuning.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from addsmooth.fitting.fit import Fit
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.tests.bootstrap import ScoreTest
from addsmooth.inference.tests.hypotheses import Hypotheses
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Array, Sample
from addsmooth.projection.project import project
from addsmooth.terms import Term

BEYOND_DOUBT = 1e-4  # a term with a smaller p-value at a glance is not tested on more rows
ABSENT = 1e-8  # a penalty that settles the levels which a sample lacks


@dataclass(frozen=True, eq=False)
class _Stage:
    """Some rows, the whole model's columns on them, and the probes' source."""

    fit: Fit
    hypotheses: Hypotheses

    @classmethod
    def of(cls, fit: Fit, hypotheses: Hypotheses, most: int) -> _Stage:
        problem, whole, hypotheses = fit.problem, fit.posterior, hypotheses.thinned(most)
        assert whole is not None
        sample = fit.errors if fit.errors.series else problem.sample
        as_fitted = bool(sample.series) == bool(problem.sample.series)
        if as_fitted and hypotheses.kept is None and len(problem) == whole.solution.moments.rows:
            return cls(fit, hypotheses)
        rows = slice(None) if hypotheses.kept is None else hypotheses.kept
        series = sample.series and sample.series.take(rows)
        sample = Sample(sample.points.take(rows), sample.weights[rows], series)
        penalty = whole.columns.penalty
        ridge = np.where(penalty == 0, ABSENT * sample.weights.mean(), penalty)
        smoother = project(replace(whole.columns, penalty=ridge), sample)
        part = replace(problem, sample=sample, y=problem.y[rows], origin=None, memo={})
        return cls(replace(fit, problem=part, smoother=smoother), hypotheses)

    def pvalue(self, term: Term, level: int | None, left_out: Array) -> float:
        whole = self.fit.smoother
        assert isinstance(whole, Penalised)
        columns = whole.columns.without(left_out)
        smoother = Penalised(columns, whole.sample, project(columns, whole.solution.moments))
        null = replace(
            self.fit, smoother=smoother, coefficients=smoother.solve(self.fit.problem.y[:, None])
        )
        test = ScoreTest(null, self.hypotheses.units, 0)
        return test.result("", test.run(self.hypotheses.probes_of(test, term, level))).pvalue


def _shared(term: Term, terms: Sequence[Term]) -> set[int]:
    """The covariates whose curves another term has too. The null keeps both halves of those."""

    def curves(own: Term) -> list[tuple[str, str | None, float]]:
        periods = own.period or (np.inf,) * len(own.covariates)
        return [
            (name, own.by, period) for name, period in zip(own.covariates, periods, strict=True)
        ]

    others = {
        curve for other in terms if other.smooth and other is not term for curve in curves(other)
    }
    return {j for j, curve in enumerate(curves(term)) if curve in others}


def term_pvalues(analysis: Analysis) -> dict[tuple[Term, int | None], float]:
    """Under the key (term, None) for the whole term."""
    hypotheses = analysis.all_rows_hypotheses
    fit = (
        analysis.fit
        if analysis.fit.posterior and analysis.fit.selection and analysis.fit.selection.findings
        else hypotheses.default_fit()
    )
    assert fit.selection is not None
    findings, stages, found = fit.selection.findings, dict[int, _Stage](), {}
    for term in (term for term in analysis.design.terms if term.smooth):
        for level in [None, *range(len(term.levels or ()))]:
            own = [f for f in findings if f.term == term.label and level in (None, f.level)]
            # A level's constant is no part of its curve, and nor is the model's.
            own = [
                f
                for f in own
                if f.role != "level" or (term.by and not term.levels and f.columns.size)
            ]
            shared = _shared(term, analysis.design.terms)
            own = [f for f in own if not (len(f.covariates) == 1 and f.covariates[0] in shared)]
            left_out = np.concatenate(
                [f.columns for f in own if f.role != "lattice"] or [np.zeros(0, int)]
            )
            for most in analysis.options.budget.looks(len(fit.problem)):
                if most not in stages:
                    stages[most] = _Stage.of(fit, hypotheses, most)
                found[term, level] = stages[most].pvalue(term, level, left_out)
                if found[term, level] < BEYOND_DOUBT:
                    break
    return found
