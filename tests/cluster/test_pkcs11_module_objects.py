"""Making, changing, copying and destroying objects through the PKCS#11 module."""

import hmac
import os
import re

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import material
from harness.pkcs11 import Session, ck, fails
from harness.pkcs11_values import (CURVES, ED25519, P256, X25519, agree, certificate_attributes, check_signs, ecdh,
                                   point_of, private_attributes, public_attributes, public_key_of, seal,
                                   secret_attributes)
from harness.proxy import proxy
from harness.rpc import pb

GENERATED_NAME = r"pkcs11\.[0-9a-f]{32}"


def new_ec(session: Session, private: dict | None = None, **both: object) -> tuple[int, int]:
    return session.generate_pair("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256}, private, **both)


def stored(tenant, name: str, attribute: str) -> list[str]:
    return [each.value.text for each in tenant.key(name).attributes if (each.vendor, each.name) == ("x", attribute)]


# ---- Generating and importing


@pytest.mark.parametrize("key_type,how,attributes", [
    ("rsa-2048", "RSA_PKCS", {"MODULUS_BITS": 2048, "PUBLIC_EXPONENT": b"\1\0\1"}),
    *((f"ecdsa-{name}", "EC", {"EC_PARAMS": curve}) for name, (_, curve) in CURVES.items()),
    ("ed25519", "EC_EDWARDS", {"EC_PARAMS": ED25519}),
    ("ed25519", "EC_EDWARDS", {"EC_PARAMS": b"\x13\x0cedwards25519"}),
])
def test_a_generated_pair_is_a_key_that_other_applications_find(tenant, key_type, how, attributes):
    maker, other = tenant.open(), tenant.open()
    made = maker.generate_pair(f"{how}_KEY_PAIR_GEN", attributes, {"SIGN": True}, TOKEN=True, LABEL="web", ID=b"\0\xAB")
    assert (tenant.names(), tenant.key("web").type, tenant.key("web").exportable) == (["web"], key_type, False)
    assert stored(tenant, "web", "pkcs11-id") == ["00ab"]

    found = other.one("PUBLIC_KEY", ID=b"\0\xAB"), other.one("PRIVATE_KEY", "web")
    for session, (public_key, private_key) in (maker, made), (other, found):
        assert public_attributes(public_key_of(session, public_key)) == public_attributes(tenant.public_key("web"))
        check_signs(session, private_key, tenant.public_key("web"))
        session.check(private_key, LABEL="web", ID=b"\0\xAB", TOKEN=True, LOCAL=True, SENSITIVE=True, SIGN=True,
                      EXTRACTABLE=False, NEVER_EXTRACTABLE=True, ALWAYS_AUTHENTICATE=False, DERIVE=False, UNWRAP=False)


def test_the_signing_mechanism_generates_an_ed25519_key_as_gnutls_expects(tenant):
    tenant.open().generate_pair("EDDSA", {"EC_PARAMS": ED25519}, TOKEN=True, LABEL="k")
    assert tenant.key("k").type == "ed25519"


def test_an_elliptic_curve_key_signs_or_agrees(tenant):
    session = tenant.open()
    new_ec(session, {"DERIVE": True, "SIGN": True}, TOKEN=True, LABEL="both")
    public_key, private_key = new_ec(session, {"DERIVE": True}, TOKEN=True, LABEL="agrees")
    peer = ec.generate_private_key(ec.SECP256R1())
    wanted = peer.exchange(ec.ECDH(), public_key_of(session, public_key))
    assert agree(session, private_key, ecdh(point_of(peer.public_key()))) == wanted

    public_key, private_key = session.generate_pair("EC_MONTGOMERY_KEY_PAIR_GEN", {"EC_PARAMS": X25519},
                                                    {"DERIVE": True}, TOKEN=True, LABEL="x")
    peer = x25519.X25519PrivateKey.generate()
    wanted = peer.exchange(public_key_of(session, public_key))
    assert agree(session, private_key, ecdh(point_of(peer.public_key()))) == wanted
    assert [tenant.key(name).type for name in ("both", "agrees", "x")] == ["ecdsa-p256", "ecdh-p256", "x25519"]


@pytest.mark.parametrize("how,size,key_type", [("AES", 16, "aes128-gcm96"), ("AES", 32, "aes256-gcm96"),
                                               ("GENERIC_SECRET", 32, "hmac"), ("GENERIC_SECRET", 512, "hmac")])
def test_a_secret_can_be_read_until_it_is_made_sensitive(tenant, how, size, key_type):
    session = tenant.open(PKCS11_MAKES_IV="true")
    key = session.generate(f"{how}_KEY_GEN", VALUE_LEN=size, TOKEN=True, LABEL="k", EXTRACTABLE=True, SENSITIVE=False)
    value = session.get(key, "VALUE")
    assert (tenant.key("k").type, len(value), value) == (key_type, size, tenant.api.ExportKey(key="k").material)
    if how == "AES":
        assert AESGCM(value).decrypt(*seal(session, key, b"text"), None) == b"text"
    else:
        assert session.sign("SHA256_HMAC", key, b"text") == hmac.digest(value, b"text", "sha256")

    session.set(key, SENSITIVE=True)
    for application in session, tenant.open():
        application.check(key := application.one("SECRET_KEY", "k"), VALUE_LEN=size, EXTRACTABLE=True, SENSITIVE=True)
        with fails("CKR_ATTRIBUTE_SENSITIVE"):
            application.get(key, "VALUE")


@pytest.mark.parametrize("key_type,key", [
    ("rsa-2048", rsa.generate_private_key(65537, 2048)),
    ("ed25519", ed25519.Ed25519PrivateKey.generate()),
    # A small number is shorter than the curve's field, as one key in 256 is.
    ("ecdsa-p256", ec.derive_private_key(1 << 200, ec.SECP256R1())),
    ("ecdsa-p521", ec.generate_private_key(ec.SECP521R1())),
], ids=lambda each: each if isinstance(each, str) else "")
def test_an_imported_private_key_signs_and_is_never_given_out(tenant, key_type, key):
    session, attributes = tenant.open(), private_attributes(key)
    handle = session.create(**attributes, TOKEN=True, LABEL="k", ID=b"id", SIGN=True, EXTRACTABLE=True, SENSITIVE=False)
    assert (tenant.key("k").type, tenant.key("k").imported, tenant.key("k").exportable) == (key_type, True, True)
    check_signs(session, handle, key.public_key())
    assert session.find() == [handle] and not session.get(handle, "LOCAL")
    for name in attributes.keys() - public_attributes(key.public_key()).keys():
        with fails("CKR_ATTRIBUTE_SENSITIVE"):
            session.get(handle, name)

    session.create(**public_attributes(key.public_key()), TOKEN=True, LABEL="k", ID=b"id")
    other = tenant.open()
    check_signs(other, other.one("PRIVATE_KEY", ID=b"id"), public_key_of(other, other.one("PUBLIC_KEY", ID=b"id")))


def test_an_rsa_key_needs_all_of_its_numbers_and_they_must_agree(tenant):
    session, attributes = tenant.open(), private_attributes(rsa.generate_private_key(65537, 2048))
    with fails("CKR_ATTRIBUTE_VALUE_INVALID", "CKR_TEMPLATE_INCONSISTENT"):
        session.create(**{**attributes, "PRIME_1": attributes["PRIME_2"]}, TOKEN=True)
    del attributes["COEFFICIENT"]
    with fails("CKR_TEMPLATE_INCOMPLETE"):
        session.create(**attributes, TOKEN=True)
    assert tenant.names() == []


def test_an_imported_key_reaches_the_coordinator_wrapped(cluster, tenant):
    sent, value, key = bytearray(), os.urandom(32), ed25519.Ed25519PrivateKey.generate()
    with proxy(cluster.address(), requests=lambda data: sent.extend(data) or data) as address:
        session = tenant.open(ADDR=address)
        session.create(**private_attributes(key), TOKEN=True, LABEL="private-one")
        for is_on_token in True, False:
            handle = session.create(**secret_attributes("GENERIC_SECRET", value), TOKEN=is_on_token)
            assert session.sign("SHA256_HMAC", handle, b"text") == hmac.digest(value, b"text", "sha256")
        session.module.C_Finalize()
    assert b"private-one" in sent and value not in sent and private_attributes(key)["VALUE"] not in sent


def test_a_label_that_cannot_be_the_name_is_kept_as_an_attribute(tenant):
    session, labels = tenant.open(), ["taken", "taken", "Zoë's key / 1", "x" * 255, ""]
    for label in labels:
        session.generate("AES_KEY_GEN", VALUE_LEN=32, TOKEN=True, LABEL=label)
    assert sorted(bool(re.fullmatch(GENERATED_NAME, name)) for name in tenant.names()) == [False, *[True] * 4]
    other = tenant.open()
    assert [len(other.find(LABEL=label)) for label in labels[:4]] == [2, 2, 1, 1]


def test_a_new_key_gets_a_name_that_the_keys_setting_shows(tenant):
    session = tenant.open(PKCS11_KEYS="exact, app.*, other.*")
    for label in "exact", "app.one", "elsewhere":
        new_ec(session, TOKEN=True, LABEL=label)
    generated, = set(tenant.names()) - {"exact", "app.one"}
    assert re.fullmatch(r"app\.(pkcs11\.)?[0-9a-f]{32}", generated)
    assert tenant.open(PKCS11_KEYS="exact, app.*").labels(CLASS=ck.CKO_PRIVATE_KEY) == ["app.one", "elsewhere", "exact"]


# ---- Changing and destroying


def test_changes_are_stored_and_keep_the_handle(tenant):
    session = tenant.open()
    public_key, private_key = new_ec(session, TOKEN=True, LABEL="old", ID=b"old")
    session.set(private_key, LABEL="new", ID=b"\xff" * 255, SUBJECT=b"\x30\0")
    session.set(public_key, LABEL="public")
    assert session.find(LABEL="new") == [private_key] and session.find(ID=b"old") == session.find(LABEL="old") == []
    assert [stored(tenant, "old", f"pkcs11-{name}") for name in ("label", "public-label", "subject", "version")] == [
        ["new"], ["public"], ["3000"], ["1"]]

    other = tenant.open()
    assert other.labels(ID=b"\xff" * 255) == ["new", "public"] and other.labels(LABEL="public") == ["public"]
    other.check(other.one("PRIVATE_KEY", "new"), SUBJECT=b"\x30\0")
    tenant.kmsctl("key", "update", "old", "--set-attribute", "x-pkcs11-label=from kmsctl")
    assert session.one("PRIVATE_KEY", "from kmsctl") == private_key


def test_a_use_that_is_turned_off_binds_the_module_alone(tenant):
    session = tenant.open()
    private_key = new_ec(session, {"SIGN": False}, TOKEN=True, LABEL="k")[1]
    for application in session, tenant.open():
        assert application.find(CLASS=ck.CKO_PRIVATE_KEY, SIGN=True) == []
        with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
            application.C_SignInit("ECDSA", application.one("PRIVATE_KEY", "k"))
    assert "no-sign" in stored(tenant, "k", "pkcs11-flag") and tenant.api.Sign(key="k").signature
    session.set(private_key, SIGN=True)
    check_signs(session, private_key, tenant.public_key("k"))


@pytest.mark.parametrize("first,second", [("PRIVATE_KEY", "PUBLIC_KEY"), ("PUBLIC_KEY", "PRIVATE_KEY")])
def test_the_halves_of_a_pair_are_destroyed_one_by_one(tenant, first, second):
    session = tenant.open()
    handles = dict(zip(["PUBLIC_KEY", "PRIVATE_KEY"], new_ec(session, TOKEN=True, LABEL="k", ID=b"id")))
    session.C_DestroyObject(handles[first])
    assert session.find() == [handles[second]]
    other = tenant.open()
    assert other.find() == [other.one(second, "k", ID=b"id")]
    session.C_DestroyObject(handles[second])
    assert session.find() == tenant.open().find() == tenant.names() == []


def test_a_destroyed_key_can_be_brought_back(tenant):
    session, value = tenant.open(), os.urandom(32)
    session.C_DestroyObject(session.create(**secret_attributes("GENERIC_SECRET", value), TOKEN=True, LABEL="k"))
    assert session.find(LABEL="k") == []
    tenant.kmsctl("key", "undelete", "k")
    assert session.sign("SHA256_HMAC", session.one("SECRET_KEY", "k"), b"") == hmac.digest(value, b"", "sha256")


def test_a_key_with_several_versions_or_no_deletion_is_not_destroyed(tenant):
    tenant.new_pair("kept")
    tenant.new_pair("rotated", deletion_allowed=True)
    tenant.api.RotateKey(key="rotated")
    session = tenant.open()
    for label in "kept", "rotated", "rotated:v1":
        with fails("CKR_ACTION_PROHIBITED"):
            session.C_DestroyObject(session.one("PRIVATE_KEY", label))
    assert tenant.names() == ["kept", "rotated"]


def test_a_key_that_was_deleted_or_disabled_elsewhere(tenant):
    public_key, session = tenant.new_pair("k", deletion_allowed=True), tenant.open()
    key = session.one("PRIVATE_KEY", "k")
    tenant.api.UpdateKey(key="k", enabled=False)
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        check_signs(session, key, public_key)
    tenant.api.UpdateKey(key="k", enabled=True)
    check_signs(session, key, public_key)
    tenant.api.DeleteKey(key="k")
    with fails("CKR_KEY_HANDLE_INVALID"):
        check_signs(session, key, public_key)


def test_a_handle_never_reaches_a_later_key_of_the_same_name(tenant):
    session = tenant.open()
    old_public, old_private = new_ec(session, TOKEN=True, LABEL="k")
    tenant.api.DeleteKey(key="k")
    public_key = tenant.new_pair("k", deletion_allowed=True)
    for use in (lambda: session.sign("ECDSA", old_private, bytes(32)),
                lambda: session.verify("ECDSA", old_public, bytes(32), bytes(64))):
        with fails("CKR_KEY_HANDLE_INVALID"):
            use()
    for change in lambda: session.set(old_private, LABEL="other"), lambda: session.C_DestroyObject(old_private):
        with fails("CKR_OBJECT_HANDLE_INVALID"):
            change()
    check_signs(session, session.one("PRIVATE_KEY", "k"), public_key)


def test_a_secret_that_another_application_made_sensitive_cannot_be_read(tenant):
    session, other = tenant.open(), tenant.open()
    key = session.generate("AES_KEY_GEN", VALUE_LEN=32, TOKEN=True, LABEL="k", EXTRACTABLE=True, SENSITIVE=False)
    other.set(other.one("SECRET_KEY", "k"), SENSITIVE=True)
    with fails("CKR_ATTRIBUTE_SENSITIVE"):
        session.get(key, "VALUE")


# ---- Session objects


def test_public_keys_certificates_and_unused_secrets_stay_in_the_module(tenant):
    session, key = tenant.open(), ec.generate_private_key(ec.SECP256R1())
    sibling, readable = Session(session.module), {"EXTRACTABLE": True, "SENSITIVE": False}
    handles = [session.create(**attributes, LABEL="mine") for attributes in (
        public_attributes(key.public_key()), certificate_attributes(material.certificate(key)),
        {**secret_attributes("AES", bytes(range(16))), **readable})]
    assert sorted(sibling.find(LABEL="mine", TOKEN=False)) == sorted(handles)
    assert sibling.get(handles[2], "VALUE") == bytes(range(16))
    assert tenant.names() == tenant.open().find() == []
    session.C_CloseSession()
    assert sibling.find() == []


@pytest.mark.parametrize("ending", ["C_CloseSession", "C_CloseAllSessions", "C_Finalize", "C_DestroyObject", "exit"])
def test_session_keys_are_hidden_from_others_and_deleted_at_the_end(tenant, ending):
    session = tenant.open()
    public_key, private_key = new_ec(session, LABEL="mine")
    check_signs(Session(session.module), private_key, public_key_of(session, public_key))
    secret = session.create(**secret_attributes("GENERIC_SECRET", bytes(32)), LABEL="mine")
    assert session.sign("SHA256_HMAC", secret, b"") == hmac.digest(bytes(32), b"", "sha256")
    assert sorted(session.find(LABEL="mine")) == sorted(session.find()) == sorted([public_key, private_key, secret])

    names = tenant.kmsctl("key", "search", "--attribute", "x-pkcs11-flag=session").decode().split()
    assert sorted(names) == tenant.names()
    assert [bool(re.fullmatch(GENERATED_NAME, name)) for name in names] == [True, True]
    other = tenant.open()
    assert other.find() == other.find(LABEL="mine") == other.find(LABEL=names[0]) == []

    calls = {"C_CloseSession": [[session.handle]], "C_CloseAllSessions": [[session.module.slot]], "C_Finalize": [[]],
             "C_DestroyObject": [[session.handle, each] for each in (private_key, public_key, secret)],
             "exit": [[]]}
    for arguments in calls[ending]:
        getattr(session.module, ending)(*arguments)
    assert tenant.names() == []


def test_a_copy_on_the_token_outlives_the_session_key_as_keytool_needs(tenant):
    session = tenant.open()
    public_key, private_key = new_ec(session)
    wanted = public_key_of(session, public_key)
    session.check(session.copy(private_key, TOKEN=True, ID=b"alias"), TOKEN=True, ID=b"alias")
    session.C_DestroyObject(private_key)
    session.module.C_Finalize()

    other = tenant.open()
    check_signs(other, other.one("PRIVATE_KEY", ID=b"alias"), wanted)
    assert [tenant.key(name).state for name in tenant.names()] == [pb.KEY_STATE_ENABLED]


def test_objects_in_the_modules_memory_are_copied_to_the_token(tenant):
    session, key = tenant.open(), ec.generate_private_key(ec.SECP256R1())
    public, certificate = public_attributes(key.public_key()), certificate_attributes(material.certificate(key))
    for attributes in public, certificate, secret_attributes("GENERIC_SECRET", bytes(32)):
        original = session.create(**attributes, LABEL="original")
        session.copy(original, TOKEN=True, LABEL="copy")
        session.check(original, LABEL="original", TOKEN=False)
    session.C_CloseSession()

    other = tenant.open()
    assert other.labels() == ["copy"] * 3
    other.check(other.one("PUBLIC_KEY"), **public)
    other.check(other.one("CERTIFICATE"), **certificate)
    assert other.sign("SHA256_HMAC", other.one("SECRET_KEY"), b"") == hmac.digest(bytes(32), b"", "sha256")
