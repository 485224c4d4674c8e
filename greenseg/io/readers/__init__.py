"""One module per file format. Each has `open_scenes`, which lists scenes but reads no pixels."""
