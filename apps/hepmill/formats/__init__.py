"""Readers of LHE, HepMC and Delphes files, and hepmill's HDF5 feature files."""
