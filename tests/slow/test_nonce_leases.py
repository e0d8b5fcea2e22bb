"""A coordinator leases counts of encryptions ahead of use. It reviews its lease only after half a million of them."""

import json

from harness import wait_until

FIRST_LEASE = 1 << 22
REVIEW_EVERY = FIRST_LEASE // 8


def test_a_busy_key_gets_a_larger_lease_long_before_its_first_runs_out(make_cluster):
    cluster = make_cluster("--coordinator-arg=--max-staleness=1h")
    encryptions = 0
    while encryptions <= REVIEW_EVERY:
        load = json.loads(cluster.run("keymill-bench", "load", "--op", "aes-gcm-encrypt", "--in-flight", 512,
                                      "--seconds", 0.5, "--json").stdout)
        assert load["errors"] == 0 and load["ops"] > 0
        encryptions += load["ops"]
    assert encryptions < FIRST_LEASE // 2, "the load ran too far to show that the lease grew early"
    wait_until(lambda: int(cluster.psql("SELECT max(encryptions) FROM key_versions")) > 2 * FIRST_LEASE, "the lease")
