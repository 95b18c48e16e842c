"""The typed parameters, inputs and results of every stage."""
