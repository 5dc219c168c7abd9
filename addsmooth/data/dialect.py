"""R's habits in a formula: those that we follow, and those that we answer with our own spelling."""

import re
from collections.abc import Collection

import numpy as np

from addsmooth.errors import SmoothError

FUNCTIONS = {"sqrt": np.sqrt, "log1p": np.log1p, "sin": np.sin, "cos": np.cos, "ifelse": np.where}
_STRING = r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_COLUMN = r"\s*_v\d+_\s*"

TERMS = {
    "te": "lla(a, b), which finds where the covariates interact",
    "t2": "lla(a, b), which finds where the covariates interact",
    "ti": "lla(a, b) in place of s(a) + s(b) + ti(a, b); test_additivity(a, b) tests the "
    "interaction",
    "lo": "ll(a, b), a local linear fit",
    "ns": "cr(x, df=4, constraints='center'), or s(x) to let the data choose the df",
}
OPTIONS = {
    "k": "Nodes are added where a curve needs them. To cap its df, write max_df=",
    "df": "To cap a curve's df, write max_df=",
    "fx": "For a fixed basis, write formulaic's bs(x, df=5)",
    "sp": "Give the bandwidth h=, in the covariate's units",
    "bs": "For bs='cc' write s(x, period=...), for bs='re' re(g), and for bs='fs' re(g, s(x)); "
    "otherwise leave it out",
    "m": "The order of the penalty is selected, so leave it out",
}


def translated(hidden: str, own_functions: Collection[str]) -> str:
    """Respell a formula whose columns are hidden. The caller's own functions come first."""
    pieces = re.split(_STRING, hidden)
    for k in range(0, len(pieces), 2):
        text = pieces[k].replace("^", "**")
        text = re.sub(r"(?<![\w.])as\.factor\(", "C(", text)
        if "factor" not in own_functions:
            text = re.sub(r"(?<![\w.])factor\(", "C(", text)
        text = re.sub(r"\bre\(\s*1\s*\|([^()|]*)\)", r"re(\1)", text)
        text = re.sub(rf"\bre\((?:\s*1\s*\+)?({_COLUMN})\|([^()|]*)\)", r"re(\2, \1)", text)
        text = re.sub(rf"\bre\(({_COLUMN})/({_COLUMN})\)", r"(re(\1) + re(\1:\2))", text)
        # Python has no a:b in a call, so nested groups travel as a @ b.
        pieces[k] = re.sub(rf"\bre\({_COLUMN}(:{_COLUMN})+", lambda m: m[0].replace(":", "@"), text)
    return "".join(pieces)


def refuse_bars(hidden: str) -> None:
    if re.search(r"[~+]\s*\([^()]*\|[^()]*\)", hidden):
        raise SmoothError("Write lme4's (1 | g) as re(g), and (1 + x | g) as re(g, x).")
