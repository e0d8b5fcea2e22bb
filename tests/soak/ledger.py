"""Every ciphertext and signature that a front gave out. Callers try each other's, and at the end all are tried."""

import random
from typing import Iterator, NamedTuple

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from harness.rpc import pb
from harness.samples import TYPES

BATCH_CALLS = 100


class Entry(NamedTuple):
    key: str
    data: bytes  # The plaintext, or the message that was signed.
    envelope: bytes

    @property
    def version(self) -> int:
        return int.from_bytes(self.envelope[1:5], "big")


def run_batch(api, calls: list) -> list:
    results = api.Batch(calls=calls).results
    assert [result.message for result in results if result.code] == [] and len(results) == len(calls)
    return results


def batches(entries: list[Entry]) -> Iterator[list[Entry]]:
    ordered = sorted(entries, key=lambda entry: (entry.key, entry.version))  # That spares the servers' small caches.
    return (ordered[start:start + BATCH_CALLS] for start in range(0, len(ordered), BATCH_CALLS))


class Ledger:
    """Threads share it. They only append and assign, which needs no lock."""

    def __init__(self) -> None:
        # The key of each type that callers now encrypt or sign with. Its name starts with the type.
        self.keys = {key_type: key_type for key_type in TYPES}
        self.ciphertexts: list[Entry] = []
        self.signatures: list[Entry] = []
        self._public_keys: dict[tuple[str, int], object] = {}

    def public_key(self, api, key: str, version: int):
        """As it was when it was first asked for, so that a version whose material changed would show."""
        if (key, version) not in self._public_keys:
            pem = api.GetPublicKey(key=key, key_version=version).pem
            self._public_keys.setdefault((key, version), serialization.load_pem_public_key(pem.encode()))
        return self._public_keys[key, version]

    def verify_outside(self, api, signed: Entry) -> None:
        """With python3-cryptography, which raises InvalidSignature."""
        public_key, scheme = self.public_key(api, signed.key, signed.version), []
        if isinstance(public_key, rsa.RSAPublicKey):
            scheme = [padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.MAX_LENGTH), hashes.SHA256()]
        elif isinstance(public_key, ec.EllipticCurvePublicKey):
            scheme = [ec.ECDSA(hashes.SHA256())]
        public_key.verify(signed.envelope[5:], signed.data, *scheme)

    def check_all(self, api, rng: random.Random) -> None:
        assert self.ciphertexts and self.signatures
        for batch in batches(self.ciphertexts):
            calls = [pb.Call(decrypt=pb.DecryptRequest(key=each.key, ciphertext=each.envelope)) for each in batch]
            assert [result.decrypt.plaintext for result in run_batch(api, calls)] == [each.data for each in batch]
        for batch in batches(self.signatures):
            calls = [pb.Call(verify=pb.VerifyRequest(key=each.key, input=each.data, signature=each.envelope))
                     for each in batch]
            assert all(result.verify.valid for result in run_batch(api, calls))

        # A signature verifies even if its private key is lost, so each version signs once more.
        for key, version in list(self._public_keys):
            message = rng.randbytes(32)
            signed = Entry(key, message, api.Sign(key=key, input=message, key_version=version).signature)
            assert signed.version == version
            self.verify_outside(api, signed)
