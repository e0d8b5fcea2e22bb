"""A token that is lost, hangs, lies or refuses its PIN, and a root key that moves into one.

SoftHSM2 is real; tests/modules/faulty_token injects the faults that it does not have.
"""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import clean_env, wait_until
from harness.faulty_token import FaultyToken
from harness.keys import new_key
from harness.rpc import refused
from harness.softhsm import Token
from harness.workers import is_ready, worker_command, workers_by_pid

# To show that something does not happen: the worker looks at its token once a second.
QUIET_SECONDS = 2.5


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    """It has a token, but each test starts the token's workers itself."""
    cluster = make_module_cluster("--softhsm")
    cluster.kill("softhsm-worker-1", signal.SIGTERM)
    return cluster


@pytest.fixture
def start(cluster, spawn, tmp_path):
    """Starts a worker whose token obeys the files in tmp_path."""
    token = FaultyToken(cluster, tmp_path)

    def start_worker(*options: object, module: object = "", pin_file: object = "", wait: bool = True):
        return token.start_worker(spawn, *options, uri=token.uri(module=module, pin_file=pin_file), wait=wait)
    return start_worker


def fault_of(cluster, worker) -> str:
    return workers_by_pid(cluster)[worker.pid]["detail"]


def signs(api, key: str) -> bool:
    return api.Verify(key=key, input=b"m", signature=api.Sign(key=key, input=b"m").signature).valid


def logins(tmp_path) -> int:
    return len((tmp_path / "logins").read_text()) if (tmp_path / "logins").exists() else 0


def test_lost_sessions_cost_no_call(cluster, start, tmp_path):
    start()
    api = cluster.grpc()
    key = new_key(api, "ecdsa-p256", backend="pkcs11")
    for _ in range(3):
        before = logins(tmp_path)
        (tmp_path / "drop").touch()
        assert all(signs(api, key) for _ in range(10))
        assert logins(tmp_path) > before


def test_a_token_that_is_removed_and_comes_back_rejoins_by_itself(cluster, start):
    worker, api, tokens = start(), cluster.grpc(), Token(cluster).dir / "tokens"
    key, software_key = new_key(api, "ecdsa-p256", backend="pkcs11"), new_key(api, "ecdsa-p256")
    assert signs(api, key)
    (inside,) = tokens.iterdir()
    outside = inside.rename(tokens.parent / inside.name)
    try:
        wait_until(lambda: "no token" in fault_of(cluster, worker), "the worker to miss its token")
        with refused("UNAVAILABLE"):
            api.Sign(key=key)
        assert signs(api, software_key)
    finally:
        outside.rename(inside)
    wait_until(lambda: is_ready(cluster, worker.pid), "the worker to rejoin")
    assert signs(api, key)


def test_a_hung_token_holds_up_only_its_own_calls(cluster, start, tmp_path):
    worker, api = start("--pkcs11-timeout", "3s"), cluster.grpc()
    key, aes_key = new_key(api, "ecdsa-p256", backend="pkcs11"), new_key(api, "aes256-gcm96", backend="pkcs11")
    (tmp_path / "hang").touch()
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(api.Sign, key=key)
        wait_until(lambda: workers_by_pid(cluster)[worker.pid]["in_flight"], "the call to reach the token")
        assert api.Encrypt(key=aes_key).ciphertext, "the other sessions go on"
        wait_until(lambda: "hangs" in fault_of(cluster, worker), "the worker to report the hang")
        assert signs(api, new_key(api, "ecdsa-p256"))
        (tmp_path / "hang").unlink()
        stuck.exception()
    wait_until(lambda: is_ready(cluster, worker.pid), "the worker to rejoin")
    assert signs(api, key)


def test_a_wrong_signature_is_never_returned(cluster, start, tmp_path):
    liar, api = start(), cluster.grpc()
    key = new_key(api, "rsa-2048", backend="pkcs11")
    (tmp_path / "garble").touch()
    with refused("UNAVAILABLE", "does not verify"):
        api.Sign(key=key)
    start(module=Token(cluster).module)
    assert all(signs(api, key) for _ in range(20))
    liar.wait_ready(lambda: "does not verify" in liar.log())


def test_a_wrong_pin_is_sent_once_and_the_right_one_needs_no_restart(cluster, start, tmp_path):
    pin_file, right = tmp_path / "pin", Token(cluster).pin_file.read_text()
    pin_file.write_text("wrong-one")
    worker = start(pin_file=pin_file, wait=False)
    worker.wait_ready(lambda: "refused the PIN" in worker.log())
    time.sleep(QUIET_SECONDS)
    assert logins(tmp_path) == 1 and worker.poll() is None
    (tmp_path / "new").write_bytes(f"\ufeff{right}\r\n".encode())
    (tmp_path / "new").rename(pin_file)
    worker.wait_ready(lambda: is_ready(cluster, worker.pid))

    api = cluster.grpc()
    key = new_key(api, "ecdsa-p256", backend="pkcs11")
    pin_file.write_text("wrong-two")
    (tmp_path / "drop").touch()
    for _ in range(8):
        with refused("UNAVAILABLE"):
            api.Sign(key=key)
    assert "refused the PIN" in fault_of(cluster, worker)
    time.sleep(QUIET_SECONDS)
    assert logins(tmp_path) == 3
    assert not any(pin in worker.log() for pin in (right, "wrong-one", "wrong-two"))


@pytest.mark.parametrize("behaviour", ["pin-vendor", "pin-failed"])
def test_a_wrong_pin_is_sent_once_whatever_code_the_token_gives(cluster, start, tmp_path, behaviour):
    Token(cluster).tool("--list-objects")  # A login clears the flag that an earlier wrong PIN has left.
    (tmp_path / behaviour).touch()
    pin_file = tmp_path / "pin"
    pin_file.write_text("wrong-one")
    worker = start(pin_file=pin_file, wait=False)
    worker.wait_ready(lambda: "may be a refusal" in worker.log() and "refused the PIN" in worker.log())
    assert logins(tmp_path) == 1
    (tmp_path / "new").write_text(Token(cluster).pin_file.read_text())
    (tmp_path / "new").rename(pin_file)
    worker.wait_ready(lambda: is_ready(cluster, worker.pid))


def test_a_pin_that_has_worked_is_sent_again_after_an_outage_with_a_vendors_code(cluster, start, tmp_path):
    worker, api = start(), cluster.grpc()
    key = new_key(api, "ecdsa-p256", backend="pkcs11")
    (tmp_path / "login-down").touch()
    (tmp_path / "drop").touch()
    with refused("UNAVAILABLE"):
        api.Sign(key=key)
    worker.wait_ready(lambda: "C_Login" in fault_of(cluster, worker))
    (tmp_path / "login-down").unlink()
    worker.wait_ready(lambda: is_ready(cluster, worker.pid))
    assert signs(api, key)


def test_a_tokens_last_try_is_left_alone(start, tmp_path):
    (tmp_path / "final").touch()
    worker = start(wait=False)
    worker.wait_ready(lambda: "would lock the token" in worker.log())
    assert logins(tmp_path) == 0


@contextlib.contextmanager
def decrypting(api, **request):
    """No call may fail while the body runs."""
    done = threading.Event()

    def loop() -> None:
        while not done.wait(0.005):
            assert api.Decrypt(**request).plaintext == b"before"
    with ThreadPoolExecutor() as pool:
        calls = pool.submit(loop)
        try:
            yield
        finally:
            done.set()
        calls.result()


def test_the_root_key_moves_into_the_token_without_downtime(make_cluster, spawn):
    cluster = make_cluster("--softhsm")
    cluster.kill("softhsm-worker-1", signal.SIGTERM)
    token, api, old = Token(cluster), cluster.grpc(), cluster.dir / "root.key"
    new, env = token.uri("root"), {**clean_env(), **token.env}
    key = new_key(api, "aes256-gcm96")
    request = {"key": key, "ciphertext": api.Encrypt(key=key, plaintext=b"before").ciphertext}
    with decrypting(api, **request):
        new_id = cluster.kmsctl_json("root-key", "add", new, "--root-key", old, **token.env)["id"]
        worker = spawn(*worker_command(cluster, root_keys=[new]), env=env)
        worker.wait_ready(lambda: is_ready(cluster, worker.pid))
        cluster.kill("worker-1", signal.SIGTERM)
        old_id = old.read_text().split(":")[2]
        wait_until(lambda: cluster.run("kmsctl", "root-key", "retire", old_id, "--yes", "--root-key", new, status=None,
                                       **token.env).returncode == 0, "the old worker to leave the list")
        cluster.kmsctl("root-key", "rewrap", "--root-key", new, **token.env)
    assert "never extractable" in token.keys()[new_id]["Access"]
    assert b"wrong root key" in cluster.run(*worker_command(cluster), status=1).stderr

    old.unlink()
    worker.stop()
    fresh = spawn(*worker_command(cluster, "--cpus", "all", root_keys=[new]), env=env)
    fresh.wait_ready(lambda: len(workers_by_pid(cluster).keys() - {worker.pid}) == len(os.sched_getaffinity(0)))
    assert api.Decrypt(**request).plaintext == b"before"
    cluster.kmsctl("doctor", "--root-key", new, **token.env)
