"""Values computed with R's np, fdapace, RBF and rmargint. Each file states its definition."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import addsmooth as asm
from tests.cases import quietly


class Reference:
    def __init__(self, name):
        self.file = json.loads(
            (Path(__file__).parents[1] / "reference" / f"{name}.json").read_text()
        )
        self.data, self.at = pd.DataFrame(self.file["data"]), pd.DataFrame(self.file["at"])
        self.names, self.h = self.file["covariates"], self.file["bandwidth"]

    def fit(self, terms, **options):
        return asm.smooth(f"{self.file['response']} ~ {terms}", self.data).fit(**options)

    def additive(self, extra=""):
        return " + ".join(f"s({x}, h={h}{extra})" for x, h in zip(self.names, self.h, strict=True))

    def expected(self, key):
        value = self.file["expected"][key]
        return pd.DataFrame(value)[self.names].to_numpy() if isinstance(value, dict) else value

    def check(self, key, found, tolerance=None):
        atol = tolerance or self.file["tolerance"][key]
        np.testing.assert_allclose(found, self.expected(key), rtol=0, atol=atol)

    def check_shapes(self, key, result, tolerance=None):
        """Components that the source centres otherwise: equal up to a constant each."""
        found = quietly(result.predict_terms, self.at).to_numpy()[:, 1:]
        self.check(key, found + (self.expected(key) - found).mean(axis=0), tolerance)


@pytest.mark.parametrize("suffix", ["", "_gaussian"])
@pytest.mark.parametrize(("name", "term"), [("local_linear", "ll"), ("nadaraya_watson", "nw")])
def test_local_fits_match_np(name, term, suffix):
    ref = Reference(name + suffix)
    result = ref.fit(f"{term}({', '.join(ref.names)}, h={ref.h}, kernel={ref.file['kernel']!r})")
    ref.check("mean", quietly(result.predict, ref.at))
    ref.check("gradient", quietly(result.derivatives, ref.at))
    ref.check("fitted", result.fittedvalues)
    ref.check("hat_diagonal", result.hat_matrix_diag)
    ref.check("hat_trace", result.hat_matrix_trace)


def test_backfitting_matches_rbf():
    ref = Reference("classical_backfit")
    result = ref.fit(ref.additive(), method="backfit")
    ref.check("intercept", result.params["Intercept"])
    ref.check("mean", quietly(result.predict, ref.at))
    ref.check("fitted", result.fittedvalues)
    ref.check("components", quietly(result.predict_terms, ref.at).iloc[:, 1:])
    ref.check("fitted_components", result.predict_terms().iloc[:, 1:])


@pytest.mark.parametrize(("suffix", "degree"), [("", 1), ("_constant_nuisance", 0)])
def test_marginal_integration_matches_rmargint(suffix, degree):
    ref = Reference("marginal_integration" + suffix)
    result = ref.fit(
        ref.additive(), method="marginal_integration", method_kwds={"nuisance_degree": degree}
    )
    ref.check("mean", quietly(result.predict, ref.at))
    ref.check("fitted", result.fittedvalues)
    ref.check_shapes("components", result)
    ref.check_shapes("partial_means", result)


@pytest.mark.parametrize("classic", [True, False])
def test_local_constant_smooth_backfitting_matches_fdapace(classic):
    ref = Reference("smooth_backfit_constant")
    result = ref.fit(ref.additive(", degree=0, bounds=(0, 1)"), classic=classic)
    tolerance = ref.file["tolerance_by_grid"]["51"]
    ref.check("mean", quietly(result.predict, ref.at), tolerance)
    ref.check_shapes("components", result, tolerance)


def test_single_index_matches_np():
    ref = Reference("single_index")
    result = ref.fit("si(x1, x2, x3, kernel='gaussian')", classic=True)
    ref.check("coefficients", result.tuning["index"])
    ref.check("mean", quietly(result.predict, ref.at))
    ref.check("criterion", np.mean((result.resid / (1 - result.hat_matrix_diag)) ** 2))
    assert result.tuning.h.iloc[0] == pytest.approx(
        ref.h[0], abs=ref.file["tolerance"]["bandwidth"]
    )
    errors = (result.tuning["index"] - ref.file["true_coefficients"]).abs()
    assert (errors <= 3 * result.tuning.index_se).all() and result.tuning.index_se.max() < 0.1
