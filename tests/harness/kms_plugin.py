"""A keymill-kms-plugin with a token of its own, and the three calls of KMS v2."""

from pathlib import Path
from typing import Callable, Sequence

from harness.cluster import Cluster
from harness.commands import BIN
from harness.processes import Process
from harness.rpc import open_channel

from kubernetes.kms.v2 import api_pb2, api_pb2_grpc

# What docs/kubernetes-kms.md tells operators to grant.
GRANTS = ("encrypt", "decrypt", "key.describe")


class KmsClient:
    def __init__(self, socket: Path) -> None:
        self.socket = socket

    def _call(self, method: str, **fields: object):
        with open_channel(f"unix://{self.socket}") as channel:
            call = getattr(api_pb2_grpc.KeyManagementServiceStub(channel), method)
            return call(getattr(api_pb2, f"{method}Request")(**fields), timeout=60)

    def status(self):
        return self._call("Status")

    def encrypt(self, plaintext: bytes):
        return self._call("Encrypt", plaintext=plaintext, uid="test-uid")

    def decrypt(self, ciphertext: bytes, key_id: str) -> bytes:
        return self._call("Decrypt", ciphertext=ciphertext, key_id=key_id, uid="test-uid").plaintext


class Plugin(KmsClient):
    def __init__(self, cluster: Cluster, spawn: Callable[..., Process], folder: Path, key: str,
                 grants: Sequence[str] = GRANTS, **token_fields: object) -> None:
        super().__init__(folder / "kms.sock")
        self.cluster, self.spawn, self.key = cluster, spawn, key
        self.token_file = folder / "token"
        self.token = cluster.new_token(list(grants), **token_fields)
        self.token_file.write_text(self.token + "\n")

    def start(self) -> None:
        self.process = self.spawn(BIN / "keymill-kms-plugin", "--key", self.key, "--socket", self.socket,
                                  "--addr", self.cluster.env["KEYMILL_ADDR"], "--token-file", self.token_file,
                                  "--timeout", "30s")
        self.process.wait_ready(lambda: "serving" in self.process.log())
