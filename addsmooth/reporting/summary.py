"""The summary: what was fitted, and what was found."""

from itertools import zip_longest
from typing import Any

import numpy as np

from addsmooth.fit_statistics import FitStatistics
from addsmooth.fitting.default import Default
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import importance, structure
from addsmooth.inference.tests.significance import column_pvalues, term_pvalues
from addsmooth.inference.uncertainty import critical_value, two_sided
from addsmooth.reporting.notes import LISTED, additivity, caveats, setting
from addsmooth.reporting.tables import Summary, Table
from addsmooth.terms import WINDOWED
from addsmooth.terms.term import Term

MOST_COVARIATES = 16  # lines in their table


def summarise(result: FitStatistics, alpha: float) -> Summary:
    analysis, found = result.analysis, findings(result.analysis)
    parts = [
        _overview(result),
        _linear(analysis, alpha, "t" if result.use_t else "z"),
        Table(["Smooth term", "edf", "p-value"], found["smooth"], "lrr"),
        Table(
            ["Covariate", "total", "main", "edf", "p-value"], found.get("covariates", []), "lrrrr"
        ),
        Table(["Interaction", "edf", "share of the fit"], found["interactions"], "lrr"),
        _random(result),
    ]
    return Summary(result.model.formula, [part for part in parts if part.rows], found["notes"])


def findings(analysis: Analysis) -> dict[str, Any]:
    """Return all that needs the rows, as text, computed once. `pairs` are those worth a map."""
    if "findings" not in analysis.memo:
        testable, notes = analysis.testable, setting(analysis)
        sets = structure.interacting_sets(analysis) if analysis.fit.findings else []
        joint = analysis.design.terms.multivariate * testable
        pairs = [names[:2] for names, *_ in sets]
        for term in (term for term in joint if term.covariates[1:]):
            note, clear = additivity(analysis, term)
            notes, pairs = [*notes, note], [*pairs, *clear]
        listed = [[":".join(own), f"{edf:.2f}", f"{share:.1%}"] for own, _, edf, share in sets]
        analysis.memo["findings"] = {
            "smooth": _smooth(analysis, term_pvalues(analysis) if testable else {}),
            "covariates": _covariates(analysis),
            "interactions": listed[:LISTED],
            "notes": notes + caveats(analysis),
            "pairs": list(dict.fromkeys(pairs)),
        }
    return analysis.memo["findings"]  # type: ignore[no-any-return]


def _number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.{digits}f}" if 1e-3 <= abs(value) < 1e7 or value == 0 else f"{value:.3g}"


def _fixed(value: float, digits: int = 3) -> str:
    return "-" if np.isnan(value) else f"{value:.{digits}f}"


def _overview(result: FitStatistics) -> Table:
    analysis, family = result.analysis, result.analysis.fit.family
    explained = "R-squared" if family.least_squares else "Dev. explained"
    left = {
        "Dep. Variable": result.model.endog_names,
        "Family": family.description,
        "Estimator": _estimator(analysis),
        "No. Observations": str(result.nobs),
        "Effective df": f"{result.hat_matrix_trace:.2f}",
        "Df Residuals": f"{result.df_resid:.2f}",
        "Covariance Type": result.cov_type,
    }
    right = {
        explained: f"{result.rsquared:.3f}",
        f"Adj. {explained}": f"{result.rsquared_adj:.3f}",
        "Scale": f"{result.scale:.5g}",
        "Log-Likelihood": _number(result.llf, 2),
        "AIC": _number(result.aic, 2),
        "BIC": _number(result.bic, 2),
        "Criterion": _criterion(analysis),
    }
    more = result.family_params | {"Dispersion": analysis.dispersion}
    more["AR(1) rho"] = result.rho or np.nan
    for k, (name, value) in enumerate(entry for entry in more.items() if not np.isnan(entry[1])):
        (right if k % 2 else left)[name] = f"{value:.4g}"
    sides = [[[f"{name}:", value] for name, value in side.items()] for side in (left, right)]
    pairs = zip_longest(*sides, fillvalue=["", ""])
    return Table(None, [first + second for first, second in pairs], "lrlr")


def _estimator(analysis: Analysis) -> str:
    options = analysis.options
    if isinstance(analysis.fit.estimator, Default):
        return "default"
    for term in analysis.design.terms.multivariate:
        return term.kind + ", classic" * (options.classic and term.kind in WINDOWED)
    more = ", classic" * options.classic + ", oracle step" * options.oracle_step
    return options.method.replace("_", " ") + more


def _criterion(analysis: Analysis) -> str:
    """What chose the smoothness, if anything was left to choose."""
    terms, named = analysis.design.terms.smooth, analysis.options.named_criterion
    if not isinstance(analysis.fit.estimator, Default):
        given = all(t.h or (t.kind == "ladd" and t.window and t.local_h) for t in terms)
        unset = any(t.kind in ("lla", "nwa", "gpe") and t.penalty is None for t in terms)
        return "none" if given and not unset else named or "aicc"
    selected = any(t.selects_smoothness or t.multivariate and not t.window for t in terms)
    if not (selected or analysis.random_parts):
        return "none"
    return f"REML, {'gcv' if named == 'cv' else named}" if named and selected else "REML"


def _linear(analysis: Analysis, alpha: float, letter: str) -> Table:
    """A factor with many levels takes one line."""
    interval = [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    coefficients, rows = analysis.coefficients, []
    for term, span in coefficients.spans.items():
        if term.coded:
            rows.append([f"{term.label}: {len(term.covariates):,} dummies", *[""] * 6])
            continue
        values, errors = coefficients.values[span], coefficients.errors_of(term)
        dfs = coefficients.dfs[span]
        each = values, errors, *two_sided(values, errors, dfs), critical_value(alpha, dfs)
        for name, b, se, t, p, critical in zip(term.covariates, *each, strict=True):
            ends = _number(b - critical * se), _number(b + critical * se)
            rows.append([name, _number(b, 4), _number(se), _number(t), _fixed(p), *ends])
    return Table(["", "coef", "std err", letter, f"P>|{letter}|", *interval], rows, "lrrrrrr")


def _smooth(analysis: Analysis, pvalues: dict[tuple[Term, int | None], float]) -> list[list[str]]:
    rows = []
    for term in analysis.design.terms.smooth:
        rows.append((term.label, analysis.edf_by_term[term.label], pvalues.get((term, None))))
        for level, name in enumerate(term.levels or ()):
            own = [f.edf for f in analysis.fit.findings if (f.term, f.level) == (term.label, level)]
            rows.append((f"{term.label}: {name}", sum(own or [np.nan]), pvalues.get((term, level))))
    return [[name, _fixed(edf, 2), _fixed(np.nan if p is None else p)] for name, edf, p in rows]


def _covariates(analysis: Analysis) -> list[list[str]]:
    """List the importance of the columns in lla(), with a long tail folded into one line."""
    design, sources = analysis.design, analysis.observations.request.sources
    terms = [term for term in design.terms if term.shrunk and term.covariates[1:]]
    if not (terms and analysis.fit.by_parts):
        return []
    frame = importance.shares(analysis)
    frame = frame[frame.index.isin(sources(k for term in terms for k in design.sources(term)))]
    count = len(frame) if len(frame) <= MOST_COVARIATES else MOST_COVARIATES - 1
    pvalues, tail = column_pvalues(analysis, list(frame.index[:count])), frame[count:]
    rows: list[Any] = [(name, *frame.loc[name], p) for name, p in pvalues.items()]
    rows += [(f"{len(tail)} more, together", *tail.sum(), np.nan)] * len(tail[:1])
    return [[k, f"{a:.1%}", f"{b:.1%}", _fixed(edf, 2), _fixed(p)] for k, a, b, edf, p in rows]


def _random(result: FitStatistics) -> Table:
    rows, edf = [], result.edf
    for name, sd, corr, groups in result.variance_components.itertuples():
        sizes = [str(groups), f"{edf[name]:.2f}"] if name in edf else ["", ""]
        rows.append([str(name), _number(sd, 4), "" if np.isnan(corr) else f"{corr:.3f}", *sizes])
    header = ["Random effect", "sd", "corr", "groups", "edf"]
    return Table(header, rows * bool(result.analysis.random_parts), "lrrrr")
