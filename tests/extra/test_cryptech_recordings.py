"""Pins the emulator and the driver to exchanges that were recorded from the card's own library, libhal."""

import csv
import json
import re
import socket

import pytest

from harness import REPO
from harness.card import Driver, Emulator, RawClient, read_frame, slip, unslip


@pytest.fixture(scope="module")
def recordings(shared):
    return json.loads((shared / "data" / "cryptech-exchanges.json").read_text())


def replay(card, scenario):
    live = {}  # This run's values of the fields that are random.
    for exchange in scenario["exchanges"]:
        request = bytes.fromhex(exchange["request"])
        for use in exchange.get("uses", []):
            message = bytearray(unslip(request))
            message[use["offset"]:use["offset"] + use["length"]] = live[use["from"]]
            request = slip(bytes(message))
        card.socket.sendall(request)
        if exchange["reply"] is None:  # A reply to it would be taken for the next one's.
            continue
        frame = read_frame(card.socket)
        got, wanted = bytearray(unslip(frame)), unslip(bytes.fromhex(exchange["reply"]))
        assert frame == slip(bytes(got))
        for field in exchange["random"]:
            place = slice(field["offset"], field["offset"] + field["length"])
            live[f"{exchange['id']}.{field['field']}"] = bytes(got[place])
            got[place] = wanted[place]
        assert got.hex() == wanted.hex(), f"{scenario['name']}: {exchange['id']}"
        for _ in range(exchange.get("repeat", 1) - 1):
            card.socket.sendall(request)
            assert unslip(read_frame(card.socket))[:12] == wanted[:12]
    return len(scenario["exchanges"])


def test_the_emulator_gives_every_recorded_reply(recordings, spawn, short_tmp):
    replayed = 0
    for scenario in recordings["scenarios"]:
        with RawClient(Emulator(spawn, short_tmp, pin=recordings["user_pin"]).path) as card:
            replayed += replay(card, scenario)
    assert replayed == 161


# For each function of the driver: the fields that it takes, and those that it always sends as they are here.
CALLS = {
    "get_version": ([], {}),
    "get_random": (["length"], {}),
    "login": (["pin"], {"user": 1}),
    "is_logged_in": ([], {"user": 1}),
    "logout": ([], {}),
    "pkey_load": (["der", "flags"], {}),
    "pkey_open": (["uuid"], {}),
    "pkey_generate_rsa": (["bits", "flags"], {"exponent": "010001"}),
    "pkey_generate_ec": (["curve", "flags"], {}),
    "pkey_close": (["pkey"], {}),
    "pkey_delete": (["pkey"], {}),
    "pkey_get_public_key": (["pkey"], {"der_max": 1024}),
    "pkey_sign": (["pkey", "input"], {"hash": 0, "signature_max": 1024}),
    "pkey_verify": (["pkey", "input", "signature"], {"hash": 0}),
    "pkey_match": (["mask", "flags", "state", "result_max", "previous", "attributes"], {"type": 0, "curve": 0}),
    "pkey_set_attributes": (["pkey", "attributes"], {}),
    "pkey_get_attributes": (["pkey", "types"], {"buffer_max": 256}),
    "pkey_export": (["pkey", "kekek"], {"pkcs8_max": 8192, "kek_max": 1024}),
    "pkey_import": (["kekek", "pkcs8", "kek", "flags"], {}),
}
# Requests that are malformed on purpose, or that the driver refuses by itself.
NEVER_SENT = {"version-empty-frames", "version-trailing", "runt", "short-arguments", "random-too-long",
              "login-short-pin", "open-short-name", "generate-512", "remove"}


def words(value):
    if isinstance(value, (list, dict)):
        return [word for item in (value.values() if isinstance(value, dict) else value) for word in words(item)]
    return [str(value)] if value != "" else []


def expected_results(exchange):
    fields = {name: value for name, value in exchange["reply_fields"].items() if not name.startswith("status")}
    if exchange["function"] == "pkey_verify":
        return ["1" if exchange["reply_fields"]["status"] == 0 else "0"]
    if exchange["function"] == "pkey_open":
        fields["uuid"] = exchange["request_fields"]["uuid"]
    if exchange["function"] == "pkey_get_attributes":
        return [attribute["value"] for attribute in fields["attributes"]]
    return words(fields)


def test_the_driver_sends_the_recorded_requests_and_reads_the_recorded_replies(recordings, short_tmp):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(short_tmp / "card"))
    listener.listen()
    listener.settimeout(60)
    pinned = []
    for exchange in (exchange for scenario in recordings["scenarios"] for exchange in scenario["exchanges"]):
        function, fields = exchange["function"], exchange["request_fields"]
        if function not in CALLS or exchange["id"] in NEVER_SENT or not CALLS[function][1].items() <= fields.items():
            continue
        with Driver("socket", short_tmp / "card", fields["client"]) as driver, listener.accept()[0] as connection:
            connection.settimeout(60)
            driver.send(function, *words([fields[name] for name in CALLS[function][0]]))
            assert read_frame(connection).hex() == exchange["request"], exchange["id"]
            connection.sendall(bytes.fromhex(exchange["reply"]))
            answer, status = driver.receive(), exchange["reply_fields"]["status"]
            if status == 0 or (function, status) == ("pkey_verify", 17):
                assert answer == ["ok", *expected_results(exchange)], exchange["id"]
            else:
                assert f"refused {function} with status {status}:" in " ".join(answer), exchange["id"]
        pinned.append(function)
    listener.close()
    assert set(pinned) == set(CALLS) and len(pinned) >= 120


def test_the_rates_that_the_model_is_judged_by_are_the_published_ones(shared):
    header = (REPO / "bench" / "experiments" / "alpha_published.h").read_text()
    carried = {(blinding, bits, str(clients)): float(rate)
               for blinding, bits, rates in re.findall(r'{"(\w+)", (\d+), {(.*?)}}', header)
               for clients, rate in enumerate(rates.split(","), 1)}
    with (shared / "data" / "alpha-rsa-2018.csv").open() as file:
        published = {(row["blinding"], row["bits"], row["clients"]): float(row["sigs_per_second"])
                     for row in csv.DictReader(file)}
    assert len(carried) == 48 and carried == pytest.approx(published, rel=1e-4)
