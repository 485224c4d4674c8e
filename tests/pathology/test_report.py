import base64
import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from greenseg.synthetic import draw_tile

NAME_WITH_MARKUP = '<img src=x onerror=alert(1)> & "é"'


def decode_images(page):
    return [
        np.asarray(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))))
        for source in page.sources
    ]


@pytest.mark.external
def test_slide_report_escapes_names_in_browser(
    run_command, write_slide, tissue, small_tile_size, load_in_browser
):
    contour = [[20, 20], [1500, 20], [1500, 1000], [20, 1000]]
    annotation = {
        "geometry": {"type": "Polygon", "coordinates": [contour]},
        "properties": {"name": f"</td>{NAME_WITH_MARKUP}"},
    }
    Path("r.geojson").write_text(json.dumps([annotation]))
    slide = write_slide(f"{NAME_WITH_MARKUP}.tif", tissue, [2])
    record = json.loads(
        run_command("run", slide, "--region", "r.geojson", "--classes", "--json")[1][0]
    )
    page = load_in_browser(record["outputs"]["report"])
    ((heading, total_row, region_row),) = page.tables
    assert f"{NAME_WITH_MARKUP}.tif" in page.text and region_row[0] == f"</td>{NAME_WITH_MARKUP}"
    assert total_row[heading.index("Count")] == str(record["count"]) and "stromal" in heading
    assert all(caption in page.text for caption in ("densest", "sparsest", "least certain"))
    _, *crops = decode_images(page)
    assert len(crops) >= 3 and all(crop.shape == (440, 440, 3) for crop in crops)


def test_crops_are_outlined_and_warnings_are_shown(run_command, parse_page):
    Image.fromarray(draw_tile(900, 900, 400)[0]).resize((110, 110)).resize((900, 900)).save("a.png")
    record = json.loads(
        run_command("run", "a.png", "--pixel-size", 0.25, "--export", "report", "--json")[1][0]
    )
    page = parse_page(Path("greenseg-out/a.html").read_text())
    assert record["warnings"] == ["out of focus"] and "Warning: out of focus" in page.text
    densest_crop = decode_images(page)[1].astype(int)
    assert np.mean(densest_crop[..., 1] > densest_crop[..., 0] + 100) > 0.01


def test_density_grid_counts_every_nucleus_and_color_scale_is_fixed(run_command, write_slide):
    hues = []
    for count in (25, 500):
        run_command("run", write_slide(f"{count}.tif", draw_tile(1000, 900, count)[0], [2]))
        grid = list(
            csv.DictReader(Path(f"greenseg-out/{count}.density.csv").read_text().splitlines())
        )
        table = np.loadtxt(f"greenseg-out/{count}.csv", delimiter=",", skiprows=1, usecols=(1, 2))
        for block in grid:
            x, y, width, height = (
                int(block[f"{k}_px"]) for k in ("left", "top", "width", "height")
            )
            expected_count = (
                ((table >= (x, y)) & (table < (x + width, y + height))).all(axis=1).sum()
            )
            assert int(block["count"]) == expected_count
            assert float(block["nuclei_per_mm2"]) == pytest.approx(
                expected_count / (width * height) * 16e6, abs=0.1
            )
        red, _, blue = np.asarray(Image.open(f"greenseg-out/{count}.overlay.jpg"))[:1000].mean(
            axis=(0, 1)
        )
        hues.append(red - blue)
    assert hues[0] < -60 and hues[1] > 30


def test_every_model_writes_report_even_for_empty_result(
    run_command, model, model_file, synthetic_image, parse_page
):
    Image.fromarray(synthetic_image).save("a.png")
    Image.fromarray(np.full_like(synthetic_image[:1, :1], 200)).save("b.png")
    assert run_command("run", "a.png", "b.png", "--model", model_file, "--export", "report")[0] == 0
    populated_page, empty_page = (
        parse_page(Path(f"greenseg-out/{stem}.html").read_text()) for stem in "ab"
    )
    assert int(populated_page.tables[0][1][1]) > 0 == int(empty_page.tables[0][1][1])
    assert str(model_file.parent) not in populated_page.text
