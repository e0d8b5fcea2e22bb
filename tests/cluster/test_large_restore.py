"""A restore of more rows than one of its statements carries."""

import pytest

from harness import run
from harness.recovery import empty_database

# More than two batches by their number, and long enough that some batches end by their size first.
AUDIT_RECORDS = 12345


@pytest.fixture(scope="module")
def site(make_module_cluster):
    cluster = make_module_cluster()
    cluster.root = ["--root-key", cluster.dir / "root.key"]
    cluster.backup = cluster.scratch / "backup.zst"
    api = cluster.grpc()
    cluster.key = cluster.new_key()
    for _ in range(5):
        api.RotateKey(key=cluster.key)
        api.CreateToken(policies=["admin"])
    cluster.kmsctl("encrypt", cluster.key, stdin=b"counted")
    for name in cluster.names():
        if name != "postgres":
            cluster.kill(name)

    # A backup copies audit records as they are, so these need no true MACs.
    cluster.psql(rf"""
        INSERT INTO audit_records
        SELECT audit_sequence + n, -n, 'default', '', 'NULL', E'{{"a\\b",\t}}', 'key.create', 'é' || n, 'ok',
               repeat('x', CASE WHEN n > 6000 THEN 500 ELSE 0 END), sha256(n::text::bytea)
        FROM head, generate_series(1, {AUDIT_RECORDS}) n;
        UPDATE head SET audit_sequence = audit_sequence + {AUDIT_RECORDS}""")
    cluster.kmsctl("backup", "--out", cluster.backup, *cluster.root)
    return cluster


def query(url: str, sql: str) -> str:
    return run("psql", "-XAtq", url, "-c", sql).stdout.decode().rstrip("\n")


def test_every_row_comes_back_from_few_statements(site):
    target = empty_database(site)
    result = site.kmsctl_json("restore", "--in", site.backup, "--encryption-margin", 0, *site.root,
                              KEYMILL_DATABASE_URL=target)
    assert result["audit_records"] > AUDIT_RECORDS and result["versions_written"] == 6
    backed_up = f"audit_records WHERE sequence <= {result['audit_records']}"
    for rows in backed_up, "tokens", "key_versions":
        everything = f"SELECT row::text FROM (SELECT * FROM {rows}) row ORDER BY 1"
        assert query(target, everything) == site.psql(everything), rows

    # A row's cmin is the number of the statement that inserted it, within its transaction.
    statements = {rows: int(query(target, f"SELECT count(DISTINCT cmin::text) FROM {rows}"))
                  for rows in (backed_up, "tokens", "key_versions")}
    assert 3 < statements[backed_up] < 10
    assert statements["tokens"] == statements["key_versions"] == 1


def test_damage_after_the_first_batches_restores_nothing(site, tmp_path):
    cut = tmp_path / "cut.zst"
    cut.write_bytes(site.backup.read_bytes()[:-20])
    target = empty_database(site)
    assert "cut short" in site.kmsctl_fails("restore", "--in", cut, *site.root, KEYMILL_DATABASE_URL=target)
    assert query(target, "SELECT count(*) FROM audit_records") == query(target, "SELECT count(*) FROM tokens") == "0"
