"""Backup, restore, root key changes and doctor. The tests share one cluster, and each leaves it working."""

import shutil
import struct
import threading

import grpc
import pytest

from harness import run, unique, wait_until
from harness.recovery import empty_database, restart_workers, root_key_id, wrapping_keys

# The columns that a restore into an empty database gives back exactly.
COPIED = {
    "namespaces": "*", "policies": "*", "roles": "*", "tokens": "*", "cluster_keys": "*", "wrapping_keys": "*",
    "card_enrolments": "*", "root_keys": "id, kind", "cluster": "id, current_wrapping_key_id",
    "trimmed_versions": "mac", "retired_cluster_keys": "*", "kmip_names": "*", "wrapped_imports": "*",
    "published_keys": "*", "certificate_chains": "*", "issuers": "name, record", "role_secrets": "*",
    "revoked_certificates": "*", "audit_checkpoint": "*", "token_origins": "*", "key_attributes": "*",
    "key_versions": "mac", "keys": "namespace, name, id, state, version_count, latest_time, was_disabled",
}
# The times of last use go on changing, so test_last_use.py checks that they are restored.
NOT_COPIED = {"head", "changes", "replies", "drains", "coordinators", "card_removals", "schema_migrations",
              "schema_additions", "applied_revisions", "key_uses_start", "key_uses", "audit_shipping"}


@pytest.fixture(scope="module")
def site(make_module_cluster):
    cluster = make_module_cluster(workers=2)
    cluster.root = ["--root-key", cluster.dir / "root.key"]
    cluster.recovery = cluster.scratch / "recovery.key"
    cluster.kmsctl("root-key", "add", cluster.recovery, "--recovery", *cluster.root)
    return cluster


@pytest.fixture
def back_up(site, tmp_path):
    def make():
        path = tmp_path / unique("backup")
        site.kmsctl("backup", "--out", path, *site.root)
        return path
    return make


def query(url: str, sql: str) -> str:
    return run("psql", "-XAtq", url, "-c", sql).stdout.decode().strip()


def findings(site, level: str, status: int = 0) -> str:
    report = site.kmsctl_json("doctor", *site.root, status=status)
    return "\n".join(row["message"] for row in report["findings"] if row["level"] == level)


def test_a_restore_copies_every_table_that_matters(site, back_up):
    site.kmsctl("namespace", "create", "payments")
    site.kmsctl("key", "create", "card", "--type", "ed25519", "--namespace", "payments")
    site.kmsctl("policy", "put", "app", "--allow", "sign", "--keys", "*", "--namespace", "payments")
    site.kmsctl("token", "create", "--policy", "app", "--namespace", "payments")
    site.kmsctl("role", "write", "app", "--policy", "app", "--service-account", "a/b", "--namespace", "payments")
    site.kmsctl("role", "write", "job", "--policy", "app", "--approle", "--namespace", "payments")
    site.kmsctl("role", "secret", "job", "--namespace", "payments")
    site.kmsctl("key", "update", "card", "--publish", "--namespace", "payments")
    site.kmsctl("issuer", "write", "ci", "--url", "https://ci.example.org", "--keys-file", "-",
                stdin=site.kmsctl("key", "public", "card", "--namespace", "payments"))
    site.kmsctl("card", "enrol", "ab" * 16, *site.root)
    site.kmsctl("cluster", "revoke-certificate", "cd" * 32, "--yes")
    site.kmsctl("key", "import", unique(), "--type", "aes256-gcm96", "--in", "-", stdin=bytes(range(32)))
    gone = site.new_key("hmac", "--deletion-allowed")
    site.kmsctl("key", "disable", gone)
    site.kmsctl("key", "delete", gone, "--yes")
    audit = site.psql("SELECT * FROM audit_records ORDER BY sequence")
    target = empty_database(site)
    result = site.kmsctl_json("restore", "--in", "-", "--root-key", site.recovery, stdin=back_up().read_bytes(),
                              KEYMILL_DATABASE_URL=target)
    assert result["whole_cluster"] and result["keys"] == result["keys_written"] >= 2
    tables = set(site.psql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").split())
    assert tables - NOT_COPIED == {*COPIED, "audit_records"}, "decide whether backups hold the new table"
    for table, columns in COPIED.items():
        sql = f"SELECT row::text FROM (SELECT {columns} FROM {table}) row ORDER BY 1"
        assert query(target, sql) == site.psql(sql), table
    assert query(target, "SELECT * FROM audit_records ORDER BY sequence").startswith(audit)
    site.kmsctl("doctor", *site.root, KEYMILL_DATABASE_URL=target)


def test_a_backup_never_replaces_a_root_key(site):
    root_key = site.dir / "root.key"
    before = root_key.read_bytes()
    assert "holds a root key" in site.kmsctl_fails("backup", "--out", root_key, "--yes", *site.root)
    assert root_key.read_bytes() == before


def test_a_damaged_backup_restores_nothing(site, back_up, tmp_path):
    site.new_key()
    good = back_up().read_bytes()
    plain = run("zstd", "-dc", stdin=good).stdout
    records, at = [], 9
    while at < len(plain):
        records.append(plain[at:at + 4 + struct.unpack(">I", plain[at:at + 4])[0] + 32])
        at += len(records[-1])

    def packed(*parts: bytes) -> bytes:
        return run("zstd", "-c", stdin=b"".join(parts)).stdout
    site.kmsctl("backup", "verify", "--in", "-", *site.root, stdin=packed(plain))
    target = empty_database(site)
    for damaged, cause in [
        (good[:len(good) // 2], "cut short"),
        (good[:-1], "cut short"),
        (good + b"\0", "damaged"),
        (good + good, "follows its end"),
        (good[:-300] + bytes([good[-300] ^ 1]) + good[-299:], "damaged"),
        (packed(plain[:9], *records[:-1]), "cut short"),
        (packed(plain[:9], *records[:-2], records[-1]), "authentication"),
        (packed(plain[:9], *records[:-3], records[-2], records[-3], records[-1]), "authentication"),
        (packed(plain.replace(b"recovery", b"recoverz", 1)), "authentication"),
        (packed(plain.replace(b"aes256-gcm96", b"aes128-gcm96", 1)), "authentication"),
        (packed(b"KEYMILLB\3", *records), "format 3"),
        (b"-- PostgreSQL database dump\n", "not a Keymill backup"),
    ]:
        assert cause in site.kmsctl_fails("restore", "--in=-", *site.root, stdin=damaged, KEYMILL_DATABASE_URL=target)
    assert query(target, "SELECT (SELECT count(*) FROM cluster) + (SELECT count(*) FROM keys)") == "0"

    stranger = ["--root-key", tmp_path / "other.key"]
    site.kmsctl("init", *stranger, KEYMILL_DATABASE_URL=target)
    assert "wrong root key" in site.kmsctl_fails("restore", "--in", "-", *stranger, stdin=good)
    assert "another cluster" in site.kmsctl_fails("restore", "--in", "-", *site.root, stdin=good,
                                                  KEYMILL_DATABASE_URL=target)


def test_a_restore_never_undoes_what_came_later(site, back_up):
    rotated, trimmed, deleted = (site.new_key("aes256-gcm96", "--deletion-allowed") for _ in range(3))
    token = site.new_token(["random"])
    old = back_up()
    for key in (rotated, trimmed):
        site.kmsctl("key", "rotate", key)
    site.kmsctl("key", "disable", rotated)
    site.kmsctl("key", "update", trimmed, "--min-decryption-version", 2, "--min-encryption-version", 2)
    site.kmsctl("key", "trim", trimmed, "--min-available-version", 2, "--yes")
    site.kmsctl("key", "delete", deleted, "--yes")
    site.kmsctl("key", "create", deleted)
    site.kmsctl("token", "revoke", "--self", "--yes", KEYMILL_TOKEN=token)
    rows = "SELECT mac FROM keys UNION SELECT mac FROM key_versions UNION SELECT mac FROM tokens ORDER BY 1"
    before = site.psql(rows)
    assert site.kmsctl_json("restore", "--in", old, *site.root)["keys_written"] == 0
    assert site.psql(rows) == before


def test_doctor_finds_damage_and_a_restore_repairs_it(site, back_up):
    keys = forged, gapped, lost = [site.new_key() for _ in range(3)]
    ciphertexts = [(key, site.kmsctl("encrypt", key, stdin=key)) for key in keys]
    backup = back_up()
    for key in (forged, gapped):
        site.kmsctl("key", "rotate", key)
        ciphertexts.append((key, site.kmsctl("encrypt", key, stdin=key)))
    site.kmsctl("root-key", "rewrap", *site.root, "--root-key", site.recovery)  # The backup's wrapping key goes.
    assert "never expire" in findings(site, "warning") and not findings(site, "problem")
    site.kmsctl_fails("doctor", "--strict", *site.root)

    site.psql(f"""UPDATE keys SET next_version = 1 WHERE name = '{forged}';
        DELETE FROM key_versions USING keys WHERE keys.id = key_id AND number = 1 AND name IN ('{gapped}', '{lost}');
        DELETE FROM keys WHERE name = '{lost}'""")
    problems = findings(site, "problem", status=1)
    assert forged in problems and gapped in problems
    assert "authentication" in site.kmsctl_fails("backup", "--out", backup, "--yes", *site.root)
    result = site.kmsctl_json("restore", "--in", backup, *site.root)
    assert (result["keys_written"], result["versions_written"]) == (3, 2) and not findings(site, "problem")
    site.kill("coordinator-1")
    restart_workers(site)
    for key, ciphertext in ciphertexts:
        assert site.kmsctl("decrypt", key, stdin=ciphertext) == key.encode()


def test_the_root_key_changes_while_every_call_succeeds(site):
    key, api = site.new_key(), site.grpc()
    sealed = [(key, api.Encrypt(key=key, plaintext=b"x").ciphertext)]
    old, new = site.scratch / "old.key", site.scratch / "new.key"
    shutil.copy(site.dir / "root.key", old)
    failures, stop = [], threading.Event()

    def use_keys() -> None:
        try:
            while not stop.wait(0.01):
                name = api.CreateKey(key=unique()).key.name
                sealed.append((name, api.Encrypt(key=name, plaintext=b"x").ciphertext))
                assert api.Decrypt(key=key, ciphertext=sealed[0][1]).plaintext == b"x"
        except Exception as error:
            failures.append(error)
    user = threading.Thread(target=use_keys)
    user.start()
    try:
        site.kmsctl("root-key", "add", new, *site.root)
        retire = ["root-key", "retire", root_key_id(old), "--yes", "--root-key"]
        assert "not being retired" in site.kmsctl_fails(*retire, old)
        assert "no other root key" in site.kmsctl_fails(*retire, new)
        shutil.copy(new, site.dir / "root.key")
        restart_workers(site)
        wait_until(lambda: {row["id"]: row["workers"] for row in site.kmsctl_json("root-key", "list")["root_keys"]} == {
            root_key_id(old): 0, root_key_id(new): 2, root_key_id(site.recovery): 0}, "the old workers to be forgotten")
        site.kmsctl(*retire, new)
        assert root_key_id(site.recovery) in site.kmsctl_fails("root-key", "rewrap", *site.root)
        before = wrapping_keys(site)
        site.kmsctl("root-key", "rewrap", *site.root, "--root-key", site.recovery)
    finally:
        stop.set()
        user.join()
    assert not failures and len(wrapping_keys(site)) == 1 and wrapping_keys(site) != before
    assert "wrong root key" in site.kmsctl_fails("doctor", "--root-key", old)
    restart_workers(site)
    assert all(api.Decrypt(key=name, ciphertext=ciphertext).plaintext == b"x" for name, ciphertext in sealed)


def test_a_rewrap_waits_for_a_coordinator_that_has_not_announced_itself(site):
    """A coordinator serves for up to a second before its first announcement. The trigger prolongs that second."""
    api = site.grpc()
    site.psql("CREATE FUNCTION ignore_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
              "CREATE TRIGGER unannounced BEFORE INSERT ON coordinators FOR EACH ROW EXECUTE FUNCTION ignore_row();"
              "DELETE FROM coordinators")
    try:
        for _ in range(2):
            uncached = api.CreateKey(key=unique()).key.name
            site.kmsctl("root-key", "rewrap", *site.root, "--root-key", site.recovery)
            assert api.Encrypt(key=uncached, plaintext=b"x").ciphertext
    finally:
        site.psql("DROP FUNCTION ignore_row CASCADE")
    wait_until(lambda: site.psql("SELECT count(*) FROM coordinators") == "1", "the coordinator to announce itself")


def test_a_version_under_a_wrapping_key_that_has_gone_is_not_stored(site):
    site.psql("CREATE TABLE hidden AS SELECT * FROM wrapping_keys; DELETE FROM wrapping_keys")
    try:
        with pytest.raises(grpc.RpcError, match="wrapping key was replaced"):
            site.grpc().CreateKey(key="too-late")
    finally:
        site.psql("INSERT INTO wrapping_keys SELECT * FROM hidden; DROP TABLE hidden")
    assert "no key named" in site.kmsctl_fails("key", "describe", "too-late")


def test_the_recovery_key_replaces_a_lost_root_key(site):
    key = site.new_key()
    ciphertext, lost = site.kmsctl("encrypt", key, stdin="kept"), root_key_id(site.dir / "root.key")
    site.down()
    (site.dir / "root.key").unlink()
    site.up("--database-only")
    site.kmsctl("root-key", "add", site.dir / "root.key", "--root-key", site.recovery)
    site.kmsctl("root-key", "retire", lost, "--yes", "--force", *site.root)
    site.up()
    assert site.kmsctl("decrypt", key, stdin=ciphertext) == b"kept"


def test_a_backup_replaces_a_lost_database(site, back_up):
    key, token = site.new_key(), site.new_token(["decrypt"])
    ciphertext = site.kmsctl("encrypt", key, stdin="kept")
    backup = back_up()
    site.kmsctl("key", "rotate", key)
    later = site.kmsctl("encrypt", key, stdin="lost with its version")
    site.down()
    shutil.rmtree(site.dir / "postgres")
    site.up("--database-only")
    site.kmsctl("restore", "--in", backup, *site.root)
    site.up()
    assert site.kmsctl("decrypt", key, stdin=ciphertext, KEYMILL_TOKEN=token) == b"kept"
    rotated = site.kmsctl_json("key", "rotate", key)["key"]
    assert rotated["primary_version"] == 1002 and rotated["versions"][0]["encryptions"] >= 1 << 28
    assert "version" in site.kmsctl_fails("decrypt", key, stdin=later)
    site.kmsctl("audit", "verify")
