"""Limits on the files that a card includes, which stop cycles and exponential expansion."""

from hepmill.config.loading import MAX_TEXT_BYTES
from hepmill.errors import InputError

MAX_INCLUDE_DEPTH = 10
MIN_BYTES_PER_FILE = 1000  # bounds the number of files, however short they are


class IncludeBudget:
    """Counts the text that one card includes with `command`, such as `source`."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._remaining_bytes = MAX_TEXT_BYTES

    def record_file(self, source: object, text: str, depth: int) -> None:
        """Count `text`, read from `source` at nesting `depth`. Raise `InputError` at a limit."""
        self._remaining_bytes -= max(len(text), MIN_BYTES_PER_FILE)
        if depth > MAX_INCLUDE_DEPTH or self._remaining_bytes < 0:
            raise InputError(
                f"{source}: `{self._command}` nests over {MAX_INCLUDE_DEPTH} deep, or expands to "
                f"over {MAX_TEXT_BYTES // 10**6} MB. Remove the cycle."
            )
