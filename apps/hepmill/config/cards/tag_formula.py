"""Translation of Delphes's efficiency formulas from C++, where they mean the same in Python."""

import ast
import difflib
import math
import re

from hepmill.config.expressions import parse_expression
from hepmill.errors import InputError

TAG_VARIABLES = ("pt", "eta", "phi", "energy")
# These return a double for any argument.
DOUBLE_FUNCTIONS = (
    "sqrt",
    "exp",
    "log",
    "log10",
    "sin",
    "cos",
    "tan",
    "atan",
    "sinh",
    "cosh",
    "tanh",
)
TRANSLATED_NAMES = (*TAG_VARIABLES, *DOUBLE_FUNCTIONS, "abs", "pow", "min", "max", "pi")
# Delphes accepts these too, so they are not misspellings.
UNTRANSLATED_NAMES = {*dir(math), "sign", "sq", "ln10", "sqrt2", "expo", "logb", "powf", "density"}
MIN_TYPO_SIMILARITY = 0.75
MAX_INTEGER_LITERAL = 2**15 - 1  # larger ones could overflow in C++
PLAIN_FORMULA = re.compile(r"(?:[\w.()+\-*/^<>,]|[<>=!]=|&&|\|\|)+", re.ASCII)
# ROOT rewrites `a^b` as text, which agrees with the usual precedence only for simple operands.
IRREGULAR_POWER = re.compile(r"\*\*|\^(?![\d.]+(?![\w.^(])|\()|[eE][+-]\d+\^|\^.*\)\^")
PYTHON_OPERATORS = {"&&": " and ", "||": " or ", "^": "**"}


def translate_formula(formula: str) -> list[str] | None:
    """Return the expressions whose sum is `formula`, or None if only Delphes can evaluate it.

    In C++, `1/2` is 0 and `20 < pt < 100` is always true; such formulas give None.
    """
    text = re.sub(r"[\s\\]", "", formula)  # as DelphesFormula::Compile does
    if not PLAIN_FORMULA.fullmatch(text):
        return None
    _reject_misspelt_names(text)
    if IRREGULAR_POWER.search(text):
        return None
    for cpp_operator, python_operator in PYTHON_OPERATORS.items():
        text = text.replace(cpp_operator, python_operator)
    try:
        terms = _split_sum(ast.parse(text.strip(), mode="eval").body)
        expressions = [parse_expression(ast.unparse(term)) for term in terms]
        for expression in expressions:
            _infer_cpp_type(expression.tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError, InputError):
        return None
    return [expression.text for expression in expressions]


def _reject_misspelt_names(text: str) -> None:
    names = set(re.findall(r"\b[A-Za-z]\w+", text))
    for name in sorted(names - {*TRANSLATED_NAMES, *UNTRANSLATED_NAMES}):
        matches = difflib.get_close_matches(name, TRANSLATED_NAMES, n=1, cutoff=MIN_TYPO_SIMILARITY)
        if matches:
            raise InputError(f"unknown name {name!r}. Did you mean {matches[0]!r}?")


def _split_sum(node: ast.expr) -> list[ast.expr]:
    """Return the terms of the sum `node`, which as a whole may exceed an expression's limits."""
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        terms.append(node.right)
        node = node.left
    return [node, *reversed(terms)]


def _infer_cpp_type(node: ast.expr) -> type[int] | type[float]:
    """Return the type of `node` in C++, with `int` for a bool.

    Raises ValueError if its value there may differ from that in Python.
    """
    match node:
        case ast.Constant(value=float()):
            return float
        case ast.Constant(value=value) if type(value) is int and value <= MAX_INTEGER_LITERAL:
            return int
        case ast.Name(id=name) if name in (*TAG_VARIABLES, "pi"):
            return float
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            return _infer_cpp_type(operand)
        case ast.BinOp(left=left, op=operator, right=right):
            result_type = _infer_common_type(left, right)
            if isinstance(operator, ast.Div) and result_type is int:
                raise ValueError("integer division")
            return result_type
        case ast.Compare(left=left, comparators=[right]):
            _infer_common_type(left, right)
            return int
        case ast.BoolOp(values=operands):
            _infer_common_type(*operands)
            return int
        case ast.Call(func=ast.Name(id="abs"), args=[operand]):
            return _infer_cpp_type(operand)
        case ast.Call(func=ast.Name(id=name), args=[operand]) if name in DOUBLE_FUNCTIONS:
            _infer_cpp_type(operand)
            return float
        case ast.Call(func=ast.Name(id="pow" | "min" | "max"), args=[first, second]):
            return _infer_common_type(first, second)
    raise ValueError("not in the common subset of C++ and Python")


def _infer_common_type(*operands: ast.expr) -> type[int] | type[float]:
    """Validate all `operands`, and return the type to which C++ promotes them."""
    operand_types = {_infer_cpp_type(operand) for operand in operands}
    return float if float in operand_types else int
