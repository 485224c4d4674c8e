"""Converts between a ModelSpec and a model file.

The core upgrades older formats when it loads them, so this module handles only the current one.
"""

import struct
import zlib

from greenseg import _core
from greenseg.model import Model
from greenseg.model_format.keys import decode_section, encode_section
from greenseg.model_format.model_spec import ModelSpec
from greenseg.model_format.param_dict import ParamDict, serialize_params


def encode_model(spec: ModelSpec) -> bytes:
    return serialize_model_file(encode_section(spec))


def serialize_model_file(params: ParamDict) -> bytes:
    """Returns the file header followed by the serialized top-level section `params`."""
    payload = serialize_params(params)
    return (
        _core.MAGIC
        + struct.pack("<iiI", _core.FORMAT_VERSION, len(payload), zlib.crc32(payload))
        + payload
    )


def decode_model(model: Model) -> ModelSpec:
    return decode_section(ModelSpec, _core.parse_model_params(model.file_content))
