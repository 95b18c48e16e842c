"""The tasks of the fast LO generator: compile and integrate once, then generate each chunk."""

import functools

from hepmill.config.samples import Sample
from hepmill.config.scan import SIGNAL
from hepmill.contracts.base import StageSpec
from hepmill.contracts.generation import (
    COMPILE,
    GENERATE,
    REFINE,
    SURVEY,
    CompileInputs,
    CompileParameters,
    GenerateInputs,
    GenerateParameters,
    IntegrationParameters,
    RefineInputs,
    SurveyInputs,
)
from hepmill.errors import InputError
from hepmill.generation.base import (
    PartonChunk,
)
from hepmill.generation.fast_lo.cards import (
    BUILD_COMMANDS,
    MADEVENT_COMMANDS,
    OUTPUT_COMMANDS,
    build_process_cards,
    build_settings_cards,
)
from hepmill.generation.fast_lo.limitations import find_limitation
from hepmill.generation.process_base import ProcessGenerator
from hepmill.store.seeds import derive_seed
from hepmill.store.task import Task
from hepmill.toolchain.sources import parse_version

# A background is integrated in shards. The points of a scan keep the workers busy without them.
BACKGROUND_SHARD_COUNT = 8
MIN_VERSION_WITH_COMPILER_FLAGS = (2, 9)


class FastLOGenerator(ProcessGenerator):
    """Generates a tree-level MadGraph process from integration grids that all chunks share."""

    name = "fast"

    @staticmethod
    def accepts_sample(sample: Sample) -> bool:
        """Return whether `sample` has a MadGraph process."""
        return sample.madgraph_input is not None

    @staticmethod
    def validate_cards(sample: Sample) -> None:
        """Raise an InputError if `sample` needs a feature that this generator lacks."""
        assert sample.madgraph_input
        if limitation := find_limitation(sample.madgraph_input):
            raise InputError(
                f"{limitation.location}: {limitation.reason}, which the fast generator does not "
                f"support. {limitation.hint}"
            )

    def _plan_chunk(self, event_count: int, seed: int, detail: str) -> PartonChunk:
        parameters = GenerateParameters(
            event_count=event_count,
            seed=seed,
            keep_large_weights=self._study.settings.fast_path.weighted_events,
        )
        task = GENERATE.create_task(
            self._sample.name,
            parameters,
            self._chunk_inputs,
            detail=detail,
            cost_seconds=1 + event_count * (0.0004 if self._sample.is_signal else 0.012),
            commands=MADEVENT_COMMANDS,
        )
        return PartonChunk(task, event_count)

    @functools.cached_property
    def _chunk_inputs(self) -> dict[str, Task]:
        """The build and the grids. They do not depend on the study's seed, so seeds share them."""
        build = self._plan_build()
        surveys = self._plan_shards(SURVEY, SurveyInputs.link_tasks(build=build))
        grids = self._plan_shards(REFINE, RefineInputs.link_tasks(build=build, surveys=surveys))
        return GenerateInputs.link_tasks(build=build, grids=grids)

    def _plan_shards(self, stage: StageSpec, inputs: dict[str, Task]) -> list[Task]:
        is_signal = self._sample.is_signal
        shard_count = 1 if is_signal else BACKGROUND_SHARD_COUNT
        seed = derive_seed(0, "", stage.name)
        return [
            stage.create_task(
                self._sample.name,
                IntegrationParameters(shard_index=index, shard_count=shard_count, seed=seed),
                inputs,
                detail=f"{index + 1}/{shard_count}" if shard_count > 1 else "",
                cost_seconds=2 if is_signal else 12,
                commands=MADEVENT_COMMANDS,
            )
            for index in range(shard_count)
        ]

    def _plan_build(self) -> Task:
        """Return the task that has the executables. All points of a scan start from one base."""
        if not self._sample.is_signal:
            return self._plan_full_build(is_base=False)
        parameters = CompileParameters(
            is_base=False, reports_matched_jets=self._madgraph_input.may_match_jets
        )
        return COMPILE.create_task(
            self._sample.name,
            parameters,
            CompileInputs.link_tasks(base=self._plan_full_build(is_base=True)),
            cost_seconds=5 + self._madgraph_input.width_cost_seconds,
            cards=self._build_settings_cards(is_base=False),
            commands=BUILD_COMMANDS,
        )

    def _plan_full_build(self, *, is_base: bool) -> Task:
        process_card = self._madgraph_input.process_card
        parameters = CompileParameters(
            model_name=process_card.model.name,
            is_base=is_base,
            reports_matched_jets=not is_base and self._madgraph_input.may_match_jets,
        )
        return COMPILE.create_task(
            SIGNAL if is_base else self._sample.name,
            parameters,
            cost_seconds=20 if is_base else 100 + self._madgraph_input.width_cost_seconds,
            cards=build_process_cards(process_card) | self._build_settings_cards(is_base=is_base),
            commands=OUTPUT_COMMANDS | BUILD_COMMANDS,
            versions=self._toolchain.generator_versions,
        )

    def _build_settings_cards(self, *, is_base: bool) -> dict[str, str]:
        settings = self._study.settings
        version = parse_version(self._toolchain.madgraph.version)
        accepts_flags = version >= MIN_VERSION_WITH_COMPILER_FLAGS
        return build_settings_cards(
            self._madgraph_input,
            settings.collider.beams,
            use_compiler_flags=settings.fast_path.compiler_flags and accepts_flags,
            is_base=is_base,
        )
