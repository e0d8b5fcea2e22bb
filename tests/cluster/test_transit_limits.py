"""Clients that are idle, slow, deaf or too large: each is refused or timed out, and the others are served."""

import contextlib
import http.client
import json
import os
import resource
import select
import signal
import socket

import pytest

from harness import alive, resident_bytes, wait_until
from harness.curl import SERVICE_PATH
from harness.processes import memory_bound
from harness.transit import Transit

MIB = 1 << 20


@pytest.fixture(scope="module")
def own(make_module_cluster):
    return make_module_cluster("--coordinator-arg=--vault-io-timeout=3s", "--coordinator-arg=--vault-mount=transit,kms")


@pytest.fixture
def transit(own):
    """Afterwards the same coordinator must still serve, and have let go of the test's connections."""
    client, pid = Transit(own.env["VAULT_ADDR"], own.token), own.pid("coordinator-1")
    before = descriptors(own)
    yield client
    assert client.decrypt("probe", client.encrypt("probe", b"alive")) == b"alive" and own.pid("coordinator-1") == pid
    wait_until(lambda: descriptors(own) < before + 20, "connections to close")


@pytest.fixture
def connect(transit):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(socket.create_connection(transit.endpoint, timeout=60))


def descriptors(cluster):
    return len(os.listdir(f"/proc/{cluster.pid('coordinator-1')}/fd"))


def memory(cluster):
    return resident_bytes(cluster.pid("coordinator-1"))


def request(transit, path, body=b"", length=None):
    return (f"POST /v1/transit/{path} HTTP/1.1\r\nX-Vault-Token: {transit.token}\r\n"
            f"Content-Length: {length or len(body)}\r\n\r\n").encode() + body


def has_event(link, event):
    poll = select.poll()
    poll.register(link, event)
    return bool(poll.poll(0))


def was_dropped(link):
    return has_event(link, select.POLLRDHUP)


def test_ten_thousand_idle_connections(own, transit, connect):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert hard >= 20000, "this test needs a higher limit on open files (ulimit -Hn)"
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    before, links = memory(own), []
    for _ in range(10000):
        links.append(connect())
        links[-1].sendall(b"HEAD /v1/sys/health HTTP/1.1\r\n\r\n")
        if len(links) % 500 == 0:  # Stays within the listener's backlog.
            assert links[-1].recv(1000).startswith(b"HTTP/1.1 200")
    assert descriptors(own) > 10000 and memory(own) - before < memory_bound(100)
    assert transit.post("random") and not was_dropped(links[0])


def test_a_client_that_sends_slowly_is_dropped(transit, connect):
    slow_head, slow_body = connect(), connect()
    slow_head.sendall(b"GET /v1/sys/health HTTP/1.1\r\nX-Slow: ")
    slow_body.sendall(request(transit, "random", length=100000))

    def drip():
        assert transit.post("random")
        for link in (slow_head, slow_body):
            with contextlib.suppress(OSError):
                link.send(b" ")
        return was_dropped(slow_head) and was_dropped(slow_body)
    wait_until(drip, "both to be dropped", timeout=30)


def test_a_client_that_never_reads_is_dropped(own, transit, connect):
    before, deaf = memory(own), connect()
    deaf.setblocking(False)
    assert deaf.send(request(transit, "random/131072") * 10000) > 50000  # Asks for 1.7 GB.
    wait_until(lambda: has_event(deaf, select.POLLIN), "its first reply to arrive")

    def dropped():
        assert transit.post("random") and memory(own) - before < memory_bound(50)
        try:
            deaf.send(b"\r\n")
        except BlockingIOError:
            return False
        except ConnectionError:
            return True
    wait_until(dropped, "it to be dropped", timeout=30)


def test_unfinished_large_bodies_take_bounded_memory(own, transit, connect):
    before, links = memory(own), [connect() for _ in range(24)]
    for link in links:  # 720 MiB in all.
        with contextlib.suppress(OSError):
            link.sendall(request(transit, "random", bytes(30 * MIB), length=31 * MIB))
        assert memory(own) - before < memory_bound(450) and transit.post("hash", input="A" * 100000)


def json_call(method: str, body: bytes) -> bytes:
    return (f"POST {SERVICE_PATH}{method} HTTP/1.1\r\nContent-Type: application/json\r\nAuthorization: Bearer none\r\n"
            f"Content-Length: {len(body)}\r\n\r\n").encode() + body


# Each is answered without a valid token, and with more than the sockets hold.
STRANGERS_REQUESTS = {
    "console": b"GET /ui/console.js HTTP/1.1\r\n\r\n" * 2,
    "key sets": b"GET /jwks/default/published HTTP/1.1\r\n\r\n" * 1000,
    "GetJwks": json_call("GetJwks", b'{"key": "published"}') * 300,
    "malformed calls": json_call("Batch", json.dumps({"calls": [{}] * 3000}).encode()),
}


@pytest.fixture(scope="module")
def small(make_module_cluster):
    """The largest body nearly fills its HTTP port."""
    cluster = make_module_cluster("--coordinator-arg=--memory-limit=256MiB", "--coordinator-arg=--front-threads=2",
                                  "--coordinator-arg=--vault-io-timeout=5m")
    cluster.grpc().CreateKey(key="published", type="rsa-2048")
    cluster.grpc().UpdateKey(key="published", published=True)
    return cluster


@pytest.mark.parametrize("kind", STRANGERS_REQUESTS)
def test_strangers_that_read_no_replies_do_not_push_out_an_upload(small, kind):
    client = Transit(small.env["VAULT_ADDR"], small.token)
    # An upload that is pushed out gets 503. This one has no route, so its answer does not depend on whether there is
    # also room to parse it, which a sanitizer's own memory would take.
    upload = request(client, "nowhere", b"{}".ljust(32 * MIB))
    with contextlib.ExitStack() as stack:
        uploader, strangers = stack.enter_context(socket.create_connection(client.endpoint, timeout=60)), []
        uploader.sendall(upload[:-1])

        def add_strangers_until_a_client_gives_way() -> bool:
            for _ in range(min(25, 500 - len(strangers))):
                link = stack.enter_context(socket.socket())
                # Small segments keep the server's socket buffer small too.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
                link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
                link.settimeout(60)
                link.connect(client.endpoint)
                link.sendall(STRANGERS_REQUESTS[kind])
                strangers.append(link)
            try:
                for link in strangers:
                    link.sendall(b"\n")  # Only sending shows that the server has closed behind unread bytes.
            except ConnectionError:
                return True
            return has_event(uploader, select.POLLIN)

        wait_until(add_strangers_until_a_client_gives_way, "the server to drop a client")
        uploader.sendall(upload[-1:])
        assert uploader.recv(12) == b"HTTP/1.1 404"


def test_oversized_requests_are_refused_before_they_end(transit, connect):
    for text, status in ((request(transit, "random", length=32 * MIB + 1), b"413"),
                         (b"GET / HTTP/1.1\r\nX: " + b"x" * 40000, b"431"),
                         (b"GET / HTTP/1.1\r\n" + b"X: y\r\n" * 101, b"431"), (b"\0junk", b"400")):
        link = connect()
        link.sendall(text)
        head, body = link.makefile("rb").read().split(b"\r\n\r\n")
        assert head.split()[1] == status and json.loads(body)["errors"]


def test_deep_or_wide_json_is_refused(transit):
    for body, words in ((b'{"a":' + b"[" * MIB, "deeper"), (b'{"a":[' + b"0," * MIB + b"0]}", "values")):
        reply = transit.call("POST", "random", body)
        assert reply.status == 400 and words in reply.json["errors"][0]


def test_clients_that_leave_in_mid_request_do_no_harm(transit, connect):
    signer = transit.new_key("ecdsa-p384")
    batch = json.dumps({"batch_input": [{"input": ""}] * 3000}).encode()
    for i in range(40):
        for text in (request(transit, f"encrypt/new-{i}", b'{"plaintext":""}'), request(transit, "nowhere"),
                     request(transit, f"sign/{signer}", batch)):
            with connect() as link:
                link.sendall(text)
    wait_until(lambda: transit.call("POST", f"sign/{signer}").status == 200, "the abandoned work to clear")


def test_pipelining_chunks_and_continue(transit, connect):
    link = connect()
    replies = link.makefile("rb")
    link.sendall(request(transit, "random/1") + request(transit, "random/2").replace(
        b"Content-Length: 0", b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\nConnection: close"))
    lines = []
    while not lines or not lines[-1].startswith(b"HTTP/1.1 100"):
        lines.append(replies.readline())
        assert lines[-1]
    link.sendall(b'4\r\n{"fo\r\nc\r\nrmat":"hex"}\r\n0\r\n\r\n')
    results = [json.loads(line)["data"]["random_bytes"] for line in lines + replies.readlines() if line[:1] == b"{"]
    assert results[0].endswith("==") and len(bytes.fromhex(results[1])) == 2


def test_a_drain_waits_for_a_reply_that_is_being_read(make_cluster):
    cluster = make_cluster()
    transit, pid = Transit(cluster.env["VAULT_ADDR"], cluster.token), cluster.pid("coordinator-1")
    batch = json.dumps({"batch_input": [{"plaintext": "A" * MIB}] * 16}).encode()  # More than the sockets hold.
    with socket.socket() as link, open(os.pidfd_open(pid)) as ended:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
        link.settimeout(60)
        link.connect(transit.endpoint)
        link.sendall(request(transit, f"encrypt/{transit.new_key()}", batch))
        reply = http.client.HTTPResponse(link)
        reply.begin()
        cluster.send_signal("coordinator-1", signal.SIGTERM)
        assert not select.select([ended], [], [], 2)[0]  # With nothing to wait for, it ends in a third of a second.
        assert len(json.loads(reply.read())["data"]["batch_results"]) == 16
        wait_until(lambda: not alive(pid), "the coordinator to end")


def test_every_mount_shows_the_same_keys(transit):
    assert sorted(transit.get("/sys/mounts")) == ["kms/", "transit/"]
    assert transit.decrypt("same", transit.post("/kms/encrypt/same", plaintext="YQ==")["ciphertext"]) == b"a"


def test_without_a_worker_it_is_sealed_and_says_to_retry(own, transit):
    own.kill("worker-1")
    wait_until(lambda: transit.call("GET", "/sys/health").status == 503, "the loss to show")
    assert transit.call("GET", "/sys/health?sealedcode=299").status == 299
    assert transit.call("GET", "/sys/seal-status").json["sealed"] is True
    assert transit.call("POST", "random").status == 503
    own.up()
