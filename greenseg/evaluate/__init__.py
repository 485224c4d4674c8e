"""Labeled datasets, metrics and reports. This package needs the `train` extra."""
