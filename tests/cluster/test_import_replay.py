"""Whoever has seen a wrapped import cannot repeat it to get at its material, and its owner can still retry it."""

import os

import pytest

from harness import unique
from harness.history import encrypts_with, random_history
from harness.keys import import_key, wrap_for_import
from harness.rpc import pb, refused
from harness.transit import Transit, b64

SENT_BEFORE = "were sent before"
OAEP_BYTES = 512


@pytest.fixture
def wrapped(api) -> bytes:
    return wrap_for_import(api.GetImportKey().pem, os.urandom(32))


def send(client, wrapped: bytes, name: str = "", **fields) -> str:
    return client.ImportKey(key=name or unique(), versions=[{"wrapped_key": wrapped}], **fields).key.name


def test_no_route_makes_it_exportable(cluster, api, wrapped):
    send(api, wrapped)
    own = random_history(api, 1)
    first = pb.ImportedVersion(wrapped_key=own.shared + own.versions[0].wrapped_key,
                               wrapped_hmac_key=own.shared + own.versions[0].wrapped_hmac_key)
    exportable = api.ImportKey(key=unique(), versions=[first], exportable=True).key.name
    oaep, kwp = wrapped[:OAEP_BYTES], wrapped[OAEP_BYTES:]

    for request in ({"versions": [{"wrapped_key": wrapped}]},
                    {"versions": [{"wrapped_key": wrapped}], "type": "hmac"},
                    {"versions": [first, {"wrapped_key": wrapped}]},
                    {"versions": [{"wrapped_key": first.wrapped_key, "wrapped_hmac_key": wrapped}]},
                    {"versions": [{"wrapped_key": kwp}], "shared_wrapping_key": oaep}):
        with refused("PERMISSION_DENIED", SENT_BEFORE):
            api.ImportKey(key=unique(), exportable=True, **request)
    for request in ({"wrapped_key": wrapped}, {"wrapped_key": wrapped, "key_version": 1},
                    {"history": [first, {"wrapped_key": wrapped}]}):
        with refused("PERMISSION_DENIED", SENT_BEFORE):
            api.ImportKeyVersion(key=exportable, **request)

    transit = Transit(cluster.env["VAULT_ADDR"], cluster.token)
    assert SENT_BEFORE in transit.refuses(f"keys/{unique()}/import", 403, ciphertext=b64(wrapped), exportable=True)
    assert SENT_BEFORE in transit.refuses(f"keys/{exportable}/import_version", 403, ciphertext=b64(wrapped))


@pytest.mark.parametrize("cut", [1, OAEP_BYTES - 1, OAEP_BYTES + 8])
def test_cutting_it_in_another_place_does_not_disguise_it(api, wrapped, cut):
    send(api, wrapped)
    with refused("INVALID_ARGUMENT", "shared wrapping key"):
        send(api, wrapped[cut:], shared_wrapping_key=wrapped[:cut], exportable=True)


def test_each_piece_of_a_history_is_covered(api):
    history = random_history(api, 3)
    api.ImportKey(key=unique(), versions=history.versions, shared_wrapping_key=history.shared)
    for piece in history.versions[2].wrapped_key, history.versions[1].wrapped_hmac_key:
        with refused("PERMISSION_DENIED", SENT_BEFORE):
            send(api, history.shared + piece, exportable=True)


def test_it_stays_covered_once_its_key_is_deleted(api, wrapped):
    name = send(api, wrapped, deletion_allowed=True)
    api.DeleteKey(key=name)
    with refused("PERMISSION_DENIED", SENT_BEFORE):
        send(api, wrapped, name, exportable=True)
    send(api, wrapped, name)


@pytest.mark.parametrize("code, mistake", [
    ("ALREADY_EXISTS", lambda api, wrapped: send(api, wrapped, api.CreateKey(key=unique()).key.name)),
    ("INVALID_ARGUMENT", lambda api, wrapped: send(api, wrapped, type="rsa-2048")),
    ("INVALID_ARGUMENT", lambda api, wrapped: send(api, wrapped, hash="HASH_ALGORITHM_SHA512")),
    ("NOT_FOUND", lambda api, wrapped: api.ImportKeyVersion(key=unique(), wrapped_key=wrapped)),
])
def test_an_import_that_was_refused_is_covered_and_can_be_corrected(api, wrapped, code, mistake):
    with refused(code):
        mistake(api, wrapped)
    with refused("PERMISSION_DENIED", SENT_BEFORE):
        send(api, wrapped, exportable=True)
    send(api, wrapped)


def test_a_version_for_a_missing_key_may_then_make_that_key(api, wrapped):
    name = unique()
    with refused("NOT_FOUND"):
        api.ImportKeyVersion(key=name, wrapped_key=wrapped)
    send(api, wrapped, name, exportable=True)


def test_a_caller_who_could_not_import_the_first_key_gets_no_copy_to_use(cluster, api, wrapped):
    name, prefix, namespace = send(api, wrapped), unique(), unique()
    api.CreateNamespace(name=namespace)
    tenant = cluster.grpc(cluster.grpc(namespace=namespace).CreateToken(policies=["admin"]).secret)
    neighbour = cluster.grpc(cluster.new_token(["*"], [f"{prefix}*"]))
    for client, copy in (tenant, name), (neighbour, prefix):
        with refused("PERMISSION_DENIED", SENT_BEFORE):
            send(client, wrapped, copy)
    send(cluster.grpc(cluster.new_token(["key.import"])), wrapped)


def test_only_a_caller_who_may_export_the_first_key_gets_an_exportable_copy(cluster, api, wrapped):
    importer = cluster.grpc(cluster.new_token(["key.import"]))
    name = send(importer, wrapped, exportable=True)
    with refused("ALREADY_EXISTS"):
        send(importer, wrapped, name, exportable=True)
    with refused("PERMISSION_DENIED", SENT_BEFORE):
        send(importer, wrapped, exportable=True)
    assert api.ExportKey(key=send(api, wrapped, exportable=True)).material == api.ExportKey(key=name).material

    send(api, wrapped)
    with refused("PERMISSION_DENIED", SENT_BEFORE):
        send(api, wrapped, exportable=True)


def test_the_same_material_in_a_new_wrapping_is_free(api):
    material = os.urandom(32)
    assert encrypts_with(api, import_key(api, "aes256-gcm96", material), 1, material)
    assert api.ExportKey(key=import_key(api, "aes256-gcm96", material, exportable=True)).material == material


def test_two_keys_under_one_one_time_key_are_independent(api):
    history = random_history(api, 2)
    send(api, history.shared + history.versions[0].wrapped_key)
    second = send(api, history.shared + history.versions[1].wrapped_key, exportable=True)
    assert api.ExportKey(key=second).material == history.materials[1]
