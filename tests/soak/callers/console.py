"""The console's files, fetched as a browser does."""

import gzip
import random

from harness import BIN
from soak.connections import Connections
from soak.load import Caller
from soak.servers import Servers


class Console(Caller):
    pause_seconds = 0.5

    def __init__(self, servers: Servers) -> None:
        self.connections = Connections(servers, "console")
        built = BIN.parent / "client" / "console" / "dist"
        self.files = [(f"/ui/{path.name}", path.read_bytes()) for path in sorted(built.iterdir())]

    def round(self, rng: random.Random) -> None:
        (path, content), is_gzipped = rng.choice(self.files), rng.random() < 0.5
        headers = {"Accept-Encoding": "gzip" if is_gzipped else "identity"}
        with self.connections.use(rng) as browser:
            reply, body = browser.get(path, headers)
            assert reply.status == 200 and (gzip.decompress(body) if is_gzipped else body) == content
            reply, body = browser.get(path, {**headers, "If-None-Match": reply.headers["ETag"]})
            assert (reply.status, body) == (304, b"")
