"""The options and parameter types that several commands share."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:  # pydantic is slow to import
    from hepmill.config.site import Site

DEFAULT_SITE = "laptop"

type CommandFunction = Callable[..., None]


class FiniteFloat(click.FloatRange):
    """A number in a range, which is neither NaN nor infinite."""

    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        """Return `value` as a float, or fail for `param` in `ctx`."""
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Percentage(click.ParamType):
    """A fraction, written as `10%` or as `0.1`."""

    name = "percentage"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        """Return `value` as a fraction, or fail for `param` in `ctx`."""
        text = str(value).strip()
        number = FiniteFloat().convert(text.removesuffix("%"), param, ctx)
        return number / 100 if text.endswith("%") else number


force_option = click.option(
    "--force", is_flag=True, help="Replace files that hepmill did not write, or that were edited."
)
only_option = click.option(
    "--only",
    multiple=True,
    metavar="SAMPLE",
    help="Process only this background or signal point. May be repeated.",
)
scale_option = click.option(
    "--scale", metavar="NAME", help="The study's set of event counts to use. [default: its first]"
)
site_option = click.option(
    "--site", metavar="NAME|FILE", help=f"The machine or cluster to use. [default: {DEFAULT_SITE}]"
)
toolchain_option = click.option(
    "--toolchain", metavar="NAME|FILE", help="Override the site's program versions."
)


def add_site_options(command: CommandFunction) -> CommandFunction:
    """Add `--site` and `--toolchain` to `command`."""
    return site_option(toolchain_option(command))


def add_study_options(command: CommandFunction) -> CommandFunction:
    """Add the argument STUDY, `--scale` and the site options to `command`."""
    return click.argument("study")(scale_option(add_site_options(command)))


def load_selected_site(name: str | None, **overrides: str | int | None) -> Site:
    """Return the site `name`, by default `DEFAULT_SITE`, with the `overrides` that are not None."""
    from hepmill.config.site import load_site

    return load_site(name or DEFAULT_SITE, **overrides)
