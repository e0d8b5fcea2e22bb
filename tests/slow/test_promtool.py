"""Prometheus's own checker reads the coordinator's metrics."""

from harness import run


def test_metrics_pass_promtool(cluster, api):
    api.Encrypt(key=cluster.new_key(), plaintext=b"x")
    text = run("curl", "--silent", "--noproxy", "*", f"{cluster.address('KEYMILL_METRICS_ADDR')}/metrics").stdout
    assert b"keymill_call_duration_seconds_bucket" in text and b"keymill_worker_ready" in text
    run("promtool", "check", "metrics", stdin=text)
