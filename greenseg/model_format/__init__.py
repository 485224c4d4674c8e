"""A model as Python objects, and the codec of the model file."""
