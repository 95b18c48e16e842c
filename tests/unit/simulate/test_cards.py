"""The command line and the plan card of the shower executable."""

import pytest

from hepmill.config.pilots import ShowerPlan
from hepmill.contracts.simulation import DetectorRequirements
from hepmill.simulate.cards import ShowerCommand, format_plan_card, parse_detector_requirements


@pytest.mark.parametrize("features_path", [None, "features.bin"])
def test_shower_command_round_trips_through_argv(features_path):
    command = ShowerCommand(
        events_path="events.lhe",
        shower_seed=7,
        detector_seed=3,
        output_path="output.root",
        features_path=features_path,
    )
    assert ShowerCommand.from_argv(command.to_argv()) == command


def test_plan_card_keeps_order_and_number_types_of_requirements():
    requirements = DetectorRequirements(
        needs_full_record=False,
        parton_pt_min_gev=1e9,
        parton_eta_max=0,
        radius_mm=1150,
        half_length_mm=3510,
        stored_leaves=("Eta", "PT"),
    )
    card = format_plan_card(ShowerPlan(), requirements)
    assert card == "1.0 1 1.0 0.0\n0 1000000000.0 0 1150.0 3510.0 2 Eta PT\n0\n"
    assert parse_detector_requirements(card) == requirements
    assert DetectorRequirements.model_validate(requirements.model_dump()) == requirements
