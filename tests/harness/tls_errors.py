"""Keeping one TLS socket's failure away from the others."""

from concurrent.futures import ThreadPoolExecutor
from typing import Callable


def isolating_tls_errors(step: Callable[..., object], *arguments: object) -> None:
    """Runs it on a thread of its own: Python 3.13 reports a socket's failure again on the next that a thread reads."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(step, *arguments).result()
