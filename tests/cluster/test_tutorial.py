"""The commands of docs/tutorial.md. A cluster of `kmsctl dev up` stands in for the quickstart's, which is one too."""

import re

from harness.docs import run_example


def test_each_step_prints_what_the_page_says(make_cluster, tmp_path):
    cluster = make_cluster()

    def follow(heading: str) -> list[str]:
        printed = run_example("tutorial.md", heading, tmp_path, {**cluster.env, "CLUSTER": str(cluster.dir)})
        return re.sub(r"(vault:v\d+:)\S+", r"\1...", printed).splitlines()

    assert follow("2. Make a key") == ["vault:v1:...", "a secret"]
    assert follow("3. Give the service its own token") == ["4111 1111 1111 1111", "permission_denied"]
    assert follow("4. Rotate the key") == ["vault:v2:...", "a secret", "a secret", "version 1 is off"]

    follow("5. Make a backup")
    cluster.kmsctl("key", "create", "after-the-backup")
    assert follow("6. Lose the database, and restore it") == ["a secret"]
    assert [key["name"] for key in cluster.kmsctl_json("key", "list")["keys"]] == ["cards"]

    follow("7. Look around, and stop")
    cluster.kmsctl_fails("key", "list", "--timeout", "100ms")
