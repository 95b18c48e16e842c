"""The sources of a sample's events: the `EventGenerator` protocol, and its implementations."""
