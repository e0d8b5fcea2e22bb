"""The JSON API, through real curl. tests/unit/test_canonical_json.py covers the form of its messages."""

import http.client
import json
import os
import signal
import urllib.parse

import pytest
from google.protobuf import json_format

from harness import unique, wait_until
from harness.curl import SERVICE_PATH, JsonApi
from harness.pki import Pki
from harness.processes import memory_of
from harness.rpc import pb
from harness.transit import b64, unb64

MIB = 1 << 20


@pytest.fixture(scope="module")
def client(cluster):
    return JsonApi(cluster.env["VAULT_ADDR"], cluster.token)


@pytest.fixture(scope="module")
def key(cluster):
    return cluster.new_key()


def assert_error(response, status: int, code: str, words: str) -> None:
    assert (response.status, response.json["code"]) == (status, code), response
    assert set(response.json) == {"code", "message"} and words in response.json["message"]
    assert_plain_headers(response)


def assert_plain_headers(response) -> None:
    assert response.headers["x-content-type-options"] == "nosniff" and response.headers["cache-control"] == "no-store"
    assert not any(name.startswith("access-control-") for name in response.headers)


def post(link: http.client.HTTPConnection, token: str, method: str, **fields: object) -> None:
    """Sends a call, and leaves the response to be read."""
    link.request("POST", SERVICE_PATH + method, json.dumps(fields),
                 {"Content-Type": "application/json", "Authorization": f"Bearer {token}"})


def connect(cluster) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urllib.parse.urlsplit(cluster.env["VAULT_ADDR"]).netloc, timeout=60)


def test_it_agrees_with_grpc(client, api, key):
    assert client.call("DescribeKey", key=key) == json_format.MessageToDict(api.DescribeKey(key=key))
    sealed = client.call("Encrypt", key=key, plaintext=b64(b"hello"), associatedData=b64(b"row 7"))
    assert api.Decrypt(key=key, ciphertext=unb64(sealed["ciphertext"]), associated_data=b"row 7").plaintext == b"hello"


def test_every_unary_method_reaches_the_pipeline(cluster):
    """With a bad token and an empty request, each fails just as it does over gRPC."""
    link, grpc = connect(cluster), cluster.grpc(token="wrong")
    service = pb.Call.DESCRIPTOR.file.pool.FindServiceByName("keymill.v1.KeymillService")
    names = {method.name for method in service.methods} - {"Stream", "Batch"}
    assert len(names) == len(pb.Call.DESCRIPTOR.oneofs_by_name["request"].fields)
    for name in sorted(names):
        post(link, "wrong", name)
        error = json.load(link.getresponse())
        with pytest.raises(Exception) as caught:
            getattr(grpc, name)()
        assert error == {"code": caught.value.code().name.lower(), "message": caught.value.details()}, name


def test_binary_protobuf(client, key):
    response = client.send("DescribeKey", pb.DescribeKeyRequest(key=key).SerializeToString(),
                           Content_Type="application/proto", Connect_Protocol_Version="1")
    assert response.headers["content-type"] == "application/proto"
    assert pb.DescribeKeyResponse.FromString(response.body).key.name == key
    assert_error(client.send("DescribeKey", b"\xff", Content_Type="application/proto"), 400, "invalid_argument", "")


def test_a_success_has_no_cors_headers_and_a_preflight_fails(client):
    response = client.send("DescribeSelf", {}, Origin="https://other.example",
                           Content_Type="Application/JSON; charset=UTF-8")
    assert response.status == 200
    assert_plain_headers(response)
    preflight = client.send("Login", b"", "-X", "OPTIONS", Origin="https://other.example",
                            Access_Control_Request_Method="POST")
    assert_error(preflight, 405, "unimplemented", "POST")
    assert preflight.headers["allow"] == "POST"


def test_the_pipelines_failures_have_connects_statuses(cluster, client, key):
    assert_error(client.send("DescribeKey", {"key": unique()}), 404, "not_found", "no key named")
    assert_error(client.send("CreateKey", {"key": key}), 409, "already_exists", key)
    weak = JsonApi(client.address, cluster.new_token(["decrypt"]))
    assert_error(weak.send("Encrypt", {"key": key}), 403, "permission_denied", "encrypt")
    stranger = JsonApi(client.address).send("ListKeys", {})
    assert_error(stranger, 401, "unauthenticated", "token")
    assert stranger.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("method, body, headers, status, code, words", [
    ("Nothing", {}, {}, 404, "unimplemented", "no method 'Nothing'"),
    ("Stream", {}, {}, 501, "unimplemented", "only over gRPC"),
    ("ListKeys", {}, {"Content_Type": ""}, 415, "unimplemented", "application/json"),
    ("ListKeys", {}, {"Content_Type": "text/plain; application/json"}, 415, "unimplemented", "application/json"),
    ("ListKeys", {}, {"Content_Type": "application/json-seq"}, 415, "unimplemented", "application/json"),
    ("ListKeys", {}, {"Content_Type": "application/json; charset=latin1"}, 415, "unimplemented", "UTF-8"),
    ("ListKeys", {}, {"Content_Encoding": "gzip"}, 501, "unimplemented", "identity"),
    ("ListKeys", {}, {"Connect_Protocol_Version": "2"}, 400, "invalid_argument", "must be 1"),
    ("ListKeys", {}, {"Connect_Timeout_Ms": "5s"}, 400, "invalid_argument", "Connect-Timeout-Ms"),
    ("ListKeys", {}, {"Connect_Timeout_Ms": "1" * 11}, 400, "invalid_argument", "10 digits"),
    ("ListKeys", {}, {"Authorization": "Basic YTpi"}, 401, "unauthenticated", "'Bearer '"),
    ("ListKeys", {}, {"Keymill_Namspace": "a"}, 400, "invalid_argument", "no such header as 'Keymill-Namspace'"),
    ("ListKeys", {}, {"Keymill_Namespace": "a", "keymill_namespace": "b"}, 400, "invalid_argument", "twice"),
    ("ListKeys", b"", {}, 400, "invalid_argument", "send {}"),
    ("ListKeys", b"{", {}, 400, "invalid_argument", "not JSON"),
    ("ListKeys", b"[" * 40, {}, 400, "invalid_argument", "32 levels"),
    ("ListKeys", {"pagesize": 1}, {}, 400, "invalid_argument", "no field 'pagesize'"),
    ("Batch", {}, {"Keymill_Idempotency_Id": "a"}, 400, "invalid_argument", "its own idempotency_id"),
    ("Batch", {"calls": [{}] * 10001}, {}, 400, "invalid_argument", "limit of 10000"),
    ("Batch", {"calls": [{"listKeys": {}}]}, {"Authorization": "Bearer wrong"}, 401, "unauthenticated", "token"),
    # The HTTP parser refuses these itself.
    ("ListKeys", b"", {"Content_Length": str(33 * MIB)}, 429, "resource_exhausted", "over this server's limit"),
    ("ListKeys", {}, {"X_Long": "a" * 40000}, 429, "resource_exhausted", "32 KiB"),
    ("ListKeys", {}, {"Content_Length": "two"}, 400, "invalid_argument", "not well-formed"),
], ids=lambda value: str(value)[:30])
def test_a_bad_request_is_told_why(client, method, body, headers, status, code, words):
    assert_error(client.send(method, body, **headers), status, code, words)


def test_the_largest_plaintext_passes_and_a_larger_message_does_not(client, key):
    plaintext = b64(os.urandom(4 * MIB))
    sealed = client.call("Encrypt", key=key, plaintext=plaintext)["ciphertext"]
    assert client.call("Decrypt", key=key, ciphertext=sealed)["plaintext"] == plaintext
    assert_error(client.send("Encrypt", b" " * (12 * MIB + 1)), 429, "resource_exhausted", str(12 * MIB))
    assert_error(client.send("Encrypt", bytes(8 * MIB + 1), Content_Type="application/proto"), 429,
                 "resource_exhausted", str(8 * MIB))


def test_a_namespace_and_an_idempotency_id_are_headers(cluster, client, api):
    namespace, name = unique("json"), unique()
    api.CreateNamespace(name=namespace)
    first, again = (client.send("CreateKey", {"key": name}, Keymill_Namespace=namespace, Keymill_Idempotency_Id=name)
                    for _ in range(2))
    assert again.json["key"]["id"] == first.json["key"]["id"] == cluster.grpc(namespace=namespace).DescribeKey(
        key=name).key.id
    assert client.send("DescribeKey", {"key": name}).status == 404


def test_a_batch_keeps_its_order_and_each_call_fails_alone(client, api, key):
    calls = [{"id": i, "encrypt": {"key": key, "plaintext": b64(b"%d" % i)}} for i in range(10000)]
    calls[1:4] = {"id": 1, "describeKey": {"key": key}}, {"id": 2, "encrypt": {"key": unique()}}, {"id": 3}
    results = client.call("Batch", calls=calls)["results"]
    assert [int(result.get("id", 0)) for result in results] == list(range(10000))
    assert results[1]["describeKey"]["key"]["name"] == key
    assert {result["id"]: result["code"] for result in results if "code" in result} == {
        "2": "CODE_NOT_FOUND", "3": "CODE_INVALID_ARGUMENT"}
    assert api.Decrypt(key=key, ciphertext=unb64(results[-1]["encrypt"]["ciphertext"])).plaintext == b"9999"
    assert client.call("Batch") == {}

    request = pb.BatchRequest(calls=[pb.Call(id=7, describe_key=pb.DescribeKeyRequest(key=key))])
    response = client.send("Batch", request.SerializeToString(), Content_Type="application/proto")
    assert pb.BatchResponse.FromString(response.body) == api.Batch(calls=request.calls)


def test_a_batch_takes_no_call_that_needs_no_token(client):
    """Otherwise a stranger could keep a batch open for minutes, with its share of the port's memory."""
    calls = [{"login": {"role": "any"}}, {"describeLogin": {}}, {"getJwks": {}}]
    results = JsonApi(client.address).call("Batch", calls=calls)["results"]
    assert results == [{"code": "CODE_INVALID_ARGUMENT", "message": f"{name} needs no token; call it outside a Batch"}
                       for name in ("Login", "DescribeLogin", "GetJwks")]


def test_a_batch_cannot_ask_for_unbounded_results(client):
    results = client.call("Batch", calls=[{"generateRandom": {"sizeBytes": 128 << 10}}] * 1000)["results"]
    codes = [result.get("code") for result in results]
    assert 90 <= codes.count(None) <= 96 and set(codes) == {None, "CODE_OUT_OF_RANGE"}


def test_one_connection_may_mix_the_ports_users(cluster, key):
    link = connect(cluster)
    for _ in range(2):
        post(link, cluster.token, "DescribeKey", key=key)
        assert json.load(link.getresponse())["key"]["name"] == key
        link.request("GET", f"/v1/transit/keys/{key}", headers={"X-Vault-Token": cluster.token})
        assert json.load(link.getresponse())["data"]["name"] == key
        link.request("GET", "/ui/")
        assert b"<!doctype html>" in link.getresponse().read()


# ---- On a cluster that may be disturbed

@pytest.fixture(scope="module")
def own(make_module_cluster):
    # A frozen worker must stay in its pool, however long a slow machine takes over a test.
    cluster = make_module_cluster("--coordinator-arg=--front-threads=3", "--coordinator-arg=--worker-timeout=5m")
    cluster.kmsctl("key", "create", "orders")
    return cluster


def in_flight(cluster) -> float:
    return cluster.metrics()["keymill_calls_in_flight"]


ENCRYPT = {"key": "orders", "plaintext": "YQ=="}
SLOW_CALLS = [("Encrypt", ENCRYPT), ("Batch", {"calls": [{"encrypt": ENCRYPT}] * 2000})]


def test_secrets_do_not_stay_in_memory(own):
    """nng does not wipe what it has sent to a worker, so decoded bytes are sought only for calls that end sooner."""
    client, served, refused = JsonApi(own.env["VAULT_ADDR"], own.token), os.urandom(48), os.urandom(48)
    request = {"key": "orders", "plaintext": b64(served)}
    sealed = {"key": "orders", "ciphertext": client.call("Encrypt", **request)["ciphertext"]}
    assert client.call("Decrypt", **sealed)["plaintext"] == b64(served)
    assert b64(served) in str(client.call("Batch", calls=[{"encrypt": request}, {"decrypt": sealed}]))

    request = {"key": "missing", "plaintext": b64(refused)}
    assert client.send("Encrypt", request).status == 404
    assert client.send("Encrypt", request | {"unknown": 1}).status == 400
    assert client.call("Batch", calls=[{"encrypt": request}])["results"][0]["code"] == "CODE_NOT_FOUND"

    def is_wiped() -> bool:
        memory = memory_of(own.pid("coordinator-1"))
        # The allocator overwrites the start of a freed block.
        return not any(secret[16:] in memory for secret in (b64(served).encode(), b64(refused).encode(), refused))
    wait_until(is_wiped, "the plaintexts to be wiped")


def test_calls_time_out_and_clients_may_hang_up(own):
    client = JsonApi(own.env["VAULT_ADDR"], own.token)
    client.call("Encrypt", **ENCRYPT)
    with own.frozen("worker-1"):
        links = [connect(own) for _ in range(6)]
        for link, (method, fields) in zip(links, SLOW_CALLS * 3):
            post(link, own.token, method, **fields)
        wait_until(lambda: in_flight(own) > 1500, "the calls to wait")
        for link in links:
            link.close()

        assert_error(client.send("Encrypt", ENCRYPT, Connect_Timeout_Ms="50"), 504, "deadline_exceeded", "")
        results = client.send(*SLOW_CALLS[1], Connect_Timeout_Ms="50").json["results"]
        assert [result["code"] for result in results] == ["CODE_DEADLINE_EXCEEDED"] * 2000
    wait_until(lambda: in_flight(own) == 0, "the abandoned calls to end")
    assert client.call("Encrypt", **ENCRYPT)["keyVersion"] == 1


def test_batches_that_may_be_a_strangers_leave_room_for_large_requests(own):
    """Each asks for over 2 MiB with 600 bytes, and only a success would show that its token is valid."""
    client, links = JsonApi(own.env["VAULT_ADDR"], own.token), [connect(own) for _ in range(150)]
    wait_until(lambda: in_flight(own) == 0, "earlier calls to end")
    with own.frozen("worker-1"):
        for link in links:
            before = in_flight(own)
            post(link, own.token, "Batch", calls=[{"generateRandom": {"sizeBytes": 1}}] * 16)
            wait_until(lambda: in_flight(own) > before, "the batch to begin")
        assert client.send("DescribeKey", b'{"key": "orders"}'.ljust(64 << 10)).status == 200
        for link in links[:-1]:
            link.close()
    assert ["generateRandom" in result for result in json.load(links[-1].getresponse())["results"]] == [True] * 16
    wait_until(lambda: in_flight(own) == 0, "the abandoned calls to end")


def test_the_results_of_malformed_calls_count_towards_the_ports_memory(own):
    """Together they fill a quarter of it, which shows in that the next batch runs one call at a time."""
    slow = pb.BatchRequest(calls=[{"generate_random": {"size_bytes": 1}}]).SerializeToString()
    malformed = pb.BatchRequest(calls=[{"key_id": b"x"}]).SerializeToString()
    links = [connect(own) for _ in range(80)]
    with own.frozen("worker-1"):
        for link in links:
            link.request("POST", SERVICE_PATH + "Batch", slow + malformed * 9999,
                         {"Content-Type": "application/proto", "Authorization": f"Bearer {own.token}"})
        wait_until(lambda: in_flight(own) == len(links), "the batches to begin")
        links.append(connect(own))
        post(links[-1], own.token, "Batch", calls=[{"encrypt": ENCRYPT}] * 100)
        wait_until(lambda: in_flight(own) >= len(links), "the last batch to begin")
        assert in_flight(own) == len(links)
        for link in links:
            link.close()
    wait_until(lambda: in_flight(own) == 0, "the abandoned calls to end")


def test_a_drain_answers_the_calls_in_flight(own):
    links = [connect(own), connect(own)]
    with own.frozen("worker-1"):
        post(links[0], own.token, "Encrypt", **ENCRYPT)
        post(links[1], own.token, "Batch", calls=[{"encrypt": ENCRYPT}] * 100)
        wait_until(lambda: in_flight(own) == 101, "the calls to wait")
        own.send_signal("coordinator-1", signal.SIGTERM)
        wait_until(lambda: "draining" in own.log("coordinator-1"), "the drain")
    assert "ciphertext" in json.load(links[0].getresponse())
    assert ["encrypt" in result for result in json.load(links[1].getresponse())["results"]] == [True] * 100
    wait_until(lambda: '"stopped"' in own.log("coordinator-1"), "the coordinator to stop")


def test_a_client_certificate_is_optional_and_no_form_can_log_in_with_it(own, tmp_path):
    pki = Pki(tmp_path / "pki", "--ip", "127.0.0.1")
    pki.issue("client", "billing", "--dns", "billing")
    files = {"tls-cert": "coordinator.crt", "tls-key": "coordinator.key", "client-ca": "client-ca.crt"}
    own.kill("coordinator-1")
    own.up(*(f"--coordinator-arg=--{name}={pki.dir / file}" for name, file in files.items()))
    own.kmsctl("role", "write", "billing", "--policy", "admin", "--certificate-name", "billing")

    address, trust = own.env["VAULT_ADDR"].replace("http:", "https:"), ("--cacert", pki.ca_file)
    holder = JsonApi(address, "", *trust, "--cert", pki.dir / "billing.crt", "--key", pki.dir / "billing.key")
    token = holder.call("Login", role="billing")["secret"]
    assert JsonApi(address, token, *trust).call("DescribeSelf")["token"]["policies"] == ["admin"]
    assert JsonApi(address, "", *trust).send("Login", {"role": "billing"}).status == 401
    for form in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data"):
        assert holder.send("Login", {"role": "billing"}, Content_Type=form).status == 415
