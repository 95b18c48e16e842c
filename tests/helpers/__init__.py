"""Code that several test modules, or tests and benchmarks, share."""
