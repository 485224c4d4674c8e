import io
import json
import threading
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

import greenseg
from greenseg.export.registry import ExportOptions
from greenseg.live import sources
from greenseg.live.frame import Frame
from greenseg.live.state import LiveState
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig
from greenseg.synthetic import draw_field, draw_tile


@pytest.mark.parametrize("source", ["video", "pi_camera"])
def test_json_record_and_saved_frame_match_run_command(
    source, request, start_live_server, run_command, tile_file
):
    client = start_live_server(request.getfixturevalue(source), "--pixel-size", "0.25")
    # After more than 4 frames, the 3-frame video has looped.
    record = client.wait_for_record(lambda record: record["frames_done"] > 4)
    argv = ("--json", "--model", "he-fast", "--pixel-size", 0.25, "--out", "o")
    expected = json.loads(run_command("run", tile_file, *argv)[1][0])
    assert set(expected) < set(record) and record["count"] == expected["count"] == 20
    assert record["total_energy_j"] > record["cost"]["energy_j"] > 0
    assert record["frames_per_second"] > 0 and 0.11 < record["focus"] < 0.5
    assert Image.open(io.BytesIO(client.send_request("/latest.jpg")[1])).size == (260, 200)

    saved_record = json.loads(client.send_request("/save", "POST")[1])
    rerun_record = json.loads(
        run_command("run", saved_record["input"], "--json", "--model", "he-fast", "--out", "o")[1][
            0
        ]
    )
    assert rerun_record["pixel_size_um"] == 0.25
    for output_record in (saved_record, rerun_record):
        assert (
            Path(output_record["outputs"]["csv"]).read_text()
            == Path(expected["outputs"]["csv"]).read_text()
        )


def test_directory_source_shows_newest_image_and_continues_after_errors(
    start_live_server, tile, tmp_path
):
    (input_directory := tmp_path / "in").mkdir()
    client = start_live_server("in", "--pixel-size", "0.25")
    assert "waiting" in client.wait_for_record(bool)["error"]
    assert (client.send_request("/latest.jpg")[0], client.send_request("/save", "POST")[0]) == (
        204,
        409,
    )
    Image.fromarray(tile).save(input_directory / "a.png")
    assert client.wait_for_record(lambda record: "count" in record)["count"] == 20
    (input_directory / "b.png").write_text("no image")
    assert "b.png" in client.wait_for_record(lambda record: "error" in record)["error"]
    Image.fromarray(draw_field()[0]).save(input_directory / "c.png")
    rejected_record = client.wait_for_record(
        lambda record: record["input"] == str(Path("in/c.png"))
    )
    assert "fluo" in rejected_record["error"] and "count" not in rejected_record
    assert client.send_request("/latest.jpg")[0] == 200
    Image.fromarray(draw_tile(nuclei=12)[0]).save(input_directory / "a.png")
    assert client.wait_for_record(lambda record: "count" in record)["count"] == 12


def test_saved_frame_preserves_channels(start_live_server, run_command, tmp_path):
    (tmp_path / "in").mkdir()
    intensity = draw_field(nuclei=15)[0]
    metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI"]}}
    tifffile.imwrite(
        tmp_path / "in/a.ome.tif", [intensity[::-1] // 3, intensity], metadata=metadata
    )
    client = start_live_server("in", "--model", "fluo", "--ring", "3")
    assert client.wait_for_record(lambda record: "count" in record)["channel_name"] == "DAPI"
    saved_record = json.loads(client.send_request("/save", "POST")[1])
    argv = ("--json", "--model", "fluo", "--ring", 3, "--out", "o")
    rerun_record = json.loads(run_command("run", saved_record["input"], *argv)[1][0])
    tables = [Path(record["outputs"]["csv"]).read_text() for record in (saved_record, rerun_record)]
    assert tables[0] == tables[1] and "ring_median_GFP" in tables[0]


def test_usb_camera_is_opened_as_v4l2_device(video, tile, monkeypatch):
    open_calls = []
    original_open = av.open
    monkeypatch.setattr(
        av,
        "open",
        lambda name, **open_options: (
            open_calls.append((name, open_options)) or original_open(video)
        ),
    )
    frames = sources.open_camera("2", (640, 480), threading.Event())
    np.testing.assert_array_equal(next(frames).pixels, tile)
    open_options = {"format": "video4linux2", "options": {"video_size": "640x480"}}
    assert open_calls == [("/dev/video2", open_options)]
    with pytest.raises(ValueError, match="stopped sending"):
        list(frames)


@pytest.mark.parametrize(
    ("source", "message"),
    [("missing.mp4", "no such file"), ("notes.mp4", "as video"), ("picamera", "python3-picamera2")],
)
def test_invalid_source_prints_one_error_line(run_command, source, message, monkeypatch):
    monkeypatch.setattr("greenseg.cli.live.install_stop_handler", threading.Event)
    Path("notes.mp4").write_text("no video")
    status, _, (line,) = run_command("live", source, "--port", 0)
    assert status == 1 and message in line


def test_frames_are_dropped_while_segmentation_is_in_progress(tile, tmp_path, monkeypatch):
    config = JobConfig(
        greenseg.load("he-fast"),
        SegmentOptions(pixel_size_um=0.25),
        ExportOptions(tmp_path / "out"),
    )
    live_state = LiveState(config, reuse_calibration=True)
    started_event = threading.Event()
    release_event = threading.Event()
    original_segment = live_state.stream.segment

    def segment_after_release(frame, **kwargs):
        started_event.set()
        release_event.wait()
        return original_segment(frame, **kwargs)

    monkeypatch.setattr(live_state.stream, "segment", segment_after_release)
    with live_state.stream:
        for index in range(9):
            live_state.submit_frame(Frame.from_pixels(str(index), tile))
            started_event.wait()
        release_event.set()
    record = live_state.get_status()
    assert (record["frames_done"], record["frames_dropped"], record["input"]) == (2, 7, "8")
