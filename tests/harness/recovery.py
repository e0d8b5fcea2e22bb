"""Steps that the recovery tests and drills share."""

import signal
from pathlib import Path

from harness.cluster import Cluster
from harness.waiting import unique


def empty_database(cluster: Cluster) -> str:
    """The URL of a new database on the cluster's server."""
    name = unique("db").replace("-", "_")
    cluster.psql(f"CREATE DATABASE {name}")
    return cluster.env["KEYMILL_DATABASE_URL"].rsplit("/", 1)[0] + "/" + name


def root_key_id(path: Path) -> str:
    return path.read_text().split(":")[2]


def wrapping_keys(cluster: Cluster) -> list[str]:
    return cluster.psql("SELECT DISTINCT id FROM wrapping_keys").split()


def restart_workers(cluster: Cluster) -> None:
    """One at a time, so that with two the cluster keeps serving."""
    for name in cluster.names():
        if name.startswith("worker-"):
            cluster.kill(name, signal.SIGTERM)
            cluster.up()
