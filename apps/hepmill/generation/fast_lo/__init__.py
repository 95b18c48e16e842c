"""The fast leading-order generator, which drives MadEvent's executables directly."""
