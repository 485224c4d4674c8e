import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import greenseg
from greenseg.export.exporter import Exporter
from greenseg.export.registry import EXPORTERS, ExportOptions
from greenseg.live.frame import Frame
from greenseg.live.state import LiveState
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.synthetic import draw_field, draw_stack


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def stack_file(tmp_path):
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, draw_stack(nuclei=9)[0], imagej=True, metadata={"axes": "ZYX"})
    return path


def test_records_and_files_equal_those_of_the_command(run_command, tile, tissue, write_slide):
    Path("in").mkdir()
    Image.fromarray(tile).save("in/tile.png")
    write_slide("in/slide.tif", tissue[:400, :600], [2])
    arguments = "in", "--out", "command", "--pixel-size", 0.25, "--classes", "--json"
    status, lines, _ = run_command("run", *arguments)
    records = list(greenseg.process_files("in", "python", pixel_size_um=0.25, classes=True))

    assert status == 0 and [record.downsample for record in records] == [1, None]
    for record, line in zip(records, lines, strict=True):
        expected = json.loads(line)
        assert record.count > 10 and record.to_dict().keys() == expected.keys()
        for key in expected.keys() - {"seconds", "cost", "outputs"}:
            assert getattr(record, key) == expected[key], key
        for name, path in expected["outputs"].items():
            assert Path(record.outputs[name]).read_bytes() == Path(path).read_bytes(), name
    assert pickle.loads(pickle.dumps(records)) == records
    assert [row["count"] for row in read_rows("python/summary.csv")] == [
        str(record.count) for record in records
    ]


def test_plate_shares_one_calibration(tmp_path):
    for seed, well in enumerate(("A01", "B02", "C03")):
        Image.fromarray(draw_field(nuclei=12, seed=seed)[0]).save(tmp_path / f"p_{well}_s1.png")
    records = list(greenseg.process_files(tmp_path, tmp_path / "out", model="fluo", export="table"))
    assert [(record.well, record.count) for record in records] == [
        ("A01", 12),
        ("B02", 12),
        ("C03", 12),
    ]
    assert len({record.assumed_diameter_px for record in records}) == 1
    assert len(read_rows(tmp_path / "out/objects.csv")) == 36
    assert (tmp_path / "out/plate.html").exists()


def test_failed_inputs_have_error_records_and_others_continue(tile_file, tmp_path, caplog):
    (tmp_path / "empty").mkdir()
    (tmp_path / "corrupt.png").write_bytes(tile_file.read_bytes()[:300])
    inputs = [tmp_path / "empty", tmp_path / "corrupt.png", tile_file]
    empty, corrupt, valid = greenseg.process_files(inputs, tmp_path / "out", pixel_size_um=0.25)
    assert "no images" in empty.error and "corrupt" in corrupt.error and corrupt.count is None
    assert valid.error is None and valid.count == 20
    assert len(caplog.records) == 2


def test_summary_is_written_when_iteration_stops_early(tile, tmp_path):
    for name in "abc":
        Image.fromarray(tile).save(tmp_path / f"{name}.png")
    records = greenseg.process_files(tmp_path, tmp_path / "out", pixel_size_um=0.25, threads=1)
    next(records)
    records.close()
    assert [row["results"] for row in read_rows(tmp_path / "out/summary.csv")] == ["a"]


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"pixel_size_um": 50}, ValueError, "pixel size is 50"),
        ({"export": ["labels", "pdf"]}, ValueError, "'pdf'"),
        ({"export": "cells"}, ValueError, "`ring`"),
        ({"plane": "3d", "export": "geojson"}, ValueError, "geojson"),
        ({"plane": -1}, ValueError, "`plane` is '-1'"),
        ({"pixel_size": 0.25}, TypeError, "pixel_size"),
    ],
)
def test_invalid_arguments_fail_before_iteration(
    tile_file, tmp_path, arguments, error_type, message
):
    with pytest.raises(error_type, match=message):
        greenseg.process_files(tile_file, tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_errors_name_parameters_in_python_and_flags_in_the_command(run_command, stack_file):
    (record,) = greenseg.process_files(stack_file, model="fluo")
    assert "`plane='3d'`" in record.error and "--" not in record.error
    _, _, (message,) = run_command("run", stack_file, "--model", "fluo")
    assert "--plane 3d" in message and "`" not in message


def test_registered_exporter_reaches_every_input_type(
    monkeypatch, tmp_path, tile, tile_file, stack_file, tissue, write_slide, he, small_tile_size
):
    class IdExporter(Exporter):
        name = "ids"
        suffix = ".ids.txt"

        def add_objects(self, batch):
            np.savetxt(self.file, batch.measurements["id"], "%d")

    monkeypatch.setitem(EXPORTERS, "ids", IdExporter)
    output_directory = tmp_path / "out"
    slide_file = write_slide(tmp_path / "slide.tif", tissue[:700, :900], [2])
    records = [
        *greenseg.process_files([tile_file, slide_file], output_directory, export="ids"),
        *greenseg.process_files(stack_file, output_directory, export="ids", plane="3d"),
    ]
    state = LiveState(JobConfig(he, exports=ExportOptions(output_directory, ("ids",))), True)
    with state.stream:
        state.submit_frame(Frame.from_pixels("camera", tile))
    records.append(state.save_frame())

    assert len(records) == 4
    for record in records:
        assert record.count > 5
        assert np.loadtxt(record.outputs["ids"]).tolist() == [*range(1, record.count + 1)]
