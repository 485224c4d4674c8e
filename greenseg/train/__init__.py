"""Fitting and scoring models. Needs the `train` extra."""
