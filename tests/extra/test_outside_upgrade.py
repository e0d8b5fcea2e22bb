"""The outside check of both compatibility promises."""

import re
import sys

from harness import BIN, run


def test_the_outside_upgrade_check_passes(shared, release):
    done = run(sys.executable, shared / "checks" / "upgrade.py", release, BIN.parent, timeout=600)
    assert re.fullmatch(rb"[1-9]\d* passed, 0 failed\n", done.stdout)
