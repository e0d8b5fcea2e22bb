"""Operations on data through libkeymill, gRPC, Transit and the JSON API."""

import contextlib
import json
import random
from pathlib import Path
from typing import Callable, ContextManager

from harness.rpc import pb
from harness.samples import CIPHERS, SIGNERS
from soak.clients import is_refused
from soak.connections import Connections
from soak.ledger import Entry, Ledger, run_batch
from soak.load import Caller
from soak.servers import Servers
from soak.tally import Counted

RSA_PLAINTEXT_BYTES = 190


def some_bytes(rng: random.Random, at_most: int | None = None) -> bytes:
    size, = rng.choices([0, 64, 1000, 100000], weights=[10, 70, 19, 1])
    return rng.randbytes(min(size, at_most or size))


def with_flipped_bit(rng: random.Random, sealed: bytes) -> bytes:
    """In the body: another version would be refused with another code."""
    place = rng.randrange(5, len(sealed))
    return sealed[:place] + bytes([sealed[place] ^ 1 << rng.randrange(8)]) + sealed[place + 1:]


class Data(Caller):
    """It also opens what other fronts, releases and versions have made, which it draws from the ledger."""

    pause_seconds = 0.2

    def __init__(self, use: Callable[[random.Random], ContextManager[Counted]], admin: Counted, ledger: Ledger) -> None:
        self.use, self.admin, self.ledger = use, admin, ledger

    @classmethod
    def on_shared(cls, client: Counted, admin: Counted, ledger: Ledger) -> "Data":
        """For a client that knows both coordinators. A stopped one is no excuse for it."""
        return cls(lambda _: contextlib.nullcontext(client), admin, ledger)

    def round(self, rng: random.Random) -> None:
        with self.use(rng) as client:
            self._encrypt(client, rng)
            signed = self._sign(client, rng)
        self.ledger.verify_outside(self.admin, signed)

    def _encrypt(self, client: Counted, rng: random.Random) -> None:
        key = self.ledger.keys[rng.choice(CIPHERS)]
        plaintext = some_bytes(rng, RSA_PLAINTEXT_BYTES if key.startswith("rsa") else None)
        answer = client.Encrypt(key=key, plaintext=plaintext)
        made = Entry(key, plaintext, answer.ciphertext)
        assert made.version == answer.key_version
        self.ledger.ciphertexts.append(made)

        for each in made, rng.choice(self.ledger.ciphertexts):
            assert client.Decrypt(key=each.key, ciphertext=each.envelope).plaintext == each.data
        assert is_refused("INVALID_ARGUMENT", client.Decrypt, key=key, ciphertext=with_flipped_bit(rng, made.envelope))

    def _sign(self, client: Counted, rng: random.Random) -> Entry:
        key, message = self.ledger.keys[rng.choice(SIGNERS)], some_bytes(rng)
        made = Entry(key, message, client.Sign(key=key, input=message).signature)
        self.ledger.signatures.append(made)

        other = rng.choice(self.ledger.signatures)
        assert client.Verify(key=other.key, input=other.data, signature=other.envelope).valid
        assert not client.Verify(key=key, input=message + b"x", signature=made.envelope).valid
        return made


class Batches(Caller):
    pause_seconds = 1

    def __init__(self, connections: Connections, ledger: Ledger) -> None:
        self.connections, self.ledger = connections, ledger

    def round(self, rng: random.Random) -> None:
        keys = [self.ledger.keys[key_type] for key_type in CIPHERS[:3]]
        requests = [pb.EncryptRequest(key=rng.choice(keys), plaintext=rng.randbytes(32)) for _ in range(25)]
        with self.connections.use(rng) as client:
            results = run_batch(client, [pb.Call(encrypt=request) for request in requests])
            made = [Entry(request.key, request.plaintext, result.encrypt.ciphertext)
                    for request, result in zip(requests, results)]
            self.ledger.ciphertexts.extend(made)
            calls = [pb.Call(decrypt=pb.DecryptRequest(key=each.key, ciphertext=each.envelope)) for each in made]
            assert [result.decrypt.plaintext for result in run_batch(client, calls)] == [each.data for each in made]


class Bench(Caller):
    """Many calls in flight, from either release. It decrypts, since the bench compares every plaintext."""

    pause_seconds = 0

    def __init__(self, servers: Servers, prefixes: list[Path]) -> None:
        self.servers, self.prefixes = servers, prefixes

    def round(self, rng: random.Random) -> None:
        done = self.servers.cluster.run(rng.choice(self.prefixes) / "bin" / "keymill-bench", "load", "--op",
                                        "aes-gcm-decrypt", "--rate", 500, "--seconds", 5, "--json")
        result, tally = json.loads(done.stdout), self.servers.tally
        assert result["errors"] == 0 and result["ops"] > 0, result
        tally.add(tally.answered, "libkeymill, asynchronous", result["ops"])
