"""Shutting a worker out by its certificate, and the audit of joins."""

import base64
import contextlib
import hashlib
import importlib
import json
import signal
import socket
import ssl
import struct
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from harness import BIN, clean_env, free_port, run, unique, wait_until
from harness.nng import REP_GREETING, REQ_GREETING, message_of, receive_frame
from harness.pki import Pki
from harness.recovery import empty_database, root_key_id
from harness.rpc import pb, refused
from harness.sockets import read_exactly

link = importlib.import_module("keymill.link.v1.link_pb2")
P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


class Site:
    """Two coordinators whose workers join over TLS, on the database of a cluster that runs no worker of its own."""

    def __init__(self, cluster, spawn) -> None:
        self.cluster, self.spawn = cluster, spawn
        self.pki = Pki(cluster.scratch / "pki", "--ip", "127.0.0.1")
        self.root = cluster.dir / "root.key"
        self.database = cluster.env["KEYMILL_DATABASE_URL"]
        self.ports = [{"client": free_port(), "worker": free_port()} for _ in range(2)]
        self.coordinators = []
        cluster.kill("coordinator-1", signal.SIGTERM)
        cluster.env["KEYMILL_ADDR"] = ",".join(f"tcp://127.0.0.1:{ports['client']}" for ports in self.ports)
        self.restart_coordinators()

    def restart_coordinators(self) -> None:
        for process in self.coordinators:
            process.stop()
        self.coordinators = [self.spawn(
            BIN / "keymill-coordinator", "--listen", f"tcp://127.0.0.1:{ports['client']}", "--worker-timeout=5m",
            "--worker-listen", f"tls+tcp://127.0.0.1:{ports['worker']}", *self.pki.coordinator_options(),
            env={**clean_env(), "KEYMILL_DATABASE_URL": self.database}) for ports in self.ports]

    def start_worker(self, name: str, root: Path | None = None, joins: bool = True):
        if not self.file(name).exists():
            self.pki.issue("worker", name)
        urls = ",".join(f"tls+tcp://127.0.0.1:{ports['worker']}" for ports in self.ports)
        worker = self.spawn(BIN / "keymill-worker", "--coordinator", urls, "--root-key", root or self.root,
                            *self.pki.worker_options(name))
        if joins:
            self.wait_joined(worker)
        return worker

    def wait_joined(self, worker) -> dict:
        return wait_until(lambda: next((row for row in self.cluster.status()["workers"]
                                        if row["pid"] == worker.pid and row["coordinators"] == 2), None), "the worker")

    def file(self, name: str) -> Path:
        return self.pki.dir / f"{name}.crt"

    def fingerprint(self, name: str) -> str:
        key = x509.load_pem_x509_certificate(self.file(name).read_bytes()).public_key()
        return hashlib.sha256(key.public_bytes(serialization.Encoding.DER,
                                               serialization.PublicFormat.SubjectPublicKeyInfo)).hexdigest()

    def audit(self, operation: str, outcome: str = "ok") -> list[dict]:
        return self.cluster.kmsctl_json("audit", "list", "--operation", operation, "--outcome", outcome)["records"]

    def answer_to_hello(self, certificate: Path, key: Path, coordinator: int = 0):
        """The first message other than a ping that a coordinator sends to the holder of this certificate."""
        context = ssl.create_default_context(cafile=self.pki.ca_file)
        context.load_cert_chain(certificate, key)
        hello = link.Hello(protocol=1, id="by-hand", backend="software",
                           root_key_ids=[bytes.fromhex(root_key_id(self.root))])
        message = message_of(link.ToCoordinator(hello=hello).SerializeToString())
        plain = wait_until(lambda: try_connect(self.ports[coordinator]["worker"]), "the worker port")
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as secure:
            secure.sendall(REQ_GREETING)
            assert read_exactly(secure, len(REP_GREETING)) == REP_GREETING
            secure.sendall(message)
            while (answer := link.ToWorker.FromString(receive_frame(secure))).HasField("ping"):
                pass
            return answer

    def refuses(self, name: str) -> bool:
        answers = [self.answer_to_hello(self.file(name), self.pki.dir / f"{name}.key", each) for each in (0, 1)]
        return all("revoked" in answer.refusal.message for answer in answers)


def try_connect(port: int) -> socket.socket | None:
    with contextlib.suppress(ConnectionRefusedError):
        return socket.create_connection(("127.0.0.1", port), timeout=60)
    return None


@pytest.fixture
def site(make_cluster, spawn):
    return Site(make_cluster(workers=0), spawn)


def with_other_signature(pem: bytes) -> bytes:
    """The same certificate with the signature (r, -s), which is as valid as (r, s)."""
    certificate = x509.load_pem_x509_certificate(pem)
    r, s = decode_dss_signature(certificate.signature)
    der, signature = certificate.public_bytes(serialization.Encoding.DER), encode_dss_signature(r, P256_ORDER - s)
    body = der[4:-len(certificate.signature) - 3] + bytes([3, len(signature) + 1, 0]) + signature
    text = base64.encodebytes(b"\x30\x82" + struct.pack(">H", len(body)) + body)
    return b"-----BEGIN CERTIFICATE-----\n" + text + b"-----END CERTIFICATE-----\n"


def test_a_revoked_worker_is_dropped_everywhere_and_its_calls_go_elsewhere(site):
    cluster, suspect = site.cluster, site.start_worker("suspect")
    row, fingerprint = site.wait_joined(suspect), site.fingerprint("suspect")
    assert row["certificate_fingerprint"] == fingerprint and row["address"].startswith("127.0.0.1:")
    table = cluster.kmsctl("cluster", "status").decode()
    assert fingerprint in table and "127.0.0.1:" in table
    key = cluster.new_key()
    suspect.send_signal(signal.SIGSTOP)
    try:
        call = site.spawn(BIN / "kmsctl", "encrypt", key, "--timeout", "100s", env=cluster.env)
        wait_until(lambda: cluster.status()["workers"][0]["in_flight"] == 1, "the call to be at the suspect")
        trusted = site.start_worker("trusted")
        done = cluster.kmsctl_json("cluster", "revoke-certificate", "--worker", row["id"], "--reason", "stolen")
        assert (done["fingerprint"], done["worker_ids"]) == (fingerprint, [row["id"]])
        assert site.refuses("suspect") and not site.refuses("trusted")
        assert call.wait(60) == 0 and call.log().startswith("vault:v1:")
    finally:
        suspect.send_signal(signal.SIGCONT)
    wait_until(lambda: [each["pid"] for each in cluster.status()["workers"]] == [trusted.pid], "the suspect to go")
    wait_until(lambda: "certificate is revoked" in suspect.log(), "the worker to hear why")
    (listed,) = cluster.kmsctl_json("cluster", "revoked-certificates")["certificates"]
    assert (listed["fingerprint"], listed["reason"]) == (fingerprint, "stolen")
    assert [(each["subject"], each["detail"]) for each in site.audit("certificate.revoke")] == [(fingerprint, "stolen")]

    joins = wait_until(lambda: len(found := site.audit("worker.join")) == 4 and found, "the joins' records")
    own = [each for each in joins if each["subject"] == row["id"]]
    assert len(own) == 2 and all(each["address"].startswith("127.0.0.1:") for each in own)
    assert all(each["detail"].startswith(f"certificate={fingerprint} address=127.0.0.1:") for each in own)
    wait_until(lambda: all(each.log().count('"worker refused"') > 3 for each in site.coordinators), "more attempts")
    refusals = wait_until(lambda: len(found := site.audit("worker.join", "denied")) >= 2 and found, "the refusals")
    assert len(refusals) == 2 and all(fingerprint in each["detail"] for each in refusals)

    typed = ":".join(fingerprint[i:i + 2] for i in range(0, 64, 2)).upper()
    cluster.kmsctl("cluster", "revoke-certificate", typed, "--undo")
    site.wait_joined(suspect)
    assert len(site.audit("certificate.unrevoke")) == 1 and cluster.kmsctl_json("audit", "verify")["fault"] == ""


def test_neither_another_signature_nor_a_damaged_row_lets_the_holder_back_in(site, tmp_path):
    cluster, changed = site.cluster, tmp_path / "changed.crt"
    site.start_worker("trusted")
    site.pki.issue("worker", "suspect")
    changed.write_bytes(with_other_signature(site.file("suspect").read_bytes()))
    assert site.answer_to_hello(changed, site.pki.dir / "suspect.key").HasField("welcome")
    cluster.kmsctl("cluster", "revoke-certificate", "--cert", site.file("suspect"))
    assert "revoked" in site.answer_to_hello(changed, site.pki.dir / "suspect.key").refusal.message

    cluster.psql("UPDATE revoked_certificates SET record = ''")
    site.restart_coordinators()
    assert site.refuses("suspect")
    assert cluster.kmsctl_json("cluster", "revoked-certificates")["certificates"][0]["damaged"]
    root = ["--root-key", site.root]
    assert site.fingerprint("suspect") in cluster.kmsctl("doctor", *root, status=1).decode()
    assert "revoke it again" in cluster.kmsctl_fails("backup", "--out", tmp_path / "backup", *root)
    cluster.kmsctl("cluster", "revoke-certificate", site.fingerprint("suspect"))
    cluster.kmsctl("doctor", *root)


def test_shutting_out_the_last_workers_asks_first_outlasts_a_restore_and_can_be_undone(site, tmp_path):
    cluster, root = site.cluster, ["--root-key", site.root]
    workers = [site.start_worker("shared") for _ in range(2)]
    revoke = ["cluster", "revoke-certificate", site.fingerprint("shared")]
    assert "every ready software worker" in cluster.kmsctl_fails(*revoke, status=2)
    assert not site.refuses("shared")
    assert len(cluster.kmsctl_json(*revoke, "--yes")["worker_ids"]) == 2

    cluster.kmsctl("cluster-keys", "rotate", *root, "--yes")
    cluster.kmsctl("backup", "--out", tmp_path / "backup", *root)
    site.database = cluster.env["KEYMILL_DATABASE_URL"] = empty_database(cluster)
    cluster.kmsctl("restore", "--in", tmp_path / "backup", *root)
    assert int(cluster.psql("SELECT max(version) FROM schema_migrations")) > 1
    site.restart_coordinators()
    assert site.refuses("shared")
    assert "certificate is revoked" in cluster.kmsctl_fails("cluster", "status", "--timeout", "2s")

    offline = ["cluster", "revoke-certificate-offline", "--cert", site.file("shared"), *root]
    cluster.kmsctl(*offline, "--undo")
    for worker in workers:
        site.wait_joined(worker)
    cluster.kmsctl(*offline, "--yes")
    assert site.refuses("shared")


def test_a_suspect_worker_cannot_hold_up_the_retirement_of_its_root_key(site, tmp_path):
    cluster, new = site.cluster, tmp_path / "new.key"
    suspect = site.start_worker("suspect")
    cluster.kmsctl("root-key", "add", new, "--root-key", site.root)
    site.start_worker("trusted", new)
    retire = ["root-key", "retire", root_key_id(site.root), "--yes", "--root-key", new]
    advice = cluster.kmsctl_fails(*retire)
    assert "restart" not in advice
    cluster.kmsctl(*advice.split("instead: kmsctl ")[1].splitlines()[0].split())
    cluster.kmsctl(*retire)
    assert suspect.poll() is None and site.refuses("suspect")


def test_a_running_coordinator_of_the_first_release_is_named(site):
    site.start_worker("trusted")
    site.pki.issue("worker", "suspect")
    view = pb.GetClusterStatusResponse(coordinators=[pb.CoordinatorStatus(id="older", node="there", version="1.0.0")])
    site.cluster.psql(f"INSERT INTO coordinators VALUES ('older', 9e15, '\\x{view.SerializeToString().hex()}')")
    done = site.cluster.run(BIN / "kmsctl", "cluster", "revoke-certificate", "--cert", site.file("suspect"), "--json",
                            status=1)
    assert "older on there is of release 1.0.0" in json.loads(done.stdout)["warnings"][0]


def test_a_slip_does_not_pass_for_a_revocation(cluster, api, tmp_path):
    local = next(row for row in cluster.status()["workers"] if row["address"] == "local")
    assert local["certificate_fingerprint"] == ""
    revoke = ["cluster", "revoke-certificate"]
    run(BIN / "kmsctl", "pki", "init", "--dir", tmp_path)
    assert "no joined worker" in cluster.kmsctl_fails(*revoke, "ab" * 32, status=2)
    assert "exactly one way" in cluster.kmsctl_fails(*revoke, status=2)
    for arguments, words in [(["ab" * 31], "64 hex digits"), (["ab" * 33], "64 hex digits"),
                             (["--worker", unique()], "no worker has that id"),
                             (["--worker", local["id"]], "Unix socket"), (["ab" * 32, "--undo"], "not revoked"),
                             (["--cert", tmp_path / "worker-ca.crt"], "authority"),
                             (["ab" * 32, "--reason", "x" * 257], "at most 256")]:
        assert words in cluster.kmsctl_fails(*revoke, *arguments, "--yes")
    with refused("INVALID_ARGUMENT", "either"):
        api.RevokeCertificate(fingerprint="ab" * 32, worker_id=local["id"])
    assert not api.ListRevokedCertificates().certificates
