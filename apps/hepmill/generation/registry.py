"""The registry of event generators."""

import pkgutil

from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.errors import InputError
from hepmill.generation.base import EventGenerator

# "module:class", in order of precedence. A module is imported only if no earlier entry accepts.
GENERATORS = [
    "hepmill.generation.madgraph.nlo_backend:NLOGenerator",
    "hepmill.generation.madgraph.backend:GridpackGenerator",
    "hepmill.generation.fast_lo.backend:FastLOGenerator",
    "hepmill.generation.pythia_backend:PythiaGenerator",
    "hepmill.generation.file_backend:FileGenerator",
]


def select_generator(sample: Sample) -> type[EventGenerator]:
    """Return the first class in `GENERATORS` that accepts `sample`."""
    for reference in GENERATORS:
        generator_type: type[EventGenerator] = pkgutil.resolve_name(reference)
        if generator_type.accepts_sample(sample):
            return generator_type
    raise InputError(
        f"no event generator accepts the sample {sample.name}. Give it `process`, `process_card` "
        "or `files`."
    )


def validate_cards(study: ResolvedStudy) -> None:
    """Raise an InputError if a sample of `study`, selected or not, needs an unsupported feature."""
    for sample in study.section_samples:
        select_generator(sample).validate_cards(sample)
