"""The end of a search: the last close steps, and whatever changes the penalties after REML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.columns import Columns
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array
from addsmooth.search import clusters, serial, tails, weighing
from addsmooth.search.adjustments import by_criterion, capped, stiffened
from addsmooth.search.layout import Layout
from addsmooth.search.mode import CLOSELY, EXACTLY, mode
from addsmooth.search.rows import Batch, Rows
from addsmooth.search.selection import (
    Selection,
    findings_of,
    others_error,
    smoothness_error,
    variance_error,
)
from addsmooth.search.stages import Search, Settings
from addsmooth.search.state import State
from addsmooth.search.tune import ROUGHLY
from addsmooth.search.working import Working
from addsmooth.terms.parts import Part
from addsmooth.terms.term import Term

FINELY = 1e-8  # the tolerance of variance components without a smooth term, to match lme4's
RHO_REACH = 0.3  # how far the last search for atanh(rho) looks
ROWS_PER_LINE = 10  # with fewer, lines can separate the outcomes by chance
CAPPINGS = 8  # one cap changes the others' df a little, and so do a family's new weights


@dataclass(frozen=True, eq=False)
class Outcome:
    """The last state and its selection. `errors` is the working model with all that was found.

    Where that did not weigh the solve, `surplus` is what it adds to the middle of the sandwich.
    """

    state: State
    selection: Selection
    errors: Working
    surplus: Moments | None


def search(
    terms: Sequence[Term], rows: Rows, likelihood: Likelihood, settings: Settings
) -> Outcome:
    """Select and fit the default model."""
    own = Search(terms, rows, likelihood, settings)
    tuned = converged(own.run())
    roots = np.hstack([smoothness_error(tuned), variance_error(tuned), others_error(tuned)])
    found, excess = clusters.released(tuned)
    plain = _plain(found, own)
    state = clusters.with_every_copy(_adjusted(plain.state if plain else found, settings))
    state = replace(state, status="separated") if _lines_separate(state) else state
    errors, others = (found if plain else state).working, state.layout.of_others
    other_df = state.solution.shares[:-1][others].sum() + (errors.noise.edf if errors.noise else 0)
    excess = excess + plain.prior_excess if plain else excess
    parts = _extended(state, own, others), findings_of(state), roots, excess
    rho, other_df = errors.rho * (1 - errors.nugget), other_df + bool(errors.nugget)
    of_errors = errors.noise, rho, other_df, errors.known_scale
    selection = Selection(*parts, not plain, *of_errors, nugget=errors.nugget)
    return Outcome(state, selection, errors, plain.surplus if plain else None)


def fit_parts(parts: Sequence[Part], batch: Batch, likelihood: Likelihood) -> State:
    """Fit given parts, with nothing to select."""
    return converged(State.start(Layout.of(parts, batch, batch.count), batch, likelihood))


def converged(state: State) -> State:
    """Take the last steps, to the precision that results are given with."""
    smooth = any(parameter.is_smoothness for parameter in state.layout.parameters)
    tuning = ROUGHLY if smooth else FINELY
    if state.working.rho:
        state = serial.with_correlation(state, RHO_REACH, tuning)
    if state.rows.slack:  # with a stand-in every step has settled, unless effects are infinite
        if state.status == "converged":
            return state
        state = state.relinearised(state.rows.exact)
    tolerance = CLOSELY if smooth else FINELY if state.layout.parameters else EXACTLY
    return mode(state, tolerance, tuning)


def _adjusted(state: State, settings: Settings) -> State:
    """Apply each adjustment of the penalties in turn."""
    steps: list[Callable[[State], Columns | None]] = [] if settings.clusters else [stiffened]
    steps += [partial(by_criterion, settings.criterion)]
    for step in steps + [capped] * CAPPINGS:
        if columns := step(state):
            state = mode(state.holding(columns), CLOSELY)
    return state


def _lines_separate(state: State) -> bool:
    """Say whether a few penalised lines tell two outcomes apart without fail.

    Their slopes are then finite only because of the penalty.
    """
    batch, layout = state.rows.local, state.layout
    parts = [part for part in layout.parts.values() if part.role == "line"]
    if not (state.working.likelihood.binary and any(part.prior.parameters for part in parts)):
        return False
    columns = np.r_[tuple(layout.spans[part.name] for part in parts)]
    if len(columns) * ROWS_PER_LINE > batch.count or not np.isin(batch.y, (0, 1)).all():
        return False
    values = layout.blocks.only(columns).read(state.predictor.coefficients[:, None], batch.points)
    return bool(values[batch.y == 0].max() < values[batch.y == 1].min())


def _plain(state: State, own: Search) -> weighing.Plain | None:
    """Return the fit without the weights that nobody asked for, if they may not stay."""
    working, changes = state.working, dict[str, object]()
    if working.noise and own.settings.noise is None and working.likelihood.least_squares:
        changes["noise"] = None
    if working.rho and own.rows.local.series is None:
        changes["rho"] = 0.0
    if not changes:
        return None
    plain = weighing.Plain.of(state, **changes)
    sample = own.sample(state.rows.local, own.settings.budget.noise_rows)
    stay = plain.agrees(state) and not weighing.predicts_worse(state, plain.state, sample)
    return None if stay else plain


def _extended(state: State, own: Search, others: Array) -> Columns:
    """Return the first predictor's columns, as they go on beyond the data."""
    labels = [term.label for term in own.terms]
    typical = replace(own.training.typical, points=own.training.typical.points.only(*labels))
    share = state.noise_share if own.likelihood.least_squares else 1.0
    columns, points = state.solution.columns.without(others), own.rows.local.points.only(*labels)
    return tails.extended(columns, state.solution.shares, share, typical, points)
