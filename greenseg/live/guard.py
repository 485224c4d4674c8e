"""Access control for the live page's HTTP requests."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from werkzeug.wrappers import Request


class Guard:
    """Checks requests. `host` is the name that the user gave, and `address` the bound address."""

    def __init__(self, host: str, address: str) -> None:
        self._is_local_only = _is_loopback(address)
        self.token = None if self._is_local_only else secrets.token_urlsafe(16)
        hostname = socket.gethostname().lower()
        self._allowed_names = {"localhost", host.lower()}
        if not self._is_local_only:
            self._allowed_names |= {hostname, f"{hostname}.local"}

    def is_request_allowed(self, request: Request) -> bool:
        host = request.headers.get("Host", "")
        # Another site may link to the page, but may not request any other route.
        is_cross_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        return (
            self._is_host_allowed(host)
            and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and not (is_cross_site and request.path != "/")
            and self._has_valid_token(request)
        )

    def _is_host_allowed(self, host: str) -> bool:
        """Rejects unknown host names, which prevents DNS rebinding.

        The port is not checked, because a tunnel changes it.
        """
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._allowed_names or _is_loopback(name) or not self._is_local_only
        except ValueError:  # The host is neither an allowed name nor an IP address.
            return False

    def _has_valid_token(self, request: Request) -> bool:
        token = request.args.get("token") or getattr(request.authorization, "token", None) or ""
        return self.token is None or secrets.compare_digest(token.encode(), self.token.encode())


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
