"""Fits each of the graphs in a model."""
