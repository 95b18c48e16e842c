"""The figures, tables and HTML page of a study, and its `results.json`."""
