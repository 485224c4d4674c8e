"""HTML pages that explain the output of a model. They need the `train` extra."""
