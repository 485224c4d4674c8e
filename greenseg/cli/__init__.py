"""The `greenseg-edge` and `greenseg` commands."""
