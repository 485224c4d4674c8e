"""Whole-slide images, which are read, segmented and exported one tile at a time."""
