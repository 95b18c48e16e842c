"""Ownership and atomic replacement of files outside the store."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest

from hepmill.errors import InputError
from hepmill.store.output_directory import (
    OutputDirectory,
    finish_pending,
    supersede_all,
    write_output_file,
)
from hepmill.store.output_record import RECORD_FILE

OLD = {"marker": "old", "a/shared": "old", "b/stale": "old"}
NEW = {"marker": "new", "a/shared": "new", "c/added": "new"}
WRITER = """
import os, sys
from pathlib import Path
from hepmill.store.output_directory import OutputDirectory, supersede_all

directory, text, remaining, repetitions = Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:])

def exit_at_operation(event, arguments):
    global remaining
    remaining -= event in ("os.rename", "os.remove")
    if remaining == 0:
        os._exit(9)

sys.addaudithook(exit_at_operation)
output = OutputDirectory(directory, "run", supersedes=supersede_all, marker="marker")
for _ in range(repetitions):
    with output.stage_files() as staging:
        for name in ("marker", "a/shared", "c/added"):
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)
"""


def open_output(directory, group="run", **options):
    return OutputDirectory(directory, group, supersedes=supersede_all, marker="marker", **options)


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def publish_files(directory, files, **options):
    with open_output(directory, **options).stage_files() as staging:
        write_files(staging, files)


def read_visible_files(directory):
    names = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {str(name): (directory / name).read_text() for name in names if str(name)[0] != "."}


def start_writer(directory, text, exit_at=-1, repetitions=1):
    arguments = map(str, (directory, text, exit_at, repetitions))
    return subprocess.Popen([sys.executable, "-c", WRITER, *arguments])


def test_stage_replaces_recorded_files_and_keeps_others(tmp_path):
    publish_files(tmp_path, OLD)
    write_files(tmp_path, {"a/notes": "mine"})
    publish_files(tmp_path, NEW)
    assert read_visible_files(tmp_path) == NEW | {"a/notes": "mine"}
    assert {path.name for path in tmp_path.iterdir()} == {"marker", "a", "c", RECORD_FILE}


@pytest.mark.parametrize("name", ["marker", "a/shared", "b/stale", "c/added"])
def test_edited_or_unrecorded_file_requires_force(tmp_path, name):
    publish_files(tmp_path, OLD)
    status = (tmp_path / "marker").stat()
    write_files(tmp_path, {name: "edited"})
    os.utime(tmp_path / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(InputError, match=rf"(?s){name}: .*--force"):
        open_output(tmp_path).check_writable(NEW)
    with pytest.raises(InputError, match=name):
        publish_files(tmp_path, NEW)
    assert read_visible_files(tmp_path) == OLD | {name: "edited"}
    publish_files(tmp_path, NEW, force=True)
    assert read_visible_files(tmp_path) == NEW


def test_file_created_after_check_is_kept(tmp_path):
    def write_during_block():
        with write_output_file(tmp_path / "a.h5", "convert") as temporary:
            temporary.write_text("new")
            (tmp_path / "a.h5").write_text("mine")

    with pytest.raises(InputError, match="already exists"):
        write_during_block()
    assert read_visible_files(tmp_path) == {"a.h5": "mine"}


def test_other_group_neither_replaces_nor_deletes(tmp_path):
    publish_files(tmp_path, OLD)
    publish_files(tmp_path, {"table": "x"}, group="export")
    with pytest.raises(InputError, match="a/shared"):
        publish_files(tmp_path, {"a/shared": "x"}, group="export")
    assert read_visible_files(tmp_path) == OLD | {"table": "x"}


@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
def test_ownership_survives_copy_and_move(tmp_path, transfer):
    publish_files(tmp_path / "first", OLD)
    transfer(tmp_path / "first", tmp_path / "second", copy_function=shutil.copy)
    publish_files(tmp_path / "second", NEW)
    assert read_visible_files(tmp_path / "second") == NEW


@pytest.mark.parametrize("record", ["", "[1]", '{"format": 1, "files": {"marker": 3}}'])
def test_corrupt_record_requires_force(tmp_path, record):
    publish_files(tmp_path, OLD)
    (tmp_path / RECORD_FILE).write_text(record)
    with pytest.raises(InputError, match="--force"):
        publish_files(tmp_path, NEW)


@pytest.mark.parametrize("target_exists", [True, False])
def test_force_replaces_symlink_not_target(tmp_path, target_exists):
    write_files(tmp_path, {"target": "mine"} if target_exists else {})
    (tmp_path / "marker").symlink_to("target")
    with pytest.raises(InputError, match="--force"):
        publish_files(tmp_path, {"marker": "new"})
    publish_files(tmp_path, {"marker": "new"}, force=True)
    expected = {"marker": "new"} | ({"target": "mine"} if target_exists else {})
    assert read_visible_files(tmp_path) == expected


def test_symlinked_subdirectory_is_written_through(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a").symlink_to(tmp_path / "disk")
    for files in (OLD, NEW):
        publish_files(tmp_path / "out", files)
    assert read_visible_files(tmp_path / "disk") == {"shared": "new"}


@pytest.mark.parametrize("name", ["input", "link", "directory", "input/below"])
def test_force_never_replaces_input_or_directory(tmp_path, name):
    write_files(tmp_path, {"input": "mine", "directory/file": "mine"})
    (tmp_path / "link").symlink_to("input")
    with pytest.raises(InputError, match="another output path"):
        publish_files(tmp_path, {name: "new"}, force=True, inputs=[tmp_path / "link"])
    assert set(read_visible_files(tmp_path).values()) == {"mine"}


def test_changed_source_aborts_stage(tmp_path):
    def edit_during_block():
        with open_output(tmp_path / "out").stage_files(sources=[tmp_path / "source"]) as staging:
            write_files(staging, NEW)
            write_files(tmp_path, {"source": "edited"})

    write_files(tmp_path, {"source": "first"})
    with pytest.raises(InputError, match="changed while it was read"):
        edit_during_block()
    assert not (tmp_path / "out").exists()


def test_kill_at_every_operation_never_mixes_and_recovers(tmp_path):
    recovered_states = []
    for exit_at in itertools.count(1):
        publish_files(directory := tmp_path / str(exit_at), OLD)
        exit_status = start_writer(directory, "new", exit_at).wait()
        files = read_visible_files(directory)
        assert len(set(files.values())) <= 1
        assert "marker" not in files or files in (OLD, NEW)
        finish_pending(directory)
        recovered_states.append(read_visible_files(directory))
        publish_files(directory, OLD)
        assert {path.name for path in directory.glob(".hepmill-*")} == {RECORD_FILE}
        if exit_status == 0:
            break
    assert recovered_states[0] == OLD
    assert recovered_states[1:] == [NEW] * (len(recovered_states) - 1)
    assert len(recovered_states) > 8


def test_recovery_keeps_file_edited_after_kill(tmp_path):
    publish_files(tmp_path, OLD)
    assert start_writer(tmp_path, "new", exit_at=3).wait() == 9
    write_files(tmp_path, {"a/shared": "mine"})
    with pytest.raises(InputError, match="a/shared: has changed"):
        publish_files(tmp_path, OLD)
    assert read_visible_files(tmp_path)["a/shared"] == "mine"


def test_concurrent_writers_leave_one_complete_set(tmp_path):
    writers = [start_writer(tmp_path, text, repetitions=30) for text in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    files = read_visible_files(tmp_path)
    assert files.keys() == NEW.keys()
    assert len(set(files.values())) == 1
