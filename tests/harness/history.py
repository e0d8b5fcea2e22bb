"""A key's history, wrapped for an import under one shared key."""

import os

from cryptography.hazmat.primitives import keywrap, serialization
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.keys import OAEP, body_of
from harness.rpc import pb


class History:
    """Versions as another service would wrap them: the material, and an HMAC key."""

    def __init__(self, api, materials: list[bytes]) -> None:
        self.one_time, self.materials = os.urandom(32), materials
        self.shared = serialization.load_pem_public_key(api.GetImportKey().pem.encode()).encrypt(self.one_time, OAEP)
        self.versions = [pb.ImportedVersion(number=number, wrapped_key=self.wrap(material),
                                            wrapped_hmac_key=self.wrap(os.urandom(32)))
                         for number, material in enumerate(materials, 1)]

    def wrap(self, material: bytes) -> bytes:
        return keywrap.aes_key_wrap_with_padding(self.one_time, material)


def random_history(api, count: int) -> History:
    return History(api, [os.urandom(32) for _ in range(count)])


def encrypts_with(api, name: str, number: int, material: bytes) -> bool:
    body = body_of(api.Encrypt(key=name, plaintext=b"x", key_version=number).ciphertext, number)
    return AESGCM(material).decrypt(body[:12], body[12:], b"") == b"x"
