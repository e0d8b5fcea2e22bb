"""Release 1.0.0 fills a cluster, which is stopped and started again with this build."""

import json
import shutil

import pytest

from harness import BIN, REPO, run
from harness.samples import MESSAGE, check_samples, encrypt_sample_file, store_samples
from harness.transit import Transit

REPORTS = ["key describe ecdsa-p256", "key list", "cluster status", "token describe", "token list", "audit list",
           "audit verify", "namespace list", "role list --namespace shop", "policy get app --namespace shop"]
ROUTES = ["keys/ecdsa-p256", "keys/aes256-gcm96", "keys?list=true", "wrapping_key", "/sys/health",
          "/auth/token/lookup-self"]


def field_names(value: object, path: str) -> set[str]:
    if isinstance(value, dict):
        return {path}.union(*(field_names(item, f"{path}.{name}") for name, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(field_names(item, path) for item in value))
    return {path}


def reported_names(cluster) -> set[str]:
    """The JSON fields of kmsctl and of the Transit API, and the names of the metrics."""
    transit = Transit(cluster.env["VAULT_ADDR"], cluster.token)
    documents = {report: cluster.kmsctl_json(*report.split()) for report in REPORTS}
    for route in ROUTES:
        status, documents[route] = transit.call("GET", route)
        assert status == 200, route
    return field_names(documents, "") | {sample.split("{")[0] for sample in cluster.metrics()}


@pytest.fixture(scope="module")
def upgraded(make_module_cluster, release):
    cluster = make_module_cluster(start=False)
    cluster.bin = release / "bin"
    cluster.root_key = ["--root-key", cluster.dir / "root.key"]
    cluster.up(f"--coordinator-arg=--audit-dir={cluster.scratch / 'usage'}")
    cluster.samples = store_samples(cluster), encrypt_sample_file(cluster)
    cluster.old_names = reported_names(cluster)
    cluster.kmsctl("backup", *cluster.root_key, "--out", cluster.scratch / "backup")
    cluster.down()
    cluster.bin = BIN
    cluster.up()
    return cluster


def test_dev_up_serves_the_console_from_a_folder_of_the_release(upgraded):
    url = upgraded.kmsctl_json("dev", "up", "--dir", upgraded.dir)["console_url"]
    assert url == upgraded.env["VAULT_ADDR"] + "/ui/"


def test_all_that_was_stored_opens(upgraded):
    check_samples(upgraded, *upgraded.samples)
    upgraded.kmsctl("doctor", *upgraded.root_key)


def test_the_old_kmsctl_is_served(upgraded, release, monkeypatch):
    monkeypatch.setattr(upgraded, "bin", release / "bin")
    check_samples(upgraded, *upgraded.samples)


def test_the_old_library_takes_a_flood_of_replies(upgraded, release):
    """Its nng socket gets them as fast as they come, without the window that its own coordinator kept."""
    load = upgraded.run(release / "bin" / "keymill-bench", "load", "--op", "aes-gcm-encrypt", "--in-flight", 256,
                        "--payload", 200_000, "--seconds", 2, "--json")
    result = json.loads(load.stdout)
    assert result["errors"] == 0 and result["ops"] > 0


def test_reports_keep_their_fields(upgraded):
    assert len(upgraded.old_names) > 150
    assert upgraded.old_names - reported_names(upgraded) == set()


def test_the_old_usage_log_verifies_beside_the_new(upgraded):
    report = upgraded.kmsctl("audit", "verify-usage", upgraded.scratch / "usage", *upgraded.root_key, "--json")
    ended, = (stream for stream in json.loads(report)["streams"] if stream["ended"])
    assert ended["records"] > 40


@pytest.mark.parametrize("library", ["old", "new"])
def test_a_program_built_against_the_old_library_runs_on_either(upgraded, release, tmp_path, library):
    program, folder = tmp_path / "client", (release if library == "old" else BIN.parent) / "lib"
    run("cc", REPO / "tests" / "upgrade" / "old_client.c", f"-I{release}/include", f"-L{release}/lib", "-lkeymill",
        "-o", program)
    assert f"{folder}/libkeymill.so.1".encode() in upgraded.run("ldd", program, LD_LIBRARY_PATH=folder).stdout
    assert upgraded.run(program, "aes256-gcm96", LD_LIBRARY_PATH=folder).stdout == b"version 2: sample\n"


def test_a_key_that_was_deleted_before_the_upgrade_comes_back(upgraded):
    upgraded.kmsctl("key", "undelete", "deleted")
    assert upgraded.kmsctl("decrypt", "deleted", stdin=upgraded.samples[0]["deleted"]) == MESSAGE
    upgraded.kmsctl("key", "delete", "deleted", "--yes")


def test_the_old_backup_restores(upgraded):
    upgraded.down()
    shutil.rmtree(upgraded.dir / "postgres")
    upgraded.up("--database-only")
    upgraded.kmsctl("restore", *upgraded.root_key, "--in", upgraded.scratch / "backup")
    upgraded.up()
    check_samples(upgraded, *upgraded.samples)
