"""Parsing and validation of study, site and toolchain files, and of the cards that they name."""
