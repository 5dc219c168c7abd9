"""The test that a name has no effect: which terms that removes, and which test suits them."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from addsmooth.data.names import gap_of
from addsmooth.errors import SmoothError
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.lookup import find_effects
from addsmooth.inference.tests.bootstrap import TestResult
from addsmooth.inference.tests.hypotheses import BEYOND_DOUBT
from addsmooth.terms.curves import Curve, curves_of
from addsmooth.terms.term import Smooth, Term, Terms


def significance(analysis: Analysis, name: str | int, seed: int | None) -> TestResult:
    """Test a column in every term that uses it, and a term's label in that term alone."""
    design = analysis.design
    if design.is_grouping(name):
        raise SmoothError(
            f"test_significance is not for the random effect {name}. Compare AIC with and "
            "without it."
        )
    terms = design.terms_using(name).fixed or [t for t in design.terms.linear if t.label == name]
    if not terms:
        effects = find_effects(design, name)
        if isinstance(effects[0].term, Smooth):
            hypotheses, names = analysis.hypotheses(seed), list({e.name: None for e in effects})
            labelled = isinstance(name, str) and name not in names
            only = list({effect.term.label: None for effect in effects if labelled})
            curves = [c for c in hypotheses.curves_in(names) if not only or c.term.label in only]
            return hypotheses.significance(curves, f"{', '.join(only or names)} has no effect")
        terms, name = [effects[0].term], effects[0].name
    null = f"{name} has no effect"
    if not (smooth := Terms(terms).smooth):
        return TestResult(null, *analysis.coefficients.joint_test(terms)[:2], "Wald")
    own = {name, gap_of(str(name))}
    names = list({c: None for t in smooth for c in t.covariates if own & {*design.columns_of(c)}})
    hypotheses = analysis.hypotheses(seed)
    if whole := [term.label for term in terms if term.linear or not {*term.covariates} & {*names}]:
        return hypotheses.removal(names, whole, null)
    return hypotheses.significance(hypotheses.curves_in(names), null)


def column_pvalues(analysis: Analysis, names: Sequence[str]) -> dict[str, float]:
    """Test each of some columns, with the mark of its gaps, in every term that uses it."""
    design, found = analysis.design, dict[str, float]()
    if not analysis.testable:
        return dict.fromkeys(names, np.nan)
    sets, stages = dict[str, list[Curve]](), cache(analysis.all_rows_hypotheses.thinned)
    curves = [
        (c, design.columns_of(c.term.covariates[c.covariate])) for c in curves_of(design.terms)
    ]
    for name in names:
        terms = design.terms_using(name).fixed
        if all(term.shrunk and name not in design.columns_of(term.by or "") for term in terms):
            sets[name] = [curve for curve, own in curves if name in own or gap_of(name) in own]
        elif not any(term.coded for term in terms) or not terms[1:]:
            found[name] = significance(analysis, name, 0).pvalue
    for most in analysis.options.budget.looks(design.rows):
        if doubtful := {k: own for k, own in sets.items() if found.get(k, 1) >= BEYOND_DOUBT}:
            found |= stages(most).each(doubtful)
    return {name: found.get(name, np.nan) for name in names}


def term_pvalues(analysis: Analysis) -> dict[tuple[Term, int | None], float]:
    """Test each smooth term, under the key (term, None), and each of its levels."""
    looks = analysis.options.budget.looks(analysis.design.rows)
    stages, found = cache(analysis.all_rows_hypotheses.thinned), {}
    for term in analysis.design.terms.smooth:
        for level in [None, *range(len(term.levels or ()))]:
            curves = [curve for curve in curves_of([term]) if level in (None, curve.level)]
            for most in looks:
                found[term, level] = pvalue = stages(most).significance(curves, "").pvalue
                if pvalue < BEYOND_DOUBT:
                    break
    return found  # type: ignore[return-value]
