"""What the PKCS#11 module shows of a namespace: keys, their versions, certificates and KMIP's objects."""

import hmac
import os

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import kmip, material
from harness.certificates import Authority
from harness.keys import body_of
from harness.pkcs11 import Session, ck, fails
from harness.pkcs11_values import (P256, certificate_attributes, check_signs, gcm, public_attributes, public_key_of,
                                   seal)


def certify(tenant, name: str, version: int = 0) -> list[x509.Certificate]:
    """Stores a chain with a key's version, and returns its two certificates."""
    authority = Authority()
    chain = authority.chain_for(tenant.api.CreateCsr(key=name, key_version=version, subject=f"/CN={name}").pem)
    tenant.api.SetCertificateChain(key=name, certificate_chain_pem=chain)
    return [x509.load_pem_x509_certificate(pem.encode()) for pem in (chain, authority.pem)]


def id_with_label(tenant, label: str) -> bytes:
    """What a new application finds, in a listing and by the label."""
    session = tenant.open()
    listed, = (key for key in session.find(CLASS=ck.CKO_PRIVATE_KEY) if session.get(key, "LABEL") == label)
    assert session.one("PRIVATE_KEY", label) == listed
    return session.get(listed, "ID")


def test_each_type_shows_its_objects_and_the_rest_is_hidden(tenant):
    pairs = {"rsa-2048": ck.CKK_RSA, "ecdsa-p384": ck.CKK_EC, "ed25519": ck.CKK_EC_EDWARDS}
    secrets = {"aes128-gcm96": ck.CKK_AES, "aes256-gcm96": ck.CKK_AES, "hmac": ck.CKK_GENERIC_SECRET}
    for key_type in [*pairs, *secrets, "chacha20-poly1305"]:
        tenant.api.CreateKey(key=key_type, type=key_type)
    tenant.api.CreateKey(key="derived", derived=True)
    tenant.api.CreateKey(key="disabled")
    tenant.api.UpdateKey(key="disabled", enabled=False)

    session = tenant.open()
    assert session.labels() == sorted([*pairs, *pairs, *secrets])
    for label in "chacha20-poly1305", "derived", "disabled", "missing", "hmac:v2", "hmac:v0", "hmac:v01":
        assert session.find(LABEL=label) == session.find(ID=label.encode()) == []
    for name, kind in secrets.items():
        session.check(session.one("SECRET_KEY", name), KEY_TYPE=kind, ID=f"{name}:v1".encode(), SENSITIVE=True,
                      SIGN=name == "hmac", DECRYPT=name != "hmac")
    for name, kind in pairs.items():
        public = public_attributes(tenant.public_key(name))
        assert session.find(**public) == [session.one("PUBLIC_KEY", name)]
        shared = {each: public[each] for each in public.keys() - {"CLASS", "EC_POINT"}}
        session.check(session.one("PRIVATE_KEY", KEY_TYPE=kind), **shared, ID=f"{name}:v1".encode(), SIGN=True,
                      DECRYPT=kind == ck.CKK_RSA)
    session.check(session.one("PUBLIC_KEY", "rsa-2048"), MODULUS_BITS=2048, VERIFY=True, ENCRYPT=True, WRAP=False)


@pytest.mark.parametrize("settings,shown", [
    ({"PKCS11_KEYS": "web"}, ["web"]),
    ({"PKCS11_KEYS": " web.* ,*il"}, ["mail", "web.ed"]),
    ({"PKCS11_KEYS": "w*, we*, web"}, ["web", "web.ed", "webby"]),
    ({"PKCS11_TYPES": "rsa-*, ecdsa-*"}, ["mail", "web", "webby"]),
    ({"PKCS11_TYPES": "ed25519", "PKCS11_KEYS": "web*"}, ["web.ed"]),
])
def test_filters_hold_for_every_kind_of_search(tenant, settings, shown):
    names = ["mail", "web", "web.ed", "webby"]
    for name in names:
        tenant.new_pair(name, "ed25519" if name.endswith(".ed") else "ecdsa-p256")
        tenant.kmsctl("key", "update", name, "--set-attribute=x-pkcs11-id=0a", "--set-attribute=x-pkcs11-version=1")
    session = tenant.open(**settings)
    assert [name for name in names if session.find(LABEL=name)] == shown
    assert session.labels(CLASS=ck.CKO_PRIVATE_KEY, ID=b"\n") == shown
    assert session.labels(CLASS=ck.CKO_PUBLIC_KEY) == shown


# ---- Rotation


def test_a_listing_does_not_answer_searches_after_the_module_has_started_again(tenant):
    """ssh-agent does this within milliseconds. Only a listing of over 100 keys is ever used again."""
    for number in range(101):
        tenant.api.CreateKey(key=f"k{number}", type="ecdsa-p256")
    module = tenant.load()
    for _ in range(5):
        module.C_Initialize()
        assert len(Session(module).find(CLASS=ck.CKO_PUBLIC_KEY)) == 101
        module.C_Finalize()


def test_a_handle_and_an_id_stay_with_their_version(tenant):
    first, session = tenant.new_pair("web"), tenant.open()
    old = session.one("PRIVATE_KEY", "web")
    tenant.api.RotateKey(key="web")
    check_signs(session, old, first)

    new = session.one("PRIVATE_KEY", "web")
    check_signs(session, new, tenant.public_key("web", 2))
    assert session.one("PRIVATE_KEY", ID=b"web:v1") == session.one("PRIVATE_KEY", "web:v1") == old
    assert session.one("PRIVATE_KEY", ID=b"web:v2") == session.one("PRIVATE_KEY", "web:v2") == new
    assert tenant.open().labels(CLASS=ck.CKO_PUBLIC_KEY) == ["web", "web:v1"]

    tenant.api.UpdateKey(key="web", min_decryption_version=2)
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        check_signs(session, old, first)
    assert session.find(ID=b"web:v1") == [] and tenant.open().labels() == ["web", "web"]


def test_secrets_work_with_the_version_that_their_id_names(tenant):
    for name, key_type in ("aes", "aes256-gcm96"), ("mac", "hmac"):
        tenant.api.CreateKey(key=name, type=key_type, exportable=True)
        tenant.api.RotateKey(key=name)
    session = tenant.open(PKCS11_MAKES_IV="true")
    for version in 1, 2:
        aes, mac = (session.one("SECRET_KEY", ID=f"{name}:v{version}".encode()) for name in ("aes", "mac"))
        value = tenant.api.ExportKey(key="aes", key_version=version).material
        assert AESGCM(value).decrypt(*seal(session, aes, b"text"), None) == b"text"
        sealed = body_of(tenant.api.Encrypt(key="aes", key_version=version, plaintext=b"text").ciphertext, version)
        assert session.decrypt(gcm(sealed[:12]), aes, sealed[12:]) == b"text"
        value = tenant.api.ExportKey(key="mac", key_version=version).material
        assert session.sign("SHA256_HMAC", mac, b"text") == hmac.digest(value, b"text", "sha256")


def test_the_label_stays_with_the_newest_version_that_has_a_certificate(tenant):
    tenant.new_pair("web")
    certify(tenant, "web")
    for _ in range(3):
        tenant.api.RotateKey(key="web")
    assert id_with_label(tenant, "web") == b"web:v1"
    certify(tenant, "web", 2)
    assert id_with_label(tenant, "web") == b"web:v2"

    pem = Authority().chain_for(tenant.api.CreateCsr(key="web", key_version=3, subject="/CN=web").pem)
    session, certificate = tenant.open(), x509.load_pem_x509_certificate(pem.encode())
    handle = session.create(**certificate_attributes(certificate), TOKEN=True, ID=b"web:v3")
    assert id_with_label(tenant, "web") == b"web:v3"
    session.C_DestroyObject(handle)
    assert id_with_label(tenant, "web") == b"web:v2"


def test_the_label_stays_with_the_version_that_an_application_made_until_it_is_moved(tenant):
    session = tenant.open()
    session.generate_pair("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256}, TOKEN=True, LABEL="web", ID=b"own")
    tenant.api.RotateKey(key="web")
    certify(tenant, "web", 2)
    check_signs(session, session.one("PRIVATE_KEY", "web", ID=b"own"), tenant.public_key("web", 1))
    tenant.kmsctl("key", "update", "web", "--set-attribute", "x-pkcs11-version=2")
    check_signs(session, session.one("PRIVATE_KEY", "web", ID=b"own"), tenant.public_key("web", 2))
    check_signs(session, session.one("PRIVATE_KEY", "web:v1"), tenant.public_key("web", 1))


# ---- Certificates


def test_a_chain_appears_as_one_object_for_each_certificate(tenant):
    tenant.new_pair("web")
    leaf, authority = map(certificate_attributes, certify(tenant, "web"))
    session = tenant.open()
    session.check(session.one("CERTIFICATE", ID=b"web:v1"), **leaf, LABEL="web")
    assert len(session.find(CLASS=ck.CKO_CERTIFICATE)) == 2
    # This is how Java builds a chain, and how NSS finds a certificate.
    session.check(session.one("CERTIFICATE", SUBJECT=leaf["ISSUER"]), **authority)
    session.check(session.one("CERTIFICATE", ISSUER=leaf["ISSUER"], SERIAL_NUMBER=leaf["SERIAL_NUMBER"]), **leaf)
    with fails("CKR_ACTION_PROHIBITED"):
        session.C_DestroyObject(session.one("CERTIFICATE", ID=b"web:v1"))


def test_a_certificate_is_stored_changed_and_destroyed(tenant):
    session = tenant.open()
    certificate = material.certificate(ec.generate_private_key(ec.SECP256R1()), serial=0x80)
    attributes = certificate_attributes(certificate)
    given = {name: attributes[name] for name in ("CLASS", "CERTIFICATE_TYPE", "VALUE", "SUBJECT")}
    with fails("CKR_ATTRIBUTE_READ_ONLY", "CKR_ATTRIBUTE_VALUE_INVALID"):
        session.create(**given, TOKEN=True, TRUSTED=True)
    handle = session.create(**given, TOKEN=True, LABEL="authority", ID=b"\1")
    name, = tenant.names()
    assert name.startswith("pkcs11.") and tenant.api.ExportObject(key=name).material == attributes["VALUE"]

    session.set(handle, LABEL="root", ID=b"\2")
    other = tenant.open(PKCS11_TYPES="rsa-*")
    other.check(other.one("CERTIFICATE", "root"), **attributes, ID=b"\2", TOKEN=True)
    assert other.find(ID=b"\2") == other.find(VALUE=attributes["VALUE"]) == [other.one("CERTIFICATE")]
    session.C_DestroyObject(handle)
    assert tenant.open().find() == tenant.names() == []


# ---- KMIP's objects


@pytest.fixture
def client(cluster, tenant):
    with kmip.new_client(cluster, namespace=tenant.name) as made:
        yield made


def test_a_kmip_pair_has_its_name_and_one_id_and_obeys_its_state(tenant, client):
    private_name, public_name = client.create_pair(CryptographicAlgorithm="ECDSA", CryptographicLength=256)
    for name in private_name, public_name:
        tenant.kmsctl("key", "update", name, "--set-attribute", "Name=signer")
    session = tenant.open()
    private_key = session.one("PRIVATE_KEY", "signer")
    public_key = public_key_of(session, session.one("PUBLIC_KEY", "signer", ID=session.get(private_key, "ID")))
    assert len(session.find()) == 2

    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        check_signs(session, private_key, public_key)
    client.activate(private_name)
    check_signs(session, session.one("PRIVATE_KEY", "signer"), public_key)
    client.revoke(private_name)
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        check_signs(session, private_key, public_key)


def test_kmip_secrets_obey_their_masks(tenant, client):
    value, iv = os.urandom(24), os.urandom(12)
    both = client.register(kmip.symmetric_key(value), active=True, CryptographicUsageMask="Encrypt Decrypt")
    opens = client.register(kmip.symmetric_key(value), active=True, CryptographicUsageMask="Decrypt")
    client.register(kmip.secret_data(b"a password"))
    session = tenant.open(PKCS11_MAKES_IV="true")
    assert session.labels() == sorted([both, opens])

    assert AESGCM(value).decrypt(*seal(session, session.one("SECRET_KEY", both), b"text", b"h"), b"h") == b"text"
    session.check(key := session.one("SECRET_KEY", opens), ENCRYPT=False, DECRYPT=True, VALUE_LEN=24)
    assert session.decrypt(gcm(iv), key, AESGCM(value).encrypt(iv, b"text", None)) == b"text"
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        seal(session, key, b"text")


def test_a_kmip_certificate_appears(tenant, client):
    attributes = certificate_attributes(material.certificate(ec.generate_private_key(ec.SECP256R1())))
    client.register(kmip.certificate(attributes["VALUE"]))
    session = tenant.open()
    session.check(session.one("CERTIFICATE"), **attributes)
