"""Scheduled backups, and the manual's way back from a lost database."""

from pathlib import Path

from harness import unique, wait_until
from harness.docs import run_example
from harness.helm import EVALUATION
from harness.pods import NO_ROLLOUT_PAUSE, RunningRelease, name_of


def claimed_folder(release: RunningRelease, name: str) -> Path:
    """Makes a claim. Returns its volume's folder on the node."""
    release.claim_volume(name)
    volume = wait_until(lambda: release.kubectl("get", "pvc", name, "-o", "jsonpath={.spec.volumeName}"), "a volume")
    return Path(release.kubectl("get", "pv", volume, "-o", "jsonpath={.spec.local.path}"))


def back_up_now(release: RunningRelease) -> None:
    job = unique("now")
    release.kubectl("create", "job", job, "--from=cronjob/keymill-backup")
    [pod] = wait_until(lambda: release.objects("pods", "-l", f"job-name={job}"), "the Job's pod")
    assert "Wrote and verified" in release.finish(name_of(pod))


def lose_the_database(release: RunningRelease) -> None:
    release.kubectl("delete", "pvc/data-keymill-postgresql-0", "--wait=false")
    release.kubectl("delete", "pod/keymill-postgresql-0")
    release.kubectl("rollout", "status", "statefulsets", "--timeout=3m")


def test_scheduled_backups_are_pruned_and_bring_a_lost_database_back(release, tmp_path):
    folder = claimed_folder(release, "keymill-backups")
    values = (*EVALUATION, *NO_ROLLOUT_PAUSE, "--set", "backup.enabled=true,backup.keep=2",
              "--set", "backup.volume.persistentVolumeClaim.claimName=keymill-backups")
    release.deploy(*values, "--set", "backup.schedule=* * * * *")
    [scheduled, *_] = wait_until(lambda: sorted(folder.glob("keymill-*.zst")), "a scheduled backup", timeout=180)
    release.deploy(*values, "--set", "backup.schedule=0 0 29 2 *")
    wait_until(lambda: not any(job["status"].get("active") for job in release.objects("jobs")), "the Jobs to end")

    release.kmsctl("key", "create", "orders")
    ciphertext = release.kmsctl("encrypt", "orders", stdin=b"an order")
    back_up_now(release)
    back_up_now(release)
    kept = sorted(folder.iterdir())
    assert len(kept) == 2 and scheduled not in kept

    lose_the_database(release)
    run_example("kubernetes-operations.md", "Restoring", tmp_path, {**release.example_env(tmp_path),
                                                                    "BACKUP": kept[-1].name})
    release.settle()
    assert release.kmsctl("decrypt", "orders", stdin=ciphertext) == b"an order"

    # An upgrade sets an empty database up as another cluster, whose backups must not push the first one's out.
    lose_the_database(release)
    release.install("--reuse-values", "--set", "backup.keep=1")
    release.finish(name_of(*wait_until(lambda: release.pods("init"), "the init Job's pod")))
    back_up_now(release)
    back_up_now(release)
    assert len(list(folder.iterdir())) == 3 and all(each.exists() for each in kept)
