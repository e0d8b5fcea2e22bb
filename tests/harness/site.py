"""A cluster across hosts: PostgreSQL, nodes that each have a coordinator and a worker, and an application's host.
Every nng link has TLS, and both workers and clients find the coordinators behind one DNS name."""

import json
import shutil
from pathlib import Path

from harness.commands import BIN, clean_env
from harness.hosts import Host, Network
from harness.fault_load import FaultLoad
from harness.pki import Pki
from harness.processes import Process
from harness.waiting import wait_until

NAME = "kms.test"
CLIENT_PORT, WORKER_PORT, DATABASE_PORT = 7400, 7401, 5432


def postgres_program(name: str) -> Path:
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))


class Database:
    """A PostgreSQL server on a host of its own. It trusts everyone, since only the test's hosts can reach it."""

    def __init__(self, host: Host, primary: "Database | None" = None) -> None:
        self.host = host
        self.data = host.network.folder / host.name
        self.data.mkdir(0o700)
        shutil.chown(self.data, "postgres", "postgres")
        if primary:
            self.run("pg_basebackup", "--host", primary.host.address, "--pgdata", self.data, "--write-recovery-conf",
                     "--checkpoint=fast", "--no-sync")
        else:
            self.run("initdb", "--pgdata", self.data, "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
            (self.data / "pg_hba.conf").write_text("host all all all trust\nhost replication all all trust\n")
        self.process = host.start(postgres_program("postgres"), "-D", self.data, "--listen-addresses=*",
                                  "--unix-socket-directories=", "--shared-buffers=16MB", "--jit=off",
                                  "--dynamic-shared-memory-type=mmap", user="postgres")
        self.process.wait_ready(lambda: self.run("pg_isready", "--host", host.address, status=None).returncode == 0)

    def run(self, program: str, *args: object, **options):
        return self.host.run(postgres_program(program), *args, user="postgres", **options)

    def sql(self, statement: str) -> str:
        return self.run("psql", "--host", self.host.address, "-XAtc", statement).stdout.decode().strip()


class Node:
    def __init__(self, site: "Site", host: Host) -> None:
        self.site, self.host = site, host
        self.processes: dict[str, Process] = {}

    def start_coordinator(self, *options: object, database_url: str = "") -> None:
        self.processes["coordinator"] = self.host.start(
            BIN / "keymill-coordinator", "--node", self.host.name, "--listen", f"tls+tcp://0.0.0.0:{CLIENT_PORT}",
            "--worker-listen", f"tls+tcp://0.0.0.0:{WORKER_PORT}", *self.site.pki.coordinator_options(), *options,
            env={**clean_env(), "KEYMILL_DATABASE_URL": database_url or self.site.database_url})

    def start_worker(self) -> None:
        self.processes["worker"] = self.host.start(
            BIN / "keymill-worker", "--node", self.host.name, "--coordinator", f"tls+tcp://{NAME}:{WORKER_PORT}",
            "--root-key", self.site.root_key, *self.site.pki.worker_options())

    def start(self, part: str) -> None:
        {"coordinator": self.start_coordinator, "worker": self.start_worker}[part]()

    @property
    def alone(self) -> dict[str, str]:
        """The variables of a client that uses only this node's coordinator."""
        return {"KEYMILL_ADDR": f"tls+tcp://{self.host.address}:{CLIENT_PORT}", "KEYMILL_SERVER_NAME": NAME}


class Site:
    """The database URL already lists the host of a standby, which a test may start."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.app = network.add_host("app")
        self.standby_host = network.add_host("db2")
        self.database = Database(network.add_host("db1"))
        self.database_url = f"postgresql://postgres@{self.database.host.address},{self.standby_host.address}/postgres"
        self.pki = Pki(network.folder / "pki", "--dns", NAME)
        self.root_key, token_file = network.folder / "root.key", network.folder / "admin.token"
        self.env = {**clean_env(), **self.pki.client_env(), "KEYMILL_TOKEN_FILE": str(token_file),
                    "KEYMILL_ADDR": f"tls+tcp://{NAME}:{CLIENT_PORT}"}
        self.kmsctl("init", "--root-key", self.root_key, "--token-file", token_file,
                    KEYMILL_DATABASE_URL=self.database_url)
        self.nodes = [Node(self, network.add_host(name)) for name in ("node1", "node2")]
        self.publish(self.nodes)
        for node in self.nodes:
            node.start_coordinator()
            node.start_worker()
        self.await_whole()

    def publish(self, nodes: list[Node]) -> None:
        self.network.set_name(NAME, [node.host for node in nodes])

    def kmsctl(self, *args: object, stdin: bytes = b"", status: int | None = 0, **env: str):
        return self.app.run(BIN / "kmsctl", *args, stdin=stdin, status=status, env={**self.env, **env})

    def status(self, **env: str) -> dict:
        """Empty lists if no coordinator answers."""
        done = self.kmsctl("cluster", "status", "--json", status=None, **env)
        return json.loads(done.stdout) if done.returncode == 0 else {"coordinators": [], "workers": []}

    def await_whole(self) -> None:
        """Waits until each coordinator has the database and sees every process, with every worker serving all."""
        def pids(part: str) -> set[int]:
            return {node.processes[part].pid for node in self.nodes if part in node.processes}

        def sees_all(node: Node) -> bool:
            status = self.status(**node.alone)
            serving = {worker["pid"] for worker in status["workers"]
                       if worker["state"] == "ready" and worker["coordinators"] == len(pids("coordinator"))}
            reachable = {each["pid"] for each in status["coordinators"] if each["database_reachable"]}
            return reachable == pids("coordinator") and serving == pids("worker")
        for node in self.nodes:
            wait_until(lambda: sees_all(node), f"{node.host.name} to see the whole cluster")

    def load(self, **env: str) -> FaultLoad:
        return FaultLoad(lambda *command: self.app.start(*command, env={**self.env, **env}))
