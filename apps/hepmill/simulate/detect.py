"""The `detect` stage: run Delphes on an external HepMC file."""

import functools
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyhepmc
from particle import pdgid
from pyhepmc import io as hepmc_io

from hepmill.contracts.base import Inputs
from hepmill.contracts.simulation import EXTERNAL_EVENTS, DetectorResult, DetectParameters
from hepmill.errors import ProgramError
from hepmill.formats.summary import HEPMC2, open_event_file
from hepmill.simulate.card_files import link_card_files
from hepmill.simulate.delphes_pipe import FULL_OUTPUT_FILE, prepare_delphes, require_completion
from hepmill.simulate.root_output import write_slim_file
from hepmill.store.context import TaskContext
from hepmill.store.filenames import DETECTOR_FILE

FINAL_STATUS = 1
DECAYED_STATUS = 2


def simulate_detector(context: TaskContext[DetectParameters, Inputs]) -> DetectorResult:
    """Pipe the HepMC file of `context` through Delphes, with only its nominal weights."""
    parameters = context.parameters
    path = context.files[EXTERNAL_EVENTS]
    link_card_files(context)
    command = prepare_delphes(context, parameters.seed)
    weights: list[float] = []
    write_input = functools.partial(_write_hepmc2, path, parameters, weights)
    require_completion(command[0], context.feed_command(command, write_input))
    expected_count = parameters.file_counts.event_count
    if len(weights) != expected_count:
        raise ProgramError(
            f"{path}: event {len(weights) + 1} of {expected_count} is corrupt. "
            "Copy or generate the file again."
        )
    write_slim_file(
        context.scratch_directory / FULL_OUTPUT_FILE,
        context.output_directory / DETECTOR_FILE,
        parameters.stored_leaves,
        keep_probabilities=np.ones(len(weights), np.float32),
        parton_weights=np.array(weights, np.float32),
    )
    return DetectorResult.from_file_counts(parameters.file_counts)


def _write_hepmc2(
    path: Path, parameters: DetectParameters, weights: list[float], pipe: IO[bytes]
) -> None:
    """Copy `path` to `pipe` as HepMC 2 with one weight, which every Delphes version reads.

    The weight of each event that is written is appended to `weights`.
    """
    is_hepmc2 = parameters.file_format == HEPMC2
    reader_type = hepmc_io.ReaderAsciiHepMC2 if is_hepmc2 else hepmc_io.ReaderAscii
    with (
        open_event_file(path) as stream,
        hepmc_io.pyiostream(stream) as source,
        hepmc_io.pyiostream(pipe) as target,
        reader_type(source) as reader,
        hepmc_io.WriterAsciiHepMC2(target) as writer,
    ):
        writer.precision = 9
        for event in reader:
            weight = event.weights[parameters.nominal_weight_index] if len(event.weights) else 1.0
            event.event_number = len(weights)
            event.run_info = pyhepmc.GenRunInfo()
            event.weights = [weight]
            _hide_invisible_particles(event)
            writer.write(event)
            weights.append(weight)


def _hide_invisible_particles(event: Any) -> None:
    """Mark the neutral BSM particles in the final state of `event` as decayed.

    Detector cards list few invisible PDG ids, and would treat any other as a neutral hadron.
    """
    particles = event.numpy.particles
    pdg_ids = np.abs(particles.pid)
    is_final = particles.status == FINAL_STATUS
    invisible_ids = list(filter(_is_neutral_bsm, np.unique(pdg_ids[is_final]).tolist()))
    for index in np.flatnonzero(is_final & np.isin(pdg_ids, invisible_ids)):
        event.particles[index].status = DECAYED_STATUS


@functools.cache
def _is_neutral_bsm(pdg_id: int) -> bool:
    """Return whether `pdg_id` is neutral, and no particle that detector cards handle."""
    is_listed = pdg_id <= 16 or pdg_id in (22, 1000022) or pdgid.is_nucleus(pdg_id)
    is_ordinary_hadron = pdgid.is_hadron(pdg_id) and pdg_id < 10_000
    return not (is_listed or is_ordinary_hadron or pdgid.charge(pdg_id))
