"""Under a low limit on descriptors, idle connections keep out neither workers, the database, probes nor clients."""

import contextlib
import os
import re
import resource
import selectors
import socket
import threading
from pathlib import Path
from typing import Iterator

import grpc
import pytest

from harness import BIN, clean_env, free_port, run, wait_until
from harness.health import expect_state, http_get
from harness.issuer import Issuer, new_key
from harness.nng import REQ_GREETING, RawClient, port_of
from harness.rpc import pb
from harness.tls_node import tls_node
from harness.transit import Transit
from harness.web_page import WebPage
from harness.worker_port import allow_many_descriptors, client_hello

LIMIT = 256


def limited(soft: int, hard: int) -> list[str]:
    return ["prlimit", f"--nofile={soft}:{hard}"]


def connect(where: int | Path, greeting: bytes = b"") -> socket.socket:
    link = socket.socket(socket.AF_UNIX if isinstance(where, Path) else socket.AF_INET)
    link.settimeout(60)
    link.connect(str(where) if isinstance(where, Path) else ("127.0.0.1", where))
    with contextlib.suppress(ConnectionError):
        link.sendall(greeting)
    return link


@contextlib.contextmanager
def idle_strangers(targets: list[tuple[int | Path, bytes]], each: int = 100, pause: float = 0.5) -> Iterator[None]:
    """Holds that many connections to each target, and after each pause opens anew those that were dropped."""
    allow_many_descriptors()
    selector, over = selectors.DefaultSelector(), threading.Event()
    for target in targets * each:
        selector.register(connect(*target), selectors.EVENT_READ, target)

    def reopen() -> None:
        while not over.wait(pause):
            for key, _ in selector.select(0):
                with contextlib.suppress(ConnectionError):
                    if key.fileobj.recv(4096):
                        continue
                selector.unregister(key.fileobj)
                key.fileobj.close()
                selector.register(connect(*key.data), selectors.EVENT_READ, key.data)
    thread = threading.Thread(target=reopen)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        for key in list(selector.get_map().values()):
            key.fileobj.close()
        selector.close()


@pytest.fixture(scope="module")
def tight(make_module_cluster):
    cluster = make_module_cluster("--coordinator-arg=--front-threads=3")
    cluster.kill("coordinator-1")
    cluster.run(*limited(64, LIMIT), BIN / "kmsctl", "dev", "up", "--dir", cluster.dir, *cluster.options)
    return cluster


def test_the_soft_limit_is_raised_and_the_shares_are_logged(tight):
    limits = Path(f"/proc/{tight.pid('coordinator-1')}/limits").read_text().splitlines()
    assert [line.split()[3:5] for line in limits if "open files" in line] == [[str(LIMIT)] * 2]
    wait_until(lambda: tight.log("coordinator-1").count(f'"limit":"{LIMIT}"') >= 5, "a line for each port")
    shares = dict(re.findall(r'"port":"(\w+)","connections":"(\d+)"', tight.log("coordinator-1")))
    assert len(shares) == 5 and set(shares.values()) == {"25"}


def test_idle_connections_on_every_port_stop_nothing(tight):
    workers = tight.dir / "run" / "coordinator-1.sock"
    targets = [(port_of(tight, front), b"") for front in ("nng", "grpc", "vault", "metrics")]
    targets += [(port_of(tight, "nng"), REQ_GREETING), (workers, b""), (workers, REQ_GREETING)]
    frame = pb.RequestFrame(protocol=1, token=tight.token, calls=[pb.Call(id=1, hash=pb.HashRequest())])
    with RawClient(port_of(tight, "nng")) as known:
        assert known.ask(frame.SerializeToString()).results[0].code == 0
        with idle_strangers(targets):
            tight.kill("worker-1")
            tight.psql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'keymill'")
            tight.up()
            key = tight.new_key()
            ciphertext = tight.kmsctl("encrypt", key, stdin=b"through")
            assert Transit(tight.env["VAULT_ADDR"], tight.token).call(
                "POST", f"decrypt/{key}", {"ciphertext": ciphertext.decode().strip()}).status == 200
            assert tight.grpc().Encrypt(key=key).key_version == 1
            expect_state(tight, "ready")
            assert known.ask(frame.SerializeToString()).results[0].code == 0
    assert "Too many open files" not in tight.log("coordinator-1")


def test_logins_that_wait_for_issuers_leave_descriptors_for_the_rest(tight):
    strangers = [(port_of(tight, front), b"") for front in ("nng", "vault", "metrics")]
    strangers.append((tight.dir / "run" / "coordinator-1.sock", b""))
    with contextlib.ExitStack() as stack:
        client, issuers, requests = tight.grpc(""), [Issuer() for _ in range(5)], []
        for issuer in issuers:
            stack.callback(issuer.stop)
            issuer.trust(tight)
            page = WebPage(client, issuer.name)
            page.come_back(issuer.authorize(page.begin()))
            requests += [pb.LoginWithCodeRequest(**page.grant)] * 8
            issuer.answering.clear()

        stack.enter_context(idle_strangers(strangers, each=40))
        calls = [client.stub.LoginWithCode.future(request, timeout=60) for request in requests]
        wait_until(lambda: sum(call.done() for call in calls) + sum(len(issuer.posted) for issuer in issuers) >= 40,
                   "each login to wait or to end")
        assert {call.code() for call in calls if call.done()} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
        assert [len(issuer.posted) for issuer in issuers].count(1) == 4
        assert http_get(tight.front("metrics", 1), "/readyz")[0] == 200


def connections_to(port: int) -> set[str]:
    """The local addresses of the open TCP connections to that port."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {local for _, local, remote, state, *_ in rows if remote.endswith(f":{port:04X}") and state == "01"}


def test_fetches_of_issuers_keys_keep_to_their_descriptors_and_all_get_a_turn(tight, request):
    issuer, admin, anyone = Issuer(), tight.grpc(), tight.grpc("")
    request.addfinalizer(issuer.stop)
    issuer.server.socket.listen(128)
    names = [f"{issuer.name}-{number}" for number in range(8)]
    for name in names:
        admin.PutIssuer(issuer=pb.Issuer(name=name, url=issuer.url))
        admin.PutRole(role=pb.Role(name=name, policies=["admin"], issuer=name,
                                   claims=[pb.Claim(name="sub", patterns=["alice"])]))
    issuer.keys["second"] = new_key()
    issuer.answering.clear()

    # Each write has a principal of its own, and so its own turns.
    writers = [tight.grpc(admin.CreateToken(policies=["admin"]).secret) for _ in range(4)]
    logins = [anyone.stub.Login.future(pb.LoginRequest(role=name, jwt=issuer.token("second")), timeout=60)
              for name in names]
    writes = [api.stub.PutIssuer.future(pb.PutIssuerRequest(issuer=pb.Issuer(name=f"new-{number}", url=issuer.url)),
                                        metadata=api.metadata, timeout=60) for number, api in enumerate(writers)]
    assert {call.code() for call in logins} == {grpc.StatusCode.UNAUTHENTICATED}
    # Two are the refresher's, and one is a write's. What one reading finds may include a connection's successor.
    assert len(connections_to(issuer.server.server_port) & connections_to(issuer.server.server_port)) <= 3

    issuer.answering.set()
    assert all(call.code() == grpc.StatusCode.OK for call in writes)
    wait_until(lambda: all(each.key_count == 2 or each.fault for each in admin.ListIssuers().statuses
                           if each.name in names), "each fetch to end")


def test_unfinished_tls_handshakes_stop_neither_workers_nor_a_certificate_reload(cluster):
    metrics = free_port()
    with tls_node(cluster, "--metrics-listen", f"127.0.0.1:{metrics}", launcher=limited(LIMIT, LIMIT)) as node:
        targets = [(port, greeting) for port in node.ports.values() for greeting in (b"", client_hello())]
        # Each ClientHello costs the coordinator a signature, and this is no test of its speed.
        with idle_strangers([*targets, (metrics, b"")], each=50, pause=10):
            node.worker.stop()
            os.utime(node.dir / "coordinator.crt")
            node.start_worker()
            wait_until(lambda: node.coordinator.log().count('"worker joined"') == 2, "the new worker")
            wait_until(lambda: node.run("key", "list", status=None).returncode == 0, "a client to get through")
            assert http_get(f"127.0.0.1:{metrics}", "/readyz")[0] == 200
        node.coordinator.wait_ready(lambda: "reloaded the TLS files" in node.coordinator.log())
        assert "do not load" not in node.coordinator.log()


def test_with_no_descriptor_left_the_probe_still_answers_and_says_so(make_cluster):
    cluster = make_cluster("--coordinator-arg=--front-threads=2")
    pid, address = cluster.pid("coordinator-1"), cluster.front("metrics", 1)
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    # All that it opens as it starts has a lower number than this, and strangers take what is left.
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (48, before[1]))
    with idle_strangers([(port_of(cluster, "nng"), REQ_GREETING)]):
        wait_until(lambda: "no file descriptor left" in http_get(address, "/readyz")[1], "the cause")
        assert http_get(address, "/livez")[0] == 200
    resource.prlimit(pid, resource.RLIMIT_NOFILE, before)
    expect_state(cluster, "ready")


def test_a_limit_too_low_to_work_with_is_refused(short_tmp):
    env = {**clean_env(), "KEYMILL_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/none"}
    done = run(*limited(64, 64), BIN / "keymill-coordinator", "--worker-listen", f"ipc://{short_tmp}/workers.sock",
               env=env, status=1)
    assert b"64 file descriptors is too low" in done.stderr
