"""The outside checks of the Transit API, which Vault passes too."""

import re
import sys


def passes_in_full(done):
    return re.fullmatch(rb"[1-9]\d* passed, 0 failed\n", done.stdout)


def test_transit_check(cluster, shared):
    assert passes_in_full(cluster.run(sys.executable, shared / "checks" / "transit_check.py", timeout=600))


def test_transit_clients(cluster, shared):
    assert passes_in_full(cluster.run("bash", shared / "checks" / "transit_clients.sh", timeout=600))
