"""More load than a cluster can serve. `keymill-bench experiment overload` measures how much useful work remains."""

import json

from harness import TEST_BIN, resident_bytes

REFUSALS = 100000


def test_overload_is_refused_at_once_and_what_is_taken_is_answered_rightly(make_cluster):
    cluster = make_cluster("--coordinator-arg=--max-queue-wait=200ms")
    key = cluster.new_key("rsa-2048")
    counts = json.loads(cluster.run(TEST_BIN / "programs_overload", key, REFUSALS).stdout)
    assert counts["failed"] == counts["wrong"] == 0
    assert counts["refused"] >= REFUSALS and counts["served"] + counts["refused"] == counts["offered"]
    assert counts["overtaken"] > 0  # So refusals do not wait behind the queue.
    for name in ("coordinator-1", "worker-1"):
        assert resident_bytes(cluster.pid(name), peak=True) < 64 << 20
    cluster.kmsctl("sign", key, stdin=b"afterwards")
