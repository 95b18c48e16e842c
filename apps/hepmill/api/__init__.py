"""The Python API, for notebooks and scripts. The package `hepmill` exports its public names."""
