"""Reads labeled images and prepares them for training."""
