import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import greenseg
from greenseg.box import Box
from greenseg.evaluate.metrics import compute_scores
from greenseg.io.annotations import read_annotations
from greenseg.io.image_file import read_image
from greenseg.pipeline.jobs.slide import label_writer, plan, tile_grid
from greenseg.synthetic import draw_field, draw_tile


def run_tiled_segmentation(run, path, *argv):
    status, (line,), _ = run("run", path, "--json", "--export", "labels,csv,geojson", *argv)
    record = json.loads(line)
    assert status == 0 and "downsample" in record
    return tifffile.imread(record["outputs"]["labels"]), record


def assert_same_up_to_numbering(actual, expected):
    pairs = np.unique(actual.astype(np.int64) << 32 | expected)
    assert len(pairs) == actual.max() + 1 == expected.max() + 1 and pairs[0] == 0


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 99),
    st.integers(90, 400),
    st.sampled_from([0.25, 0.31, 0.5]),
    st.sampled_from(["he", "he-fast"]),
)
def test_tiled_equals_untiled_for_any_tile_size(
    run_command, write_slide, monkeypatch, seed, side, size_um, name
):
    monkeypatch.setattr(tile_grid, "TILE_SIDE_PX", side)
    rgb = draw_tile(500 + seed, 700 - seed, 300, seed)[0]
    actual = run_tiled_segmentation(
        run_command, write_slide("a.tif", rgb, [2], size_um), "--model", name
    )[0]
    assert_same_up_to_numbering(actual, greenseg.load(name).segment(rgb, size_um).labels)


@pytest.mark.parametrize(("name", "side"), [("he", 130), ("he", 333), ("nsgusl", 600)])
def test_tiled_equals_untiled_on_real_tissue(
    run_command, write_slide, monkeypatch, real_tile, name, side
):
    monkeypatch.setattr(tile_grid, "TILE_SIDE_PX", side)
    actual = run_tiled_segmentation(
        run_command, write_slide("a.tif", real_tile, [2]), "--model", name
    )[0]
    assert_same_up_to_numbering(actual, greenseg.load(name).segment(real_tile, 0.25).labels)


def test_tiled_equals_untiled_in_fluorescence(run_command, write_slide, fluo, small_tile_size):
    intensity = draw_field(900, 800, 400)[0]
    actual = run_tiled_segmentation(
        run_command, write_slide("a.tif", intensity, [2]), "--model", "fluo"
    )[0]
    assert_same_up_to_numbering(actual, fluo.segment(intensity, 0.25).labels)


def test_real_aperio_slide_matches_untiled_result(run_command, data_directory, he):
    path = data_directory / "files/CMU-1-Small-Region.svs"
    (line,) = run_command("run", path, "--json")[1]
    assert list(json.loads(line)["outputs"]) == ["geojson", "overlay", "csv", "report", "density"]
    actual = read_annotations(Path("greenseg-out/CMU-1-Small-Region.geojson"), (2967, 2220))[0]
    assert_same_up_to_numbering(actual, he.segment(read_image(path).pixels, 0.499).labels)
    assert not list(Path("greenseg-out").rglob("*.tiles"))


def test_large_slide_is_read_at_model_scale_and_background_is_skipped(
    run_command, write_slide, tissue, he, small_tile_size, monkeypatch
):
    monkeypatch.setattr(plan, "MAX_IN_MEMORY_PIXELS", 0)
    monkeypatch.setattr(label_writer, "_MAX_STRIPPED_SIDE_PX", 0)
    labels, record = run_tiled_segmentation(run_command, write_slide("a.tif", tissue, [2, 8]))
    assert record["downsample"] == 2 and record["pixel_size_um"] == 0.25
    assert compute_scores(he.segment(tissue, 0.25).labels, labels)["f1"] > 0.99
    assert labels[900:960, 1900:1960].any()
    areas = np.bincount(labels.ravel())[1:].tolist()
    rows = list(csv.DictReader(Path(record["outputs"]["csv"]).read_text().splitlines()))
    assert [float(row["area_um2"]) * 16 for row in rows] == areas
    polygons = shapely.from_geojson(Path(record["outputs"]["geojson"]).read_text()).geoms
    assert [polygon.area for polygon in polygons if polygon.is_valid] == areas
    full_tissue_record = run_tiled_segmentation(
        run_command, write_slide("b.tif", np.hstack([tissue[:, :1050]] * 2), [2, 8])
    )[1]
    assert (
        record["cost"]["stages"]["planes"]["bytes"]
        < 0.7 * full_tissue_record["cost"]["stages"]["planes"]["bytes"]
    )


def test_overview_is_colored_where_nuclei_are_detected(run_command, write_slide, tissue):
    assert run_command("run", write_slide("a.tif", tissue, [2]))[0] == 0
    overview = np.asarray(Image.open("greenseg-out/a.overlay.jpg")).astype(int)
    assert overview.shape == (625, 1050, 3)  # The height includes the color bar.
    assert overview[100:550, :400, 2].mean() < tissue[:, :800, 2].mean() - 40
    assert overview[100:300, 800:].min() > 235


def test_blank_slide_has_no_nuclei(run_command, write_slide, monkeypatch):
    monkeypatch.setattr(plan, "MAX_IN_MEMORY_PIXELS", 0)
    labels, record = run_tiled_segmentation(
        run_command, write_slide("a.tif", np.full((700, 900, 3), 240, np.uint8), [4, 16])
    )
    assert record["count"] == labels.max() == 0 and run_command("run", "a.tif")[0] == 0


def test_openslide_matches_direct_reader_and_missing_tiles_are_background(
    write_slide, tissue, tmp_path
):
    path = write_slide(tmp_path / "a.tif", tissue[:1024, :1024], [2])
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        sizes = tiff.pages[0].tags["TileByteCounts"]
        sizes.overwrite((0, *sizes.value[1:]))
    direct_image = read_image(path)
    openslide_image = read_image(Path(shutil.copy(path, tmp_path / "a.ndpi")))
    assert direct_image.header.levels == openslide_image.header.levels
    for downsample, box in ((1, Box(0, 0, 1024, 300)), (2, Box(101, 77, 300, 250))):
        np.testing.assert_array_equal(
            direct_image.read(downsample, box), openslide_image.read(downsample, box)
        )
    assert direct_image.read(1, Box(0, 0, 128, 128)).min() == 255


def test_vendor_format_is_read_with_openslide(run_command, write_slide, tissue):
    tiff_labels = run_tiled_segmentation(run_command, write_slide("a.tif", tissue, [2]))[0]
    np.testing.assert_array_equal(
        run_tiled_segmentation(run_command, write_slide("b.NDPI", tissue, [2]))[0], tiff_labels
    )
    Path("c.mrxs").write_text("without its data directory")
    assert "c.mrxs: the image is truncated or corrupt" in run_command("run", "c.mrxs")[2][0]
