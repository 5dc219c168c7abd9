"""The null models and probes of each test: additivity, linearity, significance and nesting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import special

from addsmooth.data.response import Response
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.default import Default
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.fit import Fit
from addsmooth.fitting.run import run
from addsmooth.inference.tests.bootstrap import Probes, ScoreTest, TestResult, ladder_basis
from addsmooth.projection import Points, Sample
from addsmooth.projection.points import Array, row_products
from addsmooth.published.problem import Problem
from addsmooth.search.ordering import evenly
from addsmooth.terms import INTERCEPT, SmoothTerm, Term, intercept
from addsmooth.terms.curves import Curve, curves_of

Pair = tuple[str, str]
PROBE_CELLS = 40_000_000
CURVE_DEGREES, PAIR_DEGREES, TRIPLE_DEGREES = (1, 2, 3, 5, 8, 13), (1, 2, 3, 5), (1, 2)


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Tests about one model. Null models are fitted by the default estimator, whatever its own."""

    base: Problem
    response: Response
    errors: Errors
    units: Array | None  # the sets of rows that share a random sign
    kept: Array | None = None  # the rows that a large sample was thinned to
    seed: int | None = 0

    def thinned(self, most: int) -> Hypotheses:
        """Keep an even sample of at most so many rows."""
        if len(self.base) <= most:
            return self
        rows = np.sort(evenly(self.base.order, most))
        units = None if self.units is None else np.unique(self.units[rows], return_inverse=True)[1]
        own = self.base.take(rows), self.response.take(rows), self.errors.take(rows)
        return Hypotheses(*own, units, rows)

    def default_fit(self) -> Fit:
        """Of the whole model, in place of a published estimator's."""
        return self._fit(*self._without([]))

    def probes_of(self, test: ScoreTest, term: Term, level: int | None) -> list[Probes]:
        """For all that a smooth term can be, or one level of it."""
        curves = [curve for curve in curves_of((term,)) if level in (None, curve.level)]
        ladder = CURVE_DEGREES if len(curves) <= 12 else CURVE_DEGREES[:3]
        columns, degrees = zip(*(self._shapes(curve, ladder) for curve in curves), strict=True)
        sets = [test.probes(np.hstack(columns), np.concatenate(degrees))]
        by = (
            curves[0].multiplier(self.base.sample) if level is not None or not term.levels else None
        )
        return sets + self._products(
            test, list(combinations(term.covariates, 2)), PAIR_DEGREES[:3], by
        )

    def additivity(self, names: Sequence[str] = ()) -> TestResult:
        """Among the named covariates; by default, among all smooth ones."""
        test, names = self._additive, names or list(self._covariates)
        pairs = test.run([probes for key, probes in self._pairs.items() if set(key) <= set(names)])
        sets = list(combinations(names, 3)) if len(names) <= 10 else []
        triples = test.run(self._products(test, sets, TRIPLE_DEGREES))
        # Many weak interactions show in their sum, where no single one does.
        totals = [
            np.sum([gains[min(k, len(gains) - 1)] for gains in pairs if len(gains)], axis=0)
            for k in range(max(map(len, pairs)) if len(pairs) > 1 else 0)
        ]
        return test.result(
            f"the effects of {', '.join(names)} are additive", [*pairs, *triples, *totals]
        )

    def pair(self, x: str, y: str) -> TestResult:
        for name in (x, y):
            check_choice("smooth covariate", name, self._covariates)
        if x == y:
            raise SmoothError(f"test_additivity needs two different covariates, not {x!r} twice.")
        return self._pair_tests([(x, y)])[x, y]

    def interacting(self, names: Sequence[str]) -> dict[Pair, float]:
        """Each pair of these covariates, the clearest first, with Holm's adjusted p-value."""
        from statsmodels.stats.multitest import multipletests

        tests = self._pair_tests(list(combinations(names, 2)))
        pairs = sorted(tests, key=lambda pair: (tests[pair].pvalue, -tests[pair].statistic))
        adjusted = multipletests(
            [tests[pair].pvalue for pair in pairs], method="holm", is_sorted=True
        )[1]
        return dict(zip(pairs, adjusted.tolist(), strict=True))

    def _pair_tests(self, pairs: Sequence[Pair]) -> dict[Pair, TestResult]:
        """Other pairs that clearly interact are allowed to under each pair's null."""
        test, found = self._additive, {}
        keys = [pair if pair in self._pairs else (pair[1], pair[0]) for pair in pairs]
        weak = [key for key in keys if key not in self._strong]
        for batch in filter(None, [weak, *([key] for key in keys if key in self._strong)]):
            nuisance = self._span([key for key in self._strong if key not in batch])
            gains = test.run([self._pairs[key] for key in batch], nuisance)
            for key, gain in zip(batch, gains, strict=True):
                found[key] = test.result("{} and {} do not interact".format(*key), [gain])
        return {pair: found[key] for pair, key in zip(pairs, keys, strict=True)}

    def linearity(self, names: Sequence[str]) -> TestResult:
        """Under the null, each named covariate enters as a straight line, and additively."""
        terms, arrays = self._without(names)
        for term in (term for term in self.base.terms if term.smooth):
            for j in (j for j, name in enumerate(term.covariates) if name in names):
                if term.is_cyclic(j) or term.levels_of(j):
                    raise SmoothError(
                        f"{term.covariates[j]} is cyclic or a factor, and cannot be a straight "
                        "line."
                    )
                x = self.base.x(term)[:, [j, -1] if term.by else [j]]
                line = SmoothTerm(f"{term.label}/{j}", "s", (term.covariates[j],), h=(np.inf,))
                terms.append(replace(line, by=term.by, levels=term.levels))
                arrays[line.label] = x
        return self._against(names, terms, arrays, f"the effect of {', '.join(names)} is linear")

    def significance(self, names: Sequence[str], only: Sequence[str] = ()) -> TestResult:
        """Of covariates in all smooth terms, or `only` in some."""
        null = f"{', '.join(only or names)} has no effect"
        return self._against(names, *self._without(names, only), null, only)

    def removal(self, names: Sequence[str], labels: Sequence[str], null: str) -> TestResult:
        """Of some smooth covariates and whole terms at once. Curves by a factor become one."""
        terms, arrays = self._without(names)
        kept = [term for term in terms if term.label not in labels]
        for term in (term for term in terms if term.label in labels and term.levels):
            if not any(term.covariates[0] in other.covariates and not other.by for other in kept):
                kept.append(replace(term, by=None, levels=None))
                arrays[term.label] = arrays[term.label][:, :-1]
        points = Points(arrays).only(*(term.label for term in kept))
        return self._beyond(kept, points, null)

    def nested(self, terms: Sequence[Term], points: Points, null: str) -> TestResult:
        """Test a smaller model on the same rows."""
        return self._beyond(terms, points if self.kept is None else points.take(self.kept), null)

    def _beyond(self, terms: Sequence[Term], points: Points, null: str) -> TestResult:
        """Probe what this model allows beyond these terms."""
        test = self._test(list(terms), dict(points.terms))
        smaller = test.null.problem
        labels = {term.label for term in smaller.terms}
        curved = {(c.key[1], c.term.by) for c in curves_of(smaller.terms) if c.given != np.inf}
        joint = {frozenset(pair) for pair in _joint_pairs(smaller.terms)}
        if groups := [t.label for t in self.base.terms if t.coded and t.label not in labels]:
            raise SmoothError(
                f"This test is not for {groups[0]}, which has many groups. Compare AIC, or use "
                "wald_test_terms."
            )
        extra = [self.base.x(t) for t in self.base.terms if t.linear and t.label not in labels]
        parts = [(x - x.mean(axis=0), np.zeros(x.shape[1])) for x in extra]
        parts += [
            self._shapes(c, CURVE_DEGREES)
            for c in curves_of(self.base.terms)
            if (c.key[1], c.term.by) not in curved
        ]
        pairs = [pair for pair in _joint_pairs(self.base.terms) if frozenset(pair) not in joint]
        sets = self._products(test, pairs, PAIR_DEGREES)
        if parts:
            sets.append(
                test.probes(np.hstack([p[0] for p in parts]), np.concatenate([p[1] for p in parts]))
            )
        if not sets:
            raise SmoothError(
                "The larger model has no term, curve or interaction that the smaller lacks."
            )
        return test.result(null, test.run(sets))

    def _against(
        self,
        names: Sequence[str],
        terms: list[Term],
        arrays: dict[str, Array],
        null: str,
        only: Sequence[str] = (),
    ) -> TestResult:
        test = self._test(terms, arrays)
        curves = [c for c in curves_of(self.base.terms) if c.term.covariates[c.covariate] in names]
        curves = [curve for curve in curves if not only or curve.term.label in only]
        columns, degrees = zip(
            *(self._shapes(curve, CURVE_DEGREES) for curve in curves), strict=True
        )
        tested = tuple(term for term in self.base.terms if not only or term.label in only)
        pairs = [pair for pair in _joint_pairs(tested) if set(pair) & set(names)]
        sets = [test.probes(np.hstack(columns), np.concatenate(degrees))]
        return test.result(null, test.run(sets + self._products(test, pairs, PAIR_DEGREES[:3])))

    def _without(
        self, names: Sequence[str], only: Sequence[str] = ()
    ) -> tuple[list[Term], dict[str, Array]]:
        """The model's terms and their data, with some smooth covariates taken out."""
        terms, arrays = [], {}
        for term in self.base.terms:
            kept = [
                j for j, name in enumerate(term.covariates) if not term.smooth or name not in names
            ]
            if len(kept) == len(term.covariates) or (only and term.label not in only):
                terms.append(term)
                arrays[term.label] = self.base.x(term)
            elif kept:
                terms.append(term.restricted(kept))
                arrays[term.label] = self.base.x(term)[:, kept + [-1] * bool(term.by)]
        if any(term.smooth for term in self.base.terms) and INTERCEPT not in arrays:
            terms.insert(0, intercept())
            arrays[INTERCEPT] = np.ones((len(self.base), 1))
        return terms, arrays

    def _test(
        self, terms: list[Term], arrays: dict[str, Array], additive: bool = False
    ) -> ScoreTest:
        return ScoreTest(self._fit(terms, arrays, additive), self.units, self.seed)

    def _fit(self, terms: list[Term], arrays: dict[str, Array], additive: bool = False) -> Fit:
        def default(term: Term) -> Term:
            if not term.smooth or term.h == (np.inf,):
                return term
            window = (np.inf,) * len(term.covariates) if additive and term.multivariate else None
            return replace(term.restricted(range(len(term.covariates))), window=window)

        sample = Sample(Points(arrays), self.base.sample.weights)
        null = Problem(tuple(map(default, terms)), sample, self.base.y, budget=self.base.budget)
        return run(Default(), null, self.response, self.errors)

    @cached_property
    def _covariates(self) -> dict[str, Curve]:
        found: dict[str, Curve] = {}
        for curve in curves_of(self.base.terms):
            found.setdefault(curve.term.covariates[curve.covariate], curve)
        return found

    @cached_property
    def _additive(self) -> ScoreTest:
        if len(self._covariates) < 2:
            raise SmoothError("test_additivity needs a model with at least two smooth covariates.")
        return self._test(*self._without([]), additive=True)

    @cached_property
    def _pairs(self) -> dict[Pair, Probes]:
        keys = list(combinations(self._covariates, 2))
        return dict(zip(keys, self._products(self._additive, keys, PAIR_DEGREES), strict=True))

    @cached_property
    def _strong(self) -> list[Pair]:
        """The pairs that interact beyond doubt, by forward selection."""
        test, strong, n = self._additive, list[Pair](), len(self.base)
        residuals = test.root @ test.null.residuals
        ladders = ((key, *ladder_basis(probes)) for key, probes in self._pairs.items())
        bases = {key: (basis.astype(np.float32), ends) for key, basis, ends in ladders}
        width = max(len(probes.degree) for probes in self._pairs.values())
        while len(self._pairs) > 1 and len(strong) < min(len(bases), 12, n // (4 * width)):
            span = self._span(strong)
            rest = residuals if span is None else residuals - span @ (span.T @ residuals)
            chance = {
                key: special.chdtrc(
                    ends, np.cumsum((basis.T @ rest) ** 2)[ends - 1] * n / (rest @ rest + 1e-300)
                ).min(initial=1)
                for key, (basis, ends) in bases.items()
                if key not in strong
            }
            best = min(chance, key=chance.__getitem__)
            if chance[best] > 0.02 / len(bases):
                break
            strong.append(best)
        return strong

    def _span(self, keys: list[Pair]) -> Array | None:
        if not keys:
            return None
        rest, size = (
            np.hstack([getattr(self._pairs[key], part) for key in keys])
            for part in ("rest", "size")
        )
        return ladder_basis(Probes(rest, np.ones(len(size)), size))[0]

    def _shapes(self, curve: Curve, degrees: Sequence[int]) -> tuple[Array, Array]:
        """A curve's polynomials, and the rung of each."""
        degrees = [d for d in degrees if d <= max(len(self.base) // 8, 2)]
        shapes = self._polynomials(curve, degrees[-1])
        rungs = np.searchsorted(degrees, np.arange(1, degrees[-1] + 1)) + 1
        if curve.term.by and curve.level is None:  # a varying coefficient has a level of its own
            shapes, rungs = np.column_stack([shapes, np.ones(len(shapes))]), np.r_[rungs, 1]
        return curve.multiplier(self.base.sample)[:, None] * shapes, rungs

    def _polynomials(self, curve: Curve, count: int) -> Array:
        return self.base.shapes(curve.term, curve.covariate, count)

    def _products(
        self,
        test: ScoreTest,
        sets: Sequence[Sequence[str]],
        degrees: Sequence[int],
        by: Array | None = None,
    ) -> list[Probes]:
        """For each set of covariates, products of their polynomials, as high as the rows allow."""
        if not sets:
            return []
        n, order = len(self.base), len(sets[0])
        most = min(n / 6, min(PROBE_CELLS / n, 600) / len(sets))
        degrees = [d for d in degrees if d == 1 or d**order <= most]
        powers = np.indices((degrees[-1],) * order).reshape(order, -1).max(axis=0) + 1
        rungs = np.searchsorted(degrees, powers) + 1

        def batch(some: Sequence[Sequence[str]]) -> list[Probes]:
            columns = np.hstack(
                [
                    row_products(
                        [self._polynomials(self._covariates[name], degrees[-1]) for name in names]
                    )
                    for names in some
                ]
            )
            together = test.probes(columns if by is None else by[:, None] * columns, np.zeros(0))
            parts = zip(
                np.hsplit(together.rest, len(some)), np.split(together.size, len(some)), strict=True
            )
            return [Probes(rest.astype(np.float32), rungs, size) for rest, size in parts]

        step = max(PROBE_CELLS // 10 // (n * len(rungs)), 1)
        return [
            probes
            for start in range(0, len(sets), step)
            for probes in batch(sets[start : start + step])
        ]


def _joint_pairs(terms: Sequence[Term]) -> list[Pair]:
    """The pairs of covariates that share a term."""
    return list(
        dict.fromkeys(
            pair for t in terms if t.multivariate for pair in combinations(t.covariates, 2)
        )
    )
