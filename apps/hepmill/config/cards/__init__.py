"""Parsers for the programs' native cards, which validate them without running the programs."""
