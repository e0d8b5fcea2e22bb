"""KMIP's cryptographic operations, against published vectors and against python's cryptography."""

import hashlib
import hmac
import os

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.keys import pkcs8
from harness.kmip import key_block, refused, secret_data, symmetric_key
from harness.ttlv import T

GCM = {"BlockCipherMode": "GCM"}
CBC = {"BlockCipherMode": "CBC", "PaddingMethod": "PKCS5"}
HASHES = {"SHA_1": hashes.SHA1(), "SHA_224": hashes.SHA224(), "SHA_256": hashes.SHA256(), "SHA_384": hashes.SHA384(),
          "SHA_512": hashes.SHA512()}
MESSAGE = b"a message of 23 letters"


@pytest.fixture(scope="module")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


def register_aes(kmip, secret: bytes, **attributes) -> str:
    return kmip.register(symmetric_key(secret), active=True, **attributes)


def register_private(kmip, key, algorithm: str, bits: int, **attributes) -> str:
    return kmip.register(T.PrivateKey(key_block(pkcs8(key), "PKCS_8", algorithm, bits)), active=True, **attributes)


def register_public(kmip, key, algorithm: str, bits: int, **attributes) -> str:
    der = key.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return kmip.register(T.PublicKey(key_block(der, "X_509", algorithm, bits)), active=True, **attributes)


def use(kmip, name: str, key: str, parameters: dict | None, data: bytes | None = MESSAGE, **more):
    return kmip.call(name, UniqueIdentifier=key, CryptographicParameters=parameters, Data=data, **more)


def is_valid(kmip, key: str, parameters: dict | None, signature: bytes, data: bytes | None = MESSAGE, **more) -> bool:
    reply = use(kmip, "SignatureVerify", key, parameters, data, **more, SignatureData=signature)
    return {"Valid": True, "Invalid": False}[reply["ValidityIndicator"]]


def flipped(data: bytes, at: int = 0) -> bytes:
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


# ---- AES

# Test cases 4, 5 and 6 of McGrew and Viega's specification of GCM, whose nonces have 12, 8 and 60 bytes.
@pytest.mark.parametrize("nonce, start, tag", [
    ("cafebabefacedbaddecaf888", "42831ec2217774244b7221b784d0d49c", "5bc94fbc3221a5db94fae95ae7121a47"),
    ("cafebabefacedbad", "61353b4c2806934a777ff51fa22a4755", "3612d2e79e3b0785561be14aaca2fccb"),
    ("9313225df88406e555909c5aff5269aa6a7a9538534f7da1e4c303d2a318a728c3c0c95156809539fcf0e2429a6b5254"
     "16aedbf5a0de6a57a637b39b", "8ce24998625615b603a033aca13fb894", "619cc5aefffe0bfa462af43c1699d050"),
], ids=["12", "8", "60"])
def test_gcm_gives_the_published_vectors(kmip, nonce, start, tag):
    key = register_aes(kmip, bytes.fromhex("feffe9928665731c6d6a8f9467308308"))
    plaintext = bytes.fromhex("d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
                              "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39")
    given = {"IVCounterNonce": bytes.fromhex(nonce),
             "AuthenticatedEncryptionAdditionalData": bytes.fromhex("feedfacedeadbeeffeedfacedeadbeefabaddad2")}
    sealed = use(kmip, "Encrypt", key, GCM, plaintext, **given)
    assert sealed.tags() == ["UniqueIdentifier", "Data", "AuthenticatedEncryptionTag"]
    assert (sealed["Data"][:16].hex(), sealed["AuthenticatedEncryptionTag"].hex()) == (start, tag)
    assert use(kmip, "Decrypt", key, GCM, sealed["Data"], **given,
               AuthenticatedEncryptionTag=bytes.fromhex(tag))["Data"] == plaintext


def test_cbc_gives_the_published_vector(kmip):
    """NIST SP 800-38A, F.2.1."""
    key = register_aes(kmip, bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c"))
    plaintext = bytes.fromhex("6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51")
    ciphertext = bytes.fromhex("7649abac8119b246cee98e9b12e9197d5086cb9b507219ee95db113a917678b2")
    for parameters in {"BlockCipherMode": "CBC"}, {"BlockCipherMode": "CBC", "PaddingMethod": "None"}:
        assert use(kmip, "Encrypt", key, parameters, plaintext, IVCounterNonce=bytes(range(16)))["Data"] == ciphertext
        assert use(kmip, "Decrypt", key, parameters, ciphertext, IVCounterNonce=bytes(range(16)))["Data"] == plaintext


@pytest.mark.parametrize("size", [16, 24, 32])
def test_one_key_takes_turns_at_every_mode_with_nonces_of_the_servers(kmip, size):
    secret, nonces = os.urandom(size), []
    key = register_aes(kmip, secret)
    for plaintext in b"", b"x", os.urandom(16), os.urandom(70001):
        for parameters, nonce_bytes in (None, 12), (GCM | {"RandomIV": True, "IVLength": 128}, 16):
            sealed = use(kmip, "Encrypt", key, parameters, plaintext)
            nonces.append(nonce := sealed["IVCounterNonce"])
            whole = sealed["Data"] + sealed["AuthenticatedEncryptionTag"]
            assert len(nonce) == nonce_bytes and AESGCM(secret).decrypt(nonce, whole, None) == plaintext
            assert use(kmip, "Decrypt", key, parameters, whole, IVCounterNonce=nonce)["Data"] == plaintext

        sealed = use(kmip, "Encrypt", key, CBC, plaintext)
        nonces.append(iv := sealed["IVCounterNonce"])
        fill = 16 - len(plaintext) % 16
        assert Cipher(algorithms.AES(secret), modes.CBC(iv)).decryptor().update(sealed["Data"]) == (
            plaintext + bytes([fill]) * fill)
        assert use(kmip, "Decrypt", key, CBC, sealed["Data"], IVCounterNonce=iv)["Data"] == plaintext
    assert len(set(nonces)) == len(nonces)


@pytest.mark.parametrize("tag_bytes", [12, 16])
def test_the_tag_follows_the_data_before_1_4(kmip, tag_bytes):
    secret, nonce = os.urandom(32), os.urandom(12)
    key = register_aes(kmip, secret)
    # OpenBao gives the IVLength in bytes.
    parameters = GCM | {"CryptographicAlgorithm": "AES", "IVLength": 12, "TagLength": tag_bytes}
    expected = AESGCM(secret).encrypt(nonce, MESSAGE, None)[:len(MESSAGE) + tag_bytes]
    for version in "1.2", "1.3":
        sealed = use(kmip.at(version), "Encrypt", key, parameters, IVCounterNonce=nonce)
        assert sealed.plain() == {"UniqueIdentifier": key, "Data": expected}
        assert use(kmip.at(version), "Decrypt", key, parameters, expected, IVCounterNonce=nonce)["Data"] == MESSAGE
    for version in "1.4", "2.1":
        sealed = use(kmip.at(version), "Encrypt", key, parameters, IVCounterNonce=nonce)
        assert (sealed["Data"], sealed["AuthenticatedEncryptionTag"]) == (expected[:-tag_bytes], expected[-tag_bytes:])


def test_every_failed_decryption_looks_alike(kmip, rsa_key):
    secret, nonce, iv = os.urandom(32), os.urandom(12), os.urandom(16)
    key, pair = register_aes(kmip, secret), register_private(kmip, rsa_key, "RSA", 2048)
    sealed = AESGCM(secret).encrypt(nonce, MESSAGE, None)

    def block(plaintext: bytes) -> bytes:
        return Cipher(algorithms.AES(secret), modes.CBC(iv)).encryptor().update(plaintext)

    attempts = [(key, GCM, data, nonce) for data in (flipped(sealed), flipped(sealed, len(sealed) - 1), b"short", b"")]
    attempts += [(key, GCM, sealed, flipped(nonce))]
    attempts += [(key, CBC, data, iv) for data in (
        block(bytes(16)), block(b"\x11" * 16), block(bytes(14) + b"\x01\x02"), block(b"\x10" * 16)[:15], b"")]
    attempts += [(pair, None, data, None) for data in (bytes(256), b"\xff" * 256, b"short")]
    failures = [kmip.fails("Decrypt", UniqueIdentifier=name, CryptographicParameters=parameters, Data=data,
                           IVCounterNonce=given) for name, parameters, data, given in attempts]
    assert {failure.reason for failure in failures} == {"CryptographicFailure"}
    assert len({failure.message for failure in failures}) == 1
    assert use(kmip, "Decrypt", key, GCM, sealed, IVCounterNonce=nonce)["Data"] == MESSAGE


UNSUPPORTED = ("FeatureNotSupported", "UnsupportedCryptographicParameters")
BAD = ("InvalidField", "BadCryptographicParameters")
NO_NONCE = ("InvalidMessage", "InvalidMessage")


def test_what_aes_does_not_take_is_refused_by_name(kmip):
    key = kmip.create(active=True)
    for name, parameters, more, reasons, words in [
        ("Encrypt", {"BlockCipherMode": "ECB"}, {}, UNSUPPORTED, "ECB"),
        ("Encrypt", {"CryptographicAlgorithm": "DES3"}, {}, UNSUPPORTED, "DES3"),
        ("Encrypt", CBC | {"PaddingMethod": "Zeros"}, {}, UNSUPPORTED, "Zeros"),
        ("Encrypt", GCM | {"InitialCounterValue": 1}, {}, UNSUPPORTED, "InitialCounterValue"),
        ("Encrypt", {"BlockCipherMode": ["GCM", "GCM"]}, {}, BAD, "twice"),
        ("Encrypt", {"CryptographicAlgorithm": "RSA"}, {}, BAD, "another algorithm"),
        ("Encrypt", GCM | {"PaddingMethod": "PKCS5"}, {}, BAD, "PKCS5"),
        ("Encrypt", GCM | {"HashingAlgorithm": "SHA_256"}, {}, BAD, "hash does not apply"),
        ("Encrypt", GCM | {"TagLength": 11}, {}, BAD, "12 to 16"),
        ("Encrypt", GCM | {"TagLength": 17}, {}, BAD, "12 to 16"),
        ("Encrypt", GCM | {"TagLength": -1}, {}, BAD, "negative"),
        ("Encrypt", GCM | {"IVLength": 64}, {}, BAD, "12 to 64"),
        ("Encrypt", GCM, {"IVCounterNonce": bytes(7)}, BAD, "8 to 64"),
        ("Encrypt", GCM, {"IVCounterNonce": bytes(65)}, BAD, "8 to 64"),
        ("Encrypt", GCM | {"IVLength": 96}, {"IVCounterNonce": bytes(16)}, BAD, "says 12"),
        ("Encrypt", GCM | {"RandomIV": True}, {"IVCounterNonce": bytes(12)}, BAD, "its own"),
        ("Encrypt", GCM | {"RandomIV": False}, {}, NO_NONCE, "nonce or IV"),
        ("Encrypt", {"BlockCipherMode": "CBC"}, {}, BAD, "whole blocks"),
        ("Encrypt", CBC, {"IVCounterNonce": bytes(12)}, BAD, "16 bytes"),
        ("Encrypt", CBC, {"AuthenticatedEncryptionAdditionalData": b"a"}, BAD, "associated data"),
        ("Decrypt", CBC, {}, NO_NONCE, "nonce or IV"),
        ("Decrypt", GCM, {"IVCounterNonce": bytes(12), "AuthenticatedEncryptionTag": bytes(4)}, BAD, "12 to 16"),
        ("Decrypt", GCM | {"TagLength": 16}, {"IVCounterNonce": bytes(12), "AuthenticatedEncryptionTag": bytes(12)},
         BAD, "says 16"),
        ("Sign", None, {}, BAD, "cannot sign"),
    ]:
        for version, reason in zip(("1.4", "2.1"), reasons):
            with refused(reason, words):
                use(kmip.at(version), name, key, parameters, **more)


def test_a_stream_is_refused_unless_it_has_one_part(kmip):
    key = kmip.create(active=True)
    for more in {"InitIndicator": True}, {"FinalIndicator": True}, {"CorrelationValue": b"c"}:
        with refused("FeatureNotSupported", "streaming"):
            use(kmip, "Encrypt", key, GCM, **more)
    assert len(use(kmip, "Encrypt", key, GCM, InitIndicator=True, FinalIndicator=True)["Data"]) == len(MESSAGE)


def test_the_first_attribute_serves_a_request_without_parameters(kmip):
    secret = os.urandom(16)
    key = register_aes(kmip, secret, CryptographicParameters=[CBC | {"HashingAlgorithm": "SHA_512"}, GCM])
    for parameters in None, {}:
        assert len(use(kmip, "Encrypt", key, parameters)["IVCounterNonce"]) == 16
    assert use(kmip, "MAC", key, None)["MACData"] == hmac.digest(secret, MESSAGE, "sha512")
    assert "AuthenticatedEncryptionTag" in use(kmip, "Encrypt", key, {"CryptographicAlgorithm": "AES"})

    kmip.modify_attribute(key, CryptographicParameters={"BlockCipherMode": "ECB"})
    with refused("InvalidField", "ECB"):
        use(kmip, "Encrypt", key, None)
    kmip.call("DeleteAttribute", UniqueIdentifier=key, AttributeName="Cryptographic Parameters", AttributeIndex=0)
    assert len(use(kmip, "Encrypt", key, None)["IVCounterNonce"]) == 12


# ---- RSA, ECDSA and Ed25519

def test_oaep_takes_each_hash_and_a_label(kmip, rsa_key):
    private, public = register_private(kmip, rsa_key, "RSA", 2048), register_public(kmip, rsa_key, "RSA", 2048)
    for name, mgf1_name, label in [*((name, None, None) for name in HASHES), ("SHA_256", "SHA_1", None),
                                   ("SHA_384", "SHA_256", b"a label"), ("SHA_384", "SHA_256", None)]:
        parameters = {"PaddingMethod": "OAEP", "HashingAlgorithm": name, "MaskGeneratorHashingAlgorithm": mgf1_name,
                      "PSource": label}
        oaep = padding.OAEP(padding.MGF1(HASHES[mgf1_name or name]), HASHES[name], label)
        longest = os.urandom(256 - 2 * HASHES[name].digest_size - 2)
        for key in public, private:
            assert rsa_key.decrypt(use(kmip, "Encrypt", key, parameters, longest)["Data"], oaep) == longest
        assert use(kmip, "Decrypt", private, parameters, rsa_key.public_key().encrypt(b"m", oaep))["Data"] == b"m"
        with refused("InvalidField", f"takes {len(longest)} bytes"):
            use(kmip, "Encrypt", public, parameters, longest + b"x")

    with refused("InvalidField", "PKCS#1 v1.5"):
        use(kmip, "Decrypt", private, {"PaddingMethod": "PKCS1V1_5"}, bytes(256))
    with refused("PermissionDenied"):
        use(kmip, "Decrypt", public, None, bytes(256))


def pss(salt_bytes: int, mgf1: str = "SHA_256"):
    return padding.PSS(padding.MGF1(HASHES[mgf1]), salt_bytes)


def test_rsa_signs_and_verifies_as_the_parameters_say(kmip, rsa_key):
    private, public = register_private(kmip, rsa_key, "RSA", 2048), register_public(kmip, rsa_key, "RSA", 2048)
    for parameters, scheme, name in [
        (None, pss(32), "SHA_256"),
        ({"DigitalSignatureAlgorithm": "SHA_384WithRSAEncryption"}, padding.PKCS1v15(), "SHA_384"),
        ({"PaddingMethod": "PKCS1V1_5", "HashingAlgorithm": "SHA_512"}, padding.PKCS1v15(), "SHA_512"),
        ({"HashingAlgorithm": "SHA_384", "DigitalSignatureAlgorithm": "RSASSA_PSS"}, pss(48, "SHA_384"), "SHA_384"),
        ({"PaddingMethod": "PSS", "DigitalSignatureAlgorithm": "SHA_256WithRSAEncryption"}, pss(32), "SHA_256"),
        ({"PaddingMethod": "PSS", "SaltLength": 222}, pss(222), "SHA_256"),
        ({"PaddingMethod": "PSS", "SaltLength": 0, "MaskGeneratorHashingAlgorithm": "SHA_1"}, pss(0, "SHA_1"),
         "SHA_256"),
    ]:
        digest = hashlib.new(HASHES[name].name, MESSAGE).digest()
        for given in {}, {"data": None, "DigestedData": digest}:
            signature = use(kmip, "Sign", private, parameters, **given)["SignatureData"]
            rsa_key.public_key().verify(signature, MESSAGE, scheme, HASHES[name])
            assert is_valid(kmip, public, parameters, rsa_key.sign(MESSAGE, scheme, HASHES[name]), **given)
        assert is_valid(kmip, private, parameters, signature)
        assert not is_valid(kmip, public, parameters, signature, b"another message")
        assert not is_valid(kmip, public, parameters, signature[:-1])

    with refused("InvalidField", "contradicts"):
        use(kmip, "Sign", private, {"HashingAlgorithm": "SHA_512",
                                    "DigitalSignatureAlgorithm": "SHA_256WithRSAEncryption"})
    with refused("InvalidField", "32 bytes"):
        use(kmip, "Sign", private, None, None, DigestedData=bytes(31))
    with refused("InvalidField", "both"):
        use(kmip, "Sign", private, None, DigestedData=bytes(32))


def test_sha_1_only_verifies(kmip, rsa_key):
    key = register_private(kmip, rsa_key, "RSA", 2048)
    parameters = {"DigitalSignatureAlgorithm": "SHA_1WithRSAEncryption"}
    assert is_valid(kmip, key, parameters, rsa_key.sign(MESSAGE, padding.PKCS1v15(), hashes.SHA1()))
    assert not is_valid(kmip, key, parameters, rsa_key.sign(MESSAGE, padding.PKCS1v15(), hashes.SHA256()))
    with refused("InvalidField", "SHA-1 only verifies"):
        use(kmip, "Sign", key, parameters)


@pytest.mark.parametrize("curve, parameters, name", [
    (ec.SECP256R1(), {"DigitalSignatureAlgorithm": "ECDSAWithSHA256"}, "SHA_256"),
    (ec.SECP384R1(), {"HashingAlgorithm": "SHA_384", "CryptographicAlgorithm": "ECDSA"}, "SHA_384"),
    (ec.SECP521R1(), {"DigitalSignatureAlgorithm": "ECDSAWithSHA512"}, "SHA_512"),
], ids=["P-256", "P-384", "P-521"])
def test_ecdsa_signs_and_verifies(kmip, curve, parameters, name):
    pair, scheme = ec.generate_private_key(curve), ec.ECDSA(HASHES[name])
    private = register_private(kmip, pair, "ECDSA", curve.key_size)
    public = register_public(kmip, pair, "ECDSA", curve.key_size)
    pair.public_key().verify(use(kmip, "Sign", private, parameters)["SignatureData"], MESSAGE, scheme)
    assert is_valid(kmip, public, parameters, pair.sign(MESSAGE, scheme))
    for wrong in pair.sign(b"another message", scheme), b"not DER", b"":
        assert not is_valid(kmip, public, parameters, wrong)
    with refused("InvalidField", "another algorithm"):
        use(kmip, "Sign", private, {"DigitalSignatureAlgorithm": "SHA_256WithRSAEncryption"})


def test_ed25519_gives_the_published_vector(kmip):
    """RFC 8032, 7.1, test 2."""
    pair = ed25519.Ed25519PrivateKey.from_private_bytes(
        bytes.fromhex("4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb"))
    kmip = kmip.at("2.1")
    key = register_private(kmip, pair, "Ed25519", 256)
    signature = use(kmip, "Sign", key, {"CryptographicAlgorithm": "Ed25519"}, b"\x72")["SignatureData"]
    assert signature.hex() == ("92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
                               "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00")
    assert is_valid(kmip, key, None, signature, b"\x72") and not is_valid(kmip, key, None, signature, b"")
    with refused("BadCryptographicParameters", "signs the message itself"):
        use(kmip, "Sign", key, None, None, DigestedData=bytes(32))


# ---- MACs, hashes and random bytes

def test_an_hmac_key_gives_the_published_vector_with_its_own_hash(kmip):
    """RFC 4231, test case 6."""
    key = kmip.register(symmetric_key(b"\xaa" * 131, "HMAC_SHA384"), active=True)
    data = b"Test Using Larger Than Block-Size Key - Hash Key First"
    assert use(kmip, "MAC", key, None, data)["MACData"].hex() == (
        "4ece084485813e9088d2c63a041bc5b44f9ef1012a2b588f3cd11f05033ac4c60c2ef6ab4030fe8296248df163f44952")
    assert use(kmip, "MAC", key, {"CryptographicAlgorithm": "HMAC_SHA256"}, data)["MACData"].hex() == (
        "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54")


def test_an_aes_key_computes_hmacs_with_its_own_bytes(kmip):
    secret = os.urandom(16)
    key = register_aes(kmip, secret)
    for algorithm, name in ("HMAC_SHA1", "sha1"), ("HMAC_SHA512", "sha512"), ("HMAC_SHA3_256", "sha3_256"):
        parameters, right = {"CryptographicAlgorithm": algorithm}, hmac.digest(secret, MESSAGE, name)
        assert use(kmip, "MAC", key, parameters)["MACData"] == right
        assert [use(kmip, "MACVerify", key, parameters, MACData=given)["ValidityIndicator"]
                for given in (right, flipped(right), right[:-1], b"")] == ["Valid", "Invalid", "Invalid", "Invalid"]
    # That would be a CMAC.
    with refused("InvalidField", "another algorithm"):
        use(kmip, "MAC", key, {"CryptographicAlgorithm": "AES"})


def test_a_secret_is_not_a_key(kmip):
    secret = kmip.register(secret_data(os.urandom(32)), active=True)
    for name in "Encrypt", "Sign", "MAC":
        with refused("InvalidField", "cannot"):
            use(kmip, name, secret, None)


def test_hashes_and_random_bytes(kmip):
    for algorithm, name in ("SHA_256", "sha256"), ("SHA_512", "sha512"), ("SHA3_384", "sha3_384"):
        reply = kmip.call("Hash", CryptographicParameters={"HashingAlgorithm": algorithm}, Data=MESSAGE)
        assert reply.plain() == {"Data": hashlib.new(name, MESSAGE).digest()}
    for parameters, reason in [({"HashingAlgorithm": "MD5"}, "FeatureNotSupported"),
                               ({"HashingAlgorithm": "SHA_1"}, "FeatureNotSupported"), ({}, "InvalidField"),
                               (GCM | {"HashingAlgorithm": "SHA_256"}, "InvalidField")]:
        assert kmip.fails("Hash", CryptographicParameters=parameters, Data=MESSAGE).reason == reason

    drawn = [kmip.call("RNGRetrieve", DataLength=size)["Data"] for size in (1, 32, 32, 131072)]
    assert list(map(len, drawn)) == [1, 32, 32, 131072] and drawn[1] != drawn[2]
    for size in 0, -1, 131073:
        with refused("InvalidField", "1 to 131072"):
            kmip.call("RNGRetrieve", DataLength=size)
