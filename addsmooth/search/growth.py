"""Growth: scan the residuals, try what the terms propose, and keep what earns its price."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from addsmooth.projection.points import Array, spans
from addsmooth.search.rows import Batch, Predictor
from addsmooth.search.system import System, likeliest
from addsmooth.search.trials import Trials
from addsmooth.search.variances import Piece
from addsmooth.search.working import Working
from addsmooth.terms.parts import Proposal
from addsmooth.terms.scans import Grid, sum_in_grids
from addsmooth.terms.term import Progress, Site, Term

TRIED_COLUMNS, TRIED_WINDOWS = 360, 16  # in one round
# Up to so many rows a trial is cheap, and doubtful proposals get one too. On more, a rough look
# must find this share of the price.
CHEAP_ROWS, PROMISING = 20_000, 0.8
MATTERS = 0.1  # and then this share of the df, which measure the error of the fit itself


def grow(system: System, terms: Sequence[Term], site: Site, turn: int) -> bool:
    """One round. Returns whether anything changed."""
    proposals = _proposals(system, terms, site, turn)
    if replacements := [proposal for proposal in proposals if not proposal.trial]:
        for proposal in replacements:
            system.parts[proposal.part.name] = proposal.part
            for parameter in proposal.part.parameters if proposal.restart else ():
                system.values[parameter.name] = parameter.start
        system.move_to(system.rows)
        return True
    missing, df = system.missing()
    share = MATTERS if system.rows.count > CHEAP_ROWS else MATTERS / 5
    wanting = df > 0.5 + share * system.trial.solution.shares[:-1].sum()
    tried = [_trial_piece(proposal, system) for proposal in proposals]
    if not (tried or wanting):
        return False
    missing, known = missing if wanting else [], len(system.moments.gram) - 1
    moments = system.extended([*missing, *tried])
    accepted = []
    for k, rise in Trials(system, moments, proposals, tried).accepted() if tried else ():
        accepted.append(k)
        for level in tried[k].part.parameters[:1]:
            system.values[level.name] = level.start + rise
    if not (accepted or wanting):
        return False
    fresh = [*missing, *tried]
    own = spans([len(piece.positions) for piece in fresh])
    kept = [*range(len(missing)), *(len(missing) + k for k in accepted)]
    columns = np.concatenate(
        [np.arange(known), *(known + np.arange(own[k].start, own[k].stop) for k in kept)]
    )
    system.append([fresh[k] for k in kept], moments.select(columns))
    if accepted and system.rows.in_memory and (more := system.missing()[0]):
        system.append(more, system.extended(more))
    system.prices |= {proposals[k].part.name: proposals[k].price for k in accepted}
    return True


def prune(system: System) -> bool:
    """Drop the windows that no longer earn their price: those that fitted a patch of loud noise."""
    trial, sizes = system.trial, [len(piece.positions) for piece in system.pieces]
    weak = []
    for name, price in system.prices.items():
        own = np.repeat([piece.part.name == name for piece in system.pieces], sizes)
        if system.parts[name].role == "window" and own.any():
            without = replace(trial.reml, left_out=trial.reml.left_out | own).at(trial.theta)
            if without.deviance - trial.deviance < price:
                weak.append(name)
    for name in weak:
        del system.parts[name], system.prices[name]
    if weak:
        system.move_to(system.rows)
    return bool(weak)


def _proposals(system: System, terms: Sequence[Term], site: Site, turn: int) -> list[Proposal]:
    """The most promising, as many as one round can try."""
    moments, edf, parts = system.moments, system.edf(), system.parts.values()
    noise, total = system.noise, system.trial.solution.shares[:-1].sum()
    progress = {
        term: Progress(
            [p for p in parts if p.basis.term == term.label],
            edf,
            moments.rows,
            moments.weight,
            noise,
            site,
            turn,
        )
        for term in terms
    }
    grids = {term: term.grids(progress[term]) for term in terms}
    listed = [grid for own in grids.values() for grid in own]
    if not listed:
        return []
    sums = dict(
        zip(
            listed,
            system.rows.total(partial(_scan, listed, system.working, system.predictor)),
            strict=True,
        )
    )
    found = [
        proposal
        for term, own in grids.items()
        for proposal in term.proposals(progress[term], {grid: sums[grid] for grid in own})
        if not (proposal.trial and proposal.part.name in system.parts)
        and (
            moments.rows <= CHEAP_ROWS
            or proposal.promise > PROMISING * proposal.price + MATTERS * total
        )
    ]
    found.sort(key=lambda proposal: proposal.price - proposal.promise)
    whole = [proposal for proposal in found if not proposal.local]
    affordable = np.searchsorted(
        np.cumsum([proposal.trial for proposal in whole]), TRIED_COLUMNS, side="right"
    )
    return whole[:affordable] + [proposal for proposal in found if proposal.local][:TRIED_WINDOWS]


def _scan(
    grids: Sequence[Grid], working: Working, predictor: Predictor, batch: Batch
) -> list[Array]:
    response, sample = working(batch)
    residuals = response + predictor.shift - batch.predict(predictor)
    return sum_in_grids(grids, batch.points, sample.weigh(residuals[:, None])[:, 0], sample.weights)


def _trial_piece(proposal: Proposal, system: System) -> Piece:
    assert proposal.part.prior is not None
    count = proposal.trial if system.rows.in_memory else max(proposal.trial, proposal.part.first)
    return Piece.of(proposal.part, likeliest(proposal.part.prior.log_variances({}), count))
