"""Runs tasks on Dask, starting a cluster only when there is a task to run."""

import getpass
import os
import secrets
import shlex
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import urlsplit

from dropvae.cluster.settings import ClusterSettings
from dropvae.errors import DropvaeError
from dropvae.progress import log

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")


class Pool:
    """The user's client, a scheduler named in the settings, or a cluster of our own."""

    def __init__(
        self, settings: ClusterSettings | None = None, client: "Client | None" = None
    ) -> None:
        self.settings = settings or ClusterSettings()
        self._client = client
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def started(self) -> bool:
        return self._client is not None

    def start(self) -> "Client":
        if self._client is None:
            self._client = self._connect()
            _announce(self._client, self.settings)
        return self._client

    def map(
        self,
        name: str,
        function: Callable[..., T],
        tasks: Iterable[tuple[Any, ...]],
        ahead: int = 1024,
    ) -> Generator[T]:
        """Yield ``function(*task)`` for each task in order, with at most ``ahead`` submitted.

        A task's DropvaeError or OSError is raised here. Leaving early cancels the rest.
        """
        token = secrets.token_hex(4)
        submitted = (
            self.start().submit(
                _attempt, _Call(function, task), key=(f"{name}-{token}", i), priority=-i
            )
            for i, task in enumerate(tasks)
        )
        waiting = deque(islice(submitted, ahead))
        try:
            while waiting:
                result = _result(name, waiting.popleft())
                waiting.extend(islice(submitted, 1))
                yield result
        finally:
            if waiting:
                self.start().cancel(list(waiting))

    def _connect(self) -> "Client":
        from distributed import Client

        from dropvae.cluster.local import local_client

        if not self.settings.scheduler:
            return self._stack.enter_context(local_client(self.settings))
        try:
            client = Client(self.settings.scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise DropvaeError(f"cluster.scheduler {self.settings.scheduler}: {error}") from None
        return self._stack.enter_context(client)


class _Call:
    """Hides a task's arguments from Dask, which would search them for keys and collections."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments


def _attempt(call: _Call) -> tuple[Any, Exception | None]:
    # Returned, because a worker logs a traceback for whatever is raised.
    try:
        return call.function(*call.arguments), None
    except (DropvaeError, OSError) as error:
        return None, error


def _result(name: str, future: Any) -> Any:
    from distributed import KilledWorker

    try:
        result, error = future.result()
    except KilledWorker:
        raise DropvaeError(
            f"several workers died on one {name} task; each worker thread needs 1 GB of memory"
        ) from None
    finally:
        future.release()
    if error:
        raise error
    return result


def _announce(client: "Client", settings: ClusterSettings) -> None:
    from distributed.utils import format_dashboard_link

    port = client.scheduler_info()["services"].get("dashboard")
    if port is None:
        return
    # Our own dashboard is on loopback, wherever its scheduler listens.
    host = urlsplit(client.scheduler.address).hostname if settings.scheduler else "127.0.0.1"
    user, here = getpass.getuser(), socket.gethostname()
    login = settings.login or os.environ.get("SLURM_SUBMIT_HOST", here)
    jump = ["-J", f"{user}@{login}"] if login != here else []
    tunnel = shlex.join(["ssh", "-N", "-L", f"{port}:{host}:{port}", *jump, f"{user}@{here}"])
    log.info(f"Dask dashboard: {format_dashboard_link(host, port)} (from afar: {tunnel})")
