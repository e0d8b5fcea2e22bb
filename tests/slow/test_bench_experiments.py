"""The bench's experiments, flamegraphs and FIPS mode run through, in rounds too short to say anything of speed."""

import shutil
from pathlib import Path

import pytest

from harness import REPO, BIN, clean_env, run
from harness.bench import BENCH, check_report, points, processes_under, results

BRIEF = ["--quick", "--rounds", 1, "--seconds", 0.05]
ONE_POINT = ["sweep", "--ops", "ecdsa-sign", "--workers", 1, "--in-flight", 64, "--no-open-loop", *BRIEF]


# Not "keys", whose 10,000 keys take too long to make. test_bench.py spreads a load over a few.
@pytest.mark.parametrize("name", ["fronts", "vault", "kmip", "sandbox", "audit", "tls", "mixed", "overload",
                                  "payloads", "history", "coordinators", "nodes", "card-nodes"])
def test_experiment_has_findings_and_leaves_nothing_behind(name, short_tmp, tmp_path):
    # On a busy machine, Vault may not finish one RSA decryption within a brief round.
    longer = ["--seconds", 1] if name == "vault" else []
    done = run(BENCH, "experiment", name, *BRIEF, *longer, "--out", tmp_path,
               env={**clean_env(), "TMPDIR": str(short_tmp)}, timeout=600)
    (study,) = results(tmp_path)["studies"]
    assert study["findings"] and study["charts"]
    for finding in study["findings"].values():
        assert finding["median"] > 0 and finding["label"] in done.stdout.decode()
    assert ("one host" in study.get("marks", [])) == name.endswith("nodes")
    check_report(tmp_path)
    assert not processes_under(short_tmp) and not list(short_tmp.iterdir())


def test_nodes_of_an_existing_cluster_are_drained_in_turn_and_given_back(make_cluster, spawn, tmp_path):
    cluster = make_cluster()
    spawn(BIN / "keymill-worker", "--coordinator", f"ipc://{cluster.dir}/run/coordinator-1.sock", "--node", "second",
          "--root-key", cluster.dir / "root.key").wait_ready(lambda: len(cluster.status()["workers"]) == 2)
    cluster.run(BENCH, "experiment", "nodes", "--existing", "--drain", *BRIEF, "--out", tmp_path)
    assert [point["label"] for point in points(results(tmp_path)["studies"][0])] == ["1 node", "2 nodes"]
    assert "drain" in cluster.log("coordinator-1") + cluster.kmsctl("audit", "list").decode()
    assert [worker["state"] for worker in cluster.status()["workers"]] == ["ready", "ready"]


def test_a_flamegraph_puts_a_signing_worker_in_libcrypto(tmp_path):
    run(BENCH, *ONE_POINT, "--flamegraph", "--out", tmp_path, timeout=300)
    shares = points(results(tmp_path)["studies"][0])[0]["profiles"]["worker"]["shares"]
    assert max(shares, key=shares.get) == "crypto" and sum(shares.values()) == pytest.approx(1)
    assert (tmp_path / "flamegraphs/ecdsa-sign.1.1.worker.png").read_bytes().startswith(b"\x89PNG")
    check_report(tmp_path)


def test_without_perf_the_sweep_says_how_to_get_it_and_goes_on(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for program in Path(shutil.which("sh")).parent.iterdir():
        if not program.name.startswith("perf"):
            (programs / program.name).symlink_to(program)
    done = run(BENCH, *ONE_POINT, "--flamegraph", "--out", tmp_path / "out", env={**clean_env(), "PATH": str(programs)})
    assert b"linux-perf" in done.stderr and results(tmp_path / "out")["complete"]


def test_a_sweep_runs_on_the_fips_provider_and_not_without_it(tmp_path):
    exports = run(REPO / "tests/fips-provider", BIN.parent / "fips", timeout=300).stdout.decode()
    run("sh", "-c", exports + 'exec "$@"', "-", BENCH, *ONE_POINT, "--fips", "--out", tmp_path)
    assert results(tmp_path)["facts"]["FIPS mode"] == "on"
    lacking = {**clean_env(), "OPENSSL_MODULES": str(tmp_path)}
    assert b"FIPS" in run(BENCH, *ONE_POINT, "--fips", "--out", tmp_path / "none", env=lacking, status=1).stderr
