"""A key from its creation to its destruction."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives import hashes, keywrap, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import unique, wait_until
from harness.rpc import pb, refused

ENVELOPE_HEADER_BYTES = 5


def new_key(api, **settings) -> str:
    return api.CreateKey(key=unique(), **settings).key.name


def numbers(key) -> list[int]:
    return [version.number for version in key.versions]


def wrap(api, material: bytes) -> bytes:
    import_key = serialization.load_pem_public_key(api.GetImportKey().pem.encode())
    one_time = os.urandom(32)
    oaep = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
    return import_key.encrypt(one_time, oaep) + keywrap.aes_key_wrap_with_padding(one_time, material)


def open_with(material: bytes, ciphertext: bytes) -> bytes:
    body = ciphertext[ENVELOPE_HEADER_BYTES:]
    return AESGCM(material).decrypt(body[:12], body[12:], None)


def test_a_new_key_has_the_defaults_and_takes_its_name(api):
    key = api.CreateKey(key=unique(), labels={"team": "it's; DROP TABLE keys --"}).key
    assert (key.type, key.backend, key.state) == ("aes256-gcm96", "software", pb.KEY_STATE_ENABLED)
    assert (key.latest_version, key.primary_version, key.min_decryption_version, numbers(key)) == (1, 1, 1, [1])
    assert not (key.exportable or key.deletion_allowed) and abs(key.create_time - time.time()) < 120
    assert api.DescribeKey(key=key.name).key == key
    with refused("ALREADY_EXISTS", key.name):
        api.CreateKey(key=key.name, type="ed25519")


@pytest.mark.parametrize("settings, words", [
    ({"type": "des"}, "aes256-gcm96"),
    ({"type": "ecdsa-p256", "derived": True}, "cannot be derived"),
    ({"size_bytes": 64}, "only a key of type hmac"),
    ({"type": "hmac", "size_bytes": 31}, "from 32 to 512"),
    ({"rotation_period_seconds": 3599}, "3600"),
    ({"rotation_period_seconds": 2**64 - 1}, "100 years"),
    ({"backend": "abacus"}, "not supported"),
    ({"group": "cards"}, "name the backend"),
    ({"labels": {"a b": ""}}, "label's name"),
    ({"labels": {"a": "x" * 257}}, "256 bytes"),
    ({"labels": {f"l{i}": "" for i in range(33)}}, "32 labels"),
])
def test_bad_settings_make_no_key(api, settings, words):
    name = unique()
    with refused("INVALID_ARGUMENT", words):
        api.CreateKey(key=name, **settings)
    with refused("NOT_FOUND"):
        api.DescribeKey(key=name)


def test_rotations_at_once_each_add_a_version(api):
    name = new_key(api)
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda _: api.RotateKey(key=name).key.latest_version, range(6)))
    assert sorted(made) == [2, 3, 4, 5, 6, 7]


def test_minimum_versions_bound_use_until_they_are_lowered(api):
    name = new_key(api)
    old = api.Encrypt(key=name, plaintext=b"old").ciphertext
    api.RotateKey(key=name)
    assert api.Encrypt(key=name, plaintext=b"new").key_version == 2
    api.UpdateKey(key=name, min_encryption_version=2)
    with refused("FAILED_PRECONDITION"):
        api.Encrypt(key=name, key_version=1)
    api.UpdateKey(key=name, min_decryption_version=2)
    with refused("FAILED_PRECONDITION"):
        api.Decrypt(key=name, ciphertext=old)
    with refused("INVALID_ARGUMENT", "latest version"):
        api.UpdateKey(key=name, min_decryption_version=3, enabled=False)
    with refused("INVALID_ARGUMENT", "at least the minimum decryption version"):
        api.UpdateKey(key=name, min_encryption_version=1)
    assert api.UpdateKey(key=name, min_decryption_version=0).key.min_decryption_version == 1
    assert api.Decrypt(key=name, ciphertext=old).plaintext == b"old"


def test_trimming_is_guarded(api, cluster):
    name = new_key(api)
    api.RotateKey(key=name)
    api.RotateKey(key=name)
    with refused("FAILED_PRECONDITION", "minimum encryption version"):
        api.TrimKey(key=name, min_available_version=1)
    api.UpdateKey(key=name, min_decryption_version=2, min_encryption_version=3)
    with refused("FAILED_PRECONDITION", "minimum decryption version"):
        api.TrimKey(key=name, min_available_version=3)
    key = api.TrimKey(key=name, min_available_version=2).key
    assert numbers(key) == [2, 3]
    assert cluster.psql(f"SELECT min(number) FROM key_versions WHERE key_id = '{key.id}'") == "2"
    with refused("INVALID_ARGUMENT", "trimmed"):
        api.UpdateKey(key=name, min_decryption_version=1)
    with refused("INVALID_ARGUMENT", "key untrim"):
        api.TrimKey(key=name, min_available_version=1)
    assert numbers(api.RotateKey(key=name).key) == [2, 3, 4]


def test_deletion_frees_the_name_and_can_be_undone(api):
    first = api.CreateKey(key=unique()).key
    name = first.name
    ciphertext = api.Encrypt(key=name, plaintext=b"kept").ciphertext
    with refused("FAILED_PRECONDITION", "not allowed"):
        api.DeleteKey(key=name)
    api.UpdateKey(key=name, deletion_allowed=True, enabled=False)
    assert api.DeleteKey(key=name).key.destroy_time - time.time() == pytest.approx(7 * 86400, abs=120)
    with refused("NOT_FOUND"):
        api.Decrypt(key=name, ciphertext=ciphertext)

    second = api.CreateKey(key=name, deletion_allowed=True).key
    with refused("ALREADY_EXISTS"):
        api.UndeleteKey(key=name)
    api.DeleteKey(key=name)
    assert {key.id for key in api.ListKeys(prefix=name, deleted=True).keys} == {first.id, second.id}
    assert api.UndeleteKey(key=name).key.id == second.id
    api.DeleteKey(key=name)
    assert api.UndeleteKey(key=name, id=first.id).key.state == pb.KEY_STATE_DISABLED
    api.UpdateKey(key=name, enabled=True)
    assert api.Decrypt(key=name, ciphertext=ciphertext).plaintext == b"kept"


def test_a_key_that_is_deleted_despite_its_protection_comes_back_protected(cluster, api):
    name = new_key(api)
    with refused("PERMISSION_DENIED", "'key.update'"):
        cluster.grpc(cluster.new_token(["key.delete"])).DeleteKey(key=name, override_protection=True)
    cluster.grpc(cluster.new_token(["key.delete", "key.update"], [name])).DeleteKey(key=name, override_protection=True)
    record, = api.ListAudit(subject=name, operation="key.delete", outcome="ok").records
    assert record.detail.endswith(" override_protection=yes")

    assert not api.UndeleteKey(key=name).key.deletion_allowed
    with refused("FAILED_PRECONDITION", "not allowed"):
        api.DeleteKey(key=name)


def test_listing_pages_in_name_order_and_filters(api):
    prefix = unique() + "."
    names = [prefix + suffix for suffix in ["A", "B", "_", "a", "b"]]
    for place, name in reversed(list(enumerate(names))):
        api.CreateKey(key=name, labels={"odd": str(place % 2), "all": "yes"})
    pages, token = [], ""
    while not pages or token:
        page = api.ListKeys(prefix=prefix, page_size=2, page_token=token)
        pages.append([key.name for key in page.keys])
        token = page.next_page_token
    assert pages == [names[:2], names[2:4], names[4:]]
    assert [key.name for key in api.ListKeys(prefix=prefix, labels={"odd": "1", "all": "yes"}).keys] == names[1::2]
    assert not api.ListKeys(prefix="%").keys
    relabelled = api.UpdateKey(key=names[0], remove_labels=["odd"], set_labels={"all": "no"}).key
    assert dict(relabelled.labels) == {"all": "no"}
    with refused("INVALID_ARGUMENT", "page token"):
        api.ListKeys(page_token="nonsense")
    with refused("INVALID_ARGUMENT", "at most 1000"):
        api.ListKeys(page_size=1001)


@pytest.mark.parametrize("key_type, algorithm", [
    ("rsa-2048", "RSA"), ("ecdsa-p256", "EC"), ("ecdsa-p521", "EC"), ("ed25519", "OKP")])
def test_the_jwks_holds_the_versions_that_still_verify(api, key_type, algorithm):
    name = new_key(api, type=key_type)
    api.RotateKey(key=name)
    reader = {"RSA": jwt.algorithms.RSAAlgorithm, "EC": jwt.algorithms.ECAlgorithm, "OKP": jwt.algorithms.OKPAlgorithm}
    keys = json.loads(api.GetPublicKey(key=name).jwks)["keys"]
    assert [key["kid"] for key in keys] == [f"{name}:v1", f"{name}:v2"]
    for number, key in enumerate(keys, 1):
        pem = reader[algorithm].from_jwk(json.dumps(key)).public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        assert pem.decode() == api.GetPublicKey(key=name, key_version=number).pem
    api.UpdateKey(key=name, min_decryption_version=2)
    assert json.loads(api.GetPublicKey(key=name).jwks)["keys"] == keys[1:]


def test_only_an_exportable_key_is_exported_and_that_is_audited(api):
    with refused("FAILED_PRECONDITION", "not exportable"):
        api.ExportKey(key=new_key(api))
    name = new_key(api, exportable=True)
    assert open_with(api.ExportKey(key=name).material, api.Encrypt(key=name, plaintext=b"x").ciphertext) == b"x"
    assert [record.detail for record in api.ListAudit(subject=name, operation="key.export").records] == ["version=1"]
    with refused("INVALID_ARGUMENT", "no public key"):
        api.GetPublicKey(key=name)
    api.UpdateKey(key=name, enabled=False)
    with refused("FAILED_PRECONDITION", "disabled"):
        api.ExportKey(key=name)


def test_an_imported_key_takes_versions_until_it_rotates(api):
    fixed, rotating, materials = unique(), unique(), [os.urandom(32), os.urandom(32)]
    first = [pb.ImportedVersion(wrapped_key=wrap(api, materials[0]))]
    api.ImportKey(key=fixed, versions=first)
    with refused("FAILED_PRECONDITION", "imported without allowing rotation"):
        api.RotateKey(key=fixed)
    api.ImportKeyVersion(key=fixed, wrapped_key=wrap(api, materials[1]))
    for number, material in enumerate(materials, 1):
        assert open_with(material, api.Encrypt(key=fixed, plaintext=b"x", key_version=number).ciphertext) == b"x"

    api.ImportKey(key=rotating, versions=first, rotation_allowed=True)
    api.RotateKey(key=rotating)
    with refused("FAILED_PRECONDITION", "never rotated"):
        api.ImportKeyVersion(key=rotating, wrapped_key=wrap(api, materials[1]))


def test_a_history_is_imported_whole_or_not_at_all(api):
    name = unique()
    history = [pb.ImportedVersion(number=number, wrapped_key=wrap(api, os.urandom(32)), create_time=1600000000 + number)
               for number in (3, 4)]
    with refused("INVALID_ARGUMENT"):
        api.ImportKey(key=name, versions=[*history, pb.ImportedVersion(wrapped_key=wrap(api, b"too short"))])
    with refused("INVALID_ARGUMENT", "must rise"):
        api.ImportKey(key=name, versions=history[::-1])
    key = api.ImportKey(key=name, versions=history, migrated=True).key
    assert (numbers(key), key.min_available_version, key.create_time, key.imported) == ([3, 4], 3, 1600000003, False)
    assert api.RotateKey(key=name).key.latest_version == 5


@pytest.fixture(scope="module")
def hasty(make_module_cluster):
    """Three coordinators that all do housekeeping, with waits of seconds."""
    waits = ["--deletion-wait=1s", "--promotion-wait=2s", "--min-rotation-period=1s"]
    return make_module_cluster(*[f"--coordinator-arg={wait}" for wait in waits], coordinators=3)


def housekeeping_of(api, name: str) -> list:
    return list(api.ListAudit(subject=name, principal="(housekeeping)").records)


def test_a_period_rotates_once_and_promotes_later(hasty):
    api = hasty.grpc()
    names = [new_key(api, rotation_period_seconds=3) for _ in range(8)]
    for name in names:
        wait_until(lambda: api.DescribeKey(key=name).key.primary_version > 1, "a new primary version")
        key = api.UpdateKey(key=name, rotation_period_seconds=0).key
        times = [version.create_time for version in key.versions]
        assert all(later - earlier >= 3 for earlier, later in zip(times, times[1:]))
        rotated, promoted = housekeeping_of(api, name)[:2]
        assert (rotated.operation, rotated.detail) == ("key.rotate", "version=2 reason=period")
        assert (promoted.operation, promoted.detail) == ("key.promote", "version=2")
        assert promoted.time_us // 10**6 - rotated.time_us // 10**6 >= 2


def set_encryptions(cluster, key, count: int) -> None:
    cluster.psql(f"UPDATE key_versions SET encryptions = {count} WHERE key_id = '{key.id}'")


def test_half_of_the_nonces_rotate_a_key(hasty):
    api = hasty.grpc()
    key = api.CreateKey(key=unique()).key
    set_encryptions(hasty, key, 2**31 - 1)
    # The lease for this call is what crosses the line.
    ciphertext = api.Encrypt(key=key.name, plaintext=b"x").ciphertext
    wait_until(lambda: api.Encrypt(key=key.name).key_version == 2, "version 2 to encrypt")
    assert [record.detail for record in housekeeping_of(api, key.name)] == ["version=2 reason=nonces", "version=2"]
    assert api.Decrypt(key=key.name, ciphertext=ciphertext).plaintext == b"x"


def test_a_key_that_cannot_rotate_warns_and_stops_at_the_limit(hasty):
    api = hasty.grpc()
    key = api.ImportKey(key=unique(), versions=[pb.ImportedVersion(wrapped_key=wrap(api, os.urandom(32)))]).key
    set_encryptions(hasty, key, 2**32 - 3)
    assert any(key.name in warning for warning in api.GetClusterStatus().warnings)
    ciphertexts = [api.Encrypt(key=key.name, plaintext=b"x").ciphertext for _ in range(3)]
    with refused("FAILED_PRECONDITION", "2^32"):
        api.Encrypt(key=key.name)
    assert api.Decrypt(key=key.name, ciphertext=ciphertexts[-1]).plaintext == b"x"
    api.ImportKeyVersion(key=key.name, wrapped_key=wrap(api, os.urandom(32)))
    assert api.Encrypt(key=key.name).key_version == 2
    assert not any(key.name in warning for warning in api.GetClusterStatus().warnings)


def test_the_wait_ends_in_a_tombstone(hasty):
    api = hasty.grpc()
    key = api.CreateKey(key=unique(), deletion_allowed=True).key
    api.DeleteKey(key=key.name)
    wait_until(lambda: api.ListKeys(prefix=key.name, deleted=True).keys[0].state == pb.KEY_STATE_DESTROYED)
    assert hasty.psql(f"SELECT count(*) FROM key_versions WHERE key_id = '{key.id}'") == "0"
    assert [record.operation for record in housekeeping_of(api, key.name)] == ["key.destroy"]
    with refused("FAILED_PRECONDITION", "destroyed"):
        api.UndeleteKey(key=key.name)


def test_status_joins_the_views_of_all_coordinators(hasty):
    clients = [hasty.grpc(address=hasty.front("grpc", number)) for number in (1, 2, 3)]
    before = clients[0].GetClusterStatus().workers[0].calls
    for client in clients:
        for _ in range(20):
            client.GenerateRandom(size_bytes=1)

    def is_whole(client, number: int) -> bool:
        status = client.GetClusterStatus()
        assert status.coordinators[0].pid == hasty.pid(f"coordinator-{number}") and len(status.workers) == 1
        worker = status.workers[0]
        return len(status.coordinators) == 3 and worker.coordinators == 3 and worker.calls >= before + 60
    for number, client in enumerate(clients, 1):
        wait_until(lambda: is_whole(client, number), "every coordinator's view")
    assert any("no synchronous standby" in warning for warning in clients[0].GetClusterStatus().warnings)
