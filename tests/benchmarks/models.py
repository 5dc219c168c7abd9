"""Error and coverage of other families, groups, series and cycles, beside an mgcv that is told the
true structure.

python -m tests.benchmarks.models [CASE ...]

The error is on the link scale at new rows, which belong to new groups.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, logit

import addsmooth as asm
from tests.benchmarks import mgcv

RUNS = 20
LINKS = {"gaussian": np.asarray, "t": np.asarray, "binomial": logit, "beta": logit}


def wave(x):
    return np.sin(6 * x)


def bowl(x):
    return 4 * (x - 0.4) ** 2


def ridge(x, z):
    return 1.5 * np.exp(-12 * (x - 0.3) ** 2) * np.cos(3 * z)


def levels(rng, d):
    return rng.normal(0, 0.7, d.g.max() + 1)[d.g]


def compound(rng, d, eta):
    root = np.exp(eta / 2)
    return rng.gamma(rng.poisson(2 * root) + 1e-300, root / 2).round(9)


class Case(NamedTuple):
    peer: str
    draw: object = lambda rng, d, eta: rng.normal(eta, 0.5)
    family: str = "gaussian"
    ours: str = "s(a) + s(b)"
    truth: object = lambda d: wave(d.a) + bowl(d.b)
    n: int = 600


CURVES = "s(a, k=15) + s(b, k=15)"
PAIRS = "s(a) + s(b) + s(c) + ti(a, b) + ti(a, c) + ti(b, c)"
MIXED = "s(a, k=15) + s(between) + s(g, bs='re')"
JOINT = "lla(a, b, c)", lambda d: wave(d.c) + ridge(d.a, d.b)
GROUPED = "s(a) + s(between) + re(g)", lambda d: wave(d.a) + bowl(d.between)


def gam(terms=CURVES, family="gaussian", extra=""):
    return mgcv.gam(f"y ~ {terms}, family={family}{extra}")


CASES = {
    "negativebinomial": Case(
        gam(family="nb"),
        lambda rng, d, eta: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(d))),
        "negativebinomial",
    ),
    "tweedie": Case(gam(family="tw"), compound, "tweedie"),
    "gamma": Case(
        gam(family="Gamma(log)"), lambda rng, d, eta: rng.gamma(0.8, np.exp(eta) / 0.8), "gamma"
    ),
    "beta": Case(
        gam(family="betar"),
        lambda rng, d, eta: rng.beta(15 * expit(eta), 15 * expit(-eta)).clip(1e-9, 1 - 1e-9),
        "beta",
    ),
    "t": Case(gam(family="scat"), lambda rng, d, eta: eta + 0.4 * rng.standard_t(3, len(d)), "t"),
    "binomial_surface": Case(
        gam(PAIRS, "binomial"),
        lambda rng, d, eta: rng.binomial(1, expit(eta)),
        "binomial",
        *JOINT,
        3000,
    ),
    "poisson_surface": Case(
        gam(PAIRS, "poisson"), lambda rng, d, eta: rng.poisson(np.exp(eta)), "poisson", *JOINT, 1000
    ),
    "groups": Case(
        gam(MIXED), lambda rng, d, eta: rng.normal(eta + levels(rng, d), 0.5), "gaussian", *GROUPED
    ),
    "poisson_groups": Case(
        gam(MIXED, "poisson"),
        lambda rng, d, eta: rng.poisson(np.exp(eta + levels(rng, d))),
        "poisson",
        *GROUPED,
    ),
    "cyclic": Case(
        gam("s(a, bs='cc', k=15) + s(b, k=15)", extra=", knots=list(a=0:1)"),
        ours="s(a, period=1) + s(b)",
        truth=lambda d: wave(np.sin(np.pi * d.a) ** 2) + bowl(d.b),
        n=300,
    ),
    "serial": Case(
        "gamm(y ~ s(t, k=15) + s(b, k=15), correlation=nlme::corAR1(), data=d, method='REML')$gam",
        lambda rng, d, eta: eta + lfilter([1], [1, -0.6], rng.normal(0, 0.5, len(d))),
        ours="s(t) + s(b)",
        truth=lambda d: wave(d.t) + bowl(d.b),
        n=400,
    ),
    "uneven": Case(
        f"gam(list(y ~ {CURVES}, ~ s(a) + s(b)), family=gaulss(), data=d)",
        lambda rng, d, eta: rng.normal(eta, 0.15 * np.exp(2.5 * d.a)),
    ),
    "two_surfaces": Case(
        gam("te(a, b, k=7) + te(c, e, k=7)"),
        ours="lla(a, b) + lla(c, e)",
        truth=lambda d: ridge(d.a, d.b) + wave(d.c) + bowl(d.e),
    ),
    "factor_inside": Case(
        gam("kind + s(a) + s(b) + s(a, kind, bs='sz') + s(b, kind, bs='sz')"),
        ours="lla(a, b, C(kind))",
        truth=lambda d: wave(d.a) + bowl(d.b) + (d.kind == 1) * ridge(d.a, 0.8),
    ),
}


def rows(rng, n, first_group):
    d, g = pd.DataFrame(rng.uniform(size=(n, 4)), columns=list("abce")), np.arange(n) // 10
    return d.assign(
        t=np.linspace(0, 1, n),
        g=g + first_group,
        between=rng.uniform(size=n)[g],
        kind=rng.choice(3, n),
    )


def splits(case):
    for run in range(RUNS):
        rng = np.random.default_rng([case.n, run])
        train, test = rows(rng, case.n, 0), rows(rng, 300, case.n)
        yield (
            train.assign(y=case.draw(rng, train, case.truth(train))),
            test.assign(y=case.truth(test)),
        )


def error_and_coverage(case, train, test):
    found = asm.smooth(f"y ~ {case.ours}", train, family=case.family).fit().get_prediction(test)
    mean, low, high = LINKS.get(case.family, np.log)(
        np.c_[found.predicted_mean, found.conf_int()].T
    )
    return np.mean((mean - test.y) ** 2), np.mean((low < test.y) & (test.y < high))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ratios = []
    for name in sys.argv[1:] or CASES:
        case, own = CASES[name], list(splits(CASES[name]))
        error, coverage = np.mean([error_and_coverage(case, *split) for split in own], axis=0)
        ratios.append(error / mgcv.run(case.peer, own, "link")[:, 1].mean())
        print(f"{name:17} error {ratios[-1]:.2f} x mgcv, coverage {coverage:.3f}", flush=True)
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.2f}")
