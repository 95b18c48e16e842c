"""Array expressions: a whitelisted subset of Python's syntax, evaluated without `eval`."""

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepmill.errors import InputError, suggest_name

MAX_CHARACTERS = 10_000
MAX_DEPTH = 200
MAX_INDEX = 999

MATH_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "pow": lambda base, exponent: np.float_power(base, exponent),
    "min": lambda *values: functools.reduce(np.minimum, values),
    "max": lambda *values: functools.reduce(np.maximum, values),
    "where": lambda condition, if_true, if_false: np.where(condition, if_true, if_false),
}
CONSTANTS = {"pi": np.pi}


def is_condition(value: Any) -> bool:
    """Return whether `value` is a boolean, or a NumPy or Awkward array of booleans."""
    data_type = getattr(value, "dtype", getattr(value, "type", ""))
    return isinstance(value, bool) or str(data_type).endswith("bool")


def _to_number(value: Any) -> Any:
    """Convert a boolean `value` to 0.0 or 1.0, because NumPy's `+` on booleans is a logical or."""
    return value * 1.0 if is_condition(value) else value


def _is_unequal(left: Any, right: Any) -> Any:
    """Return `left != right`, but False for NaN (a missing object), as other comparisons do."""
    return (left < right) | (left > right)


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: lambda left, right: _to_number(left) + _to_number(right),
    ast.Sub: lambda left, right: _to_number(left) - _to_number(right),
    ast.Mult: lambda left, right: _to_number(left) * _to_number(right),
    ast.Div: np.true_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: lambda value: -_to_number(value),
    ast.UAdd: _to_number,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: _is_unequal,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
ALLOWED_NODE_TYPES = (
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
    ast.Call,
    ast.Attribute,
    ast.Subscript,
    ast.Name,
    ast.Constant,
    ast.Load,
    *OPERATORS,
)
OPERATOR_HINTS: dict[type[ast.AST], str] = {
    ast.BitAnd: "Write `and` instead of `&`.",
    ast.BitOr: "Write `or` instead of `|`.",
    ast.Invert: "Write `not` instead of `~`.",
    ast.BitXor: "Write `**` for a power.",
}


class Scope:
    """Resolves the names in an expression to `values` and `functions`.

    Feature files store a condition as 0 or 1, so this scope accepts numbers as conditions.
    Every expression of a study is first evaluated in a `StrictScope`.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        functions: Mapping[str, Callable[..., Any]] = MATH_FUNCTIONS,
    ) -> None:
        self.values = values
        self.functions = functions

    def get_value(self, name: str) -> Any:
        """Return the value of the variable or constant `name`."""
        if name in self.values:
            return self.values[name]
        if name in CONSTANTS:
            return CONSTANTS[name]
        raise InputError(f"unknown name {name!r}. {suggest_name(name, self.values)}")

    def get_attribute(self, owner: Any, name: str) -> Any:
        """Return the attribute `name` of `owner`. The values of this scope have none."""
        raise InputError(f"a number has no attribute `.{name}`. Remove it.")

    def get_item(self, owner: Any, index: int) -> Any:
        """Return the element `index` of `owner`. The values of this scope have none."""
        raise InputError(f"a number has no element `[{index}]`. Remove the index.")

    def check_condition(self, value: Any, node: ast.expr) -> None:
        """Validate `value`, the result of `node`, as a condition. This scope accepts any."""


class StrictScope(Scope):
    """Rejects a number as an operand of `and`, `or` or `not`, or as the condition of `where`."""

    def check_condition(self, value: Any, node: ast.expr) -> None:
        """Raise `InputError` unless `value`, the result of `node`, is boolean."""
        if not is_condition(value):
            raise InputError(
                f"`{ast.unparse(node):.200}` is a number, not a condition. Replace it with a "
                "complete comparison, as in `n == 2 or n == 3`."
            )


@dataclass(frozen=True)
class Expression:
    """A validated syntax tree, as returned by `parse_expression`."""

    tree: ast.expr

    @property
    def text(self) -> str:
        """The normalised source, so that whitespace and comments change no task key."""
        return ast.unparse(self.tree)

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The names of the variables and constants that it reads, excluding functions."""
        nodes = list(ast.walk(self.tree))
        function_nodes = {node.func for node in nodes if isinstance(node, ast.Call)}
        return frozenset(
            node.id for node in nodes if isinstance(node, ast.Name) and node not in function_nodes
        )

    @functools.cached_property
    def attributes(self) -> frozenset[str]:
        """The names of the attributes that it reads."""
        return frozenset(
            node.attr for node in ast.walk(self.tree) if isinstance(node, ast.Attribute)
        )

    def evaluate(self, scope: Scope) -> Any:
        """Return the expression's value, with names resolved by `scope`."""
        try:
            with np.errstate(all="ignore"):
                return _evaluate_node(self.tree, scope)
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"`{self.text}` cannot be computed ({cause}). Check the types of its arguments."
            ) from error


@functools.lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    """Parse and validate `text`, which may span several lines, each with a `#` comment."""
    lines = (line.partition("#")[0].rstrip().removesuffix("\\") for line in text.split("\n"))
    source = " ".join(" ".join(lines).split())
    if len(source) > MAX_CHARACTERS:
        raise InputError(
            f"the expression has {len(source):,} characters, and the limit is "
            f"{MAX_CHARACTERS:,}. Split it into [definitions]."
        )
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "nested too deeply")
        raise InputError(
            f"{source!r:.200} is not an expression ({cause}). "
            "Use Python's syntax, as in `pt > 20 and abs(eta) < 2.5`."
        ) from None
    _validate_node(tree, source, depth=0)
    return Expression(tree)


def list_referenced_columns(texts: Iterable[str]) -> list[str]:
    """Return the sorted names, other than constants, that the expressions `texts` read."""
    names = {name for text in texts for name in parse_expression(text).names}
    return sorted(names - CONSTANTS.keys())


def _validate_node(node: ast.AST, source: str, depth: int) -> None:
    """Raise `InputError` if `node`, at `depth` in the tree of `source`, is not whitelisted."""
    if depth > MAX_DEPTH:
        raise InputError(
            f"the expression has more than {MAX_DEPTH} levels of nesting. Split it into "
            "[definitions]."
        )
    if hint := _explain_rejection(node):
        raise InputError(f"{source!r:.200} is not allowed. {hint}")
    for child in ast.iter_child_nodes(node):
        _validate_node(child, source, depth + 1)


def _explain_rejection(node: ast.AST) -> str | None:
    """Return what to write instead of `node`, or None if it is allowed."""
    match node:
        case ast.Constant(value=value) if not isinstance(value, int | float):
            return "Only numeric literals are supported."
        case ast.Call(func=function) if not isinstance(function, ast.Name):
            return "Call functions by name, as in `delta_phi(a, b)`."
        case ast.Subscript(slice=ast.Constant(value=int(index))) if index <= MAX_INDEX:
            return None
        case ast.Subscript():
            return f"Index with an integer from 0 to {MAX_INDEX}, as in `jets[0]`."
    if isinstance(node, ALLOWED_NODE_TYPES):
        return None
    return OPERATOR_HINTS.get(
        type(node), "Use arithmetic, comparisons and functions, or the study's plug-in."
    )


def _evaluate_condition(node: ast.expr, scope: Scope) -> Any:
    value = _evaluate_node(node, scope)
    scope.check_condition(value, node)
    return value


def _evaluate_node(node: ast.expr, scope: Scope) -> Any:
    match node:
        case ast.Constant(value=bool() as boolean):
            return boolean
        case ast.Constant(value=int() | float() as number):
            return float(number)  # Python integers could grow without bound
        case ast.Name(id=name):
            return scope.get_value(name)
        case ast.Attribute(value=owner, attr=name):
            return scope.get_attribute(_evaluate_node(owner, scope), name)
        case ast.Subscript(value=owner, slice=ast.Constant(value=int(index))):
            return scope.get_item(_evaluate_node(owner, scope), index)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return np.logical_not(_evaluate_condition(operand, scope))
        case ast.UnaryOp(op=op, operand=operand):
            return OPERATORS[type(op)](_evaluate_node(operand, scope))
        case ast.BinOp(left=left, op=op, right=right):
            return OPERATORS[type(op)](_evaluate_node(left, scope), _evaluate_node(right, scope))
        case ast.BoolOp(op=op, values=values):
            conditions = [_evaluate_condition(value, scope) for value in values]
            return functools.reduce(OPERATORS[type(op)], conditions)
        case ast.Compare(left=left, ops=ops, comparators=comparators):
            operands = [_evaluate_node(operand, scope) for operand in (left, *comparators)]
            comparisons = (
                OPERATORS[type(op)](*pair)
                for op, pair in zip(ops, itertools.pairwise(operands), strict=True)
            )
            return functools.reduce(np.logical_and, comparisons)
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return _evaluate_call(name, arguments, scope)
    raise AssertionError(f"{node} passed the whitelist, but cannot be evaluated")


def _evaluate_call(name: str, arguments: Sequence[ast.expr], scope: Scope) -> Any:
    if name not in scope.functions:
        raise InputError(f"unknown function {name!r}. {suggest_name(name, scope.functions)}")
    function = scope.functions[name]
    # A ufunc would use a surplus argument as its output array, and overwrite it.
    if isinstance(function, np.ufunc) and len(arguments) != function.nin:
        raise TypeError(f"{name} takes {function.nin} argument")
    operands = [_evaluate_node(argument, scope) for argument in arguments]
    if isinstance(function, np.ufunc):
        # Without the conversion, `abs(eta < 2)` would be accepted as a condition.
        operands = [_to_number(operand) for operand in operands]
    elif function is MATH_FUNCTIONS["where"] and operands:
        scope.check_condition(operands[0], arguments[0])
    return function(*operands)
