"""Bad input is refused early, with its cause."""

import numpy as np
import pandas as pd
import pytest

import addsmooth as asm
from tests.cases import surface


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(np.log(zero))", r"np.log\(zero\) is not finite in 1 "),
        ("y ~ np.sqrt(x1 - 0.5)", r"np.sqrt\(x1 - 0.5\) is not finite"),
        ("np.log(zero) ~ s(x1)", r"np.log\(zero\) is not finite"),
        ("y ~ lla(x1, infinite)", "infinite is not finite"),
        ("y ~ s(comma)", "'comma' must be numeric.*'0,"),
        ("y ~ comma", "'comma' must be numeric"),
        ("y ~ s(np.log(comma))", "'comma' must be numeric"),
        ("holes ~ s(x1)", "'holes' must be numeric.*'NA'"),
        ("y ~ ll(x1, g)", "'g' must be numeric"),
        ("y ~ lla(x1, one)", "one is constant"),
        ("y ~ s(x1) + one", "one is constant"),
        ("y ~ s(x1) + C(one)", "single level"),
        ("y ~ lla(x1, twin)", "twin in lla.* is collinear with x1"),
        ("y ~ lla(x1, x1)", "x1 in lla.* is collinear with x1"),
        ("y ~ s(x1) + s(twin)", "twin.* is collinear with x1"),
        ("y ~ s(x1) + x1", r"x1 in s\(x1\) is collinear with x1"),
        ("y ~ x1 + x2 + I(x1 - x2)", "is collinear with x1, x2"),
        ("y ~ s(y)", "also a covariate"),
        ("y ~ s(empty)", r"No rows are left.*empty \(120\)"),
        ("y ~ s(x1, h=0)", "must be positive"),
        ("y ~ s(x1, h=np.nan)", "must be positive"),
        ("y ~ s(x1, h='auto')", "must be one number"),
        ("y ~ s(x1, h=nowhere)", "nowhere"),
        ("y ~ ll(x1, x2, h=[1, 2, 3])", "or 2: one per covariate"),
        ("y ~ lla(x1, x2, penalty=-1)", "from 0 to np.inf"),
        ("y ~ lla(x1, x2, windw=1)", "Did you mean 'window'"),
        ("y ~ ll(x1, kernel='gauss')", "Did you mean 'gaussian'"),
        ("y ~ s(x1, degree=2)", "Unknown degree"),
        ("y ~ llla(x1, x2)", "Did you mean 'lla'"),
        ("y ~ s(X1)", "column 'X1'. Did you mean 'x1'"),
        ("y ~ s(`x 1`)", "column 'x 1'. Did you mean 'x1'"),
        ("y ~ x1 + truht", "Did you mean 'truth'"),
        ("y ~ s(x1, x2)", "Write lla"),
        ("y ~ s(x1, 0.3)", "options by name"),
        ("y ~ s(x1):z", r"Write s\(x, by=z\)"),
        ("y ~ s(x1) * g", r"Write s\(x, by=z\)"),
        ("y ~ np.exp(s(x1))", "Transform its argument"),
        ("y ~ s(s(x1))", "inside another"),
        ("s(y) ~ x1", "right of ~"),
        ("y + z ~ s(x1)", "one response"),
        ("s(x1)", "response ~ terms"),
        ("y ~ s(x1", "Cannot read"),
        ("y ~ lla(x1, x2) + ll(z, w)", "one multivariate term"),
        ("y ~ s(poly(x1, 2))", "one value for each row"),
    ],
)
def test_bad_formulas(data, formula, message):
    table = data.assign(
        zero=data.x1.mask(data.index == 0, 0),
        infinite=data.z.mask(data.index == 0, np.inf),
        comma=data.x1.astype(str).str.replace(".", ","),
        holes=data.y.astype(object).mask(data.index == 5, "NA"),
        one=0.1,
        twin=3 * data.x1 + 1,
        empty=np.nan,
    )
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth(formula, table)


@pytest.mark.parametrize(
    ("model", "fit", "message"),
    [
        ({"weights": -np.ones(120)}, {}, "negative"),
        ({"weights": np.zeros(120)}, {}, "No rows are left"),
        ({"weights": np.ones(5)}, {}, "each of the 120 rows"),
        ({"weights": "ww"}, {}, "Did you mean 'w'"),
        ({"offset": np.full(120, np.inf)}, {}, "offset must be finite"),
        ({"missing": "skip"}, {}, "Choose from: 'drop', 'keep', 'raise'"),
        ({}, {"method": "backfitting"}, "Did you mean 'backfit'"),
        ({}, {"criterion": "AIC"}, "Did you mean 'aic'"),
        ({}, {"cov_type": "hc1"}, "Did you mean 'HC1'"),
        ({}, {"cov_type": "cluster"}, "needs cov_kwds"),
        ({}, {"cov_kwds": {"groups": "g"}}, "Unknown cov_kwds"),
        ({}, {"cov_type": "cluster", "cov_kwds": {"groups": np.ones(120)}}, "two clusters"),
        ({}, {"method_kwds": {"dirac": True}}, "Unknown option of method"),
    ],
)
def test_bad_options(data, model, fit, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth("y ~ s(x1)", data, **model).fit(**fit)


def test_bad_tables(data):
    for table, message in [
        (data.head(4), "Too few rows"),
        (data.head(0), "no rows"),
        (data[["y", "x1", "x1"]], "more than one"),
    ]:
        with pytest.raises(ValueError, match=message):
            asm.smooth("y ~ s(x1)", table)


@pytest.mark.parametrize(
    ("terms", "rows", "options", "limit"),
    [
        (f"lla({', '.join(f'x{j}' for j in range(501))})", 100, {}, "covariates in one term"),
        ("s(x1) + x2 * C(id // 3)", 9000, {}, "factor levels"),
        ("s(x1, by=C(id % 300))", 3000, {}, "smooth curves"),
        ("C(id % 100):C(id % 101)", 3000, {}, "linear columns"),
        ("s(x1, h=1e-5)", 100, {}, "nodes on one axis"),
        ("s(x1, h=1e-5)", 100, {"classic": True}, "nodes on one axis"),
        ("ladd(x1, x2, x3, window=0.02)", 100, {}, "windows;"),
        ("ladd(x1, x2, x3, x4, x5, x6, x7, window=0.8)", 100, {}, "windows over each row"),
        ("ladd(x1, x2, x3, window=0.1, local_h=0.02)", 100, {}, "cells in its windows"),
        ("ladd(x1, x2, window=0.4, local_h=0.002)", 100, {"classic": True}, "bandwidths across"),
        ("gpe(x1, x2, x3, x4, x5, x6, x7, x8)", 100, {}, "grid cells"),
        ("gpe(x1, x2, x3, h=0.02)", 100, {}, "grid cells"),
        ("ll(x1, x2)", 100_001, {}, "rows for a textbook"),
        ("s(x1)", 100_001, {"method": "backfit"}, "rows for a textbook"),
        ("lla(x1, x2)", 20_001, {"classic": True}, "system at every row"),
    ],
)
def test_work_beyond_a_limit_is_refused(terms, rows, options, limit):
    table = pd.DataFrame(
        np.random.default_rng(0).uniform(size=(rows, 9 + terms.count(",")))
    ).add_prefix("x")
    table = table.assign(y=surface(rows).y, id=range(rows))
    with pytest.raises(asm.LimitError, match=limit):
        asm.smooth(f"y ~ {terms}", table).fit(**options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r, d: r.partial_effect("x1", derivative=2), "value of derivative"),
        (lambda r, d: r.partial_effect("x1", reference=[0.2, 0.3]), "one value"),
        (lambda r, d: r.test_additivity(seed=-1), "seed must be"),
        (lambda r, d: r.get_prediction(d, weights=-d.w), "negative"),
        (lambda r, d: r.predict({"x1": [0.1, 0.2], "x2": [0.1]}), "one length"),
        (lambda r, d: asm.smooth("g ~ s(x1)", d, family="binomial"), "two classes as 0 and 1"),
        (lambda r, d: asm.smooth("y ~ s(x1)", d, weights="g"), "'g' must be numeric"),
        (lambda r, d: asm.smooth("y ~ ladd(x1, window=0.2)", d).fit(), "Remove window"),
        (
            lambda r, d: asm.smooth("y ~ lla(x1, x2, penalty=np.inf, kernel='gaussian')", d).fit(),
            "one kernel of its own",
        ),
    ],
)
def test_bad_arguments(data, call, message):
    with pytest.raises(asm.SmoothError, match=message):
        call(asm.smooth("y ~ s(x1) + s(x2)", data).fit(), data)
