"""Metrics, probes, logs and the coordinator's options."""

import urllib.error
import urllib.request

import pytest

from harness import BIN, clean_env, free_port, log_records, wait_until
from harness.rpc import refused


def get(address, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://{address.removeprefix('http://')}{path}", timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def test_metrics_count_calls_and_name_no_key(cluster, api):
    key, before = cluster.new_key(), cluster.metrics()
    api.Encrypt(key=key, plaintext=b"x")
    with refused("NOT_FOUND"):
        api.Encrypt(key="never-made")
    after = cluster.metrics()
    for code in "OK", "NOT_FOUND":
        series = f'keymill_calls_total{{method="Encrypt",code="{code}"}}'
        assert after[series] == before.get(series, 0) + 1
    assert after["keymill_workers"] == 2
    text = get(cluster.address("KEYMILL_METRICS_ADDR"), "/metrics")[1]
    assert key not in text


def test_probes_need_no_token(cluster):
    address = cluster.address("KEYMILL_METRICS_ADDR")
    assert [get(address, path)[0] for path in ("/livez", "/readyz", "/other")] == [200, 200, 404]


def test_every_log_line_is_json(cluster):
    for name in "coordinator-1", "worker-1":
        records = wait_until(lambda: log_records(cluster.log(name)), f"{name} to log a line")
        assert all({"time", "level", "message"} <= record.keys() for record in records)


@pytest.mark.parametrize("source", ["flag", "variable", "file"])
def test_without_a_database_it_lives_but_is_not_ready(source, spawn, short_tmp):
    address, password = f"127.0.0.1:{free_port()}", "not-for-logs"
    env = {**clean_env(), "KEYMILL_DATABASE_URL": f"postgresql://user:{password}@127.0.0.1:{free_port()}/none"}
    arguments = ["--worker-listen", f"ipc://{short_tmp}/workers.sock"]
    if source == "flag":
        arguments += ["--metrics-listen", address]
    elif source == "variable":
        env["KEYMILL_METRICS_LISTEN"] = address
    else:
        (short_tmp / "config").write_bytes(f"\ufeff# as Notepad saves it\r\nmetrics-listen = {address}\r\n".encode())
        arguments += ["--config", short_tmp / "config"]
    coordinator = spawn(BIN / "keymill-coordinator", *arguments, env=env)
    coordinator.wait_ready(lambda: "cannot read the database" in coordinator.log())
    assert get(address, "/livez")[0] == 200
    status, why = get(address, "/readyz")
    assert status == 503 and "database" in why
    assert coordinator.stop() == 0
    assert password not in why + coordinator.log()
