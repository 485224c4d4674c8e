import json
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from PIL import Image


@contextmanager
def start_watcher(directory, *argv):
    command = [
        Path(sys.executable).with_name("greenseg-edge"),
        "watch",
        "in",
        "--json",
        "--settle",
        "0.3",
        *argv,
    ]
    with subprocess.Popen(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stderr.readline() == "watching in\n"
            yield lambda: json.loads(process.stdout.readline()), process.stderr.readline
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate()[0] == "" and process.returncode == 0


def test_watcher_handles_slow_writers_invalid_files_and_restarts(tile, tile_file, tmp_path):
    (input_directory := tmp_path / "in").mkdir()
    content = tile_file.read_bytes()
    with start_watcher(tmp_path) as (read_record, read_message):
        (input_directory / "bad.png").write_text("no image")
        assert "bad.png: not a PNG" in read_message()
        with (input_directory / "slow.png").open("wb") as file:
            file.write(content[:9000])
            file.flush()
            # The writer has paused for longer than --settle, so the partial file is read.
            assert "slow.png: the image is truncated" in read_message()
            assert not list(tmp_path.glob("greenseg-out/slow*"))
            for offset in range(9000, len(content), 20000):
                file.write(content[offset : offset + 20000])
                file.flush()
                time.sleep(0.02)
        assert (record := read_record())["input"] == "in/slow.png" and record["count"] == 20

    (input_directory / "while away.png").write_bytes(content)
    with start_watcher(tmp_path) as (read_record, _):
        assert read_record()["input"] == "in/while away.png"
        Image.fromarray(tile[:100]).save(tmp_path / "new.png")
        (tmp_path / "new.png").replace(input_directory / "slow.png")
        assert (record := read_record())["input"] == "in/slow.png" and record["count"] < 20
    assert len((tmp_path / "greenseg-out/summary.csv").read_text().splitlines()) == 4

    with start_watcher(tmp_path, "--model", "he-fast") as (read_record, _):
        assert {read_record()["model"], read_record()["model"]} == {"he-fast"}


def test_continuously_modified_file_is_reported(tile_file, tmp_path):
    (tmp_path / "in").mkdir()
    with start_watcher(tmp_path) as (read_record, read_message), ThreadPoolExecutor() as pool:
        message_future = pool.submit(read_message)
        while not message_future.done():
            (tmp_path / "in/live.png").write_bytes(tile_file.read_bytes())
            time.sleep(0.05)
        assert "live.png: waiting, since it keeps changing" in message_future.result()
        assert read_record()["count"] == 20


def test_service_unit_uses_valid_options(run_command):
    unit = (Path(__file__).parents[2] / "edge/greenseg-watch.service").read_text()
    argv = shlex.split(next(line for line in unit.splitlines() if line.startswith("ExecStart=")))
    assert run_command(*argv[1:]) == (2, [], ["greenseg: %h/captures: there is no such directory"])
