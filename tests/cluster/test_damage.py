"""Offline commands go on with what is sound when some rows are damaged."""

import pytest

from harness.recovery import restart_workers, root_key_id, wrapping_keys


@pytest.fixture
def site(make_cluster):
    cluster = make_cluster()
    cluster.root_key, cluster.recovery_key = cluster.dir / "root.key", cluster.scratch / "recovery.key"
    cluster.root, cluster.recovery = ["--root-key", cluster.root_key], ["--root-key", cluster.recovery_key]
    cluster.both = cluster.root + cluster.recovery
    cluster.kmsctl("root-key", "add", cluster.recovery_key, "--recovery", *cluster.root)
    return cluster


def test_a_damaged_wrapping_key_row_is_named_passed_over_and_mended(site, tmp_path):
    key, damaged, backup = site.new_key(), root_key_id(site.recovery_key), tmp_path / "backup"
    site.psql(f"UPDATE wrapping_keys SET sealed = sealed || 'x' WHERE root_key_id = decode('{damaged}', 'hex')")
    named = f"under root key {damaged} is damaged"
    assert named in site.kmsctl_fails("doctor", *site.recovery)
    findings = site.kmsctl_json("doctor", *site.both, status=1)["findings"]
    assert any(named in row["message"] and row["level"] == "problem" for row in findings)
    assert any("1 versions of 1 keys" in row["message"] for row in findings)

    for command in (["backup", "--out", backup], ["backup", "verify", "--in", backup], ["restore", "--in", backup]):
        said = site.kmsctl_fails(*command, *site.both)
        assert named in said and " versions" in said
    assert site.kmsctl_json("backup", "verify", "--in", backup, *site.root)["keys"] == 1
    said = site.kmsctl_fails("init", *site.both)
    assert named in said and "its schema is up to date" in said
    site.kmsctl("init", *site.root)

    # The only sound row goes with its root key.
    assert "stays open" in site.kmsctl_fails("root-key", "retire", root_key_id(site.root_key), "--yes", "--force",
                                             *site.both)
    site.kmsctl("root-key", "add", site.recovery_key, "--recovery", *site.both)
    site.kmsctl("doctor", *site.recovery)
    site.kmsctl("encrypt", key)


@pytest.mark.parametrize("record", [
    "record || 'x'",
    "overlay(record PLACING 'x' FROM position((SELECT current_wrapping_key_id FROM cluster) IN record) FOR 16)",
], ids=["elsewhere", "in-the-wrapping-key-id"])
def test_a_rewrap_moves_the_sound_keys_and_keeps_what_a_damaged_one_needs(site, record):
    ciphertexts = {key: site.kmsctl("encrypt", key, stdin=key) for key in (site.new_key() for _ in range(3))}
    key_id, name = site.psql("SELECT id, name FROM keys ORDER BY id LIMIT 1").split("|")  # The first to be moved.
    (old,) = wrapping_keys(site)
    sound = site.psql(f"SELECT record FROM key_versions WHERE key_id = '{key_id}'")
    site.psql(f"UPDATE key_versions SET record = {record} WHERE key_id = '{key_id}'")

    assert f"key '{name}'" in site.kmsctl_fails("root-key", "rewrap", *site.both)
    result = site.kmsctl_json("root-key", "rewrap", *site.both, status=1)
    assert (result["versions"], result["damaged"]) == (2, 1) and old in wrapping_keys(site)

    site.psql(f"UPDATE key_versions SET record = '{sound}' WHERE key_id = '{key_id}'")
    assert site.kmsctl_json("root-key", "rewrap", *site.both) == {"versions": 3, "old_wrapping_keys": 0, "damaged": 0}
    restart_workers(site)
    for key, ciphertext in ciphertexts.items():
        assert site.kmsctl("decrypt", key, stdin=ciphertext) == key.encode()


def test_a_root_key_is_added_without_a_wrapping_key_only_by_force(site, tmp_path):
    key, new = site.new_key(), tmp_path / "new.key"
    ciphertext = site.kmsctl("encrypt", key, stdin="kept")
    site.psql(f"""UPDATE wrapping_keys SET id = decode(repeat('ab', 16), 'hex')
        WHERE root_key_id = decode('{root_key_id(site.recovery_key)}', 'hex')""")
    for given in (site.root, site.both):
        assert f"opens the wrapping key {'ab' * 16}" in site.kmsctl_fails("root-key", "add", new, *given)
    assert len(site.kmsctl_json("root-key", "list")["root_keys"]) == 2

    mend = ["root-key", "add", site.recovery_key, "--recovery", "--force", *site.root]
    assert "lacks a wrapping key" in site.kmsctl_fails(*mend)
    site.kmsctl("root-key", "rewrap", *site.both)
    site.kmsctl("root-key", "add", new, *site.recovery)
    site.kmsctl("doctor", "--root-key", new)
    restart_workers(site)
    assert site.kmsctl("decrypt", key, stdin=ciphertext) == b"kept"
