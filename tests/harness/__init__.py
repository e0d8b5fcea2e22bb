"""What the tests that run real processes stand on. conftest.py offers it as fixtures."""

from harness.cluster import Cluster
from harness.commands import BIN, REPO, TEST_BIN, clean_env, run, shared_dir
from harness.kube import KubeApiServer
from harness.processes import Process, alive, free_port, log_records, resident_bytes
from harness.waiting import unique, wait_until

__all__ = [
    "BIN", "REPO", "TEST_BIN", "Cluster", "KubeApiServer", "Process", "alive", "clean_env", "free_port",
    "log_records", "resident_bytes", "run", "shared_dir", "unique", "wait_until",
]
