"""The errors that fail one input, and their messages.

A message names a parameter in backticks, as in "give `pixel_size_um`" or "use `plane='all'`". The
command rewrites those as its flags.
"""

INPUT_ERRORS = (OSError, ValueError, MemoryError, ModuleNotFoundError)
_EXTRA_BY_MODULE = {
    "openslide": "slides",
    "pydicom": "dicom",
    "distributed": "cluster",
    "av": "video",
    **dict.fromkeys(("pylibCZIrw", "nd2", "liffile", "zarr"), "formats"),
}


def format_error(error: BaseException, path: object = None, prefix_path: bool = True) -> str:
    """Returns a one-line message for an error that concerns the file `path`."""
    text = "not enough memory" if isinstance(error, MemoryError) else str(error)
    if isinstance(error, OSError) and error.strerror:
        is_other_file = error.filename and str(error.filename) != str(path)
        text = f"{error.filename}: {error.strerror}" if is_other_file else error.strerror
    if isinstance(error, ModuleNotFoundError):
        text = f"{error.name} is not installed"
        if error.name == "picamera2":
            text += "; install python3-picamera2, and make the venv with --system-site-packages"
        elif error.name != "imagecodecs":  # that package has no wheel for 32-bit ARM
            extra = _EXTRA_BY_MODULE.get(str(error.name), "train")
            text += f"; install greenseg with its '{extra}' extra"
    return f"{path}: {text}" if path and prefix_path else text
