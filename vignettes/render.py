"""Run vignettes, and write each one's page and figures beside it.

python vignettes/render.py [NAME ...]

A vignette is a plain script in cells: `# %%` starts code, and `# %% [markdown]` starts prose. With
the environment variable VIGNETTE_SIZE=small, simulations run at a reduced size.
"""

import contextlib
import io
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

FOLDER = Path(__file__).parent
SCRIPTS = sorted(path for path in FOLDER.glob("*.py") if path.stem != "render")


def render(script, folder):
    plt.switch_backend("Agg")
    scope, page, count = {"__name__": "__main__"}, [], 0
    cells = re.split(r"^# %%(.*)\n", script.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
    for kind, cell in zip(cells[::2], cells[1::2], strict=True):
        if "markdown" in kind:
            page.append(re.sub(r"^# ?", "", cell.strip(), flags=re.MULTILINE))
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(cell, script, "exec"), scope)
        page.append(f"```python\n{cell.strip()}\n```")
        if printed.getvalue():
            page.append(f"```text\n{printed.getvalue().rstrip()}\n```")
        for number in plt.get_fignums():
            count += 1
            name = f"{script.stem}-{count}.png"
            plt.figure(number).savefig(folder / name, dpi=80)
            page.append(f"![Figure {count}]({name})")
        plt.close("all")
    target = folder / f"{script.stem}.md"
    target.write_text("\n\n".join(page) + "\n", encoding="utf-8")
    return target


if __name__ == "__main__":
    for script in [FOLDER / f"{name}.py" for name in sys.argv[1:]] or SCRIPTS:
        print("Wrote", render(script, FOLDER))
