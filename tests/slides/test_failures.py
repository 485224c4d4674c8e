import json
import resource
import socket
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
import tifffile
from distributed import Client, LocalCluster

from greenseg import Model
from greenseg.pipeline.jobs import workers

PROGRAM_TEMPLATE = """
import os, sys
from greenseg.cli.main import main
from greenseg.pipeline.jobs.slide import checkpoints, job, tile_grid
tile_grid.TILE_SIDE_PX = 253
{}
sys.exit(main(sys.argv[1:]))
"""
EXPORT_ARGUMENTS = ("--export", "labels,overlay,csv,geojson,imagej")


def make_command(*argv, setup=""):
    return [sys.executable, "-c", PROGRAM_TEMPLATE.format(setup), "run", *EXPORT_ARGUMENTS, *argv]


def read_outputs(directory="greenseg-out"):
    return {
        path.name: path.read_bytes()
        for path in Path(directory).glob("[!.]*")
        if path.name != "summary.csv"
    }


@pytest.fixture
def slide(run_command, write_slide, tissue, small_tile_size):
    return write_slide("a.tif", tissue, [2], compression="jpeg")


def test_killed_run_resumes_and_writes_identical_files(run_command, slide):
    clean_record = json.loads(
        run_command("run", slide, *EXPORT_ARGUMENTS, "--out", "clean", "--json")[1][0]
    )
    kill_setup = "save = checkpoints.Checkpoints.save_tile\n"
    kill_setup += "checkpoints.Checkpoints.save_tile = "
    kill_setup += "lambda s, i, f: os.kill(os.getpid(), 9) if i == 8 else save(s, i, f)"
    assert subprocess.run(make_command(slide, setup=kill_setup)).returncode == -9
    checkpoint_files = sorted(Path("greenseg-out").rglob("*.npz"))
    assert read_outputs() == {} and len(checkpoint_files) >= 6
    checkpoint_files[0].write_bytes(b"")  # A power failure can leave an empty checkpoint.
    spy_setup = "original = job.segment_tile\n"
    spy_setup += "job.segment_tile = lambda *a: print('tile') or original(*a)"
    stdout = subprocess.check_output(make_command(slide, setup=spy_setup), text=True)
    assert stdout.count("tile") == 10 - len(checkpoint_files) + 1 and clean_record["count"] > 500
    assert read_outputs() == read_outputs("clean")
    assert not list(Path("greenseg-out").rglob("*.tiles"))


def test_checkpoints_are_not_reused_with_different_options(run_command, slide):
    exit_setup = (
        "checkpoints.Checkpoints.delete_all = lambda s: s.directory.exists() and os._exit(9)"
    )
    assert (
        subprocess.run(make_command(slide, "--model", "he-fast", setup=exit_setup)).returncode == 9
    )
    assert (
        run_command("run", slide, *EXPORT_ARGUMENTS)[0]
        == run_command("run", slide, *EXPORT_ARGUMENTS, "--out", "clean")[0]
        == 0
    )
    assert read_outputs() == read_outputs("clean")


@pytest.mark.parametrize("intact_fraction", [0, 0.5])
def test_unreadable_tile_is_reported_and_outputs_are_marked_incomplete(
    run_command, slide, intact_fraction
):
    original_content = Path(slide).read_bytes()
    with tifffile.TiffFile(slide) as tiff, Path(slide).open("r+b") as file:
        offset = tiff.pages[0].dataoffsets[0]
        size = tiff.pages[0].databytecounts[0]
        file.seek(offset + int(intact_fraction * size))
        file.write(bytes(size - int(intact_fraction * size)))
    status, stdout, (line,) = run_command("run", slide, "--json")
    assert (status, stdout) == (1, [])
    assert "4 of 10 tiles could not be read" in line
    assert "x = 0, y = 0" in line
    assert sorted(read_outputs()) == [
        "a.incomplete.csv",
        "a.incomplete.density.csv",
        "a.incomplete.geojson",
        "a.incomplete.html",
        "a.incomplete.overlay.jpg",
    ]
    Path(slide).write_bytes(original_content)
    assert run_command("run", slide)[0] == 0
    assert sorted(read_outputs()) == [
        "a.csv",
        "a.density.csv",
        "a.geojson",
        "a.html",
        "a.overlay.jpg",
    ]


@pytest.mark.parametrize("max_file_bytes", [20_000, 300_000])
def test_full_disk_leaves_no_partial_output(slide, max_file_bytes):
    process = subprocess.run(
        make_command(slide),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)
        ),
    )
    assert process.returncode == 1
    assert process.stderr.rstrip().endswith("File too large")
    assert read_outputs() == {}
    assert "Traceback" not in process.stderr


@pytest.mark.parametrize(
    ("side", "message"), [(2**31 - 1, "over the limit"), (900_000, "too few tiles")]
)
def test_implausible_header_dimensions_are_rejected(
    run_command, write_slide, tissue, side, message
):
    with tifffile.TiffFile(write_slide("a.tif", tissue[:256, :256])) as tiff:
        offsets = [tiff.pages[0].tags[name].valueoffset for name in ("ImageWidth", "ImageLength")]
    with Path("a.tif").open("r+b") as file:
        for offset in offsets:
            file.seek(offset)
            file.write(struct.pack("<I", side))
    status, _, (line,) = run_command("run", "a.tif")
    assert status == 1 and message in line


def test_segmentation_error_is_not_reported_as_read_error(run_command, slide, monkeypatch):
    def raise_value_error(*_):
        raise ValueError("the cause")

    monkeypatch.setattr("greenseg.pipeline.jobs.slide.job.segment_tile", raise_value_error)
    assert run_command("run", slide)[2] == ["a.tif: the cause"] and read_outputs() == {}


def test_pending_task_fails_when_scheduler_is_lost(monkeypatch):
    monkeypatch.setattr(workers, "_POLL_INTERVAL_S", 0.01)
    unresponsive_client = Mock(submit=lambda job: Future())
    states = [False, True, True]
    with pytest.raises(workers.ClusterConnectionError):
        workers.Workers(1, unresponsive_client, states.pop).run_task(print)
    assert states == []


@pytest.mark.slow
def test_late_workers_are_used_single_threaded_until_scheduler_closes(
    run_command, tile_file, monkeypatch
):
    monkeypatch.setattr(workers, "_CONNECT_TIMEOUT_S", 2)
    for index in range(40):
        Path(f"{index}.png").symlink_to(tile_file)
    barrier = threading.Barrier(5, timeout=60)
    original_segment = Model.segment
    thread_counts = set()
    barrier_passed = threading.Event()
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **options) as cluster:

        def segment_after_barrier(*args, **kwargs):
            thread_counts.add(kwargs["options"].threads)
            if len(cluster.workers) == 1:
                cluster.new_spec["options"]["nthreads"] = 8
                cluster.scale(2)
            with suppress(threading.BrokenBarrierError):
                barrier.wait(0.4)
                barrier_passed.set()
            barrier.reset()
            if barrier_passed.is_set():
                cluster.loop.add_callback(cluster.scheduler.close)
            return original_segment(*args, **kwargs)

        monkeypatch.setattr(Model, "segment", segment_after_barrier)
        status, _, lines = run_command(
            "run", ".", "--json", "--scheduler", cluster.scheduler_address
        )
    assert barrier_passed.is_set() and thread_counts == {1} and status == 1
    assert [line for line in lines if "greenseg" in line] == [
        f"greenseg: {cluster.scheduler_address}: the connection to the scheduler was lost"
    ]


def test_cluster_that_loses_a_worker_writes_identical_files(
    run_command, slide, write_slide, tissue, tile_file, tmp_path
):
    inputs = [slide, write_slide("b.tif", tissue[::-1], [2]), tile_file]
    assert run_command("run", *inputs, *EXPORT_ARGUMENTS, "--out", "clean")[0] == 0
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        port = port_socket.getsockname()[1]
    # The first worker exits during its second tile.
    preload = "import os\nfrom greenseg.pipeline.jobs.slide import plan, tile_grid\n"
    preload += "tile_grid.TILE_SIDE_PX = 253\n"
    Path("healthy.py").write_text(preload)
    Path("failing.py").write_text(
        preload + "outcomes = [1, 0]\noriginal = plan.open_cached_file\n"
        "plan.open_cached_file = "
        "lambda *file: original(*file) if outcomes.pop(0) else os._exit(9)\n"
    )
    dask = Path(sys.executable).with_name("dask")
    address = f"tcp://127.0.0.1:{port}"
    loopback_flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker_command = [
        dask,
        "worker",
        address,
        *loopback_flags,
        "--no-nanny",
        "--nthreads",
        "1",
        "--local-directory",
        tmp_path,
        "--preload",
    ]
    processes = [
        subprocess.Popen(argv)
        for argv in (
            [dask, "scheduler", "--port", str(port), *loopback_flags],
            [*worker_command, "failing.py"],
            [*worker_command, "healthy.py"],
        )
    ]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        assert run_command("run", *inputs, *EXPORT_ARGUMENTS, "--scheduler", address)[0] == 0
        time.sleep(0.1)
        assert [process.poll() for process in processes] == [None, 9, None]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert read_outputs() == read_outputs("clean")
