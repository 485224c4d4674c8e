import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from greenseg.synthetic import draw_field

ZCYX_STACK = np.array([draw_field(160, 200, 4 + k, seed=k)[0] for k in range(6)]).reshape(
    3, 2, 160, 200
)


def run_and_get_counts(run, *argv):
    status, lines, messages = run("run", "--model", "fluo", "--json", *argv)
    return [json.loads(line)["count"] for line in lines] if status == 0 else messages


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "ZCYX", "Channel": {"Name": ["GFP & co", "DAPI"]}}},
        {"imagej": True, "metadata": {"axes": "ZCYX", "Labels": ["GFP & co", "DAPI"] * 3}},
    ],
)
def test_channel_is_selected_by_index_or_name_and_plane_by_index_or_all(run_command, options):
    tifffile.imwrite("stack.tif", ZCYX_STACK, **options)
    assert (
        "holds 3 images; pick one with --plane 0 to 2"
        in run_and_get_counts(run_command, "stack.tif")[0]
    )
    assert run_and_get_counts(run_command, "stack.tif", "--plane", "all") == [5, 7, 9]
    assert run_and_get_counts(run_command, "stack.tif", "--plane", 1, "--channel", 0) == [6]
    assert run_and_get_counts(run_command, "stack.tif", "--plane", 2, "--channel", "gfp & CO") == [
        8
    ]
    assert (
        "the channels are GFP & co, DAPI"
        in run_and_get_counts(run_command, "stack.tif", "--plane", 0, "--channel", "Cy5")[0]
    )
    assert "planes 0 to 2" in run_and_get_counts(run_command, "stack.tif", "--plane", 3)[0]
    assert "mean_intensity_1" in Path("greenseg-out/stack-plane2.csv").read_text()


def test_channel_axis_may_precede_plane_axis(run_command):
    tifffile.imwrite("stack.tif", ZCYX_STACK.swapaxes(0, 1), ome=True, metadata={"axes": "CZYX"})
    assert run_and_get_counts(run_command, "stack.tif", "--plane", "all", "--channel", 0) == [
        4,
        6,
        8,
    ]
    assert "--channel" in run_and_get_counts(run_command, "stack.tif", "--plane", 0)[0]


def test_rgba_palette_and_inverted_grayscale_give_identical_csv(run_command):
    gray = (ZCYX_STACK[0, 0] // 12).astype(np.uint8)
    Image.fromarray(gray).save("plain.png")
    Image.fromarray(gray).convert("RGBA").save("rgba.tif", compression="tiff_lzw", dpi=(96, 96))
    tifffile.imwrite(
        "ramp.tif", gray, colormap=np.outer([0, 0, 257], np.arange(256)).astype(np.uint16)
    )
    tifffile.imwrite("inverted.tif", 255 - gray, photometric="miniswhite")
    assert run_and_get_counts(run_command, ".") == [4] * 4
    assert (
        len(
            {
                Path(f"greenseg-out/{stem}.csv").read_text()
                for stem in ("plain", "rgba", "ramp", "inverted")
            }
        )
        == 1
    )


@pytest.mark.parametrize("image_index", [8, 9])
def test_real_fluorescence_tiff_matches_labels_of_png(
    run_command, data_directory, fluo, image_index
):
    name = f"Ganglioneuroblastoma_{image_index}"
    (line,) = run_command("run", data_directory / f"files/{name}.tif", "--model", "fluo", "--json")[
        1
    ]
    assert json.loads(line)["pixel_size_um"] is None
    png_pixels = np.asarray(Image.open(next(data_directory.glob(f"kromp/*/images/{name}.png"))))
    np.testing.assert_array_equal(
        Image.open(f"greenseg-out/{name}.labels.tif"), fluo.segment(png_pixels).labels
    )
