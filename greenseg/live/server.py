"""Serves the live page. The routes are fixed, and no request can specify a file path."""

import base64
import hashlib
import io
import json
import logging
import re
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waitress.server import create_server
from werkzeug.wrappers import Request, Response
from werkzeug.wsgi import wrap_file

from greenseg.live.guard import Guard
from greenseg.live.state import LiveState

_PAGE = Path(__file__).with_name("page.html").read_text("utf-8")
_SCRIPT = re.findall(r"<script>(.*)</script>", _PAGE, re.S)[0]
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; img-src 'self'; connect-src 'self'; "
    f"style-src 'unsafe-inline'; script-src 'sha256-{_SCRIPT_HASH}'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# A client requests each frame, so a stalled client retains at most one, until it times out.
_SERVER_LIMITS: dict[str, Any] = {
    "connection_limit": 64,
    "channel_timeout": 15,
    "cleanup_interval": 5,
    "max_request_body_size": 1024,
    "max_request_header_size": 32_768,
}


def create_application(state: LiveState, guard: Guard) -> Callable[..., Iterable[bytes]]:
    def make_json_response(record: dict[str, Any]) -> Response:
        return Response(json.dumps(record), mimetype="application/json")

    def get_latest_jpeg(request: Request) -> Response:
        if (jpeg := state.get_jpeg()) is None:
            return Response(status=204)
        body = wrap_file(request.environ, io.BytesIO(jpeg))  # This prevents a copy in the server.
        return Response(body, mimetype="image/jpeg", direct_passthrough=True)

    routes: dict[tuple[str, str], Callable[[Request], Response]] = {
        ("GET", "/"): lambda _: Response(_PAGE, mimetype="text/html"),
        ("GET", "/latest.json"): lambda _: make_json_response(state.get_status()),
        ("GET", "/latest.jpg"): get_latest_jpeg,
        ("POST", "/save"): lambda _: make_json_response(state.save_frame().to_dict()),
    }

    @Request.application
    def handle_request(request: Request) -> Response:
        handler = routes.get((request.method, request.path))
        try:
            if not guard.is_request_allowed(request):
                response = Response(status=403)
            else:
                response = handler(request) if handler else Response(status=404)
        except (OSError, ValueError) as error:
            response = make_json_response({"error": str(error)})
            response.status_code = 409
        response.headers.update(_HEADERS)
        return response

    return handle_request


@contextmanager
def run_server(state: LiveState, host: str, port: int) -> Iterator[str]:
    """Runs the server, and yields the page's URL, including the token if there is one."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise ValueError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    address, port = listener.getsockname()[:2]
    guard = Guard(host, str(address))
    logging.getLogger("waitress").setLevel(logging.ERROR)
    server = create_server(
        create_application(state, guard), sockets=[listener], ident="", **_SERVER_LIMITS
    )
    threading.Thread(target=server.run, daemon=True).start()
    url_host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    url_host = f"[{url_host}]" if ":" in url_host else url_host
    try:
        yield f"http://{url_host}:{port}/" + (f"?token={guard.token}" if guard.token else "")
    finally:
        server.task_dispatcher.shutdown()  # This waits for a save that is in progress.
