"""Steady mixed load from tests/programs/fault_load.c, which checks afterwards all that was acknowledged."""

import itertools
import json
import os
from typing import Callable

from harness.commands import TEST_BIN
from harness.processes import Process
from harness.waiting import unique, wait_until

SEED = int(os.environ.get("KEYMILL_TEST_SEED", "1"))


class FaultLoad:
    """`start(program, *args)` must start a process that has the cluster's variables."""

    def __init__(self, start: Callable[..., Process]) -> None:
        print(f"KEYMILL_TEST_SEED={SEED}")
        self.process = start(TEST_BIN / "programs_fault_load", SEED, unique("load"))
        self.advance()

    def counts(self) -> dict:
        lines = [line for line in self.process.log().splitlines() if line.startswith("{") and line.endswith("}")]
        return json.loads(lines[-1]) if lines else {"rounds": itertools.repeat(0), "changes": 0}

    def complaints(self) -> str:
        return "\n".join(line for line in self.process.log().splitlines() if not line.startswith("{"))

    def advance(self, rounds: int = 50, changes: int = 10) -> None:
        """Waits until every thread has gone on, so that no call that was under way can still be stuck."""
        before = self.counts()

        def advanced() -> bool:
            assert self.process.poll() is None, self.complaints()
            now = self.counts()
            return (all(new >= old + rounds for new, old in zip(now["rounds"], before["rounds"]))
                    and now["changes"] >= before["changes"] + changes)
        wait_until(advanced, "the load to go on")

    def finish(self, changes_may_fail: bool = False) -> dict:
        """Ends it. No call may have failed, nothing may be lost, and no change applied twice."""
        status = self.process.stop(timeout=120)
        counts = self.counts()
        assert status == 0 and counts["checked"] > 0 and counts["data_errors"] == 0, self.complaints()
        assert changes_may_fail or counts["change_errors"] == 0, self.complaints()
        return counts
