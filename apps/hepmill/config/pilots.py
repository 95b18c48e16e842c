"""`pilots.json`: each sample's number of showers per event and its thinning model."""

import json
from pathlib import Path
from typing import Annotated, Self

import pydantic
from pydantic import Field

from hepmill.config.field_types import PositiveFloat
from hepmill.config.loading import Section, read_text
from hepmill.config.schema import FastPathConfig
from hepmill.errors import InputError
from hepmill.versions import check_format_version

FORMAT_VERSION = 1

# The stored form of a split is (index of the early-shower feature, threshold, index of the child
# below it, index of the child above it). That of a leaf is (-1, score, 0, 0).
TreeNode = tuple[int, float, int, int]


class ShowerPlan(Section):
    """The number of showers per parton-level event, and the probability of completing each.

    That probability is exp(`offset` + the sum of the scores of `trees`), clipped to [`floor`, 1].
    """

    repeats: bool = False
    showers: PositiveFloat = 1.0  # for an event of average weight
    floor: Annotated[float, Field(gt=0, le=1)] = 1.0
    offset: float = 0.0
    trees: list[Annotated[list[TreeNode], Field(min_length=1)]] = []

    @pydantic.model_validator(mode="after")
    def _check_trees(self) -> Self:
        """Require that children follow their parent, so that every traversal ends at a leaf."""
        for tree_index, tree in enumerate(self.trees):
            for node_index, (feature_index, _, *children) in enumerate(tree):
                is_split = feature_index >= 0
                if is_split and not all(node_index < child < len(tree) for child in children):
                    raise ValueError(
                        f"node {node_index} of tree {tree_index} has invalid children {children}"
                    )
        return self


class Pilot(Section):
    """The result of one sample's pilot run."""

    plan: ShowerPlan
    showers_if_unthinned: PositiveFloat
    kept_fraction: float
    thinning_precision: float  # the ratio of effective events with thinning to those without
    cpu_seconds: float = 0.0

    def select_plan(self, fast_path: FastPathConfig) -> ShowerPlan:
        """Return the plan restricted to the techniques that `fast_path` enables."""
        plan = self.plan if fast_path.thinning else ShowerPlan(showers=self.showers_if_unthinned)
        showers = plan.showers if fast_path.repeated_showers else 1.0
        return plan.model_copy(update={"repeats": fast_path.repeated_showers, "showers": showers})


NO_PILOT = Pilot(plan=ShowerPlan(), showers_if_unthinned=1, kept_fraction=1, thinning_precision=1)


class PilotFile(Section):
    """The contents of `pilots.json`."""

    format: int = FORMAT_VERSION
    samples: dict[str, Pilot] = {}

    def format_json(self) -> str:
        """Return the JSON with one sample per line, so that a changed pilot is a one-line diff."""
        sample_lines = ",\n".join(
            f"{json.dumps(name)}: {pilot.model_dump_json()}"
            for name, pilot in sorted(self.samples.items())
        )
        return f'{{"format": {self.format}, "samples": {{\n{sample_lines}\n}}}}\n'


class _FileHeader(pydantic.BaseModel):
    """The part of `pilots.json` that all format versions share."""

    format: pydantic.StrictInt = FORMAT_VERSION


def get_pilot_path(study_path: Path) -> Path:
    """Return the path of the pilot file that belongs to the study file at `study_path`."""
    prefix = "" if study_path.stem == "study" else f"{study_path.stem}."
    return study_path.with_name(f"{prefix}pilots.json")


def read_pilots(study_path: Path) -> PilotFile:
    """Return the pilots of the study at `study_path`; there are none if it has no pilot file."""
    path = get_pilot_path(study_path)
    if not path.exists():
        return PilotFile()
    text = read_text(path)
    try:
        check_format_version(path, _FileHeader.model_validate_json(text).format, FORMAT_VERSION)
        return PilotFile.model_validate_json(text)
    except pydantic.ValidationError as error:
        raise InputError(
            f"{path}: is corrupt ({error.errors()[0]['msg']}). Restore it, or delete it to run the "
            "pilots again."
        ) from None
