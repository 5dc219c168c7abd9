"""Each vignette runs, simulations at a reduced size, and makes what its page shows."""

import re

import numpy as np
import pytest

from vignettes.render import SCRIPTS, render

# The first number after each text, as mgcv or lme4 has it, and how far ours may be from that.
MGCV = {
    "ticks": {"C(year)[T.96]": (1.163, 0.01), "alpha:": (0.303, 0.01)},
    "growth": {"20.0": (0.545, 0.04)},
    "births": {"[T.Saturday]": (-0.199, 0.002), "[T.Sunday]": (-0.243, 0.002)},
    "houses": {"[T.Residential]": (0.205, 0.025)},
    "wages": {"Adj. R-squared:": (0.321, 0.005)},
}


def printed(page):
    return "".join(re.findall(r"```text\n(.*?)```", page, flags=re.DOTALL))


def numbers(text):
    return np.array(re.findall(r"-?\d+\.\d+", text), float)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_vignette_renders(script, tmp_path, monkeypatch):
    monkeypatch.setenv("VIGNETTE_SIZE", "small")
    page, committed = render(script, tmp_path).read_text(), script.with_suffix(".md").read_text()
    for start in ("```python", "```text", "![Figure"):
        assert page.count(start) == committed.count(start)
    assert all(script.with_name(figure.name).exists() for figure in tmp_path.glob("*.png"))
    if "VIGNETTE_SIZE" not in script.read_text():
        assert numbers(printed(page)) == pytest.approx(numbers(printed(committed)), 0.05, 0.02)
    for text, (value, leeway) in MGCV.get(script.stem, {}).items():
        assert numbers(printed(page).split(text)[1])[0] == pytest.approx(value, abs=leeway)
