"""The provenance that exports record about their input."""

from typing import NamedTuple

from greenseg.io.input_spec import GENERATOR_TAG, NamedValues


class ExportMetadata(NamedTuple):
    #: The plane's t and z indices, for those axes on which the file has several planes.
    plane_coordinates: tuple[tuple[str, int], ...] = ()
    channel_count: int = 1  # of the channels that ImageJ displays as separate slices
    orientation: int = 1  # the EXIF value
    plate_position: NamedValues = ()
    input_columns: NamedValues = ()  # identify the input in the run's table
    title: str = ""

    @property
    def generator_tag(self) -> str:
        coordinates = (f"{axis}={index}" for axis, index in self.plane_coordinates)
        return " ".join([GENERATOR_TAG, *coordinates])
