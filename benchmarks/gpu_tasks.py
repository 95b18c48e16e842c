"""The training tasks of `dihiggs-met`, run by the real task runner but without a coordinator.

This needs only the training libraries, so it also runs in a GPU vendor's Python 3.12.
"""

import os
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from hepmill.config.schema import AnyMethod
from hepmill.contracts.training import (
    SCORE,
    SCORE_BATCH_FUNCTION,
    TRAIN,
    TRAIN_BATCH_FUNCTION,
    ScoreInputs,
    ScoreParameters,
    TrainInputs,
    TrainResult,
)
from hepmill.execution.batch_runner import create_batch_task
from hepmill.execution.task_file import TaskFile, TaskRuntime
from hepmill.formats.features import write_features
from hepmill.learn.backends.registry import get_backend
from hepmill.learn.folds import PAPER_SPLIT, list_cross_validation_splits
from hepmill.store.atomic import read_json
from hepmill.store.filenames import FEATURES_FILE, LOG_FILE, TASK_FILE
from hepmill.store.seeds import derive_seed
from hepmill.store.store import Store
from hepmill.store.task import Batching, Task
from hepmill.toolchain.environment import build_task_variables
from tests.helpers.training_tasks import SAMPLE_STAGE, create_train_parameters

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
STUDY_DIRECTORY = REPOSITORY_ROOT / "studies" / "dihiggs-met"
STUDY = tomllib.loads((STUDY_DIRECTORY / "study.toml").read_text(encoding="utf-8"))
BACKGROUNDS = list(STUDY["backgrounds"])
FEATURE_NAMES = list(
    dict.fromkeys([*STUDY["methods"]["dnn"]["features"], *STUDY["methods"]["xgboost"]["features"]])
)
SPLITS = [*list_cross_validation_splits(5), PAPER_SPLIT]  # the models of one point
RELEASE_TRAIN_FUNCTION = "hepmill.learn.stage:train"  # in 0.4.0
BLOCK_ROWS = 500_000
GPU_THREAD_COUNT = 8


@dataclass(frozen=True)
class SampleSize:
    """The statistics of one sample's feature file."""

    row_count: float
    effective_events: float
    selected_fb: float

    def scale_rows(self, factor: float) -> Self:
        """Return the size with `factor` times as many simulated events."""
        return type(self)(factor * self.row_count, factor * self.effective_events, self.selected_fb)


def load_parameters(method_name: str) -> Any:
    """Return the back end's parameters for the study's method `method_name`."""
    method = pydantic.TypeAdapter(AnyMethod).validate_python(STUDY["methods"][method_name])
    return get_backend(method.kind).select_parameters(method)


def read_published_sizes() -> dict[str, SampleSize]:
    """Return the size of each sample in the study's published results."""
    samples = read_json(STUDY_DIRECTORY / "published" / "results.json")["samples"]
    return {
        name: SampleSize(sample["rows"], sample["effective_events"], sample["selected_fb"])
        for name, sample in samples.items()
    }


def write_synthetic_sample(path: Path, seed: int, size: SampleSize) -> None:
    """Write to `path` a sample of `size`, drawn with `seed`, whose features are not physical.

    A signal peaks in three nonlinear functions of Gaussian variables.
    """
    rng = np.random.default_rng(seed)
    row_count = int(size.row_count)
    width = len(FEATURE_NAMES)
    mixing = np.eye(width) + np.random.default_rng(0).normal(0, 0.15, (width, width))
    means = rng.normal(0, 0.2, width)
    log_weight_sigma = np.log(row_count / size.effective_events) ** 0.5
    with write_features(path) as writer:
        for start in range(0, row_count, BLOCK_ROWS):
            block_row_count = min(BLOCK_ROWS, row_count - start)
            latent = rng.normal(means, 1, (block_row_count, width))
            if path.stem not in BACKGROUNDS:
                is_resolved = rng.random((block_row_count, 3)) < 0.75
                noise = rng.normal(0, 0.25, (block_row_count, 3))
                peaks = np.sin(1.5 * latent[:, 3:6]) * latent[:, 6:9] + noise
                latent[:, :3] = np.where(is_resolved, peaks, latent[:, :3])
            values = latent @ mixing
            values[:, ::2] = 100 * np.exp(0.5 * values[:, ::2])
            weights = rng.lognormal(-(log_weight_sigma**2) / 2, log_weight_sigma, block_row_count)
            columns = dict(zip(FEATURE_NAMES, values.T.astype(np.float32), strict=True))
            columns["weight"] = weights * size.selected_fb / row_count
            columns["event_id"] = start + np.arange(block_row_count)
            writer.append_rows(columns)
        writer.write_metadata({}, [], {})


@dataclass(frozen=True)
class SubprocessRunner:
    """Runs tasks in `store` on `device`; with `release_directory`, by that checkout of 0.4.0."""

    store: Store
    device: str
    release_directory: Path | None = None

    def publish_samples(self, directory: Path) -> dict[str, Task]:
        """Publish the feature files in `directory`, and return their tasks by sample name."""
        samples = {}
        for path in sorted(directory.glob("*.h5")):
            task = Task(SAMPLE_STAGE, path.stem, parameters={"path": str(path)})
            staging_directory = self.store.create_attempt(task.key)
            shutil.copyfile(path, staging_directory / FEATURES_FILE)
            self.store.publish_artifact(staging_directory, {"key": task.key, "result": {}})
            samples[path.stem] = task
        return samples

    def run_tasks(self, tasks: Sequence[Task]) -> float:
        """Run one of `tasks`, or several as a batch, in a new process; return its wall seconds."""
        task = create_batch_task(tasks, embed_members=False) if len(tasks) > 1 else tasks[0]
        if self.release_directory:  # the function's name is not in the key
            task = replace(task, stage=replace(task.stage, function=RELEASE_TRAIN_FUNCTION))
        attempt_directory = self.store.create_attempt(task.key)
        thread_count = GPU_THREAD_COUNT if self.device == "gpu" else 1
        runtime = TaskRuntime(device=self.device, thread_count=thread_count)
        task_file_path = attempt_directory / TASK_FILE
        TaskFile.from_task(task, runtime).write(task_file_path)
        command = [sys.executable, "-u", "-m", "hepmill.workflow.worker", task_file_path]
        with (attempt_directory / LOG_FILE).open("w+") as log:
            start_time = time.monotonic()
            subprocess.run(command, env=self._build_variables(), stdout=log, stderr=log)
            wall_seconds = time.monotonic() - start_time
            if not all(self.store.get_artifact(member.key).is_intact() for member in tasks):
                log.seek(0)
                raise RuntimeError(f"{task.label} failed:\n{log.read()[-5000:]}")
        return wall_seconds

    def read_results(self, tasks: Sequence[Task]) -> list[TrainResult]:
        """Return the results of the finished training `tasks`."""
        return [TRAIN.read_result(self.store.get_artifact(task.key)) for task in tasks]

    def read_peak_memory_mb(self, tasks: Sequence[Task]) -> float:
        """Return the largest peak memory of the finished `tasks`."""
        return max(self.store.get_artifact(task.key).manifest["peak_memory_mb"] for task in tasks)

    def _build_variables(self) -> dict[str, str]:
        source_directory = (self.release_directory or REPOSITORY_ROOT) / "apps"
        gpu_ids = os.environ.get("CUDA_VISIBLE_DEVICES", "0") if self.device == "gpu" else ""
        return {
            **os.environ,
            **build_task_variables(self.store.root),
            "PYTHONPATH": f"{source_directory}:{os.environ.get('PYTHONPATH', '')}".rstrip(":"),
            "CUDA_VISIBLE_DEVICES": gpu_ids,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        }


def _list_point_samples(samples: Mapping[str, Task], point_name: str) -> list[Task]:
    return [samples[name] for name in (point_name, *BACKGROUNDS)]


def plan_training(samples: Mapping[str, Task], method_name: str, seed: int = 1) -> list[Task]:
    """Return the tasks of `SPLITS` for each point of `samples`, with `method_name` and `seed`."""
    classifier = load_parameters(method_name)
    batching = Batching(TRAIN_BATCH_FUNCTION, method_name)
    fold_seed = derive_seed(seed, "", "folds")
    tasks = []
    for point_name in samples:
        if point_name in BACKGROUNDS:
            continue
        inputs = TrainInputs.link_tasks(samples=_list_point_samples(samples, point_name))
        for model_index, split in enumerate(SPLITS):
            model_seed = derive_seed(seed, point_name, "train", model_index)
            parameters = create_train_parameters(classifier, split, fold_seed, model_seed)
            tasks.append(TRAIN.create_task(point_name, parameters, inputs, batching=batching))
    return tasks


def plan_scoring(samples: Mapping[str, Task], training_tasks: Sequence[Task]) -> list[Task]:
    """Return each point's task that scores `samples` with its models among `training_tasks`."""
    parameters = ScoreParameters(point={}, region_columns=[])
    batching = Batching(SCORE_BATCH_FUNCTION, "")
    tasks = []
    for start in range(0, len(training_tasks), len(SPLITS)):
        *fold_models, split_model = training_tasks[start : start + len(SPLITS)]
        inputs = ScoreInputs.link_tasks(
            samples=_list_point_samples(samples, split_model.sample),
            fold_models=fold_models,
            split_model=split_model,
        )
        tasks.append(SCORE.create_task(split_model.sample, parameters, inputs, batching=batching))
    return tasks
