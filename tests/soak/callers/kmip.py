"""A KMIP client that makes, uses, re-keys and destroys objects."""

import random
from typing import NamedTuple

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import unique
from harness.kmip import KmipError
from harness.ttlv import T
from soak.connections import Connections
from soak.load import Caller
from soak.servers import Servers
from soak.tally import Counted

VERSIONS = ["1.4", "2.0", "2.1"]
GCM = {"BlockCipherMode": "GCM"}
NEW_KEY_SHARE = 0.1


class Key(NamedTuple):
    identifier: str
    material: bytes


class Sealed(NamedTuple):
    key: Key
    plaintext: bytes
    fields: dict[str, bytes]  # Those that Decrypt needs.


class KmipObjects(Caller):
    """It fetches each key's material, so that python3-cryptography can check the answers."""

    pause_seconds = 0.2

    def __init__(self, servers: Servers) -> None:
        self.connections, self.tally = Connections(servers, "KMIP"), servers.tally
        self.keys: list[Key] = []
        self.sealed: list[Sealed] = []
        self.destroyed: list[str] = []
        self.signer, self.public_key = "", None

    def round(self, rng: random.Random) -> None:
        with self.connections.use(rng) as kmip:
            kmip.client.version = rng.choice(VERSIONS)
            if not self.keys or rng.random() < NEW_KEY_SHARE:
                self._make_key(kmip, rng)
            self._encrypt(kmip, rng)
            self._open(kmip, rng.choice(self.sealed))
            self._sign(kmip, rng)

    def _make_key(self, kmip: Counted, rng: random.Random) -> None:
        name = unique()
        identifier = kmip.create(Name=name, active=True)
        key = Key(identifier, kmip.get(identifier))
        assert len(key.material) == 32 and kmip.locate(Name=name) == [identifier]
        self.keys.append(key)
        self.tally.note("KMIP object made")

        if rng.random() < 0.3:
            successor = kmip.call("ReKey", T.UniqueIdentifier(identifier))["UniqueIdentifier"]
            assert kmip.locate(Name=name) == [successor] and kmip.get(successor) != key.material
            kmip.revoke(successor, "KeyCompromise")
            kmip.destroy(successor)
            self.destroyed.append(successor)
            self.tally.note("KMIP object re-keyed, and the new one destroyed")

    def _encrypt(self, kmip: Counted, rng: random.Random) -> None:
        key, plaintext = rng.choice(self.keys), rng.randbytes(rng.choice([1, 64, 4096]))
        answer = kmip.call("Encrypt", UniqueIdentifier=key.identifier, Data=plaintext,
                           CryptographicParameters={**GCM, "RandomIV": True})
        fields = {tag: answer[tag] for tag in ("Data", "IVCounterNonce", "AuthenticatedEncryptionTag")}
        ciphertext, nonce, tag = fields.values()
        assert AESGCM(key.material).decrypt(nonce, ciphertext + tag, None) == plaintext
        self.sealed.append(Sealed(key, plaintext, fields))

    def _open(self, kmip: Counted, sealed: Sealed) -> None:
        answer = kmip.call("Decrypt", UniqueIdentifier=sealed.key.identifier, CryptographicParameters=GCM,
                           **sealed.fields)
        assert answer["Data"] == sealed.plaintext

    def _sign(self, kmip: Counted, rng: random.Random) -> None:
        if not self.signer:
            private, public = kmip.create_pair(active=True, CryptographicAlgorithm="ECDSA", CryptographicLength=256)
            self.signer, self.public_key = private, serialization.load_der_public_key(kmip.get(public, "X_509"))
        message = rng.randbytes(40)
        signature = kmip.call("Sign", UniqueIdentifier=self.signer, Data=message)["SignatureData"]
        self.public_key.verify(signature, message, ec.ECDSA(hashes.SHA256()))

    def check_kept(self, rng: random.Random) -> None:
        with self.connections.use(rng) as kmip:
            for key in self.keys:
                assert kmip.get(key.identifier) == key.material
            for sealed in self.sealed:
                self._open(kmip, sealed)
            self._sign(kmip, rng)
            for identifier in self.destroyed:
                with pytest.raises(KmipError, match="(?i)destroyed"):
                    kmip.get(identifier)
