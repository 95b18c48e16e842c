"""From a study to its graph of tasks."""
