"""Statistical and Monte Carlo formulas, as pure functions of arrays."""
