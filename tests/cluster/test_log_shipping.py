"""Both audit logs on standard output and in syslog."""

import contextlib
import json
import os
import re
import resource
import select
import subprocess
import threading

import grpc
import pytest

from harness import BIN, clean_env, run, unique, wait_until
from harness.audit import ShippingCoordinator, Syslog, add_records, newest_head, newest_sequence
from harness.rpc import pb, refused


@pytest.fixture(scope="module")
def site(make_module_cluster):
    """Its own coordinator ships nothing."""
    cluster = make_module_cluster()
    cluster.grpc().CreateKey(key="orders")
    return cluster


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start(site, short_tmp, stack):
    def start(*options, **streams):
        coordinator = ShippingCoordinator(site, short_tmp, *options, **streams)
        stack.callback(lambda: print(coordinator.log()[-3000:]))
        stack.callback(coordinator.stop)
        return coordinator
    return start


@pytest.fixture
def listen(short_tmp, stack):
    return lambda **options: stack.enter_context(contextlib.closing(Syslog(short_tmp / "syslog", **options)))


@pytest.fixture
def pipe(stack):
    reader, writer = os.pipe()
    return stack.enter_context(open(reader, "rb")), stack.enter_context(open(writer, "wb"))


def encrypt(api, count):
    """The codes of the calls."""
    calls = [pb.Call(encrypt=pb.EncryptRequest(key="orders", plaintext=b"secret"))] * count
    return [result.code for result in api.Batch(calls=calls).results]


def shipped_through(site):
    return int(site.psql("SELECT coalesce(max(sequence), 0) FROM audit_shipping"))


def await_shipped(site):
    wait_until(lambda: shipped_through(site) == newest_sequence(site), "every record to be shipped")


def test_two_coordinators_ship_each_record_once_with_those_from_before(site, start, listen, tmp_path):
    site.psql("DELETE FROM audit_shipping")
    add_records(site, 2500)
    site.kmsctl("backup", "--out", tmp_path / "backup", "--root-key", site.dir / "root.key")
    syslog = listen()
    first, second = start("--audit-log-to=syslog"), start("--audit-log-to=syslog")
    for api in [first.await_ready(), second.await_ready()] * 5:
        api.CreateKey(key=unique())
    await_shipped(site)
    assert first.stop() == 0
    site.new_key()
    await_shipped(site)
    wait_until(lambda: second.metric("audit_unshipped_records") == 0, "the gauge")
    assert second.stop() == 0
    syslog.close()

    stored = site.kmsctl_json("audit", "list", "--all-namespaces")["records"][:shipped_through(site)]
    labels = {"log": "audit", "version": 1, "cluster": site.psql("SELECT encode(id, 'hex') FROM cluster")}
    assert syslog.lines("audit") == [{**labels, **record} for record in stored]
    assert {"cluster.init", "cluster.backup"} <= {record["operation"] for record in stored}
    assert re.match(rb"<86>\w{3} [ \d]\d \d\d:\d\d:\d\d keymill-audit\[\d+\]: \{", syslog.datagrams[0])


def test_records_wait_while_syslog_is_away_and_are_pruned_only_knowingly(site, start, listen, tmp_path):
    before = shipped_through(site)
    coordinator = start("--audit-log-to=syslog", "--syslog-facility=local3")
    api = coordinator.await_ready()
    api.CreateKey(key=unique())
    wait_until(lambda: coordinator.metric("audit_shipping_failing") and coordinator.metric("audit_unshipped_records"))
    assert encrypt(api, 1) == [0]
    wait_until(lambda: "cannot send to syslog" in coordinator.log(), "the error")

    archive = tmp_path / "archive"
    message = site.kmsctl_fails("audit", "archive", "--before", "2999-01-01", "--out", archive, "--prune", "--yes")
    assert "not yet been shipped" in message and site.psql("SELECT min(sequence) FROM audit_records") == "1"
    result = site.kmsctl_json("audit", "prune", archive, "--unshipped", "--yes")
    last = int(result["head"].split(":")[0])
    assert result["unshipped_records"] == last - before > 0

    syslog = listen()
    await_shipped(site)
    pruning, = wait_until(lambda: [line for line in syslog.lines("audit") if line["operation"] == "audit.prune"])
    assert pruning["detail"] == f"records={last} unshipped={last - before}"
    assert syslog.lines("audit")[0]["sequence"] == last + 1 and syslog.datagrams[0].startswith(b"<158>")
    wait_until(lambda: not coordinator.metric("audit_shipping_failing"), "the recovery")

    # A daemon that restarts makes a new socket.
    syslog.close()
    syslog, name = listen(), site.new_key()
    wait_until(lambda: name in [line["subject"] for line in syslog.lines("audit")], "the record")
    await_shipped(site)
    assert site.grpc().PruneAudit(through_head=newest_head(site)).unshipped_records == 0


def test_a_record_that_was_edited_before_it_was_shipped_is_marked(site, start, listen):
    add_records(site, 2, text="before-a-rotation")
    site.kmsctl("cluster-keys", "rotate", "--root-key", site.dir / "root.key", "--yes")
    add_records(site, 3, text="genuine")
    edited = int(site.psql("SELECT min(sequence) + 1 FROM audit_records WHERE principal = 'genuine'"))
    site.psql(f"UPDATE audit_records SET principal = 'framed' WHERE sequence = {edited}")
    syslog, coordinator = listen(), start("--audit-log-to=syslog")
    await_shipped(site)
    site.psql(f"UPDATE audit_records SET principal = 'genuine' WHERE sequence = {edited}")
    assert coordinator.stop() == 0
    syslog.close()

    lines = syslog.lines("audit")
    assert {"before-a-rotation", "genuine", "framed"} <= {line["principal"] for line in lines}
    assert [line["sequence"] for line in lines if line.get("fails_authentication")] == [edited]
    assert "fails authentication" in coordinator.log()


def test_the_lease_of_a_coordinator_that_died_runs_out(site, start, listen):
    syslog = listen()
    site.psql("INSERT INTO audit_shipping DEFAULT VALUES ON CONFLICT DO NOTHING;"
              "UPDATE audit_shipping SET holder = 'dead', lease_end = extract(epoch FROM now()) + 30")
    name, coordinator = site.new_key(), start("--audit-log-to=syslog")
    coordinator.await_ready()
    wait_until(lambda: coordinator.metric("audit_unshipped_records") > 1, "the worker's record to wait too")
    assert not syslog.datagrams
    site.psql("UPDATE audit_shipping SET lease_end = lease_end - 31")
    wait_until(lambda: name in [line["subject"] for line in syslog.lines("audit")], "the record")


def test_three_logs_share_a_pipe_and_the_usage_lines_verify(site, start, pipe, tmp_path):
    reader, writer = pipe
    quotes = '"\\' * 256  # They make a line longer than a pipe keeps together.
    add_records(site, 300, text=quotes)
    coordinator = start("--audit-log-to=stdout", "--usage-log-to=stdout", "--audit-segment-size=64KiB",
                        "--log-level=debug", stdout=writer, stderr=writer)
    writer.close()
    chunks = []
    reading = threading.Thread(target=lambda: chunks.extend(iter(lambda: os.read(reader.fileno(), 512), b"")))
    reading.start()
    api = coordinator.await_ready()
    add_records(site, 300, text=quotes)
    assert encrypt(api, 1000) == [0] * 1000
    rotated = site.kmsctl_json("cluster-keys", "rotate", "--root-key", site.dir / "root.key", "--yes")
    wait_until(lambda: encrypt(api, 1) == [0], "the new keys")
    await_shipped(site)
    assert coordinator.stop() == 0
    reading.join()

    lines = b"".join(chunks).splitlines(keepends=True)
    parsed = [json.loads(line) for line in lines]
    assert sum(line.get("detail") == quotes for line in parsed) == 600 and max(map(len, lines)) > 4096
    assert parsed[-1]["message"] == "stopped" and not any("fails_authentication" in line for line in parsed)
    usage = [line for line in lines if json.loads(line).get("log") == "usage"]
    first, call = map(json.loads, usage[:2])
    assert (call["event"], call["key"], call["version"], call["stream"]) == ("call", "orders", 1, first["stream"])

    (tmp_path / f"{first['stream']}-00000001.jsonl.zst").write_bytes(run("zstd", stdin=b"".join(usage)).stdout)
    stream, = site.kmsctl_json("audit", "verify-usage", tmp_path, "--root-key", site.dir / "root.key")["streams"]
    assert stream["records"] >= 1001 and stream["ended"] and stream["key_generation"] == rotated["generation"]


def test_calls_are_refused_while_the_reader_stalls_and_no_record_is_lost(start, listen):
    syslog = listen(reading=False)
    coordinator = start("--usage-log-to=syslog", "--audit-backlog=16KiB")
    api, codes = coordinator.await_ready(), []
    wait_until(lambda: codes.extend(encrypt(api, 200)) or codes[-1] != 0, "a refusal")
    with refused("UNAVAILABLE", "serves nothing unaudited"):
        api.Encrypt(key="orders", plaintext=b"x")
    api.ListKeys()

    syslog.reading.set()
    wait_until(lambda: codes.extend(encrypt(api, 1)) or codes[-1] == 0, "service")
    assert coordinator.stop() == 0
    syslog.close()
    lines = syslog.lines("usage")
    assert [line["sequence"] for line in lines] == list(range(1, len(lines) + 1)) and lines[-1]["event"] == "end"
    assert sum(line.get("code") == "OK" for line in lines) == codes.count(0)
    assert b" keymill-usage[" in syslog.datagrams[0] and b"secret" not in b"".join(syslog.datagrams)


def test_a_stalled_pipe_with_counting_serves_on_and_does_not_hold_up_the_end(site, start, pipe):
    add_records(site, 1000)
    coordinator = start("--audit-log-to=stdout", "--usage-log-to=stdout", "--audit-backlog=16KiB",
                        "--audit-overflow=count", stdout=pipe[1])
    api = coordinator.await_ready()
    wait_until(lambda: not select.select([], [pipe[1]], [], 0)[1], "the audit log to fill the pipe")

    def serves_and_counts():
        assert encrypt(api, 200) == [0] * 200
        return coordinator.metric("audit_lost_records_total")
    wait_until(serves_and_counts, "a loss")
    assert coordinator.stop() == 0
    assert "the last audit records are lost" in coordinator.log() and shipped_through(site) < newest_sequence(site)
    site.psql("UPDATE audit_shipping SET holder = ''")


def test_a_closed_pipe_is_a_failure_of_both_logs(start, pipe):
    coordinator = start("--audit-log-to=stdout", "--usage-log-to=stdout", stdout=pipe[1])
    pipe[0].close()
    api = coordinator.await_ready()
    api.Encrypt(key="orders", plaintext=b"x")
    wait_until(lambda: coordinator.metric("audit_failing") and coordinator.metric("audit_shipping_failing"))
    with pytest.raises(grpc.RpcError, match="has closed it"):
        api.Encrypt(key="orders", plaintext=b"x")
    assert coordinator.stop() == 0


def test_a_line_that_a_full_file_has_cut_is_sent_again_whole(start, tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"\n" * (1 << 20))  # Larger than the server's own log, to which the limit also applies.
    with path.open("ab") as file:
        coordinator = start("--usage-log-to=stdout", stdout=file)
    api = coordinator.await_ready()
    resource.prlimit(coordinator.process.pid, resource.RLIMIT_FSIZE, ((1 << 20) + 1000, resource.RLIM_INFINITY))
    assert encrypt(api, 20) == [0] * 20
    wait_until(lambda: coordinator.metric("audit_failing"), "the failure")
    resource.prlimit(coordinator.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert coordinator.stop() == 0
    whole = [json.loads(line) for line in path.read_bytes().split() if line.endswith(b"}")]
    assert [line["sequence"] for line in whole] == list(range(1, 23))


@pytest.mark.parametrize("options, cause", [
    (["--audit-log-to=file"], "'stdout' or 'syslog'"),
    (["--usage-log-to=stdout"], "leads to /dev/null"),
    (["--usage-log-to=syslog", "--audit-dir=audit"], "not both"),
    (["--syslog-facility=kern"], "--syslog-facility"),
    ([f"--syslog-socket={'s' * 108}"], "1 to 107 bytes"),
])
def test_wrong_options_stop_the_start(site, short_tmp, options, cause):
    socket = [] if "socket" in options[0] else [f"--syslog-socket={short_tmp}/syslog"]
    done = subprocess.run([BIN / "keymill-coordinator", f"--worker-listen=ipc://{short_tmp}/w", *socket, *options],
                          env={**clean_env(), "KEYMILL_DATABASE_URL": site.env["KEYMILL_DATABASE_URL"]},
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, cwd=short_tmp, timeout=60)
    assert done.returncode == 1 and cause in done.stderr.decode()
