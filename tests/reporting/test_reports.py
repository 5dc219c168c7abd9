"""Summaries, plots and the HTML report."""

import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import CASES, surface

ODD = r"<b>&_%~$\x$"


@pytest.fixture(scope="module")
def result():
    return asm.smooth("y ~ lla(x1, x2) + s(z, by=g) + g", surface(300)).fit()


@pytest.fixture(scope="module")
def odd():
    data = surface(200).rename(columns={"x1": ODD, "y": "$y^$"}).replace({"g": {"b": "_" + ODD}})
    return asm.smooth(f"`$y^$` ~ lla(`{ODD}`, x2) + s(z, by=g) + g", data).fit()


def test_the_summary_has_the_same_figures_in_each_format(result):
    summary = result.summary()
    for text in (str(summary), summary.as_html(), summary.as_latex(), summary.as_csv()):
        for figure in (
            f"{result.aic:.2f}",
            f"{result.params.iloc[1]:.4f}",
            f"{result.edf.iloc[2]:.2f}",
        ):
            assert figure in text
    assert summary._repr_html_() == summary.as_html()


def test_a_window_on_noise_is_not_called_a_finding():
    result = asm.smooth("y ~ lla(x1, x2, window=0.4)", surface(seed=1, interaction=0)).fit()
    assert "No evidence that the covariates" in str(result.summary())


def test_users_text_stays_text(odd, tmp_path):
    summary = odd.summary()
    assert ODD in str(summary)
    assert (
        r"\textless{}b\textgreater{}\&\_\%\textasciitilde{}\$\textbackslash{}x\$"
        in summary.as_latex()
    )
    odd.report(tmp_path / "report.html")
    for page in (summary.as_html(), (tmp_path / "report.html").read_text()):
        assert "&lt;b&gt;&amp;_%" in page and ODD not in page
    for figure in (
        odd.plot_partial("g"),
        odd.plot_surface(ODD, "x2"),
        odd.plot_surface(ODD, "x2", kind="3d"),
    ):
        figure.savefig(io.BytesIO())  # mathtext would fail here
    assert len(odd.plot_partial("z").axes[0].get_legend().get_texts()) == 3


def test_a_partial_plot_draws_its_table(result):
    figure, ax = plt.subplots()
    assert result.plot_partial("x1", cpr=True, ax=ax) is figure
    effect = result.partial_effect("x1")
    assert_allclose(ax.lines[-1].get_xydata(), effect[["x1", "effect"]])
    band, rug, residuals = ax.collections
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(effect.upper.max())
    assert len(rug.get_segments()) == len(residuals.get_offsets()) == result.nobs
    assert [ax.get_xlabel() for ax in result.plot_partial().axes] == ["x1", "x2", "z"]
    slope = result.plot_partial(1, derivative=True, plot_se=False).axes[0]
    assert_allclose(
        slope.lines[-1].get_ydata(), result.partial_effect("x2", derivative=True).effect
    )


def test_a_surface_is_masked_far_from_the_data():
    result = asm.smooth("y ~ lla(x1, x2)", surface(600).query("x1 < 0.4 or x2 < 0.4")).fit()
    paths = result.plot_surface("x1", "x2").axes[0].collections[0].get_paths()
    assert np.vstack([path.vertices for path in paths]).min(axis=1).max() < 0.6


@pytest.mark.parametrize("terms", ["lla(x1, x2, z) + g", "s(x1) + s(x2)", "x1 + g", "1"])
def test_the_report_is_one_self_contained_page(tmp_path, terms):
    asm.smooth(f"y ~ {terms}", surface(interaction=6)).fit().report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="([^:"]*)', page)) == {"data"}
    assert ("<h2>Additivity" in page) == ("lla" in terms) and "<h2>Diagnostics" in page


@pytest.mark.parametrize("name", ["lla", "lla_mixed", "ll", "gpe", "classic_nwa"])
def test_the_additivity_map_shows_the_interaction(name):
    figure = CASES[name].fit(surface(100, interaction=6)).plot_additivity("x1", "x2")
    assert "p < 0.001" in figure.get_suptitle() and figure.axes[0].collections[0].zmax > 0.4
