"""Files, threads, memory and notebooks."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta, timezone
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import addsmooth as asm
from addsmooth import runtime
from tests.cases import surface


def test_a_nameless_time_zone_survives_saving(data, tmp_path):
    data["t"] = pd.date_range("2020", periods=len(data), tz=timezone(timedelta(hours=2), "CEST"))
    (result := asm.smooth("y ~ s(t)", data).fit()).save(tmp_path / "fit")
    assert_allclose(asm.load(tmp_path / "fit").predict(data), result.fittedvalues)


def test_a_flipped_byte_is_named_or_harmless(data, tmp_path):
    (result := asm.smooth("y ~ s(x1)", data).fit()).save(path := tmp_path / "fit")
    whole = path.read_bytes()
    for k in range(len(whole) - 150, len(whole), 3):
        path.write_bytes(whole[:k] + bytes([whole[k] ^ 255]) + whole[k + 1 :])
        try:
            assert asm.load(path).aic == pytest.approx(result.aic)
        except asm.SmoothError as error:
            assert "damaged" in str(error)


def test_a_private_file_stays_private(data, tmp_path):
    (path := tmp_path / "fit").touch(0o600)
    asm.smooth("y ~ x1", data).fit().save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_fit_needs_no_writable_folder_and_no_stderr(tmp_path):
    home, package = tmp_path / "home", tmp_path / "addsmooth"
    shutil.copytree(
        Path(asm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in [home, *(folder / "__pycache__" for folder in [package, *package.glob("*/")])]:
        path.touch()  # a file, where a cache wants a folder
    job = "import sys, addsmooth as a; sys.stderr = None; "
    job += "a.smooth('Ozone ~ s(Wind)', a.datasets.load('airquality')).fit()"
    subprocess.run([sys.executable, "-c", job], cwd=tmp_path, env={"HOME": str(home)}, check=True)


def test_overlapping_fits_leave_blas_as_it_was():
    def fit(rows):
        return asm.smooth("y ~ lla(x1, x2)", surface(rows)).fit()

    # The thread that sets the first limit stays alive, and its fit ends first.
    before = [own["num_threads"] for own in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fit, [100, 3000, 300]))
        assert [own["num_threads"] for own in threadpool_info()] == before


def test_threads_follow_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert runtime.thread_count() == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no affinity")
def test_threads_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert runtime.thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_figure_that_a_notebook_has_shown_is_not_shown_again(data, monkeypatch):
    figure = asm.smooth("y ~ s(x1)", data).fit().plot_partial()
    assert plt.fignum_exists(figure.number)
    monkeypatch.setattr(plt, "get_backend", lambda: "inline")
    figure._repr_mimebundle_()
    assert not plt.fignum_exists(figure.number)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_levels_are_never_written_out():
    data = surface(120_000).assign(unit=np.arange(120_000) % 2000)
    assert peak_bytes(lambda: asm.smooth("y ~ x1 + C(unit)", data).fit().bse) < 2e8


def test_the_summary_of_a_wide_surface_fits_in_memory():
    table = pd.DataFrame(np.random.default_rng(0).uniform(size=(40_000, 51))).add_prefix("x")
    table["x50"] += np.sin(5 * table.x0) + table.x1 * table.x2
    result = asm.smooth(f"x50 ~ lla({', '.join(table.columns[:50])})", table).fit()
    assert peak_bytes(result.summary) < 1e9
