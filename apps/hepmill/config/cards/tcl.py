"""A tokenizer that splits Tcl into commands and words, without substitution or evaluation."""

import re
from dataclasses import dataclass

from hepmill.errors import InputError

TOKEN = re.compile(r'\\.|[{}\[\]";\n]|[^\S\n]+|[^\\{}\[\]";\s]+|\\', re.DOTALL)
CLOSING_DELIMITERS = {"{": "}", "[": "]", '"': '"'}
# The opening delimiters that keep their meaning inside each one.
NESTED_DELIMITERS = {"{": ("{",), "[": ("{", "["), '"': ("[",)}


@dataclass(frozen=True)
class Command:
    """A Tcl command. Its `words` keep their braces and quotes."""

    line_number: int
    words: tuple[str, ...]

    @property
    def text(self) -> str:
        """The command with single spaces between its words."""
        return " ".join(self.words)


@dataclass(frozen=True)
class _OpenDelimiter:
    character: str
    line_number: int


def unquote_word(word: str) -> str:
    """Return `word` without its enclosing braces or quotes."""
    return word[1:-1] if word[:1] in ("{", '"') else word


def split_commands(script: str, first_line_number: int = 1) -> list[Command]:
    """Return the commands in `script`, which starts at `first_line_number`, without comments."""
    commands: list[Command] = []
    words = [""]
    open_delimiters: list[_OpenDelimiter] = []
    line_number = first_line_number
    command_line_number = first_line_number
    is_in_comment = False
    for token in TOKEN.findall("".join(f"{line.rstrip()}\n" for line in script.split("\n"))):
        if is_in_comment:
            is_in_comment = token != "\n"
        elif open_delimiters:
            words[-1] += token
            innermost = open_delimiters[-1].character
            if token == CLOSING_DELIMITERS[innermost]:
                open_delimiters.pop()
            elif token in NESTED_DELIMITERS[innermost]:
                open_delimiters.append(_OpenDelimiter(token, line_number))
        elif token in ("\n", ";"):
            if any(words):
                commands.append(Command(command_line_number, tuple(filter(None, words))))
            words = [""]
        elif token.isspace() or token == "\\\n":
            words.append("")
        elif token.startswith("#") and not any(words):
            is_in_comment = True
        elif token == "}":
            raise InputError(
                f"line {line_number}: this `}}` is unmatched. Remove it, or add its `{{`."
            )
        else:
            if not any(words):
                command_line_number = line_number
            words[-1] += token
            if token in CLOSING_DELIMITERS:
                open_delimiters.append(_OpenDelimiter(token, line_number))
        line_number += token.count("\n")
    if open_delimiters:
        outermost = open_delimiters[0]
        raise InputError(
            f"line {outermost.line_number}: this `{outermost.character}` is never closed. Add "
            f"`{CLOSING_DELIMITERS[outermost.character]}`."
        )
    return commands
