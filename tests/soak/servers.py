"""The cluster's processes, and all that the soak does to them. Only the main thread stops and starts them."""

import dataclasses
import itertools
import signal
import time
from pathlib import Path

from harness import BIN, Cluster, alive, wait_until
from soak.tally import Tally

# Once they are upgraded these run to the end, so that their memory can be followed.
LONG_LIVED = ["coordinator-1", "worker-1"]
KILLS = [(name, number) for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL)
         for name in ("coordinator-2", "worker-2", "worker-3")]
FREEZE_SECONDS = 0.3
# Workers of both releases meet coordinators of both.
UPGRADE_ORDER = ["worker-2", "coordinator-1", "worker-1", "coordinator-2", "worker-3"]

OPTIONS = [
    # The soak makes keys without end. Small caches are soon full, so that any later growth is a fault.
    "--coordinator-arg=--key-cache-size=256KiB", "--coordinator-arg=--token-cache-size=16KiB",
    "--worker-arg=--key-cache=1MiB",
    # On a busy machine a worker may not run for seconds. One that is killed is still noticed at once.
    "--coordinator-arg=--worker-timeout=20s", "--coordinator-arg=--max-queue-wait=1m",
]


@dataclasses.dataclass(eq=False)
class Coordinator:
    """One process. Its successor has the same number and ports."""
    number: int
    is_stopped: bool = False


class Servers:
    def __init__(self, make_cluster, release: Path, tally: Tally) -> None:
        self.cluster: Cluster = make_cluster(*OPTIONS, workers=3, coordinators=2, start=False)
        self.tally, self.is_upgraded = tally, False
        self.cluster.bin = release / "bin"
        self.cluster.up()
        self.root_key = ["--root-key", self.cluster.dir / "root.key"]
        self._pids, self._kills = self._read_pids(), itertools.cycle(KILLS)
        self._coordinators = {f"coordinator-{number}": Coordinator(number) for number in (1, 2)}

    def _read_pids(self) -> dict[str, int]:
        return {name: self.cluster.pid(name) for name in self.cluster.names()}

    def running_coordinators(self) -> list[Coordinator]:
        return [each for each in self._coordinators.values() if not each.is_stopped]

    def check_none_has_ended(self) -> None:
        assert [name for name, pid in self._pids.items() if not alive(pid)] == [], "a server ended by itself"

    def restart(self, name: str, number: int) -> None:
        """Sends the signal, and starts this release's program in its place."""
        coordinator = self._coordinators.get(name)
        if coordinator:
            coordinator.is_stopped = True
        self.cluster.kill(name, number)
        self.cluster.bin = BIN
        self.cluster.up()

        # `up` also replaces a server that has crashed, so the others keep the ids that they had.
        self._pids[name] = self.cluster.pid(name)
        self.check_none_has_ended()
        if coordinator:
            self._coordinators[name] = Coordinator(coordinator.number)

    def upgrade(self, name: str) -> None:
        self.restart(name, signal.SIGTERM)
        self.tally.note("server of release 1.0.0 replaced")

    def open_kmip_ports(self) -> None:
        """The last step of the upgrade. It restarts one coordinator at a time; `dev up --kmip` would stop them all."""
        def listed() -> set[int]:
            return {each["pid"] for each in self.cluster.status()["coordinators"]}
        wait_until(lambda: listed() == {self._pids[name] for name in self._coordinators}, "release 1.0.0 to be gone")

        with (self.cluster.dir / "settings").open("a") as settings:
            print("kmip=1", file=settings)
        for name in self._coordinators:
            self.restart(name, signal.SIGTERM)
        self.is_upgraded = True

    def kill_next(self) -> None:
        name, number = next(self._kills)
        if number == signal.SIGKILL:
            # Under a light load a server is mostly idle. Calls gather at a frozen one, so that it dies with them.
            self.cluster.send_signal(name, signal.SIGSTOP)
            time.sleep(FREEZE_SECONDS)
        self.restart(name, number)
        self.tally.note(f"{number.name} to a {name.partition('-')[0]}")

    def crash_and_start_all(self) -> None:
        """PostgreSQL too. Every later answer comes from what is on the disk, and not from a cache."""
        self.check_none_has_ended()
        for name in self._pids:
            self.cluster.kill(name)
        self.cluster.up()
        self._pids = self._read_pids()
        for name, coordinator in self._coordinators.items():
            coordinator.is_stopped = True
            self._coordinators[name] = Coordinator(coordinator.number)
        self.tally.note("SIGKILL to every server and PostgreSQL")
