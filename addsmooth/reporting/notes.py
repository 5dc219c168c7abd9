"""The sentences under a summary: what the fit used, what it found, and what is doubtful."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from addsmooth.inference.analysis import Analysis
from addsmooth.inference.tests.bootstrap import FEWEST_UNITS
from addsmooth.inference.tests.hypotheses import BEYOND_DOUBT
from addsmooth.terms.term import Term

LISTED = 12  # interactions
UNWEIGHED = " The estimates are not weighed by it, which would move them; the errors allow for it."


def said(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def additivity(analysis: Analysis, term: Term) -> tuple[str, list[tuple[str, ...]]]:
    """Return a sentence on a term's test of additivity, and the pairs that the test shows."""
    hypotheses, whole, names = analysis.hypotheses(), analysis.all_rows_hypotheses, term.covariates
    *glance, _ = analysis.options.budget.looks(len(whole.base) * bool(analysis.fit.findings))
    overall = whole.thinned(*glance).additivity(names).pvalue if glance else 1.0
    if overall >= BEYOND_DOUBT:
        overall = hypotheses.additivity(names).pvalue
    names = [name for name in names if name in hypotheses.paired]  # type: ignore[assignment]
    if overall >= 0.05:
        test = f"test of additivity: {said(overall)}"
        return f"No evidence that the covariates of {term.label} interact ({test}).", []
    opening = f"Additivity of {term.label} is rejected ({said(overall)})."
    if len(term.covariates) == 2:
        return f"{opening} That is, {' and '.join(names)} interact.", [term.covariates]
    if glance or len(names) < len(term.covariates):
        return opening, []
    pairs = hypotheses.interacting(names)
    if not (clear := [pair for pair, p in pairs.items() if p < 0.05]):
        (x, y), p = next(iter(pairs.items()))
        likeliest = f"the likeliest is {x} and {y} ({said(p)}, adjusted for {len(pairs)} pairs)"
        return f"{opening} No single pair clearly interacts; {likeliest}.", [(x, y)]
    each = "; ".join(f"{x} and {y} interact ({said(pairs[x, y])})" for x, y in clear[:LISTED])
    more = f"; so do {len(clear) - LISTED} more pairs" * (len(clear) > LISTED)
    return f"{opening} With p-values adjusted for {len(pairs)} pairs: {each}{more}.", [*clear]


def setting(analysis: Analysis) -> list[str]:
    """Say what the fit used, and what it left out."""
    rows, choice, count = analysis.observations, analysis.choice, analysis.cluster_count
    request, copies = rows.request, count and choice.name != "cluster"
    sampled = rows.response.sampled
    offsets = [request.named.get("offset", "an array")] * analysis.has_offset_argument
    offsets += map(request.parsed.names.show, request.parsed.offsets)
    sample = f"Tests, averaged effects and plots use a sample of {analysis.design.rows:,} rows."
    notes = {
        f"{rows.dropped:,} rows were dropped, for missing values or no weight.": rows.dropped,
        f"{analysis.rows - count:,} rows are copies of others.": copies,
        f"Weights: {request.named.get('weights', 'an array')}.": request.weights is not None,
        f"The model is of the chance that the response is {rows.success!r}.": rows.success,
        "The weights are no counts of trials, so they are taken as sampling weights.": sampled,
        f"Offset: {' + '.join(offsets)}.": offsets,
        f"Errors allow for {count:,} clusters{' of copies' * bool(copies)}.": count,
        f"Errors allow for correlation over {choice.lags} lags.": choice.name == "HAC",
    }
    own = *_of_columns(analysis), *_of_errors(analysis)
    return [*_holding(notes), *own, *[sample] * analysis.sampled]


def caveats(analysis: Analysis) -> list[str]:
    fit, widened = analysis.fit, f"{analysis.fit.smoother.widened} of {analysis.rows} rows"
    few = f"Tests of smooth terms need {FEWEST_UNITS} clusters"
    infinite = "some effects are infinite, and their errors mean nothing"
    singular = f"The bandwidth was widened at {widened}, where the local design was singular."
    notes = {
        f"{few}, and errors from fewer are unreliable.": not analysis.testable,
        singular: fit.smoother.widened,
        f"The response is overdispersed. Use {fit.family.remedy}.": analysis.overdispersed,
        f"Perfect separation: {infinite}.": fit.status == "separated",
        "The fit did not converge.": fit.status == "unconverged",
    }
    return _holding(notes)


def _holding(notes: dict[str, Any]) -> list[str]:
    return [note for note, holds in notes.items() if holds]


def _of_columns(analysis: Analysis) -> Iterator[str]:
    cleaning = analysis.observations.request.cleaning
    if cleaning.left_out:
        each = (f"{name} ({reason})" for name, reason in cleaning.left_out.items())
        yield f"Left out: {', '.join(each)}."
    if cleaning.read:
        yield f"Text that was read as numbers or dates: {', '.join(cleaning.read)}."
    if cleaning.gaps:
        more = f" and {len(cleaning.gaps) - LISTED} more" * (len(cleaning.gaps) > LISTED)
        names = ", ".join([*cleaning.gaps][:LISTED])
        yield f"Missing values have an effect of their own in {names}{more}."
    for part in (part for part in analysis.fit.findings if part.role == "remainder"):
        yield (
            f"The fit has a remainder, with {part.edf:.1f} df: a function of "
            f"{len(part.covariates)} covariates at once, for what curves and products leave."
        )


def _of_errors(analysis: Analysis) -> Iterator[str]:
    request, selection = analysis.observations.request, analysis.fit.selection
    plain = UNWEIGHED * bool(selection and not selection.weighed)
    if noise := analysis.noise_model:
        ratio, how = np.exp(np.ptp(noise.limits)), f"modelled as {request.variance.strip()}"
        found = request.variance == "auto"
        use = "." + plain if plain and found else ", and rows are weighed by it."
        how = "clearly uneven, so its variance was modelled" if found else how
        yield f"The noise is {how}: its sd varies by a factor of {ratio:.3g}{use}"
    if selection and selection.rho:
        named = " within ".join(request.series_columns)
        time = f"in {named}" if named else "(found from the residuals)"
        on_top = f" under {selection.nugget:.0%} of independent noise" * bool(selection.nugget)
        correlation = f"AR(1){on_top}, with correlation {selection.rho:.3f} one step apart."
        yield f"Serial errors {time}: {correlation}{plain * (not named)}"
