"""What decides whether an object may be used, through any front: grants, its state, its mask and its nonces."""

import os
import signal
import time

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import rpc, run, unique, wait_until
from harness.kmip import GRANTS, Endpoint, Kmip, operation, refused, symmetric_key
from harness.rpc import pb

CBC = {"BlockCipherMode": "CBC", "PaddingMethod": "PKCS5"}
DAY = 86400


def encrypt(kmip, key: str, parameters: dict | None = None, nonce: bytes | None = None):
    return kmip.call("Encrypt", UniqueIdentifier=key, CryptographicParameters=parameters, Data=b"text",
                     IVCounterNonce=nonce)


def decrypt(kmip, key: str, sealed, parameters: dict | None = None) -> bytes:
    return kmip.call("Decrypt", UniqueIdentifier=key, CryptographicParameters=parameters, Data=sealed["Data"],
                     IVCounterNonce=sealed["IVCounterNonce"],
                     AuthenticatedEncryptionTag=sealed.get("AuthenticatedEncryptionTag"))["Data"]


def without(*grants: str) -> list[str]:
    return [grant for grant in GRANTS if grant not in grants]


# ---- Grants

def test_cbc_needs_its_grant_even_after_the_key_has_served_gcm(api, make_kmip):
    client = make_kmip(without("aes.cbc"))
    key, by_attribute = client.create(active=True), client.create(active=True, CryptographicParameters=CBC)
    sealed = encrypt(make_kmip(scope=client.scope), key, CBC)
    for _ in range(2):
        gcm = encrypt(client, key, nonce=bytes(12))
        with refused("PermissionDenied", "do not grant 'aes.cbc'"):
            encrypt(client, key, CBC)
    assert "AuthenticatedEncryptionTag" in gcm and decrypt(client, key, encrypt(client, key)) == b"text"
    with refused("PermissionDenied", "aes.cbc"):
        decrypt(client, key, sealed, CBC)
    with refused("PermissionDenied", "aes.cbc"):
        encrypt(client, by_attribute)
    wait_until(lambda: any("aes.cbc" in record.detail for record in api.ListAudit(subject=by_attribute).records),
               "the denial's record")


def test_only_encrypting_with_the_callers_nonce_needs_aes_nonce(make_kmip):
    client = make_kmip(without("aes.nonce"))
    key = client.create(active=True)
    for parameters, nonce in (None, bytes(12)), (CBC, bytes(16)):
        assert decrypt(client, key, encrypt(client, key, parameters), parameters) == b"text"
        with refused("PermissionDenied", "do not grant 'aes.nonce'"):
            encrypt(client, key, parameters, nonce)


def test_the_two_grants_go_by_key_can_be_denied_and_give_nothing_alone(cluster, api, kmip):
    one, other = kmip.create(active=True), kmip.create(active=True)
    request = {"plaintext": bytes(16), "nonce": bytes(16), "mechanism": pb.Mechanism(mode="MECHANISM_MODE_CBC")}

    def client(rules: list, deny: list):
        policy = pb.Policy(name=unique("policy"), rules=rules, deny=deny)
        api.PutPolicy(policy=policy)
        return cluster.grpc(api.CreateToken(policies=[policy.name]).secret)

    by_rule = client([pb.Rule(operations=["encrypt"], keys=["*"]), pb.Rule(operations=["aes.*"], keys=[one])], [])
    by_denial = client([pb.Rule(operations=["*"], keys=["*"])], [pb.Rule(operations=["aes.nonce"], keys=[other])])
    for caller, words in (by_rule, "do not grant 'aes.cbc'"), (by_denial, "deny 'aes.nonce'"):
        assert len(caller.EncryptWithObject(key=one, **request).ciphertext) == 16
        with rpc.refused("PERMISSION_DENIED", words):
            caller.EncryptWithObject(key=other, **request)
    with rpc.refused("PERMISSION_DENIED", "'encrypt'"):
        cluster.grpc(cluster.new_token(["aes.*"])).EncryptWithObject(key=one, **request)
    with rpc.refused("INVALID_ARGUMENT", "needs keys"):
        api.PutPolicy(policy=pb.Policy(name="keyless", rules=[pb.Rule(operations=["aes.cbc"])]))


# ---- Native keys and native operations

def test_the_operations_on_objects_do_not_find_a_native_key(cluster, api):
    for key_type, methods in [("aes256-gcm96", ["Encrypt", "Decrypt"]), ("ecdsa-p256", ["Sign", "Verify"]),
                              ("hmac", ["Hmac", "VerifyHmac"])]:
        key = cluster.new_key(key_type)
        for method in methods:
            with rpc.refused("NOT_FOUND", "no key named"):
                getattr(api, f"{method}WithObject")(key=key)


def test_native_operations_do_not_reach_an_aes_object(api, kmip):
    key = kmip.register(symmetric_key(os.urandom(32)), active=True)
    envelope = b"\x01\x00\x00\x00\x01" + bytes(32)
    for method, more in [("Encrypt", {}), ("Decrypt", {"ciphertext": envelope}), ("Rewrap", {"ciphertext": envelope}),
                         ("GenerateDataKey", {}), ("Hmac", {}), ("VerifyHmac", {"hmac": envelope})]:
        with rpc.refused("INVALID_ARGUMENT", "of type aes, which cannot"):
            getattr(api, method)(key=key, **more)


def test_native_operations_obey_the_mask_and_the_state(api, kmip):
    key, _ = kmip.create_pair(private={"CryptographicUsageMask": "Sign Verify Encrypt"})
    with rpc.refused("FAILED_PRECONDITION", "pre-active"):
        api.Sign(key=key, input=b"m")
    kmip.activate(key)
    signature, ciphertext = api.Sign(key=key, input=b"m").signature, api.Encrypt(key=key).ciphertext
    for method, more in [("Decrypt", {"ciphertext": ciphertext}), ("Rewrap", {"ciphertext": ciphertext}), ("Hmac", {}),
                         ("VerifyHmac", {"hmac": signature})]:
        with rpc.refused("FAILED_PRECONDITION", "usage mask"):
            getattr(api, method)(key=key, **more)

    kmip.revoke(key)
    for method in "Sign", "Encrypt", "GenerateDataKey":
        with rpc.refused("FAILED_PRECONDITION", "deactivated"):
            getattr(api, method)(key=key)
    assert api.Verify(key=key, input=b"m", signature=signature).valid


def test_a_batch_and_a_stream_carry_the_operations(api, kmip):
    secret = os.urandom(32)
    key = kmip.register(symmetric_key(secret), active=True)
    calls = [pb.Call(id=i, encrypt_with_object=pb.EncryptWithObjectRequest(key=key, plaintext=b"%d" % i))
             for i in range(1500)]
    streamed = api.stub.Stream(iter([pb.StreamRequest(calls=calls)]), metadata=api.metadata, timeout=60)
    results = [*api.Batch(calls=calls).results, *(result for response in streamed for result in response.results)]
    for result in results:
        sealed = result.encrypt_with_object
        assert AESGCM(secret).decrypt(sealed.nonce, sealed.ciphertext + sealed.tag, None) == b"%d" % result.id
    assert len({result.encrypt_with_object.nonce for result in results}) == 3000


# ---- States, dates and masks

@pytest.mark.parametrize("version, wrong_state, outside_mask, destroyed", [
    ("1.4", "PermissionDenied", "PermissionDenied", "ItemNotFound"),
    ("2.1", "WrongKeyLifecycleState", "IncompatibleCryptographicUsageMask", "ObjectDestroyed"),
])
def test_each_change_of_state_holds_for_the_next_call(cluster, kmip, version, wrong_state, outside_mask, destroyed):
    kmip = kmip.at(version)
    key = kmip.create()
    with refused(wrong_state, "pre-active"):
        encrypt(kmip, key)
    kmip.activate(key)
    sealed = encrypt(kmip, key)
    with refused(outside_mask, "MACGenerate"):
        kmip.call("MAC", UniqueIdentifier=key, Data=b"text")

    cluster.kmsctl("key", "disable", key)
    with refused(wrong_state, "disabled"):
        decrypt(kmip, key, sealed)
    cluster.kmsctl("key", "enable", key)

    kmip.revoke(key)
    with refused(wrong_state, "deactivated"):
        encrypt(kmip, key)
    assert decrypt(kmip, key, sealed) == b"text"
    kmip.destroy(key)
    with refused(destroyed):
        decrypt(kmip, key, sealed)


def test_dates_take_effect_on_a_cached_key_with_no_change_to_it(kmip):
    now = int(time.time())
    early = kmip.create(ActivationDate=now - DAY, ProcessStartDate=now + DAY)
    with refused("PermissionDenied", "ProcessStartDate"):
        decrypt(kmip, early, encrypt(kmip, early))

    key = kmip.create(ActivationDate=now - DAY, DeactivationDate=now + 2)
    asked = operation("Encrypt", UniqueIdentifier=key, Data=b"text")
    wait_until(lambda: "deactivated" in kmip.batch(asked)[0].get("ResultMessage", ""), "the date to pass")


def test_the_replacement_of_a_revoked_key_encrypts(kmip):
    old = kmip.create(active=True)
    kmip.revoke(old, "Superseded")
    new = kmip.call("ReKey", UniqueIdentifier=old)["UniqueIdentifier"]
    assert decrypt(kmip, new, encrypt(kmip, new)) == b"text"
    assert "DeactivationDate" not in kmip.attributes(new)


# ---- A cluster of its own

@pytest.fixture(scope="module")
def own(make_module_cluster):
    cluster = make_module_cluster("--kmip", start=False)
    cluster.up(f"--coordinator-arg=--audit-dir={cluster.scratch / 'audit'}")
    return cluster


def test_only_the_servers_gcm_nonces_count_and_they_stop_at_the_limit(own):
    with Kmip(Endpoint.of(own)) as kmip:
        key = kmip.create()
        # Nothing has cached the key yet, so no nonces are leased.
        key_id = own.grpc().DescribeKey(key=key).key.id
        own.psql(f"UPDATE key_versions SET encryptions = {2**32 - 2} WHERE key_id = '{key_id}'")
        kmip.activate(key)
        for _ in range(2):
            encrypt(kmip, key, nonce=os.urandom(12))
            encrypt(kmip, key, CBC)
            sealed = encrypt(kmip, key)
        assert "2^32" in (message := kmip.fails("Encrypt", UniqueIdentifier=key, Data=b"").message)
        assert "Re-key" in message and decrypt(kmip, key, sealed) == b"text"

        warning = f"{key} has passed half of its nonce limit"
        assert warning in str(own.status())
        kmip.revoke(key)
        assert warning not in str(own.status())


def test_cached_objects_serve_without_the_database_and_every_use_is_recorded(own):
    with Kmip(Endpoint.of(own)) as kmip:
        key, by_attribute = kmip.create(active=True), kmip.create(active=True, CryptographicParameters=CBC)
        pair, _ = kmip.create_pair(active=True, CryptographicAlgorithm="ECDSA", CryptographicLength=256)

        def use_all() -> None:
            for name in key, by_attribute:
                assert decrypt(kmip, name, encrypt(kmip, name)) == b"text"
            assert kmip.call("Sign", UniqueIdentifier=pair, Data=b"text")["SignatureData"]

        use_all()
        wait_until(lambda: own.grpc().DescribeKey(key=pair).key.last_use_time, "the use to be recorded")
        own.kill("postgres", signal.SIGINT)
        wait_until(lambda: own.metrics()["keymill_database_up"] == 0, "the coordinator to miss the database")
        for _ in range(9):
            use_all()

    assert own.metrics()['keymill_calls_total{method="SignWithObject",code="OK"}'] == 10
    own.kill("coordinator-1", signal.SIGTERM)
    text = run("zstdcat", *(own.scratch / "audit").iterdir()).stdout.decode()
    for operation_name, name in ("encrypt", key), ("decrypt", by_attribute), ("sign", pair):
        assert text.count(f'"operation":"{operation_name}","key":"{name}","key_version":1,"code":"OK"') == 10
