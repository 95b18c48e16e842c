"""Small event files in each format, and a study of Delphes files that needs no external program."""

from collections.abc import Sequence
from dataclasses import dataclass

import awkward as ak
import numpy as np
import pyhepmc
import uproot

STUDY = """
[collider]
energy_gev = 13000
luminosity_ifb = 100
[objects]
jets = { collection = "Jet" }
[features]
pt = "jets[0].pt"
[cuts]
pt = "pt > 40"
[methods.count]
kind = "count"
"""
SAMPLES = """
[signal]
files = "signal.root"
cross_section_fb = 1
[backgrounds.top]
files = "top.root"
cross_section_fb = 10
"""
GLUON_LINE = "21 1 0 0 501 502 0 0 10 10 0 0 9\n"


def write_study(directory, samples=SAMPLES):
    """Write STUDY with `samples`, and its default files, to `directory`. Return its path."""
    for seed, name in enumerate(("signal", "top")):
        write_delphes_file(directory / f"{name}.root", seed)
    (directory / "study.toml").write_text(STUDY + samples)
    return directory / "study.toml"


def write_delphes_tree(path, leaves, **options):
    """Write the Awkward arrays `leaves` to `path`, with `options` for `uproot.recreate`."""
    # A stream, since uproot would read a colon in a path as the name of an object.
    with path.open("w+b") as stream, uproot.recreate(stream, **options) as file:
        types = {name: values.type.content for name, values in leaves.items()}
        file.mktree("Delphes", types).extend(leaves)


def write_delphes_file(path, seed, weights=(1.0,) * 200, beam_gev=None, **options):
    """Write one random jet for each of `weights`, and any beams. Return the jets' pT in GeV."""
    event_count = len(weights)
    pt = 20 + np.random.default_rng(seed).exponential(50, event_count)
    columns = {"Jet.PT": pt, "Event.Weight": np.array(weights, float)}
    columns |= dict.fromkeys(("Jet.Eta", "Jet.Phi", "Jet.Mass"), np.zeros(event_count))
    leaves = {name: ak.unflatten(values, 1) for name, values in columns.items()}
    if beam_gev:
        particles = {"Status": [4, 4, 1], "PID": [2212, 2212, 22], "E": [beam_gev, beam_gev, 9.0]}
        for name, values in particles.items():
            leaves[f"Particle.{name}"] = ak.Array([values] * event_count)
    write_delphes_tree(path, leaves, **options)
    return pt


@dataclass(frozen=True)
class ToyLheEvent:
    """An <event> block. `weight` is a number, or the text to write."""

    weight: float | str
    particle_lines: Sequence[str] = (GLUON_LINE,)
    trailer: str = ""

    @property
    def text(self):
        first_line = f"{len(self.particle_lines)} 1 {self.weight} 91 0.007 0.1\n"
        return f"<event>\n{first_line}{''.join(self.particle_lines)}{self.trailer}</event>\n"


def format_particle(pdg_id, px_gev=10.0, mother=1):
    """Return the LHE line of a massless final-state particle along the x axis."""
    return f"{pdg_id} 1 {mother} 2 0 0 {px_gev} 0 0 {abs(px_gev)} 0 0 9\n"


def format_lhe(events, init_pb=2.5, init_error_pb=0.01, strategy=-4, header="", beam_gev=6500):
    """Return an LHE file whose header is not well-formed XML, with IDWTUP = `strategy`.

    Each of `events` is a ToyLheEvent, or only its weight.
    """
    events = [event if isinstance(event, ToyLheEvent) else ToyLheEvent(event) for event in events]
    init = f"2212 2212 {beam_gev} {beam_gev} 0 0 0 0 {strategy} 1\n{init_pb} {init_error_pb} 1 1"
    return (
        f'<LesHouchesEvents version="3.0">\n<header>\n<a>x < y & z\n{header}\n</header>\n'
        f"<init>\n{init}\n</init>\n{''.join(event.text for event in events)}</LesHouchesEvents>\n"
    )


def format_random_lhe(weights, seed=0, **options):
    """Return `format_lhe` with `options`, for one random photon for each of `weights`."""
    momenta_gev = np.random.default_rng(seed).normal(0, 100, len(weights))
    events = [
        ToyLheEvent(weight, [format_particle(22, px_gev)])
        for weight, px_gev in zip(weights, momenta_gev, strict=True)
    ]
    return format_lhe(events, **options)


def write_file(path, content):
    """Write `content`, which is text or bytes, to `path`, and return the path."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_hepmc_file(path, file_format, weights=(1.0,) * 4, beam_gev=6500, unit="GEV"):
    """Write a diphoton event for each of `weights`, with a cross section of 2 pb without error."""
    units_per_gev = 1000 if unit == "MEV" else 1
    beam_energy = beam_gev * units_per_gev
    with pyhepmc.open(path, "w", format=file_format) as file:
        for index, weight in enumerate(weights):
            photon_energy = (50 + index) * units_per_gev
            vertex = pyhepmc.GenVertex()
            for sign in (1, -1):
                beam_momentum = (0, 0, sign * beam_energy, beam_energy)
                vertex.add_particle_in(pyhepmc.GenParticle(beam_momentum, 2212, 4))
                photon_momentum = (sign * photon_energy, 0, 0, photon_energy)
                vertex.add_particle_out(pyhepmc.GenParticle(photon_momentum, 22, 1))
            event = pyhepmc.GenEvent(getattr(pyhepmc.Units, unit), pyhepmc.Units.MM)
            event.weights = [weight]
            event.add_vertex(vertex)
            event.cross_section = pyhepmc.GenCrossSection()
            event.cross_section.set_cross_section(2.0, 0)
            file.write(event)
    return path


def write_two_weight_hepmc_file(path, file_format, weight_names):
    """Write three events with the weights (7, 2), (7, 2), (7, -2), and 3, 4 and 5 pb."""
    run_info = pyhepmc.GenRunInfo()
    run_info.weight_names = weight_names
    with pyhepmc.open(path, "w", format=file_format) as file:
        for index, sign in enumerate((1, 1, -1)):
            vertex = pyhepmc.GenVertex()
            vertex.add_particle_in(pyhepmc.GenParticle((0, 0, 1, 1), 2212, 4))
            vertex.add_particle_out(pyhepmc.GenParticle((1, 0, 0, 1), 22, 1))
            event = pyhepmc.GenEvent()
            event.run_info = run_info
            event.event_number = index
            event.weights = [7.0, 2.0 * sign]
            event.add_vertex(vertex)
            event.cross_section = pyhepmc.GenCrossSection()
            event.cross_section.set_cross_section(3.0 + index, 0.1)
            file.write(event)
    return path
