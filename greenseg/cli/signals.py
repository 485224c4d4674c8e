"""Signal handling for the commands that run until they are stopped."""

import signal
import sys
import threading


def install_stop_handler() -> threading.Event:
    """Returns an event that SIGTERM or SIGBREAK sets. Ctrl-C still raises KeyboardInterrupt."""
    stop_event = threading.Event()
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, lambda *_: stop_event.set())
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    return stop_event
