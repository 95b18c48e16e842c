"""Worker pools: Parsl executors that run tasks in a scheduler's jobs, listed in `registry.py`."""
