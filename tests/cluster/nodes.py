"""Runs a head and a second node on loopback, prints their address, and stops when stdin closes."""

import sys

from recsys.batch.cluster.session import private_nodes

if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        with private_nodes() as arguments:
            cluster.add_node(num_cpus=1, **arguments)
            cluster.add_node(num_cpus=1, **arguments)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
