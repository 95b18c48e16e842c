"""Group compatible ready tasks into batches, each of which runs as one task."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hepmill.execution.placement import Placement
from hepmill.store.task import Task

# A GPU process spends its first seconds on imports and compilation, whatever the batch's size.
MIN_GPU_BATCH_SIZE = 32
MAX_GPU_BATCH_SIZE = 128


def split_evenly(tasks: Sequence[Task], max_size: int) -> list[Sequence[Task]]:
    """Split `tasks` into the fewest slices of at most `max_size`, all but the last of one size."""
    if not tasks:
        return []
    slice_count = math.ceil(len(tasks) / max_size)
    size = math.ceil(len(tasks) / slice_count)
    return [tasks[start : start + size] for start in range(0, len(tasks), size)]


class _QueueKey(NamedTuple):
    group: str
    uses_gpu: bool


class Batcher:
    """Collects `tasks` as they become ready. GPU tasks wait for a full batch; CPU tasks do not."""

    def __init__(self, tasks: Sequence[Task], placement: Placement) -> None:
        self._placement = placement
        self._group_sizes = Counter(task.batching.group for task in tasks if task.batching)
        self._unready_counts = self._group_sizes.copy()
        self._queues: dict[_QueueKey, list[Task]] = defaultdict(list)

    def add_task(self, task: Task) -> None:
        """Queue `task`, which is ready and can be batched."""
        assert task.batching
        self._unready_counts[task.batching.group] -= 1
        self._queues[_QueueKey(task.batching.group, self._placement.uses_gpu(task))].append(task)

    def release_batches(self, *, is_idle: bool) -> Iterator[Sequence[Task]]:
        """Yield the batches that are due. `is_idle` means that no other task can become ready."""
        for key, tasks in list(self._queues.items()):
            batch_size = self._compute_batch_size(key, tasks[0])
            can_grow = self._unready_counts[key.group] and not is_idle
            if key.uses_gpu and len(tasks) < batch_size and can_grow:
                continue
            del self._queues[key]
            # Tasks with adjacent labels read the same files.
            yield from split_evenly(sorted(tasks, key=lambda task: task.label), batch_size)

    def _compute_batch_size(self, key: _QueueKey, task: Task) -> int:
        """Divide the group among the pool's GPUs or slots, within the device's limits."""
        assert task.batching
        pool = self._placement.pools[self._placement.get_pool_name(task)]
        device_count = (pool.gpus or pool.slot_count) * pool.max_jobs
        batch_size = math.ceil(self._group_sizes[key.group] / device_count)
        if key.uses_gpu:
            return min(max(batch_size, MIN_GPU_BATCH_SIZE), MAX_GPU_BATCH_SIZE)
        return min(batch_size, task.batching.max_cpu_size)
