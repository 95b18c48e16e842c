"""Build the missing artifacts of a task graph on a site's worker pools. It knows no study."""
