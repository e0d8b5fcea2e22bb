"""The Cryptech driver against the emulator, over a socket and a pseudo-terminal."""

import hashlib
import struct

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, utils

from harness import BIN, run, wait_until
from harness.card import GENERATE_EC, LOGIN, OPEN, PIN, Driver, Emulator, RawClient

SIGN, WRAP, TOKEN, EXPORTABLE = 1, 2, 8, 32
MESSAGE = b"a message"
DIGEST = hashlib.sha256(MESSAGE).hexdigest()
DIGEST_INFO = "3031300d060960864801650304020105000420" + DIGEST


def logged_in(card, client=1, **options):
    driver = Driver(card.kind, card.path, client, **options)
    driver.ok("login", PIN.encode().hex())
    return driver


def public_key(driver, handle):
    return serialization.load_der_public_key(bytes.fromhex(driver.ok("pkey_get_public_key", handle)[0]))


def check_ecdsa(driver, handle, key):
    fixed = driver.ok("pkey_sign", handle, DIGEST)[0]
    r, s = int(fixed[:len(fixed) // 2], 16), int(fixed[len(fixed) // 2:], 16)
    key.verify(utils.encode_dss_signature(r, s), MESSAGE, ec.ECDSA(hashes.SHA256()))


@pytest.mark.parametrize("kind, flags", [("socket", []), ("socket", ["--multiplexer"]), ("serial", [])])
def test_signatures_are_real(spawn, short_tmp, kind, flags):
    card = Emulator(spawn, short_tmp, *flags, kind=kind)
    with logged_in(card, client=77) as driver:
        assert len(driver.ok("get_random", 16368)[0]) == 2 * 16368  # Long enough to hold every byte that a tty minds.
        handle, _ = driver.ok("pkey_generate_rsa", 1024, SIGN)
        signature = driver.ok("pkey_sign", handle, DIGEST_INFO)[0]
        public_key(driver, handle).verify(bytes.fromhex(signature), MESSAGE, padding.PKCS1v15(), hashes.SHA256())
        assert driver.ok("pkey_verify", handle, DIGEST_INFO, signature) == ["1"]
        assert driver.ok("pkey_verify", handle, DIGEST_INFO[:-2], signature) == ["0"]
        driver.ok("pkey_delete", handle)
        for curve in 1, 2, 3:
            handle, _ = driver.ok("pkey_generate_ec", curve, SIGN)
            check_ecdsa(driver, handle, public_key(driver, handle))
            driver.ok("pkey_close", handle)
    counters = card.counters()
    assert (counters["logins"], counters["handles"], counters["keys"]) == (0, 0, 0)


def test_a_key_moves_to_another_card_and_survives_its_restart(spawn, short_tmp):
    source, target = Emulator(spawn, short_tmp), Emulator(spawn, short_tmp, "--state", short_tmp / "flash")
    with logged_in(source) as sender, logged_in(target) as receiver:
        transport, volatile = receiver.ok("pkey_generate_rsa", 1024, WRAP)
        handle, _ = sender.ok("pkey_generate_ec", 1, SIGN | EXPORTABLE)
        key = public_key(sender, handle)
        wrapper, _ = sender.ok("pkey_load", receiver.ok("pkey_get_public_key", transport)[0], WRAP)
        copy, uuid = receiver.ok("pkey_import", transport, *sender.ok("pkey_export", handle, wrapper), SIGN | TOKEN)
        receiver.ok("pkey_set_attributes", copy, 3, b"label".hex())
        assert "status 26" in receiver.fails("pkey_export", copy, transport)
        target.process.kill()
        assert "UNAVAILABLE lost the card" in receiver.fails("get_version")
    target.process.wait()
    target.start()
    with logged_in(target) as driver:
        assert driver.ok("pkey_match", 0, 0, 0, 8, "00", 3, b"label".hex()) == ["3", uuid]
        check_ecdsa(driver, driver.ok("pkey_open", uuid)[0], key)
        assert "NOT_FOUND" in driver.fails("pkey_open", volatile)


def test_full_tables_name_their_remedies(spawn, short_tmp):
    card = Emulator(spawn, short_tmp)
    with RawClient(card.path) as other, logged_in(card, client=100) as driver, Driver("socket", card.path, 101) as late:
        assert [other.call(LOGIN, 1, PIN.encode(), client=n)[0] for n in range(1, 11)] == [0] * 9 + [25]
        assert "restart cryptech_muxd" in late.fails("login", PIN.encode().hex())
        assert "1024 to 4096 bits" in driver.fails("pkey_generate_rsa", 512, SIGN)
        assert card.counters()["handles"] == 0
        uuid = other.call(GENERATE_EC, 0, 1, SIGN | TOKEN)[1][8:]
        assert [other.call(OPEN, 0, uuid)[0] for _ in range(256)] == [0] * 255 + [23]
        assert "restart the card" in driver.fails("pkey_open", uuid.hex())


@pytest.mark.parametrize("kind, fault, words", [
    ("socket", "hang", "did not answer within 1500 ms"), ("socket", "garbage", "with garbage"),
    ("socket", "vanish", "lost the card"), ("serial", "garbage", "did not answer")])
def test_a_fault_ends_the_client_and_a_new_one_works(spawn, short_tmp, kind, fault, words):
    card = Emulator(spawn, short_tmp, kind=kind)
    with logged_in(card, timeout_ms=1500) as driver:
        card.fault_file.write_text(fault)
        assert words in driver.fails("get_random", 8)
        card.fault_file.unlink()
        assert words in driver.fails("get_random", 8)  # Its next reply could be the last call's.
    with logged_in(card) as driver:
        assert driver.ok("get_version") == [str(0x01010100)]
        assert card.counters()["logins"] == 1


def test_the_serial_line_has_one_owner(spawn, short_tmp):
    card = Emulator(spawn, short_tmp, kind="serial")
    with logged_in(card), Driver("serial", card.path) as second:
        assert "another program has the card" in " ".join(second.receive())
    with Driver("serial", card.pin_file) as driver:
        assert "is not a serial line" in " ".join(driver.receive())


def test_the_multiplexer_numbers_its_clients_and_logs_them_out(spawn, short_tmp):
    card = Emulator(spawn, short_tmp, "--multiplexer")
    with RawClient(card.path) as first, RawClient(card.path) as second:
        assert first.call(LOGIN, 1, PIN.encode(), client=5)[0] == 0
        assert second.call(GENERATE_EC, 0, 1, SIGN, client=5)[0] == 26
        assert first.call(GENERATE_EC, 0, 1, SIGN, client=6)[1][:4] == struct.pack(">I", 1 << 16)
    wait_until(lambda: card.counters()["logins"] == 0, "the logout")
    assert card.counters()["handles"] == 1


def test_the_emulator_overwrites_no_other_file(short_tmp):
    (short_tmp / "pin").write_text(PIN)
    (short_tmp / "notes").write_text("mine")
    for flags in ["--socket", "notes"], ["--pty", "notes"], ["--socket", "card", "--state", "notes"]:
        done = run(BIN / "keymill-card-emulator", "--pin-file", "pin", *flags, cwd=short_tmp, status=1, timeout=30)
        assert b"notes" in done.stderr and (short_tmp / "notes").read_text() == "mine"
