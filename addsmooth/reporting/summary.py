"""The summary: what was fitted, and what was found."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from addsmooth.errors import SmoothError
from addsmooth.fit_statistics import FitStatistics
from addsmooth.fitting.default import Default
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import structure
from addsmooth.inference.tests.bootstrap import FEWEST_UNITS
from addsmooth.inference.tests.terms import BEYOND_DOUBT, term_pvalues
from addsmooth.inference.uncertainty import critical_value, two_sided
from addsmooth.reporting.tables import Summary, Table
from addsmooth.terms import WINDOWED, Term

LISTED = 12  # interactions


def summarise(result: FitStatistics, alpha: float) -> Summary:
    analysis, found = result.analysis, findings(result.analysis)
    parts = [
        _overview(result),
        _linear(analysis, alpha),
        Table(["Smooth term", "edf", "p-value"], found["smooth"], "lrr"),
        Table(["Interaction", "edf", "share of the fit"], found["interactions"], "lrr"),
        _random(result),
    ]
    return Summary(result.model.formula, [part for part in parts if part.rows], found["notes"])


def findings(analysis: Analysis) -> dict[str, Any]:
    """All that needs the rows, as text. It is computed once; `pairs` are those worth a map."""
    if "findings" not in analysis.memo:
        testable = analysis.testable
        sets, notes = _interactions(analysis), _setting(analysis)
        pairs = [names[:2] for _, names in (analysis.memo["sets"][key] for key in sets.index)]
        for term in (
            t
            for t in analysis.design.terms
            if t.multivariate and len(t.covariates) > 1 and testable
        ):
            note, clear = _additivity(analysis, term)
            notes, pairs = [*notes, note], [*pairs, *clear]
        if not testable:
            notes.append(
                f"Tests of smooth terms need {FEWEST_UNITS} clusters, and errors from fewer are "
                "unreliable."
            )
        analysis.memo["findings"] = {
            "smooth": _smooth(analysis, term_pvalues(analysis) if testable else {}),
            "interactions": [
                [key, f"{row.edf:.2f}", f"{row.share:.1%}"] for key, row in sets[:LISTED].iterrows()
            ],
            "notes": notes + _caveats(analysis),
            "pairs": list(dict.fromkeys(pairs)),
        }
    return analysis.memo["findings"]  # type: ignore[no-any-return]


def said(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.{digits}f}" if 1e-3 <= abs(value) < 1e7 or value == 0 else f"{value:.3g}"


def _pvalue(p: float) -> str:
    return "-" if np.isnan(p) else f"{p:.3f}"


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
        "Covariance Type": "HC1"
        if result.cov_type == "nonrobust" and not family.of_mean
        else result.cov_type,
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
    more = {
        **result.family_params,
        "Dispersion": analysis.dispersion,
        "AR(1) rho": result.rho or np.nan,
    }
    for k, (name, value) in enumerate(entry for entry in more.items() if not np.isnan(entry[1])):
        (right if k % 2 else left)[name] = f"{value:.4g}"
    sides = [[[f"{name}:", value] for name, value in side.items()] for side in (left, right)]
    return Table(
        None, [a + b for a, b in zip(sides[0], [*sides[1], ["", ""]], strict=False)], "lrlr"
    )


def _estimator(analysis: Analysis) -> str:
    options, term = analysis.options, analysis.fit.problem.multivariate
    if isinstance(analysis.fit.estimator, Default):
        return "default"
    if term:
        return term.kind + ", classic" * (options.classic and term.kind in WINDOWED)
    return (
        options.method.replace("_", " ")
        + ", classic" * options.classic
        + ", oracle step" * options.oracle_step
    )


def _criterion(analysis: Analysis) -> str:
    """What chose the smoothness, if anything was left to choose."""
    terms, named = analysis.design.terms, analysis.options.named_criterion
    if not isinstance(analysis.fit.estimator, Default):
        given = all(t.h or (t.kind == "ladd" and t.window and t.local_h) for t in terms if t.smooth)
        unset = any(t.kind in ("lla", "nwa", "gpe") and t.penalty is None for t in terms)
        return "none" if given and not unset else named or "aicc"
    selected = any(t.selects_smoothness or t.multivariate and not t.window for t in terms)
    if not (selected or any(t.random for t in terms)):
        return "none"
    return f"REML, {'gcv' if named == 'cv' else named}" if named and selected else "REML"


def _linear(analysis: Analysis, alpha: float) -> Table:
    """A factor with many levels takes one line."""
    letter, interval = "t" if analysis.use_t else "z", [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    coefficients, rows, critical = analysis.coefficients, [], critical_value(alpha, analysis.df)
    for term, span in coefficients.spans.items():
        if term.coded:
            rows.append([f"{term.label}: {len(term.covariates):,} dummies", *[""] * 6])
            continue
        values, errors = coefficients.values[span], coefficients.errors_of(term)
        for name, b, se, t, p in zip(
            term.covariates, values, errors, *two_sided(values, errors, analysis.df), strict=True
        ):
            rows.append(
                [
                    name,
                    _number(b, 4),
                    _number(se),
                    _number(t),
                    _pvalue(p),
                    _number(b - critical * se),
                    _number(b + critical * se),
                ]
            )
    return Table(["", "coef", "std err", letter, f"P>|{letter}|", *interval], rows, "lrrrrrr")


def _smooth(analysis: Analysis, pvalues: dict[tuple[Term, int | None], float]) -> list[list[str]]:
    rows, selection = [], analysis.fit.selection
    for term in (term for term in analysis.design.terms if term.smooth):
        rows.append(
            [
                term.label,
                f"{analysis.edf_by_term[term.label]:.2f}",
                _pvalue(pvalues.get((term, None), np.nan)),
            ]
        )
        for level, name in enumerate(term.levels or ()):
            own = [
                f.edf
                for f in (selection.findings if selection else ())
                if (f.term, f.level) == (term.label, level)
            ]
            rows.append(
                [
                    f"{term.label}: {name}",
                    f"{sum(own):.2f}" if own else "-",
                    _pvalue(pvalues.get((term, level), np.nan)),
                ]
            )
    return rows


def _random(result: FitStatistics) -> Table:
    components, edf = result.variance_components, result.edf
    rows = [
        [
            str(name),
            _number(sd, 4),
            "" if np.isnan(corr) else f"{corr:.3f}",
            *([str(groups), f"{edf[name]:.2f}"] if name in edf else ["", ""]),
        ]
        for name, sd, corr, groups in components.itertuples()
    ]
    return Table(
        ["Random effect", "sd", "corr", "groups", "edf"],
        rows * bool(result.analysis.random_parts),
        "lrrrr",
    )


def _interactions(analysis: Analysis) -> pd.DataFrame:
    try:
        return structure.interactions(analysis)
    except SmoothError:  # a published estimator has no parts to list
        return pd.DataFrame()


def _additivity(analysis: Analysis, term: Term) -> tuple[str, list[tuple[str, ...]]]:
    """A sentence on the test, and for a fit that lists no interactions, the pairs that it shows."""
    hypotheses, whole = analysis.hypotheses(), analysis.all_rows_hypotheses
    listed = bool(analysis.fit.selection and analysis.fit.selection.findings)
    *glance, _ = analysis.options.budget.looks(len(whole.base) * listed)
    overall = whole.thinned(*glance).additivity(term.covariates).pvalue if glance else 1.0
    if overall >= BEYOND_DOUBT:
        overall = hypotheses.additivity(term.covariates).pvalue
    if overall >= 0.05:
        return (
            f"No evidence that the covariates of {term.label} interact (test of additivity: "
            f"{said(overall)}).",
            [],
        )
    opening = f"Additivity of {term.label} is rejected ({said(overall)})."
    if len(term.covariates) == 2:
        return f"{opening} That is, {' and '.join(term.covariates)} interact.", [term.covariates]
    if glance:
        return opening, []
    pairs = hypotheses.interacting(term.covariates)
    clear = {pair: p for pair, p in pairs.items() if p < 0.05}
    if not clear:
        (x, y), p = next(iter(pairs.items()))
        likeliest = f"the likeliest is {x} and {y} ({said(p)}, adjusted for {len(pairs)} pairs)"
        return f"{opening} No single pair clearly interacts; {likeliest}.", [(x, y)]
    each = "; ".join(
        f"{x} and {y} interact ({said(p)})" for (x, y), p in list(clear.items())[:LISTED]
    )
    more = f"; so do {len(clear) - LISTED} more pairs" * (len(clear) > LISTED)
    return f"{opening} With p-values adjusted for {len(pairs)} pairs: {each}{more}.", list(clear)


def _setting(analysis: Analysis) -> list[str]:
    """What the fit used, and what it left out."""
    rows, fit, choice, notes = analysis.observations, analysis.fit, analysis.choice, []
    request, selection = rows.request, fit.selection
    if rows.dropped:
        notes.append(f"{rows.dropped:,} rows were dropped, for missing values or no weight.")
    if analysis.copies is not None:
        notes.append(
            f"{len(analysis.copies) - analysis.rows:,} rows are copies of others, and were "
            "counted once."
        )
    if request.weights is not None:
        notes.append(f"Weights: {request.named.get('weights', 'an array')}.")
    offsets = [request.named.get("offset", "an array")] * analysis.has_offset_argument
    if offsets := offsets + [request.parsed.names.show(code) for code in request.parsed.offsets]:
        notes.append(f"Offset: {' + '.join(offsets)}.")
    if analysis.cluster_count:
        notes.append(f"Errors allow for {analysis.cluster_count:,} clusters.")
    if choice.name == "HAC":
        notes.append(f"Errors allow for correlation over {choice.lags} lags.")
    plain = (
        " The estimates are not weighed by it, as that would move them; the errors allow for it."
    )
    plain *= bool(selection and not selection.weighed)
    if noise := analysis.noise_model:
        ratio, given = np.exp(np.ptp(noise.limits)), request.variance != "auto"
        use = "." + plain if plain and not given else ", and rows are weighed by it."
        how = (
            f"modelled as {request.variance.strip()}"
            if given
            else "clearly uneven, so its variance was modelled"
        )
        notes.append(f"The noise is {how}: its sd varies by a factor of {ratio:.3g}{use}")
    if selection and selection.rho:
        time = (
            f"in {' within '.join(request.series_columns)}"
            if request.series_columns
            else "(found from the residuals)"
        )
        notes.append(
            f"Serial errors {time}: AR(1), with correlation {selection.rho:.3f} one step apart."
            + plain * (not request.series_columns)
        )
    if analysis.sampled:
        notes.append(
            f"Tests, averaged effects and plots use a sample of {analysis.design.rows:,} rows."
        )
    return notes


def _caveats(analysis: Analysis) -> list[str]:
    fit, notes = analysis.fit, []
    if widened := fit.smoother.widened:
        notes.append(
            f"The bandwidth was widened at {widened} of {analysis.rows} rows, where the local "
            "design was singular."
        )
    if analysis.overdispersed:
        notes.append(f"The response is overdispersed. Use {fit.family.remedy}.")
    if fit.status == "separated":
        notes.append(
            "Perfect separation: some effects are infinite, and their errors mean nothing."
        )
    elif fit.status != "converged":
        notes.append("The fit did not converge.")
    return notes
