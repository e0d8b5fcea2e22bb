"""Workers and root keys on MODELS of vendors' HSMs: SoftHSM2 behind a shim that gives their documented answers."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import clean_env, unique, wait_until
from harness.faulty_token import (CLOUDHSM, LUNA_FIPS, LUNA_FIPS_BEFORE_7_9_3, NSHIELD, NSHIELD_MODULE_SLOT, OPENSC,
                                  YUBIHSM, FaultyToken)
from harness.keys import OAEP, body_of, envelope, new_key
from harness.openssl import sign_and_check
from harness.rpc import pb, refused
from harness.workers import is_ready, worker_command, workers_by_pid


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    cluster = make_module_cluster("--softhsm", "--coordinator-arg=--deletion-wait=1s")
    cluster.kill("softhsm-worker-1", signal.SIGTERM)
    return cluster


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.grpc()


@pytest.fixture
def model(cluster, tmp_path_factory):
    return lambda *behaviours: FaultyToken(cluster, tmp_path_factory.mktemp("token"), *behaviours)


@pytest.fixture
def start(model, spawn):
    """start(*behaviours) gives a token whose `worker` is ready."""
    def start_worker(*behaviours: str) -> FaultyToken:
        token = model(*behaviours)
        token.worker = token.start_worker(spawn)
        return token
    return start_worker


def on_token(api, key_type: str, **fields) -> str:
    return new_key(api, key_type, backend="pkcs11", **fields)


def good_and_bad(api, key_type: str) -> tuple[dict, dict]:
    """Two requests to decrypt: one gives b"secret", and the other was changed."""
    key = on_token(api, key_type)
    sealed = api.Encrypt(key=key, plaintext=b"secret").ciphertext
    return {"key": key, "ciphertext": sealed}, {"key": key, "ciphertext": sealed[:-1] + bytes([sealed[-1] ^ 1])}


def code_of(call, **request) -> str:
    try:
        call(**request)
        return "OK"
    except grpc.RpcError as error:
        return error.code().name


def write_aes_key(token: FaultyToken, secret: bytes) -> str:
    """Returns its label."""
    label = unique()
    (token.folder / "secret").write_bytes(secret)
    token.tool("--write-object", token.folder / "secret", "--type", "secrkey", "--key-type", "AES:32", "--label", label,
               "--id", os.urandom(4).hex(), "--usage-decrypt")
    return label


# ---- A busy token, and a bad ciphertext

@pytest.mark.parametrize("key_type", ["aes256-gcm96", "rsa-2048"])
def test_a_busy_token_is_never_taken_for_a_changed_ciphertext(api, start, key_type):
    token = start(*CLOUDHSM)
    good, bad = good_and_bad(api, key_type)
    token.switch_on("busy")
    with refused("UNAVAILABLE", "0x6"):
        api.Decrypt(**good)
    token.switch_off("busy")

    token.switch_on("error-once")
    assert api.Decrypt(**good).plaintext == b"secret"
    token.switch_on("busy-once")
    assert code_of(api.Decrypt, **good) in ("OK", "UNAVAILABLE") and not (token.folder / "busy-once").exists()
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(**bad)
    token.switch_on("busy-often")
    assert {code_of(api.Decrypt, **good) for _ in range(10)} == {"OK", "UNAVAILABLE"}


@pytest.mark.parametrize("key_type", ["aes256-gcm96", "rsa-2048"])
def test_a_token_with_one_code_for_both_is_judged_by_a_good_ciphertext(api, start, key_type):
    token = start("bad-is-failed", "oaep")
    good, bad = good_and_bad(api, key_type)
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(**bad)
    token.switch_on("busy-once")
    assert api.Decrypt(**good).plaintext == b"secret"
    token.switch_on("busy")
    with refused("UNAVAILABLE"):
        api.Decrypt(**good)


@pytest.mark.parametrize("key_type", ["aes256-gcm96", "rsa-2048"])
def test_device_errors_are_the_tokens_if_it_has_another_code_for_a_bad_ciphertext(api, start, key_type):
    token = start("oaep")
    good, bad = good_and_bad(api, key_type)
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(**bad)
    token.switch_on("error-often")
    assert {code_of(api.Decrypt, **good) for _ in range(10)} == {"OK"}


@pytest.mark.parametrize("key_type,behaviours", [("rsa-2048", YUBIHSM), ("aes256-gcm96", ["bad-is-error"])])
def test_a_device_error_for_a_bad_ciphertext_is_the_callers_and_costs_no_session(cluster, api, start, key_type,
                                                                                 behaviours):
    token = start(*behaviours)
    good, bad = good_and_bad(api, key_type)
    for _ in range(10):
        with refused("INVALID_ARGUMENT", "decryption failed"):
            api.Decrypt(**bad)
    assert api.Decrypt(**good).plaintext == b"secret"
    assert is_ready(cluster, token.worker.pid) and (token.count("starts"), token.count("logins")) == (1, 1)


def test_a_key_that_may_only_decrypt_is_judged_with_a_throwaway_key(api, start):
    token = start("bad-is-error")
    good, bad = good_and_bad(api, "aes256-gcm96")
    token.switch_on("decrypt-only")
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(**bad)
    assert api.Decrypt(**good).plaintext == b"secret"


def test_a_token_that_tells_bad_paddings_apart_gives_the_caller_no_oracle(api, start):
    token, key = start("oaep", "oaep-leaks"), on_token(api, "rsa-2048")
    public = serialization.load_pem_public_key(api.GetPublicKey(key=key).pem.encode())
    assert api.Decrypt(key=key, ciphertext=envelope(public.encrypt(b"theirs", OAEP))).plaintext == b"theirs"

    seen, numbers = set(), public.public_numbers()
    for first_byte in b"\0\1\0\1":
        block = int.from_bytes(bytes([first_byte]) + os.urandom(255), "big")
        before = token.count("decryptions")
        with pytest.raises(grpc.RpcError) as refusal:
            api.Decrypt(key=key, ciphertext=envelope(pow(block, numbers.e, numbers.n).to_bytes(256, "big")))
        seen.add((refusal.value.code().name, refusal.value.details(), token.count("decryptions") - before))
    ((code, _, calls),) = seen
    assert code == "INVALID_ARGUMENT" and 1 < calls <= 10


def test_a_worker_does_not_start_without_aes_because_its_token_was_busy(model, spawn):
    token = model("busy")
    write_aes_key(token, os.urandom(32))
    worker = token.start_worker(spawn, wait=False)
    assert worker.wait(60) == 1 and "with 0x6" in worker.log()


def test_one_device_error_at_the_start_costs_no_type_of_key(cluster, start):
    worker = start("error-once").worker
    capabilities = workers_by_pid(cluster)[worker.pid]["capabilities"]
    assert {"aes128-gcm96:decrypt", "aes256-gcm96:decrypt"} <= set(capabilities)


@pytest.mark.parametrize("behaviours", [["keygen-fails"], ["keygen-logs-out"], ["no-new-keys", "decrypt-only"]],
                         ids="+".join)
def test_a_token_that_makes_no_test_key_still_serves_the_keys_that_it_has(api, start, behaviours):
    maker = start()
    good, bad = good_and_bad(api, "aes256-gcm96")
    maker.worker.stop()
    start(*behaviours)
    assert api.Decrypt(**good).plaintext == b"secret"
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(**bad)


def test_a_token_with_no_aes_key_that_makes_none_still_signs(make_cluster, spawn, tmp_path):
    cluster = make_cluster("--softhsm")
    api = cluster.grpc()
    key = on_token(api, "ecdsa-p256")
    cluster.kill("softhsm-worker-1", signal.SIGTERM)
    FaultyToken(cluster, tmp_path, "keygen-fails").start_worker(spawn)
    assert api.Sign(key=key).signature
    with refused("UNIMPLEMENTED", "no AES key can be made"):
        on_token(api, "aes256-gcm96")


def test_bad_ciphertexts_store_nothing_in_the_token(api, start):
    token = start("no-session-keys")
    _, bad = good_and_bad(api, "aes256-gcm96")
    token.switch_on("decrypt-only")
    before = token.count("stored")
    with refused("INVALID_ARGUMENT", "decryption failed"):
        api.Decrypt(**bad)
    assert token.count("stored") == before


# ---- Who chooses the nonce

@pytest.mark.parametrize("behaviours", [CLOUDHSM, LUNA_FIPS, (*CLOUDHSM, "no-session-keys"),
                                        (*CLOUDHSM, "no-new-keys")], ids="+".join)
def test_a_tokens_own_nonce_gives_the_usual_ciphertext(api, model, spawn, behaviours):
    token, secret, nonce = model(*behaviours), os.urandom(32), os.urandom(12)
    label = write_aes_key(token, secret)
    before = token.keys()
    token.start_worker(spawn)
    assert token.keys() == before, "the probe leaves nothing"

    options = {"key": on_token(api, "aes256-gcm96", adopt_object=f"pkcs11:object={label}"), "associated_data": b"row"}
    plaintexts = [b"", b"x", b"x", os.urandom(5000)]
    bodies = [body_of(api.Encrypt(plaintext=plaintext, **options).ciphertext) for plaintext in plaintexts]
    assert [AESGCM(secret).decrypt(body[:12], body[12:], b"row") for body in bodies] == plaintexts
    assert len({body[:12] for body in bodies}) == len(bodies)
    older = envelope(nonce + AESGCM(secret).encrypt(nonce, b"older", b"row"))
    assert api.Decrypt(ciphertext=older, **options).plaintext == b"older"


def test_the_probe_destroys_no_key_that_has_taken_over_its_handle(model, spawn):
    token = model("no-session-keys", "reuses-handle")
    token.tool("--keygen", "--key-type", "AES:32", "--label", "successor", "--id", os.urandom(4).hex())
    before = token.keys()
    token.start_worker(spawn)
    assert token.keys() == before and not (token.folder / "reuses-handle").exists()


def test_a_nonce_of_zeros_is_never_used(api, start):
    token, key = start(*CLOUDHSM), on_token(api, "aes128-gcm96")
    token.switch_on("iv-stays-zero")
    with refused("UNAVAILABLE", "nonce of zeros"):
        api.Encrypt(key=key, plaintext=b"x")


@pytest.mark.parametrize("behaviours,why", [(LUNA_FIPS_BEFORE_7_9_3, "only nonces of 16 bytes"),
                                            ((*CLOUDHSM, "iv-stays-zero"), "fails with every kind of nonce")])
def test_aes_is_advertised_only_after_a_round_trip(cluster, api, start, behaviours, why):
    worker = start(*behaviours).worker
    capabilities = workers_by_pid(cluster)[worker.pid]["capabilities"]
    assert "ecdsa-p256:sign" in capabilities and not [each for each in capabilities if each.startswith("aes")]
    with refused("UNIMPLEMENTED", why):
        on_token(api, "aes256-gcm96")


def test_nothing_is_encrypted_that_is_too_large_to_decrypt(api, start):
    start(*CLOUDHSM)
    key, most = on_token(api, "aes256-gcm96"), 16224 - 16
    sealed = api.Encrypt(key=key, plaintext=bytes(most)).ciphertext
    assert api.Decrypt(key=key, ciphertext=sealed).plaintext == bytes(most)
    for size, associated_size in (most + 1, 0), (1 << 20, 0), (most, 1), (0, 20000):
        with refused("INVALID_ARGUMENT", f"too large for the token's AES-GCM: {size} bytes, and {associated_size} of"):
            api.Encrypt(key=key, plaintext=bytes(size), associated_data=bytes(associated_size))
    with refused("INVALID_ARGUMENT", "too large for the token"):
        api.Decrypt(key=key, ciphertext=envelope(bytes(20000)))


@pytest.mark.parametrize("fault", ["no-decryption", "error-often"])
def test_a_fault_of_the_token_is_not_taken_for_a_message_that_is_too_large(api, start, fault):
    token, key = start(), on_token(api, "aes256-gcm96")
    token.switch_on(fault)
    assert {code_of(api.Encrypt, key=key, plaintext=bytes(size)) for size in range(100, 106)} <= {"OK", "UNAVAILABLE"}


# ---- The root key

@pytest.mark.parametrize("behaviours,seal_format,seal_bytes", [
    (CLOUDHSM, 1, 61), (LUNA_FIPS, 1, 61), (LUNA_FIPS_BEFORE_7_9_3, 2, 65), (NSHIELD_MODULE_SLOT, 1, 61)],
    ids=["cloudhsm", "luna", "older-luna", "nshield"])
def test_the_token_holds_the_root_key(cluster, model, spawn, behaviours, seal_format, seal_bytes):
    token = model(*behaviours)
    root = token.uri(unique())
    root_id = cluster.kmsctl_json("root-key", "add", root, "--root-key", cluster.dir / "root.key", **token.env)["id"]
    row = f"wrapping_keys WHERE root_key_id = '\\x{root_id}'"
    assert cluster.psql(f"SELECT get_byte(sealed, 0), length(sealed) FROM {row}") == f"{seal_format}|{seal_bytes}"

    token.switch_on("busy-once")
    worker = spawn(*worker_command(cluster, root_keys=[root]), env={**clean_env(), **token.env})
    worker.wait_ready(lambda: is_ready(cluster, worker.pid))
    assert "does not unseal" not in worker.log()


def test_a_busy_token_is_not_taken_for_the_wrong_root_key_nor_the_reverse(cluster, model, spawn):
    token = model(*CLOUDHSM, "bad-is-error")
    root = token.uri(unique())
    root_id = cluster.kmsctl_json("root-key", "add", root, "--root-key", cluster.dir / "root.key", **token.env)["id"]
    token.switch_on("busy")
    worker = spawn(*worker_command(cluster, root_keys=[root]), env={**clean_env(), **token.env})
    worker.wait_ready(lambda: "0x6" in worker.log())
    token.switch_off("busy")
    worker.wait_ready(lambda: is_ready(cluster, worker.pid))
    assert "does not unseal" not in worker.log()

    cluster.psql("UPDATE wrapping_keys SET sealed = set_byte(sealed, 20, get_byte(sealed, 20) # 1) "
                 f"WHERE root_key_id = '\\x{root_id}'")
    assert "is damaged" in cluster.kmsctl_fails("root-key", "add", token.folder / "new.key", "--root-key", root,
                                                **token.env)


def test_no_root_key_is_made_on_a_token_without_gcm(cluster, model):
    token = model(*YUBIHSM)
    before = token.keys()
    message = cluster.kmsctl_fails("root-key", "add", token.uri(unique()), "--root-key", cluster.dir / "root.key",
                                   **token.env)
    assert "cannot hold a root key: the token lacks CKM_AES_GCM" in message and token.keys() == before


# ---- nShield and OpenSC

def test_the_default_salt_is_the_longest_that_the_token_takes(cluster, api, start, tmp_path):
    token, key = start(*NSHIELD), on_token(api, "rsa-2048")
    sign_and_check(cluster, tmp_path, key, "sha256", "pss", salt="digest")
    sign_and_check(cluster, tmp_path, key, "sha512", "pss", salt="digest")
    with refused("UNIMPLEMENTED", "RSA-PSS (with this salt)"):
        api.Sign(key=key, salt=pb.SALT_EXACT, salt_bytes=222)
    token.switch_off("hash-salt")
    sign_and_check(cluster, tmp_path, key, "sha256", "pss", salt="222")


@pytest.mark.parametrize("has_pin_source", [True, False])
def test_a_slot_without_a_login_is_sent_no_pin(cluster, api, model, spawn, tmp_path, has_pin_source):
    token = model(*NSHIELD_MODULE_SLOT)
    token.start_worker(spawn, uri=token.uri() if has_pin_source else token.uri().split("&pin-source")[0])
    sign_and_check(cluster, tmp_path, on_token(api, "ecdsa-p256"))
    assert api.Decrypt(**good_and_bad(api, "aes256-gcm96")[0]).plaintext == b"secret"
    assert token.count("logins") == 0


def test_a_token_with_a_pin_that_it_does_not_require_still_shows_its_private_keys(api, start):
    maker, key = start(), on_token(api, "ecdsa-p256")
    maker.worker.stop()
    assert start("login-free").count("logins") == 1
    assert api.Sign(key=key).signature


def test_a_worker_without_the_optional_pin_does_not_take_a_public_half_for_the_key(cluster, api, model, start, spawn):
    maker = start()
    before, key = maker.keys().keys(), on_token(api, "ecdsa-p256")
    (object_id,) = maker.keys().keys() - before
    api.RotateKey(key=key)
    maker.worker.stop()
    token = model("login-free")
    worker = token.start_worker(spawn, "--log-level=debug", uri=token.uri().split("&pin-source")[0])

    api.UpdateKey(key=key, min_decryption_version=2, min_encryption_version=2)
    api.TrimKey(key=key, min_available_version=2)
    worker.wait_ready(lambda: "ran worker tasks" in worker.log() and "TASK_DESTROY" in worker.log())
    assert "nothing was destroyed" in worker.log()
    worker.stop()
    start("login-free")
    cluster.psql("UPDATE card_removals SET claimed_until = 0")
    wait_until(lambda: object_id.encode() not in token.tool("--list-objects"), "both halves to be destroyed")


def test_a_key_that_another_worker_made_is_found_while_calls_are_in_flight(cluster, api, start):
    other, older = start(*NSHIELD), on_token(api, "ecdsa-p256")
    worker_id = workers_by_pid(cluster)[other.worker.pid]["id"]
    cluster.kmsctl("cluster", "drain", "--worker", worker_id)
    maker, newer = start(*NSHIELD), on_token(api, "ecdsa-p256")
    maker.worker.stop()
    cluster.kmsctl("cluster", "drain", "--worker", worker_id, "--undo")
    wait_until(lambda: is_ready(cluster, other.worker.pid), "the first worker to serve again")

    done = threading.Event()

    def keep_signing() -> None:
        while not done.is_set():
            results = api.Batch(calls=[pb.Call(sign=pb.SignRequest(key=older))] * 8).results
            assert {result.message for result in results} == {""}
    with ThreadPoolExecutor() as pool:
        loops = [pool.submit(keep_signing) for _ in range(3)]
        try:
            wait_until(lambda: other.count("signatures") > 30, "the calls to flow")
            assert api.Sign(key=newer).signature
        finally:
            done.set()
    assert [loop.exception() for loop in loops] == [None] * 3
    assert other.count("starts") == 2


def test_a_generation_that_moves_to_another_worker_gives_no_two_keys_one_id(api, start, spawn):
    """The second worker's module does not show the key that the first made before it failed."""
    token = start(*NSHIELD)
    token.start_worker(spawn)
    token.switch_on("read-fails-once")
    key = on_token(api, "aes256-gcm96")
    assert not (token.folder / "read-fails-once").exists()

    sealed = [api.Encrypt(key=key, plaintext=b"secret").ciphertext for _ in range(8)]
    assert {code_of(api.Decrypt, key=key, ciphertext=each) for each in sealed * 3} == {"OK"}
    token.worker.stop()
    token.start_worker(spawn)
    assert {code_of(api.Decrypt, key=key, ciphertext=each) for each in sealed * 3} == {"OK"}


def test_calls_for_a_key_that_is_gone_restart_the_module_once(api, start):
    maker = start()
    before, key = maker.keys().keys(), on_token(api, "ecdsa-p256")
    (object_id,) = maker.keys().keys() - before
    maker.worker.stop()
    maker.tool("--delete-object", "--type", "privkey", "--id", object_id)
    token = start(*OPENSC)
    for _ in range(20):
        with refused("UNAVAILABLE", "it was deleted, or relabelled"):
            api.Sign(key=key)
    assert token.count("starts") == 2


def test_restarts_are_limited_however_many_keys_are_missed(api, start):
    token, began = start(*OPENSC), time.monotonic()
    for _ in range(20):
        with refused("INVALID_ARGUMENT", "has no private key"):
            on_token(api, "ecdsa-p256", adopt_object=f"pkcs11:object={unique()}")
    assert 2 <= token.count("starts") <= 2 + (time.monotonic() - began) / 5


def test_no_restart_cuts_a_call_short(api, model, spawn):
    token = model(*OPENSC, "hang")
    token.start_worker(spawn, "--pkcs11-timeout=2m")
    key = on_token(api, "ecdsa-p256")
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(api.Sign, key=key)
        try:
            wait_until(lambda: token.count("signatures"), "the call to reach the token")
            with refused("INVALID_ARGUMENT", "has no private key"):
                on_token(api, "ecdsa-p256", adopt_object="pkcs11:object=absent")
        finally:
            token.switch_off("hang")
    assert stuck.result().signature and token.count("starts") == 1


def test_a_destroy_reaches_a_key_that_the_module_did_not_show(cluster, api, start):
    other = start(*OPENSC)
    worker_id = workers_by_pid(cluster)[other.worker.pid]["id"]
    cluster.kmsctl("cluster", "drain", "--worker", worker_id)
    maker = start()
    before, key = maker.keys().keys(), on_token(api, "ecdsa-p256")
    (object_id,) = maker.keys().keys() - before
    api.RotateKey(key=key)
    maker.worker.stop()
    cluster.kmsctl("cluster", "drain", "--worker", worker_id, "--undo")

    api.UpdateKey(key=key, min_decryption_version=2, min_encryption_version=2)
    api.TrimKey(key=key, min_available_version=2)
    wait_until(lambda: object_id.encode() not in other.tool("--list-objects"), "both halves to be destroyed")
    assert other.count("starts") == 2


# ---- YubiHSM

def test_a_token_that_cannot_store_an_id_is_named_and_not_asked_again(cluster, api, start):
    token = start(*YUBIHSM, "no-opaque")
    start(*YUBIHSM, "no-opaque")
    before = token.keys().keys()
    with refused("FAILED_PRECONDITION", "opaque objects"):
        on_token(api, "ecdsa-p256")
    (left,) = token.keys().keys() - before

    def doctor() -> str:
        return cluster.run("kmsctl", "doctor", "--root-key", cluster.dir / "root.key", status=None).stdout.decode()
    # The doctor learns of an HSM from the status that the coordinator stores, which lags behind a worker's joining.
    wait_until(lambda: f";id=%{left[:2]}%{left[2:]}:" in doctor(), "the doctor to name the orphan")
    for half in "privkey", "pubkey":
        token.tool("--delete-object", "--type", half, "--id", left)
