"""Requests through real curl."""

import json
from typing import Any, NamedTuple

from harness.commands import run

SERVICE_PATH = "/keymill.v1.KeymillService/"


class Response(NamedTuple):
    status: int
    headers: dict[str, str]  # By their names in lower case.
    body: bytes

    @property
    def json(self) -> Any:
        assert self.headers["content-type"] == "application/json"
        return json.loads(self.body)


def curl(url: str, *options: object, body: bytes | None = None, **headers: str) -> Response:
    """A keyword is a header, with _ for -. An empty one removes what curl would send."""
    lines = [part for name, value in headers.items() for part in ("-H", f"{name.replace('_', '-')}: {value}".strip())]
    data = [] if body is None else ["--data-binary", "@-"]
    output = run("curl", "-sS", "--noproxy", "*", "--include", "--path-as-is", *lines, *data, *options, url,
                 stdin=body or b"").stdout
    head, _, content = output.removeprefix(b"HTTP/1.1 100 Continue\r\n\r\n").partition(b"\r\n\r\n")
    status, *fields = head.decode().split("\r\n")
    pairs = (field.split(": ", 1) for field in fields)
    return Response(int(status.split()[1]), {name.lower(): value for name, value in pairs}, content)


class JsonApi:
    """A client of the JSON API. The options go to each run of curl."""

    def __init__(self, address: str, token: str = "", *options: object) -> None:
        self.address, self.token, self.options = address, token, options

    def send(self, method: str, body: dict | bytes, *options: object, **headers: str) -> Response:
        usual = {"Content_Type": "application/json", "Authorization": self.token and f"Bearer {self.token}"}
        return curl(self.address + SERVICE_PATH + method, *self.options, *options,
                    body=json.dumps(body).encode() if isinstance(body, dict) else body, **usual | headers)

    def call(self, method: str, /, **fields: object) -> dict:
        """The call must succeed."""
        response = self.send(method, fields)
        assert response.status == 200, response
        return response.json
