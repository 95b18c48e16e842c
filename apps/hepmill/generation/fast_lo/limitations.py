"""The features of MadGraph's input that the fast LO generator does not reproduce."""

from typing import NamedTuple

from hepmill.config.beam_setup import find_beam_obstacle
from hepmill.config.cards.madgraph import ProcessOrder, get_process_order
from hepmill.config.madgraph_input import MadGraphInput


class Limitation(NamedTuple):
    """The input at `location` rules out the fast generator, for `reason`, a clause."""

    location: str
    reason: str
    hint: str  # the edit that would remove the limitation


class RequiredValue(NamedTuple):
    """The `value` that a run-card setting must keep. Any other enables `feature`."""

    value: str
    feature: str


REQUIRED_VALUES = {
    "bias_module": RequiredValue("none", "a bias module"),
    "boost_event": RequiredValue("false", "a boost of the events"),
    "ktdurham": RequiredValue("-1", "CKKW-L merging"),
    "ptlund": RequiredValue("-1", "CKKW-L merging"),
}


def find_limitation(madgraph_input: MadGraphInput) -> Limitation | None:
    """Return why the fast generator cannot take `madgraph_input`, or None if it can."""
    process_locations = madgraph_input.process_card.process_locations
    for line, location in process_locations.items():
        order = get_process_order(line)
        if order is not ProcessOrder.TREE:
            return Limitation(location, f"the process is {order}", "Remove the `[...]`.")
    location = next(iter(process_locations.values()))
    if reason := find_beam_obstacle(madgraph_input):
        return Limitation(location, reason, "Remove `generator`.")
    if madgraph_input.madspin_card:
        return Limitation(location, "MadSpin decays the events", "Remove `madspin_card`.")
    for name, (required_value, feature) in REQUIRED_VALUES.items():
        value = madgraph_input.run_settings.get(name, required_value)
        if value.lower().removesuffix(".0") != required_value:
            return Limitation(
                madgraph_input.run_setting_locations[name],
                f"{name} = {value} enables {feature}",
                f"Set {name} to {required_value}.",
            )
    return None
