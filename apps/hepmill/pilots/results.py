"""Convert between a pilot task's stored result and the `Pilot` of `pilots.json`."""

from hepmill.config.pilots import Pilot
from hepmill.contracts.simulation import PILOT, PilotResult
from hepmill.store.artifact import Artifact


def build_pilot_result(pilot: Pilot) -> PilotResult:
    """Return `pilot` as the result of a `pilot` or `aim` task."""
    return PilotResult.model_validate(pilot.model_dump())


def read_pilot(artifact: Artifact, cpu_seconds: float = 0.0) -> Pilot:
    """Return the pilot in the `pilot` or `aim` task's `artifact`, which cost `cpu_seconds`."""
    values = PILOT.read_result(artifact).model_dump()
    return Pilot.model_validate(values | {"cpu_seconds": cpu_seconds}, strict=False)
