"""Serializes a section of a model file, which is a mapping from keys to values.

There is no deserializer here, because only the core parses model files.
"""

import struct
from collections.abc import Mapping
from typing import Any

#: A value is an integer, a tuple of integers, bytes, text, a section, or a list of sections.
ParamDict = Mapping[str, Any]


def serialize_params(params: ParamDict) -> bytes:
    """Returns the bytes of a section. Entries whose value is None are omitted."""
    return b"".join(
        bytes([len(key)]) + key.encode() + _serialize_value(value)
        for key, value in params.items()
        if value is not None
    )


def _serialize_value(value: Any) -> bytes:
    if isinstance(value, Mapping):
        return b"s" + _add_length_prefix(serialize_params(value))
    if isinstance(value, list):
        sections = (_add_length_prefix(serialize_params(section)) for section in value)
        return b"S" + _add_length_prefix(b"".join(sections))
    if isinstance(value, str):
        return b"t" + _add_length_prefix(value.encode())
    if isinstance(value, bytes):
        return b"b" + _add_length_prefix(value)
    if isinstance(value, tuple):
        return b"I" + _add_length_prefix(struct.pack(f"<{len(value)}i", *value))
    return b"i" + _add_length_prefix(struct.pack("<i", value))


def _add_length_prefix(content: bytes) -> bytes:
    return struct.pack("<i", len(content)) + content
