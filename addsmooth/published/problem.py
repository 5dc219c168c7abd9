"""What an estimator is given, and what it must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.points import Array, Sample
from addsmooth.projection.smoother import Smoother
from addsmooth.runtime import tick
from addsmooth.search.budget import Budget
from addsmooth.search.criteria import Criterion
from addsmooth.search.ordering import canonical_order, evenly
from addsmooth.terms.term import INTERCEPT, Smooth, Term, Terms

UNDERSMOOTH = 0.7
LEVELS = 4  # of a factor stand for each degree of a polynomial
T = TypeVar("T")
Tuning: TypeAlias = dict[str, Any]  # plain data and frozen bases, so that it can be saved
Chosen: TypeAlias = dict[tuple[str, str], dict[str, float]]  # (term, covariate) -> values


@dataclass(frozen=True, eq=False)
class Problem:
    """A weighted least-squares problem.

    A step of a reweighting loop has an `origin`, the same rows under the user's weights, from
    which it takes its bases and penalties.
    """

    terms: Terms
    sample: Sample
    y: Array
    criterion: Criterion = field(default_factory=Criterion)
    budget: Budget = Budget()
    origin: Problem | None = None
    axes: dict[tuple[str, int], Axis] = field(default_factory=dict)  # shared by derived problems
    memo: dict[object, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def term(self) -> Smooth:
        """The multivariate term of a published estimator, which has one at most."""
        return self.terms.multivariate[0]

    @property
    def others(self) -> list[Term]:
        """The terms beside the multivariate one and the intercept."""
        return [term for term in self.terms if term.label not in (self.term.label, INTERCEPT)]

    @property
    def has_constant(self) -> bool:
        return bool(self.terms.smooth or self.terms.constant(self.sample.points))

    @property
    def unweighted(self) -> Problem:
        """The problem under the user's weights, and not those of a reweighting step."""
        return self.origin or self

    @property
    def parametric(self) -> bool:
        return all(term.linear for term in self.terms)

    def x(self, term: Term) -> Array:
        return self.sample.points.terms[term.label]

    def axis(self, term: Term, covariate: int) -> Axis:
        if (term.label, covariate) not in self.axes:
            self.axes[term.label, covariate] = Axis.ranked(self.x(term)[:, covariate])
        return self.axes[term.label, covariate]

    def shapes(self, term: Smooth, covariate: int, count: int) -> Array:
        """Return orthonormal polynomials of degrees 1 to `count` on a covariate's warped axis.

        On a cycle they are its first sines and cosines, and for a factor the centred dummies of its
        commonest levels.
        """
        if levels := term.levels_of(covariate):
            codes = self.x(term)[:, covariate].astype(int)
            commonest = np.argsort(-np.bincount(codes, minlength=len(levels)), kind="stable")
            dummies = codes[:, None] == commonest[: min(len(levels) - 1, LEVELS * (count + 1))]
            return np.asarray(dummies - dummies.mean(axis=0))
        axis, x = self.axis(term, covariate), self.x(term)[:, covariate]
        if term.period and term.is_cyclic(covariate):
            k = np.arange(count)
            turns = np.outer(x / term.period[covariate], k // 2 + 1) + k % 2 / 4
            waves = np.cos(2 * np.pi * turns)
            return np.asarray(waves - waves.mean(axis=0))
        return self.remember(("shapes", term, covariate, count), lambda: axis.shapes(x, count))

    def remember(self, key: object, make: Callable[[], T]) -> T:
        """Share a pass over the rows between the search and the final fit."""
        if key not in self.memo:
            self.memo[key] = make()
        return self.memo[key]  # type: ignore[no-any-return]

    def derived(self, key: object, make: Callable[[], Problem]) -> Problem:
        """A remembered problem, under this one's criterion."""
        return replace(self.remember(key, make), criterion=self.criterion)

    def judged(self, **changes: Any) -> Problem:
        """The same problem under a changed criterion."""
        return replace(self, criterion=replace(self.criterion, **changes))

    def reweighted(self, y: Array, weights: Array) -> Problem:
        sample = Sample.of(self.sample.points, weights)
        return replace(self, sample=sample, y=y, origin=self.unweighted, memo={})

    def with_terms(self, terms: Iterable[Term], y: Array | None = None) -> Problem:
        terms = Terms(terms)
        sample = replace(self.sample, points=self.sample.points.only(*(t.label for t in terms)))
        origin = self.origin and self.origin.with_terms(terms)
        y = self.y if y is None else y
        return replace(self, terms=terms, sample=sample, y=y, origin=origin, memo={})

    def take(self, rows: Array) -> Problem:
        for term in self.terms.smooth:  # a subset keeps the axes of all the rows
            for covariate in range(len(term.covariates)):
                self.axis(term, covariate)
        origin = self.origin and self.origin.take(rows)
        return replace(self, sample=self.sample.take(rows), y=self.y[rows], origin=origin, memo={})

    def thinned(self, most: int) -> Problem:
        if len(self) <= most:
            return self
        return self.derived(("thinned", most), lambda: self.take(evenly(self.order, most)))

    @property
    def order(self) -> Array:
        """The rows in an order that is free of the table's, from which even samples are taken."""
        rows = self.sample.points, self.y, self.terms
        return self.remember("order", lambda: canonical_order(*rows))

    def score(self, smoother: Smoother) -> float:
        tick()
        fitted, leverage = smoother.assess(self.y)
        return self.criterion.from_rows(self.y - fitted, leverage, self.sample.weights)


class Estimator(ABC):
    """Selection is kept apart from fitting, so that a tuning can be reused, or saved."""

    @abstractmethod
    def tune(self, problem: Problem) -> Tuning: ...

    @abstractmethod
    def build(self, problem: Problem, tuning: Tuning) -> Smoother: ...

    @abstractmethod
    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        """The tuning in data units, for people."""

    def additivity(
        self, problem: Problem, tuning: Tuning, label: str, x: Array
    ) -> tuple[Array, Array]:
        """η(x) and the weight W2(x) of (2.11); NaN where there is no local additive fit."""
        return np.full(len(x), np.nan), np.full(len(x), np.nan)

    def undersmoothed(self, tuning: Tuning) -> Tuning:
        """Multiply the bandwidths by UNDERSMOOTH, for the pilot of an oracle step."""
        return tuning


def by_covariate(term: Term, **values: Any) -> Chosen:
    """Rows of the tuning table, from values that are one number or one per covariate."""
    each = {key: np.broadcast_to(value, len(term.covariates)) for key, value in values.items()}
    return {
        (term.label, name): {key: float(value[j]) for key, value in each.items()}
        for j, name in enumerate(term.covariates)
    }
