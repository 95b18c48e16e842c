"""The errors that reach a user. Each message names the file, the cause and the remedy."""

import difflib
from collections.abc import Collection, Iterable

MAX_LISTED_CHOICES = 40


class HepmillError(Exception):
    """The base class of errors that the command line reports without a traceback."""

    exit_status = 1


class InputError(HepmillError):
    """A study, site, card, event file or argument is invalid."""

    exit_status = 2


class ProgramError(HepmillError):
    """An external program failed, or its output is invalid."""


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a hint with the closest of `known_names` to `name`, or else with a list of them."""
    by_lowercase = {known_name.lower(): known_name for known_name in known_names}
    if close_matches := difflib.get_close_matches(name.lower(), by_lowercase, n=1):
        return f"Did you mean {by_lowercase[close_matches[0]]!r}?"
    if not by_lowercase:
        return "There are none to choose from."
    choices = sorted(by_lowercase.values())
    if len(choices) > MAX_LISTED_CHOICES:
        choices = [*choices[:MAX_LISTED_CHOICES], "..."]
    return f"Choose from: {', '.join(choices)}."


def require_known(name: str, known_names: Collection[str], key: object, kind: str) -> str:
    """Return `name`, the value of `key`, if it is among `known_names`, which are of one `kind`."""
    if name not in known_names:
        raise InputError(f"{key}: there is no {kind} {name!r}. {suggest_name(name, known_names)}")
    return name
