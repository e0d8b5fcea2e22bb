"""Workers that a test starts by itself, beside those of `kmsctl dev up`."""

from harness.cluster import Cluster
from harness.commands import BIN


def worker_command(cluster: Cluster, *options: object, root_keys: tuple[object, ...] = ()) -> list[object]:
    """With every coordinator, and with the cluster's root key unless others are given."""
    urls = ",".join(f"ipc://{path}" for path in sorted((cluster.dir / "run").glob("coordinator-*.sock")))
    roots = [f"--root-key={key}" for key in root_keys or [cluster.dir / "root.key"]]
    return [BIN / "keymill-worker", "--coordinator", urls, *roots, *options]


def workers_by_pid(cluster: Cluster) -> dict[int, dict]:
    return {worker["pid"]: worker for worker in cluster.status()["workers"]}


def is_ready(cluster: Cluster, pid: int) -> bool:
    return workers_by_pid(cluster).get(pid, {}).get("state") == "ready"
