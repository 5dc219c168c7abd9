"""A small table, and one fit of every kind, for tests that must hold for all of them."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import addsmooth as asm


def surface(n=120, seed=0, noise=0.3, interaction=2.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(n, 3)), columns=["x1", "x2", "z"])
    table["g"] = rng.choice(["a", "b", "c"], n)
    table["w"] = rng.uniform(0.5, 2, n)
    table["truth"] = np.sin(4 * table.x1) + table.x2**2 + interaction * table.x1 * table.x2
    return table.assign(y=table.truth + noise * rng.standard_normal(n))


@dataclass(frozen=True)
class Case:
    terms: str
    options: dict = field(default_factory=dict)
    planes: bool = True  # whether it reproduces them

    def fit(self, data, extra="", fit=None, **model):
        return asm.smooth(f"y ~ {self.terms}{extra}", data, **model).fit(
            **self.options, **fit or {}
        )


ADDITIVE, CLASSIC = "s(x1) + s(x2)", {"classic": True}
CASES = {
    "s": Case(ADDITIVE),
    "ladd": Case("ladd(x1, x2)"),
    "lla": Case("lla(x1, x2)"),
    "nwa": Case("nwa(x1, x2)"),
    "lla_mixed": Case("lla(x1, x2, penalty=0.3)"),
    "ll": Case("ll(x1, x2)"),
    "nw": Case("nw(x1, x2)", planes=False),
    "gpe": Case("gpe(x1, x2)"),
    "si": Case("si(x1, x2)", planes=False),
    "constant": Case("s(x1, degree=0) + s(x2)", planes=False),
    "classic_s": Case(ADDITIVE, CLASSIC),
    "classic_ladd": Case("ladd(x1, x2)", CLASSIC),
    "classic_lla": Case("lla(x1, x2)", CLASSIC),
    "classic_nwa": Case("nwa(x1, x2)", CLASSIC),
    "backfit": Case(ADDITIVE, {"method": "backfit"}),
    "marginal": Case(ADDITIVE, {"method": "marginal_integration"}),
    "hengartner": Case(ADDITIVE, {"method": "hengartner_sperlich"}, planes=False),
    "two_step": Case(ADDITIVE, {"method": "two_step"}),
    "oracle": Case(ADDITIVE, {"method": "marginal_integration", "oracle_step": True}),
}
every_fit = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def quietly(call, *args, **kwargs):
    """For new rows that may lie outside the data."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", asm.ExtrapolationWarning)
        return call(*args, **kwargs)


def hat_matrix(formula, data, at=None, **options):
    """By fitting each unit vector through the public interface. All tuning must be given."""
    model = {key: options.pop(key) for key in ("weights",) if key in options}
    units = (
        asm.smooth(formula, data.assign(y=y), **model).fit(**options) for y in np.eye(len(data))
    )
    return np.column_stack([quietly(fit.predict, at) for fit in units])


def rmse(first, second):
    return np.sqrt(np.mean((np.asarray(first) - np.asarray(second)) ** 2))
