"""Reaching a Ray cluster, or starting a private one on this machine."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from vgg16.errors import UsageError
from vgg16.pipeline import usable_cores

_ADVICE = "start one with `ray start --head` and give its HOST:PORT, or use --ray local"
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what keeps every system on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
}


def prepare(address: str) -> None:
    """Fail promptly if the run can't work. Call before Ray or PyArrow is imported: both read the environment."""
    if not all(map(find_spec, ("ray", "pyarrow"))):
        raise UsageError('--ray needs the ray extra: run `pip install ".[ray]"` in the project')
    if address == "local":
        os.environ.update(_PRIVATE)
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    elif "://" in address:
        raise UsageError("Ray Data can't run through a ray:// or http:// address; give HOST:PORT from one of the nodes")
    elif address != "auto":
        try:
            parts = urlsplit(f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("expected HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()
        except (OSError, ValueError) as error:
            raise UsageError(f"no Ray cluster answers at {address} ({error}); {_ADVICE}") from error


def without_dashboard_process() -> Any:
    """That process asks cloud metadata addresses where it is, even with the dashboard and usage reports off."""
    return patch("ray._private.node.Node.start_api_server")


@contextmanager
def connected(address: str, cores: int | None) -> Iterator[None]:
    import ray

    if ray.is_initialized():  # the caller's own connection
        yield
        return
    quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    try:
        if address == "local":
            with without_dashboard_process(), patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
                # Finding a TPU would also ask the metadata server about it.
                ray.init(
                    "local", include_dashboard=False, num_cpus=cores or usable_cores(), resources={"TPU": 0}, **quiet
                )
        else:
            ray.init(address, **quiet)
    except ConnectionError as error:
        raise UsageError(f"no Ray cluster was found at {address}; {_ADVICE}") from error
    try:
        yield
    finally:
        ray.shutdown()
