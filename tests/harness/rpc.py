"""grpcio with stubs generated from the repository's .proto files, as a user would make them."""

import atexit
import contextlib
import functools
import importlib
import os
import re
import shutil
import sys
import tempfile
import types
from pathlib import Path
from typing import Iterator

from harness.commands import REPO, run

# grpcio's fork handlers can hang a process that starts subprocesses while calls are in flight.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
import grpc  # noqa: E402

STUBS = Path(tempfile.mkdtemp(prefix="keymill-stubs-"))
atexit.register(shutil.rmtree, STUBS, ignore_errors=True)


def _generate() -> types.SimpleNamespace:
    root = REPO / "proto"
    files = sorted(path.relative_to(root) for path in root.rglob("*.proto"))
    run(sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--python_out={STUBS}", f"--grpc_python_out={STUBS}",
        *files, cwd=root)
    sys.path.insert(0, str(STUBS))
    grpc.__path__.append(str(STUBS / "grpc"))  # For grpc.health and grpc.reflection.
    names = {}
    for path in sorted((STUBS / "keymill" / "v1").glob("*.py")):
        module = importlib.import_module(f"keymill.v1.{path.stem}")
        names.update({name: value for name, value in vars(module).items() if name[0].isupper()})
    return types.SimpleNamespace(**names)


# Every message and enum value of keymill.v1: pb.EncryptRequest, pb.HASH_ALGORITHM_SHA384.
pb = _generate()


def open_channel(address: str, credentials: grpc.ChannelCredentials | None = None) -> grpc.Channel:
    """A channel with a connection of its own."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1),
               ("grpc.max_receive_message_length", 16 << 20), ("grpc.initial_reconnect_backoff_ms", 100),
               ("grpc.max_reconnect_backoff_ms", 500)]
    if credentials:
        return grpc.secure_channel(address, credentials, options)
    return grpc.insecure_channel(address, options)


class Client:
    """`client.Encrypt(key="k", plaintext=b"...")` makes the request from its keywords and sends the metadata.

    For streams and futures: `client.stub.Stream(requests, metadata=client.metadata)`.
    """

    def __init__(self, address: str, token: str = "", namespace: str = "",
                 credentials: grpc.ChannelCredentials | None = None) -> None:
        self.channel = open_channel(address, credentials)
        self.stub = pb.KeymillServiceStub(self.channel)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        if namespace:
            self.metadata.append(("keymill-namespace", namespace))

    def __getattr__(self, method: str):
        request_type = getattr(pb, f"{method}Request")

        def call(timeout: float = 60, idempotency_id: str = "", **fields):
            extra = [("keymill-idempotency-id", idempotency_id)] if idempotency_id else []
            send = functools.partial(getattr(self.stub, method), request_type(**fields),
                                     metadata=self.metadata + extra, timeout=timeout)
            try:
                return send()
            except grpc.RpcError as error:
                # gRPC 1.51 sometimes overwrites errno after connect(), and then gives up before it has sent anything.
                if not re.fullmatch("failed to connect to all addresses.*: Invalid argument", error.details()):
                    raise
            return send(wait_for_ready=True)
        return call

    def close(self) -> None:
        self.channel.close()


@contextlib.contextmanager
def refused(code: str, words: str = "") -> Iterator[None]:
    """`with refused("NOT_FOUND", "no key named"):` the call must fail with that code and those words."""
    try:
        yield
    except grpc.RpcError as error:
        assert error.code().name == code and words in error.details(), f"got {error.code().name}: {error.details()}"
    else:
        raise AssertionError(f"the call succeeded, and should have failed with {code}")
