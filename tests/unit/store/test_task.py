from dataclasses import replace

from hepmill.store.task import Stage, Task, walk_graph

STAGE = Stage("step", 1, "module:function", "generate")


def test_key_ignores_labels_costs_and_function():
    moved_stage = replace(STAGE, function="other:function")
    assert Task(moved_stage, "b", "detail", cost_seconds=9).key == Task(STAGE, "a").key


def test_key_depends_on_every_hashed_field():
    base_task = Task(STAGE, "a")
    tasks = [
        base_task,
        Task(replace(STAGE, version=2), "a"),
        Task(STAGE, "a", parameters={"x": 1}),
        Task(STAGE, "a", parameters={"x": 1.0}),
        Task(STAGE, "a", cards={"x": "1"}),
        Task(STAGE, "a", cards={"x": "2"}),
        Task(STAGE, "a", commands={"x": ["1"]}),
        Task(STAGE, "a", versions={"x": "1"}),
        Task(STAGE, "a", inputs={"x": base_task}),
    ]
    assert len({task.key for task in tasks}) == len(tasks)


def test_walk_graph_lists_shared_input_once_and_first():
    root = Task(STAGE, "root")
    left = Task(STAGE, "left", inputs={"left": root})
    right = Task(STAGE, "right", inputs={"right": root})
    join = Task(STAGE, "join", inputs={"left": left, "right": right})
    assert walk_graph([join]) == [root, left, right, join]
    assert walk_graph([join], stop=lambda task: task is not join) == [left, right, join]
