"""Questions about access, and the newer filters of listings, against a coordinator of release 1.0.0."""

from harness import BIN


def test_kmsctl_fails_and_prints_no_answer(make_cluster, release):
    cluster = make_cluster(start=False)
    cluster.bin = release / "bin"
    cluster.up()
    cluster.new_key()
    for words in ("access check random --policy admin", "access grants", "access rules orders",
                  "policy check some --allow random", "key list --contains orders", "audit list --newest-first"):
        done = cluster.run(BIN / "kmsctl", *words.split(), status=1)
        assert b"older than" in done.stderr and not done.stdout, words
