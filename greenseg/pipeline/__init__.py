"""Takes images, slides and batches from their files to their exports, locally or on Dask."""
