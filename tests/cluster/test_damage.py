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

    # The only sound row goes with its root key.
    assert "stays open" in site.kmsctl_fails("root-key", "retire", root_key_id(site.root_key), "--yes", "--force",
                                             *site.both)
    site.kmsctl("root-key", "add", site.recovery_key, "--recovery", *site.both)
    site.kmsctl("doctor", *site.recovery)
    site.kmsctl("encrypt", key)
