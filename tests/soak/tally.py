"""Counts the calls of each front, and tells a call that got no answer from one that got a wrong one."""

import collections
import http.client
import threading
import time

import grpc

from harness.kmip import KmipError
from harness.pkcs11 import Pkcs11Error


class Unanswered(Exception):
    """The call ended with no outcome: its connection broke, or it was told to try again."""

    def __init__(self, client: "Counted", cause: Exception, waited_seconds: float) -> None:
        reason = f"{cause.code().name}: {cause.details()}" if isinstance(cause, grpc.RpcError) else repr(cause)
        super().__init__(f"{client.front} failed after {waited_seconds:.1f} s with {reason}")
        self.client, self.waited_seconds = client, waited_seconds


def is_unanswered(error: Exception) -> bool:
    if isinstance(error, grpc.RpcError):
        return error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")
    if isinstance(error, KmipError):
        return error.reason == "GeneralFailure"
    if isinstance(error, Pkcs11Error):
        return str(error) == "CKR_DEVICE_ERROR"
    return isinstance(error, (OSError, EOFError, http.client.HTTPException))


class Tally:
    """All threads share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.answered: collections.Counter[str] = collections.Counter()  # By front.
        self.interrupted: collections.Counter[str] = collections.Counter()  # By front: their coordinator was stopped.
        self.events: collections.Counter[str] = collections.Counter()  # Faults and changes.

    def add(self, counter: collections.Counter, name: str, count: int = 1) -> None:
        with self._lock:
            counter[name] += count

    def note(self, event: str) -> None:
        self.add(self.events, event)

    def table(self) -> str:
        lines = [f"{'front':<24}{'calls answered':>16}{'cut off by a stop':>20}"]
        lines += [f"{front:<24}{count:>16,}{self.interrupted[front]:>20,}"
                  for front, count in self.answered.most_common()]
        lines += ["", f"{'fault or change':<48}{'times':>12}"]
        lines += [f"{event:<48}{count:>12,}" for event, count in sorted(self.events.items())]
        return "\n".join(lines)


class Counted:
    """Wraps a client, each of whose methods counts as one call of the front, or raises Unanswered."""

    def __init__(self, client: object, front: str, tally: Tally) -> None:
        self.client, self.front, self.tally = client, front, tally

    def __getattr__(self, method: str):
        def call(*arguments: object, **fields: object):
            began = time.monotonic()
            try:
                result = getattr(self.client, method)(*arguments, **fields)
            except Exception as error:
                if is_unanswered(error):
                    raise Unanswered(self, error, time.monotonic() - began) from error
                self.tally.add(self.tally.answered, self.front)
                raise
            self.tally.add(self.tally.answered, self.front)
            return result
        return call

    def close(self) -> None:
        self.client.close()
