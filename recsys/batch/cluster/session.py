"""Joining a Ray cluster, or starting one that contacts nothing beyond this machine."""

import logging
import os
import re
import secrets
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private.node import Node
from ray.data import DataContext
from ray.exceptions import AuthenticationError

from recsys.compute.threads import cores
from recsys.errors import ConfigError

_CONNECT_SECONDS = 10
_THREAD_COUNTS = ("RECSYS_THREADS", "POLARS_MAX_THREADS")


@contextmanager
def private_nodes() -> Iterator[dict[str, Any]]:
    """Yields the arguments for nodes that keep to this machine. Start them inside the block."""
    os.environ["RAY_enable_metrics_collection"] = "0"  # noqa: SIM112
    # With the dashboard and usage reports both off, Ray still starts this server, which probes
    # three clouds' metadata addresses. It has no setting. If the method is renamed, this raises.
    with patch.object(Node, "start_api_server"):
        # A TPU that is detected is described by asking the cloud's metadata address.
        yield {"include_dashboard": False, "num_gpus": 0, "resources": {"TPU": 0}}


@contextmanager
def connected(address: str, worker_cores: int) -> Iterator[int]:
    """Ray, ready to use inside the block. Yields how many workers it has room for."""
    if not re.fullmatch(r"local|auto|[^/]+:\d{1,5}", address):
        raise ConfigError(f"--ray takes local, auto or the head's HOST:PORT, not {address!r}")
    threads = dict.fromkeys(_THREAD_COUNTS, str(worker_cores))
    options = {"runtime_env": {"env_vars": threads}, "logging_level": logging.ERROR}
    try:
        if address == "local":
            _start(options)
        else:
            _join(address, options)
        _silence()
        yield _room(worker_cores)
    finally:
        ray.shutdown()


def _start(options: dict[str, Any]) -> None:
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # or Ray leaves one in the home folder
    with private_nodes() as arguments:
        ray.init("local", num_cpus=cores(), log_to_driver=False, **arguments, **options)


def _join(address: str, options: dict[str, Any]) -> None:
    try:
        if address != "auto":  # Ray would keep trying a wrong address for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, **options)
    except AuthenticationError:
        remedy = "Set RAY_AUTH_TOKEN, or RAY_AUTH_MODE=disabled if the cluster has no token."
        raise ConfigError(f"the token for Ray at {address} is missing or wrong. {remedy}") from None
    except OSError as error:
        cause = error.__cause__ or error
        problem = f"cannot join Ray at {address} ({cause}). Run this on one of its nodes."
        raise ConfigError(problem) from None


def _silence() -> None:
    context = DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.raise_original_map_exception = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "The minimum number of concurrent actors")  # a small job


def _room(worker_cores: int) -> int:
    sizes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    if max(sizes) < worker_cores:
        raise ConfigError(f"a worker needs {worker_cores} cores, and no node has over {max(sizes)}")
    return sum(size // worker_cores for size in sizes)
