"""Growth: scan the residuals, try what the terms propose, and keep what earns its price."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from addsmooth.K import K
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, spans
from addsmooth.projection.solution import eliminate
from addsmooth.terms.parts import Proposal
from addsmooth.terms.scans import Grid, sum_in_grids
from addsmooth.terms.term import Progress, Site, Term
from addsmooth.tuning.rows import Batch, Predictor
from addsmooth.tuning.system import System, likeliest
from addsmooth.tuning.variances import Piece
from addsmooth.tuning.working import Working

TRIED_COLUMNS = 320  # in one round
TRIED_WINDOWS = 30
SIZES = np.exp(np.arange(-1, 22.0, 0.5))[:, None]  # variances tried, in units of their own noise


def grow(system: System, terms: Sequence[Term], site: Site) -> float | None:
    """One round. Returns the price of the parts that were added, or None if nothing changed."""
    proposals = _proposals(system, terms, site)
    if replacements := [proposal for proposal in proposals if not proposal.trial]:
        for proposal in replacements:
            system.parts[proposal.part.name] = proposal.part
            for parameter in (
                proposal.part.prior.parameters if proposal.restart and proposal.part.prior else ()
            ):
                system.values[parameter.name] = parameter.start
        system.move_to(system.rows)
        return 0.0
    missing, df = system.missing()
    wanting = df > 0.5 + 0.02 * system.trial.solution.shares.sum()
    tried = [_trial_piece(proposal, system) for proposal in proposals]
    if not (tried or wanting):
        return None
    missing, known = missing if wanting else [], len(system.moments.gram) - 1
    moments = system.extended([*missing, *tried])
    accepted = _earning(system, moments, proposals, tried)
    if not (accepted or wanting):
        return None
    fresh = [*missing, *tried]
    own = spans([len(piece.positions) for piece in fresh])
    kept = [*range(len(missing)), *(len(missing) + k for k in accepted)]
    columns = np.concatenate(
        [np.arange(known), *(known + np.arange(own[k].start, own[k].stop) for k in kept)]
    )
    system.append([fresh[k] for k in kept], replace(moments.select(columns)))
    if accepted and system.rows.in_memory and (more := system.missing()[0]):
        system.append(more, system.extended(more))
    return sum(proposals[k].price for k in accepted)


def _proposals(system: System, terms: Sequence[Term], site: Site) -> list[Proposal]:
    """The most promising, as many as one round can try."""
    moments, edf, parts = system.moments, system.edf(), system.parts.values()
    noise = max(system.trial.noise, 1e3 * system.trial.reml.floor)
    progress = {
        term: Progress(
            [p for p in parts if p.basis.term == term.label],
            edf,
            moments.rows,
            moments.weight,
            noise,
            site,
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
    ]
    found.sort(key=lambda proposal: proposal.price - proposal.promise)
    costs = np.cumsum([max(proposal.trial, 6) * bool(proposal.trial) for proposal in found])
    return found[: np.searchsorted(costs, TRIED_COLUMNS, side="right")]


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


def _earning(
    system: System, moments: Moments, proposals: Sequence[Proposal], tried: Sequence[Piece]
) -> list[int]:
    """Forward selection: each proposal is judged beside the fit, and beside those accepted before."""
    solution, noise = system.trial.solution, max(system.trial.noise, 1e3 * system.trial.reml.floor)
    own = spans([len(piece.positions) for piece in tried])
    first = len(moments.gram) - 1 - (own[-1].stop if own else 0)
    cut = moments.select(np.r_[solution.kept, first : len(moments.gram) - 1])
    gram, count = eliminate(cut, solution.group_inverse)[0], len(solution.kept)
    # What the fit leaves of the new columns and, in the last row, of the response.
    rest = gram[count:, count:] - gram[count:, :count] @ solution.inverse @ gram[:count, count:]
    shapes = [p.part.prior.log_variances({})[p.positions] for p in tried if p.part.prior]
    roots = [np.exp((shape - shape.max()) / 2) / np.sqrt(moments.weight) for shape in shapes]

    def gain(k: int) -> tuple[float, float]:
        sizes, vectors = np.linalg.eigh(rest[own[k], own[k]] * np.outer(roots[k], roots[k]))
        sizes, squares = (
            SIZES * np.maximum(sizes, 0),
            ((roots[k] * rest[own[k], -1]) @ vectors) ** 2,
        )
        gains = (SIZES * squares / noise / (1 + sizes) - np.log1p(sizes)).sum(axis=1)
        return gains.max() - proposals[k].price, SIZES[gains.argmax(), 0]

    left = [k for k in range(len(tried)) if gain(k)[0] > 0]
    singles = [k for k in left if proposals[k].trial == 1]
    if singles:
        columns = [own[k].start for k in singles]
        sound = _robust(
            system,
            [tried[k] for k in singles],
            cut,
            count + np.array(columns),
            rest[columns, -1],
            np.diag(rest)[columns],
        )
        left = [k for k in left if k not in singles or sound[singles.index(k)]]
    accepted, singles = [], 0

    def take(k, size):
        accepted.append(k)
        prior = tried[k].part.prior
        system.values[prior.levels[0].name] = (
            np.log(size / moments.rows) + prior.levels[0].start - shapes[k].max()
        )

    def absorb(k, size):
        scaled = rest[:, own[k]] * (np.sqrt(size) * roots[k])
        inner = scaled[own[k]] * (np.sqrt(size) * roots[k])[:, None] + np.eye(len(roots[k]))
        return rest - scaled @ np.linalg.solve(inner, scaled.T)

    if not K.greedy:
        products = [k for k in left if proposals[k].trial > 1]
        left = [k for k in left if k not in products]
        if products and K.lowest:
            lowest = min(len(tried[k].part.covariates) for k in products)
            products = [k for k in products if len(tried[k].part.covariates) == lowest]
        found = {k: gain(k)[1] for k in products}
        for k in products:
            take(k, found[k])
            if K.wfirst == 0:
                rest = absorb(k, found[k])
    while left:
        found = {k: gain(k) for k in left}
        rank = lambda k: (
            (
                proposals[k].trial > 1 and not K.wfirst,
                -len(tried[k].part.covariates) * (proposals[k].trial > 1) * K.lowest,
                found[k][0],
            )
            if K.wfirst < 2
            else found[k][0]
        )
        left = sorted((k for k in left if found[k][0] > 0), key=rank)
        if not left:
            break
        take(k := left.pop(), found[k][1])
        singles += proposals[k].trial == 1
        if singles >= K.wmost:
            left = [j for j in left if proposals[j].trial > 1]
        rest = absorb(k, found[k][1])
    return accepted


def _robust(system, pieces, cut, columns, scores, sizes):
    """Whether single columns stand out against the residuals where they lie, and not a few rows."""
    solution, batch = system.trial.solution, system.rows.local
    count = len(solution.kept)
    sums = solution.expand(
        cut.gram[:count, columns], cut.link[:, :, columns].reshape(-1, len(columns))
    )
    fits = system.variances.blocks.read(solution.divide(sums), batch.points, readout=False)
    own = Blocks(tuple(piece.basis for piece in pieces)).read(np.eye(len(pieces)), batch.points)
    response, sample = system.working(batch)
    residuals = response + system.predictor.shift - batch.predict(system.predictor)
    squares = sample.weights * residuals**2
    rest = sample.weights[:, None] * (own - fits) ** 2
    share = system.rows.count / batch.count
    mass = sample.weights[:, None] * own**2
    rows = share * mass.sum(axis=0) ** 2 / (np.square(mass).sum(axis=0) + 1e-300)
    return (rows > K.minrows) & (
        scores**2 * squares.mean() / system.trial.noise > K.robust * share * (squares @ rest)
    )
