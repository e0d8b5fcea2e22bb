"""Ten times the load that a cluster can serve. Its figures are compared only with others of the same run."""

import json

from harness import TEST_BIN, resident_bytes

ROUNDS = 5


def test_overload_is_refused_quickly_and_useful_work_goes_on(make_cluster):
    cluster = make_cluster()
    key = cluster.new_key("rsa-2048")
    rounds = []
    # Other work on the machine can halve either side of the ratio, so one good round is enough.
    while len(rounds) < ROUNDS and not any(each["served"] >= 0.8 * each["peak"] for each in rounds):
        rounds.append(json.loads(cluster.run(TEST_BIN / "programs_overload", key, 3).stdout))
    print(rounds)
    assert rounds[-1]["served"] >= 0.8 * rounds[-1]["peak"]
    for each in rounds:
        assert each["failed"] == 0 and each["refused"] > each["offered"] / 2
        assert each["mean_refusal_us"] < each["mean_answer_us"] / 4
    for name in ("coordinator-1", "worker-1"):
        assert resident_bytes(cluster.pid(name), peak=True) < 64 << 20
    cluster.kmsctl("sign", key, stdin=b"afterwards")
