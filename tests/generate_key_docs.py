"""Generate the reference pages of keys from their models: `python -m tests.generate_key_docs`."""

import importlib.util
import inspect
import json
import sys
import types
import typing
from dataclasses import dataclass
from unittest import mock

from pydantic.fields import FieldInfo

from hepmill.config.field_types import TypeLabel
from hepmill.config.loading import Section, list_union_members
from hepmill.config.schema import StudyConfig
from hepmill.config.site import Site
from hepmill.config.toolchain import ToolchainConfig
from tests.helpers.files import REPOSITORY_ROOT

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs" / "reference"
TYPE_NAMES = {str: "string", float: "float", int: "integer", bool: "boolean", typing.Any: "value"}
BOUND_SYMBOLS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
# Their docstrings refer to the section that lists their inherited keys.
MODELS_WITHOUT_INHERITED_KEYS = {"BackgroundConfig"}

STUDY_EXAMPLE = """\
# study.toml
[collider]
energy_gev = 13600
luminosity_ifb = 300

[signal]
process = "generate p p > z h, z > vl vl~, h > b b~"
run = { misset = 150 }

[backgrounds.zbb]
process = "generate p p > z b b~, z > vl vl~"
run = { misset = 150, ptb = 15 }

[scales.quick]
events = { signal = 4000, zbb = 4000 }

[objects]
b = { collection = "Jet", where = "pt > 25 and abs(eta) < 2.5", b_tagged = true }

[cuts]
"two b tags" = "count(b) >= 2"

[features]
m_bb = "(b[0] + b[1]).mass"

[methods.window]
kind = "count"
cuts = ["100 < m_bb < 140"]
"""
SITE_EXAMPLE = """\
# my-site.toml
scheduler = "slurm"
container = "apptainer"

[pools.cpu]
partition = "batch"
cores = 2
walltime = "04:00:00"
max_jobs = 50
"""
TOOLCHAIN_EXAMPLE = """\
# my-toolchain.toml
[pythia]
version = "8.244"
"""


@dataclass(frozen=True)
class Page:
    """The page `file_name`, which documents `model` after an `example` and its `usage`."""

    file_name: str
    title: str
    model: type[Section]
    example: str
    usage: str


PAGES = (
    Page(
        "study-keys.md",
        "Study keys",
        StudyConfig,
        STUDY_EXAMPLE,
        "Validate it with `hepmill check study.toml`, and run it with `hepmill run study.toml`. "
        "[Write a study](../how-to/write-a-study.md) has more examples.\n\n"
        "The types are TOML's. An [expression](expressions.md) is a string, or a number. An "
        "integer is accepted as a float, and `1e6` as a number of events. In a key that takes a "
        "string or an array of strings, each line of the string is one element.",
    ),
    Page(
        "site-keys.md",
        "Site keys",
        Site,
        SITE_EXAMPLE,
        "Test it with `hepmill check STUDY --site my-site.toml`, and pass the same option to "
        "`hepmill run`. [The guide to clusters](../how-to/clusters.md) has more examples.",
    ),
    Page(
        "toolchain-keys.md",
        "Toolchain keys",
        ToolchainConfig,
        TOOLCHAIN_EXAMPLE,
        "Use it with `hepmill run STUDY --toolchain my-toolchain.toml`, or as a site's "
        "`toolchain`. [The guide to toolchains](../how-to/toolchains.md) has more examples.",
    ),
)


def load_documented_model(model):
    """Return a copy of `model` whose fields have their docstrings as descriptions.

    Pydantic reads those when it creates a class, so the model's module is executed again.
    """
    spec = importlib.util.spec_from_file_location("documented_keys", inspect.getfile(model))
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        with mock.patch.dict(Section.model_config, use_attribute_docstrings=True):
            spec.loader.exec_module(module)
    finally:
        del sys.modules[spec.name]
    return getattr(module, model.__name__)


def is_section(annotation):
    return isinstance(annotation, type) and issubclass(annotation, Section)


def find_sections(annotation, path):
    """Yield the TOML path and the model of each section in `annotation`, which is at `path`."""
    for member in list_union_members(annotation):
        if is_section(member):
            yield path, member
        elif typing.get_origin(member) is dict:
            yield from find_sections(typing.get_args(member)[1], f"{path}.NAME")


def format_constraints(metadata):
    """Return the bounds or the length limit in the `Annotated` `metadata`, as a suffix."""
    constraints = []
    for item in metadata:
        constraints += item.metadata if isinstance(item, FieldInfo) else [item]
    # A later constraint replaces an earlier one of the same type.
    values = {
        name: getattr(constraint, name)
        for constraint in constraints
        for name in (*BOUND_SYMBOLS, "min_length", "max_length")
        if hasattr(constraint, name)
    }
    if "ge" in values:
        values.pop("gt", None)
    texts = [f"{sign} {values[name]}" for name, sign in BOUND_SYMBOLS.items() if name in values]
    if "max_length" in values:
        qualifier = "exactly" if values.get("min_length") == values["max_length"] else "at most"
        return f", with {qualifier} {values['max_length']} elements"
    return f" ({', '.join(texts)})" if texts else ""


def format_type(annotation, *, is_element=False):
    """Return `annotation` in TOML's terms; in the plural if it `is_element` of a container."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    suffix = "s" if is_element else ""
    if origin is typing.Annotated:
        base, *metadata = arguments
        labels = [item.text + suffix for item in metadata if isinstance(item, TypeLabel)]
        name = labels[-1] if labels else format_type(base, is_element=is_element)
        return name + format_constraints(metadata)
    if origin in (typing.Union, types.UnionType):
        members = [member for member in arguments if member is not types.NoneType]
        names = dict.fromkeys(format_type(member, is_element=is_element) for member in members)
        text = " or ".join(names)
        return f"({text})" if is_element and len(names) > 1 else text
    if origin is typing.Literal:
        return " or ".join(f"`{json.dumps(choice)}`" for choice in arguments)
    if origin in (list, dict):
        container = "array" if origin is list else "table"
        return f"{container}{suffix} of {format_type(arguments[-1], is_element=True)}"
    return ("table" if is_section(annotation) else TYPE_NAMES[annotation]) + suffix


def format_default(field):
    """Return the default of `field`, whose docstring states none."""
    if field.is_required():
        return "required"
    if field.default is None:
        return "not set"
    if isinstance(field.default, Section):
        return "the defaults of its keys"
    return f"`{json.dumps(field.default)}`"


def format_row(name, field):
    """Return the table row of the key `name`. A section with no docstring gets its model's."""
    description = field.description
    if not description:
        _, section = next(find_sections(field.annotation, name))
        description = inspect.getdoc(section).partition("\n")[0]
    meaning, _, default = description.partition("\nDefault: ")
    cells = (
        f"`{name}`",
        format_type(field.rebuild_annotation()),
        default or format_default(field),
        meaning,
    )
    return f"| {' | '.join(' '.join(cell.split()) for cell in cells)} |"


def format_section(path, model):
    """Return the blocks of Markdown for the table `model` at `path`, and for those nested in it."""
    fields = dict(model.model_fields)
    heading = f"`[{path}]`" if path else "Top-level keys"
    if kind_field := fields.pop("kind", None):
        heading += f" with `kind = {json.dumps(typing.get_args(kind_field.annotation)[0])}`"
    if model.__name__ in MODELS_WITHOUT_INHERITED_KEYS:
        fields = {name: fields[name] for name in inspect.get_annotations(model)}
    rows = ["| Key | Type | Default | Description |", "|---|---|---|---|"]
    rows += [format_row(name, field) for name, field in fields.items()]
    blocks = [f"## {heading}"]
    if path:  # the docstring of the top level opens the page
        blocks.append(inspect.getdoc(model))
    blocks.append("\n".join(rows))
    for name, field in fields.items():
        key = f"{path}.{name}" if path else name
        for section_path, section in find_sections(field.annotation, key):
            blocks += format_section(section_path, section)
    return blocks


def format_page(page):
    """Return the Markdown of `page`."""
    model = load_documented_model(page.model)
    blocks = [
        f"# {page.title}",
        f"<!-- Generated from {page.model.__module__} by `python -m tests.generate_key_docs`. -->",
        inspect.getdoc(model),
        f"```toml\n{page.example}```",
        page.usage,
        *format_section("", model),
    ]
    return "\n\n".join(blocks) + "\n"


def write_pages():
    DOCS_DIRECTORY.mkdir(exist_ok=True)
    for page in PAGES:
        (DOCS_DIRECTORY / page.file_name).write_text(format_page(page), encoding="utf-8")


if __name__ == "__main__":
    write_pages()
