"""How far a formula would expand, counted before anything is built."""

import ast
import math
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

_BASES = {"poly": "degree", "bs": "df", "cr": "df", "cs": "df", "cc": "df"}  # with their size


def term_count(hidden: str, dot: int) -> float:
    """Return a bound on the number of terms, where `.` stands for so many columns."""
    try:
        return _count(DefaultFormulaParser().get_ast(hidden), dot) if set(hidden) & {*"*:"} else 0
    except (FormulaicError, SyntaxError):  # reading it in earnest will say what is wrong
        return 0


def _count(node: Any, dot: int) -> float:
    if not isinstance(node, ASTNode):
        return 1.0
    symbol, counts = node.operator.symbol, [_count(own, dot) for own in node.args]
    if symbol == ".":
        return float(dot)
    if symbol == ":":
        return math.prod(counts)
    if symbol == "*":
        return math.prod(count + 1 for count in counts) - 1
    if symbol == "**" and str(node.args[1]).isdigit():  # formulaic lists every ordered choice
        return counts[0] ** min(int(str(node.args[1])), 50)
    return sum(counts)


def basis_size(code: str) -> int:
    """Return the number of columns that a call such as poly(x, 3) or bs(x, df=5) asks for."""
    call = ast.parse(code, mode="eval").body
    if not (isinstance(call, ast.Call) and (size := _BASES.get(ast.unparse(call.func)))):
        return 1
    given = [*call.args[1:2], *(own.value for own in call.keywords if own.arg == size)]
    numbers = [own.value for own in given if isinstance(own, ast.Constant)]
    return max((number for number in numbers if isinstance(number, int)), default=1)
