"""Tests of the translation of Delphes's efficiency formulas."""

import re
import subprocess

import numpy as np
import pytest

from hepmill.config.cards.tag_formula import TAG_VARIABLES, translate_formula
from hepmill.config.expressions import Scope, parse_expression
from hepmill.toolchain.environment import build_clean_variables
from hepmill.toolchain.location import InstallLocation
from hepmill.toolchain.programs import Toolchain

TRANSLATED_FORMULAS = [
    "1.0/2 + 0*pt",
    "(pt > 20 && pt <= 100) * 0.7 + (pt > 100 || abs(eta) > 2) * 1e-1",
    "0. 5 * (1 - exp(-pt/50)) + \\\n 7.3e-6*pt^2 - 2^(eta/9) * 0.01",
    "-eta^2 * 0.01 + max(0.1, min(0.9, pt/300)) + pow(energy, -1) + (phi != 0)/8.",
    "0.8*tanh(0.003*pt)*(30/(1+0.086*pt)) + sqrt(4)/50 + log10(pt)/pi^2",
]
AMBIGUOUS_FORMULAS = [
    "1/2",
    "(pt > 20)/2",
    "abs(-1)/2",
    "max(1, 2)/4",
    "20 < pt < 100",
    "pt > 20 == 1",
    "2^-1",
    "pt % 2",
    "!(pt > 20)",
    "pt > 9 ? 1 : 0",
    "$rate",
    "010/100.",
    "x/500",
    "0.5 # 0.7",
    "2^3^2",
]
# In the order of TAG_VARIABLES.
JETS = [(25.0, -2.4, 0.0, 150.0), (70.0, 0.3, 1.0, 80.0), (400.0, 1.5, -2.0, 950.0)]


def evaluate_translation(formula, values):
    scope = Scope(values)
    return sum(parse_expression(term).evaluate(scope) for term in translate_formula(formula))


def evaluate_with_delphes(formulas, directory):
    """Return the value that DelphesFormula gives for each of `formulas` and each of JETS."""
    lines = ["R__LOAD_LIBRARY(libDelphes)", '#include "classes/DelphesFormula.h"', "void rates() {"]
    for formula in formulas:
        lines.append(f'{{ DelphesFormula formula; formula.Compile(R"({formula})");')
        lines += [f'printf("rate %.17g\\n", formula.Eval{jet});' for jet in JETS]
        lines.append("}")
    (directory / "rates.C").write_text("\n".join([*lines, "}"]))
    environment = Toolchain().build_environment("delphes", InstallLocation())
    stdout_text = subprocess.check_output(
        [*environment.build_command_prefix(directory), "root", "-l", "-b", "-q", "rates.C"],
        cwd=directory,
        env=build_clean_variables(directory),
        text=True,
    )
    return [float(rate) for rate in re.findall(r"rate (\S+)", stdout_text)]


@pytest.mark.parametrize("formula", AMBIGUOUS_FORMULAS)
def test_translate_formula_returns_none_if_ambiguous(formula):
    assert translate_formula(formula) is None


def test_translate_formula_accepts_sum_over_expression_limit():
    formula = "+".join(f"(pt>{edge}&&pt<={edge + 1})*{edge}e-3" for edge in range(600))
    assert evaluate_translation(formula, {"pt": 450.5}) == 0.45


@pytest.mark.programs
def test_translate_formula_matches_delphes(toolchains, tmp_path):
    columns = dict(zip(TAG_VARIABLES, np.transpose(JETS), strict=True))
    rates = [evaluate_translation(formula, columns) for formula in TRANSLATED_FORMULAS]
    expected = evaluate_with_delphes(TRANSLATED_FORMULAS, tmp_path)
    assert np.ravel(rates).tolist() == pytest.approx(expected, rel=1e-12)
