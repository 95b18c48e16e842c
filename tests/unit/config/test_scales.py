"""The event counts of `run --events`, and studies without a background."""

import pytest

from hepmill.config.scales import choose_chunk_size
from hepmill.config.site import load_site
from hepmill.errors import InputError
from hepmill.workflow.loading import load_study


@pytest.mark.parametrize("event_count", [1, 200, 4001, 10_000, 9973, 1_000_000])
def test_chunk_size_covers_event_count(event_count):
    size = choose_chunk_size(event_count, 4000)
    chunk_count = -(-event_count // size)
    assert size <= 4000
    assert 0 <= size * chunk_count - event_count < chunk_count


@pytest.mark.parametrize("event_count", [150, 10_000])
def test_event_count_applies_to_every_sample(event_count):
    study = load_study("starter", scale="full", event_count=event_count)
    counts = [sample.chunk_count * sample.chunk_events for sample in study.samples.values()]
    assert counts == [event_count, event_count]


def test_event_count_keeps_inherited_points():
    scales = {"few": {"like": "laptop", "points": ["750_350"]}, "more": {"like": "few", "times": 2}}
    study = load_study("dihiggs-met", scale="more", event_count=10, changes={"scales": scales})
    assert study.point_names == ["750_350"]


def test_methods_without_background_rejected():
    changes = {"backgrounds": None, "scales": {"quick": {"events": {"zbb": None}}}}
    with pytest.raises(InputError, match=r"methods\.window: a significance needs a background"):
        load_study("starter", changes=changes)


def test_workers_override_local_pool(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text('scheduler = "local"\n[pools.cpu]\ncores = 8\n')
    assert load_site(str(path), workers=3).resolved_pools["cpu"].cores == 3


def test_workers_without_local_pool_rejected():
    with pytest.raises(InputError, match="--workers 3 applies to this machine"):
        load_site("slurm", workers=3)
