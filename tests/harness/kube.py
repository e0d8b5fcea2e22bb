"""A real kube-apiserver and etcd on loopback. No controller, scheduler or kubelet runs, so no pod ever starts."""

import json
import secrets
import ssl
import urllib.request
from pathlib import Path

from harness.commands import clean_env, run
from harness.processes import Process, free_port


class KubeApiServer:
    """`url` is also the issuer of service-account tokens, `ca_file` its certificate and `token` an administrator's."""

    def __init__(self, folder: Path, *flags: object) -> None:
        self.dir = folder
        self.flags = flags
        self.port, self.etcd_port, self.peer_port = free_port(), free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.etcd_url = f"http://127.0.0.1:{self.etcd_port}"
        self.ca_file, self.key_file = folder / "tls.crt", folder / "tls.key"
        self.token = secrets.token_hex(16)
        self.env = {**clean_env(), "KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}
        self._processes: list[Process] = []
        self._write_credentials()

    def _write_credentials(self) -> None:
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=kube-apiserver",
            "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", self.key_file, "-out", self.ca_file)
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        kubeconfig = self.dir / "kubeconfig"
        kubeconfig.touch(0o600)
        kubeconfig.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": "default"}}],
        }))

    def _answers(self, url: str) -> bool:
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_file))
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {self.token}"})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request, timeout=10):
                return True
        except OSError:
            return False

    def _start(self, ready_url: str, program: str, *flags: object) -> None:
        self._processes.append(Process(program, *flags, log=self.dir / f"{program}.log"))
        self._processes[-1].wait_ready(lambda: self._answers(ready_url), timeout=240)

    def start(self) -> None:
        """After stop, this is a restart on the same data and ports."""
        peer_url = f"http://127.0.0.1:{self.peer_port}"
        self._start(f"{self.etcd_url}/health", "etcd", f"--data-dir={self.dir / 'etcd'}",
                    f"--listen-client-urls={self.etcd_url}", f"--advertise-client-urls={self.etcd_url}",
                    f"--listen-peer-urls={peer_url}", f"--initial-advertise-peer-urls={peer_url}",
                    f"--initial-cluster=default={peer_url}")
        # Without --advertise-address the server insists on a default route.
        self._start(f"{self.url}/readyz", "kube-apiserver", f"--etcd-servers={self.etcd_url}",
                    "--bind-address=127.0.0.1", f"--secure-port={self.port}", "--advertise-address=127.0.0.1",
                    "--endpoint-reconciler-type=none", f"--tls-cert-file={self.ca_file}",
                    f"--tls-private-key-file={self.key_file}", f"--token-auth-file={self.dir / 'tokens.csv'}",
                    "--authorization-mode=RBAC", f"--service-account-issuer={self.url}",
                    f"--service-account-key-file={self.key_file}",
                    f"--service-account-signing-key-file={self.key_file}", "--service-cluster-ip-range=10.0.0.0/24",
                    "--disable-admission-plugins=ServiceAccount", *self.flags)

    def stop(self) -> None:
        # Newest first: kube-apiserver stalls on its way down if etcd goes before it.
        while self._processes:
            self._processes.pop().stop(timeout=3)

    def kubectl(self, *args: object, **options) -> str:
        return run("kubectl", *args, env=self.env, **options).stdout.decode()

    def stored(self, path: str) -> bytes:
        """What etcd holds at a path such as /registry/secrets/default/name."""
        return run("etcdctl", "--endpoints", self.etcd_url, "get", path, "--print-value-only").stdout
