"""The key tables, which map a dataclass's attributes to the keys of a model file's section.

Each field declares its stored key in its annotation, as in `Annotated[int, Key("least_area")]`.
The encoder and the decoder use the same table, so renaming an attribute cannot change the file.
Keys are written in field order.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from greenseg.model_format.operations import decode_graph_section, encode_graph_section
from greenseg.model_format.param_dict import ParamDict

T = TypeVar("T")


class Key(NamedTuple):
    """A stored key, with the conversions between the attribute's value and the stored value."""

    name: str
    encode: Callable[[Any], Any] = lambda value: value
    decode: Callable[[Any], Any] = lambda value: value


def make_graph_key(name: str) -> Key:
    return Key(name, encode_graph_section, decode_graph_section)


def make_section_key(name: str, section_type: type) -> Key:
    return Key(name, encode_section, partial(decode_section, section_type))


def get_key_table(section_type: type) -> list[tuple[dataclasses.Field, Key]]:
    """Returns each field with its key. Raises TypeError unless each has exactly one unique key."""
    table: list[tuple[dataclasses.Field, Key]] = []
    for field in dataclasses.fields(section_type):
        field_name = f"{section_type.__name__}.{field.name}"
        keys = [item for item in getattr(field.type, "__metadata__", ()) if isinstance(item, Key)]
        if len(keys) != 1:
            raise TypeError(
                f"{field_name} declares {len(keys)} stored keys, expected 1; "
                "annotate it as Annotated[type, Key(name)]"
            )
        if any(key.name == keys[0].name for _, key in table):
            raise TypeError(f"{field_name} repeats the key {keys[0].name!r}, expected a unique key")
        table.append((field, keys[0]))
    return table


def encode_section(section: Any) -> ParamDict:
    """Returns the stored values of a dataclass instance. Attributes that are None are omitted."""
    return {
        key.name: key.encode(value)
        for field, key in get_key_table(type(section))
        if (value := getattr(section, field.name)) is not None
    }


def decode_section(section_type: type[T], stored: ParamDict) -> T:
    """Builds a dataclass instance from a section in which the core has filled in the defaults.

    Only a field whose default is None may be absent, because the other dataclass defaults are
    training defaults, which can differ from the defaults of the file format.
    """
    table = get_key_table(section_type)
    declared_keys = {key.name for _, key in table}
    required_keys = {key.name for field, key in table if field.default is not None}
    if unknown_keys := stored.keys() - declared_keys:
        raise ValueError(
            f"the {section_type.__name__} section has the undeclared keys {sorted(unknown_keys)}, "
            f"expected only {sorted(declared_keys)}"
        )
    if missing_keys := required_keys - stored.keys():
        raise ValueError(
            f"the {section_type.__name__} section lacks the keys {sorted(missing_keys)}, "
            f"expected all of {sorted(required_keys)}"
        )
    return section_type(
        **{field.name: key.decode(stored[key.name]) for field, key in table if key.name in stored}
    )
