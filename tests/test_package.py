"""Imports, global state, interruption, data sets and scikit-learn."""

import graphlib
import random
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

import addsmooth as asm
from addsmooth.sklearn import SmoothClassifier, SmoothRegressor
from tests.cases import surface


def test_a_fit_imports_no_plotting_or_statsmodels():
    code = (
        "import sys, addsmooth as asm; air = asm.datasets.load('airquality');"
        "asm.smooth('Ozone ~ s(Wind)', air).fit();"
        "print({'matplotlib', 'statsmodels', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_no_folder_imports_in_a_circle():
    root, uses = Path(asm.__file__).parent, defaultdict(set)
    for file in root.rglob("*.py"):
        own = file.relative_to(root).with_suffix("").parts[0]
        uses[own] |= set(re.findall(r"from addsmooth(?:\.| import )(\w+)", file.read_text())) - {
            own
        }
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("projection") < order.index("search") < order.index("results")


def test_a_fit_is_silent_and_leaves_global_state_alone(data, capsys, tmp_path):
    def state():
        random_states = random.getstate(), np.random.get_state()[1].tolist()
        return *random_states, dict(matplotlib.rcParams), threadpool_info(), np.geterr()

    asm.smooth("y ~ s(x1)", data).fit().summary()
    before = state()
    asm.smooth("y ~ lla(x1, x2)", data).fit().report(tmp_path / "report.html")
    assert state() == before and capsys.readouterr() == ("", "")
    assert not matplotlib.pyplot.get_fignums()


def test_the_progress_bar_shows_on_request(data, capsys):
    asm.smooth("y ~ lla(x1, x2)", data).fit(progress=True)
    assert "Tuning" in capsys.readouterr().err


def test_an_interrupt_stops_a_long_fit_and_its_threads():
    code = """if True:
        import signal, threading, addsmooth as asm
        data = asm.datasets.EXAMPLES["example1"].sample(100_000, seed=0)
        model = asm.smooth("y ~ ll(x1, x2, h=0.5)", data)
        threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
        try:
            model.fit().aic
        except KeyboardInterrupt:
            print("stopped")
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "stopped\n"


@pytest.mark.parametrize(
    ("name", "rows"), [("airquality", 153), ("cps1988", 28155), ("sacramento", 932)]
)
def test_data_sets_come_with_their_credit(name, rows):
    table = asm.datasets.load(name)
    assert len(table) == rows and table.attrs["credit"] == asm.datasets.CREDITS[name]


def test_example_1_has_the_papers_peak():
    assert asm.datasets.EXAMPLES["example1"].truth(np.array([[0.75, 0.75]])) == pytest.approx(
        54.47, abs=0.01
    )


@parametrize_with_checks([SmoothRegressor(), SmoothClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_regressor_takes_a_pipelines_columns():
    data = surface(300)
    x = np.column_stack([data.x1, data.x2, np.ones(300), data.g == "a", data.g != "a"])
    assert cross_val_score(SmoothRegressor(), x, data.y, cv=3).min() > 0.7
