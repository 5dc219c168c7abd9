"""What a formula read from a file may contain: a file must not run code of its choosing."""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from addsmooth.data import dialect
from addsmooth.data.parse import Parsed
from addsmooth.errors import SmoothError

NUMPY = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)} | {
    *("where", "clip", "round", "around", "sinc", "nan_to_num"),
    *("pi", "e", "inf", "nan"),
}
_DATE_PART = re.compile(
    r"(\w+)\.dt\.(year|quarter|month|day|hour|minute|weekday|day_?of_?(week|year)|days)"
)
_CONTRASTS = {"treatment", "sum", "helmert", "poly", "diff", "SAS", "custom"}
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Call, ast.Constant),
    *(ast.List, ast.Tuple, ast.Dict, ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load),
)


def check_safe(parsed: Parsed, context: Mapping[str, Any]) -> None:
    """Allow arithmetic, NumPy's element-wise functions, formulaic's transforms and `context`."""
    modules = {"np", *(name for name, value in context.items() if value is np)}
    allowed = {f"{module}.{name}" for module in modules for name in NUMPY}
    allowed |= {f"contr.{name}" for name in _CONTRASTS}
    allowed |= {"abs", *dialect.FUNCTIONS, *context, *TRANSFORMS} - {"contr", "Q", *modules}

    def check(node: ast.AST, code: str) -> None:
        if isinstance(node, ast.Name | ast.Attribute):
            name = ast.unparse(node)
            if name in allowed or parsed.names.column(name):
                return
            if (found := _DATE_PART.fullmatch(name)) and parsed.names.column(found[1]):
                return
            if isinstance(node, ast.Name):
                raise SmoothError(
                    f"The saved formula uses {name!r}, which a file may not call by itself. "
                    f"If it is your own function, pass functions={{{name!r}: {name}}} to load."
                )
        if not isinstance(node, _SYNTAX) and not (isinstance(node, ast.keyword) and node.arg):
            raise SmoothError(
                f"A saved formula may not contain {parsed.names.show(code)}. It may use "
                "arithmetic, NumPy's element-wise functions, formulaic's transforms and functions "
                "passed to load. Make that expression a column, or a function of your own."
            )
        for child in ast.iter_child_nodes(node):
            check(child, code)

    for code in parsed.codes:
        check(ast.parse(code, mode="eval").body, code)
