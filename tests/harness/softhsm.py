"""The token of `kmsctl dev up --softhsm`, seen from outside through pkcs11-tool."""

import re
import urllib.parse

from harness.cluster import Cluster
from harness.commands import run
from harness.waiting import wait_until


class Token:
    def __init__(self, cluster: Cluster) -> None:
        self.dir = cluster.dir / "softhsm"
        self.pin_file = self.dir / "pin"
        query = urllib.parse.urlsplit((self.dir / "uri").read_text().strip()).query
        self.module = urllib.parse.parse_qs(query)["module-path"][0]
        self.env = {"SOFTHSM2_CONF": str(self.dir / "softhsm2.conf")}

    def uri(self, label: str = "", module: object = "", pin_file: object = "") -> str:
        path = "token=keymill-dev" + (f";object={label}" if label else "")
        return f"pkcs11:{path}?module-path={module or self.module}&pin-source={pin_file or self.pin_file}"

    def tool(self, *args: object, **options) -> bytes:
        return run("pkcs11-tool", "--module", self.module, "--token-label", "keymill-dev", "--login", "--pin",
                   "env:PIN", *args, env={**self.env, "PIN": self.pin_file.read_text(), "PATH": "/usr/bin"},
                   **options).stdout

    def keys(self) -> dict[str, dict[str, str]]:
        """The secret and private keys by their hex id, each with the fields that pkcs11-tool prints."""
        found = []

        def list_whole_keys() -> bool:
            """A key that a worker destroys during the listing appears without some of its fields."""
            blocks = re.split(r"^(?=\S)", self.tool("--list-objects").decode(), flags=re.M)
            found[:] = [dict(re.findall(r"^  (\w+): +(.*)$", block, re.M)) for block in blocks
                        if block.startswith(("Secret Key", "Private Key"))]
            return all("ID" in fields for fields in found)

        wait_until(list_whole_keys, "a listing in which every key has its id")
        return {fields["ID"]: fields for fields in found}
