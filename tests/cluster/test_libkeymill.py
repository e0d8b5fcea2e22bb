"""libkeymill against a real cluster. Its frames, retries and failover have unit tests with mock coordinators."""

import concurrent.futures
import os

import pytest

from harness import BIN, REPO, TEST_BIN, free_port, run, unique
from harness.proxy import proxy
from harness.tls_node import tls_node

LIBRARY = BIN.parent / "lib" / "libkeymill.so.1"
IDENTITY = "spiffe://example.org/library"


@pytest.fixture(scope="module")
def node(make_module_cluster):
    cluster = make_module_cluster()
    with tls_node(cluster, "--listen", f"ipc://{cluster.scratch}/client.sock") as started:
        started.pki.issue("client", "library", "--spiffe", IDENTITY)
        started.run("role", "write", "library", "--policy", "admin", "--certificate-name", IDENTITY)
        yield started


@pytest.fixture
def with_every_thread(node) -> dict[str, str]:
    """The variables of a client that looks a name up, uses TLS and logs in."""
    return {"KEYMILL_ADDR": f"tls+tcp://localhost:{node.ports['nng']}", "KEYMILL_TOKEN": "", "KEYMILL_ROLE": "library",
            **node.pki.client_env("library")}


def test_the_public_functions_work(node):
    node.cluster.run(TEST_BIN / "programs_public_api", unique())


def test_a_client_passes_over_a_dead_address_and_names_it_when_it_is_the_only_one(node):
    dead = f"tcp://127.0.0.1:{free_port()}"
    node.cluster.kmsctl("key", "list", KEYMILL_ADDR=f"{dead},{node.cluster.address()}")
    assert f"no coordinator is reachable: cannot connect to {dead}" in node.cluster.kmsctl_fails(
        "key", "list", KEYMILL_ADDR=dead)


def test_the_shared_library_exports_its_header_and_nothing_else():
    headers = (REPO / "client/include/keymill.h").read_text() + (REPO / "common/include/keymill/types.h").read_text()
    declared = {line.split("(")[0].split()[-1].lstrip("*") for line in headers.splitlines()
                if line.startswith("KM_PUBLIC")}
    symbols = run("nm", "--dynamic", "--defined-only", LIBRARY).stdout.decode()
    assert {line.split()[2].split("@")[0] for line in symbols.splitlines()} == declared | {"KEYMILL_1"}


def test_the_shared_library_needs_no_nng_and_nothing_that_changes_the_process():
    needed = run("readelf", "--dynamic", LIBRARY).stdout.decode()
    assert "libssl" in needed and "libnng" not in needed
    symbols = run("nm", "--dynamic", "--undefined-only", LIBRARY).stdout.decode()
    imported = {line.split()[-1].split("@")[0] for line in symbols.splitlines()}
    assert "epoll_wait" in imported
    assert not imported & {"signal", "sigaction", "mallopt", "setrlimit", "prctl", "umask", "setenv", "chdir",
                           "shutdown", "SSL_shutdown", "SSL_set_fd", "exit", "_exit"}


@pytest.mark.parametrize("transport", ["tcp", "tls", "ipc"])
def test_it_leaves_its_host_alone(node, transport):
    address = {"tcp": node.cluster.address(), "tls": node.url, "ipc": f"ipc://{node.cluster.scratch}/client.sock"}
    node.cluster.run(TEST_BIN / "programs_library_host", KEYMILL_ADDR=address[transport], **node.pki.client_env())


def test_it_survives_fork(node, with_every_thread):
    node.cluster.run(TEST_BIN / "programs_library_fork", node.cluster.new_key(), timeout=280, **with_every_thread)


def test_its_host_may_exit_in_the_middle_of_calls(node, with_every_thread):
    for _ in range(3):
        node.cluster.run(TEST_BIN / "programs_library_exit", **with_every_thread)


def test_it_outlasts_a_lack_of_memory_descriptors_and_threads(node, with_every_thread):
    key = node.cluster.new_key()
    node.run("key", "create", f"{key}-ec", "--type", "ecdsa-p256")
    node.cluster.run(TEST_BIN / "programs_library_exhaustion", key, timeout=280, **with_every_thread)


def test_a_coordinator_whose_handshake_is_slow_is_not_unreachable(node):
    with proxy(node.url, delay_seconds=3) as slow:
        node.run("key", "list", "--addr", f"tls+tcp://127.0.0.1:{free_port()},{slow}")


def test_kmsctl_over_tls_works_every_time(node):
    """KEYMILL_TEST_RUNS sets how many times. The second address is often still in its handshake as kmsctl ends."""
    key, runs = node.cluster.new_key(), int(os.environ.get("KEYMILL_TEST_RUNS", 24))
    with tls_node(node.cluster) as other:
        both_authorities = other.dir / "both.crt"
        both_authorities.write_bytes(node.pki.ca_file.read_bytes() + other.pki.ca_file.read_bytes())

        def encrypt(_: int) -> str:
            done = node.run("encrypt", key, "--addr", f"{node.url},{other.url}", "--ca-file", both_authorities,
                            status=None)
            worked = done.returncode == 0 and done.stdout.startswith(b"vault:v1:")
            return "" if worked else f"exit status {done.returncode}: {done.stderr.decode()}"

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            assert [failure for failure in pool.map(encrypt, range(runs)) if failure] == []
