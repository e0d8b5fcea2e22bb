"""The audit record of each operation on data."""

import base64
import resource
import shutil
import signal

import pytest

from harness import log_records, run, wait_until
from harness.rpc import pb, refused

PLAINTEXT = b"a plaintext that no log may hold"


def audited(make, *options):
    cluster = make(start=False)
    cluster.audit_dir = cluster.scratch / "audit"
    cluster.up(*(f"--coordinator-arg={option}" for option in (f"--audit-dir={cluster.audit_dir}", *options)))
    return cluster


def verify(cluster, folder, *options, status=0):
    arguments = ["audit", "verify-usage", folder, "--root-key", cluster.dir / "root.key", *options]
    return cluster.kmsctl_fails(*arguments) if status else cluster.kmsctl_json(*arguments)["streams"]


@pytest.fixture(scope="module")
def written(make_module_cluster):
    """A stream of several segments that has ended."""
    cluster = audited(make_module_cluster, "--audit-segment-size=1KiB")
    api = cluster.grpc()
    api.CreateKey(key="orders")
    for count in 1, 2, 3:
        api.Batch(calls=[pb.Call(encrypt=pb.EncryptRequest(key="orders", plaintext=PLAINTEXT))] * 100)
        wait_until(lambda: len(list(cluster.audit_dir.iterdir())) >= count, "a new segment")
    with refused("PERMISSION_DENIED"):
        cluster.grpc(cluster.new_token(["sign"], principal="signer")).Decrypt(key="orders", ciphertext=b"x")
    cluster.kill("coordinator-1", signal.SIGTERM)
    return cluster


@pytest.fixture
def copy(written, tmp_path):
    return sorted(shutil.copytree(written.audit_dir, tmp_path / "audit").iterdir())


def test_every_call_is_recorded_without_its_data(written):
    stream, = verify(written, written.audit_dir)
    assert (stream["records"], stream["lost_records"], stream["ended"]) == (301, 0, True)
    assert stream["head"] in written.log("coordinator-1")
    text = run("zstdcat", *written.audit_dir.iterdir()).stdout
    assert text.count(b'"operation":"encrypt","key":"orders","key_version":1,"code":"OK"') == 300
    assert all(secret not in text for secret in (PLAINTEXT, base64.b64encode(PLAINTEXT), written.token.encode()))


def test_records_are_listed_and_filtered(written):
    denied, = written.kmsctl_json("audit", "list-usage", written.audit_dir, "--principal", "signer")["records"]
    assert (denied["operation"], denied["key"], denied["code"]) == ("decrypt", "orders", "PERMISSION_DENIED")
    table = written.kmsctl("audit", "list-usage", written.audit_dir, "--operation", "encrypt", "--since", "1h")
    assert len(table.splitlines()) == 301


@pytest.mark.parametrize("change, finding", [
    (lambda lines: [lines[0], lines[1].replace(b"orders", b"others"), *lines[2:]], "was edited"),
    (lambda lines: [lines[0], *lines[2:]], "dropped or reordered"),
    (lambda lines: lines[:-1], "dropped or reordered"),
    (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "dropped or reordered"),
    (lambda lines: lines[1:], "first record"),
])
def test_tampering_is_found(written, copy, change, finding):
    lines = run("zstdcat", copy[0]).stdout.splitlines(keepends=True)
    copy[0].write_bytes(run("zstd", stdin=b"".join(change(lines))).stdout)
    assert finding in verify(written, copy[0].parent, status=1)


def test_missing_files_are_found(written, copy):
    folder, head = copy[0].parent, verify(written, copy[0].parent)[0]["head"]
    copy[0].unlink()
    assert "--pruned" in verify(written, folder, status=1)
    assert verify(written, folder, "--pruned", "--head", head)[0]["first_segment"] == 2
    copy[-1].unlink()
    assert not verify(written, folder, "--pruned")[0]["ended"]
    assert "cut short" in verify(written, folder, "--pruned", "--head", head, status=1)


def limit_file_size(cluster, size):
    """Writes then fail as on a full disk. The coordinator's own log must stay under the size."""
    resource.prlimit(cluster.pid("coordinator-1"), resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def fill_disk(cluster, api):
    """Returns how many calls were served."""
    limit_file_size(cluster, 20000)
    calls, served = [pb.Call(hash=pb.HashRequest())] * 200, 0
    while not cluster.metrics()["keymill_audit_failing"]:
        served += sum(result.code == 0 for result in api.Batch(calls=calls).results)
        assert served < 10 ** 6
    return served


def test_a_full_disk_refuses_calls_and_loses_no_record(make_cluster):
    cluster = audited(make_cluster)
    api = cluster.grpc()
    served = fill_disk(cluster, api)
    with refused("UNAVAILABLE", "audit log"):
        api.Hash()
    limit_file_size(cluster, resource.RLIM_INFINITY)
    wait_until(lambda: not cluster.metrics()["keymill_audit_failing"], "the log to be written again")
    api.Hash()
    cluster.kill("coordinator-1", signal.SIGTERM)
    assert verify(cluster, cluster.audit_dir)[0]["ended"]
    assert len(cluster.kmsctl_json("audit", "list-usage", cluster.audit_dir, "--code", "OK")["records"]) == served + 1


def test_a_full_disk_may_instead_be_counted(make_cluster):
    cluster = audited(make_cluster, "--audit-overflow=count", "--audit-backlog=16KiB")
    api = cluster.grpc()
    served = fill_disk(cluster, api) + 500
    assert [result.code for result in api.Batch(calls=[pb.Call(hash=pb.HashRequest())] * 500).results] == [0] * 500
    lost = cluster.metrics()["keymill_audit_lost_records_total"]
    limit_file_size(cluster, resource.RLIM_INFINITY)
    cluster.kill("coordinator-1", signal.SIGTERM)
    stream, = verify(cluster, cluster.audit_dir)
    assert lost > 0 and (stream["lost_records"], stream["records"]) == (lost, served - lost)
    assert any(record["level"] == "error" for record in log_records(cluster.log("coordinator-1")))
