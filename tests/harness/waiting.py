"""Waiting for a condition, and names that let tests share a cluster."""

import secrets
import time
from typing import Callable, TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str = "the condition", timeout: float = 60) -> T:
    """Polls until the condition gives a true value, and returns that value."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def unique(prefix: str = "key") -> str:
    return f"{prefix}-{secrets.token_hex(5)}"


def with_short_lifetime(attempt: Callable[[int], T], *lifetimes: int) -> T:
    """For steps that race with a token's expiry. `attempt` gets the first of these lifetimes, in seconds.

    If it fails when a token may have expired, the machine may have stalled, and it starts over with the next one. An
    earlier failure counts, and so does any with the last lifetime.
    """
    for seconds in lifetimes[:-1]:
        began = time.monotonic()
        try:
            return attempt(seconds)
        except Exception:
            if time.monotonic() - began < seconds - 1:  # An expiry is rounded down to a whole second.
                raise
    return attempt(lifetimes[-1])
