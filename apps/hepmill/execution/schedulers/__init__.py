"""Batch schedulers: one module for each, listed in `registry.py`."""
