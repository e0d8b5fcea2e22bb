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
