"""Discovers and reads image files and annotations."""
