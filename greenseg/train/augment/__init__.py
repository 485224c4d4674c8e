"""Data augmentation, which simulates other laboratories and cameras on labeled images."""
