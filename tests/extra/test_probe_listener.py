"""The outside check that port probes do not kill an nng listener."""

import sys

from harness import run


def test_the_listener_passes_the_outside_probe(make_cluster, shared):
    cluster = make_cluster()
    host, port = cluster.address().removeprefix("tcp://").split(":")
    run(sys.executable, shared / "checks" / "probe_listener.py", host, port)
    cluster.kmsctl("key", "list")
