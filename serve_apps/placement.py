"""What each model's replicas take, when all of them have to be up at once."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from actors.budget import Pool, check_request, plan_waves
from actors.cluster import Capacity
from colavision.config import MATCHER, ModelSpec
from colavision.errors import SetupError

_MOST_REPLICAS = 256


class Placement(NamedTuple):
    cpus: float  # reserved, for each replica
    gpus: float
    threads: int
    max_replicas: int
    takes_turns: bool  # with the other such models of its node


def place(models: Mapping[str, ModelSpec], cluster: Capacity) -> dict[str, Placement]:
    """Models that a batch job would run one after another each reserve a part of the cores, and use them in turn."""
    for name, spec in models.items():
        check_request(name, spec, cluster)
    # The matcher is small and seldom called, so it takes no card and one replica unless told otherwise.
    matcher = models[MATCHER]
    modest = {"gpus": 0, "cpus": min(2, cluster.largest_node_cpus), "replicas": 1}
    models = {**models, MATCHER: matcher.model_copy(update=modest | matcher.model_dump(exclude_none=True))}
    waves = plan_waves(models, dict.fromkeys(models, _MOST_REPLICAS), cluster)
    pools = [_packable(pool, models[pool.name], cluster) for wave in waves for pool in wave]
    if (gpus := sum(pool.gpus for pool in pools)) > cluster.gpus + 1e-6:
        raise SetupError(
            f"A server keeps all models loaded, and they ask for {gpus:g} GPUs of this cluster's {cluster.gpus:g}. "
            "Lower their `gpus`, or add a node."
        )
    crowded = len(waves) > 1
    if crowded:
        pools = [pool._replace(replicas=models[pool.name].replicas or 1) for pool in pools]
    parts = math.ceil(sum(pool.cpus * pool.replicas for pool in pools) / cluster.cpus) if crowded else 1
    return {
        pool.name: Placement(
            math.floor(1000 * pool.cpus / parts) / 1000,
            pool.gpus,
            max(1, int(pool.cpus)),
            pool.replicas,
            takes_turns=parts > 1 and pool.cpus > 0 and not pool.gpus,
        )
        for pool in pools
    }


def _packable(pool: Pool, spec: ModelSpec, cluster: Capacity) -> Pool:
    """Four replicas of 8 CPUs do not fit on three nodes of 12, and would wait for ever. Those of 6 do."""
    if spec.cpus or not pool.cpus or pool.gpus:
        return pool
    return pool._replace(cpus=cluster.largest_node_cpus / math.ceil(cluster.largest_node_cpus / pool.cpus))
