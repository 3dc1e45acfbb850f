"""Reaching a Ray cluster, or starting a private one on this machine."""

import inspect
import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import Mock, patch
from urllib.parse import urlsplit

from vgg16.errors import ClusterError, UsageError
from vgg16.threads import usable_cores

_ADVICE = "start one with `ray start --head` and give its HOST:PORT, or use the address `local`"
_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, what keeps every system on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
}


def prepare(address: str) -> None:
    """Fail promptly if the run can't work. Call before Ray or PyArrow is imported: both read the environment.

    Args:
        address: "local", which also sets the variables that keep Ray private, or "auto" or HOST:PORT.

    Raises:
        UsageError: Ray is not installed, the address is malformed, or nothing answers at it.
    """
    if not all(map(find_spec, ("ray", "pyarrow"))):
        raise UsageError('running on Ray needs the ray extra: run `pip install ".[ray]"` in the project')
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


@contextmanager
def connected(address: str, cores: int | None) -> Iterator[None]:
    """Connect to Ray for the length of the block. A connection that the caller already has is used, and left open.

    Args:
        address: "local" to start a private cluster, or "auto" or HOST:PORT to join one.
        cores: How many a private cluster may use. None means every usable one.

    Raises:
        UsageError: There is no cluster at the address.
        ClusterError: This version of Ray can't be kept off the network.
    """
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        try:
            if address == "local":
                _start_private_cluster(cores or usable_cores())
            else:
                ray.init(address, **_QUIET)
        except ConnectionError as error:
            raise UsageError(f"no Ray cluster was found at {address}; {_ADVICE}") from error
        yield
    finally:
        ray.shutdown()


@contextmanager
def without_dashboard_process() -> Iterator[None]:
    """Within the block, Ray starts its head node without the dashboard's process.

    That process asks cloud metadata addresses where it is, even with the dashboard and usage reports off.

    Raises:
        ClusterError: This version of Ray starts the process in some other way.
    """
    with _patched("ray._private.node.Node.start_api_server", Mock()):
        from ray._private.node import Node

        # Read from the code, since a trial start would already have reached the network.
        starter = getattr(Node, "start_head_processes", None)
        if starter is None or "start_api_server" not in inspect.unwrap(starter).__code__.co_names:
            raise _refusal("it starts its dashboard process in a new way")
        with _patched("ray._private.services.start_api_server", _refuse("it tried to start its dashboard process")):
            yield


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Within the block, Ray takes the loopback address for this machine's own."""
    import ray

    outside_lookup = "ray._private.services.node_ip_address_from_perspective"
    with (
        _patched("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        _patched(outside_lookup, _refuse("it tried to look up this machine's outside address")),
    ):
        own_address = ray.util.get_node_ip_address()
        if not ipaddress.ip_address(own_address).is_loopback:
            raise _refusal(f"it would listen on {own_address}")
        yield


def _start_private_cluster(cores: int) -> None:
    import ray

    with without_dashboard_process(), _on_loopback():
        # Finding a TPU would also ask the metadata server about it.
        ray.init("local", include_dashboard=False, num_cpus=cores, resources={"TPU": 0}, **_QUIET)


@contextmanager
def _patched(name: str, value: Any) -> Iterator[None]:
    """Replace one of Ray's private names for the length of the block, or refuse if Ray has no such name."""
    with ExitStack() as stack:
        try:
            stack.enter_context(patch(name, value))
        except (AttributeError, ImportError) as error:
            raise _refusal(f"it has no {name}") from error
        yield


def _refuse(reason: str) -> Mock:
    """A stand-in for a function that Ray reaches only if a patch had no effect."""
    return Mock(side_effect=_refusal(reason))


def _refusal(reason: str) -> ClusterError:
    import ray

    return ClusterError(
        f"a local cluster can't keep Ray {ray.__version__} off the network ({reason}); "
        'run `pip install ".[ray]"` in the project to get a version that it can'
    )
