"""Scales: the signal points and the number of events per sample that a run simulates."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from hepmill.config import schema
from hepmill.config.scan import SIGNAL
from hepmill.errors import InputError, require_known

MAX_EVENT_COUNT = 10**10


@dataclass(frozen=True)
class ResolvedScale:
    """A scale with its `like` and `times` keys applied."""

    point_names: list[str]
    event_counts: dict[str, float]  # by background, by point, or `SIGNAL` for all other points

    def get_event_count(self, sample_name: str) -> float | None:
        """Return the number of parton-level events to generate for `sample_name`."""
        return self.event_counts.get(sample_name, self.event_counts.get(SIGNAL))


def choose_chunk_size(event_count: int, max_size: int) -> int:
    """Return a size, at most `max_size`, of equal chunks that hold `event_count` events.

    If no suitable size divides `event_count`, it is exceeded by less than one event per chunk.
    """
    even_size = math.ceil(event_count / math.ceil(event_count / max_size))
    sizes = range(even_size, even_size // 2, -1)
    return next((size for size in sizes if not event_count % size), even_size)


def apply_event_count(
    settings: schema.StudyConfig, scale: str, event_count: int
) -> schema.StudyConfig:
    """Return `settings` in which `scale` has `event_count` events for every generated sample."""
    if not 1 <= event_count <= MAX_EVENT_COUNT:
        raise InputError(
            f"--events: is {event_count}. Give a number from 1 to {MAX_EVENT_COUNT:,}."
        )

    def resize_chunks[Config: schema.SampleConfig](config: Config) -> Config:
        if config.files:
            return config
        size = choose_chunk_size(event_count, config.chunk_events)
        return config.model_copy(update={"chunk_events": size})

    config = settings.scales[scale]
    points = config.points
    visited_names = {scale}
    while not points and config.like and config.like not in visited_names:
        visited_names.add(require_known(config.like, settings.scales, "scales", "scale"))
        config = settings.scales[config.like]
        points = config.points
    events = dict.fromkeys((SIGNAL, *settings.backgrounds), event_count)
    # Other scales are dropped, since they may inherit from this one.
    return settings.model_copy(
        update={
            "signal": resize_chunks(settings.signal),
            "backgrounds": {
                name: resize_chunks(background) for name, background in settings.backgrounds.items()
            },
            "scales": {scale: schema.ScaleConfig(points=points, events=events)},
        }
    )


def resolve_scale(
    settings: schema.StudyConfig,
    name: str,
    point_names: Collection[str],
    derived_names: tuple[str, ...] = (),
) -> ResolvedScale:
    """Resolve and validate the scale `name` of `settings`, whose scan has `point_names`.

    `derived_names` are the scales that inherit from this one, for detecting a cycle.
    """
    config = settings.scales[name]
    key = f"scales.{name}"
    base = ResolvedScale(list(point_names), {})
    if config.like is not None:
        require_known(config.like, settings.scales, f"{key}.like", "scale")
        chain = (*derived_names, name)
        if config.like in chain:
            raise InputError(
                f"{key}.like: forms the cycle {' -> '.join((*chain, config.like))}. Name another "
                "scale."
            )
        base = resolve_scale(settings, config.like, point_names, chain)
    for point_name in config.points or ():
        require_known(point_name, point_names, f"{key}.points", "point")
    sample_configs = {SIGNAL: settings.signal, **settings.backgrounds}
    valid_names = dict.fromkeys((*sample_configs, *point_names))
    for sample_name in config.events:
        require_known(sample_name, valid_names, f"{key}.events", "sample")
    event_counts = {
        sample_name: event_count * config.times
        for sample_name, event_count in {**base.event_counts, **config.events}.items()
    }
    for sample_name, sample_config in sample_configs.items():
        if sample_name not in event_counts and not sample_config.files:
            raise InputError(f"{key}.events: has no event count for {sample_name!r}. Add one.")
    return ResolvedScale(config.points or base.point_names, event_counts)
