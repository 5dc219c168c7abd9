"""The null model and the probes of each test: additivity, linearity, significance and nesting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, groupby

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.error_model import renumbered
from addsmooth.fitting.fit import Fit
from addsmooth.inference.tests.bootstrap import Probes, ScoreTest, TestResult, ladder_basis
from addsmooth.inference.tests.nulls import NullModels
from addsmooth.inference.tests.probes import (
    PAIR_DEGREES,
    TRIPLE_DEGREES,
    curve_probes,
    product_probes,
    separate_probes,
)
from addsmooth.projection.points import Array, Points
from addsmooth.published.problem import Problem
from addsmooth.search.ordering import evenly
from addsmooth.terms.curves import Curve, curves_of
from addsmooth.terms.linear import intercept
from addsmooth.terms.parts import Finding
from addsmooth.terms.term import INTERCEPT, Smooth, Term

Pair = tuple[str, str]
BEYOND_DOUBT = 1e-4  # the summary does not test again on more rows below this p-value
MOST_PAIRED = 15  # covariates, whose pairs the tests probe
# Covariates with fewer df than the first number leave the fit together, the second number of df at
# a time. Each counts for a little more, so that a batch is never too large.
SLIGHT, SHARED_DF, SHARING = 0.5, 3.0, 50
MOST_STRONG, STRONG = 12, 0.02  # pairs that interact beyond doubt: their number, and the level


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Tests about one model. `units` are the sets of rows that share a random sign."""

    nulls: NullModels
    units: Array | None
    seed: int | None = 0
    also: tuple[str, ...] = ()  # covariates that are to be paired, however slight their curves

    @property
    def base(self) -> Problem:
        return self.nulls.base

    def thinned(self, most: int) -> Hypotheses:
        """Keep an even sample of at most so many rows."""
        if len(self.base) <= most:
            return self
        rows = np.sort(evenly(self.base.order, most))
        return Hypotheses(self.nulls.take(rows), renumbered(self.units, rows))

    def significance(self, curves: Sequence[Curve], null: str) -> TestResult:
        """Test that these curves are 0, with all the products and windows that they are in."""
        # The null keeps both halves of a curve that an untested term has too.
        others = {_kind(curve) for curve in self._curves if curve not in curves}
        shared = {(c.term.label, (c.covariate,)) for c in curves if _kind(c) in others}
        test = self._test(self.nulls.without(partial(_involves, curves, shared)))
        return self._probed(test, curves, null)

    def each(self, sets: Mapping[str, list[Curve]]) -> dict[str, float]:
        """Return the p-value of each set of curves. Those that are shrunk hard share nulls."""
        findings, found = self.nulls.whole.findings, dict[str, float]()
        edf = Counter[Hashable]()
        for part in findings:
            edf.update({(part.term, j, part.level): part.edf for j in part.covariates})
        spent = {k: sum(edf[c.term.label, c.covariate, c.level] for c in sets[k]) for k in sets}
        slight = sorted((name for name in sets if spent[name] < SLIGHT), key=spent.__getitem__)
        shares = np.cumsum([spent[name] + 1 / SHARING for name in slight]) // SHARED_DF
        for share in np.unique(shares):
            own = [sets[name] for name, k in zip(slight, shares, strict=True) if k == share]
            test = self._test(self.nulls.without(partial(_involves, sum(own, []), ())))
            ladders = separate_probes(test, self.base, own)
            for name, probes in zip(np.array(slight)[shares == share], ladders, strict=True):
                found[name] = self._probed(test, sets[name], "", [probes]).pvalue
        return found | {k: self.significance(sets[k], "").pvalue for k in sets if k not in found}

    def linearity(self, names: Sequence[str]) -> TestResult:
        """Test that each named covariate enters as a straight line, and additively."""
        curves = self.curves_in(names)
        for term, j in ((curve.term, curve.covariate) for curve in curves):
            if term.is_cyclic(j) or term.levels_of(j):
                name = term.covariates[j]
                raise SmoothError(f"{name} is cyclic or a factor, and cannot be a straight line.")
        test = self._test(self.nulls.without(partial(_involves, curves, ()), lines=False))
        return self._probed(test, curves, f"the effect of {', '.join(names)} is linear")

    def removal(self, names: Sequence[str], labels: Sequence[str], null: str) -> TestResult:
        """Test some smooth covariates and whole terms at once. Curves by a factor become one."""
        terms: list[Term] = [term for term in self.base.terms if term.label not in labels]
        arrays = {INTERCEPT: np.ones((len(self.base), 1)), **self.base.sample.points.terms}
        for term in (t for t in self.base.terms.smooth if t.label in labels and t.levels):
            if not any(term.covariates[0] in other.covariates and not other.by for other in terms):
                terms.append(replace(term, by=None, levels=None))
        for k, term in enumerate(terms):  # type: ignore[assignment]
            if isinstance(term, Smooth):
                kept = [j for j, name in enumerate(term.covariates) if name not in names]
                arrays[term.label] = arrays[term.label][:, kept + [-1] * bool(term.by)]
                terms[k] = term.restricted(names)
        terms = [intercept()] * (not self.base.terms.has_intercept) + terms
        return self._beyond([term for term in terms if term.covariates], Points(arrays), null)

    def nested(self, terms: Sequence[Term], points: Points, null: str) -> TestResult:
        """Test a smaller model on the same rows."""
        kept = self.nulls.kept
        return self._beyond(terms, points if kept is None else points.take(kept), null)

    def additivity(self, names: Sequence[str] = ()) -> TestResult:
        """Test that the named covariates, or by default all smooth ones, act additively."""
        test, every = self._additive, names or list(self._covariates)
        names = [name for name in every if name in self.paired]
        pairs = test.run([probes for key, probes in self._pairs.items() if set(key) <= set(names)])
        sets = list(combinations(map(self._covariates.__getitem__, names), 3)) * (len(names) <= 10)
        triples = test.run(product_probes(test, self.base, sets, TRIPLE_DEGREES))
        # Many weak interactions show in their sum, where no single one does.
        totals = [
            np.sum([gains[min(k, len(gains) - 1)] for gains in pairs if len(gains)], axis=0)
            for k in range(max(map(len, pairs)) if len(pairs) > 1 else 0)
        ]
        null = f"the effects of {', '.join(names)} are additive"
        return test.result(null, [*pairs, *triples, *totals])

    def pair(self, x: str, y: str) -> TestResult:
        for name in (x, y):
            check_choice("smooth covariate", name, self._covariates)
        if x == y:
            raise SmoothError(f"test_additivity needs two different covariates, not {x!r} twice.")
        own = self if {x, y} <= {*self.paired} else replace(self, also=(x, y))
        return own._pair_tests([(x, y)])[x, y]

    def interacting(self, names: Sequence[str]) -> dict[Pair, float]:
        """Return each pair of these covariates, the clearest first, with Holm's p-value."""
        from statsmodels.stats.multitest import multipletests

        tests = self._pair_tests(list(combinations([k for k in names if k in self.paired], 2)))
        pairs = sorted(tests, key=lambda pair: (tests[pair].pvalue, -tests[pair].statistic))
        adjusted = multipletests([tests[p].pvalue for p in pairs], method="holm", is_sorted=True)
        return dict(zip(pairs, adjusted[1].tolist(), strict=True))

    def curves_in(self, names: Collection[str]) -> list[Curve]:
        return [c for c in self._curves if c.term.covariates[c.covariate] in names]

    def _pair_tests(self, pairs: Sequence[Pair]) -> dict[Pair, TestResult]:
        """Test each pair, with the others that clearly interact allowed under its null."""
        test, found = self._additive, {}
        keys = [pair if pair in self._pairs else (pair[1], pair[0]) for pair in pairs]
        weak = [key for key in keys if key not in self._strong]
        for batch in filter(None, [weak, *([key] for key in keys if key in self._strong)]):
            nuisance = self._span([key for key in self._strong if key not in batch])
            gains = test.run([self._pairs[key] for key in batch], nuisance)
            for key, gain in zip(batch, gains, strict=True):
                found[key] = test.result("{} and {} do not interact".format(*key), [gain])
        return {pair: found[key] for pair, key in zip(pairs, keys, strict=True)}

    def _beyond(self, terms: Sequence[Term], points: Points, null: str) -> TestResult:
        """Probe what this model allows beyond these terms."""
        labels = {term.label for term in terms}
        if groups := [t.label for t in self.base.terms if t.coded and t.label not in labels]:
            raise SmoothError(
                f"This test is not for {groups[0]}, which has many groups. Compare AIC, or use "
                "wald_test_terms."
            )
        smaller = curves_of(terms)
        curved, joint = {_kind(c) for c in smaller}, set(map(_names, _pairs_of(smaller)))
        curves = [curve for curve in self._curves if _kind(curve) not in curved]
        pairs = [pair for pair in self._curve_pairs if _names(pair) not in joint]
        linear = [term for term in self.base.terms.linear if term.label not in labels]
        if not (curves or pairs or linear):
            raise SmoothError("The larger model has no term or interaction that the smaller lacks.")
        test = self._test(self.nulls.fitted(terms, points))
        sets = curve_probes(test, self.base, curves, linear)
        sets += product_probes(test, self.base, pairs, PAIR_DEGREES)
        return test.result(null, test.run(sets))

    def _probed(
        self, test: ScoreTest, curves: Sequence[Curve], null: str, own: Sequence[Probes] = ()
    ) -> TestResult:
        """Probe some curves, whose `own` probes may be known, and their products with others."""
        tested = set(curves)
        pairs = [pair for pair in self._curve_pairs if tested & set(pair)]
        sets = product_probes(test, self.base, pairs, PAIR_DEGREES[:3])
        return test.result(null, test.run([*(own or curve_probes(test, self.base, curves)), *sets]))

    def _test(self, null: Fit) -> ScoreTest:
        return ScoreTest(null, self.units, self.seed)

    @cached_property
    def _curves(self) -> list[Curve]:
        return curves_of(self.base.terms)

    @cached_property
    def _covariates(self) -> dict[str, Curve]:
        """Each smooth covariate, as a curve that no `by` multiplies."""
        plain = (Curve(replace(c.term, by=None, levels=None), c.covariate) for c in self._curves)
        return {curve.key[1]: curve for curve in plain}

    @cached_property
    def paired(self) -> list[str]:
        """The covariates whose products are probed: of many, the largest and those in products."""
        if len(names := list(self._covariates)) <= MOST_PAIRED:
            return names
        fit, points, sizes = self.nulls.whole, self.base.thinned(2000).sample.points, Counter[str]()
        terms = {term.label: term for term in self.base.terms.smooth}
        for part in (f for f in fit.findings if f.term in terms and len(f.covariates) == 1):
            values = fit.blocks_of([part]).read(fit.coefficients, points)
            sizes[terms[part.term].covariates[part.covariates[0]]] += values.var()
        products = [f for f in fit.findings if f.role == "product" and f.edf > 1]
        joined = [
            terms[f.term].covariates[j] for f in products for j in f.covariates if f.term in terms
        ]
        sizes.update(dict.fromkeys(joined, max(sizes.values(), default=1)))
        chosen = {*self.also, *dict(sizes.most_common(MOST_PAIRED))}
        return [name for name in names if name in chosen]

    @cached_property
    def _curve_pairs(self) -> list[tuple[Curve, Curve]]:
        paired = self.curves_in(self.paired)
        return _pairs_of([curve for curve in paired if not curve.term.additive])

    @cached_property
    def _additive(self) -> ScoreTest:
        if len(self._covariates) < 2:
            raise SmoothError("test_additivity needs a model with at least two smooth covariates.")
        return self._test(self.nulls.without(lambda finding: len(finding.covariates) > 1))

    @cached_property
    def _pairs(self) -> dict[Pair, Probes]:
        sets = list(combinations(map(self._covariates.__getitem__, self.paired), 2))
        probes = product_probes(self._additive, self.base, sets, PAIR_DEGREES)
        return dict(zip(combinations(self.paired, 2), probes, strict=True))

    @cached_property
    def _strong(self) -> list[Pair]:
        """The pairs that interact beyond doubt, by forward selection."""
        residuals, strong, n = self._additive.residuals, list[Pair](), len(self.base)
        ladders = ((key, *ladder_basis(probes)) for key, probes in self._pairs.items())
        bases = {key: (basis.astype(np.float32), ends) for key, basis, ends in ladders}
        width = max(len(probes.size) for probes in self._pairs.values())
        most = min(len(bases), MOST_STRONG, n // (4 * width))
        while len(bases) > 1 and len(strong) < most:
            span = self._span(strong)
            rest = residuals if span is None else residuals - span @ (span.T @ residuals)
            rest = rest / np.sqrt(rest @ rest / n + 1e-300)
            chance = {
                key: special.chdtrc(ends, np.cumsum((rest @ basis) ** 2)[ends - 1]).min(initial=1)
                for key, (basis, ends) in bases.items()
                if key not in strong
            }
            if chance[best := min(chance, key=chance.__getitem__)] > STRONG / len(bases):
                break
            strong.append(best)
        return strong

    def _span(self, keys: list[Pair]) -> Array | None:
        if not keys:
            return None
        rest = np.hstack([self._pairs[key].rest for key in keys])
        size = np.hstack([self._pairs[key].size for key in keys])
        return ladder_basis(Probes(rest, np.ones(len(size)), size))[0]


def _involves(curves: Sequence[Curve], shared: Collection[Hashable], part: Finding) -> bool:
    """Say whether a part belongs to some curves. A varying coefficient's constant does."""
    own = {c.covariate for c in curves if (c.term.label, c.level) == (part.term, part.level)}
    if not part.covariates:
        terms = {curve.term for curve in curves if curve.term.label == part.term}
        whole = (term.by and len(own) == len(term.covariates) for term in terms)
        return part.level is None and any(whole)
    return bool(own & set(part.covariates)) and (part.term, part.covariates) not in shared


def _kind(curve: Curve) -> Hashable:
    """Return what two curves have in common if they can make the same functions."""
    term = curve.term
    return curve.key[1], term.by, term.is_cyclic(curve.covariate), curve.given == np.inf


def _pairs_of(curves: Sequence[Curve]) -> list[tuple[Curve, Curve]]:
    """List the pairs of curves that share a term and a level."""
    within = groupby(curves, lambda curve: (curve.term.label, curve.level))
    return [pair for _, own in within for pair in combinations(own, 2)]


def _names(pair: Sequence[Curve]) -> Hashable:
    return frozenset(map(_kind, pair))
