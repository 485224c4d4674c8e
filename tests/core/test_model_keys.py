"""The key tables keep the model file independent of the names of Python attributes."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest

import greenseg
from greenseg import _core
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.decoders import AgentDecoder, Postprocessing, Thresholds
from greenseg.model_format.keys import Key, decode_section, encode_section
from greenseg.model_format.model_spec import Scales

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"
MODEL_PATHS = [
    *sorted((Path(greenseg.__file__).parent / "models").glob("*.gsm")),
    *sorted(RELEASED_DIRECTORY.glob("format-*/*.gsm")),
]
#: The CRC-32 of the format 2 file that release 0.2.0 writes for each format 1 model.
UPGRADED_CHECKSUMS = {
    "fluorescence-agents": 1435659529,
    "fluorescence-outlines": 2874157015,
    "stains-mask": 175357622,
    "stains-outlines": 2644090087,
    "ultrasound-outlines": 124686146,
    "wavelets-mask": 3424449463,
}


@dataclass(frozen=True)
class Section:
    min_area_px: Annotated[int, Key("least_area")] = 6
    description: Annotated[str | None, Key("note")] = None


def reencode_model(path):
    return encode_model(decode_model(greenseg.load(path)))


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_reencoding_preserves_all_fields_and_current_format_bytes(path):
    original = path.read_bytes()
    reencoded = reencode_model(path)
    assert _core.parse_model_params(reencoded) == _core.parse_model_params(original)
    (format_version,) = struct.unpack_from("<i", original, len(_core.MAGIC))
    if format_version == _core.FORMAT_VERSION:
        assert reencoded == original


@pytest.mark.parametrize(("name", "expected_checksum"), UPGRADED_CHECKSUMS.items())
def test_format_1_model_is_upgraded_to_expected_bytes(name, expected_checksum):
    path = RELEASED_DIRECTORY / "format-1" / f"{name}.gsm"
    assert zlib.crc32(reencode_model(path)) == expected_checksum


@pytest.mark.parametrize(
    ("section_type", "expected_keys"),
    [
        (Scales, "working_nm smallest_nm largest_nm usual_nm nucleus_nm"),
        (Postprocessing, "level least_area largest_hole most_solidity dents_over_cut"),
        (
            Thresholds,
            "mask_level least_depth join_depth least_area largest_area shortlist_score "
            "shortlist_gap keep_score least_visible_percent",
        ),
        (
            AgentDecoder,
            "least_level least_depth least_area split_percent merge_percent windows otsu_margin",
        ),
    ],
)
def test_each_field_is_stored_under_its_released_key(section_type, expected_keys):
    """A round trip cannot detect two swapped keys, so each field gets a distinct value."""
    expected = {key: index for index, key in enumerate(expected_keys.split())}
    section = section_type(*expected.values())
    assert encode_section(section) == expected
    assert decode_section(section_type, expected) == section


def test_stored_key_is_independent_of_attribute_name():
    assert encode_section(Section(min_area_px=9)) == {"least_area": 9}
    assert decode_section(Section, {"least_area": 9}) == Section(min_area_px=9)


def test_field_without_key_is_rejected():
    @dataclass(frozen=True)
    class Extended(Section):
        radius_px: int = 1

    message = r"Extended\.radius_px declares 0 stored keys, expected 1"
    with pytest.raises(TypeError, match=message):
        encode_section(Extended())
    with pytest.raises(TypeError, match=message):
        decode_section(Extended, {"least_area": 9})


def test_duplicate_key_is_rejected():
    @dataclass(frozen=True)
    class Extended(Section):
        max_area_px: Annotated[int, Key("least_area")] = 1

    with pytest.raises(TypeError, match="max_area_px repeats the key 'least_area'"):
        encode_section(Extended())


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"least_area": 9, "min_area_px": 9}, r"undeclared keys \['min_area_px'\]"),
        ({"note": "text"}, r"lacks the keys \['least_area'\]"),
    ],
)
def test_undeclared_or_missing_stored_key_is_rejected(stored, message):
    with pytest.raises(ValueError, match=message):
        decode_section(Section, stored)
