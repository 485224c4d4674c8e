import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import av
import pytest


class LiveClient:
    """An HTTP client that connects to a running `live` command over loopback."""

    def __init__(self, process):
        line = process.stderr.readline()
        assert line.startswith("serving http://"), line
        address = urlsplit(line.split()[1])
        self.process = process
        self.port = address.port
        self.query = f"?{address.query}" if address.query else ""
        self.url = f"http://127.0.0.1:{self.port}/{self.query}"

    def send_request(self, path, method="GET", query=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path + (self.query if query is None else query), None, headers)
        with connection.getresponse() as response:
            status_and_body = response.status, response.read()
        connection.close()
        return status_and_body

    def wait_for_record(self, predicate):
        for _ in range(1200):
            if predicate(record := json.loads(self.send_request("/latest.json")[1])):
                return record
            time.sleep(0.05)
        raise AssertionError(f"timed out waiting for a matching record; the last was {record}")


@pytest.fixture
def start_live_server(tmp_path):
    def stop_server(process):
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0

    def start_server(*argv):
        command = [Path(sys.executable).with_name("greenseg-edge"), "live", *argv, "--port", "0"]
        search_path = os.pathsep.join([str(tmp_path), *sys.path])
        environment = os.environ | {"PYTHONPATH": search_path}
        process = exit_stack.enter_context(
            subprocess.Popen(
                command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
            )
        )
        exit_stack.callback(stop_server, process)
        return LiveClient(process)

    with ExitStack() as exit_stack:
        yield start_server


@pytest.fixture
def video(tile, tmp_path):
    """Returns the path of a lossless video of the tile at 5 frames per second."""
    with av.open(tmp_path / "tile.mkv", "w") as file:
        stream = file.add_stream("ffv1", 5, width=260, height=200, pix_fmt="bgr0")
        for frame in [av.VideoFrame.from_ndarray(tile, format="rgb24") for _ in range(3)] + [None]:
            file.mux(stream.encode(frame))
    return tmp_path / "tile.mkv"


@pytest.fixture
def pi_camera(tile_file, tmp_path):
    """Installs a mock picamera2 module that has the real module's channel order."""
    (tmp_path / "picamera2.py").write_text(f"""
import time
import numpy as np
from PIL import Image

class Picamera2:
    def __init__(self, number): self.rgb = np.asarray(Image.open({str(tile_file)!r}))
    def __enter__(self): return self
    def __exit__(self, *_): pass
    def create_video_configuration(self, main): return main
    def configure(self, main): self.order = {{"BGR888": 1, "RGB888": -1}}[main["format"]]
    def start(self): pass
    def capture_array(self):
        time.sleep(0.1)
        return self.rgb[..., :: self.order].copy()
""")
    return "picamera"
