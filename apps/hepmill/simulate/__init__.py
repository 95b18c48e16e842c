"""The stages that run Pythia and Delphes. `scripts/` runs inside the programs' environments."""
