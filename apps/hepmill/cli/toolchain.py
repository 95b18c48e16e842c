"""The implementation of `hepmill toolchain` and `hepmill image`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from hepmill.config.site import Site
from hepmill.errors import InputError
from hepmill.execution.directories import require_writable
from hepmill.execution.placement import Placement
from hepmill.toolchain.apptainer import RUNTIME_NAMES, find_runtime
from hepmill.toolchain.card_keys import regenerate_known_keys
from hepmill.toolchain.detector import fetch_stock_cards
from hepmill.toolchain.images import (
    CONTENTS_FILE,
    SIMULATION_IMAGE,
    TRAINING_CUDA_IMAGE,
    TRAINING_IMAGE,
    ContainerImage,
)
from hepmill.toolchain.location import IMAGE_PREFIX
from hepmill.toolchain.lock import RECIPES, regenerate_lock
from hepmill.toolchain.programs import PROGRAM_ENVIRONMENTS, Toolchain


def install_toolchain(site: Site, *, force: bool = False) -> None:
    """Install every environment that `site` may need. `force` reinstalls existing ones."""
    placement = Placement(site)
    environments = list(PROGRAM_ENVIRONMENTS)
    if site.container or site.keras_backend == "jax":
        environments.append(TRAINING_IMAGE)
    if site.device != "cpu" and any(pool.gpus for pool in placement.pools.values()):
        environments.append(TRAINING_CUDA_IMAGE)
    placement.provisioner.prepare_environments(environments, force=force)
    # With a container the cards are in no installed component, and later runs may be offline.
    fetch_stock_cards()
    location = placement.provisioner.get_install_location("shower")
    click.echo(f"{placement.toolchain.title}: {location.image or location.root}")


def regenerate_locks(site: Site) -> None:
    """Solve all package locks, install them on `site`, and list the card keys they accept."""
    for name in RECIPES:
        regenerate_lock(name)
    install_toolchain(site)
    regenerate_known_keys()


def build_images(
    site: Site,
    kinds: Sequence[str],
    *,
    output: Path | None,
    sandbox: bool,
    base: str | None,
    force: bool,
) -> None:
    """Build the images of `kinds` for `site`, on the image `base`.

    They go to `output`, or to HEPMILL_HOME: as directories if `sandbox` is set. `force` replaces
    an existing image.
    """
    if output and len(kinds) != 1:
        raise InputError(
            f"--output {output} requires exactly one image kind, but {len(kinds)} were given. "
            "For example: `hepmill image build simulation --output PATH`."
        )
    toolchain = Toolchain(site.toolchain)
    input_paths = [Path(name).resolve() for name in (base, site.path, site.toolchain) if name]
    for kind in kinds or (SIMULATION_IMAGE, TRAINING_IMAGE):
        image = ContainerImage(kind, toolchain)
        default_path = image.path.with_suffix("") if sandbox else image.path
        path = output.resolve() if output else default_path
        _check_image_path(path, input_paths)
        if output and path.exists() and not force:
            raise InputError(f"{path}: already exists. Add --force to replace it.")
        if force or not path.exists():
            image.build(path, find_runtime(site.container or RUNTIME_NAMES[0]), base=base)
        click.echo(f"{kind}: {path}")


def _check_image_path(path: Path, input_paths: Iterable[Path]) -> None:
    """Raise an InputError if an image at `path` would replace `input_paths` or a directory."""
    hint = "Choose another --output."
    require_writable(path.parent, hint)
    if any(item.exists() and item.is_relative_to(path) for item in input_paths):
        raise InputError(f"{path}: is or holds an input file. {hint}")
    contents_path = path / IMAGE_PREFIX.relative_to("/") / CONTENTS_FILE
    if path.is_dir() and not contents_path.exists():
        raise InputError(f"{path}: is a directory, but not a sandbox image. {hint}")
