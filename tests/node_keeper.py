"""Runs a Ray cluster of several nodes on this machine, changing it by commands on stdin until that closes."""

import os
import sys

from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.cluster_utils import Cluster
from ray.core.generated.autoscaler_pb2 import ClusterConfig

from actors.cluster import without_dashboard

SMALL = {"object_store_memory": 100 * 2**20}

with without_dashboard():
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **SMALL})
nodes = {}


def add(name, cpus, gpus):
    os.environ["TOY_NODE"] = name
    nodes[name] = cluster.add_node(num_cpus=int(cpus), num_gpus=int(gpus), **SMALL)


def remove(name):
    cluster.remove_node(nodes.pop(name), allow_graceful=False)


def promise(count):
    """Report, as an autoscaler does, that this many GPU nodes can be added."""
    config = ClusterConfig(node_group_configs=[{"resources": {"CPU": 2, "GPU": 1}, "max_count": int(count)}])
    GcsClient(address=cluster.address).report_cluster_config(config.SerializeToString())


def clear():
    promise(0)
    for name in list(nodes):
        cluster.remove_node(nodes.pop(name))


def demand():
    return get_cluster_status(cluster.address).resource_demands.ray_task_actor_demand


def address():
    return cluster.address


try:
    for line in sys.stdin:
        command, *arguments = line.split()
        print("done", globals()[command](*arguments), flush=True)
finally:
    cluster.shutdown()
