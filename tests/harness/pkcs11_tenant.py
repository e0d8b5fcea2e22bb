"""A new namespace, so that the PKCS#11 module shows only one test's keys, and the hosts that load the module for it."""

import contextlib
import re

from cryptography.hazmat.primitives import serialization

from harness.cluster import Cluster
from harness.commands import TEST_BIN, clean_env, run
from harness.pkcs11 import MODULE, Module, Session
from harness.rpc import pb
from harness.waiting import unique


class Tenant(contextlib.ExitStack):
    """Keywords are settings, without KEYMILL_: `tenant.open(PKCS11_KEYS="web*")`. None leaves a setting out."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self.cluster = cluster
        self.name = cluster.grpc().CreateNamespace(name=unique("tenant")).namespace.name
        self.api = cluster.grpc(namespace=self.name)
        self.token = self.api.CreateToken(policies=["admin"], principal="application").secret

    def env(self, **settings: object) -> dict[str, str]:
        # The empty file keeps the module from reading one that this machine may have in /etc.
        given = {"ADDR": self.cluster.env["KEYMILL_ADDR"], "TOKEN": self.token, "PKCS11_CONFIG": "/dev/null"}
        given |= settings
        return {**clean_env(), **{f"KEYMILL_{name}": str(value) for name, value in given.items() if value is not None}}

    def load(self, **settings: object) -> Module:
        module = Module(self.env(**settings))
        self.callback(module.close)
        return module

    def open(self, **settings: object) -> Session:
        """A session of a new application."""
        module = self.load(**settings)
        module.C_Initialize()
        return Session(module)

    def run_host(self, name: str, *arguments: object, pin: str = "", **settings: object) -> None:
        """A program of tests/programs/pkcs11 must succeed, and all that it prints must be CMocka's."""
        env = {**self.env(**settings), "PKCS11_MODULE": str(MODULE), "PKCS11_PIN": pin}
        done = run(TEST_BIN / f"programs_pkcs11_{name}", *arguments, env=env, timeout=280)
        assert re.sub(rb"^\[[ =A-Z]{10}\] .*\n", b"", done.stdout + done.stderr, flags=re.M) == b""

    def new_token(self, *operations: str, keys: tuple[str, ...] = ("*",), **fields):
        policy = pb.Policy(name=unique("policy"), rules=[pb.Rule(operations=operations, keys=keys)])
        self.api.PutPolicy(policy=policy)
        return self.api.CreateToken(policies=[policy.name], **fields)

    def kmsctl(self, *arguments: object, **options) -> bytes:
        return self.cluster.kmsctl(*arguments, KEYMILL_TOKEN=self.token, **options)

    def new_pair(self, name: str, key_type: str = "ecdsa-p256", **fields):
        """Makes a key without the module, and returns its public key."""
        self.api.CreateKey(key=name, type=key_type, **fields)
        return self.public_key(name)

    def public_key(self, name: str, version: int = 0):
        return serialization.load_pem_public_key(self.api.GetPublicKey(key=name, key_version=version).pem.encode())

    def key(self, name: str):
        return self.api.DescribeKey(key=name).key

    def names(self) -> list[str]:
        return [key.name for key in self.api.ListKeys().keys]
