"""Each mechanism of the PKCS#11 module, with python3-cryptography on the other side."""

import hashlib
import hmac
import os
import re

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import unique
from harness.keys import import_key, pkcs8
from harness.pkcs11 import Block, ck, fails, mechanism, sized
from harness.pkcs11_tenant import Tenant
from harness.pkcs11_values import (CURVES, agree, der_signature, ecdh, gcm, oaep, octet_string, point_of, pss,
                                   public_attributes, seal, secret_attributes)

SHA2 = ["SHA224", "SHA256", "SHA384", "SHA512"]
MESSAGE = os.urandom(1000)
PARTS = [MESSAGE[:1], b"", MESSAGE[1:700], MESSAGE[700:]]
RSA_KEY = rsa.generate_private_key(65537, 2048)
MIB = 1 << 20


@pytest.fixture(scope="module")
def tenant(cluster):
    with Tenant(cluster) as made:
        yield made


@pytest.fixture(scope="module")
def session(tenant):
    return tenant.open(PKCS11_MAKES_IV="true")


@pytest.fixture
def pair(tenant, session):
    """Imports a key without the module. Gives its private object, its public one, and a copy of that in the session."""
    def handles(key_type: str, key) -> tuple[int, list[int]]:
        name = import_key(tenant.api, key_type, pkcs8(key))
        local = session.create(**public_attributes(key.public_key()))
        return session.one("PRIVATE_KEY", name), [session.one("PUBLIC_KEY", name), local]
    return handles


@pytest.fixture
def secret(tenant, session):
    return lambda key_type, value: session.one("SECRET_KEY", import_key(tenant.api, key_type, value))


def algorithm(name: str) -> hashes.HashAlgorithm:
    return getattr(hashes, name)()


def check_verifies(session, how, keys: list[int], data: bytes, signature: bytes) -> None:
    for key in keys:
        session.verify(how, key, data, signature)
        session.verify(how, key, [data[:3], data[3:]], signature)
        with fails("CKR_SIGNATURE_INVALID"):
            session.verify(how, key, bytes([data[0] ^ 1]) + data[1:], signature)


def test_it_lists_the_mechanisms_of_the_manual_with_their_uses(session):
    signs, ciphers = ck.CKF_SIGN | ck.CKF_VERIFY, ck.CKF_ENCRYPT | ck.CKF_DECRYPT
    hashed = [form.format(name) for name in SHA2 for form in ("{}_RSA_PKCS", "{}_RSA_PKCS_PSS", "ECDSA_{}", "{}_HMAC")]
    by_uses = {
        signs: ["RSA_PKCS", "RSA_PKCS_PSS", "ECDSA", "EDDSA", *hashed],
        ciphers: ["RSA_PKCS_OAEP", "AES_GCM"],
        ck.CKF_DERIVE: ["ECDH1_DERIVE", "ECDH1_COFACTOR_DERIVE"],
        ck.CKF_DIGEST: ["SHA_1", *SHA2],
        ck.CKF_GENERATE: ["AES_KEY_GEN", "GENERIC_SECRET_KEY_GEN"],
        ck.CKF_GENERATE_KEY_PAIR: [f"{kind}_KEY_PAIR_GEN"
                                   for kind in ("RSA_PKCS", "EC", "EC_EDWARDS", "EC_MONTGOMERY")],
    }
    module, listed = session.module, {}
    for number in module.listed("C_GetMechanismList", module.slot):
        module.C_GetMechanismInfo(module.slot, number, info := Block(0, 0, 0))
        listed[number] = info.numbers()[2] & 0xFFF00
    assert listed == {getattr(ck, f"CKM_{name}"): uses for uses, names in by_uses.items() for name in names}


@pytest.mark.parametrize("name", ["SHA_1", *SHA2])
def test_digests(session, name):
    for data, whole in (MESSAGE, MESSAGE), (PARTS, MESSAGE), (b"", b""), ([], b""):
        assert session.digest(name, data) == hashlib.new(name.replace("_", ""), whole).digest()


@pytest.mark.parametrize("name", SHA2)
def test_rsa_pkcs1(session, pair, name):
    private_key, public_keys = pair("rsa-2048", RSA_KEY)
    wanted = RSA_KEY.sign(MESSAGE, padding.PKCS1v15(), algorithm(name))
    assert session.sign(f"{name}_RSA_PKCS", private_key, MESSAGE) == wanted
    assert session.sign(f"{name}_RSA_PKCS", private_key, PARTS) == wanted
    check_verifies(session, f"{name}_RSA_PKCS", public_keys, MESSAGE, wanted)

    digest_info = RSA_KEY.public_key().recover_data_from_signature(wanted, padding.PKCS1v15(), None)
    assert session.sign("RSA_PKCS", private_key, digest_info) == wanted
    check_verifies(session, "RSA_PKCS", public_keys, digest_info, wanted)


@pytest.mark.parametrize("length", [1, 36, 83])
def test_rsa_pkcs1_signs_bytes_that_are_no_digest_info(session, pair, length):
    signature = session.sign("RSA_PKCS", pair("rsa-2048", RSA_KEY)[0], MESSAGE[:length])
    assert RSA_KEY.public_key().recover_data_from_signature(signature, padding.PKCS1v15(), None) == MESSAGE[:length]


@pytest.mark.parametrize("name,salt", [("SHA224", 28), ("SHA256", 0), ("SHA256", 222), ("SHA384", 20), ("SHA512", 64)])
def test_rsa_pss(session, pair, name, salt):
    private_key, public_keys = pair("rsa-2048", RSA_KEY)
    theirs = padding.PSS(padding.MGF1(algorithm(name)), salt), algorithm(name)
    for how, data in (f"{name}_RSA_PKCS_PSS", MESSAGE), ("RSA_PKCS_PSS", hashlib.new(name, MESSAGE).digest()):
        RSA_KEY.public_key().verify(session.sign(pss(how, name, salt), private_key, data), MESSAGE, *theirs)
        signature = RSA_KEY.sign(MESSAGE, *theirs)
        check_verifies(session, pss(how, name, salt), public_keys, data, signature)
        for key in public_keys:
            with fails("CKR_SIGNATURE_INVALID"):
                session.verify(pss(how, name, salt ^ 2), key, data, signature)


@pytest.mark.parametrize("label", [b"", b"a label"])
@pytest.mark.parametrize("name", ["SHA1", *SHA2])
def test_rsa_oaep(session, pair, name, label):
    private_key, public_keys = pair("rsa-2048", RSA_KEY)
    theirs = padding.OAEP(padding.MGF1(algorithm(name)), algorithm(name), label or None)
    for plaintext in b"", MESSAGE[:254 - 2 * algorithm(name).digest_size]:
        ciphertext = RSA_KEY.public_key().encrypt(plaintext, theirs)
        assert session.decrypt(oaep(name, label), private_key, ciphertext) == plaintext
        for key in public_keys:
            assert RSA_KEY.decrypt(session.encrypt(oaep(name, label), key, plaintext), theirs) == plaintext
    with fails("CKR_ENCRYPTED_DATA_INVALID"):
        session.decrypt(oaep(name, b"another"), private_key, ciphertext)


@pytest.mark.parametrize("curve", CURVES)
def test_ecdsa(session, pair, curve):
    key = ec.generate_private_key(CURVES[curve][0])
    private_key, public_keys = pair(f"ecdsa-{curve}", key)
    width = (key.curve.key_size + 7) // 8
    cases = [(f"ECDSA_{name}", MESSAGE, name) for name in SHA2]
    cases += [("ECDSA", hashlib.new(name, MESSAGE).digest(), name) for name in ("SHA1", *SHA2)]
    for how, data, name in cases:
        signature = session.sign(how, private_key, [data[:7], data[7:]])
        assert len(signature) == 2 * width
        key.public_key().verify(der_signature(signature), MESSAGE, ec.ECDSA(algorithm(name)))
        numbers = utils.decode_dss_signature(key.sign(MESSAGE, ec.ECDSA(algorithm(name))))
        check_verifies(session, how, public_keys, data, b"".join(each.to_bytes(width, "big") for each in numbers))


def test_eddsa(session, pair):
    key = ed25519.Ed25519PrivateKey.generate()
    private_key, public_keys = pair("ed25519", key)
    for data, whole in (MESSAGE, MESSAGE), (PARTS, MESSAGE), (b"", b""):
        assert session.sign("EDDSA", private_key, data) == key.sign(whole)
    check_verifies(session, "EDDSA", public_keys, MESSAGE, key.sign(MESSAGE))
    for prehashed, context in (1, b""), (0, b"context"):
        with fails("CKR_MECHANISM_PARAM_INVALID"):
            session.sign(mechanism("EDDSA", prehashed, len(context), sized(context)[0]), private_key, MESSAGE)


@pytest.mark.parametrize("name", SHA2)
def test_hmac(session, secret, name):
    value = os.urandom(48)
    for key in secret("hmac", value), session.create(**secret_attributes("GENERIC_SECRET", value)):
        for data, whole in (MESSAGE, MESSAGE), (PARTS, MESSAGE), (b"", b""):
            assert session.sign(f"{name}_HMAC", key, data) == hmac.digest(value, whole, name)
        check_verifies(session, f"{name}_HMAC", [key], MESSAGE, hmac.digest(value, MESSAGE, name))


def test_only_input_that_is_hashed_in_the_module_may_pass_four_mib(session, pair):
    large, key = [bytes(MIB)] * 4, ed25519.Ed25519PrivateKey.generate()
    private_key = pair("ed25519", key)[0]
    assert session.sign("EDDSA", private_key, large) == key.sign(bytes(4 * MIB))
    with fails("CKR_DATA_LEN_RANGE"):
        session.sign("EDDSA", private_key, [*large, b"\0"])
    signature = session.sign("SHA256_RSA_PKCS", pair("rsa-2048", RSA_KEY)[0], [*large, b"\0"])
    assert signature == RSA_KEY.sign(bytes(4 * MIB + 1), padding.PKCS1v15(), hashes.SHA256())


def test_random_bytes(session):
    assert session.random(0) == b""
    drawn = session.random(1) + session.random(31) + session.random(MIB + 32)
    assert len(set(re.findall(rb"(?s).{16}", drawn))) == len(drawn) // 16


# ---- AES-GCM


@pytest.mark.parametrize("size", [16, 32])
def test_gcm(session, secret, size):
    value, iv = os.urandom(size), os.urandom(12)
    for key in secret(f"aes{8 * size}-gcm96", value), session.create(**secret_attributes("AES", value)):
        ivs = set()
        for data, whole, header in (MESSAGE, MESSAGE, b""), (PARTS, MESSAGE, b"header"), (b"", b"", b"header"):
            drawn, ciphertext = seal(session, key, data, header)
            assert AESGCM(value).decrypt(drawn, ciphertext, header) == whole
            ivs.add(drawn)
            theirs = AESGCM(value).encrypt(iv, whole, header)
            assert session.decrypt(gcm(iv, header), key, theirs) == whole
            assert session.decrypt(gcm(iv, header), key, [theirs[:-3], theirs[-3:]]) == whole
            with fails("CKR_ENCRYPTED_DATA_INVALID"):
                session.decrypt(gcm(iv, b"another"), key, theirs)
        assert len(ivs - {bytes(12)}) == 3


def test_a_callers_iv_is_refused_and_never_ignored(session, secret):
    key = secret("aes256-gcm96", os.urandom(32))
    for iv in bytes(11) + b"\1", os.urandom(12), bytes(16), b"":
        with fails("CKR_MECHANISM_PARAM_INVALID"):
            session.C_EncryptInit(gcm(iv), key)


@pytest.mark.parametrize("setting", [None, "false"])
def test_without_the_setting_gcm_only_decrypts(tenant, setting):
    value, iv, plain = os.urandom(32), os.urandom(12), tenant.open(PKCS11_MAKES_IV=setting)
    key = plain.one("SECRET_KEY", import_key(tenant.api, "aes256-gcm96", value))
    with fails("CKR_MECHANISM_PARAM_INVALID", "CKR_MECHANISM_INVALID"):
        plain.C_EncryptInit(gcm(bytes(12)), key)
    assert plain.decrypt(gcm(iv), key, AESGCM(value).encrypt(iv, MESSAGE, None)) == MESSAGE


def test_the_iv_belongs_to_the_ciphertext_that_follows_a_short_buffer(session, secret):
    value, iv = os.urandom(32), Block(bytes(12), kept=True)
    session.C_EncryptInit(gcm(iv), secret("aes256-gcm96", value))
    with fails("CKR_BUFFER_TOO_SMALL"):
        session.C_Encrypt(*sized(MESSAGE), Block(bytes(8)), Block(8))
    ciphertext = session.output("C_Encrypt", *sized(MESSAGE))
    assert AESGCM(value).decrypt(iv.data, ciphertext, None) == MESSAGE


# ---- Key agreement


@pytest.mark.parametrize("curve", CURVES)
def test_ecdh(tenant, session, curve):
    public_key, peer = tenant.new_pair(name := unique(), f"ecdh-{curve}"), ec.generate_private_key(CURVES[curve][0])
    key, point = session.one("PRIVATE_KEY", name), point_of(peer.public_key())
    for how in ecdh(point), ecdh(octet_string(point)), ecdh(point, "ECDH1_COFACTOR_DERIVE"):
        assert agree(session, key, how) == peer.exchange(ec.ECDH(), public_key)
    with_kdf = mechanism("ECDH1_DERIVE", ck.CKD_SHA256_KDF, 0, 0, len(point), Block(point))
    for how in ecdh(point[:-1] + bytes([point[-1] ^ 1])), ecdh(point[:-1]), ecdh(b"\0"), with_kdf:
        with fails("CKR_MECHANISM_PARAM_INVALID"):
            agree(session, key, how)
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        session.sign("ECDSA", key, bytes(32))


def test_x25519(tenant, session):
    public_key, peer = tenant.new_pair(name := unique(), "x25519"), x25519.X25519PrivateKey.generate()
    key, point = session.one("PRIVATE_KEY", name), point_of(peer.public_key())
    for how in ecdh(point), ecdh(octet_string(point)):
        assert agree(session, key, how) == peer.exchange(public_key)
    with fails("CKR_MECHANISM_PARAM_INVALID"):
        agree(session, key, ecdh(bytes(32)))


def test_a_derived_secret_works_as_a_key_and_is_hidden_if_it_is_sensitive(tenant, session):
    public_key, peer = tenant.new_pair(name := unique(), "ecdh-p256"), ec.generate_private_key(ec.SECP256R1())
    key = session.derive(ecdh(point_of(peer.public_key())), session.one("PRIVATE_KEY", name), CLASS=ck.CKO_SECRET_KEY,
                         KEY_TYPE=ck.CKK_AES, VALUE_LEN=32, SENSITIVE=True, ENCRYPT=True)
    assert AESGCM(peer.exchange(ec.ECDH(), public_key)).decrypt(*seal(session, key, MESSAGE), None) == MESSAGE
    with fails("CKR_ATTRIBUTE_SENSITIVE"):
        session.get(key, "VALUE")


def test_a_key_that_signs_does_not_agree(session, pair):
    key = ec.generate_private_key(ec.SECP256R1())
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        agree(session, pair("ecdsa-p256", key)[0], ecdh(point_of(key.public_key())))
