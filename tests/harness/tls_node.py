"""One more coordinator and worker for a cluster's database, on loopback, with TLS on every link."""

import contextlib
from typing import Iterator, Sequence

from harness.cluster import Cluster
from harness.commands import BIN, clean_env, run
from harness.pki import Pki
from harness.processes import Process, free_port
from harness.waiting import unique


class TlsNode:
    def __init__(self, cluster: Cluster, stack: contextlib.ExitStack, *options: object,
                 launcher: Sequence[object] = ()) -> None:
        """The launcher is a command, such as prlimit, that runs the coordinator."""
        self.cluster, self._stack = cluster, stack
        self.dir = cluster.scratch / unique("tls")
        self.pki = Pki(self.dir, "--ip", "127.0.0.1", "--dns", "localhost")
        self.ports = {name: free_port() for name in ("nng", "worker", "grpc", "vault")}
        self.url, self.worker_url = (f"tls+tcp://127.0.0.1:{self.ports[name]}" for name in ("nng", "worker"))
        self.vault_url = f"https://localhost:{self.ports['vault']}"
        self.coordinator = self.start(
            "keymill-coordinator", "--listen", self.url, "--worker-listen", self.worker_url,
            "--grpc-listen", f"127.0.0.1:{self.ports['grpc']}", "--vault-listen", f"127.0.0.1:{self.ports['vault']}",
            *self.pki.coordinator_options(), *options, launcher=launcher,
            env={**clean_env(), "KEYMILL_DATABASE_URL": cluster.env["KEYMILL_DATABASE_URL"]})
        self.worker = self.start_worker()
        self.coordinator.wait_ready(lambda: self.run("key", "list", status=None).returncode == 0)

    def start(self, program: str, *args: object, launcher: Sequence[object] = (), **options) -> Process:
        process = Process(*launcher, BIN / program, *args, log=self.dir / f"{unique(program)}.log", **options)
        self._stack.callback(process.stop)
        return process

    def start_worker(self, certificate: str = "worker", url: str = "") -> Process:
        return self.start("keymill-worker", "--coordinator", url or self.worker_url,
                          "--root-key", self.cluster.dir / "root.key", *self.pki.worker_options(certificate))

    def run(self, *args: object, certificate: str = "", token: str | None = None, **options):
        """kmsctl over TLS. None is the admin token, and "" is none."""
        env = {**clean_env(), **self.pki.client_env(certificate), "KEYMILL_ADDR": self.url,
               "KEYMILL_TOKEN": self.cluster.token if token is None else token}
        return run(BIN / "kmsctl", *args, env=env, **options)

    def refusal(self, *args: object, **options) -> str:
        return self.run(*args, status=1, **options).stderr.decode()


@contextlib.contextmanager
def tls_node(cluster: Cluster, *coordinator_options: object, launcher: Sequence[object] = ()) -> Iterator[TlsNode]:
    with contextlib.ExitStack() as stack:
        yield TlsNode(cluster, stack, *coordinator_options, launcher=launcher)
