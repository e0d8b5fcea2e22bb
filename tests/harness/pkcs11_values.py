"""Keys, certificates and parameters in PKCS#11's forms, to and from those of python3-cryptography."""

import os

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils, x25519

from harness.pkcs11 import Block, Session, ck, mechanism, sized

RAW = serialization.Encoding.Raw
CURVES = {
    "p256": (ec.SECP256R1(), bytes.fromhex("06082a8648ce3d030107")),
    "p384": (ec.SECP384R1(), bytes.fromhex("06052b81040022")),
    "p521": (ec.SECP521R1(), bytes.fromhex("06052b81040023")),
}
P256, ED25519, X25519 = CURVES["p256"][1], bytes.fromhex("06032b6570"), bytes.fromhex("06032b656e")


def big_endian(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8, "big")


def octet_string(content: bytes) -> bytes:
    return b"\x04" + (b"\x81" if len(content) > 127 else b"") + bytes([len(content)]) + content


def point_of(public_key) -> bytes:
    if isinstance(public_key, ec.EllipticCurvePublicKey):
        return public_key.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint)
    return public_key.public_bytes(RAW, serialization.PublicFormat.Raw)


def public_attributes(key) -> dict:
    if isinstance(key, rsa.RSAPublicKey):
        numbers = key.public_numbers()
        own = {"KEY_TYPE": ck.CKK_RSA, "MODULUS": big_endian(numbers.n), "PUBLIC_EXPONENT": big_endian(numbers.e)}
        return {"CLASS": ck.CKO_PUBLIC_KEY, **own}
    if isinstance(key, ec.EllipticCurvePublicKey):
        kind, curve = ck.CKK_EC, CURVES[f"p{key.curve.key_size}"][1]
    elif isinstance(key, ed25519.Ed25519PublicKey):
        kind, curve = ck.CKK_EC_EDWARDS, ED25519
    else:
        kind, curve = ck.CKK_EC_MONTGOMERY, X25519
    return {"CLASS": ck.CKO_PUBLIC_KEY, "KEY_TYPE": kind, "EC_PARAMS": curve, "EC_POINT": octet_string(point_of(key))}


def private_attributes(key) -> dict:
    attributes = {**public_attributes(key.public_key()), "CLASS": ck.CKO_PRIVATE_KEY}
    attributes.pop("EC_POINT", None)
    if isinstance(key, rsa.RSAPrivateKey):
        numbers = key.private_numbers()
        parts = {"PRIVATE_EXPONENT": numbers.d, "PRIME_1": numbers.p, "PRIME_2": numbers.q, "EXPONENT_1": numbers.dmp1,
                 "EXPONENT_2": numbers.dmq1, "COEFFICIENT": numbers.iqmp}
        return {**attributes, **{name: big_endian(number) for name, number in parts.items()}}
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return {**attributes, "VALUE": big_endian(key.private_numbers().private_value)}
    value = key.private_bytes(RAW, serialization.PrivateFormat.Raw, serialization.NoEncryption())
    return {**attributes, "VALUE": value}


def secret_attributes(kind: str, value: bytes) -> dict:
    return {"CLASS": ck.CKO_SECRET_KEY, "KEY_TYPE": getattr(ck, f"CKK_{kind}"), "VALUE": value}


def certificate_attributes(certificate: x509.Certificate) -> dict:
    serial = certificate.serial_number.to_bytes(certificate.serial_number.bit_length() // 8 + 1, "big")
    return {"CLASS": ck.CKO_CERTIFICATE, "CERTIFICATE_TYPE": ck.CKC_X_509,
            "VALUE": certificate.public_bytes(serialization.Encoding.DER),
            "SUBJECT": certificate.subject.public_bytes(), "ISSUER": certificate.issuer.public_bytes(),
            "SERIAL_NUMBER": bytes([2, len(serial)]) + serial}


def public_key_of(session: Session, handle: int):
    """The key that a public object's attributes give."""
    kind = session.get(handle, "KEY_TYPE")
    if kind == ck.CKK_RSA:
        numbers = (int.from_bytes(session.get(handle, name), "big") for name in ("PUBLIC_EXPONENT", "MODULUS"))
        return rsa.RSAPublicNumbers(*numbers).public_key()
    wrapped = session.get(handle, "EC_POINT")
    point = wrapped[3 if wrapped[1] == 0x81 else 2:]
    assert octet_string(point) == wrapped
    if kind == ck.CKK_EC:
        curve, = (curve for curve, name in CURVES.values() if name == session.get(handle, "EC_PARAMS"))
        return ec.EllipticCurvePublicKey.from_encoded_point(curve, point)
    return (ed25519.Ed25519PublicKey if kind == ck.CKK_EC_EDWARDS else x25519.X25519PublicKey).from_public_bytes(point)


# ---- Mechanisms


def _hash_and_mask(hash_name: str, mask_hash: str) -> tuple[int, int]:
    return getattr(ck, "CKM_SHA_1" if hash_name == "SHA1" else f"CKM_{hash_name}"), getattr(ck, f"CKG_MGF1_{mask_hash}")


def pss(name: str, hash_name: str, salt_bytes: int) -> Block:
    return mechanism(name, *_hash_and_mask(hash_name, hash_name), salt_bytes)


def oaep(hash_name: str = "SHA256", label: bytes = b"") -> Block:
    return mechanism("RSA_PKCS_OAEP", *_hash_and_mask(hash_name, hash_name), ck.CKZ_DATA_SPECIFIED, *sized(label))


def gcm(iv: bytes | Block, associated_data: bytes = b"") -> Block:
    return mechanism("AES_GCM", *sized(iv), 8 * len(iv), *sized(associated_data), 128)


def ecdh(point: bytes, name: str = "ECDH1_DERIVE") -> Block:
    return mechanism(name, ck.CKD_NULL, 0, 0, len(point), Block(point))


def seal(session: Session, key: int, data: bytes | list[bytes], associated_data: bytes = b"") -> tuple[bytes, bytes]:
    """The IV that the module has drawn, and the ciphertext."""
    iv = Block(bytes(12), kept=True)
    ciphertext = session.encrypt(gcm(iv, associated_data), key, data)
    return iv.data, ciphertext


def agree(session: Session, key: int, how: Block) -> bytes:
    secret = session.derive(how, key, CLASS=ck.CKO_SECRET_KEY, KEY_TYPE=ck.CKK_GENERIC_SECRET, SENSITIVE=False,
                            EXTRACTABLE=True)
    return session.get(secret, "VALUE")


def der_signature(fixed: bytes) -> bytes:
    half = len(fixed) // 2
    return utils.encode_dss_signature(int.from_bytes(fixed[:half], "big"), int.from_bytes(fixed[half:], "big"))


def check_signs(session: Session, private_key: int, public_key) -> None:
    """The object makes a signature that python3-cryptography accepts for this public key."""
    message = os.urandom(40)
    if isinstance(public_key, rsa.RSAPublicKey):
        signature = session.sign("SHA256_RSA_PKCS", private_key, message)
        public_key.verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
    elif isinstance(public_key, ec.EllipticCurvePublicKey):
        signature = session.sign("ECDSA_SHA256", private_key, message)
        public_key.verify(der_signature(signature), message, ec.ECDSA(hashes.SHA256()))
    else:
        public_key.verify(session.sign("EDDSA", private_key, message), message)
