"""Unicode text as ASCII that pdflatex compiles with no package.

pandas' `Styler.to_latex` is not used: it leaves non-ASCII characters, `<` and `[` unescaped, and
is over ten times slower on a large scan's tables.
"""

import functools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# TeX holds a whole tabular in memory, and cannot build a box higher than about 1,300 rows.
MAX_TABULAR_ROWS = 500


class _Accent(NamedTuple):
    """The commands of a combining mark."""

    text_command: str
    math_command: str = ""


TEXT_SYMBOLS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    "*": "{*}",
    "`": "{`}",
    '"': r'\texttt{"}',
    "–": "--",
    "—": "---",
    "‐": "-",
    "\u2018": "{`}",
    "\u2019": "'",
    "“": "``",
    "”": "''",
    "§": r"\S{}",
    "£": r"\pounds{}",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "œ": r"\oe{}",
    "Œ": r"\OE{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "\u0131": r"\i{}",
    # Greek letters that TeX writes with the Latin ones.
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
}
# Runs of characters, and the math-mode command of each.
_MATH_COMMANDS = {
    "αβγδεϵζηθϑικλμνξπϖρϱσςτυφϕχψω": (
        "alpha beta gamma delta varepsilon epsilon zeta eta theta vartheta iota kappa lambda mu nu "
        "xi pi varpi rho varrho sigma varsigma tau upsilon varphi phi chi psi omega"
    ),
    "ΓΔΘΛΞΠΣΥΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
    "±∓×÷·≤≥≠≈∼≪≫∝": "pm mp times div cdot leq geq neq approx sim ll gg propto",
    "→←↔⇒†‡": "to leftarrow leftrightarrow Rightarrow dagger ddagger",
    "ℓℏ∞∂√⊥": "ell hbar infty partial surd perp",
}
MATH_SYMBOLS = {
    "<": "<",
    ">": ">",
    "|": "|",
    "−": "-",
    "\u2032": "'",
    "°": r"^\circ",
    **{
        character: "\\" + command
        for characters, commands in _MATH_COMMANDS.items()
        for character, command in zip(characters, commands.split(), strict=True)
    },
}
ACCENTS = {
    "\u0300": _Accent("`", "grave"),
    "\u0301": _Accent("'", "acute"),
    "\u0302": _Accent("^", "hat"),
    "\u0303": _Accent("~", "tilde"),
    "\u0304": _Accent("=", "bar"),
    "\u0305": _Accent("=", "bar"),
    "\u0306": _Accent("u", "breve"),
    "\u0307": _Accent(".", "dot"),
    "\u0308": _Accent('"', "ddot"),
    "\u030a": _Accent("r", "mathring"),
    "\u030b": _Accent("H"),
    "\u030c": _Accent("v", "check"),
    "\u0323": _Accent("d"),
    "\u0327": _Accent("c"),
}
SCRIPT_COMMANDS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def format_code_point(character: str) -> str:
    """Return the placeholder for a `character` that a font lacks."""
    return f"(U+{ord(character):04X})"


@functools.cache
def _escape_character(character: str) -> str:
    if character in TEXT_SYMBOLS:
        return TEXT_SYMBOLS[character]
    if character in MATH_SYMBOLS:
        return f"${MATH_SYMBOLS[character]}$"
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    normalised = unicodedata.normalize("NFKC", character)
    if normalised != character:
        command = SCRIPT_COMMANDS.get(unicodedata.decomposition(character).partition(" ")[0])
        return f"{command}{{{escape_latex(normalised)}}}" if command else escape_latex(normalised)
    return format_code_point(character)


def escape_latex(text: str) -> str:
    """Return `text` as LaTeX. A character with no glyph in TeX's fonts becomes its code point."""
    parts: list[str] = []
    for character in unicodedata.normalize("NFD", text):
        accent = ACCENTS.get(character) if parts else None
        if accent and accent.math_command and parts[-1].startswith("$"):
            parts[-1] = rf"$\{accent.math_command}{{{parts[-1][1:-1]}}}$"
        elif accent and not parts[-1].startswith(("$", "(U+")):
            parts[-1] = rf"\{accent.text_command}{{{parts[-1]}}}"
        else:
            parts.append(_escape_character(character))
    return "".join(parts)


def format_tabular(column_spec: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return `header` and `rows` as a tabular with `column_spec`, or as several if too long."""
    header_line, *row_lines = [
        " & ".join(map(escape_latex, row)) + r" \\" for row in (header, *rows)
    ]
    opening = [rf"\begin{{tabular}}{{{column_spec}}}", r"\hline", header_line, r"\hline"]
    closing = [r"\hline", r"\end{tabular}", ""]
    return "\n".join(
        "\n".join([*opening, *row_lines[start : start + MAX_TABULAR_ROWS], *closing])
        for start in range(0, max(len(row_lines), 1), MAX_TABULAR_ROWS)
    )
