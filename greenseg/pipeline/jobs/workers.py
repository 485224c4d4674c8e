"""Execution of a run's tasks, on this process's threads or on a Dask cluster."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from greenseg.threads import count_usable_cores

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")
_CONNECT_TIMEOUT_S = 20
_POLL_INTERVAL_S = 1


class ClusterConnectionError(Exception):
    """The connection to the scheduler was lost. Unlike an input's error, this ends the run."""


class Workers(NamedTuple):
    #: The number of concurrent tasks. For a cluster it is a function, as workers join and leave.
    max_in_flight: int | Callable[[], int] = 1
    executor: "Executor | None" = None  # None runs each task on the calling thread
    is_connected: Callable[[], bool] = lambda: True

    def run_task(self, task: Callable[..., T], *arguments: Any) -> T:
        if self.executor is None:
            return task(*arguments)
        from concurrent.futures import CancelledError, wait

        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        try:
            future = self.executor.submit(task, *arguments)
            # Dask may never resolve a future that is in transit when the scheduler exits.
            while not wait([future], _POLL_INTERVAL_S).done:
                if not self.is_connected():
                    raise CancelledError
            return future.result()
        except KilledWorker as error:
            raise OSError(
                f"the task crashed {error.allowed_failures + 1} of the cluster's workers; "
                "check their memory limit"
            ) from error
        except (CancelledError, ClosedClientError) as error:
            raise ClusterConnectionError("the connection to the scheduler was lost") from error


def open_workers(
    scheduler: str | None, thread_count: int | None
) -> AbstractContextManager[Workers]:
    """Opens the cluster at the address `scheduler` or, without one, the local workers."""
    if scheduler:
        return _connect_to_cluster(scheduler)
    # With two local tasks, one reads and writes while the core's threads run the other.
    return nullcontext(Workers(min(thread_count or count_usable_cores(), 2)))


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Workers]:
    """Connects to a Dask scheduler. Its workers read the inputs, and retry each other's tasks."""
    from distributed import Client

    for library in ("distributed", "tornado"):  # a lost scheduler is reported in a single line
        logging.getLogger(library).setLevel(logging.CRITICAL)
    with Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False) as client:
        thread_count = sum(client.nthreads().values())
        stop_event = threading.Event()

        def poll_thread_count() -> None:
            nonlocal thread_count
            try:
                while not stop_event.wait(_POLL_INTERVAL_S):
                    thread_count = sum(client.nthreads().values())
            except Exception:  # the running tasks report a lost connection
                return

        threading.Thread(target=poll_thread_count, daemon=True).start()
        try:
            yield Workers(
                lambda: 2 * max(thread_count, 1),
                client.get_executor(pure=False),
                lambda: client.status == "running",
            )
        finally:
            stop_event.set()
