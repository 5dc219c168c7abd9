"""Formula text, split into a response, linear terms and smooth calls. Nothing is evaluated here."""

import ast
import builtins
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as FormulaicTerm
from formulaic.transforms import TRANSFORMS

from addsmooth import limits
from addsmooth.data import dialect
from addsmooth.data.expansion import term_count
from addsmooth.data.names import Names, gap_of, kept
from addsmooth.errors import SmoothError, check_choice, unknown
from addsmooth.terms import OPTIONS

_BITWISE = ast.BitAnd | ast.BitOr | ast.BitXor
_DOT = "_dot_"  # stands for the dot of lla(.), which is no Python
_DOT_IN_CALL = re.compile(r"(\b(?:s|lla)\((?:(?:[^()]|\([^()]*\))*,)?\s*)\.(?=\s*[,)])")


@dataclass(frozen=True)
class Call:
    """A smooth or random term as written. All code is in terms of column aliases."""

    code: str
    kind: str
    arguments: tuple[str, ...]
    by: str | None
    options: Mapping[str, str]
    curved: bool = False  # whether it is re(g, s(x))
    additive: bool = False  # whether it is s(.): an lla(.) without interactions

    @property
    def data(self) -> tuple[str, ...]:
        return (*self.arguments, self.by) if self.by else self.arguments


@dataclass(frozen=True)
class Parsed:
    """A formula in parts. For cbind(a, b), `response` is a and `failures` is b.

    Without `by_dtype`, as in files before format 4, booleans are numbers, cycles follow UTC, and
    binomial weights always count trials.
    """

    names: Names
    response: str
    linear: tuple[FormulaicTerm, ...]
    calls: tuple[Call, ...]
    dot: Collection[str]
    offsets: tuple[str, ...] = ()
    failures: str | None = None
    as_in_r: bool = True
    by_dtype: bool = True
    dotted: tuple[str, ...] = ()  # the columns that the dot of a smooth term stands for

    @property
    def response_name(self) -> str:
        code = f"cbind({self.response}, {self.failures})" if self.failures else self.response
        return self.names.show(code)

    @property
    def has_intercept(self) -> bool:
        return any(term.factors[0].expr == "1" for term in self.linear)

    @property
    def codes(self) -> list[str]:
        """All code that is computed from data."""
        return [self.response, *filter(None, [self.failures]), *self.predictors, *self.offsets]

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
        trees = [_tree(code) for code in self.codes]
        found = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
        return {name for name in found if not self.names.column(name)}


def parse(
    text: str,
    columns: Collection[str],
    dot: Collection[str],
    functions: Collection[str] = (),
    as_in_r: bool = True,
    gaps: Collection[str] = (),
) -> Parsed:
    """`columns` are the names that hold data, and `dot` those that `.` may stand for.

    `functions` are the names of the caller's own. Without `as_in_r`, the formula is plain Python.
    The columns in `gaps` have missing values, which get an effect of their own.
    """
    names = Names([*columns, *map(gap_of, gaps)])
    hidden = _DOT_IN_CALL.sub(rf"\1{_DOT}", names.hide(text))
    dotted = tuple(name for name in dot if name not in names.used and _DOT in hidden)
    if hidden.count(_DOT) > 1:
        raise SmoothError(f"{text!r} has more than one dot. The first takes all the columns.")
    if as_in_r:
        hidden = dialect.translated(hidden, functions)
        dialect.refuse_bars(hidden)
    limits.TERMS.check(term_count(hidden, len(dot)), "The formula")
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
    offsets = {t: code for t in right if "offset" not in functions and (code := _offset(t, names))}
    each = (_expanded(call, [*map(names.alias, dotted)]) for call in calls)
    calls = tuple(call for call in each if call.arguments)
    arguments = [code for call in calls for code in call.arguments]
    smoothed = names.columns(" ".join([*offsets.values(), *arguments]))
    extra = [names.alias(column) for column in dot if column not in smoothed]
    if "." in hidden:
        right = list(_formula(hidden, text, extra).rhs)

    linear = tuple(_linear(t) for t in right if not _call(t, names) and t not in offsets)
    codes = [
        *(c for call in calls for c in call.data),
        *(f.expr for t in linear for f in t.factors),
    ]
    marked = [name for name in names.columns(" ".join(codes)) if name in gaps]
    calls, linear = _with_gaps(calls, linear, names, marked)
    if not (linear or calls):
        raise SmoothError(f"{text!r} has no terms. Write 'y ~ 1' for a constant.")
    response: Any = _tree(left[0].factors[0].expr)
    outcomes = response.args if _name(response) == "cbind" else [response]
    if outcomes != [response] and len(outcomes) != 2:
        raise SmoothError("cbind() takes two columns: the successes and the failures.")
    first, *failures = (_data_code(side, names) for side in outcomes)
    second = next(iter(failures), None)
    terms = linear, calls, dot, tuple(offsets.values())
    return Parsed(names, first, *terms, second, as_in_r, dotted=dotted)


def _expanded(call: Call, dotted: list[str]) -> Call:
    """Put the columns in the place of a smooth term's dot."""
    arguments = [own for code in call.arguments for own in (dotted if code == _DOT else [code])]
    return replace(call, arguments=tuple(arguments))


def _with_gaps(
    calls: tuple[Call, ...], linear: tuple[FormulaicTerm, ...], names: Names, gaps: Collection[str]
) -> tuple[tuple[Call, ...], tuple[FormulaicTerm, ...]]:
    """Add the marks of each column's gaps: to the plain lla() that has it, or as a linear term."""
    marks, found = {name: names.alias(gap_of(name)) for name in gaps}, []
    for call in calls:
        plain = call.kind == "lla" and not call.options
        own = [marks.pop(k) for k in names.columns(" ".join(call.arguments * plain)) if k in marks]
        found.append(replace(call, arguments=(*call.arguments, *own)))
    lines = (FormulaicTerm([Factor(code, eval_method="lookup")]) for code in marks.values())
    return tuple(found), (*linear, *lines)


def check_names(parsed: Parsed, context: Mapping[str, Any]) -> None:
    """Every name must be a column, a function or one of the caller's variables."""
    names = parsed.names
    for column in parsed.columns(parsed.codes):
        check_choice("column", column, names.available)
    for code in parsed.codes:
        tree = _tree(code)
        called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node, name in _outermost_names(tree):
            root = name.partition(".")[0]
            function = id(node) in called
            built_in = function and (hasattr(builtins, root) or root in dialect.FUNCTIONS)
            known = root in context or root in TRANSFORMS or built_in
            if function and not known and root in dialect.TERMS:
                raise SmoothError(f"There is no {root}() here. Write {dialect.TERMS[root]}.")
            if function and root == "offset" and not known:
                raise SmoothError("offset() must stand by itself, as in y ~ x + offset(log(n)).")
            if function and not (known or names.column(root)):
                raise unknown("term or function", name, [*OPTIONS, *TRANSFORMS, *dialect.FUNCTIONS])
            if not (names.column(root) or (known and node is not tree)):
                raise unknown("column", name, names.available)


def _formula(hidden: str, text: str, dot: list[str]) -> Any:
    try:
        return Formula.from_spec(hidden, context={"__formulaic_variables_available__": dot})
    except (FormulaicError, SyntaxError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error).splitlines()[0]
        raise SmoothError(f"Cannot read the formula {text!r}: {reason}") from None


def _call(term: FormulaicTerm, names: Names) -> Call | None:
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
    if _name(call) == "re":
        return _random(call, label, names)
    if smooth != [call]:
        raise SmoothError(
            f"A smooth term cannot stand inside another expression, as in {label}. Transform its "
            "argument, as in s(np.log(x)), or give a family with a link."
        )
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    kind, options = call.func.id, {str(keyword.arg): keyword.value for keyword in call.keywords}
    for option in options:
        if option in dialect.OPTIONS:
            raise SmoothError(f"{kind}() has no option {option}=. {dialect.OPTIONS[option]}.")
        check_choice(f"option of {kind}()", option, OPTIONS[kind])
    if not call.args or any(isinstance(arg, ast.Constant | ast.Starred) for arg in call.args):
        raise SmoothError(f"{label} needs unquoted columns as its arguments, and options by name.")
    if kind == "s" and len(call.args) > 1:
        raise SmoothError(f"{label}: s() takes one covariate. Write lla(...) for several.")
    limits.SHRUNK_COVARIATES.check(len(call.args), f"{kind}()")
    by, code = options.pop("by", None), ast.unparse(call)
    if _DOT in code and options:
        shown = label.replace(_DOT, ".")
        raise SmoothError(f"{shown} takes no option but by=. Name the covariates to give others.")
    if isinstance(by, ast.Constant):
        by = ast.Name(names.alias(str(by.value))) if by.value is not None else None
    if isinstance(by, ast.Call) and _name(by) == "C":
        by.args, by.keywords = by.args[:1], []
    arguments = tuple(_data_code(argument, names) for argument in call.args)
    codes = {name: ast.unparse(value) for name, value in options.items()}
    data = arguments, _data_code(by, names) if by else None, codes
    if _DOT in code:
        return Call(ast.unparse(call).replace(_DOT, "."), "lla", *data, additive=kind == "s")
    return Call(ast.unparse(call), kind, *data)


def _random(call: Any, label: str, names: Names) -> Call:
    arguments = list(call.args)
    curved = len(arguments) == 2 and _name(arguments[1]) == "s"
    if curved and len(arguments[1].args) == 1 and not arguments[1].keywords:
        arguments[1] = arguments[1].args[0]
    slope = arguments[-1] if arguments else None  # lme4's `0 + x` would pass for arithmetic
    summed = isinstance(getattr(slope, "op", None), ast.Add | ast.Sub)
    if len(arguments) == 2 and (summed or _name(slope) == "C"):
        raise SmoothError(
            f"In {label}, the slope must be one numeric column, and comes with an intercept. Write "
            "arithmetic in I(), and an effect for each level of f as re(g:f)."
        )
    joined = arguments[0] if arguments else None
    arithmetic = isinstance(getattr(joined, "op", None), ast.Add | ast.Mult | ast.BitOr)
    if arithmetic and len(names.columns(ast.unparse(arguments[0]))) > 1:
        raise SmoothError(
            f"{label} would do arithmetic on the groups. Write re(a) + re(b) for crossed groups, "
            "re(a:b) for their cells, or the arithmetic in I()."
        )
    odd = any(isinstance(argument, ast.Constant | ast.Starred) for argument in arguments)
    odd |= any(_is_smooth(node) for argument in arguments for node in ast.walk(argument))
    if call.keywords or odd or len(arguments) not in (1, 2):
        raise SmoothError(
            f"Cannot read {label}. Write re(g) for an intercept in each group, re(g, x) to add one "
            "slope, or re(g, s(x)) to add a curve."
        )
    for node in ast.walk(arguments[0]) if _name(arguments[0]) is None else ():
        if isinstance(node, ast.Name) and node.id.startswith("_v"):
            node.id = kept(node.id)
    codes = tuple(_data_code(argument, names) for argument in arguments)
    return Call(ast.unparse(call), "re", codes, None, {}, curved)


def _offset(term: FormulaicTerm, names: Names) -> str | None:
    tree: Any = _tree(term.factors[0].expr)
    alone = len(term.factors) == 1 and _name(tree) == "offset" and len(tree.args) == 1
    return _data_code(tree.args[0], names) if alone else None


def _name(node: ast.AST | None) -> str | None:
    """Return the name of the function that a node calls."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _linear(term: FormulaicTerm) -> FormulaicTerm:
    def recoded(factor: Factor) -> Factor:
        if factor.eval_method is not Factor.EvalMethod.PYTHON:
            return factor
        return Factor(ast.unparse(_keep_types(_tree(factor.expr))), eval_method="python")

    return FormulaicTerm([recoded(factor) for factor in term.factors])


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
        elif isinstance(node, ast.BinOp) and isinstance(node.op, _BITWISE):
            inner = [node.left, node.right]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
            inner = [node.operand]
        elif isinstance(node, ast.Attribute) and node.attr == "dt":
            inner = [node.value]
        for child in inner:
            if isinstance(child, ast.Name) and child.id.startswith("_v"):
                child.id = kept(child.id)
    return tree


def _is_smooth(node: ast.AST) -> bool:
    return _name(node) in OPTIONS


def _outermost_names(node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """Yield the names and the dotted names in some code."""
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
        raise SmoothError(f"Cannot read {code!r}. Put odd names in backticks.") from None
