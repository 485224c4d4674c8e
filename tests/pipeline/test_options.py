import dataclasses
import json
from pathlib import Path

import pytest
from PIL import Image

import greenseg
from greenseg import SegmentOptions
from greenseg.options import FLAGS
from greenseg.pipeline.jobs.fingerprint import compute_config_fingerprint
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.synthetic import draw_field, draw_tile


def test_options_object_equals_keywords_and_is_overridden_by_them(he, tile):
    options = SegmentOptions(pixel_size_um=0.25, classes=True, ring=3)
    expected = he.segment(tile, 0.25, classes=True, ring=3).measurements
    assert he.segment(tile, options=options).measurements.tolist() == expected.tolist()
    assert greenseg.Stream(he, options=options).segment(tile).measurements.dtype == expected.dtype
    overridden = he.segment(tile, 0.3, options=options, ring=None)
    assert overridden.pixel_size_um == 0.3 and overridden.cell_labels is None
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.ring = 4


def test_every_option_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    for option in dataclasses.fields(SegmentOptions):
        assert f"{option.name}:" in SegmentOptions.__doc__
        assert option.name in (docs / "python.md").read_text()
    for flag in FLAGS.values():
        assert flag.name in (docs / "commands.md").read_text()


def test_fingerprint_depends_on_exactly_the_options_that_affect_results(fluo):
    values = {
        "pixel_size_um": 0.5,
        "z_step_um": 2,
        "diameter_px": 20,
        "magnification": 20,
        "calibration": fluo.calibrate(draw_field()[0]),
        "axes": "YX",
        "channel": 1,
        "channel_names": ["DAPI"],
        "force": True,
        "classes": True,
        "ring": 3,
        "positive": "0>1",
        "regions": {"a": [(0, 0), (9, 0), (0, 9)]},
        "threads": 2,
        "grid_g_per_kwh": 1,
        "core_watts": 1,
    }
    assert values.keys() == {option.name for option in dataclasses.fields(SegmentOptions)}
    default = compute_config_fingerprint(JobConfig(fluo))
    unaffected = {
        name
        for name, value in values.items()
        if compute_config_fingerprint(JobConfig(fluo, SegmentOptions(**{name: value}))) == default
    }
    assert unaffected == {"threads", "grid_g_per_kwh", "core_watts"}


def test_evaluate_uses_the_magnification_that_run_uses(run_command, write_slide, monkeypatch):
    rgb, labels = draw_tile(256, 256, nuclei=20)
    for name in ("images", "labels"):
        Path("data", name).mkdir(parents=True)
    write_slide("data/images/a.svs", rgb, size_um=100, description="Aperio Image|AppMag = 20")
    Image.fromarray(labels.astype("u2")).save("data/labels/a.png")
    magnifications = []
    segment = greenseg.Model.segment_in_session

    def record_magnification(model, session, image, options):
        magnifications.append(options.magnification)
        return segment(model, session, image, options)

    monkeypatch.setattr(greenseg.Model, "segment_in_session", record_magnification)
    status, (line,), _ = run_command("evaluate", "data", "--json")
    assert status == 0 and json.loads(line)["images"] == 1
    assert magnifications == [20]
