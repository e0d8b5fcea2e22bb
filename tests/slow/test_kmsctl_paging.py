"""kmsctl lists more keys than a page holds."""

from harness import unique


def test_a_listing_runs_over_pages(cluster):
    space = unique("space")
    cluster.kmsctl("namespace", "create", space)
    api = cluster.grpc(namespace=space)
    names = [f"k{i:04}" for i in range(1003)]
    for name in names:
        api.CreateKey(key=name, labels={"last": "yes"} if name == names[-1] else {})
    assert [key["name"] for key in cluster.kmsctl_json("key", "list", "--namespace", space)["keys"]] == names
    assert len(cluster.kmsctl("key", "list", KEYMILL_NAMESPACE=space).splitlines()) == len(names) + 1
    found = cluster.kmsctl_json("key", "list", "--namespace", space, "--label", "last=yes")["keys"]
    assert [key["name"] for key in found] == names[-1:]
