"""Sharing a cluster's CPUs and GPUs among models, so that every plan can be scheduled."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from actors.cluster import Capacity
from colavision.config import ModelSpec
from colavision.errors import SetupError

_CPUS_FOR_A_MODEL = 8  # past this, more replicas do better than more threads
_CPUS_BESIDE_A_GPU = 2  # to decode images
_CPUS_TO_SHARE = 4  # with fewer for each model, running in turn is as quick and takes less memory


class Pool(NamedTuple):
    name: str
    cpus: float  # for each replica
    gpus: float
    replicas: int


def check_request(name: str, spec: ModelSpec, cluster: Capacity) -> None:
    for asked, most, unit in (
        (spec.gpus, cluster.largest_node_gpus, "gpus"),
        (spec.cpus, cluster.largest_node_cpus, "cpus"),
    ):
        if asked and asked > most:
            raise SetupError(
                f"{name} asks for {unit}={asked:g}, but no node of this cluster has, or can be added with, more than "
                f"{most:g}. Lower its `{unit}`, or use a preset for this hardware."
            )
    if not cluster.cpus:
        raise SetupError("This Ray cluster has no CPUs for work. Add a worker node.")


def gpu_share(spec: ModelSpec, cluster: Capacity, sharing: int) -> float:
    """What one replica takes when `sharing` models run at once: what it asked for, or an even share of a card."""
    if spec.gpus is not None:
        return spec.gpus
    if spec.traits.remote or not cluster.gpus:
        return 0
    return math.floor(100 / math.ceil(sharing / cluster.gpus)) / 100


def plan_waves(models: Mapping[str, ModelSpec], batches: Mapping[str, int], cluster: Capacity) -> list[list[Pool]]:
    """Groups of pools that fit side by side, to be run in turn."""
    sharing = sum(not models[name].traits.remote and models[name].gpus != 0 for name in batches)
    waves: list[list[Pool]] = []
    for name in batches:
        spec = models[name]
        gpus = gpu_share(spec, cluster, sharing)
        if spec.traits.remote:
            cpus = 0.0
        elif gpus:
            cpus = min(_CPUS_BESIDE_A_GPU, math.floor(100 * gpus * cluster.cpus / cluster.gpus) / 100)
        else:
            even = max(cluster.cpus // len(batches), _CPUS_TO_SHARE)
            cpus = min(even, cluster.cpus, cluster.largest_node_cpus, _CPUS_FOR_A_MODEL)
        pool = Pool(name, spec.cpus or min(cpus, cluster.largest_node_cpus), gpus, 1)
        wave = next((wave for wave in waves if _fits([*wave, pool], cluster)), None)
        waves.append([pool]) if wave is None else wave.append(pool)
    return [_replicated(wave, models, batches, cluster) for wave in waves]


def _replicated(
    wave: list[Pool], models: Mapping[str, ModelSpec], batches: Mapping[str, int], cluster: Capacity
) -> list[Pool]:
    """Hand out what is left, a replica at a time."""
    grown = True
    while grown:
        grown = False
        for at, pool in enumerate(wave):
            spec = models[pool.name]
            most = min(spec.replicas or (1 if spec.traits.remote else math.inf), batches[pool.name])
            larger = [*wave[:at], pool._replace(replicas=pool.replicas + 1), *wave[at + 1 :]]
            if pool.replicas < most and _fits(larger, cluster):
                wave, grown = larger, True
    return wave


def _fits(wave: list[Pool], cluster: Capacity) -> bool:
    cpus = sum(pool.cpus * pool.replicas for pool in wave)
    gpus = sum(pool.gpus * pool.replicas for pool in wave)
    return cpus <= cluster.cpus + 1e-6 and gpus <= cluster.gpus + 1e-6
