"""The recipes of docs/pkcs11.md, with the cluster behind TLS. The results are checked without the module."""

import re
import signal
import socket
import ssl
import zipfile

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from harness import clean_env, free_port, run, wait_until
from harness.certificates import Authority
from harness.docs import run_example
from harness.pkcs11 import MODULE
from harness.tls_node import tls_node


@pytest.fixture(scope="module")
def node(cluster):
    with tls_node(cluster) as started:
        yield started


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster()


@pytest.fixture
def env(node, tenant, short_tmp) -> dict[str, str]:
    """As in the page's first example. The namespace has a key that would hide all others from libp11."""
    tenant.new_pair("unknown-to-libp11", "ed25519")
    (short_tmp / "token").write_text(tenant.token)
    settings = tenant.env(ADDR=node.url, CA_FILE=node.pki.ca_file, TOKEN=None, TOKEN_FILE=short_tmp / "token")
    return {**settings, "PKCS11_MODULE_PATH": str(MODULE)}


@pytest.fixture
def follow(env, short_tmp):
    return lambda heading: run_example("pkcs11.md", heading, short_tmp, env)


def test_nginx_serves_with_a_certificate_from_the_authority(tenant, follow, short_tmp, spawn):
    follow("nginx")
    follow("An X.509 authority")
    tenant.api.RotateKey(key="web")

    port = free_port()
    temporary = "".join(f"{name}_temp_path temp;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (short_tmp / "nginx.conf").write_text(
        f"include nginx-engine.conf; daemon off; pid nginx.pid; events {{}} http {{ access_log off; {temporary}"
        f" server {{ listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.2 TLSv1.3; include nginx-tls.conf;"
        " return 200 $pid; } }")
    # As after an installation, nginx gets no path and finds the module through p11-kit. Its worker is not root.
    (short_tmp / "modules").mkdir()
    (short_tmp / "modules" / "keymill.module").write_text(f"module: {MODULE}\n")
    script = 'mount --bind modules /usr/share/p11-kit/modules && exec /usr/sbin/nginx -p "$PWD" -c nginx.conf -e stderr'
    nginx = spawn("unshare", "--mount", "sh", "-c", script, cwd=short_tmp,
                  env={**clean_env(), "KEYMILL_PKCS11_CONFIG": str(short_tmp / "pkcs11.conf")})
    nginx.wait_ready((short_tmp / "nginx.pid").exists)

    def worker(version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3) -> int:
        context = ssl.create_default_context(cafile=short_tmp / "ca.crt")
        context.minimum_version = context.maximum_version = version
        # With this curve, nginx's own ephemeral key is one that the engine could take over.
        context.set_ecdh_curve("prime256v1")
        with socket.create_connection(("127.0.0.1", port), timeout=60) as plain:
            with context.wrap_socket(plain, server_hostname="www.example.org") as link:
                link.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return int(link.makefile("rb").read().split(b"\r\n\r\n")[1])

    first = worker()
    assert worker(ssl.TLSVersion.TLSv1_2) == first != nginx.pid
    nginx.send_signal(signal.SIGHUP)
    wait_until(lambda: worker() != first, "a new worker to serve")
    assert nginx.stop() == 0 and not re.search(r"\[(error|crit|alert|emerg)\]", nginx.log())


def test_the_setting_types_hides_what_libp11_does_not_know(tenant, env):
    public_key, digest = tenant.new_pair("web"), bytes(range(32))
    signature = run("openssl", "pkeyutl", "-sign", "-engine", "pkcs11", "-keyform", "engine", "-inkey",
                    "pkcs11:object=web", stdin=digest, env={**env, "KEYMILL_PKCS11_TYPES": "rsa-*, ecdsa-*"}).stdout
    public_key.verify(signature, digest, ec.ECDSA(utils.Prehashed(hashes.SHA256())))


def test_the_ssh_authority_certifies_a_user(tenant, follow, short_tmp):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", short_tmp / "alice")
    follow("An SSH authority")
    authority = (short_tmp / "ssh-ca.pub").read_text()
    assert serialization.load_ssh_public_key(authority.encode()).public_numbers() == (
        tenant.public_key("ssh-ca").public_numbers())

    (short_tmp / "signers").write_text(f"alice cert-authority {authority}")
    signature = run("ssh-keygen", "-Y", "sign", "-n", "file", "-f", short_tmp / "alice-cert.pub", stdin="text").stdout
    (short_tmp / "signature").write_bytes(signature)
    run("ssh-keygen", "-Y", "verify", "-n", "file", "-f", "signers", "-I", "alice", "-s", "signature", stdin="text",
        cwd=short_tmp)


def test_jarsigner_signs_with_the_whole_chain(tenant, follow, short_tmp):
    authority = Authority()
    tenant.new_pair("releases", "rsa-2048")
    request = tenant.api.CreateCsr(key="releases", subject="/CN=Releases").pem
    (short_tmp / "chain.pem").write_text(authority.chain_for(request))
    (short_tmp / "ca.crt").write_text(authority.pem)
    with zipfile.ZipFile(short_tmp / "app.jar", "w") as jar:
        jar.writestr("content", "text")

    follow("jarsigner")
    with zipfile.ZipFile(short_tmp / "app.jar") as jar:
        jar.extractall(short_tmp)
    run("openssl", "cms", "-verify", "-binary", "-inform", "DER", "-in", "RELEASES.RSA", "-content", "RELEASES.SF",
        "-CAfile", short_tmp / "ca.crt", "-purpose", "any", cwd=short_tmp / "META-INF")
    assert b"Test authority" in run("openssl", "pkcs7", "-inform", "DER", "-print_certs", "-noout", "-in",
                                    short_tmp / "META-INF" / "RELEASES.RSA").stdout.split(b"subject=")[2]
