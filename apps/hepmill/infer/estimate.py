"""The output of an analysis, and the construction of its rows."""

from dataclasses import dataclass

import numpy as np

from hepmill.contracts.inference import ProtocolStep, SignificanceRow
from hepmill.physics.weights import WeightSums

LUMINOSITY_FACTORS = (0.1, 0.14, 0.2, 0.3, 0.45, 0.7, 1, 1.5, 2, 3)


@dataclass(frozen=True)
class SignificanceEstimate:
    """A significance, with the by-products that are stored apart from its row."""

    row: SignificanceRow
    row_gradients: np.ndarray | None = None  # ∂Z / ∂`weight_fb`, for each row of the dataset
    z_by_luminosity: list[float | None] | None = None  # at each of LUMINOSITY_FACTORS
    protocol_steps: dict[ProtocolStep, float | None] | None = None


def create_missing_row(protocol: str, systematic: float, note: str) -> SignificanceRow:
    """Return a row with no significance. `note` says how MC statistics prevent one."""
    return SignificanceRow(
        protocol=protocol, systematic=systematic, limited_by_simulation=True, note=note
    )


def add_yields(row: SignificanceRow, expected: np.ndarray, variance: np.ndarray) -> SignificanceRow:
    """Return `row` with S, B and B's effective events, from each sample's Σw and Σw²."""
    background = WeightSums(float(expected[1:].sum()), float(variance[1:].sum()))
    return row.model_copy(
        update={
            "signal": float(expected[0]),
            "background": background.weight_sum,
            "effective_background_events": float(background.effective_count),
        }
    )


def add_acceptances(
    row: SignificanceRow, expected: np.ndarray, variance: np.ndarray, totals: np.ndarray
) -> SignificanceRow:
    """Return `row` with each sample's `expected` over its `totals`, and the binomial error."""
    totals = np.where(totals != 0, totals, 1)
    acceptances = expected / totals
    errors = np.sqrt(np.maximum(variance, 0) * np.clip(1 - acceptances, 0, 1)) / np.abs(totals)
    return row.model_copy(
        update={"acceptances": acceptances.tolist(), "acceptance_errors": errors.tolist()}
    )


def append_note(row: SignificanceRow, note: str) -> SignificanceRow:
    """Return `row` with `note` after any note that it has."""
    return row.model_copy(update={"note": f"{row.note}; {note}" if row.note else note})


def flag_mc_statistics(
    row: SignificanceRow, more_events_factor: float, reason: str
) -> SignificanceRow:
    """Return `row` flagged as limited by MC statistics, with `reason` appended to its note."""
    hint = f"about {more_events_factor:.1f} times as many simulated background events are needed"
    return append_note(row, f"{reason}; {hint}").model_copy(
        update={"limited_by_simulation": True, "more_events_factor": more_events_factor}
    )


def convert_finite(value: float) -> float | None:
    """Return `value` as a float, or None if it is not finite, which JSON cannot hold."""
    return float(value) if np.isfinite(value) else None
