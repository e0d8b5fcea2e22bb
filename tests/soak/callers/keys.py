"""New keys, rotations, and the replacement of the cluster's own keys."""

import collections
import random

from harness import unique
from harness.samples import CIPHERS, SIGNERS
from soak.connections import Connections
from soak.ledger import Entry, Ledger
from soak.load import Caller
from soak.servers import Servers
from soak.tally import Counted

# A coordinator reads all versions of a key at once, so the buffers that malloc keeps grow with the longest history.
# Keys are therefore replaced at this version, and the plugin's, which cannot be, is rotated seldom.
LAST_VERSION = 5
ROUNDS_FOR_PLUGIN_KEY = 100


class KeyChanges(Caller):
    """Rotates the keys that the other callers use. None of them does, so each rotation adds exactly one version."""

    pause_seconds = 2

    def __init__(self, servers: Servers, ledger: Ledger, plugin_key: str) -> None:
        self.connections, self.tally, self.ledger = Connections(servers, "gRPC"), servers.tally, ledger
        self.plugin_key, self.rounds = plugin_key, 0
        self.latest = collections.defaultdict(lambda: 1)

    def round(self, rng: random.Random) -> None:
        self.rounds += 1
        with self.connections.use(rng) as client:
            if self.rounds % ROUNDS_FOR_PLUGIN_KEY == 10:
                self._rotate(client, self.plugin_key)

            key_type = rng.choice([*CIPHERS, *SIGNERS])
            key = self.ledger.keys[key_type]
            if self.latest[key] < LAST_VERSION:
                self._rotate(client, key)
            else:
                key = self.ledger.keys[key_type] = self._create(client, key_type)
            if key_type in CIPHERS:
                assert self._encrypt(client, key, rng) == self.latest[key]

            # Nothing but its one ciphertext would show the loss of such a key.
            assert self._encrypt(client, self._create(client, rng.choice(CIPHERS[:3])), rng) == 1

    def _create(self, client: Counted, key_type: str) -> str:
        key = client.CreateKey(key=unique(key_type), type=key_type).key.name
        self.tally.note("key made")
        return key

    def _rotate(self, client: Counted, key: str) -> None:
        before = self._latest_version(client, key)
        assert client.RotateKey(key=key).key.latest_version == before + 1
        self.latest[key] = before + 1
        self.tally.note("key rotated")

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
