import contextlib
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import greenseg
from greenseg import ModelError, _core
from greenseg.model_format import codec, graph
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.decoders import OutlineDecoder
from greenseg.model_format.graph import Graph, Pass, Tap, make_filter
from greenseg.model_format.model_spec import ModelSpec

HEADER_BYTES = 20


def replace_payload(file, payload):
    """Returns `file` with a new payload, length and checksum, and the same format version."""
    return file[:12] + struct.pack("<iI", len(payload), zlib.crc32(payload)) + payload


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: b"", "not a greenseg model"),
        (lambda content: b"\x80\x04 a pickle", "not a greenseg model"),
        (lambda content: content[:10], "ends inside"),
        (lambda content: content[:-1], "ends inside"),
        (lambda content: content + b"\0", "unexpected bytes"),
        (lambda content: content[:400] + bytes([content[400] ^ 1]) + content[401:], "checksum"),
        (
            lambda content: content[:8] + struct.pack("<i", 99) + content[12:],
            "version 99.*upgrade greenseg",
        ),
        (lambda content: replace_payload(content, content[HEADER_BYTES:-4]), "ends inside"),
        (
            lambda content: replace_payload(
                content, content[HEADER_BYTES:-4] + struct.pack("<i", 9999)
            ),
            " is 9999, expected",
        ),
        (
            lambda content: replace_payload(
                content, content[HEADER_BYTES:].replace(b'{"', b'!"', 1)
            ),
            "card",
        ),
    ],
)
def test_corrupt_file_is_rejected_with_specific_message(model_file, tmp_path, corrupt, message):
    path = tmp_path / "bad.gsm"
    path.write_bytes(corrupt(model_file.read_bytes()))
    with pytest.raises(ModelError, match=f"bad.gsm: .*{message}"):
        greenseg.load(path)


def test_fuzzed_payload_with_valid_checksum_is_rejected_or_runs(model_file, synthetic_image):
    rng = np.random.default_rng(0)
    payload = model_file.read_bytes()[HEADER_BYTES:]
    success_count = 0
    for iteration in range(100):
        mutated = bytearray(payload)
        offset = rng.integers(len(payload) - 4 if iteration % 2 else min(3000, len(payload) - 4))
        mutated[offset : offset + 4] = struct.pack(
            "<i", rng.choice([-(2**31), -1, 0, 1, 63, 200, 2**31 - 1])
        )
        with contextlib.suppress(ValueError):
            result = greenseg.Model(
                replace_payload(model_file.read_bytes(), bytes(mutated))
            ).segment(synthetic_image[:64, :64])
            assert result.labels.max() == result.count
            success_count += 1
    assert 0 < success_count < 100


def test_table_graph_that_reads_other_entries_is_rejected():
    inputs = graph.make_inputs(_core.REGION_FEATURE_COUNT)
    offset_graph = Graph(inputs, [make_filter({Tap(Pass(0).import_map(inputs[0]), 0, 1): 1})])
    with pytest.raises(ModelError, match="region graph reads outside"):
        greenseg.Model(encode_model(ModelSpec(decoder=OutlineDecoder(region_scorer=offset_graph))))


def test_decode_encode_round_trip_preserves_fields(model):
    assert _core.parse_model_params(encode_model(decode_model(model))) == _core.parse_model_params(
        model.file_content
    )


@pytest.mark.parametrize(
    ("section", "overrides", "message"),
    [
        (None, {"tracking": {"count": 3}}, "the field 'tracking'.*upgrade greenseg"),
        ("input", {"glow": 1}, "the field 'glow'.*upgrade greenseg"),
        ("input", {"kind": "x-ray"}, "the input 'x-ray'.*upgrade greenseg"),
        ("method", {"kind": "snakes"}, "the method 'snakes'.*upgrade greenseg"),
        ("scales", {"working_nm": None}, "working_nm is missing"),
        ("scales", {"working_nm": "500"}, "working_nm has the wrong type"),
        ("input", {"eosin": (1, 2)}, "eosin has the wrong length"),
        (None, {"map_names": "a,b,c,d"}, "no map named 'foreground'"),
    ],
)
def test_error_names_unknown_missing_or_mistyped_field(section, overrides, message):
    fields = _core.parse_model_params(encode_model(ModelSpec()))
    (fields[section] if section else fields).update(overrides)
    with pytest.raises(ModelError, match=message):
        greenseg.Model(codec.serialize_model_file(fields))


def test_field_order_is_ignored_and_defaults_are_optional():
    fields = _core.parse_model_params(encode_model(ModelSpec()))
    minimal_fields = dict(reversed(fields.items())) | {"input": {"kind": "stains"}}
    assert _core.parse_model_params(codec.serialize_model_file(minimal_fields)) == fields


def test_decoder_selects_feature_maps_by_name(he, tile):
    model_spec = decode_model(he)
    outputs = [
        model_spec.pixel_graph.inputs[1],
        *reversed(model_spec.pixel_graph.outputs),
        model_spec.pixel_graph.inputs[2],
    ]
    names = "spare,second tone,tone,height,foreground,other"
    extended_spec = replace(
        model_spec, pixel_graph=Graph(model_spec.pixel_graph.inputs, outputs), map_names=names
    )
    labels = greenseg.Model(encode_model(extended_spec)).segment(tile).labels
    np.testing.assert_array_equal(labels, he.segment(tile).labels)


def test_every_key_is_documented(model):
    def iter_keys(fields):
        for key, value in fields.items():
            yield value if key == "kind" else key
            if isinstance(value, dict):
                yield from iter_keys(value)
            elif isinstance(value, list):
                for section in value:
                    yield from iter_keys(section)

    documentation = (Path(__file__).parents[2] / "docs/model-format.md").read_text()
    assert {
        key
        for key in iter_keys(_core.parse_model_params(model.file_content))
        if f"`{key}`" not in documentation
    } == set()


def test_nsgusl_parameter_count_does_not_exceed_paper():
    assert decode_model(greenseg.load("nsgusl")).count_parameters() <= 800_000


def test_unknown_model_error_lists_shipped_models():
    with pytest.raises(FileNotFoundError, match=r"eh: .*\(fluo, he"):
        greenseg.load("eh")


def test_shipped_models_are_small_and_credit_their_data(model):
    assert model.file_bytes <= 2_000_000
    assert model.card["data_credit"] and model.card["data_licence"]
