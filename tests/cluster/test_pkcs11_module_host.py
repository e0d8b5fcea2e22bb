"""The PKCS#11 module keeps to the standard's return codes, and leaves its host alone. The checks are in C."""

import os
import signal

import pytest

from harness import run
from harness.pkcs11 import FUNCTIONS, MODULE
from harness.pkcs11_values import check_signs
from harness.tls_node import tls_node

IDENTITY = "spiffe://example.org/module"


@pytest.fixture(scope="module")
def node(cluster):
    with tls_node(cluster) as started:
        started.pki.issue("client", "module", "--spiffe", IDENTITY)
        yield started


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster("--softhsm", "--coordinator-arg=--worker-timeout=60s")


@pytest.fixture
def over_tls(node, tenant) -> dict:
    """The settings of a module that looks a name up, uses TLS and logs in to a role."""
    tenant.kmsctl("role", "write", "module", "--policy", "admin", "--certificate-name", IDENTITY)
    files = {name.removeprefix("KEYMILL_"): path for name, path in node.pki.client_env("module").items()}
    return {"ADDR": f"tls+tcp://localhost:{node.ports['nng']}", "TOKEN": None, "ROLE": "module",
            "NAMESPACE": tenant.name, **files}


def symbols(which: str) -> set[str]:
    lines = run("nm", "--dynamic", which, MODULE).stdout.decode().splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


def test_it_exports_only_the_standards_functions():
    assert {"C_GetFunctionList"} <= symbols("--defined-only") <= set(FUNCTIONS)


def test_it_needs_no_nng_and_nothing_that_changes_the_process_or_prints():
    needed = run("readelf", "--dynamic", MODULE).stdout.decode()
    assert "libssl" in needed and "libnng" not in needed and "NODELETE" in needed
    imported = symbols("--undefined-only")
    assert "epoll_wait" in imported
    assert not imported & {"signal", "sigaction", "setrlimit", "umask", "setenv", "chdir", "shutdown", "SSL_shutdown",
                           "exit", "_exit", "stdout", "puts", "printf", "__printf_chk"}


@pytest.mark.parametrize("program", ["sessions", "operations", "templates"])
def test_return_codes(tenant, program):
    tenant.run_host(program, pin=tenant.token, TOKEN=None, PKCS11_MAKES_IV="true")


def test_it_survives_fork_and_dlclose_with_a_pin(tenant):
    tenant.new_pair("web")
    tenant.run_host("guest", "web", pin=tenant.token, TOKEN=None)


def test_it_survives_fork_and_dlclose_with_a_token_file(tenant, tmp_path):
    tenant.new_pair("web")
    (tmp_path / "token").write_text(tenant.token)
    tenant.run_host("guest", "web", TOKEN=None, TOKEN_FILE=tmp_path / "token")


def test_it_survives_fork_and_dlclose_over_tls(tenant, over_tls):
    tenant.new_pair("web")
    tenant.run_host("guest", "web", **over_tls)


def test_the_hosts_choice_of_providers_does_not_reach_its_tls_or_its_hashing(tenant, over_tls, tmp_path, monkeypatch):
    public_key, config = tenant.new_pair("web"), tmp_path / "openssl.cnf"
    config.write_text("openssl_conf = a\n[a]\nproviders = b\n[b]\nnull = c\n[c]\nactivate = 1\n")
    monkeypatch.setenv("OPENSSL_CONF", str(config))
    run("openssl", "dgst", "-sha256", status=1)
    session = tenant.open(**over_tls)
    check_signs(session, session.one("PRIVATE_KEY", "web"), public_key)


@pytest.mark.parametrize("last_handler", ["wait", "finalize"])
def test_its_host_may_exit_while_threads_sign(tenant, over_tls, last_handler):
    tenant.new_pair("web")
    tenant.run_host("exit", "web", last_handler)
    tenant.run_host("exit", "web", last_handler, **over_tls)


def test_it_outlasts_a_lack_of_memory_descriptors_and_threads(tenant):
    tenant.new_pair("web")
    tenant.run_host("exhaustion", "web", pin=tenant.token, TOKEN=None)


def test_threads_do_not_wait_for_each_other(cluster, tenant):
    tenant.new_pair("web")
    tenant.new_pair("on-hsm", backend="pkcs11")
    worker, = (each["pid"] for each in cluster.status()["workers"] if each["backend"] == "pkcs11")
    try:
        tenant.run_host("threads", "web", "on-hsm", worker, pin=tenant.token, TOKEN=None, TIMEOUT="60s")
    finally:
        os.kill(worker, signal.SIGCONT)
