"""What a coordinator must refuse from a peer that it has already let in."""

import importlib
import os

import pytest

from harness import unique, wait_until
from harness.nng import RawClient, frame_of, port_of
from harness.rpc import pb

link = importlib.import_module("keymill.link.v1.link_pb2")


@pytest.fixture(scope="module")
def own(make_module_cluster):
    return make_module_cluster("--coordinator-arg=--worker-timeout=5m", "--coordinator-arg=--max-call-bytes=8MiB")


def client_of(cluster) -> RawClient:
    return RawClient(port_of(cluster))


def codes_of(client: RawClient, count: int) -> dict[int, int]:
    return {result.id: result.code for result in client.results(count)}


@pytest.mark.parametrize("loss, code", [("token", pb.CODE_UNAUTHENTICATED), ("grant", pb.CODE_PERMISSION_DENIED),
                                        ("nothing", pb.CODE_UNSPECIFIED)])
def test_a_change_that_waits_for_its_turn_is_authorized_again(own, loss, code):
    admin, keys = own.grpc(), [unique() for _ in range(3)]
    policy = pb.Policy(name=unique("policy"), rules=[pb.Rule(operations=["key.create"], keys=keys)])
    admin.PutPolicy(policy=policy)
    issued = admin.CreateToken(policies=[policy.name])
    calls = [pb.Call(id=i, timeout_ms=120000, create_key=pb.CreateKeyRequest(key=key)) for i, key in enumerate(keys)]
    with client_of(own) as client:
        with own.frozen("worker-1"):
            # The first two take the principal's turns, and wait for the worker.
            client.send(frame_of(issued.secret, *calls))
            wait_until(lambda: admin.GetClusterStatus().workers[0].in_flight, "the first call to reach the worker")
            if loss == "token":
                admin.RevokeToken(accessor=issued.token.accessor)
            else:
                policy.rules[0].keys[2] = "other" if loss == "grant" else "*"
                admin.PutPolicy(policy=policy)
        assert codes_of(client, 3)[2] == code


def test_small_calls_cannot_keep_large_frames_in_memory_without_bound(own):
    padding = pb.RequestFrame(token="x" * (5 << 20)).SerializeToString()  # The last token of a frame counts.
    frames = [padding + frame_of(own.token, pb.Call(id=i, timeout_ms=120000, hash=pb.HashRequest())) for i in range(4)]
    with client_of(own) as client:
        with own.frozen("worker-1"):
            for frame in frames[:3]:
                client.send(frame)
            assert codes_of(client, 1) == {2: pb.CODE_RESOURCE_EXHAUSTED}
        assert codes_of(client, 2) == {0: pb.CODE_UNSPECIFIED, 1: pb.CODE_UNSPECIFIED}
        client.send(frames[3])
        assert codes_of(client, 1) == {3: pb.CODE_UNSPECIFIED}


def test_a_first_worker_without_the_root_key_is_refused(own):
    key = own.new_key()
    own.kill("worker-1")
    own.kill("coordinator-1")
    own.options[1] = 0  # The count of workers.
    own.up()
    root_key_id = bytes.fromhex(own.psql("SELECT encode(id, 'hex') FROM root_keys LIMIT 1"))
    hello = link.Hello(protocol=1, id="stranger", backend="software", root_key_ids=[root_key_id])
    invented = link.Ready(row_mac_key=os.urandom(32), audit_key=os.urandom(32))
    with RawClient(own.dir / "run" / "coordinator-1.sock") as stranger:
        stranger.send(link.ToCoordinator(hello=hello).SerializeToString())
        while not link.ToWorker.FromString(stranger.receive()).HasField("welcome"):
            pass
        stranger.send(link.ToCoordinator(ready=invented).SerializeToString())
        assert "does not authenticate" in link.ToWorker.FromString(stranger.receive()).refusal.message
    own.options[1] = 1
    own.up()
    own.kmsctl("encrypt", key, stdin=b"x")
