"""The last proposal of a search: the remainder, kept if it pays on a sample of the rows."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from addsmooth.projection.bases.directions import Directions
from addsmooth.projection.bases.remainder import Remainder, distances
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.points import Array, Points, stacked
from addsmooth.search.layout import Piece
from addsmooth.search.metric import Metric, Residuals, tuned
from addsmooth.search.state import State
from addsmooth.terms.remainder import Space, remainder_part
from addsmooth.terms.term import Term, Training

# What it must gain in -2 log-likelihood: at least, and for each weight that was chosen. Noise alone
# seldom gains more.
PRICE, PRICE_PER_WEIGHT = 15.0, 0.38
TRIAL_LANDMARKS = 100, 400  # the fewest and the most; between them, two for each df already spent
ROWS_PER_LANDMARK = 4, 20  # in the trial: at least, and at most
LANDMARKS_PER_DF, LANDMARKS = 8.0, (50, 1600)  # in the fit: for each df that the trial suggests
USED_UP = 0.6  # a trial with more df for each landmark is made again with thrice as many
REFITTED = 0.2  # the trial holds the columns with fewer df as they are
POOLED = 3  # a landmark is the mean of so many neighbours, so that it gives no row away


def with_remainder(state: State, term: Term, training: Training, sample: Array) -> State | None:
    """Add a term's remainder if it pays. `sample` lists rows at hand, in their canonical order."""
    batch, predictor = state.rows.local, state.layout.predictor_of(term.label)
    rng = np.random.default_rng(0)
    sample = sample[rng.permutation(len(sample))]
    fewest, most = TRIAL_LANDMARKS
    count = min(2 * state.solution.shares[:-1].sum(), len(sample) / ROWS_PER_LANDMARK[0], most)
    marks = np.arange(min(max(int(count), fewest), len(sample)))
    tried = sample[: ROWS_PER_LANDMARK[1] * len(marks)]
    points = batch.points.take(tried).remembering()
    sizes = state.progress(term, training).by_covariate(len(term.covariates))
    space = Space.of(term.directions(training), sizes, partial(_curve, state, term), points)
    rows = _residuals(state, predictor, tried, points)
    metric = tuned(Metric(rows, space.coordinates(points), space.groups, marks, space.start))
    # As in AICc, the price rises without bound as the fit comes to interpolate the rows.
    room = 1 - state.solution.shares.sum() / state.rows.count - metric.edf / len(tried)
    if metric.gain * room < max(PRICE, PRICE_PER_WEIGHT * len(space.start)):
        return None
    more = np.arange(min(3 * len(marks), most, len(tried)))
    if metric.edf > USED_UP * len(marks) and len(more) >= 2 * len(marks):
        metric = tuned(replace(metric, landmarks=more))

    # More landmarks, and most of them where the residuals are large.
    scores = state.working(batch).weigh(state.working.residuals(batch, state.predictor))
    scores, left = scores[predictor, sample], metric.left * rows.roots
    scores[: len(tried)] = left * scores[: len(tried)].std() / (left.std() + 1e-150)
    order = np.argsort(rng.exponential(size=len(sample)) / (np.abs(scores) + 1e-150))
    edf = metric.edf * np.sqrt(state.rows.count / len(tried))
    chosen = order[: int(np.clip(LANDMARKS_PER_DF * edf, *LANDMARKS))]
    coordinates = space.weighed(metric.logs, points)
    landmarks = _pooled(coordinates(batch.points.take(sample)), chosen)
    level = np.log(metric.variance * state.trial.reml.scales.units[predictor])
    basis = Remainder(term.label, coordinates, landmarks, metric.smooth)
    piece = Piece.of(remainder_part(basis, float(level)))
    return _settled(state, term).joined([piece], state.system.extended([piece]))


def _settled(state: State, term: Term) -> State:
    """Hold the variances of the term's lines and levels, so that the remainder cannot oust them."""
    parts = (part for part in state.layout.parts.values() if part.basis.term == term.label)
    flat = (
        own for part in parts if part.role in ("line", "levels") for own in part.prior.parameters
    )
    return replace(state, settled=state.settled | {own.name for own in flat})


def _curve(state: State, term: Term, factor: Directions) -> Array:
    """Return a covariate's additive effect at its nodes."""
    nodes, layout = factor.nodes, state.layout
    at = Points({term.label: np.broadcast_to(nodes[:, None], (len(nodes), term.width))})
    total = np.zeros(len(nodes))
    for piece in layout.pieces:
        if (piece.basis.term, piece.part.covariates) == (term.label, (factor.covariate,)):
            own = state.predictor.coefficients[layout.spans[piece.part.name], None]
            total += Blocks((piece.basis,)).read(own, at)[:, 0]
    return total


def _residuals(state: State, predictor: int, rows: Array, points: Points) -> Residuals:
    """Fit the columns that spend df again on these rows alone, and return what they leave."""
    batch, solution, layout = state.rows.local, state.solution, state.layout
    own = layout.blocks.by_column([layout.predictor_of(b.term) for b in layout.blocks.bases])
    columns = np.flatnonzero((own == predictor) & (solution.shares[:-1] > REFITTED))
    roots = np.sqrt(state.working(batch).precision[predictor, predictor, rows])
    matrix = layout.blocks.matrix(points, readout=False)[:, columns] * roots[:, None]
    y = roots * state.working.residuals(batch, state.predictor)[predictor, rows]
    y, penalty = (
        y + matrix @ state.predictor.coefficients[columns],
        solution.columns.penalty[columns],
    )
    normal = matrix.T @ matrix + np.diag(penalty)
    normal += np.diag(1e-9 * normal.diagonal() + 1e-150)  # the sample may lack a level
    spent = linalg.solve_triangular(np.linalg.cholesky(normal), matrix.T, lower=True).T
    left, reml = y - spent @ (y @ spent), state.trial.reml
    df = max(len(rows) * batch.independent / batch.count - np.count_nonzero(penalty == 0), 1)
    return Residuals(left, roots, spent, max(y @ left, 1e3 * df * reml.floor), df, reml.scale)


def _pooled(points: Array, chosen: Array) -> Array:
    """Return the means of each chosen point and its nearest distinct neighbours, each mean once."""
    distinct = np.unique(points, axis=0)
    count = min(POOLED, len(distinct))

    def neighbours(some: slice) -> Array:
        apart = distances(points[chosen[some]], distinct)
        return np.argpartition(apart, count - 1, axis=1)[:, :count].copy()

    nearest = stacked(neighbours, len(chosen), len(distinct))
    return np.asarray(distinct[np.unique(np.sort(nearest, axis=1), axis=0)].mean(axis=1))
