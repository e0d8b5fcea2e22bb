"""Trimmed versions wait for their destruction, and until then can be brought back."""

import time

import pytest

from harness import run, unique, wait_until
from harness.history import random_history
from harness.recovery import empty_database, restart_workers, wrapping_keys
from harness.rpc import pb, refused

WEEK = 7 * 86400


@pytest.fixture(scope="module")
def site(make_module_cluster):
    """The first coordinator waits for the usual week. A trim or a deletion made on the second waits for a second."""
    cluster = make_module_cluster("--softhsm", "--emulated-cards", 2, "--card-arg=--speed-up=10", coordinators=2)
    cluster.kill("coordinator-2")
    cluster.up("--coordinator-arg=--deletion-wait=1s")
    cluster.use_only_first_coordinator()
    cluster.root = ["--root-key", cluster.dir / "root.key"]
    return cluster


@pytest.fixture(scope="module")
def api(site):
    return site.grpc()


@pytest.fixture(scope="module")
def hasty(site):
    return site.grpc(address=site.front("grpc", 2))


def key_with_history(api, versions: int, **fields):
    """The key, which from now on uses only its last version, and a ciphertext of each version."""
    key = api.CreateKey(key=unique(), deletion_allowed=True, **fields).key
    ciphertexts = [api.Encrypt(key=key.name, plaintext=b"x").ciphertext]
    for _ in range(versions - 1):
        api.RotateKey(key=key.name)
        ciphertexts.append(api.Encrypt(key=key.name, plaintext=b"x").ciphertext)
    api.UpdateKey(key=key.name, min_decryption_version=versions, min_encryption_version=versions)
    return key, ciphertexts


def numbers(key) -> list[int]:
    return [version.number for version in key.versions]


def trims(key) -> list[tuple[int, int]]:
    return [(trim.first_version, trim.last_version) for trim in key.trims]


def waiting_rows(site, key) -> list[str]:
    return site.psql(f"SELECT number FROM trimmed_versions WHERE key_id = '{key.id}' ORDER BY 1").split()


def untrim_and_decrypt(api, key, ciphertexts) -> None:
    api.UntrimKey(key=key.name)
    api.UpdateKey(key=key.name, min_decryption_version=1)
    assert {api.Decrypt(key=key.name, ciphertext=each).plaintext for each in ciphertexts} == {b"x"}


def test_kmsctl_shows_what_waits_and_brings_it_back(site, api):
    key, ciphertexts = key_with_history(api, 4)
    site.kmsctl("key", "trim", key.name, "--min-available-version", 3, "--yes")
    (trim,) = api.DescribeKey(key=key.name).key.trims
    assert abs(trim.destroy_time - time.time() - WEEK) < 600
    until = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(trim.destroy_time))
    last_line = site.kmsctl("key", "describe", key.name).decode().splitlines()[-1]
    assert last_line.startswith("1 to 2") and until in last_line
    with refused("FAILED_PRECONDITION"):
        api.Decrypt(key=key.name, ciphertext=ciphertexts[0])

    site.kmsctl("key", "untrim", key.name)
    back = api.DescribeKey(key=key.name).key
    assert (numbers(back), trims(back), back.min_available_version, back.min_decryption_version) == (
        [1, 2, 3, 4], [], 0, 4)
    site.kmsctl("key", "update", key.name, "--min-decryption-version", 1)
    assert api.Decrypt(key=key.name, ciphertext=ciphertexts[0]).plaintext == b"x"
    assert "no trimmed versions" in site.kmsctl_fails("key", "untrim", key.name)
    details = {record.operation: record.detail for record in api.ListAudit(subject=key.name).records}
    assert details["key.trim"] == f"min_available_version=3 destroy_time={trim.destroy_time}"
    assert details["key.untrim"] == "min_available_version=0 versions=2"
    assert site.psql("SELECT max(version) > 1 FROM schema_migrations") == "t", "release 1.0.0 must not start now"


def test_a_part_of_a_trim_can_come_back(api):
    key, _ = key_with_history(api, 6)
    api.TrimKey(key=key.name, min_available_version=4)
    assert trims(api.TrimKey(key=key.name, min_available_version=6).key) == [(1, 3), (4, 5)]
    part = api.UntrimKey(key=key.name, min_available_version=3).key
    assert (numbers(part), trims(part), part.min_available_version) == ([3, 4, 5, 6], [(1, 2)], 3)
    with refused("FAILED_PRECONDITION", "the newest that does is 2"):
        api.UntrimKey(key=key.name, min_available_version=3)
    assert numbers(api.UntrimKey(key=key.name).key) == [1, 2, 3, 4, 5, 6]


def test_an_untrim_does_not_take_a_key_past_its_limit(cluster):
    api, name = cluster.grpc(), unique()
    history = random_history(api, 10000)
    api.ImportKey(key=name, versions=history.versions, shared_wrapping_key=history.shared, migrated=True,
                  min_decryption_version=3, min_encryption_version=3)
    api.TrimKey(key=name, min_available_version=3, omit_versions=True)
    api.RotateKey(key=name, omit_versions=True)
    with refused("FAILED_PRECONDITION", "1 of the 2 can come back"):
        api.UntrimKey(key=name, omit_versions=True)
    assert len(api.UntrimKey(key=name, min_available_version=2).key.versions) == 10000


def test_each_trim_ends_at_its_own_time(site, api, hasty):
    key, _ = key_with_history(api, 4)
    hasty.TrimKey(key=key.name, min_available_version=2)
    api.TrimKey(key=key.name, min_available_version=3)
    hasty.TrimKey(key=key.name, min_available_version=4)
    wait_until(lambda: trims(api.DescribeKey(key=key.name).key) == [(2, 2)], "the two short waits to end")
    assert waiting_rows(site, key) == ["2"]
    records = api.ListAudit(subject=key.name, principal="(housekeeping)").records
    assert [(record.operation, record.detail) for record in records] == [
        ("key.destroy-versions", f"id={key.id} first_version={number} last_version={number}") for number in (1, 3)]
    assert numbers(api.UntrimKey(key=key.name).key) == [2, 4]
    with refused("FAILED_PRECONDITION", "destroyed"):
        api.UntrimKey(key=key.name)
    with refused("INVALID_ARGUMENT", "final"):
        api.TrimKey(key=key.name, min_available_version=1)


def test_trims_outlast_a_deletion_and_end_with_the_key(site, hasty):
    tenant = hasty.CreateNamespace(name=unique()).namespace.name
    api, hasty = site.grpc(namespace=tenant), site.grpc(namespace=tenant, address=site.front("grpc", 2))
    key, ciphertexts = key_with_history(api, 2)
    api.TrimKey(key=key.name, min_available_version=2)
    api.DeleteKey(key=key.name)
    assert trims(api.UndeleteKey(key=key.name).key) == [(1, 1)]
    untrim_and_decrypt(api, key, ciphertexts)

    api.UpdateKey(key=key.name, min_decryption_version=2)
    api.TrimKey(key=key.name, min_available_version=2)
    hasty.DeleteKey(key=key.name)
    wait_until(lambda: api.ListKeys(deleted=True).keys[0].state == pb.KEY_STATE_DESTROYED, "the key's destruction")
    assert waiting_rows(site, key) == [] and not api.ListKeys(deleted=True).keys[0].trims
    site.grpc().DeleteNamespace(name=tenant)


def test_trimmed_versions_and_their_counts_survive_a_rewrap(site, api):
    key, ciphertexts = key_with_history(api, 2)
    api.TrimKey(key=key.name, min_available_version=2)
    site.psql(f"UPDATE trimmed_versions SET encryptions = 2000000000 WHERE key_id = '{key.id}'")
    (old,) = wrapping_keys(site)
    site.kmsctl("root-key", "rewrap", *site.root)
    assert old not in wrapping_keys(site)
    restart_workers(site)
    untrim_and_decrypt(api, key, ciphertexts)
    # The coordinator may give back the rest of a lease meanwhile.
    assert api.DescribeKey(key=key.name).key.versions[0].encryptions > 1900000000


def test_a_backup_holds_trimmed_versions_with_their_counts(site, api, tmp_path):
    key, _ = key_with_history(api, 3)
    api.TrimKey(key=key.name, min_available_version=3)
    site.psql(f"UPDATE trimmed_versions SET encryptions = 2000000000 WHERE key_id = '{key.id}'")
    site.kmsctl("backup", "--out", tmp_path / "backup", *site.root)
    target = empty_database(site)
    site.kmsctl("restore", "--in", tmp_path / "backup", *site.root, KEYMILL_DATABASE_URL=target)

    sql = (f"SELECT number, mac, encryptions >= 2000000000, destroy_time > {int(time.time()) + WEEK - 600},"
           f" (SELECT max(version) FROM schema_migrations) FROM trimmed_versions WHERE key_id = '{key.id}' ORDER BY 1")
    restored = run("psql", "-XAtq", target, "-c", sql).stdout.decode().strip()
    assert restored == site.psql(sql) and restored.count("|t|t|") == 2
    report = site.kmsctl("doctor", *site.root, KEYMILL_DATABASE_URL=target, KEYMILL_ADDR="").decode()
    assert "are trimmed, and wait" in report


@pytest.mark.parametrize("damage", [
    "DELETE FROM trimmed_versions WHERE key_id = '{key}' AND number = 1",
    "UPDATE trimmed_versions SET create_time = 1 WHERE key_id = '{key}'",
    "UPDATE keys SET mac = '' WHERE id = '{key}'",
], ids=["row lost", "row changed", "key's row changed"])
def test_the_doctor_sees_damage_and_a_backup_from_before_the_trim_repairs_it(site, api, tmp_path, damage):
    key, ciphertexts = key_with_history(api, 3)
    site.kmsctl("backup", "--out", tmp_path / "backup", *site.root)
    api.TrimKey(key=key.name, min_available_version=3)
    site.psql(damage.format(key=key.id))
    with refused("DATA_LOSS", "authentication"):
        api.UntrimKey(key=key.name)
    assert key.name in site.kmsctl("doctor", *site.root, status=1).decode()

    site.kmsctl("restore", "--in", tmp_path / "backup", *site.root)
    site.kmsctl("doctor", *site.root)
    api.TrimKey(key=key.name, min_available_version=3)
    untrim_and_decrypt(api, key, ciphertexts)


@pytest.mark.parametrize("backend", ["pkcs11", "cryptech"])
def test_an_hsm_keeps_a_trimmed_version_until_the_wait_ends(api, hasty, backend):
    def held() -> set[tuple[int, int, int]]:
        return {(card.keys, card.missing_keys, card.orphan_count)
                for card in api.ListCards().cards if card.backend == backend}

    name, other = (api.CreateKey(key=unique(), type="ecdsa-p256", backend=backend).key.name for _ in range(2))
    for each in (name, other):
        api.RotateKey(key=each)
        api.UpdateKey(key=each, min_decryption_version=2, min_encryption_version=2)
    wait_until(lambda: held() == {(4, 0, 0)}, "every card to hold four versions")
    api.TrimKey(key=name, min_available_version=2)
    assert held() == {(4, 0, 0)}
    hasty.TrimKey(key=other, min_available_version=2)
    wait_until(lambda: held() == {(3, 0, 0)}, "only the version whose wait has ended to go")

    api.UntrimKey(key=name)
    api.UpdateKey(key=name, min_decryption_version=1, min_encryption_version=1)
    signature = api.Sign(key=name, input=b"x", key_version=1).signature
    assert api.Verify(key=name, input=b"x", signature=signature).valid


def test_a_removal_that_was_left_from_before_a_restore_spares_a_trimmed_version(site, api):
    name = api.CreateKey(key=unique()).key.name
    api.RotateKey(key=name)
    api.UpdateKey(key=name, min_encryption_version=2, min_decryption_version=2)
    key = api.TrimKey(key=name, min_available_version=2).key
    assert site.psql("INSERT INTO card_removals SELECT id, record, mac FROM trimmed_versions"
                     f" WHERE key_id = '{key.id}' RETURNING 1") == "1"
    pending = f"SELECT count(*) FROM card_removals JOIN trimmed_versions ON id = version_id WHERE key_id = '{key.id}'"
    wait_until(lambda: site.psql(pending) == "0", "the removal to be dropped")
