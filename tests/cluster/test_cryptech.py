"""Keys on a group of emulated Cryptech cards, through a whole cluster."""

import contextlib
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding

from harness import BIN, unique, wait_until
from harness.card import GENERATE_EC, LOGIN, OPEN, Emulator, RawClient, read_counters
from harness.rpc import pb, refused

CARDS = (1, 2)
TIMEOUT = "--card-timeout=3s"


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster("--emulated-cards", len(CARDS), "--card-arg=--blinding=on", "--card-arg=--speed-up=10",
                               f"--worker-arg={TIMEOUT}", "--coordinator-arg=--deletion-wait=1s")


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.grpc()


class Key:
    def __init__(self, cluster, api, key_type="ecdsa-p256", group="default"):
        self.api, self.name = api, unique()
        api.CreateKey(key=self.name, type=key_type, backend="cryptech", group=group, deletion_allowed=True)
        self.public = serialization.load_pem_public_key(cluster.kmsctl("key", "public", self.name))
        self.is_rsa = key_type.startswith("rsa")

    def sign(self, algorithm=hashes.SHA256(), **options):
        """Signs, and has OpenSSL verify."""
        message = unique().encode()
        reply = self.api.Sign(key=self.name, input=message, padding=pb.PADDING_PKCS1V15 if self.is_rsa else 0,
                              hash=f"HASH_ALGORITHM_{algorithm.name.upper()}", **options)
        scheme = (padding.PKCS1v15(), algorithm) if self.is_rsa else (ec.ECDSA(algorithm),)
        self.public.verify(reply.signature[5:], message, *scheme)


@pytest.fixture(scope="module")
def rsa(cluster, api):
    return Key(cluster, api, "rsa-2048")


def test_a_card_signs_with_the_hash_none(api, rsa):
    signed = api.Sign(key=rsa.name, input=b"as it is", hash=pb.HASH_ALGORITHM_NONE, prehashed=True,
                      padding=pb.PADDING_PKCS1V15)
    assert rsa.public.recover_data_from_signature(signed.signature[5:], padding.PKCS1v15(), None) == b"as it is"


def counters(cluster, number):
    name = f"card-{number}"
    return read_counters(lambda: cluster.log(name), lambda sent: cluster.send_signal(name, sent))


def card_at(api, location):
    return next((card for card in api.ListCards().cards if card.location.endswith(str(location))), pb.Card())


def wait_for(api, location, state="ready", words=""):
    def found():
        return [worker for worker in api.GetClusterStatus().workers
                if worker.card.endswith(str(location)) and worker.state == state and words in worker.detail]
    wait_until(found, f"{location} to be {state} ({words})")


def set_fault(cluster, number, fault):
    (cluster.dir / "run" / f"card-{number}.fault").write_text(fault)


@contextlib.contextmanager
def load(call, threads=8):
    """Keeps calling until the block ends. No call may fail."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            call()
    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield
        finally:
            stop.set()
    for thread in running:
        thread.result()


def wait_for_signatures(cluster, number, count=5):
    goal = counters(cluster, number)["signatures"] + count
    wait_until(lambda: counters(cluster, number)["signatures"] >= goal, f"card {number} to sign")


def start_worker(cluster, spawn, card, group, pin_file=None):
    return spawn(BIN / "keymill-worker", "--coordinator", f"ipc://{cluster.dir}/run/coordinator-1.sock", "--root-key",
                 cluster.dir / "root.key", "--backend", "cryptech", "--group", group, TIMEOUT,
                 "--card-socket" if card.kind == "socket" else "--card-device", card.path,
                 "--card-pin-file", pin_file or card.pin_file, "--card-transport-bits", 2048)


def logged_id(worker):
    return wait_until(lambda: re.search(r'"card_id":"(\w+)"', worker.log()), "the card's id")[1]


def offline(cluster, *words):
    return cluster.kmsctl(*words, "--root-key", cluster.dir / "root.key").decode()


@pytest.mark.parametrize("key_type", ["rsa-2048", "ecdsa-p256", "ecdsa-p384", "ecdsa-p521"])
def test_each_type_signs_with_each_hash_and_is_on_every_card_at_once(cluster, api, key_type):
    before = [card.keys for card in api.ListCards().cards]
    key = Key(cluster, api, key_type)
    assert [card.keys for card in api.ListCards().cards] == [count + 1 for count in before]
    for algorithm in hashes.SHA256(), hashes.SHA384(), hashes.SHA512():
        key.sign(algorithm)


def test_what_a_card_lacks_is_refused_by_name(cluster, api, rsa):
    with refused("UNIMPLEMENTED", "RSA-PSS"):
        api.Sign(key=rsa.name, input=b"x")
    with refused("UNIMPLEMENTED", "encrypt"):
        api.Encrypt(key=rsa.name, plaintext=b"x")
    with refused("UNIMPLEMENTED", "nor do Cryptech cards"):
        api.Encrypt(key=rsa.name, plaintext=b"x", mechanism={"hash": pb.HASH_ALGORITHM_SHA1})
    for key_type in "aes256-gcm96", "ed25519":
        with refused("UNIMPLEMENTED", key_type):
            api.CreateKey(key=unique(), type=key_type, backend="cryptech")
    with refused("INVALID_ARGUMENT", "rsa-1024"):
        api.CreateKey(key=unique(), type="rsa-1024", backend="cryptech")
    with refused("INVALID_ARGUMENT", "exportable"):
        api.CreateKey(key=unique(), type="ecdsa-p256", backend="cryptech", exportable=True)


def test_many_clients_queue_in_the_coordinator_and_each_card_gets_two_calls(cluster, api, rsa):
    with load(rsa.sign, threads=24):
        wait_until(lambda: any(worker["backend"] == "cryptech" and worker["queued"] and worker["in_flight"]
                               for worker in cluster.status()["workers"]), "a queue in the status")
        shown = cluster.kmsctl("cluster", "status").decode()
        for number in CARDS:
            wait_for_signatures(cluster, number, 20)
    assert "card-1.sock" in shown
    for number in CARDS:
        assert counters(cluster, number)["most_in_flight"] == 2 and counters(cluster, number)["logins"] == 4
        wait_until(lambda: counters(cluster, number)["handles"] == 0, "idle handles to be closed")


@pytest.mark.parametrize("fault", ["hang", "garbage", "wrong-signature", "vanish"])
def test_a_card_that_fails_under_load_loses_no_call_and_rejoins(cluster, api, rsa, fault):
    with load(rsa.sign):
        wait_for_signatures(cluster, 1)
        set_fault(cluster, 1, fault)
        wait_for(api, "card-1.sock", "unhealthy")
        wait_for_signatures(cluster, 2)
        set_fault(cluster, 1, "")
        wait_for(api, "card-1.sock")
        wait_for_signatures(cluster, 1)
    wait_until(lambda: counters(cluster, 1)["handles"] == 0, "the handles that the fault left to be closed")


def test_with_every_card_hung_calls_end_by_their_deadline_and_software_keys_serve(cluster, api, rsa):
    software = cluster.new_key("ecdsa-p256")
    for number in CARDS:
        set_fault(cluster, number, "hang")
    stuck = [api.stub.Sign.future(pb.SignRequest(key=rsa.name, input=b"x", padding=pb.PADDING_PKCS1V15),
                                  metadata=api.metadata, timeout=60) for _ in range(32)]
    api.Sign(key=software, input=b"x")
    assert not any(call.done() for call in stuck)  # The software key did not wait behind them.
    assert {call.code().name for call in stuck} == {"UNAVAILABLE"}
    with refused("UNAVAILABLE", "card"):  # And a software worker, which is there, does not stand in.
        rsa.sign()
    for number in CARDS:
        set_fault(cluster, number, "")
    for number in CARDS:
        wait_for(api, f"card-{number}.sock")
    rsa.sign()


def test_a_card_that_was_away_catches_up_on_new_and_destroyed_keys(cluster, api):
    doomed = Key(cluster, api)
    held = counters(cluster, 2)["keys"]
    cluster.kill("card-2")
    cluster.kill("card-worker-2")
    wait_until(lambda: "absent" in [card.state for card in api.ListCards().cards], "the card to be missed")
    keys = [Key(cluster, api), Key(cluster, api)]
    api.DeleteKey(key=doomed.name)
    wait_until(lambda: counters(cluster, 1)["keys"] == held + 1, "the first card to destroy its copy")
    assert cluster.psql("SELECT count(*) FROM card_removals") == "1"
    cluster.up()
    cluster.psql("UPDATE card_removals SET claimed_until = 0")  # Spares the test the pause between attempts.
    wait_until(lambda: cluster.psql("SELECT count(*) FROM card_removals") == "0", "the removal to finish")
    wait_until(lambda: card_at(api, "card-2.sock").missing_keys == 0, "the copies")
    assert counters(cluster, 2)["keys"] == held + 1
    set_fault(cluster, 1, "vanish")
    for key in keys:
        key.sign()
    set_fault(cluster, 1, "")
    wait_for(api, "card-1.sock")


def test_only_an_enrolled_card_gets_copies_also_over_a_serial_line(cluster, api, spawn, short_tmp):
    first, second = Emulator(spawn, short_tmp), Emulator(spawn, short_tmp, kind="serial")
    workers = [start_worker(cluster, spawn, first, "later")]
    wait_for(api, first.path)
    key = Key(cluster, api, group="later")
    workers.append(start_worker(cluster, spawn, second, "later"))
    wait_for(api, second.path)
    first_id, second_id = map(logged_id, workers)
    offline(cluster, "card", "enrol", first_id, "--group", "later")
    offline(cluster, "card", "enrol", second_id, "--group", "elsewhere")
    api.RotateKey(key=key.name, timeout=60)
    for _ in range(6):  # Some go to the card without the key first.
        key.sign(key_version=1)
    card = card_at(api, second.path)
    assert (card.id, card.enrolled) == (second_id, False) and card.missing_keys >= 1
    assert "it is not enrolled" in offline(cluster, "doctor")
    assert "elsewhere" in cluster.kmsctl_fails("card", "enrol", second_id, "--root-key", cluster.dir / "root.key")

    offline(cluster, "card", "remove", second_id, "--yes")
    offline(cluster, "card", "enrol", second_id, "--group", "later")
    wait_until(lambda: card_at(api, second.path).keys == 2, "the copies")
    assert workers[0].stop() == 0
    assert (first.counters()["logins"], first.counters()["handles"]) == (0, 0)
    with load(lambda: key.sign(key_version=1), threads=4):
        wait_until(lambda: second.counters()["signatures"] > 50, "signatures over the serial line")
    for card_id in first_id, second_id:
        offline(cluster, "card", "remove", card_id, "--yes")


def test_a_wrong_pin_is_sent_once(cluster, api, spawn, short_tmp):
    card = Emulator(spawn, short_tmp, "--speed-up", 1000)
    (short_tmp / "wrong").write_text("not-the-pin")
    worker = start_worker(cluster, spawn, card, "locked", short_tmp / "wrong")
    wait_for(api, card.path, "unhealthy", "the PIN is wrong")
    with pytest.raises(subprocess.TimeoutExpired):
        worker.wait(2.5)  # Two more probes.
    assert card.counters()["wrong_pins"] == 1 and "not-the-pin" not in worker.log()


def test_a_card_without_free_handles_names_the_remedy(cluster, api, spawn, short_tmp):
    card = Emulator(spawn, short_tmp)
    with RawClient(card.path) as leaky:
        leaky.call(LOGIN, 1, card.pin_file.read_bytes().strip())
        uuid = leaky.call(GENERATE_EC, 0, 1, 9)[1][8:]
        while leaky.call(OPEN, 0, uuid)[0] == 0:
            pass
    start_worker(cluster, spawn, card, "full")
    wait_for(api, card.path, "unhealthy", "restart the card")
    card.process.stop()
    card.start()
    wait_for(api, card.path)


def test_a_worker_needs_to_be_told_where_its_card_is(cluster):
    done = cluster.run(BIN / "keymill-worker", "--coordinator", f"ipc://{cluster.dir}/run/coordinator-1.sock",
                       "--root-key", cluster.dir / "root.key", "--backend", "cryptech", status=1)
    assert b"--card-socket or --card-device" in done.stderr


def test_a_crash_before_the_commit_loses_nothing_and_the_doctor_lists_the_orphan(cluster, api, rsa):
    assert "none has an orphan" in offline(cluster, "doctor")
    held, name = counters(cluster, 1)["keys"], unique()
    with subprocess.Popen(["psql", "-qAt", cluster.env["KEYMILL_DATABASE_URL"]], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as blocker:
        print("BEGIN; SELECT 1 FROM head FOR UPDATE;", file=blocker.stdin, flush=True)
        blocker.stdout.readline()
        creation = api.stub.CreateKey.future(pb.CreateKeyRequest(key=name, type="ecdsa-p256", backend="cryptech",
                                                                 group="default"), metadata=api.metadata)
        wait_until(lambda: all(counters(cluster, number)["keys"] > held for number in CARDS), "the key on the cards")
        cluster.kill("coordinator-1", signal.SIGKILL)
    assert creation.code().name == "UNAVAILABLE"
    cluster.up()
    assert len(re.findall(r"has the orphan [-0-9a-f]{36}", offline(cluster, "doctor"))) == len(CARDS)
    cluster.kmsctl("key", "create", name, "--type", "ecdsa-p256", "--backend", "cryptech", "--group", "default")
    cluster.kmsctl("sign", rsa.name, "--padding", "pkcs1v15", stdin=b"x")


def test_a_key_whose_reply_was_lost_is_listed_too(cluster, spawn, short_tmp):
    api, card = cluster.grpc(), Emulator(spawn, short_tmp)
    start_worker(cluster, spawn, card, "lossy")
    wait_for(api, card.path)
    card.fault_file.write_text("lose-new-key")
    with refused("UNAVAILABLE", "garbage"):
        Key(cluster, api, group="lossy")
    card.fault_file.unlink()
    wait_until(lambda: card_at(api, card.path).orphan_count == 1, "the key without a label to be listed")
