"""Whenever operations on data fail, every report of health says so, and why."""

import datetime
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from harness import BIN, free_port, wait_until
from harness.health import expect_state, http_get, readyz
from harness.pki import Pki
from harness.rpc import refused
from harness.tls_node import tls_node
from harness.workers import worker_command

SOFTWARE_POOL = 'keymill_pool_ready_workers{backend="software",group=""}'


def hsm_worker(cluster) -> str:
    (name,) = [name for name in cluster.names() if "pkcs11" in name or "hsm" in name]
    return name


def hsm_pool_sizes(cluster) -> list[float]:
    return [size for name, size in cluster.metrics().items() if 'pool_ready_workers{backend="pkcs11"' in name]


def status_error(cluster) -> str:
    return cluster.kmsctl_fails("cluster", "status", "--timeout", "2s")


def test_workers_that_are_drained_or_gone_are_told_apart(make_cluster):
    cluster = make_cluster(coordinators=2)
    expect_state(cluster, "ready")
    assert readyz(cluster, 1) == (200, "ok\n")
    node = cluster.status()["workers"][0]["node"]
    cluster.kmsctl("cluster", "drain", "--node", node)
    for number in 1, 2:
        expect_state(cluster, "unready", "all are drained", number)

    def unready_rows() -> list[str]:
        return [line for line in cluster.kmsctl("cluster", "status").decode().splitlines() if " unready " in line]
    # Each coordinator publishes its state for the others twice a second.
    wait_until(lambda: ["all are drained" in row for row in unready_rows()] == [True, True], "both to be listed")
    cluster.kmsctl("cluster", "drain", "--node", node, "--undo")
    expect_state(cluster, "ready")

    cluster.kill("worker-1")
    expect_state(cluster, "unready", "all have left")
    assert (cluster.metrics()["keymill_ready"], cluster.metrics()[SOFTWARE_POOL]) == (0, 0)
    assert http_get(cluster.front("metrics", 1), "/livez")[0] == 200


def test_kmsctl_names_the_missing_worker_and_a_next_step(make_cluster):
    cluster = make_cluster()
    key = cluster.new_key()
    cluster.kill("worker-1")
    expect_state(cluster, "unready", "all have left")
    # A Service without ready pods refuses connections, as a closed port does.
    service = {"KEYMILL_ADDR": f"tcp://127.0.0.1:{free_port()}"}
    commands = [("encrypt", key), ("key", "create", "another"), ("cluster", "status")]
    with ThreadPoolExecutor(6) as pool:
        direct = pool.map(lambda words: cluster.run(BIN / "kmsctl", *words, status=None).stderr.decode(), commands)
        balanced = pool.map(lambda words: cluster.kmsctl_fails(*words, **service), commands)
        on_socket = cluster.kmsctl_fails("key", "list", KEYMILL_ADDR=f"ipc://{cluster.dir}/none.sock")
    for said in direct:
        assert "no worker is" in said and "start keymill-worker" in said and "reachable" not in said
    for said in balanced:
        assert "none is ready without a worker" in said and "headless Service" in said
    assert "no coordinator is reachable" in on_socket and "worker" not in on_socket


def test_a_coordinator_without_a_first_worker_says_why_the_last_was_refused(make_cluster, spawn):
    cluster, other = make_cluster(workers=0), make_cluster(workers=0)
    expect_state(cluster, "unready", "no worker has joined", listed=False)
    spawn(*worker_command(cluster, root_keys=(other.dir / "root.key",)))
    expect_state(cluster, "unready", "wrong root key", listed=False)
    assert "wrong root key" in status_error(cluster)


def test_software_keys_need_a_software_worker_and_other_pools_only_degrade(make_cluster):
    cluster = make_cluster("--softhsm")
    api, software, on_hsm = cluster.grpc(), cluster.new_key(), cluster.new_key("ecdsa-p256", "--backend", "pkcs11")
    cluster.kill(hsm_worker(cluster))
    expect_state(cluster, "degraded", "pkcs11 keys")
    assert hsm_pool_sizes(cluster) == [0] and cluster.metrics()["keymill_degraded"] == 1
    api.Encrypt(key=software)
    cluster.up()
    expect_state(cluster, "ready")

    cluster.kill("worker-1")
    expect_state(cluster, "unready", "software keys")
    cluster.options[1] = 0  # The count of workers.
    cluster.kill("coordinator-1")
    cluster.up()
    expect_state(cluster, "unready", "software keys: none has joined")

    cluster.kmsctl("key", "disable", software)
    expect_state(cluster, "ready")
    assert SOFTWARE_POOL not in cluster.metrics()
    cluster.kmsctl("sign", on_hsm, stdin=b"x")

    cluster.kmsctl("key", "enable", software)
    cluster.kill("coordinator-1")
    cluster.up("--coordinator-arg=--ready-without-software-workers")
    expect_state(cluster, "degraded", "software keys")


def test_a_new_coordinator_waits_for_the_pools_that_others_have(make_cluster):
    cluster = make_cluster("--softhsm", "--coordinator-arg=--worker-timeout=5m", coordinators=2)
    cluster.send_signal(hsm_worker(cluster), signal.SIGSTOP)
    cluster.kill("coordinator-2", signal.SIGTERM)
    with ThreadPoolExecutor(1) as background:
        try:
            restart = background.submit(cluster.up)
            wait_until(lambda: cluster.log("coordinator-2").count('"worker joined"') == 3, "the software worker")
            expect_state(cluster, "starting", "pkcs11 workers", coordinator=2)
        finally:
            cluster.send_signal(hsm_worker(cluster), signal.SIGCONT)
        restart.result()
    expect_state(cluster, "ready", coordinator=2)


def test_an_audit_log_that_cannot_be_written_is_named(make_cluster, short_tmp):
    folder = short_tmp / "audit"
    cluster = make_cluster(f"--coordinator-arg=--audit-dir={folder}")
    api, key = cluster.grpc(), cluster.new_key()
    folder.rename(short_tmp / "moved")
    folder.write_text("a file in the folder's place")
    shutil.rmtree(short_tmp / "moved")
    wait_until(lambda: cluster.run(BIN / "kmsctl", "encrypt", key, "--timeout", "1s", status=None).returncode == 1)
    expect_state(cluster, "unready", "audit log")
    folder.unlink()
    expect_state(cluster, "ready")
    api.Encrypt(key=key)


def test_a_database_that_takes_no_commits_leaves_decryption_in_service(make_cluster):
    cluster = make_cluster()
    api, cached, uncached = cluster.grpc(), cluster.new_key(), cluster.new_key()
    ciphertext = api.Encrypt(key=cached, plaintext=b"kept").ciphertext
    cluster.configure_postgres("synchronous_standby_names", "absent")
    with refused("UNAVAILABLE"):
        api.Encrypt(key=uncached)
    expect_state(cluster, "degraded", "synchronous standby")
    assert api.Decrypt(key=cached, ciphertext=ciphertext).plaintext == b"kept"
    cluster.psql("ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()")
    expect_state(cluster, "ready")


def test_without_the_database_a_coordinator_serves_while_its_caches_can(make_cluster):
    cluster = make_cluster("--coordinator-arg=--max-staleness=12s", coordinators=2)
    cluster.use_only_first_coordinator()
    api, key = cluster.grpc(), cluster.new_key()
    api.Encrypt(key=key)
    cluster.kill("postgres", signal.SIGINT)
    expect_state(cluster, "degraded", "only cached keys", listed=False)
    api.Encrypt(key=key)
    expect_state(cluster, "unready", "cached no key", coordinator=2, listed=False)
    expect_state(cluster, "unready", "stale", listed=False)
    assert "stale" in status_error(cluster)


def test_an_expired_certificate_is_named_until_it_is_renewed(cluster, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    of_kmip = Pki(tmp_path, "--ip", "127.0.0.1").dir
    with tls_node(cluster, "--metrics-listen", address, "--kmip-listen", f"127.0.0.1:{free_port()}", "--kmip-tls-cert",
                  of_kmip / "coordinator.crt", "--kmip-tls-key", of_kmip / "coordinator.key") as node:
        for folder, option, status in [(node.dir, "--tls-cert", 503), (of_kmip, "--kmip-tls-cert", 200)]:
            path = folder / "coordinator.crt"
            valid = path.read_bytes()
            old, now = x509.load_pem_x509_certificate(valid), datetime.datetime.now(datetime.timezone.utc)
            authority = serialization.load_pem_private_key((folder / "coordinator-ca.key").read_bytes(), None)
            expired = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1).not_valid_before(
                now - datetime.timedelta(days=2)).not_valid_after(now - datetime.timedelta(days=1))
            path.write_bytes(expired.sign(authority, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
            wait_until(lambda: "certificate has expired" in http_get(address, "/readyz")[1], "the cause")
            answered, cause = http_get(address, "/readyz")
            assert answered == status and f"renew the file of {option}" in cause
            path.write_bytes(valid)
            wait_until(lambda: http_get(address, "/readyz") == (200, "ok\n"), "readiness")
