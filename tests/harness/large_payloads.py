"""The largest requests and replies, on the four fronts of a coordinator at once, over TLS.

    counts = send_large_payloads(Target(nng="127.0.0.1:7100", ...), seconds=10)
    assert counts["grpc"].successes > 0 and not counts["grpc"].others

Half of a front's connections behave. The others read no replies, have no valid token, or stop inside a request.
"""

import contextlib
import dataclasses
import http.client
import itertools
import json
import math
import socket
import ssl
import threading
import time
from base64 import b64encode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator

from google.protobuf import json_format

from harness.curl import SERVICE_PATH
from harness.kmip import Kmip, KmipError, opaque_object, operation, receive
from harness.nng import REP_GREETING, REQ_GREETING, frame_of, message_of, receive_results
from harness.rpc import grpc, pb
from harness.sockets import read_exactly
from harness.ttlv import T, encode
from harness.waiting import unique, wait_until

PLAINTEXT, ASSOCIATED_DATA, RANDOM_BYTES = bytes(4 << 20), bytes(1 << 20), 128 << 10
WRONG_TOKEN = "not-a-token-of-this-cluster"
TIMEOUT_SECONDS, STALL_SECONDS, BACKOFF_SECONDS = 60, 2, 0.2
SUCCESS, REFUSAL, DROPPED = "success", "refusal", "dropped"


@dataclasses.dataclass
class Target:
    """Addresses are HOST:PORT. The token may create a key and use it, and the KMIP client may do so in its scope."""
    nng: str
    grpc: str
    transit: str
    kmip: str
    ca_file: Path
    server_name: str
    token: str
    kmip_cert: Path
    kmip_key: Path


@dataclasses.dataclass
class Counts:
    """What became of the requests of the connections that behave."""
    successes: int = 0
    refusals: int = 0  # The front's answer for "busy", to the request or to some of its items.
    dropped: int = 0  # The connection was closed, which is how a port makes room among unfinished requests.
    others: Counter = dataclasses.field(default_factory=Counter)  # By description. A failure to connect is one.


def _connect(target: Target, address: str, context: ssl.SSLContext) -> ssl.SSLSocket:
    host, port = address.rsplit(":", 1)
    plain = socket.create_connection((host, int(port)), TIMEOUT_SECONDS)
    return context.wrap_socket(plain, server_hostname=target.server_name)


def _outcome_of(results) -> str:
    failed = [result for result in results if result.code]
    unexpected = [result.message for result in failed if result.code != pb.CODE_RESOURCE_EXHAUSTED]
    return unexpected[0] if unexpected else REFUSAL if failed else SUCCESS


def _calls(key: str) -> list[list]:
    """The largest call, the most calls, and small calls with large results."""
    return [[pb.Call(encrypt=pb.EncryptRequest(key=key, plaintext=PLAINTEXT, associated_data=ASSOCIATED_DATA))],
            [pb.Call(id=i, encrypt=pb.EncryptRequest(key=key, plaintext=bytes(780))) for i in range(10000)],
            [pb.Call(id=i, generate_random=pb.GenerateRandomRequest(size_bytes=RANDOM_BYTES)) for i in range(90)]]


class _SocketFront:
    """`requests` has pairs of the bytes to send and what `outcome` needs to read their answer."""
    requests: list[tuple[bytes, object]]
    unauthenticated: bytes

    def __init__(self, target: Target, address: str) -> None:
        self.target, self.address = target, address
        self.context = ssl.create_default_context(cafile=target.ca_file)

    def connect(self) -> ssl.SSLSocket:
        return _connect(self.target, self.address, self.context)

    def hang_up(self, link: ssl.SSLSocket) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(link, socket.SHUT_RDWR)  # Below TLS, which another thread is using.

    def ask(self, link: ssl.SSLSocket, request: tuple[bytes, object]) -> str:
        try:
            link.sendall(request[0])
            return self.outcome(link, request[1])
        except (ConnectionError, EOFError, ssl.SSLEOFError, ssl.SSLZeroReturnError, http.client.IncompleteRead):
            return DROPPED

    def misbehave(self, link: ssl.SSLSocket, turn: int, ended: threading.Event) -> None:
        whole = self.requests[turn // 3 % len(self.requests)][0]
        link.settimeout(STALL_SECONDS)
        with contextlib.suppress(OSError):
            for part in ([whole, whole], [self.unauthenticated], [memoryview(whole)[:-1]])[turn % 3]:
                link.sendall(part)
            ended.wait(STALL_SECONDS)


class _Nng(_SocketFront):
    def __init__(self, target: Target, key: str) -> None:
        super().__init__(target, target.nng)
        self.requests = [(message_of(frame_of(target.token, *calls)), len(calls)) for calls in _calls(key)]
        self.unauthenticated = message_of(frame_of(WRONG_TOKEN, *_calls(key)[0]))
        self.first = (message_of(frame_of(target.token, pb.Call(describe_self=pb.DescribeSelfRequest()))), 1)

    def connect(self) -> ssl.SSLSocket:
        link = super().connect()
        link.sendall(REQ_GREETING)
        assert read_exactly(link, len(REP_GREETING)) == REP_GREETING
        return link

    def ask(self, link: ssl.SSLSocket, request: tuple[bytes, object]) -> str:
        """A small call comes first, so that the connection is no stranger."""
        outcome = super().ask(link, self.first)
        return super().ask(link, request) if outcome == SUCCESS else outcome

    def misbehave(self, link: ssl.SSLSocket, turn: int, ended: threading.Event) -> None:
        if turn % 2:
            super().ask(link, self.first)
        super().misbehave(link, turn, ended)

    def outcome(self, link: ssl.SSLSocket, count: int) -> str:
        return _outcome_of(receive_results(link, count))


class _Transit(_SocketFront):
    """The HTTP port, which the JSON API shares."""

    def __init__(self, target: Target, key: str) -> None:
        super().__init__(target, target.transit)

        def post(body: dict, token: str = target.token) -> bytes:
            text = json.dumps(body).encode()
            return (f"POST /v1/transit/encrypt/{key} HTTP/1.1\r\nHost: {target.server_name}\r\nX-Vault-Token: {token}"
                    f"\r\nContent-Length: {len(text)}\r\n\r\n").encode() + text

        def batch(count: int, size: int) -> dict:
            return {"batch_input": [{"plaintext": b64encode(bytes(size)).decode()}] * count}
        single = {"plaintext": b64encode(PLAINTEXT).decode(), "associated_data": b64encode(ASSOCIATED_DATA).decode()}
        # Both batches are just under the 32 MiB that a body may have.
        self.requests = [(post(body), None) for body in (single, batch(6, len(PLAINTEXT) - 96), batch(10000, 2490))]
        self.requests += [(self._json_batch(calls), None) for calls in _calls(key)]
        self.unauthenticated = post(batch(6, len(PLAINTEXT) - 96), WRONG_TOKEN)

    def _json_batch(self, calls: list) -> bytes:
        text = json_format.MessageToJson(pb.BatchRequest(calls=calls), indent=None).encode()
        return (f"POST {SERVICE_PATH}Batch HTTP/1.1\r\nAuthorization: Bearer {self.target.token}\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n").encode() + text

    def outcome(self, link: ssl.SSLSocket, _: object) -> str:
        with contextlib.closing(http.client.HTTPResponse(link)) as reply:
            reply.begin()
            start, has_refused_calls = reply.read(200), False
            while piece := reply.read(1 << 20):
                has_refused_calls |= b"CODE_RESOURCE_EXHAUSTED" in piece
            if reply.length:
                return DROPPED
        if reply.status == 503 and reply.will_close:
            link.close()
            return REFUSAL
        if has_refused_calls:
            return REFUSAL
        return {200: SUCCESS, 429: REFUSAL}.get(reply.status, f"{reply.status} {start!r}")


class _Kmip(_SocketFront):
    def __init__(self, target: Target, _: str) -> None:
        super().__init__(target, target.kmip)
        self.context.load_cert_chain(target.kmip_cert, target.kmip_key)
        with Kmip(self, "2.1") as client:  # Of an endpoint it needs only `connect`.
            key = client.create(active=True)
            stored = wait_until(lambda: self._register(client), "room for the largest object", TIMEOUT_SECONDS)

        def encrypt(size: int):
            return operation("Encrypt", UniqueIdentifier=key, CryptographicParameters={"BlockCipherMode": "GCM"},
                             Data=bytes(size))
        batches = [[encrypt(len(PLAINTEXT))], [encrypt(len(PLAINTEXT) - 1024)] * 2,
                   [operation("Get", UniqueIdentifier=stored)] * 250]
        self.requests = [(encode(client.message(*batch)), len(batch)) for batch in batches]
        # Nobody gets past the handshake without a certificate, so this is a request that cannot be read.
        self.unauthenticated = self.requests[1][0][:8].ljust(len(self.requests[1][0]), b"\0")

    @staticmethod
    def _register(client: Kmip) -> str | None:
        """None if the port is busy, as it may be just after a load."""
        try:
            return client.register(opaque_object(bytes(32 << 10)))
        except KmipError as error:
            if error.reason != "ServerLimitExceeded":
                raise
            return None

    def outcome(self, link: ssl.SSLSocket, count: int) -> str:
        # Searching the bytes spares the client the time that decoding 8 MiB would take.
        body = receive(link)
        if body.count(encode(T.ResultStatus("Success"))) == count:
            return SUCCESS
        return REFUSAL if encode(T.ResultReason("ServerLimitExceeded")) in body else repr(body[-200:])


class _Grpc:
    def __init__(self, target: Target, key: str) -> None:
        self.target = target
        single, *batches = _calls(key)
        self.requests = [("Encrypt", single[0].encrypt.SerializeToString()),
                         *(("Batch", pb.BatchRequest(calls=calls).SerializeToString()) for calls in batches)]

    def connect(self) -> grpc.Channel:
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0),
                   ("grpc.max_receive_message_length", 16 << 20),
                   ("grpc.ssl_target_name_override", self.target.server_name)]
        credentials = grpc.ssl_channel_credentials(Path(self.target.ca_file).read_bytes())
        return grpc.secure_channel(self.target.grpc, credentials, options)

    def hang_up(self, link: grpc.Channel) -> None:
        link.close()

    def ask(self, link: grpc.Channel, request: tuple[str, bytes], token: str = "") -> str:
        method, body = request
        try:
            reply = link.unary_unary(f"/keymill.v1.KeymillService/{method}")(
                body, TIMEOUT_SECONDS, [("authorization", f"Bearer {token or self.target.token}")], wait_for_ready=True)
        except grpc.RpcError as error:
            is_busy = error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            return REFUSAL if is_busy else f"{error.code().name}: {error.details()}"
        return _outcome_of(pb.BatchResponse.FromString(reply).results) if method == "Batch" else SUCCESS

    def misbehave(self, link: grpc.Channel, turn: int, ended: threading.Event) -> None:
        if turn % 2:
            self.ask(link, self.requests[0], WRONG_TOKEN)
            ended.wait(STALL_SECONDS)
            return
        # A batch's message is also one of a stream, whose results nobody reads.
        messages = [self.requests[1 + turn // 2 % 2][1]] * 3
        unread = link.stream_stream("/keymill.v1.KeymillService/Stream")(
            iter(messages), metadata=[("authorization", f"Bearer {self.target.token}")])
        ended.wait(STALL_SECONDS)
        unread.cancel()


def _fronts(target: Target) -> dict:
    key = unique("large")
    creating = pb.CreateKeyRequest(key=key, type="aes256-gcm96").SerializeToString()
    fronts = {"grpc": _Grpc(target, key)}
    with fronts["grpc"].connect() as link:
        outcome = fronts["grpc"].ask(link, ("CreateKey", creating))
    assert outcome == SUCCESS, outcome
    return {**fronts, "nng": _Nng(target, key), "transit": _Transit(target, key), "kmip": _Kmip(target, key)}


def _outcomes(front, number: int, delay: float, ended: threading.Event, links: dict) -> Iterator[str]:
    """Each turn has a new connection, which is in `links` meanwhile."""
    ended.wait(delay)
    for turn in itertools.count(number // 2):
        outcome = None
        try:
            with front.connect() as link:
                links[front, number] = link
                if ended.is_set():
                    return
                if number % 2:
                    front.misbehave(link, turn, ended)
                else:
                    outcome = front.ask(link, front.requests[turn % len(front.requests)])
        except (OSError, EOFError, ValueError) as error:  # gRPC raises the last on a closed channel.
            outcome = repr(error)
        if ended.is_set():
            return
        if outcome:
            yield outcome
        if outcome != SUCCESS:
            ended.wait(BACKOFF_SECONDS)


def _counted(outcomes: list[str]) -> Counts:
    counts = Counter(outcomes)
    return Counts(counts.pop(SUCCESS, 0), counts.pop(REFUSAL, 0), counts.pop(DROPPED, 0), counts)


def send_large_payloads(target: Target, seconds: float, connections: int = 64) -> dict[str, Counts]:
    """With that many connections to each of "nng", "grpc", "transit" and "kmip". Then it hangs up, and
    does not count the requests that were under way."""
    fronts, ended, links = _fronts(target), threading.Event(), {}
    # A few connections get their requests through, and so fill the queues; many fill the ports. So their number doubles
    # at even intervals, until all are there after two thirds of the time.
    delays = [seconds * 2 / 3 * math.log(number + 1, connections + 1) for number in range(connections)]
    with ThreadPoolExecutor(len(fronts) * connections) as pool:
        running = [(name, pool.submit(list, _outcomes(front, number, delays[number], ended, links)))
                   for number in range(connections) for name, front in fronts.items()]
        try:
            time.sleep(seconds)
        finally:
            ended.set()
            for (front, _), link in links.copy().items():
                front.hang_up(link)
    return {name: _counted([outcome for of, each in running if of == name for outcome in each.result()])
            for name in fronts}


def send_each_alone(target: Target) -> dict[str, Counts]:
    """The same requests, one at a time. A coordinator that has no other work must serve them all."""
    counts = {}
    for name, front in _fronts(target).items():
        with front.connect() as link:
            counts[name] = _counted([front.ask(link, request) for request in front.requests])
    return counts


def overload_and_recover(target: Target, seconds: float, connections: int, check: Callable[[], None]) -> None:
    """Repeats the load until every front has both served and refused, and then expects the coordinator to recover.

    `check` runs after each round and at the end.
    """
    served, refused = set(), set()

    def every_front_has_served_and_refused() -> bool:
        counts = send_large_payloads(target, seconds, connections)
        print(counts)
        check()
        assert not any(each.others for each in counts.values()), counts
        served.update(front for front, each in counts.items() if each.successes)
        refused.update(front for front, each in counts.items() if each.refusals)
        return served == refused == set(counts)
    wait_until(every_front_has_served_and_refused, "successes and refusals on every front", 12 * seconds)

    # The coordinator may still be working on requests whose clients have gone.
    all_served = {name: Counts(successes=count) for name, count in dict(nng=3, grpc=3, transit=6, kmip=3).items()}
    wait_until(lambda: send_each_alone(target) == all_served,
               "the largest requests to be served again", 120)
    check()
