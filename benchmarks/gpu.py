"""Time training and scoring, and print the manual's tables of GPU performance.

Set KERAS_BACKEND to choose the Keras back end. Times include the start of each process.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.gpu_tasks import (
    BACKGROUNDS,
    SPLITS,
    SampleSize,
    SubprocessRunner,
    plan_scoring,
    plan_training,
    read_published_sizes,
    write_synthetic_sample,
)
from hepmill.store.filenames import SCORES_FILE
from hepmill.store.store import Store
from hepmill.store.task import Task

SCALED_POINT = "750_350"


class Measurement(NamedTuple):
    """One row of the printed table."""

    title: str
    result: str


class TrainingBenchmark:
    """The measurements selected by the command-line `options`, made in `work_directory`."""

    def __init__(self, options: argparse.Namespace, work_directory: Path) -> None:
        self.options = options
        self.work_directory = work_directory
        self.features_directory = options.features or self._write_samples(read_published_sizes())

    def measure_networks(self) -> Iterator[Measurement]:
        """Train and score all of the study's networks, each as one batch."""
        runner = self._create_runner()
        samples = runner.publish_samples(self.features_directory)
        tasks = plan_training(samples, "dnn", self.options.seed)
        seconds = runner.run_tasks(tasks)
        summary = summarise_training(runner, tasks)
        yield Measurement(f"{len(tasks)} networks in one batch", f"{seconds:.1f} s; {summary}")
        score_tasks = plan_scoring(samples, tasks)
        yield Measurement(
            f"scoring {len(score_tasks)} points in one batch",
            f"{runner.run_tasks(score_tasks):.1f} s",
        )
        if self.options.release:
            yield from self._compare_with_release(runner, tasks, seconds)
        if self.options.device == "gpu":
            yield from self._compare_stacks(runner, tasks, score_tasks[0])

    def measure_memory(self) -> Iterator[Measurement]:
        """Train and score one point's networks for each number of rows."""
        for row_count in self.options.rows:
            runner = self._create_runner()
            samples = runner.publish_samples(self._write_scaled_samples(row_count))
            tasks = plan_training(samples, "dnn")
            seconds = runner.run_tasks(tasks)
            yield Measurement(
                f"{len(tasks)} networks, {row_count:,} rows",
                f"{seconds:.1f} s; {summarise_training(runner, tasks)}",
            )
            score_tasks = plan_scoring(samples, tasks)
            seconds = runner.run_tasks(score_tasks)
            memory_mb = runner.read_peak_memory_mb(score_tasks)
            yield Measurement("their scores", f"{seconds:.1f} s; {memory_mb:.0f} MB")

    def measure_trees(self) -> Iterator[Measurement]:
        """Tune and score one point's trees for each number of rows, on the device and the CPU."""
        for row_count in self.options.rows:
            features_directory = self._write_scaled_samples(row_count)
            for device in dict.fromkeys([self.options.device, "cpu"]):
                runner = self._create_runner(device)
                samples = runner.publish_samples(features_directory)
                tasks = plan_training(samples, "xgboost")
                if device == "gpu":
                    seconds = runner.run_tasks(tasks)
                else:
                    seconds = run_separately(runner, tasks, self.options.workers)
                scoring_seconds = runner.run_tasks(plan_scoring(samples, tasks))
                yield Measurement(
                    f"XGBoost, {row_count:,} rows, {device}",
                    f"{seconds / len(tasks):.1f} s a search; {scoring_seconds:.1f} s to score; "
                    + summarise_training(runner, tasks),
                )

    def _write_samples(self, sizes: Mapping[str, SampleSize]) -> Path:
        directory = Path(tempfile.mkdtemp(dir=self.work_directory))
        for seed, (name, size) in enumerate(sizes.items(), 1):
            write_synthetic_sample(directory / f"{name}.h5", seed, size)
        return directory

    def _write_scaled_samples(self, row_count: int) -> Path:
        """Write one point and the backgrounds in the published proportions, `row_count` in all."""
        published_sizes = read_published_sizes()
        sizes = {name: published_sizes[name] for name in (SCALED_POINT, *BACKGROUNDS)}
        factor = row_count / sum(size.row_count for size in sizes.values())
        return self._write_samples({name: size.scale_rows(factor) for name, size in sizes.items()})

    def _create_runner(
        self, device: str | None = None, release_directory: Path | None = None
    ) -> SubprocessRunner:
        store = Store(Path(tempfile.mkdtemp(dir=self.work_directory)))
        return SubprocessRunner(store, device or self.options.device, release_directory)

    def _compare_with_release(
        self, runner: SubprocessRunner, tasks: Sequence[Task], batch_seconds: float
    ) -> Iterator[Measurement]:
        """Run `tasks` with 0.4.0: a subset in one process at a time, then all in parallel."""
        release = self._create_runner(release_directory=self.options.release.resolve())
        release.publish_samples(self.features_directory)
        for worker_count, stride in ((1, self.options.stride), (self.options.workers, 1)):
            timed_tasks = tasks[stride // 2 :: stride]
            for task in timed_tasks:
                release.store.discard_artifact(task.key)
            start_time = time.monotonic()
            run_separately(release, timed_tasks, worker_count)
            total_seconds = (time.monotonic() - start_time) * len(tasks) / len(timed_tasks)
            yield Measurement(
                f"the release, {worker_count} at a time, from {len(timed_tasks)} networks",
                f"{total_seconds:.0f} s, or {total_seconds / batch_seconds:.1f} times; "
                + summarise_training(release, timed_tasks),
            )
        yield Measurement("AUC − the release's", compare_aucs(runner, release, tasks))

    def _compare_stacks(
        self, runner: SubprocessRunner, tasks: Sequence[Task], score_task: Task
    ) -> Iterator[Measurement]:
        """Train the first point's networks again, and compare the scores of its `score_task`."""
        point_tasks = tasks[: len(SPLITS)]
        batches = {"the same batch again": tasks, "a batch of one point": point_tasks}
        for title, batch in batches.items():
            repeat = self._create_runner()
            repeat.publish_samples(self.features_directory)
            seconds = repeat.run_tasks(batch)
            repeat.run_tasks([score_task])
            differences = read_logits(runner, score_task) - read_logits(repeat, score_task)
            yield Measurement(
                title,
                f"{seconds:.1f} s; logits differ by {np.std(differences):.2g} (RMS); "
                f"AUC {compare_aucs(repeat, runner, point_tasks)}",
            )


def run_separately(runner: SubprocessRunner, tasks: Sequence[Task], worker_count: int) -> float:
    """Run each of `tasks` in a process, `worker_count` at a time; return their total seconds."""
    with ThreadPoolExecutor(worker_count) as executor:
        return sum(executor.map(runner.run_tasks, [[task] for task in tasks]))


def read_logits(runner: SubprocessRunner, score_task: Task) -> np.ndarray:
    """Return the out-of-fold scores that `runner` computed in `score_task`."""
    return np.load(runner.store.get_artifact(score_task.key).directory / SCORES_FILE)["raw"]


def read_aucs(runner: SubprocessRunner, tasks: Sequence[Task]) -> np.ndarray:
    """Return the test AUC of each of the training `tasks` of `runner`."""
    return np.array([result.test_scores.auc for result in runner.read_results(tasks)])


def compare_aucs(
    runner: SubprocessRunner, reference: SubprocessRunner, tasks: Sequence[Task]
) -> str:
    """Return the mean and range, over `tasks`, of the AUC of `runner` minus that of `reference`."""
    differences = read_aucs(runner, tasks) - read_aucs(reference, tasks)
    return f"{differences.mean():+.4f} ({differences.min():+.4f} to {differences.max():+.4f})"


def summarise_training(runner: SubprocessRunner, tasks: Sequence[Task]) -> str:
    """Return the mean AUC, size and length of the training `tasks` of `runner`, and its memory."""
    results = runner.read_results(tasks)
    step_counts = [result.learning_curve.steps[-1] for result in results]
    return (
        f"AUC {read_aucs(runner, tasks).mean():.4f}, "
        f"{np.mean([result.example_count for result in results]):,.0f} examples, "
        f"{np.mean(step_counts):.0f} {results[0].learning_curve.unit.lower()}, "
        f"{runner.read_peak_memory_mb(tasks):.0f} MB, "
        f"on the {' and '.join({result.device for result in results})}"
    )


PARTS = {
    "networks": TrainingBenchmark.measure_networks,
    "memory": TrainingBenchmark.measure_memory,
    "trees": TrainingBenchmark.measure_trees,
}


def main() -> None:
    """Run the parts named on the command line, and print one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=list(PARTS))
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--features", type=Path, help="a run's feature files [synthetic ones]")
    parser.add_argument("--release", type=Path, help="a checkout of 0.4.0, to compare with")
    parser.add_argument("--stride", type=int, default=11, help="of the release's timed networks")
    parser.add_argument("--workers", type=int, default=12, help="parallel baseline processes")
    parser.add_argument("--rows", type=int, nargs="+", default=[600_000, 10**7])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = TrainingBenchmark(options, Path(directory))
        print("| Measurement | Result |\n| --- | --- |")
        for part in options.parts:
            for measurement in PARTS[part](benchmark):
                print(f"| {measurement.title} | {measurement.result} |", flush=True)


if __name__ == "__main__":
    main()
