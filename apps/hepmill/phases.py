"""The execution order of stages, and of the phases that group them."""

from collections.abc import Iterable

# The values of `--until`, and the keys of a site's `[stages]`.
PHASES = ("generate", "simulate", "features", "train", "infer", "report")
# The names in `contracts.stages.STAGES`, for commands that must start without importing it.
STAGE_NAMES = (
    *("nlo_compile", "nlo_survey", "nlo_refine", "nlo_generate"),
    *("collier", "output", "gridpack", "gridrun"),
    *("compile", "survey", "refine", "generate", "split"),
    *("madspin", "decay", "edit"),
    *("pilot", "aim", "simulate", "pythia", "detect"),
    *("select", "collect", "train", "score", "infer", "report"),
)


def sort_stage_names(names: Iterable[str]) -> list[str]:
    """Return `names` in execution order. Those that are not in `STAGE_NAMES` come first."""
    indices = {name: index for index, name in enumerate(STAGE_NAMES)}
    return sorted(names, key=lambda name: indices.get(name, 0))
