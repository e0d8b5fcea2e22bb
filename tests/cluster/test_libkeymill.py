"""libkeymill against a real cluster. Its frames, retries and failover have unit tests with mock coordinators."""

from harness import BIN, REPO, TEST_BIN, free_port, run, unique


def test_the_public_functions_work(cluster):
    cluster.run(TEST_BIN / "programs_public_api", unique())


def test_a_client_passes_over_a_dead_address_and_names_it_when_it_is_the_only_one(cluster):
    dead = f"tcp://127.0.0.1:{free_port()}"
    cluster.kmsctl("key", "list", KEYMILL_ADDR=f"{dead},{cluster.address()}")
    assert f"no coordinator is reachable: cannot connect to {dead}" in cluster.kmsctl_fails(
        "key", "list", KEYMILL_ADDR=dead)


def test_the_shared_library_exports_its_header_and_nothing_else():
    headers = (REPO / "client/include/keymill.h").read_text() + (REPO / "common/include/keymill/types.h").read_text()
    declared = {line.split("(")[0].split()[-1].lstrip("*") for line in headers.splitlines()
                if line.startswith("KM_PUBLIC")}
    symbols = run("nm", "--dynamic", "--defined-only", BIN.parent / "lib" / "libkeymill.so.1").stdout.decode()
    assert {line.split()[2].split("@")[0] for line in symbols.splitlines()} == declared | {"KEYMILL_1"}
