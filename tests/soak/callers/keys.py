"""New keys, rotations, and the replacement of the cluster's own keys."""

import random

from harness import unique
from harness.samples import CIPHERS, TYPES
from soak.connections import Connections
from soak.ledger import Entry, Ledger
from soak.load import Caller
from soak.servers import Servers
from soak.tally import Counted


class KeyChanges(Caller):
    """No other caller rotates these keys, so each rotation must add exactly one version."""

    pause_seconds = 2

    def __init__(self, servers: Servers, ledger: Ledger, plugin_key: str) -> None:
        self.connections, self.tally, self.ledger = Connections(servers, "gRPC"), servers.tally, ledger
        self.ciphers = [*CIPHERS, plugin_key]
        self.latest = dict.fromkeys([*TYPES, plugin_key], 1)

    def round(self, rng: random.Random) -> None:
        with self.connections.use(rng) as client:
            self._rotate(client, rng)
            key = client.CreateKey(key=unique(), type=rng.choice(CIPHERS[:3])).key.name
            self.tally.note("key made")
            assert self._encrypt(client, key, rng) == 1

    def _rotate(self, client: Counted, rng: random.Random) -> None:
        key = rng.choice(list(self.latest))
        before = self._latest_version(client, key)
        assert client.RotateKey(key=key).key.latest_version == before + 1
        self.latest[key] = before + 1
        self.tally.note("key rotated")
        if key in self.ciphers:
            assert self._encrypt(client, key, rng) == before + 1

    def _latest_version(self, client: Counted, key: str) -> int:
        """It can be above the last that was acknowledged, after a rotation that got no answer."""
        version = client.DescribeKey(key=key).key.latest_version
        assert version >= self.latest[key], f"a rotation of {key} is lost"
        return version

    def _encrypt(self, client: Counted, key: str, rng: random.Random) -> int:
        plaintext = rng.randbytes(16)
        made = Entry(key, plaintext, client.Encrypt(key=key, plaintext=plaintext).ciphertext)
        self.ledger.ciphertexts.append(made)
        return made.version

    def check_kept(self, rng: random.Random) -> None:
        with self.connections.use(rng) as client:
            for key in self.latest:
                self._latest_version(client, key)


class ClusterKeyRotations(Caller):
    def __init__(self, servers: Servers, pause_seconds: float) -> None:
        self.servers, self.pause_seconds = servers, pause_seconds
        self.count = 0

    def round(self, _: random.Random) -> None:
        self.servers.cluster.kmsctl("cluster-keys", "rotate", *self.servers.root_key, "--yes")
        self.count += 1
        self.servers.tally.note("cluster's keys replaced")

    def check_kept(self, _: random.Random) -> None:
        assert int(self.servers.cluster.psql("SELECT count(*) FROM retired_cluster_keys")) == self.count
