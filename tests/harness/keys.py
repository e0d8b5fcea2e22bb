"""Envelopes, and importing a key as an outside client would: with no code of Keymill's."""

import os

from cryptography.hazmat.primitives import hashes, keywrap, serialization
from cryptography.hazmat.primitives.asymmetric import padding

from harness.rpc import Client
from harness.waiting import unique

OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)


def envelope(body: bytes, version: int = 1) -> bytes:
    return b"\x01" + version.to_bytes(4, "big") + body


def body_of(sealed: bytes, version: int = 1) -> bytes:
    assert sealed[:5] == envelope(b"", version)
    return sealed[5:]


def pkcs8(private_key) -> bytes:
    return private_key.private_bytes(serialization.Encoding.DER, serialization.PrivateFormat.PKCS8,
                                     serialization.NoEncryption())


def public_pem(private_key) -> str:
    return private_key.public_key().public_bytes(serialization.Encoding.PEM,
                                                 serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def new_key(api: Client, key_type: str, **fields) -> str:
    return api.CreateKey(key=unique(), type=key_type, **fields).key.name


def wrap_for_import(import_key_pem: str, material: bytes) -> bytes:
    import_public_key = serialization.load_pem_public_key(import_key_pem.encode())
    one_time = os.urandom(32)
    return import_public_key.encrypt(one_time, OAEP) + keywrap.aes_key_wrap_with_padding(one_time, material)


def import_key(api: Client, key_type: str, material: bytes, **fields) -> str:
    wrapped = wrap_for_import(api.GetImportKey().pem, material)
    return api.ImportKey(key=unique(), type=key_type, versions=[{"wrapped_key": wrapped}], **fields).key.name
