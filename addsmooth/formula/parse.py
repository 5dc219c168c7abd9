"""Formula text, split into a response, linear terms and smooth calls. Nothing is evaluated here."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as LinearTerm
from formulaic.transforms import TRANSFORMS

from addsmooth import limits
from addsmooth.errors import SmoothError, check_choice, unknown
from addsmooth.formula.names import Names, kept
from addsmooth.terms import OPTIONS


@dataclass(frozen=True)
class Call:
    """A smooth term as written. All code is in terms of column aliases."""

    code: str
    kind: str
    arguments: tuple[str, ...]
    by: str | None
    options: Mapping[str, str]

    @property
    def data(self) -> tuple[str, ...]:
        return (*self.arguments, self.by) if self.by else self.arguments


@dataclass(frozen=True)
class Parsed:
    names: Names
    response: str
    linear: tuple[LinearTerm, ...]
    calls: tuple[Call, ...]
    dot: Collection[str]

    @property
    def predictors(self) -> list[str]:
        """The code of every factor on the right that is computed from data."""
        factors = [factor for term in self.linear for factor in term.factors]
        linear = [f.expr for f in factors if f.eval_method is not Factor.EvalMethod.LITERAL]
        return list(dict.fromkeys([*linear, *(code for call in self.calls for code in call.data)]))

    def columns(self, codes: Collection[str]) -> list[str]:
        return self.names.columns(" ".join(codes))

    @property
    def outside_names(self) -> set[str]:
        """The functions and constants that the data's code refers to."""
        trees = [_tree(code) for code in (self.response, *self.predictors)]
        found = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
        return {name for name in found if not self.names.column(name)}


def parse(text: str, columns: Collection[str], dot: Collection[str]) -> Parsed:
    """`columns` are the names that hold data, and `dot` those that `.` may stand for."""
    names = Names(columns)
    hidden = names.hide(text)
    whole = _formula(hidden, text, [])
    sides = getattr(whole, "lhs", None), getattr(whole, "rhs", None)
    if not all(isinstance(side, SimpleFormula) for side in sides):
        raise SmoothError(f"Write the formula as 'response ~ terms', not {text!r}.")
    left, right = (list(side or ()) for side in sides)
    if len(left) != 1 or len(left[0].factors) != 1:
        raise SmoothError(
            f"{text!r} must have one response. Fit one model for each, or write a sum as I(a + b)."
        )
    calls = tuple(call for term in right if (call := _call(term, names)))
    smoothed = names.columns(" ".join(code for call in calls for code in call.arguments))
    extra = [names.alias(column) for column in dot if column not in smoothed]
    if "." in hidden:
        right = list(_formula(hidden, text, extra).rhs)

    several = [names.show(call.code) for call in calls if call.kind != "s"]
    if len(several) > 1:
        raise SmoothError(
            f"A formula may have one multivariate term, but has {' and '.join(several)}. "
            "Put their covariates in one term, or write some as s()."
        )
    linear = tuple(_linear(term) for term in right if not _call(term, names))
    if not (linear or calls):
        raise SmoothError(f"{text!r} has no terms. Write 'y ~ 1' for a constant.")
    return Parsed(names, _data_code(_tree(left[0].factors[0].expr), names), linear, calls, dot)


def check_names(parsed: Parsed, context: Mapping[str, Any]) -> None:
    """Every name must be a column, a function or one of the caller's variables."""
    names = parsed.names
    for column in parsed.columns([parsed.response, *parsed.predictors]):
        check_choice("column", column, names.available)
    for code in (parsed.response, *parsed.predictors):
        tree = _tree(code)
        called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node, name in _outermost_names(tree):
            root = name.partition(".")[0]
            function = id(node) in called
            known = root in context or root in TRANSFORMS or (function and hasattr(builtins, root))
            if function and not (known or names.column(root)):
                raise unknown("term or function", name, [*OPTIONS, *TRANSFORMS])
            if not (names.column(root) or (known and node is not tree)):
                raise unknown("column", name, names.available)


def _formula(hidden: str, text: str, dot: list[str]) -> Any:
    try:
        return Formula.from_spec(hidden, context={"__formulaic_variables_available__": dot})
    except (FormulaicError, SyntaxError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error).splitlines()[0]
        raise SmoothError(f"Cannot read the formula {text!r}: {reason}") from None


def _call(term: LinearTerm, names: Names) -> Call | None:
    trees = [_tree(factor.expr) for factor in term.factors]
    smooth = [node for tree in trees for node in ast.walk(tree) if _is_smooth(node)]
    if not smooth:
        return None
    call, label = trees[0], ":".join(names.show(factor.expr) for factor in term.factors)
    if len(trees) > 1:
        raise SmoothError(
            f"A smooth term cannot be part of the interaction {label}. Write s(x, by=z) for a "
            "curve that varies with z, or lla(x, z) for a surface."
        )
    if smooth != [call]:
        raise SmoothError(
            f"A smooth term cannot stand inside another expression, as in {label}. Transform its "
            "argument, as in s(np.log(x)), or give a family with a link."
        )
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    kind, options = call.func.id, {str(keyword.arg): keyword.value for keyword in call.keywords}
    for option in options:
        check_choice(f"option of {kind}()", option, OPTIONS[kind])
    if not call.args or any(isinstance(arg, ast.Constant | ast.Starred) for arg in call.args):
        raise SmoothError(f"{label} needs unquoted columns as its arguments, and options by name.")
    if kind == "s" and len(call.args) > 1:
        raise SmoothError(f"{label}: s() takes one covariate. Write lla(...) for several.")
    limits.COVARIATES.check(len(call.args), f"{kind}()")
    by = options.pop("by", None)
    if isinstance(by, ast.Constant):
        by = ast.Name(names.alias(str(by.value))) if by.value is not None else None
    if isinstance(by, ast.Call) and ast.unparse(by.func) == "C":
        by.args, by.keywords = by.args[:1], []
    arguments = tuple(_data_code(argument, names) for argument in call.args)
    codes = {name: ast.unparse(value) for name, value in options.items()}
    return Call(ast.unparse(call), kind, arguments, _data_code(by, names) if by else None, codes)


def _linear(term: LinearTerm) -> LinearTerm:
    def recoded(factor: Factor) -> Factor:
        if factor.eval_method is not Factor.EvalMethod.PYTHON:
            return factor
        return Factor(ast.unparse(_keep_types(_tree(factor.expr))), eval_method="python")

    return LinearTerm([recoded(factor) for factor in term.factors])


def _data_code(tree: ast.expr, names: Names) -> str:
    if any(_is_smooth(node) for node in ast.walk(tree)):
        raise SmoothError(f"The smooth term in {names.show(ast.unparse(tree))} belongs right of ~.")
    return ast.unparse(_keep_types(tree))


def _keep_types(tree: ast.expr) -> ast.expr:
    """Columns stay integers, truth values or dates where the code around them needs that."""
    for node in ast.walk(tree):
        inner: list[ast.expr] = []
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "C":
            inner = node.args[:1]
        elif isinstance(node, ast.BinOp) and isinstance(
            node.op, ast.BitAnd | ast.BitOr | ast.BitXor
        ):
            inner = [node.left, node.right]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
            inner = [node.operand]
        for child in inner:
            if isinstance(child, ast.Name) and child.id.startswith("_v"):
                child.id = kept(child.id)
    return tree


def _is_smooth(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in OPTIONS
    )


def _outermost_names(node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """Names and dotted names."""
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name):
        yield node, ast.unparse(node)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _outermost_names(child)


def _tree(code: str) -> ast.expr:
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError:
        raise SmoothError(
            f"Cannot read {code!r} in the formula. Put odd names in backticks."
        ) from None
