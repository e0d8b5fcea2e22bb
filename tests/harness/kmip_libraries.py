"""Real KMIP libraries from Debian: PyKMIP's client, and libmongocrypt, which speaks KMIP for every MongoDB driver."""

import ctypes
import os
from typing import Any

import bson
from kmip.core.enums import KMIPVersion
from kmip.pie.client import ProxyKmipClient

from harness.kmip import Endpoint

UUIDS = bson.CodecOptions(uuid_representation=bson.binary.STANDARD)


def pykmip(endpoint: Endpoint, version: str = "1.2") -> ProxyKmipClient:
    """It is connected inside a `with` block."""
    return ProxyKmipClient(endpoint.host, endpoint.port, str(endpoint.cert), str(endpoint.key), str(endpoint.ca),
                           ssl_version="PROTOCOL_TLS", config_file=os.devnull,
                           kmip_version=KMIPVersion["KMIP_" + version.replace(".", "_")])


class MongoCryptError(Exception):
    pass


class MongoCrypt:
    """What a driver does around the library: it carries the messages over TLS, and supplies the key's document.

    Each method starts the library afresh, as another process would, so that no cached key hides the server.
    """
    NEED_KEYS, NEED_KMS, READY = 3, 4, 5

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._library = ctypes.CDLL("libmongocrypt.so.0")
        self._borrowed: list[bytes] = []

    def create_data_key(self, **master_key: Any) -> dict:
        provider = bson.encode({"provider": "kmip", **master_key})
        return bson.decode(self._run({}, ("setopt_key_encryption_key", provider), ("datakey_init",)), UUIDS)

    def encrypt(self, data_key: dict, value: Any) -> bytes:
        return self._run(data_key, ("setopt_key_id", data_key["_id"].bytes),
                         ("setopt_algorithm", ctypes.c_char_p(b"AEAD_AES_256_CBC_HMAC_SHA_512-Random"), -1),
                         ("explicit_encrypt_init", bson.encode({"v": value})))

    def decrypt(self, data_key: dict, sealed: bytes) -> Any:
        return bson.decode(self._run(data_key, ("explicit_decrypt_init", sealed)))["v"]

    def _call(self, name: str, *arguments: Any, result: Any = ctypes.c_void_p) -> Any:
        function = getattr(self._library, "mongocrypt_" + name)
        function.restype = result
        value = function(*(self._binary(each) if isinstance(each, bytes) else each for each in arguments))
        return ctypes.c_void_p(value) if result is ctypes.c_void_p else value

    def _binary(self, data: bytes) -> ctypes.c_void_p:
        self._borrowed.append(data)
        return self._call("binary_new_from_data", ctypes.c_char_p(data), len(data))

    def _raise(self, kind: str, handle: ctypes.c_void_p) -> None:
        status = self._call("status_new")
        self._call(f"{kind}_status", handle, status)
        raise MongoCryptError(self._call("status_message", status, None, result=ctypes.c_char_p).decode())

    def _do(self, kind: str, name: str, handle: ctypes.c_void_p, *arguments: Any) -> None:
        if not self._call(f"{kind}_{name}", handle, *arguments, result=ctypes.c_bool):
            self._raise(kind, handle)

    def _read(self, kind: str, name: str, handle: ctypes.c_void_p) -> bytes:
        out = self._call("binary_new")
        self._do(kind, name, handle, out)
        return ctypes.string_at(self._call("binary_data", out), self._call("binary_len", out, result=ctypes.c_uint32))

    def _carry(self, request: ctypes.c_void_p) -> None:
        with self.endpoint.connect() as link:
            link.sendall(self._read("kms_ctx", "message", request))
            while needed := self._call("kms_ctx_bytes_needed", request, result=ctypes.c_uint32):
                data = link.recv(needed)
                assert data, "the server closed the connection"
                self._do("kms_ctx", "feed", request, data)

    def _run(self, data_key: dict, *steps: tuple) -> bytes:
        crypt = self._call("new")
        self._call("setopt_kms_providers", crypt, bson.encode({"kmip": {"endpoint": self.endpoint.address}}))
        self._call("init", crypt)
        context = self._call("ctx_new", crypt)
        for name, *arguments in steps:
            self._do("ctx", name, context, *arguments)

        while (state := self._call("ctx_state", context, result=ctypes.c_int)) != self.READY:
            if state == self.NEED_KEYS:
                self._do("ctx", "mongo_feed", context, bson.encode(data_key, codec_options=UUIDS))
                self._do("ctx", "mongo_done", context)
            elif state == self.NEED_KMS:
                while request := self._call("ctx_next_kms_ctx", context):
                    self._carry(request)
                self._do("ctx", "kms_done", context)
            else:
                self._raise("ctx", context)
        return self._read("ctx", "finalize", context)
