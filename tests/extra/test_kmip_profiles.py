"""OASIS's test cases for the profiles of KMIP that docs/kmip.md lists, through an outside replayer."""

import re
import sys

# SKFF's cases 4, 8 and 12 need 3DES.
REQUIRED = re.compile(r"(SKLC|AKLC|OMOS|SASED|TL|CS-AC|CS-RNG)-|SKFF-M-(?!(4|8|12)-)|CS-BC-M-1[0-3]-")


def test_the_required_cases_pass(cluster, shared):
    cases = [path for path in (shared / "data" / "kmip").rglob("*.xml") if REQUIRED.match(path.name)]
    done = cluster.run(sys.executable, "-B", shared / "checks" / "kmip_replay.py", *cases, timeout=280)
    assert done.stdout.decode().splitlines()[-1] == f"{len(cases)} passed, 0 failed" and cases
