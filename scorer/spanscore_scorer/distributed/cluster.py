"""Joins a Ray cluster, or starts one on this machine, and runs functions on its workers.

A local cluster listens on loopback only, demands a random token, and ends with the command. It has no dashboard, sends
no usage statistics and asks no cloud metadata address. The address "auto" joins the cluster at $RAY_ADDRESS, or else
the one on this machine. The work of a worker that dies is given out again, up to three times.
"""

import logging
import os
import secrets
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pickle import PicklingError
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from unittest.mock import patch
from urllib.parse import urlsplit

from spanscore.errors import SpanscoreError

T = TypeVar("T")

TESTED_VERSION = "2.61"
RETRIES = 3
"""How often a piece of work is given out again after its worker has died."""
CONNECT_SECONDS = 10
OBJECT_STORE_BYTES = 512 * 2**20
_SHORT_PATH = "/tmp" if os.name == "posix" else None  # the path of a socket has room for about 100 bytes
_NO_USAGE_STATS = {"RAY_USAGE_STATS_ENABLED": "0"}


class Cluster:
    """Made by `ray_cluster`."""

    def __init__(self) -> None:
        import ray

        self.workers = max(1, int(ray.cluster_resources().get("CPU", 1)))
        self._remote = ray.remote(max_retries=RETRIES)(_call)

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """The function must be safe to run again."""
        with _failures_explained():
            result: T = await self._remote.remote(function, args)
        return result

    def map(self, function: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> list[T]:
        import ray

        with _failures_explained():
            return list(ray.get([self._remote.remote(function, args) for args in calls]))

    def send_source_of(self, things: Iterable[object]) -> None:
        """Workers on other machines have spanscore, but not the module of a user's own metric."""
        from ray import cloudpickle

        for thing in things:
            module = sys.modules.get(getattr(thing, "__module__", ""))
            if module and not module.__name__.startswith("spanscore_scorer."):
                cloudpickle.register_pickle_by_value(module)


@contextmanager
def _failures_explained() -> Iterator[None]:
    from ray.exceptions import RayError, RayTaskError

    try:
        yield
    except RayTaskError as error:
        raise SpanscoreError(f"a Ray worker failed: {error.cause!r}") from error
    except RayError as error:
        raise SpanscoreError(f"Ray could not finish the work; what was saved is kept. {error}") from error
    except (PicklingError, TypeError) as error:
        raise SpanscoreError(f"a metric cannot be sent to Ray's workers: {error}") from error


def _call(function: Callable[..., T], args: tuple[Any, ...]) -> T:
    return function(*args)


@contextmanager
def ray_cluster(address: str | None = None, *, workers: int | None = None) -> Iterator[Cluster]:
    """The cluster that this process has already joined, else the one at `address`, else a new one for the block."""
    if find_spec("ray") is None:
        raise SpanscoreError("the Ray engine is an optional extra; install it with: pip install 'spanscore[ray]'")
    with ExitStack() as stack:
        if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            if address == "auto":  # Ray reads this too, and for the value "local" would start a cluster of its own
                address = os.environ.get("RAY_ADDRESS") or address
            if address and address != "auto":
                _check_reachable(address)
            stack.enter_context(_joined(address) if address else _local(workers))
        yield Cluster()


def _check_reachable(address: str) -> None:
    """Ray itself would try for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("it should be HOST:PORT, or auto")
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise SpanscoreError(f"cannot reach a Ray cluster at {address}: {error}") from error


@contextmanager
def _joined(address: str, **options: Any) -> Iterator[None]:
    # Ray prints its notices, such as that of a worker's death, to stdout, where they would land among the rows.
    with patch.dict(os.environ, _NO_USAGE_STATS), _replaced("ray._private.worker.print_to_stdstream", _log_notice):
        import ray

        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
            raise SpanscoreError(f"cannot use the Ray cluster ({address}): {error}") from error
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _replaced(name: str, value: object) -> Iterator[None]:
    """Ray has no public setting for these. Starting it without one of them is not an option."""
    with ExitStack() as stack:
        try:
            stack.enter_context(patch(name, value))
        except (AttributeError, ImportError) as error:
            raise SpanscoreError(
                f"this version of Ray cannot be used safely, because it lacks {name} ({error}); "
                f"install one that has it: pip install 'ray=={TESTED_VERSION}.*'"
            ) from error
        yield


def _log_notice(notice: dict[str, Any], *args: Any, **options: Any) -> None:
    logging.getLogger("spanscore.ray").warning("Ray: %s", " ".join(notice["lines"]).partition(". ")[0])


@contextmanager
def _local(workers: int | None) -> Iterator[None]:
    """Whoever can reach a Ray cluster can run code on it, so this one listens on loopback and demands a token."""
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this is what keeps Ray to loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with (
        patch.dict(os.environ, private),
        TemporaryDirectory(prefix="ray-", dir=_SHORT_PATH, ignore_cleanup_errors=True) as folder,  # cases may spill
        _replaced("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, Ray's API server asks the clouds' metadata addresses
        # where it is running. Nothing here needs that server.
        _replaced("ray._private.node.Node.start_api_server", lambda *args, **options: None),
        _joined(
            "local",
            num_cpus=workers,
            num_gpus=0,
            resources={"TPU": 0},  # looking for these also asks a metadata address
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            _temp_dir=folder,
        ),
    ):
        yield
