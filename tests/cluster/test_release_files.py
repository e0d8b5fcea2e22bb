"""The files that release 1.0.0 wrote, kept in release_1_0_0/, open whole."""

import json
import shutil
from pathlib import Path

import pytest

from harness import run
from harness.samples import check_samples

FILES = Path(__file__).parent / "release_1_0_0"
KEPT = json.loads((FILES / "kept.json").read_text())
ROOT_KEY = ["--root-key", FILES / "throwaway-root.key"]


@pytest.fixture
def empty(make_cluster):
    """An empty database, in a folder that has the old cluster's root key and admin token."""
    cluster = make_cluster(start=False)
    cluster.up("--database-only")
    shutil.copy(FILES / "throwaway-root.key", cluster.dir / "root.key")
    (cluster.dir / "admin.token").write_text(KEPT["admin_token"])
    return cluster


def serve_and_check(cluster):
    cluster.up()
    assert cluster.token == KEPT["admin_token"]
    check_samples(cluster, KEPT, (FILES / "file.enc").read_bytes())
    cluster.kmsctl("doctor", *ROOT_KEY)
    stream, = cluster.kmsctl_json("audit", "verify-usage", FILES / "usage", *ROOT_KEY)["streams"]
    assert stream["ended"] and stream["records"] == run("zstdcat", *FILES.glob("usage/*")).stdout.count(b'"call"') > 0


def test_a_database_of_release_1_0_0_is_served(empty):
    empty.psql(run("zstdcat", FILES / "database.sql.zst").stdout.decode())
    serve_and_check(empty)


def test_a_backup_of_release_1_0_0_restores(empty):
    result = empty.kmsctl_json("restore", "--in", FILES / "backup.zst", *ROOT_KEY)
    assert [result[name] for name in ("keys", "versions", "policies", "roles", "tokens")] == [15, 24, 1, 1, 2]
    serve_and_check(empty)
