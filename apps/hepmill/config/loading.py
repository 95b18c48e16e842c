"""Locating and reading configuration files, with errors that name the file and the key."""

import os
import re
import string
import tomllib
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from hepmill.errors import InputError, suggest_name
from hepmill.paths import get_data_root

MAX_TEXT_BYTES = 20_000_000
# The discriminator tags of a union of a TOML array and a TOML table.
LIST_TAG = "list"
TABLE_TAG = "table"


class Section(pydantic.BaseModel):
    """The base model of a TOML table: immutable, strictly typed and with no unknown keys."""

    # `use_attribute_docstrings` would parse the source at each start-up, so only the generator of
    # the reference pages enables it.
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Prefix the message of any `InputError` in the block with `context`, a file or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}: {error}") from None


def read_text(path: Path) -> str:
    """Return the UTF-8 text at `path`, without a byte-order mark, or raise `InputError`."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{path}: is over {MAX_TEXT_BYTES // 10**6} MB, the limit for a study, site or "
                "card. Check that it is the right file."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def expand_home(name: str) -> Path:
    """Return `name` with `~` expanded. Unlike `Path.expanduser`, this accepts an unknown user."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def locate_file(name: str, directory: Path) -> Path:
    """Return the path of `name` relative to `directory`, or else among the bundled cards."""
    candidates = [root / expand_home(name) for root in (directory, get_data_root())]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    sibling_names = [path.name for candidate in candidates for path in candidate.parent.glob("*")]
    hint = suggest_name(Path(name).name, sibling_names) if sibling_names else "Correct the path."
    raise InputError(f"there is no {name!r} in {directory} or among the bundled cards. {hint}")


def find_config_file(name: str, bundled_directory: str, file_type: str) -> Path:
    """Return the TOML file at the path `name`, or the one so named in `bundled_directory`.

    `file_type`, such as "site", is used in the error message.
    """
    if Path(name).is_file():
        return Path(name)
    bundled = {path.stem: path for path in (get_data_root() / bundled_directory).glob("*.toml")}
    if name not in bundled:
        raise InputError(
            f"{name}: is not a {file_type} file or a bundled {file_type}. "
            f"{suggest_name(name, bundled)}"
        )
    return bundled[name]


def resolve_path(text: str, directory: Path) -> Path:
    """Resolve `text` against `directory`, after expanding `~` and environment variables."""
    variables = {name: value for name, value in os.environ.items() if value}
    try:
        expanded = string.Template(text).substitute(variables)
    except KeyError as name:
        raise InputError(f"the variable {name} is not set. Set it, or write the path.") from None
    except ValueError:
        raise InputError(
            f"{text!r} has a `$` with no variable name. Write `$$` for a dollar sign."
        ) from None
    return (directory / expand_home(expanded)).resolve()


def read_toml[S: Section](
    path: Path, model: type[S], changes: Mapping[str, Any] | None = None
) -> S:
    """Read the TOML file at `path`, merge `changes` into it, and validate it as `model`."""
    try:
        return model.model_validate(merge_tables(tomllib.loads(read_text(path)), changes or {}))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}. Correct the syntax there.") from None
    except pydantic.ValidationError as error:
        # Each member of a union reports an error for the same key; the last is the most specific.
        messages = dict(_format_validation_error(details, model) for details in error.errors())
        lines = (f"{path}: {key}: {message}" for key, message in messages.items())
        raise InputError("\n".join(lines)) from None


def list_union_members(annotation: Any) -> list[Any]:
    """Return the types that `annotation` allows, other than None, without their metadata."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Annotated:
        return list_union_members(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [member for argument in arguments for member in list_union_members(argument)]
    return [] if annotation in (None, types.NoneType) else [annotation]


def merge_tables(table: Any, changes: Any) -> Any:
    """Merge `changes` into `table` recursively. A value of None removes its key."""
    if not (isinstance(table, dict) and isinstance(changes, Mapping)):
        return changes
    merged = table | {key: merge_tables(table.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}


@dataclass
class _KeyPath:
    """The TOML `keys` that lead to an error, and the `valid_keys` of the innermost section."""

    keys: list[str] = field(default_factory=list)
    valid_keys: list[str] = field(default_factory=list)


def _format_validation_error(details: ErrorDetails, model: type[Section]) -> tuple[str, str]:
    """Return the dotted TOML key and the message for the pydantic error `details` of `model`."""
    key_path = _resolve_location(model, details["loc"])
    key = ".".join(key_path.keys)
    match details["type"]:
        case "extra_forbidden":
            return key, f"unknown key. {suggest_name(key_path.keys[-1], key_path.valid_keys)}"
        case "missing":
            return key, "is missing. Add it."
        case "union_tag_not_found":
            return f"{key}.kind", "is missing. Add it."
        case "union_tag_invalid":
            kind = details["ctx"]["tag"]
            valid_kinds = re.findall(r"\w+", details["ctx"]["expected_tags"])
            return f"{key}.kind", f"there is no kind {kind!r}. {suggest_name(kind, valid_kinds)}"
        case "value_error":
            return key, str(details["ctx"]["error"])
    actual = "" if isinstance(details["input"], dict) else f", not {details['input']!r:.60}"
    return key, f"{details['msg']}{actual}. Correct the value."


def _resolve_location(model: type[Section], location: Iterable[int | str]) -> _KeyPath:
    """Translate pydantic's error `location` in `model` into TOML keys."""
    key_path = _KeyPath()
    annotation: Any = model
    for step in location:
        if step == "[key]":
            break
        members = list_union_members(annotation)
        only_member = members[0] if len(members) == 1 else None
        if isinstance(only_member, type) and issubclass(only_member, Section):
            fields = only_member.model_fields
            key_path.valid_keys = list(fields)
            annotation = fields[step].annotation if step in fields else None
        elif typing.get_origin(only_member) in (dict, list):
            annotation = typing.get_args(only_member)[-1]
        else:  # `step` is the tag of a union's member, which is not a key in the file
            annotation = next((member for member in members if _has_tag(member, step)), None)
            continue
        key_path.keys.append(str(step))
    return key_path


def _has_tag(member: Any, tag: int | str) -> bool:
    """Return whether the discriminator value `tag` selects the union member `member`."""
    if kind_field := getattr(member, "model_fields", {}).get("kind"):
        return tag in typing.get_args(kind_field.annotation)
    return tag == (LIST_TAG if typing.get_origin(member) is list else TABLE_TAG)
