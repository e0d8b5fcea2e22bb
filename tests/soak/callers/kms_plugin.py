"""A Kubernetes API server's calls of the KMS plugin."""

import random

from harness.kms_plugin import Plugin
from soak.load import Caller
from soak.tally import Counted, Tally


class ApiServer(Caller):
    """The plugin knows both coordinators, so a stopped one is no excuse for it."""

    pause_seconds = 0.5

    def __init__(self, plugin: Plugin, tally: Tally) -> None:
        self.plugin = Counted(plugin, "Kubernetes KMS plugin", tally)
        self.wrapped: list[tuple[bytes, object]] = []

    def round(self, rng: random.Random) -> None:
        assert self.plugin.status().healthz == "ok"
        seed = rng.randbytes(32)
        self.wrapped.append((seed, self.plugin.encrypt(seed)))
        self._unwrap(*self.wrapped[-1])
        self._unwrap(*rng.choice(self.wrapped))

    def _unwrap(self, seed: bytes, wrapped) -> None:
        assert self.plugin.decrypt(wrapped.ciphertext, wrapped.key_id) == seed

    def check_kept(self, _: random.Random) -> None:
        for seed, wrapped in self.wrapped:
            self._unwrap(seed, wrapped)
