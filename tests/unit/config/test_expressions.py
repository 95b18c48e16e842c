"""Tests of the parser and the evaluator of expressions."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hepmill.config.expressions import MAX_DEPTH, Scope, StrictScope, parse_expression
from hepmill.errors import InputError

SCOPE = StrictScope({"x": np.array([1.0, 5.0, np.nan])})
ARITHMETIC_EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "2", "0.5"]),
    lambda operand: (
        st.builds("({} {} {})".format, operand, st.sampled_from("+-*"), operand)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), operand, operand)
        | st.builds("({} {} {})".format, operand, st.sampled_from(["<", ">=", "!="]), operand)
        | st.builds("{}({})".format, st.sampled_from(["abs", "-"]), operand)
    ),
    max_leaves=8,
)


def evaluate_or_none(text):
    """Return the value of the expression `text`, or None if it is rejected."""
    try:
        return parse_expression(text).evaluate(SCOPE)
    except InputError:
        return None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 < x < 6 and not x == 4", [False, True, False]),
        ("x != 1", [False, True, False]),
        ("(x > 0) + (x > 2)", [1, 2, 0]),
        ("where(x > 2, -x, 2**-1)", [0.5, -5, 0.5]),
        ("x > 0  # trigger\r\n# and x > 9\nand x < 2  # (barrel", [True, False, False]),
        ("x > 0 \\\n and True", [True, True, False]),
        ("max(x, 2,\n 3) > pi", [False, True, False]),
    ],
)
def test_evaluate_returns_expected_values(text, expected):
    assert parse_expression(text).evaluate(SCOPE).tolist() == expected


@given(ARITHMETIC_EXPRESSIONS, st.floats(-9, 9), st.floats(-9, 9))
def test_evaluate_matches_python(text, x, y):
    expected = eval(text, {"x": x, "y": y})
    scope = Scope({"x": np.array([x]), "y": np.array([y])})
    for source in (text, parse_expression(text).text):
        value = np.ravel(parse_expression(source).evaluate(scope))[0]
        assert math.isclose(value, expected, abs_tol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "x.__class__",
        "lambda: 1",
        "[x for x in x]",
        "'a' * 9",
        "x[x]",
        "open(x)",
        "x.sum()",
        "abs(x, x)",
        "x & x",
        "x >",
        "-" * 5000 + "x",
        "1+" * 9000 + "1",
    ],
    ids=lambda text: text[:20],
)
def test_evaluate_rejects_unsupported_syntax(text):
    with pytest.raises(InputError):
        parse_expression(text).evaluate(SCOPE)


@pytest.mark.parametrize(
    ("prefix", "suffix"), [("abs(", ")"), ("-", ""), ("", "+0"), ("1*(", ")"), ("max(0,", ")")]
)
def test_evaluate_accepts_maximum_depth(prefix, suffix):
    depth = MAX_DEPTH - 2
    normalised_text = parse_expression(f"{prefix * depth}x{suffix * depth}").text
    assert parse_expression(normalised_text).evaluate(SCOPE)[:2].tolist() == [1, 5]


def test_evaluate_overflows_nested_powers():
    assert parse_expression("9**9**9**9").evaluate(SCOPE) == np.inf


@pytest.mark.parametrize(
    "text", ["x == 2 or 3", "x and x > 1", "not x", "where(x, 1, 2)", "abs(x < 2) and x > 0"]
)
def test_strict_scope_rejects_number_as_condition(text):
    with pytest.raises(InputError, match="is a number, not a condition"):
        parse_expression(text).evaluate(SCOPE)


def test_scope_accepts_stored_condition():
    scope = Scope({"passes": np.array([0, 1], np.int32)})
    assert parse_expression("where(not passes, 7, 8)").evaluate(scope).tolist() == [7, 8]


@given(st.text("x1.+-*/()[],<>= abs", max_size=20))
@example("( x )+1.")
def test_normalisation_is_idempotent_and_keeps_value(text):
    try:
        normalised_text = parse_expression(text).text
    except InputError:
        return
    assert parse_expression(normalised_text).text == normalised_text
    np.testing.assert_equal(evaluate_or_none(normalised_text), evaluate_or_none(text))
