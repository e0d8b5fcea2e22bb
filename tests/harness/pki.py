"""Authorities and certificates from `kmsctl pki`, and the options that put them to use."""

from pathlib import Path

from harness.commands import BIN, run


class Pki:
    """It starts with the certificates "coordinator", which gets these names, and "worker"."""

    def __init__(self, folder: Path, *coordinator_names: object) -> None:
        self.dir = folder
        run(BIN / "kmsctl", "pki", "init", "--dir", folder)
        self.issue("coordinator", "coordinator", *coordinator_names)
        self.issue("worker", "worker")

    def issue(self, role: str, name: str, *options: object) -> None:
        run(BIN / "kmsctl", "pki", "issue", role, name, "--dir", self.dir, *options)

    def pair(self, name: str) -> list[object]:
        return ["--tls-cert", self.dir / f"{name}.crt", "--tls-key", self.dir / f"{name}.key"]

    def coordinator_options(self) -> list[object]:
        return [*self.pair("coordinator"), "--client-ca", self.dir / "client-ca.crt",
                "--worker-ca", self.dir / "worker-ca.crt"]

    def worker_options(self, name: str = "worker") -> list[object]:
        return [*self.pair(name), "--tls-ca", self.ca_file]

    def client_env(self, name: str = "") -> dict[str, str]:
        pair = {"KEYMILL_CERT_FILE": f"{self.dir}/{name}.crt", "KEYMILL_KEY_FILE": f"{self.dir}/{name}.key"}
        return {"KEYMILL_CA_FILE": str(self.ca_file), **(pair if name else {})}

    @property
    def ca_file(self) -> Path:
        return self.dir / "coordinator-ca.crt"
