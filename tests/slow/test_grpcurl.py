"""grpcurl, with no .proto file, in plaintext and over TLS."""

import json

import grpc
import pytest

from harness import free_port, run
from harness.docs import run_example
from harness.rpc import Client, refused

SERVICE = "keymill.v1.KeymillService"


@pytest.fixture(scope="module")
def own(make_module_cluster):
    cluster = make_module_cluster()
    cluster.kmsctl("key", "create", "orders")
    return cluster


def grpcurl(cluster, *target, data=None, status=0):
    options = ["-H", f"authorization: Bearer {cluster.token}", *(["-d", data] if data else [])]
    done = run("grpcurl", "-plaintext", *options, cluster.address("KEYMILL_GRPC_ADDR"), *target, status=status)
    return (done.stdout + done.stderr).decode()


def test_the_example_in_the_docs(own, tmp_path):
    assert run_example("api.md", "grpcurl", tmp_path, own.env) == "hello\n"


def test_it_lists_and_describes_the_services(own):
    assert {SERVICE, "grpc.health.v1.Health"} < set(grpcurl(own, "list").split())
    assert f"{SERVICE}.Stream" in grpcurl(own, "list", SERVICE).split()
    assert "// At most 4 MiB." in grpcurl(own, "describe", "keymill.v1.EncryptRequest")
    assert "service ServerReflection" in grpcurl(own, "describe")


def test_it_streams_and_shows_errors(own):
    requests = "".join(json.dumps({"calls": [{"id": number, "encrypt": {"key": "orders"}}]}) for number in (1, 2, 3))
    assert grpcurl(own, f"{SERVICE}/Stream", data=requests).count('"ciphertext"') == 3
    assert "no key named 'other'" in grpcurl(own, f"{SERVICE}/Encrypt", data='{"key": "other"}', status=64 + 5)
    assert json.loads(grpcurl(own, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}


def test_tls_and_a_login_with_the_clients_certificate(own, spawn, short_tmp):
    pki, port = short_tmp / "pki", free_port()
    own.kmsctl("pki", "init", "--dir", pki)
    own.kmsctl("pki", "issue", "coordinator", "server", "--dir", pki, "--ip", "127.0.0.1")
    own.kmsctl("pki", "issue", "client", "app", "--dir", pki, "--spiffe", "spiffe://example.org/app")
    own.kmsctl("role", "write", "app", "--policy", "admin", "--certificate-name", "spiffe://example.org/app")
    workers = f"ipc://{short_tmp}/workers.sock"
    coordinator = spawn("keymill-coordinator", "--grpc-listen", f"127.0.0.1:{port}", "--worker-listen", workers,
                        "--tls-cert", pki / "server.crt", "--tls-key", pki / "server.key",
                        "--client-ca", pki / "client-ca.crt", env=own.env)
    spawn("keymill-worker", "--coordinator", workers, "--root-key", own.dir / "root.key")
    address, authority = f"127.0.0.1:{port}", pki / "coordinator-ca.crt"
    coordinator.wait_ready(lambda: b'"SERVING"' in run("grpcurl", "-cacert", authority, address,
                                                       "grpc.health.v1.Health/Check", status=None).stdout)

    def client(token="", *identity):
        files = [path.read_bytes() for path in (authority, *identity)]
        return Client(address, token, credentials=grpc.ssl_channel_credentials(*files))
    with refused("UNAUTHENTICATED"):
        client().Login(role="app")
    app = client(client("", pki / "app.key", pki / "app.crt").Login(role="app").secret)
    plaintext = bytes(3 << 20)
    sealed = app.Encrypt(key="orders", plaintext=plaintext).ciphertext
    assert app.Decrypt(key="orders", ciphertext=sealed).plaintext == plaintext
    with refused("UNAVAILABLE"):
        Client(address, own.token).Encrypt(key="orders")
