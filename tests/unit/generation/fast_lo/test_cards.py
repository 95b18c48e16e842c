"""The cards that MadGraph receives."""

import json
import shutil

from hepmill.config import schema
from hepmill.config.cards.madgraph import parse_process_card
from hepmill.config.collider import Beams
from hepmill.config.madgraph_input import read_madgraph_input
from hepmill.generation.fast_lo.cards import build_process_cards, build_settings_cards
from hepmill.paths import get_data_root
from hepmill.toolchain.madgraph import MADGRAPH_OPTIONS

BEAMS = Beams(energy_gev=13000)
ROUTINE = "      logical function dummy_cuts(p)\n"


def build_script(text, directory):
    """Return the commands of MadGraph's script that come from the process card `text`."""
    cards = build_process_cards(parse_process_card(text, "card", directory))
    return cards["process.mg5"].splitlines()[len(MADGRAPH_OPTIONS) : -1]


def load_input(directory, **keys):
    config = schema.SampleConfig(**{"process": "generate u u~ > e+ e-", **keys})
    return read_madgraph_input(config, "sample", directory, BEAMS)


def build_cards(madgraph_input, **parameters):
    point_input = madgraph_input.with_parameters(parameters)
    return build_settings_cards(point_input, BEAMS, use_compiler_flags=True, is_base=False)


def build_settings(madgraph_input, **parameters):
    return json.loads(build_cards(madgraph_input, **parameters)["settings.json"])


def test_process_cards_keep_command_order(tmp_path):
    shutil.copytree(get_data_root() / "madgraph_cards" / "models" / "z_prime", tmp_path / "prime")
    commands = [
        "set gauge Feynman",
        "define j=g u u~",
        "import model prime",
        "define heavy = mu+ mu-",
        "import model sm-no_b_mass",
        "generate j j > heavy heavy",
    ]
    assert build_script("\n".join(commands), tmp_path) == [
        "set gauge Feynman",
        "define j=g u u~",
        "import model ./cards/model_2",
        "define heavy = mu+ mu-",
        "import model ./cards/sm-no_b_mass",
        "generate j j > heavy heavy",
    ]
    assert load_input(tmp_path, process=commands).source_files == ("prime",)


def test_process_cards_without_import_load_standard_model_first(tmp_path):
    script = build_script("define x = e+\ngenerate u u~ > x e-", tmp_path)
    assert script == ["import model ./cards/sm", "define x = e+", "generate u u~ > x e-"]


def test_process_cards_omit_option_after_output(tmp_path):
    text = "generate p p > z\noutput here\nset zerowidth_tchannel False"
    assert build_script(text, tmp_path)[1:] == ["generate p p > z"]


def test_process_cards_omit_continued_comment(tmp_path):
    text = "generate p p > z # not: \\\nadd process p p > z j"
    assert build_script(text, tmp_path)[1:] == ["generate p p > z"]


def test_settings_cards_inline_custom_function_includes(tmp_path):
    (tmp_path / "cards").mkdir()
    (tmp_path / "cards" / "run.dat").write_text("'cuts.f' = custom_fcts\n")
    (tmp_path / "cards" / "cuts.f").write_text(f"{ROUTINE}      include '{tmp_path}/limit.inc'\n")
    for limit in (30, 40):
        (tmp_path / "limit.inc").write_text(f"      data limit/{limit}/")
        madgraph_input = load_input(tmp_path, run_card="cards/run.dat")
        cards = build_cards(madgraph_input)
        assert cards["custom_fcts_0.f"] == f"{ROUTINE}      data limit/{limit}/\n"
    assert madgraph_input.source_files == ("cards/cuts.f",)
    assert str(tmp_path) not in cards["settings.json"]


def test_settings_cards_depend_on_cross_section_only_with_explicit_width(tmp_path):
    default = load_input(tmp_path)
    normalised = load_input(tmp_path, cross_section_fb="3")
    assert "widths" not in build_settings(default)
    assert build_cards(default, MZ=80) == build_cards(normalised, MZ=80)
    assert build_settings(default, WZ=1)["widths"] == {"check_branching_ratios": True}
    assert build_settings(normalised, WZ=1)["widths"] == {"check_branching_ratios": False}
