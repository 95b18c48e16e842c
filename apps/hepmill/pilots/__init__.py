"""Pilots: short simulations that choose a sample's showers per event and its thinning."""
