"""Labels do not depend on the instruction set, the thread count or the tiling."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import greenseg
from greenseg import _core
from greenseg.box import Box
from greenseg.model_format.codec import decode_model
from greenseg.model_format.decoders import MaskDecoder
from greenseg.synthetic import draw_sample_image, draw_tile


def assert_instruction_sets_agree(model, image, size_um, monkeypatch):
    monkeypatch.setenv("GREENSEG_ISA", "scalar")
    reference = model.segment(image, size_um, threads=2)
    for isa in _core.list_instruction_sets()[1:]:
        monkeypatch.setenv("GREENSEG_ISA", isa)
        for threads in (1, 2, 5):
            result = model.segment(image, size_um, threads=threads)
            np.testing.assert_array_equal(result.labels, reference.labels)
            np.testing.assert_array_equal(result.probability, reference.probability)
            assert result.measurements.tobytes() == reference.measurements.tobytes()
    assert reference.labels.shape == reference.probability.shape == image.shape[:2]
    return reference


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1), (2, 3), (65, 127), (67, 1100)])
@pytest.mark.parametrize("size_um", [None, 0.17, 0.6])
def test_instruction_sets_and_thread_counts_agree_on_edge_case_sizes(
    he, shape, size_um, monkeypatch
):
    assert_instruction_sets_agree(he, draw_tile(*shape, nuclei=25)[0], size_um, monkeypatch)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1), (17, 33)])
def test_every_model_accepts_degenerate_shapes(model, synthetic_image, shape):
    result = model.segment(synthetic_image[100:, 100:][: shape[0], : shape[1]], threads=3)
    assert result.labels.shape == shape and result.labels.max() == result.count


@pytest.mark.slow
def test_instruction_sets_and_thread_counts_agree_on_real_images(model, real_image, monkeypatch):
    assert assert_instruction_sets_agree(model, real_image, None, monkeypatch).count > 0


def test_unsupported_instruction_set_is_rejected(he, tile, monkeypatch):
    monkeypatch.setenv(
        "GREENSEG_ISA", "sse4" if "neon" in _core.list_instruction_sets() else "neon"
    )
    with pytest.raises(ValueError, match="this CPU runs only: scalar"):
        he.segment(tile)


def test_model_is_thread_safe_across_image_sizes(model, synthetic_image):
    crops = [synthetic_image[: 90 + 20 * i, : 260 - 30 * i] for i in range(6)]
    sequential_labels = [model.segment(crop).labels for crop in crops]
    with ThreadPoolExecutor(4) as pool:
        for result, expected in zip(
            pool.map(model.segment, crops * 2), sequential_labels * 2, strict=True
        ):
            np.testing.assert_array_equal(result.labels, expected)


@pytest.mark.parametrize("diameter_px", [22, 18.5])
@pytest.mark.parametrize(
    "name", [name for name in greenseg.shipped_models() if greenseg.load(name).works_in_tiles]
)
def test_tile_with_full_halo_matches_full_image_foreground(name, diameter_px):
    model = greenseg.load(name)
    session = _core.Session(model.core)
    image = np.atleast_3d(draw_sample_image(model.input)[0])
    options = _core.Options()
    options.diameter_px = diameter_px
    full_result = session.segment(image, options)
    spacing = full_result.foreground_transform[2]
    halo = int(spacing * (model.core.receptive_field_radius + 2))
    box = Box(493, 471, 70, 60)
    read_box = box.expand(halo).intersect(Box(0, 0, *image.shape[1::-1]))
    options.calibration = session.calibrate(image, options)[0]
    crop = image[read_box.get_slices(Box(0, 0, 0, 0))]
    tile_result = session.segment_tile(crop, _core.Tile(box, box, read_box), options)
    left = round((tile_result.foreground_transform[0] + box.x) / spacing)
    top = round((tile_result.foreground_transform[1] + box.y) / spacing)
    height, width = tile_result.foreground.shape
    # The LCSB reads only pixels inside the tile, so its border is excluded.
    inner = np.s_[8:-8, 8:-8] if isinstance(decode_model(model).decoder, MaskDecoder) else np.s_[:]
    np.testing.assert_array_equal(
        tile_result.foreground[inner], full_result.foreground[top:, left:][:height, :width][inner]
    )
    assert tile_result.labels.shape == (60, 70)


@pytest.mark.parametrize("name", ["thyroid", "medsaab"])
def test_full_frame_model_rejects_tile(name, tile):
    box = Box(0, 0, *tile.shape[1::-1])
    with pytest.raises(ValueError, match="cannot work in tiles"):
        _core.Session(greenseg.load(name).core).segment_tile(
            tile[..., :1], _core.Tile(box, box, box), _core.Options()
        )
