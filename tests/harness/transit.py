"""A plain HTTP client of a Transit API, Keymill's or Vault's."""

import base64
import http.client
import json
import ssl
import urllib.parse
from typing import Any, NamedTuple

from harness.waiting import unique


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def unb64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def body_of(envelope: str) -> bytes:
    return unb64(envelope.split(":", 2)[2])


class Reply(NamedTuple):
    status: int
    json: Any


class Transit:
    """A path is under /v1/transit/, or under /v1 if it starts with a slash."""

    def __init__(self, address: str, token: str = "", tls: ssl.SSLContext | None = None, **headers: str) -> None:
        self.address, self.token, self.tls = address, token, tls
        url = urllib.parse.urlsplit(address)
        self.endpoint = (url.hostname, url.port)
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token:
            self.headers["X-Vault-Token"] = token

    def with_token(self, token: str, **headers: str) -> "Transit":
        return Transit(self.address, token, self.tls, **headers)

    def call(self, method: str, path: str, body: dict | bytes | None = None) -> Reply:
        link = (http.client.HTTPSConnection(*self.endpoint, timeout=120, context=self.tls) if self.tls
                else http.client.HTTPConnection(*self.endpoint, timeout=120))
        try:
            link.request(method, "/v1" + (path if path.startswith("/") else f"/transit/{path}"),
                         json.dumps(body) if isinstance(body, dict) else body, self.headers)
            response = link.getresponse()
            return Reply(response.status, json.loads(response.read() or "null"))
        finally:
            link.close()

    def data(self, method: str, path: str, body: dict | bytes | None = None) -> dict:
        """The call must succeed. Empty after a 204."""
        reply = self.call(method, path, body)
        assert reply.status in (200, 204), reply
        return reply.json["data"] or reply.json["auth"] if reply.json else {}

    def get(self, path: str) -> dict:
        return self.data("GET", path)

    def post(self, path: str, /, **fields: object) -> dict:
        return self.data("POST", path, fields)

    def refuses(self, path: str, status: int = 400, /, **fields: object) -> str:
        """A POST that must get this status. Returns the messages."""
        reply = self.call("POST", path, fields)
        assert reply.status == status, reply
        return " ".join(reply.json["errors"])

    def new_key(self, key_type: str = "aes256-gcm96", versions: int = 1, **fields: object) -> str:
        name = unique()
        self.post(f"keys/{name}", type=key_type, **fields)
        for _ in range(versions - 1):
            self.post(f"keys/{name}/rotate")
        return name

    def encrypt(self, key: str, plaintext: bytes, **fields: object) -> str:
        return self.post(f"encrypt/{key}", plaintext=b64(plaintext), **fields)["ciphertext"]

    def decrypt(self, key: str, ciphertext: str, **fields: object) -> bytes:
        return unb64(self.post(f"decrypt/{key}", ciphertext=ciphertext, **fields)["plaintext"])
