"""No wrong answer, no lost key, and flat memory and descriptors, over a long run of load on every front.

1. A cluster of release 1.0.0 serves the fronts that it has, while keys rotate and tokens are revoked.
2. Its servers are replaced one at a time.
3. The newer fronts join in. Servers are killed, and the cluster's own keys are replaced.
4. All is killed and started again, and everything that was encrypted or signed must still open.

A wrong answer always fails the soak. A call may go unanswered for two reasons only: it was sent to one coordinator,
which the soak then stopped, or it timed out on a slow machine. Timeouts are listed, and one a minute is allowed.
"""

import contextlib
import os
import random
import time
from unittest.mock import patch

from harness import BIN, Process
from harness.fault_load import SEED
from harness.issuer import Issuer
from harness.kms_plugin import Plugin
from harness.samples import check_samples, encrypt_sample_file, store_samples
from soak.callers.console import Console
from soak.callers.data import Batches, Bench, Data
from soak.callers.keys import ClusterKeyRotations, KeyChanges
from soak.callers.kmip import KmipObjects
from soak.callers.kms_plugin import ApiServer
from soak.callers.pkcs11 import Pkcs11Application
from soak.callers.tokens import Logins, Tokens
from soak.clients import LibraryClient
from soak.connections import Connections
from soak.footprint import Footprint
from soak.ledger import Ledger
from soak.load import Load
from soak.servers import LONG_LIVED, UPGRADE_ORDER, Servers
from soak.tally import Counted, Tally

MINUTES = float(os.environ.get("KEYMILL_SOAK_MINUTES", "30"))
SECONDS = 60 * MINUTES
UPGRADE_STEP_SECONDS = SECONDS / 60
LEAST_FAULTS_SECONDS = 0.75 * SECONDS  # However long the upgrade takes.
KILL_PAUSE_SECONDS = 10


class Soak(contextlib.ExitStack):
    def __init__(self, make_cluster, release) -> None:
        super().__init__()
        self.release, self.rng = release, random.Random(SEED)
        self.tally, self.ledger, self.load = Tally(), Ledger(), Load(max_timeouts=int(MINUTES))
        self.servers = Servers(make_cluster, release, self.tally)
        self.cluster = self.servers.cluster
        self.admin = self._library(BIN.parent, "libkeymill")

    def _library(self, prefix, front: str) -> Counted:
        client = LibraryClient(prefix, self.cluster.env["KEYMILL_ADDR"], self.cluster.token)
        self.callback(client.close)
        return Counted(client, front, self.tally)

    def _data(self, front: str) -> Data:
        return Data(Connections(self.servers, front).use, self.admin, self.ledger)

    def _spawn(self, *command: object) -> Process:
        """The fixture `spawn` would print the plugin's log after the tables, whatever the outcome."""
        process = Process(*command, log=self.cluster.dir / "log" / "kms-plugin.log")
        self.callback(process.stop)
        return process

    def start_on_old_release(self) -> None:
        # Release 1.0.0 acknowledges a rotation before its other coordinators know of it, so one stores all the samples.
        with patch.dict(self.cluster.env, KEYMILL_ADDR=self.cluster.address()):
            self.samples = store_samples(self.cluster), encrypt_sample_file(self.cluster)
        self.plugin = Plugin(self.cluster, self._spawn, self.cluster.scratch, self.cluster.new_key())
        self.plugin.start()
        self.began = time.monotonic()
        self.load.start(
            Data.on_shared(self.admin, self.admin, self.ledger),
            Data.on_shared(self._library(self.release, "libkeymill of 1.0.0"), self.admin, self.ledger),
            Bench(self.servers, [self.release, BIN.parent]),
            self._data("gRPC"),
            Batches(Connections(self.servers, "gRPC"), self.ledger),
            self._data("Transit"),
            ApiServer(self.plugin, self.tally),
            KeyChanges(self.servers, self.ledger, self.plugin.key),
            Tokens(self.servers))

    def upgrade(self) -> None:
        for name in UPGRADE_ORDER:
            self.load.run_for(UPGRADE_STEP_SECONDS)
            self.load.advance()
            self.servers.upgrade(name)
        self.load.run_for(UPGRADE_STEP_SECONDS)
        self.servers.open_kmip_ports()

    def start_newer_fronts(self) -> None:
        issuer = Issuer()
        self.callback(issuer.stop)
        application = Pkcs11Application(self.cluster, self.admin, self.ledger, self.tally)
        self.callback(application.module.close)
        self.footprint = Footprint({**{name: self.cluster.pid(name) for name in LONG_LIVED},
                                    "KMS plugin": self.plugin.process.pid,
                                    "PKCS#11 application": application.module.process.pid})
        self.load.start(
            self._data("JSON API"),
            Batches(Connections(self.servers, "JSON API"), self.ledger),
            Console(self.servers),
            KmipObjects(self.servers),
            application,
            Logins(self.servers, issuer),
            ClusterKeyRotations(self.servers, min(60, SECONDS / 6)),
            self.footprint)

    def kill_servers(self) -> None:
        end = max(self.began + SECONDS, time.monotonic() + LEAST_FAULTS_SECONDS)
        while time.monotonic() < end:
            self.load.run_for(KILL_PAUSE_SECONDS)
            self.load.advance(lambda caller: caller.pause_seconds < KILL_PAUSE_SECONDS)
            self.servers.kill_next()
        self.load.finish()

    def check_nothing_is_lost(self) -> None:
        self.servers.crash_and_start_all()
        self.ledger.check_all(self.cluster.grpc(), self.rng)
        for caller in self.load.rounds:
            caller.check_kept(self.rng)
        check_samples(self.cluster, *self.samples)
        self.cluster.kmsctl("doctor", *self.servers.root_key)


def test_soak(make_cluster, release):
    print(f"\nKEYMILL_TEST_SEED={SEED}, {MINUTES:g} minutes")
    with Soak(make_cluster, release) as soak:
        try:
            soak.start_on_old_release()
            soak.upgrade()
            soak.start_newer_fronts()
            soak.kill_servers()
        finally:
            soak.load.stop()
            print("", soak.tally.table(), sep="\n")
            print(f"\nCalls that timed out: {len(soak.load.timeouts)}", *soak.load.timeouts, sep="\n")
        print("", soak.footprint.table(), sep="\n")

        soak.check_nothing_is_lost()
        print(f"\nAfter the crash, all {len(soak.ledger.ciphertexts):,} ciphertexts opened, "
              f"and all {len(soak.ledger.signatures):,} signatures verified.")
        soak.footprint.check()
