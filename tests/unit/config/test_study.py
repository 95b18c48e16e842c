"""Tests of the reading and validation of a complete study."""

import pytest

from hepmill.errors import InputError
from hepmill.workflow.loading import load_study
from tests.helpers.files import replace_in_file
from tests.helpers.studies import (
    DETECTOR_CARD,
    PLUGIN_FILE,
    PROCESS_CARD,
    RUN_CARD,
    SHOWER_CARD,
    STUDY_FILE,
    TABLE_FILE,
    load_checked_study,
)


def test_load_study_resolves_bundled_study():
    study = load_study("dihiggs-met", scale="laptop")
    assert len(study.point_names) == 14
    assert len(study.background_names) == 5
    assert len(study.selection.features) == 33
    cross_sections_fb = [
        study.samples[f"{mass_gev}_275"].cross_section_fb for mass_gev in (750, 1000, 1250, 1500)
    ]
    assert cross_sections_fb == pytest.approx([7.966, 1.575, 0.3979, 0.1195], rel=3e-4)


def test_load_study_defaults_to_first_scale():
    assert load_study("dihiggs-met").point_names == ["750_350", "1000_275"]


def test_load_study_multiplies_inherited_scale():
    laptop = load_study("dihiggs-met", scale="laptop")
    production = load_study("dihiggs-met", scale="production")
    for name, sample in laptop.samples.items():
        assert production.samples[name].chunk_count == 50 * sample.chunk_count


def test_section_samples_include_unselected_samples():
    study = load_study("starter", only=("zbb",))
    assert list(study.samples) == ["zbb"]
    assert [sample.name for sample in study.section_samples] == ["signal", "zbb"]


@pytest.mark.fault(10)
@pytest.mark.parametrize(
    ("file_name", "old", "new", "fragments"),
    [
        (
            STUDY_FILE,
            "luminosity_ifb",
            "luminosity_fb",
            ["collider.luminosity_fb", "'luminosity_ifb'?"],
        ),
        (STUDY_FILE, "dropout", "drop_out", ["methods.dnn.drop_out", "'dropout'?"]),
        (STUDY_FILE, 'kind = "dnn"', 'kind = "nn"', ["methods.dnn", "'dnn'"]),
        (STUDY_FILE, "= 14000", '= "14 TeV"', ["collider.energy_gev", "number"]),
        (STUDY_FILE, "[0, 0.15, 0.30]", "[0, 15]", ["statistics.systematics.1", "less than 1"]),
        (STUDY_FILE, "[collider]", "[collider", ["line 9"]),
        (STUDY_FILE, "b[0].pt", "b[0].ptt", ["features.pt_b1", "'pt'?"]),
        (STUDY_FILE, '"b[0].pt"', '"b.pt"', ["features.pt_b1", "one number for each event"]),
        (STUDY_FILE, "count(muons)", "count(muon)", ["cuts.no lepton", "'muons'?"]),
        (STUDY_FILE, "missing.pt > 200", "missing.pt", ["cuts.missing ET", "condition"]),
        (STUDY_FILE, 'met = "missing.pt"', 'met = "met_sig"', ["met_sig", "cycle"]),
        (STUDY_FILE, '"pt > 20"', '"pT > 20"', ["objects.b.where", "'pt'?"]),
        (STUDY_FILE, '"Muon"', '"Muons"', ["objects.muons.collection", "'Muon'?"]),
        (STUDY_FILE, '"dphi_met_h2",', '"dphi_met_h3",', ["methods.dnn.features", "Did you mean"]),
        (STUDY_FILE, '"n_j <= 2"', '"n_j"', ["methods.cuts.fixed.1000_275", "condition"]),
        (STUDY_FILE, '"MS2"]', '"MS3"]', ["signal.where", "'MS2'", "Did you mean"]),
        (STUDY_FILE, "[1250, 600]", "[7500, 275]", ["signal.cross_section_fb", "7500"]),
        (STUDY_FILE, "[750, 275]", "[750]", ["signal.points", "MS1, MS2"]),
        (STUDY_FILE, "zbbbb = 4000, ", "", ["scales.quick.events", "zbbbb"]),
        (STUDY_FILE, 'like = "laptop"', 'like = "production"', ["scales.production.like"]),
        (STUDY_FILE, "zbbjj.dat", "zbbj.dat", ["backgrounds.zbbjj.process_card", "'zbbjj.dat'?"]),
        (STUDY_FILE, "[backgrounds.zbbjj]", '[backgrounds."../z"]', ["../z", "cannot name a file"]),
        (PLUGIN_FILE, "np.hypot", "np.hypott", ["line 10", "hypott"]),
        (TABLE_FILE, "750,0.7826", "750,0,7826", ["line 19", "decimal point"]),
        (RUN_CARD, "= ptb", "= ptbb", ["line 5", "'ptb'?"]),
        (RUN_CARD, "20.0    = ptb", "ptb = 20", ["line 5", "20 = ptb"]),
        (RUN_CARD, "200.0", "lots", ["misset", "a number"]),
        (RUN_CARD, "0       = ickkw", "20 = ktdurham", ["ktdurham", "CKKW-L"]),
        (RUN_CARD, "0       = ickkw", "6500 = ebeam1", ["ebeam1", "collider.energy_gev"]),
        (RUN_CARD, "nn23lo1", "lhapdf", ["pdlabel", "nn23lo1"]),
        (PROCESS_CARD, "model sm", "model smm", ["line 2", "smm", "MSSM_SLHA2"]),
        (PROCESS_CARD, "vl vl~", "vl vl~; launch", ["line 3", "`launch` is not supported"]),
        (SHOWER_CARD, "PartonLevel:MPI", "PartonLevel:MPII", ["line 4", "'partonlevel:mpi'?"]),
        (SHOWER_CARD, "PartonLevel:MPI", "HardQCD:all", ["line 4", "would replace the sample's"]),
        (SHOWER_CARD, "PartonLevel:MPI = on", "POWHEG:veto = 1", ["line 4", "event's scale"]),
        (SHOWER_CARD, "MPI = on", "MPI = onn", ["line 4", "on or off"]),
        (SHOWER_CARD, "PartonLevel:MPI = on", "25:onMod = off", ["25:onMod", "'onmode'?"]),
        (DETECTOR_CARD, "module FastJetFinder Jets", "module JetFinder Jets", ["'FastJetFinder'?"]),
        (DETECTOR_CARD, "InputArray Jets/jets", "InputArray Jet/jets", ["Jet/jets", "'Jets'?"]),
        (DETECTOR_CARD, "set Bz 2.0\n}", "set Bz 2.0\n", ["line 28", "never closed"]),
    ],
)
def test_input_error_names_file_key_and_hint(study, file_name, old, new, fragments):
    replace_in_file(study / file_name, old, new)
    with pytest.raises(InputError) as error_info:
        load_checked_study(study)
    for fragment in (file_name, *fragments):
        assert fragment in str(error_info.value)
