"""A throwaway cluster on loopback, made by `kmsctl dev up`."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Iterator

from harness.commands import BIN, clean_env, run
from harness.processes import alive, send_signal
from harness.rpc import Client, pb
from harness.waiting import unique, wait_until


class Cluster:
    """Processes are named as in the cluster's folder: postgres, coordinator-1, worker-1 and so on."""

    def __init__(self, *options: object, workers: int = 1, coordinators: int = 1) -> None:
        self.options = ["--workers", workers, "--coordinators", coordinators, *options]
        # Not under pytest's tmp_path: under root, PostgreSQL runs as a user who could not enter that.
        self.scratch = Path(tempfile.mkdtemp(prefix="keymill-"))
        self.scratch.chmod(0o755)
        self.dir = self.scratch / "dev"
        self.env = clean_env()
        self.bin = BIN  # Whose kmsctl is run, and so whose servers `up` starts.
        self._clients: list[Client] = []
        self._has_been_up = False
        self._last_up_us = 0

    def _front_threads(self, given: str) -> list[str]:
        """KEYMILL_TEST_FRONT_THREADS, unless the test chose a number, or relies on `dev up` to remember arguments."""
        count = os.environ.get("KEYMILL_TEST_FRONT_THREADS")
        is_remembered = self._has_been_up and "--coordinator-arg" not in given
        is_wanted = count and not is_remembered and "--front-threads" not in given
        return [f"--coordinator-arg=--front-threads={count}"] if is_wanted else []

    def up(self, *options: object) -> None:
        """Starts whatever is not running, and reads the cluster's variables into self.env."""
        given = [*self.options, *options]
        self._last_up_us = time.time_ns() // 1000
        self.kmsctl("dev", "up", "--dir", self.dir, *given, *self._front_threads(" ".join(map(str, given))))
        self._has_been_up = True
        exported = run("sh", "-c", '. "$0" && env -0', self.dir / "env").stdout.decode()
        self.env = dict(pair.split("=", 1) for pair in exported.split("\0") if pair)

    def down(self) -> None:
        self.kmsctl("dev", "down", "--dir", self.dir)

    def destroy(self) -> None:
        for client in self._clients:
            client.close()
        if self.dir.exists():
            self.down()
        shutil.rmtree(self.scratch)

    # ---- Commands. Upper-case keywords set variables for the one call: KEYMILL_TOKEN="...".

    def run(self, *command: object, stdin: bytes | str = b"", status: int | None = 0, timeout: float = 120,
            **env: object) -> subprocess.CompletedProcess[bytes]:
        """Any command, with the cluster's variables. It must end with this status; None takes any."""
        variables = {**self.env, **{name: str(value) for name, value in env.items()}}
        return run(*command, stdin=stdin, env=variables, status=status, timeout=timeout)

    def kmsctl(self, *args: object, **options) -> bytes:
        """kmsctl must succeed. Returns its output."""
        return self.run(self.bin / "kmsctl", *args, **options).stdout

    def kmsctl_json(self, *args: object, **options) -> dict:
        return json.loads(self.kmsctl(*args, "--json", **options))

    def kmsctl_fails(self, *args: object, status: int = 1, **options) -> str:
        """kmsctl must fail with this status. Returns its message."""
        return self.run(self.bin / "kmsctl", *args, status=status, **options).stderr.decode(errors="replace")

    def psql(self, sql: str) -> str:
        """Rows as lines, with | between the columns."""
        flags = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        return run("psql", *flags, self.env["KEYMILL_DATABASE_URL"], stdin=sql).stdout.decode().rstrip("\n")

    def wait_for_join_record(self) -> None:
        """A coordinator commits this a second after it starts. That would disturb a test of the log or of commits."""
        records = f"SELECT 1 FROM audit_records WHERE operation = 'worker.join' AND time_us >= {self._last_up_us}"
        if any(name.startswith("worker") for name in self.names()):
            wait_until(lambda: self.psql(records), "the record")

    def configure_postgres(self, name: str, value: str) -> None:
        self.psql(f"ALTER SYSTEM SET {name} = '{value}'; SELECT pg_reload_conf()")
        wait_until(lambda: self.psql(f"SHOW {name}") == value, f"{name} to change")
        if name == "synchronous_standby_names":
            # Commits follow this setting only once the checkpointer has read it, which it does before a checkpoint.
            self.psql("CHECKPOINT")

    def advance_database_clock(self, interval: str) -> None:
        """Emulated: the database's clock functions are shadowed, which leaves the coordinators' clocks behind."""
        for name in ("statement_timestamp", "clock_timestamp"):
            self.psql(f"CREATE FUNCTION public.{name}() RETURNS timestamptz LANGUAGE sql"
                      f" AS $$ SELECT pg_catalog.{name}() + interval '{interval}' $$")
        self.psql("ALTER DATABASE postgres SET search_path = public, pg_catalog;"
                  "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'keymill'")

    # ---- Calls

    def grpc(self, token: str | None = None, namespace: str = "", address: str = "") -> Client:
        """A client of the first coordinator. None is the admin token, and "" sends none."""
        client = Client(address or self.address("KEYMILL_GRPC_ADDR"), self.token if token is None else token, namespace)
        self._clients.append(client)
        return client

    def new_key(self, key_type: str = "aes256-gcm96", *options: object) -> str:
        name = unique()
        self.kmsctl("key", "create", name, "--type", key_type, *options)
        return name

    def new_token(self, operations: list[str], keys: tuple[str, ...] | list[str] = ("*",), **fields) -> str:
        """A token with a policy of its own. The fields are those of CreateTokenRequest."""
        policy = pb.Policy(name=unique("policy"), rules=[pb.Rule(operations=operations, keys=keys)])
        admin = self.grpc()
        admin.PutPolicy(policy=policy)
        return admin.CreateToken(policies=[policy.name], **fields).secret

    def metrics(self) -> dict[str, float]:
        """The first coordinator's samples, by name and labels as they are written."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        address = self.address("KEYMILL_METRICS_ADDR").removeprefix("http://")
        with opener.open(f"http://{address}/metrics", timeout=30) as reply:
            samples = [line.rsplit(" ", 1) for line in reply.read().decode().splitlines() if line[:1].isalpha()]
        return {name: float(value) for name, value in samples}

    @property
    def token(self) -> str:
        return self.env["KEYMILL_TOKEN"]

    def address(self, variable: str = "KEYMILL_ADDR", coordinator: int = 1) -> str:
        return self.env[variable].split(",")[coordinator - 1]

    def use_only_first_coordinator(self) -> None:
        """Until the next `up`. With several addresses, a command calls whichever coordinator answers first."""
        self.env["KEYMILL_ADDR"] = self.address()

    def front(self, name: str, coordinator: int) -> str:
        """HOST:PORT of any coordinator's nng, grpc, vault or metrics front."""
        port = re.search(rf"^coordinator-{coordinator}\.{name}-port\W+(\d+)", (self.dir / "settings").read_text(), re.M)
        return f"127.0.0.1:{port[1]}"

    # ---- Processes

    def status(self) -> dict:
        return self.kmsctl_json("cluster", "status")

    def pid(self, name: str) -> int:
        return int((self.dir / "run" / f"{name}.pid").read_text().split()[0])

    def names(self) -> list[str]:
        return sorted(path.stem for path in (self.dir / "run").glob("*.pid"))

    def send_signal(self, name: str, number: int) -> None:
        send_signal(self.pid(name), number)

    @contextlib.contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        self.send_signal(name, signal.SIGSTOP)
        try:
            yield
        finally:
            self.send_signal(name, signal.SIGCONT)

    def kill(self, name: str, number: int = signal.SIGKILL) -> None:
        """Signals the process and waits for its end."""
        pid = self.pid(name)
        os.kill(pid, number)
        wait_until(lambda: not alive(pid), f"{name} to end")

    def log(self, name: str) -> str:
        """What has been written so far. A line can reach the log after the reply to the call that caused it."""
        return (self.dir / "log" / f"{name}.log").read_text(errors="replace")

    def logs(self) -> dict[str, str]:
        return {path.stem: self.log(path.stem) for path in sorted((self.dir / "log").glob("*.log"))}
