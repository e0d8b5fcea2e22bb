"""Runs each caller on a thread of its own, and ends the soak at the first failure that has no excuse."""

import random
import threading
from typing import Callable

from harness import wait_until
from harness.fault_load import SEED
from soak.connections import Interrupted
from soak.tally import Unanswered

# A server or a client gives up on a call after this long at the earliest. A slow machine explains no quicker failure.
SHORTEST_TIMEOUT_SECONDS = 2
STUCK_SECONDS = 300


class Caller:
    pause_seconds: float  # Between rounds.

    def round(self, rng: random.Random) -> None:
        raise NotImplementedError

    def check_kept(self, rng: random.Random) -> None:
        """After the last restart: all that the caller was given, and has not put in the ledger, must still hold."""


class Load:
    def __init__(self, max_timeouts: int) -> None:
        self.max_timeouts = max_timeouts
        self.timeouts: list[Unanswered] = []
        self.rounds: dict[Caller, int] = {}  # Those that ran to their end.
        self._threads: list[threading.Thread] = []
        self._failures: list[BaseException] = []
        self._ending = threading.Event()

    def start(self, *callers: Caller) -> None:
        for caller in callers:
            self.rounds[caller] = 0
            rng = random.Random(f"{SEED} {len(self._threads)}")
            self._threads.append(threading.Thread(target=self._repeat, args=(caller, rng), daemon=True))
            self._threads[-1].start()

    def _repeat(self, caller: Caller, rng: random.Random) -> None:
        try:
            while not self._ending.is_set():
                self._run_round(caller, rng)
                self._ending.wait(caller.pause_seconds)
        except BaseException as failure:
            self._failures.append(failure)
            self._ending.set()

    def _run_round(self, caller: Caller, rng: random.Random) -> None:
        try:
            caller.round(rng)
            self.rounds[caller] += 1
        except Interrupted:
            pass
        except Unanswered as error:
            if error.waited_seconds < SHORTEST_TIMEOUT_SECONDS or len(self.timeouts) >= self.max_timeouts:
                raise
            self.timeouts.append(error)

    def _check(self) -> None:
        if self._failures:
            raise self._failures[0]

    def run_for(self, seconds: float) -> None:
        self._ending.wait(seconds)
        self._check()

    def advance(self, is_awaited: Callable[[Caller], bool] = lambda _: True) -> None:
        """Waits until each caller has ended another round, so that none is stuck or only ever excused."""
        before = {caller: rounds for caller, rounds in self.rounds.items() if is_awaited(caller)}

        def has_advanced() -> bool:
            self._check()
            return all(self.rounds[caller] > rounds for caller, rounds in before.items())
        wait_until(has_advanced, "every caller to go on", STUCK_SECONDS)

    def stop(self) -> None:
        self._ending.set()
        for thread in self._threads:
            thread.join()

    def finish(self) -> None:
        self.stop()
        self._check()
        assert all(self.rounds.values()), self.rounds
