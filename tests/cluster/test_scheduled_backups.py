"""The script of the chart's CronJob. tests/platforms/kubernetes runs it in a pod."""

from pathlib import Path

import pytest

from harness import run
from harness.helm import CHART


@pytest.fixture
def back_up(cluster, short_tmp, tmp_path):
    (short_tmp / "url").write_text(cluster.env["KEYMILL_DATABASE_URL"])

    def run_script(keep: int, release: str = "kms.keymill", **variables: str) -> Path:
        """Returns the new file."""
        output = run("sh", CHART / "files" / "backup.sh", tmp_path, release, keep,
                     f"--database-url-file={short_tmp}/url", f"--root-key={cluster.dir}/root.key",
                     env={"PATH": cluster.env["PATH"], **variables}).stdout.decode()
        return tmp_path / output.split("Wrote and verified ")[1].split()[0]
    return run_script


def dated(backup: Path, year: int) -> Path:
    """Gives a backup the name that it would have had in another year."""
    return backup.rename(backup.with_name(f"{backup.name.rpartition('-')[0]}-{year}0101T000000Z.zst"))


def test_only_the_oldest_backups_beyond_the_number_to_keep_are_deleted(back_up, tmp_path):
    _, *kept = (dated(back_up(keep=0), year) for year in (2001, 2002, 2003))
    newest = back_up(keep=3)
    assert sorted(tmp_path.iterdir()) == [*kept, newest]


def test_a_backup_from_a_clock_that_ran_ahead_does_not_push_out_the_new_one(back_up):
    dated(back_up(keep=0), 2999)
    assert back_up(keep=1).exists()


def test_a_restored_copy_of_the_cluster_leaves_the_originals_backups_alone(back_up):
    original = dated(back_up(keep=0, release="kms.keymill-main"), 2001)
    back_up(keep=1, release="kms.keymill")
    back_up(keep=1, release="drill.keymill-main")
    assert original.exists()


def test_two_releases_that_start_in_the_same_second_do_not_write_one_file(back_up, cluster, short_tmp, tmp_path):
    # The clock stands still, and each file stays under its first name, as it does while it is being verified.
    for name, script in (("date", "echo 20010101T000000Z"), ("mv", 'cp "$@"')):
        (short_tmp / name).write_text(f"#!/bin/sh\n{script}\n")
        (short_tmp / name).chmod(0o755)
    for release in ("kms.first", "kms.second"):
        back_up(keep=1, release=release, PATH=f"{short_tmp}:{cluster.env['PATH']}")
    assert len(list(tmp_path.glob("unverified-*"))) == 2
