"""A cluster's SoftHSM token behind tests/modules/faulty_token, which adds faults and MODELS of vendors' HSMs."""

from pathlib import Path

from harness.cluster import Cluster
from harness.commands import TEST_BIN, clean_env
from harness.softhsm import Token
from harness.workers import is_ready, worker_command

MODULE = TEST_BIN / "faulty_token.so"

# Each model gives the answers that the vendor's documents or source describe. None was compared with a physical HSM.
CLOUDHSM = ("iv-zeroed", "gcm-limit", "oaep")
LUNA_FIPS = ("iv-appended", "iv-96", "oaep")
LUNA_FIPS_BEFORE_7_9_3 = ("iv-appended", "oaep")
NSHIELD = ("hash-salt", "single-process", "oaep")
NSHIELD_MODULE_SLOT = (*NSHIELD, "no-login")
YUBIHSM = ("no-gcm", "no-session-keys", "bad-is-error", "oaep")
OPENSC = ("no-gcm", "no-session-keys", "single-process")


class FaultyToken(Token):
    """The files in `folder` switch its behaviours on, and count its calls."""

    def __init__(self, cluster: Cluster, folder: Path, *behaviours: str) -> None:
        super().__init__(cluster)
        self.cluster, self.folder = cluster, folder
        self.env.update(FAULTY_TOKEN_MODULE=self.module, FAULTY_TOKEN_DIR=str(folder))
        self.switch_on(*behaviours)

    def uri(self, label: str = "", module: object = "", pin_file: object = "") -> str:
        return super().uri(label, module or MODULE, pin_file)

    def switch_on(self, *behaviours: str) -> None:
        for behaviour in behaviours:
            (self.folder / behaviour).touch()

    def switch_off(self, behaviour: str) -> None:
        (self.folder / behaviour).unlink()

    def count(self, calls: str) -> int:
        """Of "starts", "logins", "signatures", "decryptions" or "stored"."""
        return (self.folder / calls).stat().st_size if (self.folder / calls).exists() else 0

    def start_worker(self, spawn, *options: object, uri: str = "", wait: bool = True):
        command = worker_command(self.cluster, "--backend=pkcs11", "--pkcs11-token", uri or self.uri(), *options)
        worker = spawn(*command, env={**clean_env(), **self.env})
        if wait:
            worker.wait_ready(lambda: is_ready(self.cluster, worker.pid))
        return worker
