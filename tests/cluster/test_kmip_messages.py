"""KMIP's headers, batches and failures, in binary and over HTTPS."""

import hashlib
import json
import struct
from typing import Any, Iterator

import pytest

from harness import unique
from harness.kmip import GRANTS, VERSIONS, Https, Kmip, operation, payload_of, refused
from harness.rpc import pb
from harness.ttlv import Enumeration, Item, T, decode, encode

QUERY = operation("Query", QueryFunction="QueryObjects")
UNSUPPORTED = operation("Archive")
LATER_OPERATIONS = {"DiscoverVersions": "1.1", "SetAttribute": "2.0", "AdjustAttribute": "2.0", **dict.fromkeys(
    ["Encrypt", "Decrypt", "Sign", "SignatureVerify", "MAC", "MACVerify", "Hash", "RNGRetrieve"], "1.2")}
FIRST_OPERATIONS = {"Create", "CreateKeyPair", "Register", "ReKey", "Locate", "Check", "Get", "GetAttributes", "Query",
                    "GetAttributeList", "AddAttribute", "ModifyAttribute", "DeleteAttribute", "Activate", "Revoke",
                    "Destroy"}


def outcomes(results: list[Item]) -> list[str]:
    return [result.get("ResultReason", result["ResultStatus"]) for result in results]


def create(client: Kmip, bits: int = 256) -> Item:
    return operation("Create", T.ObjectType("SymmetricKey"), client.template(
        CryptographicAlgorithm="AES", CryptographicLength=bits, CryptographicUsageMask="Encrypt"))


def version(major: int, minor: int) -> Item:
    return T.ProtocolVersion(ProtocolVersionMajor=major, ProtocolVersionMinor=minor)


# ---- Discovery

def test_discover_versions_gives_the_common_ones_newest_first(kmip):
    def common(*offered: Item) -> list[Item]:
        return kmip.at("1.1").call("DiscoverVersions", *offered).all("ProtocolVersion")
    assert common() == [kmip.at(each).protocol_version() for each in reversed(VERSIONS)]
    assert common(version(1, 0), version(3, 0), version(1, 4), version(1, 4)) == [version(1, 4), version(1, 0)]
    assert common(version(9, 31), version(1, 10), version(0, 14), version(-1, 0)) == []


@pytest.mark.parametrize("spoken", VERSIONS)
def test_query_lists_what_the_version_has_and_the_rest_is_not_supported(kmip, spoken):
    client = kmip.at(spoken)
    reply = client.call("Query", QueryFunction=["QueryCapabilities", "QueryServerInformation", "QueryOperations"])
    served = FIRST_OPERATIONS | {name for name, since in LATER_OPERATIONS.items() if since <= spoken}
    assert sorted(reply.all("Operation")) == sorted(served) and "ObjectType" not in reply
    assert reply["VendorIdentification"] == "Keymill"
    assert reply["ServerInformation"].tags() == (["ServerVersion", "ProductName"] if client.is_version_2 else [])
    assert ("CapabilityInformation" in reply) == (spoken >= "1.3")
    for name in ["Archive", "Poll", 0x80000001, *LATER_OPERATIONS.keys() - served]:
        assert client.fails(name).reason == "OperationNotSupported"


# ---- Messages that cannot be read

def nested(depth: int) -> Item:
    return T.Attribute(nested(depth - 1)) if depth else T.Attribute()


def with_count(count: int, *items: Item) -> Item:
    return T.RequestMessage(T.RequestHeader(version(1, 2), BatchCount=count), *items)


def overrunning(request: bytes) -> bytes:
    """The last item claims more bytes than its structure has."""
    return request[:-12] + struct.pack(">I", 4096) + request[-8:]


@pytest.mark.parametrize("request_, words", [
    (with_count(2, QUERY), "BatchCount is 2"),
    (with_count(0), "1 to 1000 items"),
    (with_count(1001, *[QUERY] * 1001), "1 to 1000 items"),
    (with_count(1, T.BatchItem(T.RequestPayload())), "Operation is missing"),
    (with_count(1, T.BatchItem(T.Operation("Query"), T.Operation("Get"))), "Operation is given twice"),
    (with_count(1, operation("Query", nested(100))), "nested more than 16 deep"),
    (with_count(1, operation("Query", QueryFunction=["QueryObjects"] * 9000)), "more than 8192 items"),
    (overrunning(encode(with_count(1, QUERY))), "ends inside"),
    (Kmip(None, "1.2").message(QUERY, BatchErrorContinuationOption=9), "Continue, Stop or Undo"),
    (Kmip(None, "1.2").message(QUERY, Offset=9), "Offset is not supported here"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_an_unreadable_request_gets_an_item_with_no_operation_and_the_connection_goes_on(kmip, request_, words):
    response = kmip.send(request_)
    assert response["ResponseHeader"]["ProtocolVersion"] == version(1, 2)
    result = response["BatchItem"]
    assert result.tags() == ["ResultStatus", "ResultReason", "ResultMessage"]
    assert result["ResultReason"] == "InvalidMessage" and words in result["ResultMessage"]
    assert outcomes(kmip.batch(QUERY)) == ["Success"]


@pytest.mark.parametrize("spoken, answered, reason", [
    ("0.9", "1.0", "InvalidMessage"), ("1.5", "1.4", "InvalidMessage"), ("3.0", "2.1", "UnsupportedProtocolVersion")])
def test_an_unknown_version_is_refused_in_the_nearest_one(kmip, spoken, answered, reason):
    response = kmip.send(kmip.at(spoken).message(QUERY))
    assert response["ResponseHeader"]["ProtocolVersion"] == kmip.at(answered).protocol_version()
    assert outcomes(response.all("BatchItem")) == [reason]


# ---- Headers and batches

def test_harmless_fields_of_the_header_are_accepted(kmip):
    credential = {"CredentialType": "UsernameAndPassword", "CredentialValue": {"Username": "a", "Password": "b"}}
    assert outcomes(kmip.batch(QUERY, ClientCorrelationValue="step 1", AsynchronousIndicator=Item("", "Boolean", True),
                               Authentication={"Credential": credential}, BatchOrderOption=False,
                               TimeStamp=1)) == ["Success"]
    assert outcomes(kmip.at("2.1").batch(QUERY, AsynchronousIndicator="Optional")) == ["Success"]
    assert outcomes(kmip.at("2.1").batch(QUERY, AsynchronousIndicator="Mandatory")) == ["FeatureNotSupported"]


def test_a_batch_stops_at_a_failure_unless_it_is_to_continue(kmip):
    items = [QUERY, UNSUPPORTED, QUERY]
    stopped = ["Success", "OperationNotSupported"]
    assert outcomes(kmip.batch(*items)) == outcomes(kmip.batch(*items, BatchErrorContinuationOption="Stop")) == stopped
    assert outcomes(kmip.batch(*items, BatchErrorContinuationOption="Continue")) == [*stopped, "Success"]
    assert outcomes(kmip.batch(*[UNSUPPORTED, QUERY] * 500, BatchErrorContinuationOption="Continue")) == [
        "OperationNotSupported", "Success"] * 500


def test_undo_is_honoured_only_where_no_failure_can_follow_a_change(make_kmip):
    client = make_kmip()
    undo = {"BatchErrorContinuationOption": "Undo"}
    assert outcomes(client.batch(create(client), QUERY, **undo)) == ["FeatureNotSupported"]
    assert outcomes(client.batch(QUERY, create(client, 7), **undo))[0] == "OperationUndone"
    assert client.locate() == []
    assert outcomes(client.batch(QUERY, create(client), **undo)) == ["Success", "Success"]


def test_a_critical_extension_refuses_the_whole_message(make_kmip):
    def extended(critical: bool) -> Item:
        return T.BatchItem(QUERY.value, T.MessageExtension(VendorIdentification="v", CriticalityIndicator=critical,
                                                           VendorExtension={}))
    client = make_kmip()
    assert outcomes(client.batch(extended(False))) == ["Success"]
    assert outcomes(client.batch(create(client), extended(True))) == ["FeatureNotSupported"]
    assert outcomes(client.at("2.0").batch(extended(True))) == ["UnknownMessageExtension"]
    assert client.locate() == []


def test_the_placeholder_lasts_for_one_message_and_a_failed_create_empties_it(make_kmip):
    client = make_kmip(version="2.1")
    made, *used = client.batch(create(client), operation("Get"),
                               operation("Check", UniqueIdentifier=Enumeration("IDPlaceholder")))
    assert [payload_of(each)["UniqueIdentifier"] for each in used] == [payload_of(made)["UniqueIdentifier"]] * 2
    assert client.fails("Get").reason == "ObjectNotFound"

    results = client.batch(create(client), create(client, 7), operation("Destroy"),
                           BatchErrorContinuationOption="Continue")
    assert outcomes(results)[2] == "ObjectNotFound"
    assert client.state(payload_of(results[0])["UniqueIdentifier"]) == "PreActive"


def test_ephemeral_items_return_no_data_and_a_batch_of_them_has_bounded_memory(kmip):
    name, payload = operation("RNGRetrieve", DataLength=128 << 10)
    *served, last = kmip.at("2.1").batch(*[T.BatchItem(name, T.Ephemeral(True), payload)] * 1000)
    assert 300 < len(served) <= 384 and all(payload_of(each).tags() == [] for each in served)
    assert last["ResultReason"] == "ServerLimitExceeded" and "too much memory" in last["ResultMessage"]


def test_a_response_keeps_to_the_maximum_size(kmip):
    items = [QUERY] * 3
    size = len(encode(kmip.send(kmip.message(*items))))
    assert outcomes(kmip.batch(*items, MaximumResponseSize=size)) == ["Success"] * 3
    seen = set()
    for limit in range(256, size, 8):
        response = kmip.send(kmip.message(*items, MaximumResponseSize=limit, BatchErrorContinuationOption="Continue"))
        *before, last = outcomes(response.all("BatchItem"))
        assert len(encode(response)) <= limit and last == "ResponseTooLarge" and set(before) <= {"Success"}
        seen.add(len(before))
    assert seen == {0, 1, 2}


@pytest.mark.parametrize("followers", [[], [QUERY]], ids=["alone", "in a batch"])
def test_a_change_whose_answer_may_not_fit_is_not_made(make_kmip, followers):
    client = make_kmip(scope=unique("scope").ljust(24, "x"))  # The longest scope gives the longest identifiers.
    key = client.create(x_Note="first")
    target = T.UniqueIdentifier(key)
    pair = client.template(of="Common", CryptographicAlgorithm="ECDSA", CryptographicLength=256)
    for change in [create(client), operation("CreateKeyPair", pair), operation("ReKey", target),
                   operation("AddAttribute", target, client.attribute(x_Note="long" * 20)),
                   operation("Destroy", target)]:
        before = len(client.locate())
        for limit in range(160, 1000, 8):
            result, *_ = client.batch(change, *followers, MaximumResponseSize=limit)
            if outcomes([result]) != ["ResponseTooLarge"]:
                break
        assert result["ResultStatus"] == "Success" and limit > 160
        made = len(client.locate()) - before
        assert made == {"Create": 1, "CreateKeyPair": 2, "ReKey": 1, "Destroy": -1}.get(change["Operation"], 0)
    assert client.attributes(key).all("x-Note") == ["first", "long" * 20]


def test_a_deleted_attribute_that_does_not_fit_is_left_out_of_the_success(kmip):
    key = kmip.create(x_Note="long" * 100)
    result, = kmip.batch(operation("DeleteAttribute", UniqueIdentifier=key, AttributeName="x-Note"),
                         MaximumResponseSize=400)
    assert payload_of(result).tags() == ["UniqueIdentifier"] and "x-Note" not in kmip.attributes(key)


def test_a_small_batch_cannot_ask_for_a_huge_response(kmip):
    results = kmip.batch(*[operation("RNGRetrieve", DataLength=128 << 10)] * 1000)
    assert outcomes(results) == ["Success"] * 63 + ["ResponseTooLarge"]


# ---- Failures on objects

def requests_on(client: Kmip, identifier: str) -> list[Item]:
    """Every operation of the client's version that takes an identifier."""
    note = client.attribute(x_Note="text")
    changed = T.NewAttribute(note) if client.is_version_2 else note
    data, cbc = T.Data(bytes(16)), T.CryptographicParameters(BlockCipherMode="CBC", PaddingMethod="PKCS5")
    nonce = T.IVCounterNonce(bytes(16))
    requests = [
        *([name] for name in ("Get", "GetAttributes", "GetAttributeList", "Check", "Activate", "Destroy", "ReKey")),
        ["Revoke", T.RevocationReason(RevocationReasonCode="KeyCompromise")],
        ["AddAttribute", changed], ["ModifyAttribute", changed], ["SetAttribute", changed],
        ["DeleteAttribute", client.reference("x-Note")],
        ["AdjustAttribute", client.reference("x-Count"), T.AdjustmentType("Increment")],
        ["Encrypt", data], ["Encrypt", cbc, data, nonce], ["Decrypt", cbc, data, nonce], ["Sign", data], ["MAC", data],
        ["SignatureVerify", data, T.SignatureData(bytes(64))], ["MACVerify", data, T.MACData(bytes(32))]]
    return [operation(name, T.UniqueIdentifier(identifier), *parts) for name, *parts in requests
            if LATER_OPERATIONS.get(name, "1.0") <= client.version]


def test_a_forbidden_identifier_looks_exactly_like_a_missing_one(cluster, make_kmip):
    owner, stranger = make_kmip(), make_kmip()
    destroyed = owner.create()
    owner.destroy(destroyed)
    identifiers = [f"kmip.{stranger.scope}.{'0' * 32}", f"kmip.{owner.scope}.{'0' * 32}", owner.create(active=True),
                   destroyed, cluster.new_key(), "1", ""]
    for client in map(stranger.at, VERSIONS):
        missing, *others = (client.batch(*requests_on(client, each), BatchErrorContinuationOption="Continue")
                            for each in identifiers)
        reason = "ObjectNotFound" if client.is_version_2 else "ItemNotFound"
        assert outcomes(missing) == [reason] * len(requests_on(client, ""))
        assert others == [missing] * len(others)


def test_a_client_that_may_describe_an_object_learns_that_it_is_denied(make_kmip):
    owner = make_kmip()
    reader = make_kmip(rules=[pb.Rule(operations=["key.describe"], keys=[f"kmip.{owner.scope}.*"])])
    with refused("PermissionDenied", "key.export"):
        reader.get(owner.create())
    with refused("ItemNotFound"):
        reader.get(f"kmip.{owner.scope}.{'0' * 32}")
    with refused("PermissionDenied", "key.create"):
        make_kmip([grant for grant in GRANTS if grant != "key.create"]).create()


def test_a_reason_is_never_newer_than_the_request(kmip):
    sensitive, destroyed = kmip.create(Sensitive=True), kmip.create()
    kmip.destroy(destroyed)
    assert [kmip.at(each).fails("Get", UniqueIdentifier=sensitive).reason for each in ("1.3", "1.4", "2.0")] == [
        "PermissionDenied", "Sensitive", "Sensitive"]
    assert [kmip.at(each).fails("Get", UniqueIdentifier=destroyed).reason for each in ("1.4", "2.0")] == [
        "ItemNotFound", "ObjectDestroyed"]


def test_an_item_runs_again_when_its_token_has_been_revoked(cluster, make_kmip):
    client, admin = make_kmip(), cluster.grpc()
    identifier = client.create()
    binding = pb.KmipBinding(certificate_names=[client.role], scope=client.scope, forbid_export=True)
    admin.PutRole(role=pb.Role(name=client.role, policies=[client.role], kmip=binding))
    assert outcomes(client.batch(QUERY, operation("Activate", UniqueIdentifier=identifier))) == ["Success"] * 2

    admin.DeleteRole(name=client.role)
    assert outcomes(client.batch(operation("Get", UniqueIdentifier=identifier), QUERY,
                                 BatchErrorContinuationOption="Continue")) == ["AuthenticationNotSuccessful"]


# ---- HTTPS

@pytest.fixture
def https(kmip) -> Iterator[Https]:
    with Https.to(kmip.endpoint) as connection:
        yield connection


def as_json(source: Item) -> dict:
    if source.type == "Structure":
        return {"tag": source.tag, "value": [as_json(child) for child in source]}
    value = source.value.hex() if isinstance(source.value, bytes) else source.value
    return {"tag": source.tag, "type": source.type, "value": value}


def value_at(source: dict, *tags: str) -> Any:
    for tag in tags:
        source, = (child for child in source["value"] if child["tag"] == tag)
    return source["value"]


@pytest.mark.parametrize("path", ["/kmip", "/kmip/2_1"])
def test_https_serves_messages_in_binary_and_in_json(kmip, https, path):
    identifier = kmip.create()
    request, material = kmip.at("2.1").message(operation("Get", UniqueIdentifier=identifier)), kmip.get(identifier)
    inside = ["BatchItem", "ResponsePayload", "SymmetricKey", "KeyBlock", "KeyValue", "KeyMaterial"]

    status, body = https.ask(path, encode(request), "application/octet-stream")
    assert status == 200 and material in [each.value for each in decode(body).walk()]
    status, body = https.ask(path, as_json(request), "application/json; charset=utf-8")
    assert (status, body["tag"]) == (200, "ResponseMessage") and bytes.fromhex(value_at(body, *inside)) == material

    status, body = https.ask(path, as_json(T.RequestMessage()))
    assert (status, value_at(body, "BatchItem", "ResultReason")) == (200, "InvalidMessage")
    status, body = https.ask(path, encode(request)[:-8], "application/octet-stream")
    assert (status, decode(body)["BatchItem"]["ResultReason"]) == (200, "InvalidMessage")


def test_a_payload_alone_is_answered_by_a_payload_or_an_http_status(kmip, https):
    payload = as_json(create(kmip.at("2.1"))["RequestPayload"]) | {"tag": "Create"}
    status, body = https.ask("/kmip/2_1", payload)
    assert (status, body["tag"]) == (200, "CreateResponse")
    assert kmip.state(value_at(body, "UniqueIdentifier")) == "PreActive"

    for request, start in [({"tag": "Get", "value": [as_json(T.UniqueIdentifier("1"))]}, b"ObjectNotFound: no object"),
                           ({"tag": "Archive", "value": []}, b"OperationNotSupported: "),
                           ({"tag": "Get", "type": "Integer", "value": 1}, b"InvalidMessage: "),
                           (b"[" * 100000, b"InvalidMessage: "), (b"", b"InvalidMessage: ")]:
        status, text = https.ask("/kmip/2_1", request)
        assert status == 422 and text.startswith(start), text

    status, body = https.ask("/kmip", payload)
    assert status == 200 and "not a RequestMessage" in value_at(body, "BatchItem", "ResultMessage")


def test_cosmians_spellings_are_understood(kmip, https):
    everything = {"tag": "AttributeReference", "type": "Structure", "value": []}
    status, body = https.ask("/kmip/2_1", {"tag": "GetAttributes",
                                           "value": [as_json(T.UniqueIdentifier(kmip.create())), everything]})
    assert (status, value_at(body, "Attributes", "State")) == (200, "PreActive")

    sha3 = {"tag": "HashingAlgorithm", "type": "Enumeration", "value": "SHA3512"}
    status, body = https.ask("/kmip/2_1", {"tag": "Hash", "value": [
        {"tag": "CryptographicParameters", "value": [sha3]}, {"tag": "Data", "type": "ByteString", "value": "AB"},
        as_json(T.InitIndicator(False)), as_json(T.FinalIndicator(False))]})
    assert (status, value_at(body, "Data")) == (200, hashlib.sha3_512(b"\xab").hexdigest())


@pytest.mark.parametrize("typed", [{}, {"Content-Type": "text/plain"},
                                   {"Content-Type": "application/x-www-form-urlencoded"}])
def test_a_web_page_cannot_use_a_browsers_certificate(kmip, https, typed):
    """A browser sends these types for any page without asking the server first. curl sends them too."""
    identifier = kmip.create()
    body = json.dumps({"tag": "Destroy", "value": [as_json(T.UniqueIdentifier(identifier))]})
    for origin, status, state in [({"Origin": "https://example.org"}, 422, "PreActive"),
                                  ({"Origin": "null"}, 422, "PreActive"), ({}, 200, "Destroyed")]:
        https.request("POST", "/kmip/2_1", body, typed | origin)
        reply = https.getresponse()
        reply.read()
        assert (reply.status, kmip.state(identifier)) == (status, state)


def test_other_http_requests_are_refused(https):
    assert https.ask("/v1/sys/health", b"", method="GET")[0] == 404
    assert https.ask("/kmip", b"", method="GET")[0] == 405
    assert https.ask("/kmip", b"<a/>", "text/xml") == (
        422, b"Content-Type must be application/json or application/octet-stream\n")
    https.request("POST", "/kmip", headers={"Content-Length": str((8 << 20) + 1)})
    assert https.getresponse().status == 413
