"""A change is acknowledged only once every healthy coordinator acts on it."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import unique, wait_until
from harness.nng import RawClient
from harness.recovery import root_key_id
from harness.rpc import pb, refused

ROUNDS = 15


@pytest.fixture(scope="module")
def trio(make_module_cluster):
    return make_module_cluster("--coordinator-arg=--worker-timeout=5m", coordinators=3)


def clients(cluster, token: str | None = None) -> list:
    return [cluster.grpc(token, address=cluster.front("grpc", number)) for number in (1, 2, 3)]


@contextlib.contextmanager
def slow_coordinator(cluster):
    """The row stands for a coordinator that stays healthy and never confirms, so each change waits its longest."""
    cluster.psql("INSERT INTO applied_revisions VALUES ('slow', 0, 9000000000000000000)")
    try:
        yield
    finally:
        cluster.psql("DELETE FROM applied_revisions WHERE coordinator_id = 'slow'")


def test_a_rewrap_after_a_rotation_gives_the_new_version_everywhere(trio):
    apis, key = clients(trio), trio.new_key()
    ciphertext = apis[0].Encrypt(key=key, plaintext=b"kept").ciphertext
    for version in range(2, ROUNDS + 2):
        apis[version % 3].RotateKey(key=key)
        assert [api.Rewrap(key=key, ciphertext=ciphertext).key_version for api in apis] == [version] * 3


@pytest.mark.parametrize("loss, code", [("key", "FAILED_PRECONDITION"), ("token", "UNAUTHENTICATED"),
                                        ("policy", "PERMISSION_DENIED")])
def test_what_was_taken_away_works_nowhere_once_the_call_returns(trio, loss, code):
    admin = trio.grpc()
    for _ in range(ROUNDS // 3):
        key = admin.CreateKey(key=unique()).key.name
        policy = pb.Policy(name=unique("policy"), rules=[pb.Rule(operations=["encrypt"], keys=[key])])
        admin.PutPolicy(policy=policy)
        issued = admin.CreateToken(policies=[policy.name])
        apis = clients(trio, issued.secret)
        assert [api.Encrypt(key=key).key_version for api in apis] == [1] * 3
        if loss == "key":
            admin.UpdateKey(key=key, enabled=False)
        elif loss == "token":
            admin.RevokeToken(accessor=issued.token.accessor)
        else:
            admin.PutPolicy(policy=pb.Policy(name=policy.name, rules=[pb.Rule(operations=["sign"], keys=[key])]))
        for api in reversed(apis):
            with refused(code):
                api.Encrypt(key=key)


def test_a_drain_holds_on_every_coordinator_once_the_call_returns(trio):
    apis, worker = clients(trio), trio.status()["workers"][0]["id"]
    for undo, state in [(False, "draining"), (True, "ready")] * 3:
        apis[0].Drain(worker_id=worker, undo=undo)
        assert [api.GetClusterStatus().workers[0].state for api in reversed(apis)] == [state] * 3


def test_a_frozen_coordinator_stops_no_change_and_catches_up_before_it_serves(trio):
    apis, key = clients(trio), trio.new_key()
    call = pb.Call(id=1, encrypt=pb.EncryptRequest(key=key))
    frame = pb.RequestFrame(protocol=1, token=trio.token, calls=[call]).SerializeToString()
    for version in (2, 3, 4):
        with RawClient(int(trio.address(coordinator=3).rsplit(":", 1)[1])) as client:
            client.send(frame)
            client.receive()
            with trio.frozen("coordinator-3"):
                apis[0].RotateKey(key=key)
                client.send(frame)
            assert pb.ReplyFrame.FromString(client.receive()).results[0].encrypt.key_version == version


def test_changes_that_wait_for_another_coordinator_hold_no_turn(trio):
    api, prefix = trio.grpc(), unique("waiting")
    with slow_coordinator(trio):
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda number: api.CreateNamespace(name=f"{prefix}-{number}"), range(12)))
        with refused("DEADLINE_EXCEEDED"):
            api.CreateNamespace(name=f"{prefix}-hurried", timeout=0.7)
    # A principal has two turns. Had each been held for the wait, a third commit would come a whole lease later.
    gaps = f"""SELECT min(gap) < 1000000 FROM (SELECT time_us - lag(time_us, 2) OVER (ORDER BY sequence) AS gap
               FROM audit_records WHERE subject ~ '^{prefix}-[0-9]+$') gaps"""
    assert trio.psql(gaps) == "t"


def test_adding_and_retiring_a_root_key_wait_for_the_coordinators(trio, tmp_path):
    def waited_out_the_lease(verb: str, *args: object) -> bool:
        trio.kmsctl("root-key", verb, *args, "--root-key", trio.dir / "root.key")
        return trio.psql("SELECT extract(epoch FROM now()) - max(time_us) / 1e6 >= 1 FROM audit_records"
                         f" WHERE operation = 'root-key.{verb}'") == "t"
    with slow_coordinator(trio):
        assert waited_out_the_lease("add", tmp_path / "second.key")
        assert waited_out_the_lease("retire", root_key_id(tmp_path / "second.key"), "--yes")


def test_a_coordinator_that_stops_is_not_waited_for(trio):
    count = "SELECT count(*) FROM applied_revisions"
    wait_until(lambda: trio.psql(count) == "3", "three reports")
    trio.kill("coordinator-3", signal.SIGTERM)
    assert trio.psql(count) == "2"
    trio.up()
