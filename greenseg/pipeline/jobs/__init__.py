"""The segmentation and export of one input, with a job class for each type of input."""
