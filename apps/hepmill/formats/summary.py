"""The statistics of an event file, which one pass over it collects."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

from hepmill.errors import InputError
from hepmill.physics.weights import WeightSums

# The values of `FileSummary.format`.
LHE = "lhe"
HEPMC2 = "hepmc2"
HEPMC3 = "hepmc3"
DELPHES = "delphes"
FEATURES = "hepmill"

FB_PER_PB = 1000
BLOCK_BYTES = 1 << 22
GZIP_MAGIC = b"\x1f\x8b"
TRUNCATION_HINT = "Copy the file again, or regenerate it."

# The keys of `inspect` and of cached summaries, where they differ from the field names.
_KEYS_BY_FIELD = {
    "event_count": "events",
    "negative_weight_count": "negative_weights",
    "cross_section_source": "cross_section_from",
    "nominal_weight_index": "nominal_weight",
}


@dataclass
class FileSummary:
    """An event file's identity, weight sums and cross section. Its reader fills it in."""

    format: str
    digest: str = ""
    event_count: int = 0
    negative_weight_count: int = 0
    weight_sum: float = 0.0
    weight_square_sum: float = 0.0
    cross_section_pb: float | None = None
    cross_section_error_pb: float = 0.0
    cross_section_source: str = ""  # or the reason why the file determines no cross section
    matching: str | None = None  # if set, the cross section is that before matching
    max_matched_jets: int | None = None  # over all events; None unless MLM-matched
    energy_gev: float | None = None
    weight_names: list[str] = field(default_factory=list)
    nominal_weight_index: int = 0
    collections: list[str] = field(default_factory=list)
    absolute_weight_sum: float = 0.0
    fingerprint: str = ""  # of the first events; empty if they do not identify the file

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Restore a summary from the `values` that `to_dict` returned."""
        fields_by_key = {key: name for name, key in _KEYS_BY_FIELD.items()}
        return cls(**{fields_by_key.get(key, key): value for key, value in values.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, under their serialised keys."""
        return {_KEYS_BY_FIELD.get(name, name): value for name, value in asdict(self).items()}

    @property
    def weight_sums(self) -> WeightSums[float]:
        """The sums of the nominal weights."""
        return WeightSums(self.weight_sum, self.weight_square_sum)

    def add_weight(self, weight: float) -> None:
        """Count one event with the nominal `weight`."""
        self.event_count += 1
        self.negative_weight_count += weight < 0
        self.weight_sum += weight
        self.absolute_weight_sum += abs(weight)
        self.weight_square_sum += weight * weight


def is_placeholder(cross_section: float) -> bool:
    """Test whether `cross_section` is unset: generators write 1, 0 or -1 for an unknown one."""
    return not 0 < cross_section < math.inf or cross_section == 1


@contextmanager
def open_event_file(path: Path) -> Iterator[BinaryIO]:
    """Open `path` as a binary stream, decompressed if its contents are gzipped."""
    from isal import igzip, igzip_lib  # twice as fast as gzip, and not in the training image

    try:
        with path.open("rb") as file:
            is_gzipped = file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
            yield cast(BinaryIO, igzip.IGzipFile(fileobj=file)) if is_gzipped else file
    except (EOFError, igzip_lib.IsalError, igzip.BadGzipFile) as error:  # type: ignore[misc]
        raise InputError(f"{path}: is truncated or corrupt ({error}). {TRUNCATION_HINT}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
