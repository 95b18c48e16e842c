"""Grouping ready tasks into batches."""

import pytest

from hepmill.config.site import PoolConfig, Site
from hepmill.execution.batching import Batcher
from hepmill.execution.placement import Placement
from hepmill.store.task import Batching, Stage, Task

STAGE = Stage("train", 1, "module:function", "train")
GPU_SITE = Site(scheduler="slurm", pools={"cpu": PoolConfig(max_jobs=2), "gpu": PoolConfig(gpus=1)})


def create_group(task_count, **options):
    batching = Batching("module:batch_function", "dnn", 6)
    return [Task(STAGE, f"{index:03}", batching=batching, **options) for index in range(task_count)]


def release_batch_sizes(batcher, ready_tasks, is_idle=False):
    for task in ready_tasks:
        batcher.add_task(task)
    return [len(batch) for batch in batcher.release_batches(is_idle=is_idle)]


def test_gpu_batch_waits_for_group():
    tasks = create_group(18, can_use_gpu=True)
    batcher = Batcher(tasks, Placement(GPU_SITE))
    assert release_batch_sizes(batcher, tasks[:12]) == []
    assert release_batch_sizes(batcher, tasks[12:]) == [18]


def test_gpu_batch_released_incomplete_when_idle():
    tasks = create_group(18, can_use_gpu=True)
    batcher = Batcher(tasks, Placement(GPU_SITE))
    assert release_batch_sizes(batcher, tasks[:12]) == []
    assert release_batch_sizes(batcher, [], is_idle=True) == [12]


@pytest.mark.parametrize(("task_count", "expected"), [(6, [1] * 6), (48, [3, 3]), (500, [6])])
def test_cpu_batch_size_fills_all_slots(task_count, expected):
    tasks = create_group(task_count)
    assert release_batch_sizes(Batcher(tasks, Placement(GPU_SITE)), tasks[:6]) == expected
