"""Each vignette runs, at a reduced size, and makes what its page shows."""

import pytest

from vignettes.render import SCRIPTS, render


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_vignette_renders(script, tmp_path, monkeypatch):
    monkeypatch.setenv("VIGNETTE_SIZE", "small")
    page, committed = render(script, tmp_path).read_text(), script.with_suffix(".md").read_text()
    for start in ("```python", "```text", "![Figure"):
        assert page.count(start) == committed.count(start)
    assert all(script.with_name(figure.name).exists() for figure in tmp_path.glob("*.png"))
