"""Joining or starting Ray, and what the cluster can offer."""

import logging
import os
import uuid
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import psutil
import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.state import state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from colavision import storage
from colavision.errors import SetupError

TRAINING = "training"  # a Ray resource, one for each GPU of the nodes that are meant for training


class Capacity(NamedTuple):
    """The most that the cluster can have, counting the nodes that its autoscaler may add."""

    cpus: float
    gpus: float
    largest_node_cpus: float
    largest_node_gpus: float
    autoscaling: bool = False
    training_gpus: float = 0  # those of the nodes that declare TRAINING


def connect(**options: Any) -> None:
    """Join RAY_ADDRESS or the cluster that `ray start` began here, or else start a private one on loopback."""
    if ray.is_initialized():
        return
    running = os.environ.get("RAY_ADDRESS") or ray._private.services.find_bootstrap_address(None)
    if running and running != "local":
        try:
            _init_quietly()
        except (ConnectionError, RuntimeError, ray.exceptions.AuthenticationError) as error:
            raise SetupError(
                f"Cannot join the Ray cluster at {running}: {error} Set RAY_ADDRESS=local to start a private one."
            ) from error
    else:
        os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
        ray_constants.ENABLE_RAY_CLUSTER = False
        # At Ray's default of 15, any other busy program starves the workers.
        os.environ.setdefault("RAY_worker_niceness", "0")
        with without_dashboard():
            _init_quietly(address="local", include_dashboard=False, **options)


def _init_quietly(**options: Any) -> None:
    """Ray Data trips a C++ error line for every pool, and raising that log's level prints a line of its own."""
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def without_dashboard() -> Any:
    """Even when switched off, the dashboard starts a process, which asks the clouds' metadata services where it is."""
    return patch.object(Node, "start_api_server", lambda node, **_: setattr(node, "_webui_url", ""))


def capacity() -> Capacity:
    nodes = [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]]
    groups = getattr(state.get_cluster_config(), "node_group_configs", [])
    possible = [
        (group.resources, group.max_count if group.max_count > 0 else 1000) for group in groups if group.max_count
    ]

    def total(resource: str, counted: list[tuple[Any, int]]) -> float:
        return sum(resources.get(resource, 0) * number for resources, number in counted)

    def most(resource: str) -> float:
        return max(total(resource, nodes), total(resource, possible))

    def largest(resource: str) -> float:
        return max(resources.get(resource, 0) for resources, _ in nodes + possible)

    can_grow = any(most(resource) > total(resource, nodes) for resource in ("CPU", "GPU"))
    return Capacity(most("CPU"), most("GPU"), largest("CPU"), largest("GPU"), can_grow, most(TRAINING))


def on_node(node_id: str | None = None) -> dict[str, Any]:
    """Options that pin a task or actor to a node, by default this one, without taking a CPU."""
    node_id = node_id or ray.get_runtime_context().get_node_id()
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def require_shared(location: storage.Location, what: str) -> None:
    """Refuse a path that the cluster's other nodes do not see. A mounted network disk passes."""
    if storage.is_uri(location):
        return
    here = ray.get_runtime_context().get_node_id()
    others = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    folder = next(path for path in _outwards(storage.absolute(location)) if Path(path).is_dir())
    shared = _seen_from(others, folder) if others else not capacity().autoscaling or _on_network_disk(folder)
    if not shared:
        raise SetupError(
            f"{what} {location} is on this node only, and the cluster has others. "
            "Use an s3:// or gs:// URI, or a disk that every node mounts."
        )


def _outwards(path: str) -> list[str]:
    return [path, *map(str, Path(path).parents)]


def _seen_from(nodes: list[str], folder: str) -> bool:
    marker = Path(folder, f".colavision-{uuid.uuid4().hex}")
    writable = os.access(folder, os.W_OK)
    if writable:
        marker.touch()
    try:
        exists = ray.remote(lambda path: Path(path).exists())
        return all(ray.get([exists.options(**on_node(node)).remote(marker if writable else folder) for node in nodes]))
    finally:
        if writable:
            marker.unlink()


def _on_network_disk(folder: str) -> bool:
    mounts = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next(mounts[path] for path in _outwards(os.path.realpath(folder)) if path in mounts)
    return kind.startswith(("nfs", "lustre", "fuse", "cifs", "ceph", "gpfs", "beegfs"))
