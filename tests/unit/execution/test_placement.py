"""The pool, the device and the environments of a task."""

import pytest

from hepmill.config.schema import DenseNetworkMethod, XGBoostMethod
from hepmill.config.site import PoolConfig, Site
from hepmill.contracts.events import COLLECT
from hepmill.contracts.training import TRAIN
from hepmill.execution.placement import Placement
from hepmill.learn.backends.registry import get_backend
from hepmill.planning.gpu_costs import GpuCostModel
from hepmill.store.task import Task

POOLS = {"cpu": PoolConfig(max_jobs=2), "gpu": PoolConfig(gpus=1)}
LARGE_NETWORK = DenseNetworkMethod(kind="dnn", features=["x"], layers=[500, 500, 250, 100, 50])
SMALL_NETWORK = DenseNetworkMethod(kind="dnn", features=["x"])
TREES = XGBoostMethod(kind="xgboost", features=["x"])


def publish_sample(store, name, row_count):
    task = Task(COLLECT, name, parameters={"name": name})
    result = {"rows": row_count, "effective_events": row_count}
    store.publish_artifact(store.create_attempt(task.key), {"key": task.key, "result": result})
    return task


@pytest.mark.parametrize(
    ("method", "task_count", "row_count", "device", "expected_pool"),
    [
        (LARGE_NETWORK, 84, 20_000, "auto", "gpu"),
        (SMALL_NETWORK, 5, 20_000, "auto", "cpu"),
        (SMALL_NETWORK, 5, 20_000, "gpu", "gpu"),
        (TREES, 84, 20_000, "auto", "cpu"),
        (TREES, 5, 500_000, "auto", "gpu"),
    ],
)
def test_choose_device_auto_selects_gpu_for_large_work(
    store, method, task_count, row_count, device, expected_pool
):
    parameters = get_backend(method.kind).select_parameters(method)
    task = Task(
        TRAIN,
        "signal",
        can_use_gpu=True,
        estimate_gpu_saving=GpuCostModel(parameters, 17, task_count).estimate_training_saving,
        inputs={
            f"sample-{index}": publish_sample(store, str(index), row_count) for index in (0, 1)
        },
    )
    placement = Placement(Site(scheduler="slurm", pools=POOLS, device=device))
    placed_task = placement.choose_device(task, store)
    assert placement.get_pool_name(placed_task) == expected_pool
    assert placed_task.key == task.key
    assert expected_pool in placement.select_pools([task])


def test_build_runtime_jax_environment_only_for_networks():
    placement = Placement(Site(scheduler="slurm", keras_backend="jax"))
    network_runtime = placement.build_runtime(Task(TRAIN, "signal", uses_keras=True))
    (environment,) = network_runtime.environments
    assert environment.variables == {"KERAS_BACKEND": "jax"}
    assert not placement.build_runtime(Task(TRAIN, "signal")).environments
