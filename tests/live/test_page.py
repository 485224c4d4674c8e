import shutil
import socket
import weakref
from contextlib import contextmanager

import pytest
from werkzeug.test import Client

import greenseg
from greenseg.export.registry import ExportOptions
from greenseg.live import server
from greenseg.live.frame import Frame
from greenseg.live.guard import Guard
from greenseg.live.state import LiveState
from greenseg.options import SegmentOptions
from greenseg.pipeline.jobs.job_config import JobConfig

ROUTES = [("GET", "/"), ("GET", "/latest.json"), ("GET", "/latest.jpg"), ("POST", "/save")]


@contextmanager
def open_browser_tab(url):
    if not shutil.which("chromium"):
        pytest.skip("needs Debian's chromium")
    from playwright.sync_api import sync_playwright

    offline_flags = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=offline_flags
        )
        tab = browser.new_page()
        page_errors = []
        tab.on("pageerror", lambda error: page_errors.append(error))
        tab.goto(url)
        yield tab
        assert not page_errors


@pytest.mark.external
@pytest.mark.parametrize("source", ["video", "pi_camera"])
def test_page_shows_results_and_saves_frame_in_browser(
    source, request, start_live_server, tmp_path
):
    client = start_live_server(request.getfixturevalue(source), "--pixel-size", "0.25")
    with open_browser_tab(client.url) as tab:
        tab.locator("#count:text-is('20')").wait_for()
        assert tab.locator("#frame").get_attribute("width") == "260"
        assert float(tab.inner_text("#focus")) > 0.11 and tab.inner_text("#energy").endswith(" J")
        tab.click("#save")
        tab.locator("#saved:has-text('count of 20')").wait_for()
        assert len(list(tmp_path.glob("greenseg-out/frame-*"))) == 4
        client.process.terminate()
        tab.locator("#warnings:has-text('does not answer')").wait_for()


def test_loopback_server_rejects_foreign_origins_and_unknown_paths(
    start_live_server, video, tmp_path
):
    client = start_live_server(video)
    # A request through a tunnel has a different port in its Host header.
    assert not client.query and client.send_request("/", Host="localhost:9999")[0] == 200
    for method, path in ROUTES:
        for headers in (
            {"Host": "example.org"},
            {"Host": "localhost.example.org"},
            {"Origin": "http://example.org"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
        ):
            assert client.send_request(path, method, **headers) == (403, b"")
    assert client.send_request("/latest.jpg", **{"Sec-Fetch-Site": "cross-site"}) == (403, b"")
    for path in ("/tile.mkv", "/../tile.mkv", "/page.html", f"/{video}", "/save"):
        assert client.send_request(path) == (404, b"")
    assert not (tmp_path / "greenseg-out").exists()


@pytest.fixture
def live_state(tile, tmp_path):
    config = JobConfig(
        greenseg.load("he-fast"),
        SegmentOptions(pixel_size_um=0.25),
        ExportOptions(tmp_path / "out"),
    )
    live_state = LiveState(config, reuse_calibration=True)
    with live_state.stream:
        live_state.submit_frame(Frame.from_pixels("tile", tile))
        live_state.stream.flush()
        yield live_state


@pytest.mark.parametrize("address", ["0.0.0.0", "192.0.2.7", "::"])
@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_non_loopback_address_requires_token(live_state, address, method, path):
    guard = Guard(address, address)
    client = Client(
        server.create_application(live_state, guard)
    )  # The test client opens no socket.

    def send_request(token, host="192.0.2.7:8000"):
        response = client.open(path, f"http://{host}", {"token": token}, method)
        return response.status_code, response.get_data()

    for token in (None, "", "\N{MICRO SIGN}", guard.token[:-1], Guard(address, address).token):
        assert send_request(token) == (403, b"")
    assert send_request(guard.token, "example.org") == (403, b"")
    assert (
        send_request(guard.token)[0]
        == send_request(guard.token, f"{socket.gethostname()}.local")[0]
        == 200
    )


def test_frames_are_not_encoded_or_retained_for_stalled_client(live_state, tile, monkeypatch):
    bodies = []
    monkeypatch.setattr(
        server, "wrap_file", lambda _, file: bodies.append(file) or [file.getvalue()]
    )
    with server.run_server(live_state, "127.0.0.1", 0) as url:
        port = int(url.split(":")[2].strip("/"))
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"GET /latest.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 200"
            first_frame_ref = weakref.ref(live_state.latest)
            for _ in range(5):
                live_state.submit_frame(Frame.from_pixels("tile", tile))
                live_state.stream.flush()
            assert first_frame_ref() is None
            assert "jpeg" not in vars(live_state.latest)
            assert len(bodies) == 1
