"""The test that a name has no effect: which terms that removes, and which test suits them."""

from __future__ import annotations

from addsmooth.errors import SmoothError
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.lookup import find_effects
from addsmooth.inference.tests.bootstrap import TestResult
from addsmooth.terms import Term


def significance(analysis: Analysis, name: str | int, seed: int | None) -> TestResult:
    """A column is tested in every term that uses it, and a term's label in that term alone."""
    design = analysis.design
    terms = [term for term in design.terms_using(name) if not term.random]
    if not terms and any(t.random and name in (t.label, *design.sources(t)) for t in design.terms):
        raise SmoothError(
            f"test_significance is not for the random effect {name}. Compare AIC with and "
            "without it."
        )
    terms = terms or [term for term in design.terms if term.linear and term.label == name]
    if not terms:
        effects = find_effects(design, name)
        if effects[0].term.smooth:
            names = list({e.name: None for e in effects})
            labelled = isinstance(name, str) and name not in names
            only = list({e.term.label: None for e in effects if labelled})
            return analysis.hypotheses(seed).significance(names, only)
        terms, name = [effects[0].term], effects[0].name
    null = f"{name} has no effect"
    if all(term.linear for term in terms):
        return _wald_test(analysis, terms, null)
    smooth = [covariate for term in terms if term.smooth for covariate in term.covariates]
    covariates = list({c: None for c in smooth if name in design.columns_of(c)})
    whole = [
        term.label for term in terms if term.linear or not set(term.covariates) & {*covariates}
    ]
    hypotheses = analysis.hypotheses(seed)
    return (
        hypotheses.removal(covariates, whole, null)
        if whole
        else hypotheses.significance(covariates)
    )


def _wald_test(analysis: Analysis, terms: list[Term], null: str) -> TestResult:
    statistic, pvalue, _ = analysis.coefficients.joint_test(terms, analysis.df)
    return TestResult(null, statistic, pvalue, "Wald")
