"""The gRPC front as a real client sees it: grpcio, with stubs generated from our .proto files."""

import base64
import os
import queue
import signal

import grpc
import hvac
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from harness import REPO, unique, wait_until
from harness.rpc import pb, refused

from grpc.health.v1 import health_pb2, health_pb2_grpc
from grpc.reflection.v1 import reflection_pb2, reflection_pb2_grpc
from grpc.reflection.v1alpha import reflection_pb2_grpc as alpha_reflection_pb2_grpc

MIB = 1 << 20
SERVICE = "keymill.v1.KeymillService"
SERVING, NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING


@pytest.fixture(scope="module")
def key(cluster):
    return cluster.new_key()


def encrypt_call(number, key, plaintext=b"x"):
    return pb.Call(id=number, encrypt=pb.EncryptRequest(key=key, plaintext=plaintext))


def open_stream(client):
    """A queue of requests, which None ends, and the responses."""
    requests = queue.Queue()
    return requests, client.stub.Stream(iter(requests.get, None), metadata=client.metadata, timeout=120)


def as_text(envelope):
    return f"vault:v{int.from_bytes(envelope[1:5], 'big')}:{base64.b64encode(envelope[5:]).decode()}"


def from_text(text):
    _, version, body = text.strip().split(":")
    return b"\1" + int(version[1:]).to_bytes(4, "big") + base64.b64decode(body)


# ---- Unary calls

@pytest.mark.parametrize("size", [0, 1, 65535, 65536, 4 * MIB])
def test_decrypt_undoes_encrypt(api, key, size):
    plaintext = os.urandom(size)
    ciphertext = api.Encrypt(key=key, plaintext=plaintext, associated_data=b"\0a").ciphertext
    assert api.Decrypt(key=key, ciphertext=ciphertext, associated_data=b"\0a").plaintext == plaintext


def test_every_method_of_the_service_reaches_the_pipeline(cluster):
    client = cluster.grpc(token="no-such-token")
    methods = [method.name for method in pb.Call.DESCRIPTOR.file.pool.FindServiceByName(SERVICE).methods]
    assert len(methods) == len(pb.Call.DESCRIPTOR.oneofs_by_name["request"].fields) + 2
    web_logins = {"GetAuthorizationUrl", "LoginWithCode"}
    for method in set(methods) - {"Batch", "Stream", "Login", "DescribeLogin", "GetJwks", *web_logins}:
        with refused("UNAUTHENTICATED"):
            getattr(client, method)()
    for method in web_logins:
        with refused("INVALID_ARGUMENT", "redirect_uri"):
            getattr(client, method)()
    with refused("INVALID_ARGUMENT", "role name"):
        client.DescribeLogin()
    with refused("NOT_FOUND"):
        client.GetJwks(key="absent")


def test_a_burst_of_large_messages_is_served(api):
    """It is more than may arrive at once, but fits in --grpc-max-buffered however slow the workers are."""
    request = pb.HashRequest(input=bytes(4 * MIB))
    futures = [api.stub.Hash.future(request, metadata=api.metadata, timeout=120) for _ in range(8)]
    assert len({future.result().digest for future in futures}) == 1


def test_more_calls_than_a_connection_may_have_open_all_finish(api, key):
    futures = [api.stub.Encrypt.future(pb.EncryptRequest(key=key), metadata=api.metadata, timeout=120)
               for _ in range(600)]
    assert len({future.result().ciphertext for future in futures}) == 600


def test_refusals_name_their_cause(cluster, api, key):
    with refused("NOT_FOUND", "no-such-key"):
        api.Encrypt(key="no-such-key")
    with refused("INVALID_ARGUMENT", "schlüssel 100%"):
        api.CreateKey(key=unique(), type="schlüssel 100%")
    with refused("INVALID_ARGUMENT", "limit"):
        api.Encrypt(key=key, plaintext=bytes(4 * MIB + 1))
    with refused("RESOURCE_EXHAUSTED", "over the limit of 8388608"):
        api.Encrypt(key=key, plaintext=bytes(9 * MIB))
    with refused("UNAUTHENTICATED"):
        cluster.grpc(token="").Encrypt(key=key)
    with refused("PERMISSION_DENIED"):
        cluster.grpc(cluster.new_token(["decrypt"])).Encrypt(key=key)
    with refused("UNIMPLEMENTED", "Teleport"):
        api.channel.unary_unary(f"/{SERVICE}/Teleport")(b"", timeout=60)
    with refused("INVALID_ARGUMENT"):
        api.channel.unary_unary(f"/{SERVICE}/Encrypt")(b"\xff\xff", metadata=api.metadata, timeout=60)
    with refused("UNIMPLEMENTED", "compression"):
        api.stub.Encrypt(pb.EncryptRequest(key=key, plaintext=bytes(9999)), metadata=api.metadata, timeout=60,
                         compression=grpc.Compression.Gzip)
    assert api.Encrypt(key=key).key_version == 1


@pytest.mark.parametrize("extra, words", [
    (("keymill-namespce", "a"), "no such metadata as 'keymill-namespce'"),
    (("authorization", "Bearer other"), "twice"),
    (("keymill-namespace", "n" * 2000), "over the limit"),
])
def test_doubtful_metadata_is_refused(api, key, extra, words):
    with refused("INVALID_ARGUMENT", words):
        api.stub.Encrypt(pb.EncryptRequest(key=key), metadata=[*api.metadata, extra], timeout=60)


def test_each_call_on_a_connection_has_its_own_token(cluster, api, key):
    def encrypt(authorization):
        return api.stub.Encrypt(pb.EncryptRequest(key=key), metadata=[("authorization", authorization)], timeout=60)
    assert encrypt(f"bearer  {cluster.token}").ciphertext
    with refused("UNAUTHENTICATED"):
        encrypt("Bearer wrong")
    with refused("UNAUTHENTICATED", "must be 'Bearer '"):
        encrypt(cluster.token)
    assert encrypt(f"Bearer {cluster.token}").ciphertext


def test_metadata_selects_the_namespace(cluster, api):
    namespace, name = unique("space"), unique()
    api.CreateNamespace(name=namespace)
    inside = cluster.grpc(namespace=namespace)
    inside.CreateKey(key=name)
    assert inside.Encrypt(key=name).ciphertext
    with refused("NOT_FOUND"):
        api.Encrypt(key=name)


def test_a_retry_with_the_same_idempotency_id_rotates_once(cluster, api):
    name, change = cluster.new_key(), unique("change")
    assert [api.RotateKey(key=name, idempotency_id=change).key.latest_version for _ in range(2)] == [2, 2]
    assert api.RotateKey(key=name).key.latest_version == 3


# ---- Across fronts

def test_ciphertexts_cross_between_all_fronts(cluster, api, key):
    transit = hvac.Client(cluster.address("VAULT_ADDR"), cluster.token).secrets.transit
    plaintext = b"\0across\xff"
    ciphertexts = [as_text(api.Encrypt(key=key, plaintext=plaintext).ciphertext),
                   cluster.kmsctl("encrypt", key, stdin=plaintext).decode().strip(),
                   transit.encrypt_data(key, base64.b64encode(plaintext).decode())["data"]["ciphertext"]]
    for text in ciphertexts:
        assert api.Decrypt(key=key, ciphertext=from_text(text)).plaintext == plaintext
        assert cluster.kmsctl("decrypt", key, stdin=text) == plaintext
        assert base64.b64decode(transit.decrypt_data(key, text)["data"]["plaintext"]) == plaintext


@pytest.mark.parametrize("key_type", ["ecdsa-p256", "ed25519", "rsa-2048"])
def test_signatures_cross_between_all_fronts(cluster, api, key_type, tmp_path):
    transit = hvac.Client(cluster.address("VAULT_ADDR"), cluster.token).secrets.transit
    name, message = cluster.new_key(key_type), b"across"
    encoded = base64.b64encode(message).decode()
    signatures = [as_text(api.Sign(key=name, input=message).signature),
                  cluster.kmsctl("sign", name, stdin=message).decode().strip(),
                  transit.sign_data(name, encoded)["data"]["signature"]]
    for text in signatures:
        assert api.Verify(key=name, input=message, signature=from_text(text)).valid
        assert not api.Verify(key=name, input=b"other", signature=from_text(text)).valid
        assert transit.verify_signed_data(name, encoded, signature=text)["data"]["valid"]
        (tmp_path / "signature").write_text(text)
        cluster.kmsctl("verify", name, "--signature", tmp_path / "signature", stdin=message)


# ---- Batch

def test_a_batch_keeps_its_order_and_each_call_fails_alone(api, key):
    calls = [pb.Call(id=9, create_key=pb.CreateKeyRequest(key=unique())), encrypt_call(9, "no-such-key"), pb.Call(id=3),
             encrypt_call(0, key)]
    results = api.Batch(calls=calls).results
    assert [(result.id, result.code, result.WhichOneof("response")) for result in results] == [
        (9, 0, "create_key"), (9, pb.CODE_NOT_FOUND, None), (3, pb.CODE_INVALID_ARGUMENT, None), (0, 0, "encrypt")]
    assert "no-such-key" in results[1].message
    assert not api.Batch().results


def test_a_call_with_a_key_id_uses_no_other_key_of_that_name(api):
    name = unique()

    def encrypt(key_id):
        return api.Batch(calls=[pb.Call(key_id=key_id, encrypt=pb.EncryptRequest(key=name))]).results[0]

    first = bytes.fromhex(api.CreateKey(key=name, deletion_allowed=True).key.id)
    assert encrypt(first).code == 0
    api.DeleteKey(key=name)
    second = bytes.fromhex(api.CreateKey(key=name, deletion_allowed=True, exportable=True).key.id)
    assert (encrypt(first).code, encrypt(second).code, encrypt(b"").code) == (pb.CODE_NOT_FOUND, 0, 0)
    assert "another has the name" in encrypt(first).message
    assert "16 bytes" in encrypt(second.hex().encode()).message

    for request in ({"export_key": pb.ExportKeyRequest(key=name)},
                    {"update_key": pb.UpdateKeyRequest(key=name, set_labels={"a": "b"})},
                    {"delete_key": pb.DeleteKeyRequest(key=name)}):
        codes = [api.Batch(calls=[pb.Call(key_id=key_id, **request)]).results[0].code for key_id in (first, second)]
        assert codes == [pb.CODE_NOT_FOUND, 0]

    others = [pb.Call(key_id=second, rotate_key=pb.RotateKeyRequest(key=name)),
              pb.Call(key_id=second, hash=pb.HashRequest())]
    for result in api.Batch(calls=others).results:
        assert result.code == pb.CODE_INVALID_ARGUMENT and "key_id" in result.message


def test_the_largest_batch_runs_and_a_larger_one_is_refused(api, key):
    sealed = api.Batch(calls=[encrypt_call(i, key, b"%d" % i) for i in range(10000)]).results
    opened = api.Batch(calls=[pb.Call(decrypt=pb.DecryptRequest(key=key, ciphertext=result.encrypt.ciphertext))
                              for result in sealed]).results
    assert [result.decrypt.plaintext for result in opened] == [b"%d" % i for i in range(10000)]
    with refused("INVALID_ARGUMENT", "limit of 10000"):
        api.Batch(calls=[pb.Call()] * 10001)


def test_a_batch_cannot_ask_for_unbounded_results(api):
    response = api.Batch(calls=[pb.Call(generate_random=pb.GenerateRandomRequest(size_bytes=128 << 10))] * 10000)
    assert len(response.results) == 10000 and response.ByteSize() < 16 * MIB
    assert response.results[0].code == 0
    assert response.results[-1].code == pb.CODE_OUT_OF_RANGE and "did not run" in response.results[-1].message


def test_bulk_calls_fail_whole_on_a_bad_token_or_message(cluster, api, key):
    stranger = cluster.grpc(token="wrong")
    with refused("UNAUTHENTICATED"):
        stranger.Batch(calls=[encrypt_call(1, key)])
    requests, responses = open_stream(stranger)
    requests.put(pb.StreamRequest(calls=[encrypt_call(1, key)]))
    with refused("UNAUTHENTICATED"):
        list(responses)
    requests.put(None)
    with refused("INVALID_ARGUMENT", "idempotency_id"):
        api.Batch(idempotency_id="one-for-all")
    for message in (b"\x0a\x05", pb.RequestFrame(namespace="other").SerializeToString()):
        with refused("INVALID_ARGUMENT"):
            api.channel.unary_unary(f"/{SERVICE}/Batch")(message, metadata=api.metadata, timeout=60)
        with refused("INVALID_ARGUMENT"):
            list(api.channel.stream_stream(f"/{SERVICE}/Stream")(iter([message]), metadata=api.metadata, timeout=60))


# ---- Stream

def test_a_stream_answers_each_call_before_the_next_is_sent(api, key):
    requests, responses = open_stream(api)
    for number in range(1, 4):
        requests.put(pb.StreamRequest())
        requests.put(pb.StreamRequest(calls=[encrypt_call(number, key)]))
        assert [(result.id, result.code) for result in next(responses).results] == [(number, 0)]
    requests.put(None)
    assert list(responses) == []


def test_a_stream_carries_more_than_the_server_would_buffer(api, key):
    plaintext = bytes(32 << 10)
    requests = (pb.StreamRequest(calls=[encrypt_call(100 * i + j, key, plaintext) for j in range(100)])
                for i in range(25))
    answered = []
    for response in api.stub.Stream(requests, metadata=api.metadata, timeout=120):
        assert response.ByteSize() < 2 * MIB
        answered += [result.id for result in response.results if len(result.encrypt.ciphertext) > len(plaintext)]
    assert sorted(answered) == list(range(2500))


def test_revoking_its_token_ends_a_stream(cluster, key):
    client = cluster.grpc(cluster.new_token(["encrypt"]))
    requests, responses = open_stream(client)

    def code():
        requests.put(pb.StreamRequest(calls=[encrypt_call(1, key)]))
        return next(responses).results[0].code
    assert code() == 0
    client.RevokeSelf()
    assert wait_until(code, "the revocation") == pb.CODE_UNAUTHENTICATED
    with refused("UNAUTHENTICATED"):
        next(responses)
    requests.put(None)


# ---- Reflection and health

@pytest.mark.parametrize("stubs", [reflection_pb2_grpc, alpha_reflection_pb2_grpc], ids=["v1", "v1alpha"])
def test_reflection_describes_the_published_files(cluster, stubs):
    def ask(**question):
        stub = stubs.ServerReflectionStub(cluster.grpc(token="").channel)
        [answer] = stub.ServerReflectionInfo(iter([reflection_pb2.ServerReflectionRequest(**question)]), timeout=60)
        return answer

    def files(**question):
        encoded = ask(**question).file_descriptor_response.file_descriptor_proto
        return [descriptor_pb2.FileDescriptorProto.FromString(file) for file in encoded]

    services = {service.name for service in ask(list_services="").list_services_response.service}
    assert {SERVICE, "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"} < services
    described = files(file_containing_symbol=f"{SERVICE}.Encrypt")
    assert sorted(file.name for file in described) == sorted(
        str(path.relative_to(REPO / "proto")) for path in REPO.glob("proto/keymill/v1/*.proto"))
    pool = descriptor_pool.DescriptorPool()
    for file in sorted(described, key=lambda file: len(file.dependency)):
        pool.Add(file)
    assert pool.FindServiceByName(SERVICE).methods_by_name["Sign"].input_type.fields_by_name["input"].number == 2
    for symbol in ("keymill.v1.Key.LabelsEntry", "keymill.v1.Key.name", "keymill.v1.KEY_STATE_ENABLED"):
        assert files(file_containing_symbol=symbol)[0].name == "keymill/v1/keys.proto"
    assert files(file_by_filename="grpc/health/v1/health.proto")[0].package == "grpc.health.v1"
    assert ask(file_containing_symbol="keymill.v1.Ke").error_response.error_code == pb.CODE_NOT_FOUND
    assert ask(file_by_filename="keymill/link/v1/link.proto").error_response.error_code == pb.CODE_NOT_FOUND


def test_health_needs_no_token_and_knows_its_services(cluster):
    health = health_pb2_grpc.HealthStub(cluster.grpc(token="").channel)
    for service in ("", SERVICE):
        assert health.Check(health_pb2.HealthCheckRequest(service=service), timeout=60).status == SERVING
    with refused("NOT_FOUND"):
        health.Check(health_pb2.HealthCheckRequest(service="other"), timeout=60)
    watch = health.Watch(health_pb2.HealthCheckRequest(service="other"), timeout=60)
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN
    watch.cancel()


def test_health_follows_the_workers_and_a_drain_ends_streams_in_good_order(make_cluster):
    own = make_cluster()
    client, key = own.grpc(), own.new_key()
    watch = health_pb2_grpc.HealthStub(client.channel).Watch(health_pb2.HealthCheckRequest(), timeout=120)
    assert next(watch).status == SERVING
    own.kill("worker-1")
    assert next(watch).status == NOT_SERVING
    with refused("UNAVAILABLE", "worker"):
        client.Encrypt(key=key)
    own.up()
    assert next(watch).status == SERVING

    requests, responses = open_stream(client)
    slow_call = pb.Call(id=2, create_key=pb.CreateKeyRequest(key=unique(), type="rsa-3072"))
    requests.put(pb.StreamRequest(calls=[slow_call, encrypt_call(1, key)]))
    results = list(next(responses).results)
    own.kill("coordinator-1", signal.SIGTERM)
    with refused("UNAVAILABLE", "shutting down"):
        for response in responses:
            results += response.results
    requests.put(None)
    assert sorted((result.id, result.code) for result in results) == [(1, 0), (2, 0)]
    assert next(watch).status == NOT_SERVING
