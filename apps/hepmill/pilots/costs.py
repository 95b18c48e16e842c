"""A fixed model of CPU costs, in units of one complete shower with its detector simulation.

It uses no timings, so the same pilot gives the same plan on any machine.
"""

from hepmill.contracts.generation import PartonStatistics
from hepmill.contracts.simulation import DetectorResult

EARLY_SHOWER_COST = 0.055  # up to the scale at which a shower may be dropped
CHUNK_OVERHEAD_COST = 400
PARTON_EVENT_COST = 0.04
PHASE_SPACE_POINT_COST = 0.003
MATRIX_LINE_COST = 2.6e-6  # for each phase-space point


def estimate_event_cost(statistics: PartonStatistics) -> float:
    """Return the cost of generating one event of the file with `statistics`."""
    point_cost = PHASE_SPACE_POINT_COST + MATRIX_LINE_COST * statistics.matrix_line_count
    return PARTON_EVENT_COST + statistics.points_per_event * point_cost


def estimate_chunk_cost(chunk: DetectorResult) -> float:
    """Return the cost of generating and simulating another chunk like `chunk`."""
    shower_cost = (
        EARLY_SHOWER_COST * chunk.started_shower_count
        + (1 - EARLY_SHOWER_COST) * chunk.stored_shower_count
    )
    return CHUNK_OVERHEAD_COST + chunk.event_count * estimate_event_cost(chunk) + shower_cost
