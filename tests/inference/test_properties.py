"""Claims that hold for every kind of term, family and covariance, on seeded draws of them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import addsmooth as asm
from tests.cases import surface

TERMS = [
    "s(x1) + s(x2) + z",
    "lla(x1, x2) + g",
    "ladd(x1, x2, window=0.5) + x1:z",
    "s(x1, by=g) + g + s(x2, by=x1)",
    "lla(x1, x2, g)",
    "lla(x1, x2, by=g) + g",
    "lla(x1, z) + lla(x2, w)",
    "s(x1, period=1) + s(np.log(x2 + 1), max_df=3)",
    "s(x1) + x2 + re(unit, x1) + re(g)",
    "s(x1) + s(x2) + C(unit)",
    "s(x1) + x2 + re(g, s(x1))",
]
MODELS = [
    {},
    {"weights": "w", "offset": "z"},
    {"variance": "~ s(x2)"},
    {"serial": ("time", "unit")},
    {"quantile": 0.3},
    *(
        {"family": name}
        for name in ("poisson", "binomial", "gamma", "negativebinomial", "tweedie", "beta", "t")
    ),
]
COVARIANCES = [
    {},
    {"cov_type": "HC2"},
    {"cov_type": "cluster", "cov_kwds": {"groups": "unit"}},
    {"cov_type": "HAC"},
]
RNG = np.random.default_rng(0)
DRAWS = [(k % len(TERMS), k % len(MODELS), int(RNG.integers(len(COVARIANCES)))) for k in range(33)]

pytestmark = pytest.mark.filterwarnings("ignore::addsmooth.ExtrapolationWarning")


@pytest.fixture(scope="module", params=DRAWS, ids=lambda draw: "-".join(map(str, draw)))
def fitted(request):
    terms, model, options = (
        TERMS[request.param[0]],
        MODELS[request.param[1]],
        COVARIANCES[request.param[2]],
    )
    data, rng = surface(480, seed=sum(request.param)), np.random.default_rng(1)
    data["unit"], data["time"] = np.divmod(np.arange(480), 12)
    mean, share = np.exp(0.5 * data.truth), special.expit(0.5 * data.truth - 0.5)
    data["y"] = {
        "poisson": rng.poisson(mean),
        "binomial": rng.binomial(1, share),
        "gamma": rng.gamma(4, mean / 4),
        "negativebinomial": rng.poisson(rng.gamma(4, mean / 4)),
        "tweedie": rng.poisson(mean) * rng.gamma(4, 0.25, 480),
        "beta": rng.beta(9 * share, 9 - 9 * share),
    }.get(model.get("family"), data.y + 0.2 * np.sin(data.unit))
    if "C(unit)" in terms and model.get("family") == "binomial":
        data.loc[data.time < 2, "y"] = data.time  # so that no unit is all zeros or ones
    return asm.smooth(f"y ~ {terms}", data, **model).fit(**options), data


def test_slopes_are_differences_of_predictions(fitted):
    result, new = fitted[0], fitted[1].head(15)
    above, below = (result.predict(new.assign(x1=new.x1 + step)) for step in (1e-6, -1e-6))
    assert_allclose(result.derivatives(new).x1, (above - below) / 2e-6, rtol=1e-3, atol=1e-4)


def test_terms_sum_to_the_predictor(fitted):
    result, data = fitted
    assert_allclose(
        result.predict_terms(data).sum(axis=1), result.predict(which="linear"), atol=1e-9
    )
    assert result.edf.sum() == pytest.approx(result.hat_matrix_diag.sum()) and result.converged


def test_an_effect_is_the_same_contrast_of_predictions(fitted):
    result, data = fitted
    effect = result.partial_effect(
        "x1", at=[0.8], reference=0.3, which="mean", by={"x2": [0.5]}
    ).iloc[0]
    high, low = (result.predict(data.assign(x1=value, x2=0.5)) for value in (0.8, 0.3))
    weights = data.w if result.model.request.weights else None
    assert effect.effect == pytest.approx(np.average(high - low, weights=weights), abs=1e-9)


def test_an_effects_error_is_that_of_the_same_contrast_of_draws(fitted):
    result, data = fitted
    effect = result.partial_effect("x1", at=[0.8], reference=0.3, by={"x2": [0.5]}).iloc[0]
    link, weights = (
        result.analysis.fit.family.predictor,
        data.w if result.model.request.weights else None,
    )
    rows = (
        data.assign(x1=0.8, x2=0.5)
        .merge(data.assign(x1=0.3, x2=0.5), how="outer")
        .sort_values(["x1", "unit", "time"])
    )
    low, high = np.split(link(result.sample(rows, draws=4000, random=False).to_numpy()), 2)
    assert np.average(high - low, axis=0, weights=weights).std() == pytest.approx(
        effect.se, rel=0.05
    )


def test_a_saved_fit_predicts_the_same_with_or_without_its_rows(fitted, tmp_path):
    result, new = fitted[0], fitted[1].head(20)
    copies = [pickle.loads(pickle.dumps(result))]
    for data in (True, False):
        result.save(tmp_path / "fit", data=data)
        copies.append(asm.load(tmp_path / "fit"))
    # Without its rows a file pools the groups, which changes the errors of known groups alone.
    pooled = "unit" in result.model.formula or "re(" in result.model.formula
    for copy in copies:
        ours, theirs = (own.get_prediction(new).summary_frame() for own in (copy, result))
        if pooled and copy is copies[2]:
            assert_allclose(ours["mean"], theirs["mean"], rtol=1e-9)
            assert np.median(ours.mean_se / theirs.mean_se) == pytest.approx(1, abs=0.25)
        else:
            assert_allclose(ours, theirs, rtol=1e-9)
        assert_allclose(
            [*copy.bse, copy.aic, copy.rsquared],
            [*result.bse, result.aic, result.rsquared],
            rtol=1e-9,
        )
    assert str(copies[2].summary()) == str(result.summary())


def test_every_call_works(fitted):
    result = fitted[0]
    tables = [
        result.get_margeff().summary_frame(),
        result.concurvity(),
        result.diagnostics(),
        result.partial_effect("x2", simultaneous=True),
    ]
    assert all(np.isfinite(table.select_dtypes("number")).all(axis=None) for table in tables)
    assert result.interactions().share.between(0, 1).all()
    assert result.test_significance("x1").pvalue <= 1
    if "period" not in result.model.formula:
        assert 0 < result.test_linearity(0).pvalue <= 1
