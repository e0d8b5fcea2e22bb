"""Clients of libkeymill, the JSON API and Transit that are called as harness.rpc.Client is, and fail as it does.

So one caller can drive all four fronts. Each keeps its connection, as an application would.
"""

import ctypes
import functools
import http.client
import json
from pathlib import Path

import grpc
from google.protobuf import json_format

from harness.curl import SERVICE_PATH
from harness.keys import envelope
from harness.rpc import pb
from harness.transit import b64, unb64

TIMEOUT_SECONDS = 60


class CallError(grpc.RpcError):
    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(f"{code.name}: {message}")
        self._code, self._message = code, message

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return self._message


def is_refused(code: str, call, **fields: object) -> bool:
    """False if the call succeeds. Unlike harness.rpc.refused, it passes other failures on as they are."""
    try:
        call(**fields)
    except grpc.RpcError as error:
        if error.code().name != code:
            raise
        return True
    return False


class MessageClient:
    """`client.Encrypt(key="k")` makes the request, and has `exchange` fill in the response."""

    def __getattr__(self, method: str):
        def call(**fields: object):
            response = getattr(pb, f"{method}Response")()
            self.exchange(method, getattr(pb, f"{method}Request")(**fields), response)
            return response
        return call


# ---- libkeymill


class Status(ctypes.Structure):
    _fields_ = [("code", ctypes.c_int), ("message", ctypes.c_char * 252)]

    def check(self) -> None:
        if self.code != 0:
            raise CallError(next(code for code in grpc.StatusCode if code.value[0] == self.code), self.message.decode())


class Bytes(ctypes.Structure):
    """A km_span or a km_secret."""
    _fields_ = [("data", ctypes.POINTER(ctypes.c_char)), ("len", ctypes.c_size_t)]


@functools.cache
def load_library(prefix: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(prefix / "lib" / "libkeymill.so.1"))
    library.km_client_open.restype = library.km_invoke.restype = Status
    return library


class LibraryClient(MessageClient):
    """Uses the libkeymill of the release at that prefix. Threads may share it."""

    def __init__(self, prefix: Path, addresses: str, token: str) -> None:
        self.library, self.handle = load_library(prefix), ctypes.c_void_p()
        self.library.km_client_open(addresses.encode(), token.encode(), ctypes.byref(self.handle)).check()

    def exchange(self, method: str, request, response) -> None:
        encoded, reply = request.SerializeToString(), Bytes()
        given = Bytes(ctypes.create_string_buffer(encoded), len(encoded))
        self.library.km_invoke(self.handle, method.encode(), given, ctypes.byref(reply)).check()
        response.ParseFromString(ctypes.string_at(reply.data, reply.len))
        self.library.km_secret_free(ctypes.byref(reply))

    def close(self) -> None:
        self.library.km_client_free(ctypes.byref(self.handle))


# ---- The HTTP port


class HttpClient:
    def __init__(self, address: str, token: str = "") -> None:
        self.link = http.client.HTTPConnection(address, timeout=TIMEOUT_SECONDS)
        self.authorization = {"Authorization": f"Bearer {token}"} if token else {}

    def get(self, path: str, headers: dict[str, str]) -> tuple[http.client.HTTPResponse, bytes]:
        self.link.request("GET", path, headers=headers)
        reply = self.link.getresponse()
        return reply, reply.read()

    def post(self, path: str, body: dict) -> tuple[int, dict]:
        self.link.request("POST", path, json.dumps(body).encode(),
                          {"Content-Type": "application/json", **self.authorization})
        reply = self.link.getresponse()
        return reply.status, json.loads(reply.read())

    def close(self) -> None:
        self.link.close()


class JsonClient(MessageClient, HttpClient):
    def exchange(self, method: str, request, response) -> None:
        status, answer = self.post(SERVICE_PATH + method, json_format.MessageToDict(request))
        if status != 200:
            raise CallError(grpc.StatusCode[answer["code"].upper().replace("CANCELED", "CANCELLED")], answer["message"])
        json_format.ParseDict(answer, response)


def as_text(sealed: bytes) -> str:
    return f"vault:v{int.from_bytes(sealed[1:5], 'big')}:{b64(sealed[5:])}"


def from_text(text: str) -> bytes:
    _, version, body = text.split(":")
    return envelope(unb64(body), int(version.removeprefix("v")))


class TransitClient(HttpClient):
    """It has only the methods that the callers need."""

    CODES = {400: grpc.StatusCode.INVALID_ARGUMENT, 403: grpc.StatusCode.UNAUTHENTICATED,
             503: grpc.StatusCode.UNAVAILABLE, 504: grpc.StatusCode.DEADLINE_EXCEEDED}

    def _ask(self, path: str, **fields: object) -> dict:
        status, answer = self.post(f"/v1/{path}", fields)
        if status != 200:
            raise CallError(self.CODES.get(status, grpc.StatusCode.UNKNOWN), f"{status} {answer}")
        return answer["data"] or answer["auth"]

    def Encrypt(self, key: str, plaintext: bytes = b""):
        answer = self._ask(f"transit/encrypt/{key}", plaintext=b64(plaintext))
        return pb.EncryptResponse(ciphertext=from_text(answer["ciphertext"]), key_version=answer["key_version"])

    def Decrypt(self, key: str, ciphertext: bytes):
        answer = self._ask(f"transit/decrypt/{key}", ciphertext=as_text(ciphertext))
        return pb.DecryptResponse(plaintext=unb64(answer["plaintext"]))

    def Sign(self, key: str, input: bytes):
        return pb.SignResponse(signature=from_text(self._ask(f"transit/sign/{key}", input=b64(input))["signature"]))

    def Verify(self, key: str, input: bytes, signature: bytes):
        answer = self._ask(f"transit/verify/{key}", input=b64(input), signature=as_text(signature))
        return pb.VerifyResponse(valid=answer["valid"])

    def Login(self, role_id: str, secret_id: str):
        answer = self._ask("auth/approle/login", role_id=role_id, secret_id=secret_id)
        return pb.LoginResponse(secret=answer["client_token"])
