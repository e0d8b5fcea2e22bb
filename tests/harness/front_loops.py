"""Clients that call a release's fronts over and over, while a test replaces its pods."""

import contextlib
import http.client
import json
import os
import ssl
import threading
import time
from typing import Callable, Iterator

from harness.fault_load import FaultLoad
from harness.kmip import Endpoint, Kmip
from harness.pods import RunningRelease
from harness.processes import Process
from harness.rpc import Client, grpc
from harness.transit import Transit, b64, unb64
from harness.waiting import unique, wait_until

PAUSE_SECONDS = 0.02
RoundTrip = Callable[[bytes], bytes]


class Loop(threading.Thread):
    """Encrypts and decrypts until it is stopped. It never tries a call again."""

    def __init__(self, round_trip: RoundTrip) -> None:
        super().__init__(daemon=True)
        self.round_trip, self.rounds, self.failures = round_trip, 0, []
        self.stopping = threading.Event()

    def run(self) -> None:
        while not self.stopping.wait(PAUSE_SECONDS):
            plaintext = os.urandom(32)
            try:
                assert self.round_trip(plaintext) == plaintext
            except Exception as error:
                self.failures.append(f"{time.strftime('%X')} {error!r}")
            self.rounds += 1

    def advance(self) -> None:
        before = self.rounds
        wait_until(lambda: self.rounds >= before + 20, "a client to go on")


def over_grpc(release: RunningRelease, key: str, undo: contextlib.ExitStack) -> RoundTrip:
    credentials = grpc.ssl_channel_credentials(release.ca_file.read_bytes())
    client = Client(f"{release.host}:7102", release.token, credentials=credentials)
    undo.callback(client.close)
    return lambda text: client.Decrypt(key=key, ciphertext=client.Encrypt(key=key, plaintext=text).ciphertext).plaintext


def over_new_http_connections(release: RunningRelease, key: str, tls: ssl.SSLContext) -> RoundTrip:
    transit = Transit(f"https://{release.host}:8200", release.token, tls)
    return lambda text: transit.decrypt(key, transit.encrypt(key, text))


def over_one_http_connection(release: RunningRelease, key: str, tls: ssl.SSLContext,
                             undo: contextlib.ExitStack) -> RoundTrip:
    """It connects again only after a response that says "Connection: close"."""
    link = http.client.HTTPSConnection(release.host, 8200, timeout=60, context=tls)
    undo.callback(link.close)
    headers = {"X-Vault-Token": release.token}

    def post(operation: str, **fields: str) -> dict:
        try:
            link.request("POST", f"/v1/transit/{operation}/{key}", json.dumps(fields), headers)
            response = link.getresponse()
            body = json.load(response)
        except Exception:
            link.close()
            raise
        assert response.status == 200, body
        return body["data"]

    def round_trip(text: bytes) -> bytes:
        ciphertext = post("encrypt", plaintext=b64(text))["ciphertext"]
        return unb64(post("decrypt", ciphertext=ciphertext)["plaintext"])
    return round_trip


def over_kmip(endpoint: Endpoint) -> RoundTrip:
    """KMIP cannot announce the end of a connection, so this one connects for each round, as most clients do."""
    with Kmip(endpoint) as kmip:
        key = kmip.create(active=True)
    cipher = {"UniqueIdentifier": key, "CryptographicParameters": {
        "BlockCipherMode": "CBC", "PaddingMethod": "PKCS5", "CryptographicAlgorithm": "AES"}}

    def round_trip(text: bytes) -> bytes:
        with Kmip(endpoint) as kmip:
            iv = os.urandom(16)
            sealed = kmip.call("Encrypt", **cipher, Data=text, IVCounterNonce=iv)["Data"]
            return kmip.call("Decrypt", **cipher, Data=sealed, IVCounterNonce=iv)["Data"]
    return round_trip


@contextlib.contextmanager
def no_failed_call(release: RunningRelease, kmip: Endpoint | None = None) -> Iterator[None]:
    """Calls flow on every front before the body, during it and after it. The body may take five minutes.

    libkeymill dials every coordinator, and also makes and rotates keys. The other clients use the Service.
    """
    key = unique()
    release.kmsctl("key", "create", key)
    tls = ssl.create_default_context(cafile=release.ca_file)
    with contextlib.ExitStack() as undo:
        loops = {"gRPC": Loop(over_grpc(release, key, undo)),
                 "Transit, new connections": Loop(over_new_http_connections(release, key, tls)),
                 "Transit, one connection": Loop(over_one_http_connection(release, key, tls, undo)),
                 **({"KMIP": Loop(over_kmip(kmip))} if kmip else {})}

        def spawn(*command: object) -> Process:
            process = Process(*command, log=release.dir / f"{key}.log", env=release.client_env)
            undo.callback(process.stop)
            return process
        library = FaultLoad(spawn)
        for loop in loops.values():
            loop.start()
            undo.callback(loop.join)
            undo.callback(loop.stopping.set)
            loop.advance()

        yield
        for loop in (library, *loops.values()):
            loop.advance()
        counts = library.finish()
    print("libkeymill:", counts, "round trips:", {name: loop.rounds for name, loop in loops.items()})
    assert {name: loop.failures[:5] for name, loop in loops.items() if loop.failures} == {}
