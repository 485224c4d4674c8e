"""Tests the models that a release saved. These files never change; see docs/development.md."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile

import greenseg
from greenseg import _core
from greenseg.evaluate.metrics import compute_scores
from greenseg.io.image_file import read_image
from greenseg.model_format import graph
from greenseg.model_format.codec import decode_model, encode_model
from greenseg.model_format.operations import load_graph
from greenseg.train import fit

RECORDS = {
    scores_file.with_name(f"{name}.gsm"): record
    for scores_file in sorted(Path(__file__).parent.glob("format-*/scores.json"))
    for name, record in json.loads(scores_file.read_text()).items()
}


def parametrize_models(name_part=""):
    paths = [path for path in RECORDS if name_part in path.stem]
    return pytest.mark.parametrize("path", paths, ids=[f"{p.parent.name}/{p.stem}" for p in paths])


def read_image_and_labels(path):
    stem = path.parent / RECORDS[path]["image"]
    return [read_image(stem.with_suffix(suffix)).pixels for suffix in (".png", ".labels.png")]


@parametrize_models()
def test_model_file_is_unchanged_and_scores_do_not_regress(path):
    record = RECORDS[path]
    image, truth = read_image_and_labels(path)
    assert zlib.crc32(path.read_bytes()) == record["file_crc"]
    # The tolerance is tight at the release's scale. Another estimate moves outlines by a pixel.
    scale = {key: record.get(key) for key in ("pixel_size_um", "diameter_px")}
    for options, tolerance in ((scale, 1e-4), ({}, 5e-3)):
        result = greenseg.load(path).segment(image, **options)
        assert abs(result.count - int(truth.max())) <= abs(record["count"] - int(truth.max()))
        scores = compute_scores(truth, result.labels)
        assert (
            scores["dice"] >= record["dice"] - tolerance
            and scores["pq"] >= record["pq"] - tolerance
        )


@parametrize_models()
def test_graph_outputs_match_recorded_checksums(path):
    def compute_output_checksum(model_graph):
        i, y, x = np.ogrid[: len(model_graph.inputs), :40, :50]
        maps = ((i * 37 + y * y * (i + 3) + x * 11 + x * y) % 256 - 128).astype(np.int8)
        return zlib.crc32(
            b"".join(output.tobytes() for output in load_graph(model_graph).run(list(maps)))
        )

    graphs = decode_model(greenseg.load(path)).get_graphs()
    assert sorted(map(compute_output_checksum, graphs)) == RECORDS[path]["graph_crcs"]


@parametrize_models("classes")
def test_classifier_separates_large_and_small_nuclei(path):
    table = (
        greenseg.load(path).segment(read_image_and_labels(path)[0], 0.25, classes=True).measurements
    )
    assert set(table["class"][table["area_px"] < 400]) == {"small"}
    assert set(table["class"][table["area_px"] > 450]) == {"large"}


@parametrize_models("linking")
def test_linker_segments_3d_objects(path):
    stack, truth = (
        tifffile.imread(path.with_name(f"stack{suffix}.tif")) for suffix in ("", ".labels")
    )
    scores = compute_scores(truth, greenseg.load(path).segment_stack(stack).labels)
    assert scores["f1"] == 1 and scores["pq"] > 0.8


@pytest.mark.parametrize(
    ("directory", "preprocessor_count", "added_operations"),
    [("format-1", 3, set()), ("format-2", 6, {graph.Argmax, graph.Select})],
)
def test_models_cover_every_operation_preprocessor_and_method(
    directory, preprocessor_count, added_operations
):
    models = [
        decode_model(greenseg.load(path)) for path in RECORDS if path.parent.name == directory
    ]
    operations = {
        type(node)
        for model in models
        for model_graph in model.get_graphs()
        for node in model_graph.get_feature_maps()
    }
    assert operations >= added_operations | {
        *(
            graph.Import,
            graph.Filter,
            graph.MinMaxFilter,
            graph.Forest,
            graph.Lookup,
            graph.LocalBinaryPattern,
        )
    }
    assert len({model.preprocessor.params["kind"] for model in models}) == preprocessor_count
    assert len({model.decoder.kind for model in models}) == 3


@parametrize_models()
def test_model_can_be_explained(path, run_command):
    y, x = np.argwhere(read_image_and_labels(path)[1] == 1).mean(axis=0)
    image = path.parent / f"{RECORDS[path]['image']}.png"
    assert (
        run_command("explain", image, "--model", path, "--at", f"{x},{y}", "--out", "a.html")[0]
        == 0
    )
    assert "This pixel is in object" in Path("a.html").read_text()


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path,
            id=f"{path.parent.name}/{path.stem}",
            marks=() if path.stem == "stains-outlines" else pytest.mark.slow,
        )
        for path in RECORDS
        if "outlines" in path.stem
    ],
)
@pytest.mark.usefixtures("short_training")
def test_model_can_be_fine_tuned(path):
    pairs = [read_image_and_labels(path)]
    trained = fit.train(pairs, quick=True, start=path, held_out=pairs)
    old, new = (
        decode_model(model).pixel_graph.get_forests()
        for model in (greenseg.load(path), trained.model)
    )
    assert len(new) == len(old) + 1
    assert trained.scores["trained"]["pq"] > 0.9


@parametrize_models()
def test_conversion_to_newest_format_preserves_fields_and_labels(path):
    old = greenseg.load(path)
    image = read_image_and_labels(path)[0]
    new = greenseg.Model(encode_model(decode_model(old)))
    assert _core.parse_model_params(new.file_content) == _core.parse_model_params(old.file_content)
    np.testing.assert_array_equal(new.segment(image).labels, old.segment(image).labels)
