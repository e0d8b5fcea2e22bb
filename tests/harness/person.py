"""A person at a terminal, who has no token but the one that `kmsctl login` saves."""

import re
from pathlib import Path

from harness.cluster import Cluster
from harness.commands import BIN, run
from harness.processes import Process
from harness.waiting import wait_until


class Person:
    def __init__(self, cluster: Cluster, home: Path, spawn) -> None:
        self.spawn = spawn
        self.folder = home / ".local" / "state" / "keymill"
        dropped = {"KEYMILL_TOKEN", "XDG_STATE_HOME", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY"}
        self.env = {name: value for name, value in cluster.env.items() if name not in dropped} | {"HOME": str(home)}

    def begin_login(self, *args: object, **env: str) -> tuple[Process, str]:
        """The waiting command, and the address that it asks the person to open."""
        process = self.spawn(BIN / "kmsctl", "login", *args, env=self.env | env)

        def address_or_end():
            return re.search(r"^  (http\S+)\n", process.log(), re.M) or process.poll() is not None
        found = wait_until(address_or_end, "the login's address")
        assert found is not True, process.log()
        return process, found[1]

    def kmsctl(self, *args: object, status: int | None = 0, **env: str) -> str:
        """Its output and then its messages."""
        done = run(BIN / "kmsctl", *args, env=self.env | env, status=status)
        return (done.stdout + done.stderr).decode()
