"""The generators that run MadGraph's own integration and event generation, and MadSpin."""
