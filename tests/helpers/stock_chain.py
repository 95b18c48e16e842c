"""The baseline: the stock programs, as a careful user runs them, on one core.

A MadGraph gridpack, DelphesPythia8 with the full detector card and no HepMC file, then uproot.
"""

import gzip
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepmill.config.samples import Sample
from hepmill.config.study import ResolvedStudy
from hepmill.events.delphes import read_batches
from hepmill.events.select import apply_selection
from hepmill.generation.fast_lo.cards import PROCESS_CARD, build_process_cards
from tests.helpers.measurement import measure_once, measure_program

FIRST_RUN_EVENTS = 2000
EVENT_WEIGHT_PATTERN = re.compile(r"<event>\s*\S+\s+\S+\s+(\S+)")


@dataclass
class StockChain:
    """Simulates `sample` of `study` in `directory`, and caches each step's measurement there.

    `full_survey` sets `gridpack = True`, which surveys every channel to 1% and takes hours for a
    large process. Without it, the gridpack has the grids of an ordinary first run.
    """

    study: ResolvedStudy
    sample: Sample
    directory: Path
    full_survey: bool

    @property
    def event_file(self):
        if self.full_survey:
            return self.directory / "events.lhe.gz"
        return self.directory / "process" / "Events" / "run_01" / "unweighted_events.lhe.gz"

    @property
    def cross_section_fb(self):
        return self.sample.cross_section_fb or 1000 * float(read_weights(self.event_file).mean())

    def get_detector_file(self, pass_count):
        """Return the Delphes file in which each event is showered `pass_count` times."""
        return self.directory / (f"delphes-{pass_count}.root" if pass_count > 1 else "delphes.root")

    def build_gridpack(self):
        """Integrate the process, and return its `cpu_seconds`."""
        return measure_once(self.directory / "integration.json", self._integrate_process)

    def generate_events(self, event_count):
        """Run the gridpack for `event_count` events; return `events` and `seconds_per_event`."""

        def run_gridpack():
            command = ["./run.sh", str(event_count), "1"]
            cpu_seconds = self._run_program("madgraph", command, "generate.log")
            actual_count = len(read_weights(self.directory / "events.lhe.gz"))
            return {"seconds_per_event": cpu_seconds / actual_count, "events": actual_count}

        self.build_gridpack()
        return measure_once(self.directory / "generate.json", run_gridpack)

    def simulate_events(self, event_count, pass_count=1):
        """Shower `event_count` events `pass_count` times each; return the cost of one event.

        Start-up is subtracted, as for a very long job. Further passes sharpen the comparison of a
        rare selection.
        """
        output_path = self.get_detector_file(pass_count)
        shower_count = event_count * pass_count

        def run_simulation():
            self._write_simulation_inputs(event_count, pass_count)
            startup_seconds = self._run_delphes(1, output_path)
            cpu_seconds = self._run_delphes(shower_count, output_path) - startup_seconds
            cpu_seconds += self._time_selection(output_path)
            return {
                "events": event_count,
                "seconds_per_event": cpu_seconds / (shower_count - 1),
                "bytes_per_event": output_path.stat().st_size / shower_count,
            }

        return measure_once(output_path.with_suffix(".json"), run_simulation)

    def select_features(self, study, event_count, pass_count=1):
        """Return the feature table of `study` for `simulate_events(event_count, pass_count)`."""
        blocks = []
        for batch in read_batches(self.get_detector_file(pass_count), study.selection):
            rows = apply_selection(batch, study.selection, np.random.default_rng(0))
            weight = rows.weight / batch.weight[rows.entry_index] / (event_count * pass_count)
            event_id = batch.event_index[rows.entry_index] % event_count
            blocks.append(rows.features | {"weight": weight, "event_id": event_id})
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        return columns | {"weight": columns["weight"] * self.cross_section_fb}

    def _run_program(self, environment_name, command, log_name):
        return measure_program(environment_name, command, self.directory, log_name).cpu_seconds

    def _integrate_process(self):
        shutil.rmtree(self.directory)
        self._write_launch_script()
        cpu_seconds = self._run_program("madgraph", ["mg5_aMC", "script.mg5"], "integration.log")
        process_directory = self.directory / "process"
        if not self.full_survey:
            card = process_directory / "Cards" / "run_card.dat"
            card.write_text(re.sub(r"False(\s*= gridpack)", r"True\1", card.read_text()))
            (self.directory / "pack.me5").write_text("create_gridpack run_01\n")
            command = ["python", "process/bin/madevent", "pack.me5"]
            cpu_seconds += self._run_program("madgraph", command, "pack.log")
        shutil.unpack_archive(process_directory / "run_01_gridpack.tar.gz", self.directory)
        return {"cpu_seconds": cpu_seconds}

    def _write_launch_script(self):
        madgraph_input = self.sample.madgraph_input
        cards = build_process_cards(madgraph_input.process_card)
        for name, text in cards.items():
            path = self.directory / "cards" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        commands = cards[PROCESS_CARD]
        if not madgraph_input.process_card.model_files:
            commands = commands.replace("./cards/", "")
        beam_energy_gev = self.study.settings.collider.energy_gev / 2
        settings = {
            **({"gridpack": True} if self.full_survey else {"nevents": FIRST_RUN_EVENTS}),
            "use_syst": False,
            "ebeam1": beam_energy_gev,
            "ebeam2": beam_energy_gev,
            **madgraph_input.run_settings,
            **madgraph_input.parameters,
        }
        set_lines = "".join(f"set {name} {value}\n" for name, value in settings.items())
        script = f"set run_mode 0 --no_save\n{commands}launch\n{set_lines}done\n"
        (self.directory / "script.mg5").write_text(script)

    def _write_simulation_inputs(self, event_count, pass_count):
        text = gzip.decompress(self.event_file.read_bytes()).decode()
        header, *events = text.partition("</LesHouchesEvents>")[0].split("<event>")
        repeated_text = "<event>".join([header, *events[:event_count] * pass_count])
        (self.directory / "events.lhe").write_text(f"{repeated_text}</LesHouchesEvents>\n")
        (self.directory / "delphes.tcl").write_text(f"set RandomSeed 1\n{self.study.detector.text}")

    def _run_delphes(self, event_count, output_path):
        settings = [
            "Beams:frameType = 4",
            "Beams:LHEF = events.lhe",
            f"Main:numberOfEvents = {event_count}",
            *self.study.shower_card.lines,
        ]
        (self.directory / "pythia.cmnd").write_text("\n".join(settings) + "\n")
        output_path.unlink(missing_ok=True)
        command = ["DelphesPythia8", "delphes.tcl", "pythia.cmnd", output_path.name]
        return self._run_program("delphes", command, "delphes.log")

    def _time_selection(self, detector_file):
        selection = self.study.selection.model_copy(update={"tag_weights": None})
        for _ in range(2):  # the first repetition includes the imports
            start_seconds = time.process_time()
            for batch in read_batches(detector_file, selection):
                apply_selection(batch, selection, np.random.default_rng(0))
        return time.process_time() - start_seconds


def read_weights(path):
    """Return the event weights in the gzipped LHE file `path`."""
    text = gzip.decompress(path.read_bytes()).decode()
    return np.array(EVENT_WEIGHT_PATTERN.findall(text), dtype=float)
