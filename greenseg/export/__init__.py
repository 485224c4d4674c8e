"""Writing results for people and other tools."""
