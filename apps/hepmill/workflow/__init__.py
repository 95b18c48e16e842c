"""Orchestration: loading and validating a study, running it, and publishing its results."""
