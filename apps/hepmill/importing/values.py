"""The values of `set` commands: numbers in MadGraph's notations, and `scan:` lists."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepmill.config.cards.fortran import convert_numbers
from hepmill.config.schema import MAX_POINTS
from hepmill.errors import InputError

SCAN = re.compile(r"scan\s*(?P<group>\d*)\s*:\s*(?P<values>.*)", re.IGNORECASE)
MAX_STEPS = 100 * MAX_POINTS
MAX_INTEGER = 10**18
MULTIPLIERS = {"k": 1e3, "M": 1e6}
CONSTANTS = {"pi": math.pi, "e": math.e}
MODULE_NAMES = ("math", "np", "numpy")
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


@dataclass(frozen=True)
class Scan:
    """Scanned `values`. Scans with the same non-empty `group` advance together."""

    group: str
    values: tuple[float, ...]


def parse_number(text: str) -> float:
    """Return the value of `text`, such as `1.5d2`, `10k` or `13*1000/2`."""
    try:
        if text[:-1].isdigit() and text[-1] in MULTIPLIERS:
            return int(text[:-1]) * MULTIPLIERS[text[-1]]
        first, *rest = re.split("([*/])", convert_numbers(text))
        number = float(first)
        for symbol, operand in zip(rest[::2], rest[1::2], strict=True):
            number = number * float(operand) if symbol == "*" else number / float(operand)
    except ValueError, ArithmeticError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{text!r} is not a number. Replace it with one.")
    return number


def parse_scan(text: str) -> Scan | None:
    """Return the scan that `text` defines, or None if it does not start with `scan:`.

    MadGraph executes the text as Python. Here only lists, comprehensions and arithmetic are read.
    """
    match = SCAN.fullmatch(text)
    if not match:
        return None
    try:
        tree = ast.parse(match["values"].strip().lower(), mode="eval")
        values = tuple(map(float, _ScanEvaluator().evaluate(tree.body, {})))
        if not (0 < len(values) <= MAX_POINTS and all(map(math.isfinite, values))):
            raise ValueError(f"it must have 1 to {MAX_POINTS:,} finite values")
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise InputError(
            f"cannot read `{text:.200}`: {error}. Write the values as a list, such as "
            "`scan:[100, 200]`."
        ) from None
    return Scan(match["group"], values)


def _check_length(length: float) -> None:
    if length > MAX_POINTS:
        raise ValueError(f"it has over {MAX_POINTS:,} values")


def _build_range(*arguments: int) -> list[int]:
    _check_length(len(range(*arguments)))
    return list(range(*arguments))


def _build_float_range(*arguments: float) -> list[float]:
    start, stop, step = (0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1)[:3]
    _check_length((stop - start) / step)
    return np.arange(start, stop, step).tolist()


def _wrap_spacing(space_values: Callable[..., np.ndarray]) -> Callable[..., list[float]]:
    def build_values(start: float, stop: float, num: int = 50) -> list[float]:
        _check_length(num)
        return space_values(start, stop, num).tolist()

    return build_values


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log10", "pow")},
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{function.__name__: function for function in (abs, float, int, list, max, min, sorted)},
    **{name: _wrap_spacing(getattr(np, name)) for name in ("linspace", "logspace", "geomspace")},
    "round": lambda value, digits=0: round(float(value), digits),
    "range": _build_range,
    "xrange": _build_range,
    "arange": _build_float_range,
}


class _ScanEvaluator:
    """Evaluates a whitelisted syntax tree in a bounded number of steps."""

    def __init__(self) -> None:
        self._step_count = 0

    def evaluate(self, node: ast.expr, variables: Mapping[str, Any]) -> Any:
        """Return the number, condition or list `node`, given the loop `variables`."""
        value = self._evaluate_node(node, variables)
        self._step_count += len(value) if isinstance(value, list) else 1
        if self._step_count > MAX_STEPS or (isinstance(value, int) and abs(value) > MAX_INTEGER):
            raise ValueError("it is too large")
        return value

    def _evaluate_node(self, node: ast.expr, variables: Mapping[str, Any]) -> Any:
        def evaluate_all(*nodes: ast.expr) -> list[Any]:
            return [self.evaluate(child, variables) for child in nodes]

        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=name) if name in variables:
                return variables[name]
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                return evaluate_all(*elements)
            case ast.UnaryOp(op=symbol, operand=operand) if type(symbol) in OPERATORS:
                return OPERATORS[type(symbol)](*evaluate_all(operand))
            case (
                ast.BinOp(left=left, op=symbol, right=right)
                | ast.Compare(left=left, ops=[symbol], comparators=[right])
            ) if type(symbol) in OPERATORS:
                return _apply_operator(symbol, *evaluate_all(left, right))
            case ast.BoolOp(op=symbol, values=operands):
                return (all if isinstance(symbol, ast.And) else any)(evaluate_all(*operands))
            case ast.ListComp(elt=element, generators=loops) | ast.GeneratorExp(element, loops):
                return [self.evaluate(element, scope) for scope in self._bind(loops, variables)]
            case ast.Call(func=function, args=arguments) if _get_name(function) in FUNCTIONS:
                keywords = {
                    str(keyword.arg): self.evaluate(keyword.value, variables)
                    for keyword in node.keywords
                }
                return FUNCTIONS[_get_name(function)](*evaluate_all(*arguments), **keywords)
        if _get_name(node) in CONSTANTS:
            return CONSTANTS[_get_name(node)]
        raise ValueError(f"hepmill does not execute `{ast.unparse(node):.80}`")

    def _bind(
        self, loops: list[ast.comprehension], variables: Mapping[str, Any]
    ) -> Iterator[Mapping[str, Any]]:
        """Yield `variables` with each combination of values of the nested `loops`."""
        if not loops:
            yield variables
            return
        loop = loops[0]
        for value in self.evaluate(loop.iter, variables):
            scope = {**variables, ast.unparse(loop.target): value}
            if all(self.evaluate(condition, scope) for condition in loop.ifs):
                yield from self._bind(loops[1:], scope)


def _apply_operator(symbol: ast.AST, left: Any, right: Any) -> Any:
    lists = [operand for operand in (left, right) if isinstance(operand, list)]
    if isinstance(symbol, ast.Mult) and lists:
        # A Python list is repeated and a NumPy array is scaled, and both are lists here.
        raise ValueError("a list cannot be multiplied")
    return OPERATORS[type(symbol)](left, right)


def _get_name(node: ast.expr) -> str:
    """Return the name that `node` is, without a prefix such as `math.`, or an empty string."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in MODULE_NAMES:
            return name
    return ""
