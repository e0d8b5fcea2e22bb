"""The KMIP port's TLS, framing and limits, on coordinators of its own."""

import contextlib
import json
import os
import select
import signal
import socket
import ssl
import struct
import subprocess
import time
from typing import Iterator

import pytest

from harness import BIN, resident_bytes, run, wait_until
from harness.kmip import GRANTS, Endpoint, Https, Kmip, operation, payload_of, receive, symmetric_key
from harness.pki import Pki
from harness.processes import free_port, memory_bound, memory_of, threads_of
from harness.rpc import pb
from harness.tls_errors import isolating_tls_errors
from harness.tls_node import TlsNode, tls_node
from harness.ttlv import T, decode, encode

MAX_MESSAGE_BYTES = 8 << 20
QUERY = operation("Query", QueryFunction="QueryObjects")


@pytest.fixture(scope="module")
def own_cluster(make_module_cluster):
    cluster = make_module_cluster()
    admin = cluster.grpc()
    admin.PutPolicy(policy=pb.Policy(name="appliance", rules=[pb.Rule(operations=GRANTS, keys=["kmip.appliance.*"])]))
    binding = pb.KmipBinding(certificate_names=["appliance"], scope="appliance")
    admin.PutRole(role=pb.Role(name="appliance", policies=["appliance"], kmip=binding))
    return cluster


def issue(pki: Pki, address: str, name: str = "appliance", *options: object) -> Endpoint:
    pki.issue("client", name, "--dns", "appliance", "--replace", *options)
    return Endpoint(address, pki.ca_file, pki.dir / f"{name}.crt", pki.dir / f"{name}.key")


@contextlib.contextmanager
def kmip_node(cluster, *options: object) -> Iterator[tuple[TlsNode, Endpoint]]:
    address = f"127.0.0.1:{free_port()}"
    with tls_node(cluster, "--kmip-listen", address, *options) as node:
        yield node, issue(node.pki, address)


@pytest.fixture(scope="module")
def patient(own_cluster):
    """It times nobody out, and has several front threads."""
    with kmip_node(own_cluster, "--kmip-tls-min-version", "1.2", "--kmip-io-timeout", "1h",
                   "--front-threads", "3") as started:
        yield started


@pytest.fixture
def client(patient) -> Iterator[Kmip]:
    with Kmip(patient[1]) as connected:
        yield connected


def query_on(link: ssl.SSLSocket) -> list[str]:
    link.sendall(encode(Kmip(None).message(QUERY)))
    return payload_of(decode(receive(link))["BatchItem"]).all("ObjectType")


def is_served(endpoint: Endpoint, context: ssl.SSLContext | None = None) -> bool:
    with contextlib.suppress(OSError, EOFError), endpoint.connect(context) as link:
        return "SymmetricKey" in query_on(link)
    return False


def assert_closed(link: ssl.SSLSocket) -> None:
    """The server must close it. A timeout is no such error."""
    with pytest.raises((EOFError, ConnectionError, ssl.SSLError)):
        receive(link)


def tls_1_2(endpoint: Endpoint, ciphers: str = "DEFAULT") -> ssl.SSLContext:
    context = endpoint.context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(ciphers)
    return context


def header(length: int) -> bytes:
    return struct.pack(">II", 0x42007801, length)


@contextlib.contextmanager
def worker_stopped(node: TlsNode) -> Iterator[None]:
    node.worker.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: all(each["State"].startswith("T") for each in threads_of(node.worker.pid)), "the stop")
        yield
    finally:
        node.worker.send_signal(signal.SIGCONT)


# ---- TLS

def test_a_client_needs_a_certificate_from_the_authority(patient, tmp_path):
    node, endpoint = patient
    assert is_served(endpoint)
    for files in [None, node.dir / "worker", issue(Pki(tmp_path, "--dns", "other"), "").cert.with_suffix("")]:
        context = ssl.create_default_context(cafile=endpoint.ca)
        if files:
            context.load_cert_chain(f"{files}.crt", f"{files}.key")
        assert not is_served(endpoint, context), files


def test_tls_1_2_is_allowed_on_this_port_alone_and_only_with_aead(patient):
    node, endpoint = patient
    assert is_served(endpoint, tls_1_2(endpoint))
    assert not is_served(endpoint, tls_1_2(endpoint, "ECDHE-ECDSA-AES256-SHA384:ECDHE-ECDSA-AES128-SHA"))
    vault = Endpoint(f"127.0.0.1:{node.ports['vault']}", endpoint.ca, endpoint.cert, endpoint.key)
    vault.connect().close()
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        vault.connect(tls_1_2(endpoint))


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_that_tries_to_resume_its_session_gets_a_full_handshake(patient, version):
    _, endpoint = patient
    context, session = endpoint.context(), None
    context.maximum_version = version
    context.set_alpn_protocols(["kmip"])
    for _ in range(3):
        with endpoint.connect(context, session=session) as link:
            assert "SymmetricKey" in query_on(link) and not link.session_reused
            session = link.session


def test_tls_1_2_cannot_be_renegotiated(patient):
    _, endpoint = patient
    command = ["openssl", "s_client", "-tls1_2", "-connect", endpoint.address, "-cert", endpoint.cert, "-key",
               endpoint.key, "-CAfile", endpoint.ca]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as program:
        os.write(program.stdin.fileno(), b"R\n")
        program.wait(60)
        assert b"no renegotiation" in program.stderr.read()


def test_an_idle_connection_ends_with_its_certificate(patient, client):
    node, endpoint = patient

    def connect_in_time() -> ssl.SSLSocket | None:
        with contextlib.suppress(OSError, EOFError):
            link = issue(node.pki, endpoint.address, "brief", "--valid-for", "2s").connect()
            return link if query_on(link) else None

    assert query_on(client.link)
    with wait_until(connect_in_time, "a connection before the certificate expires") as brief:
        assert_closed(brief)
    assert query_on(client.link)


@pytest.mark.parametrize("options, words", [
    ([], "needs TLS, even on loopback"),
    (["--kmip-tls-cert", "coordinator.crt", "--kmip-client-ca", "client-ca.crt"], "--kmip-tls-key"),
    (["--tls-cert", "coordinator.crt", "--tls-key", "coordinator.key"], "--kmip-client-ca or --client-ca"),
    (["--kmip-tls-min-version", "1.1"], "--kmip-tls-min-version is 1.2 or 1.3"),
    (["--tls-cert", "coordinator.crt", "--tls-key", "coordinator.key", "--worker-ca", "worker-ca.crt",
      "--kmip-client-ca", "worker-ca.crt"], "an authority of --kmip-client-ca, so any client could join as a worker"),
])
def test_unsafe_tls_options_are_refused_at_the_start(patient, short_tmp, options, words):
    node, _ = patient
    done = run(BIN / "keymill-coordinator", "--worker-listen", f"ipc://{short_tmp}/w", "--kmip-listen",
               f"127.0.0.1:{free_port()}", *options, cwd=node.dir, status=1,
               env={"KEYMILL_DATABASE_URL": node.cluster.env["KEYMILL_DATABASE_URL"]})
    assert words in done.stderr.decode().splitlines()[-1]


def test_the_port_can_have_its_own_certificates_and_has_only_tls_1_3_by_default(own_cluster, tmp_path):
    pki = Pki(tmp_path, "--ip", "127.0.0.1")
    with kmip_node(own_cluster, "--kmip-tls-cert", tmp_path / "coordinator.crt", "--kmip-tls-key",
                   tmp_path / "coordinator.key", "--kmip-client-ca", tmp_path / "client-ca.crt") as (_, usual):
        own = issue(pki, usual.address)
        assert is_served(own)
        assert not is_served(own, tls_1_2(own))
        assert not is_served(Endpoint(own.address, own.ca, usual.cert, usual.key))


# ---- Framing

def test_pipelined_messages_are_answered_in_order_however_they_are_cut(client):
    lengths = range(1, 41)
    stream = b"".join(encode(client.message(operation("RNGRetrieve", DataLength=length))) for length in lengths)
    for step in (len(stream), 1000, 7):
        for at in range(0, len(stream), step):
            client.link.sendall(stream[at:at + step])
        assert [len(payload_of(decode(receive(client.link))["BatchItem"])["Data"]) for _ in lengths] == list(lengths)


def test_a_message_of_the_largest_size_is_served(client):
    def padded(length: int) -> bytes:
        return encode(client.message(QUERY, ClientCorrelationValue="x" * length))
    request = padded(MAX_MESSAGE_BYTES - len(padded(0)))
    assert len(request) == MAX_MESSAGE_BYTES
    assert client.send(request)["BatchItem"]["ResultStatus"] == "Success"


@pytest.mark.parametrize("start, words", [
    (header(MAX_MESSAGE_BYTES), "over the limit of 8388608"), (header(0xFFFFFFFF), "over the limit"),
    (bytes(8), "not a RequestMessage"), (encode(T.ResponseMessage()), "not a RequestMessage"),
])
def test_a_message_that_cannot_be_framed_is_refused_at_its_header(client, start, words):
    result = client.send(start)["BatchItem"]
    assert result.tags() == ["ResultStatus", "ResultReason", "ResultMessage"]
    assert result["ResultReason"] == "InvalidMessage" and words in result["ResultMessage"]
    assert_closed(client.link)


def test_a_client_may_leave_in_the_middle_of_a_message_or_a_batch(patient, client):
    batch = encode(client.message(*[operation("RNGRetrieve", DataLength=8)] * 1000))
    for sent in (batch[:5], batch[:-1], batch, batch * 2):
        with patient[1].connect() as link:
            assert query_on(link)
            link.sendall(sent)
    assert query_on(client.link)


def test_clients_may_leave_while_they_wait_for_their_login(own_cluster, patient):
    node, usual = patient
    endpoint = issue(node.pki, usual.address, "new", "--dns", "new")  # Other names need another login.
    request = encode(Kmip(None).message(QUERY))
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(endpoint.connect()) for _ in range(12)]
        with subprocess.Popen(["psql", "-XAtq", own_cluster.env["KEYMILL_DATABASE_URL"]], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True) as holder:
            print("BEGIN; LOCK TABLE tokens IN SHARE MODE; SELECT 'held';", file=holder.stdin, flush=True)
            assert holder.stdout.readline() == "held\n"
            for link in links:
                link.sendall(request)
            for link in links[:6]:
                socket.socket.shutdown(link, socket.SHUT_WR)
                isolating_tls_errors(assert_closed, link)
        for link in links[6:]:
            assert decode(receive(link))["BatchItem"]["ResultStatus"] == "Success"


# ---- Time and memory

def test_slow_and_silent_clients_are_closed(own_cluster):
    with kmip_node(own_cluster, "--kmip-io-timeout", "200ms", "--kmip-idle-timeout", "1s") as (_, endpoint):
        def begin(start: bytes) -> ssl.SSLSocket:
            def try_once() -> ssl.SSLSocket | None:
                with contextlib.suppress(OSError):  # On a loaded machine the handshake can outlast the idle timeout.
                    link = endpoint.connect()
                    link.sendall(start)
                    return link
            return wait_until(try_once, "a connection")

        with begin(b"") as silent, begin(header(64) + bytes(8)) as truncated, begin(header(1 << 20)) as dripping:
            with pytest.raises(OSError):
                for _ in range(1200):
                    dripping.sendall(b"\0")
                    time.sleep(0.05)
            assert_closed(truncated)
            assert_closed(silent)


def test_unfinished_messages_of_many_connections_take_bounded_memory(patient, client):
    node, endpoint = patient
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(endpoint.connect()) for _ in range(60)]
        for link in links:
            with contextlib.suppress(OSError):
                link.sendall(header(MAX_MESSAGE_BYTES - 8) + bytes(5 << 20))
        assert query_on(client.link)
        assert resident_bytes(node.coordinator.pid, peak=True) < memory_bound(220)


def test_open_requests_of_many_connections_take_bounded_memory(own_cluster):
    length = {"tag": "DataLength", "type": "Integer", "value": 8}
    large = json.dumps({"tag": "RNGRetrieve", "value": [length], "padding": [0] * 190_000})  # 15 MiB once it is parsed.
    with kmip_node(own_cluster, "--worker-timeout", "1m", "--max-queue-wait", "1m") as (node, endpoint):
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(Https.to(endpoint)) for _ in range(24)]
            assert clients[0].ask("/kmip/2_1", {"tag": "RNGRetrieve", "value": [length]})[0] == 200
            with worker_stopped(node):
                for each in clients:
                    each.request("POST", "/kmip/2_1", large)
                wait_until(lambda: len(select.select([each.sock for each in clients], [], [], 0)[0]) >= 6, "refusals")
                assert is_served(endpoint)

            answers = [(reply.status, reply.read()) for reply in (each.getresponse() for each in clients)]
            refusals = [answer for answer in answers if answer[0] != 200]
            assert 6 <= len(refusals) <= 9 and set(refusals) == {
                (503, b"ServerLimitExceeded: the server holds too many large requests; try again shortly\n")}
            assert clients[0].ask("/kmip/2_1", large.encode())[0] == 200


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read the memory of a process that is not dumpable")
def test_key_bytes_do_not_stay_in_the_coordinator(patient, client):
    node, endpoint = patient
    key = client.create()
    material = client.get(key)
    # It is refused, because nng does not wipe what it sends to a worker.
    assert client.fails("Register", symmetric_key(material)).reason == "InvalidField"
    with Https.to(endpoint) as https:
        get = {"tag": "Get", "value": [{"tag": "UniqueIdentifier", "type": "TextString", "value": key}]}
        assert material.hex() in json.dumps(https.ask("/kmip/2_1", get))
        data = {"tag": "Data", "type": "ByteString", "value": material.hex()}
        assert https.ask("/kmip/2_1", {"tag": "Hash", "value": [data]})[0] == 422

        # Both connections are still open. A thread wipes a response only after it has sent it.
        def is_wiped() -> bool:
            memory = memory_of(node.coordinator.pid)
            assert b"kmip.appliance." in memory, "this search would not find a key"
            return material[16:] not in memory and material[16:].hex().encode() not in memory
        wait_until(is_wiped, "the key to be wiped")


def test_a_client_that_reads_nothing_is_not_read_from(patient, client):
    node, endpoint = patient
    requests = encode(client.message(operation("RNGRetrieve", DataLength=64 << 10))) * 1000
    before = resident_bytes(node.coordinator.pid)
    with endpoint.connect() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        assert query_on(link)
        link.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(100):
                link.sendall(requests)
        assert query_on(client.link)
        assert resident_bytes(node.coordinator.pid) - before < memory_bound(16)
        link.settimeout(60)
        assert len(payload_of(decode(receive(link))["BatchItem"])["Data"]) == 64 << 10


def test_a_full_port_replaces_its_idlest_connection_and_a_drain_answers_the_open_request(own_cluster):
    options = ["--kmip-max-connections", "2", "--worker-timeout", "1m"]
    with kmip_node(own_cluster, *options) as (node, endpoint), Kmip(endpoint) as client:
        with endpoint.connect() as oldest:
            assert query_on(oldest) and client.call("RNGRetrieve", DataLength=8)
            assert is_served(endpoint)
            assert_closed(oldest)

        with worker_stopped(node):
            # The second request is taken in the same turn of the loop in which the first is answered.
            client.exchange(b"".join(encode(client.message(each))
                                     for each in (QUERY, operation("RNGRetrieve", DataLength=8))))
            node.coordinator.terminate()
            wait_until(lambda: not is_served(endpoint), "the drain")
        assert len(payload_of(decode(receive(client.link))["BatchItem"])["Data"]) == 8
        assert_closed(client.link)
        assert node.coordinator.wait(60) == 0
