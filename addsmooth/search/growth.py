"""Growth: scan the residuals, try what the terms propose, and keep what earns its price."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from addsmooth.projection.points import Array, spans
from addsmooth.search.layout import Piece, likeliest
from addsmooth.search.rows import Batch, Predictor
from addsmooth.search.state import State
from addsmooth.search.trials import Trials
from addsmooth.search.working import Working
from addsmooth.terms.parts import Proposal
from addsmooth.terms.scans import Grid, sum_in_grids
from addsmooth.terms.term import Term, Training

TRIED_COLUMNS, TRIED_WINDOWS = 360, 32  # in one round
PROMISING = 0.8  # under strict screening, a rough look must find this share of a part's price,
MATTERS = 0.1  # and this share of the df, which measure the error of the fit itself
WANTING = 0.02  # without screening, further columns of present parts must add this share of the df
LEAST_DF = 0.5  # and so many df besides


def grow(
    state: State, terms: Sequence[Term], training: Training, turn: int, strictness: float
) -> State | None:
    """Make one round, screened with this `strictness`. Return None if it changes nothing."""
    proposals = _proposals(state, terms, training, turn, strictness)
    parts = state.layout.parts
    known = {own.part.name: own.part for own in proposals if own.part.name in parts}
    if anew := {k: part for k, part in known.items() if part.basis is parts[k].basis}:
        state = state.with_layout(state.layout.with_parts(anew), state.system.moments)
        proposals = [own for own in proposals if own.part.name not in anew]
    return _with_columns(state, proposals, strictness) or (state if anew else None)


def _with_columns(state: State, proposals: Sequence[Proposal], strictness: float) -> State | None:
    """Take in the proposed columns that pay, and those that the present parts now want."""
    if replacements := [proposal for proposal in proposals if not proposal.trial]:
        priors = [own.part.prior for own in replacements if own.restart]
        restarted = {parameter.name for prior in priors for parameter in prior.parameters}
        values = {name: value for name, value in state.values.items() if name not in restarted}
        layout = state.layout.with_parts({own.part.name: own.part for own in replacements})
        return replace(state, values=values).refitted(layout)
    missing, df = state.layout.missing(state.values, state.rows.count)
    share = max(MATTERS * strictness, WANTING)
    missing = missing if df > LEAST_DF + share * state.solution.shares[:-1].sum() else []
    shapes = ((own, own.part.prior.log_variances({})) for own in proposals)
    tried = [Piece.of(own.part, likeliest(shape, own.trial)) for own, shape in shapes]
    if not (tried or missing):
        return None
    moments = state.system.extended([*missing, *tried])
    rises = dict(Trials(state, moments, proposals, tried).accepted()) if tried else {}
    if not (rises or missing):
        return None
    levels = {proposals[k].part.prior.parameters[0]: rise for k, rise in rises.items()}
    state = replace(
        state,
        values={**state.values, **{p.name: p.start + rise for p, rise in levels.items()}},
        added={**state.added, **{proposals[k].part.name: proposals[k] for k in rises}},
    )
    known = state.layout.blocks.dense_size + sum(len(piece.positions) for piece in missing)
    own = spans([known, *(len(piece.positions) for piece in tried)])
    moments = moments.select(np.r_[own[0], *(own[k + 1] for k in rises)])
    state = state.joined([*missing, *(tried[k] for k in rises)], moments)
    if rises and (more := state.layout.missing(state.values, state.rows.count)[0]):
        return state.joined(more, state.system.extended(more))
    return state


def prune(state: State) -> State | None:
    """Drop the windows that no longer earn their price, as they fitted a patch of loud noise."""
    trial, layout = state.trial, state.layout

    def gain(proposal: Proposal) -> float:
        left_out = trial.reml.left_out | layout.marked([layout.spans[proposal.part.name]])
        return replace(trial.reml, left_out=left_out).at(trial.theta).deviance - trial.deviance

    weak = {name: None for name, own in state.added.items() if own.local and gain(own) < own.price}
    added = {name: own for name, own in state.added.items() if name not in weak}
    return replace(state, added=added).refitted(layout.with_parts(weak)) if weak else None


def _proposals(
    state: State, terms: Sequence[Term], training: Training, turn: int, strictness: float
) -> list[Proposal]:
    """Gather the most promising proposals, as many as one round can try."""
    layout = state.layout
    progress = {term: state.progress(term, training, turn) for term in terms}
    grids = {term: term.grids(progress[term]) for term in terms}
    by_predictor: dict[int, list[Grid]] = {}
    for term in (term for term in terms if grids[term]):
        by_predictor.setdefault(layout.predictor_of(term.label), []).extend(grids[term])
    if not by_predictor:
        return []
    totals = state.rows.total(partial(_scan, by_predictor, state.working, state.predictor))
    sums = dict(zip((grid for own in by_predictor.values() for grid in own), totals, strict=True))
    df = state.solution.shares[:-1].sum()
    found = [
        proposal
        for term, own in grids.items()
        for proposal in term.proposals(progress[term], {grid: sums[grid] for grid in own})
        if not (proposal.trial and proposal.part.name in layout.parts)
        and proposal.promise >= strictness * (PROMISING * proposal.price + MATTERS * df)
    ]
    found = list({own.part.name: own for own in found[::-1]}.values())[::-1]  # each part once
    found.sort(key=lambda own: (len(own.part.covariates) > 1, own.price - own.promise))
    whole = [proposal for proposal in found if not proposal.local]
    affordable = np.searchsorted(np.cumsum([own.trial for own in whole]), TRIED_COLUMNS, "right")
    return whole[:affordable] + [proposal for proposal in found if proposal.local][:TRIED_WINDOWS]


def _scan(
    grids: dict[int, list[Grid]], working: Working, predictor: Predictor, batch: Batch
) -> list[Array]:
    """Sum the weighted residuals of each predictor in its grids."""
    rows = working(batch)
    scores = rows.weigh(working.residuals(batch, predictor))
    weights = rows.precision.diagonal().T
    each = (sum_in_grids(own, batch.points, scores[k], weights[k]) for k, own in grids.items())
    return [sums for own in each for sums in own]
