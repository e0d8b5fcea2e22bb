"""A real Vault in dev mode, on loopback."""

import contextlib
from pathlib import Path
from typing import Iterator

from harness.commands import clean_env
from harness.processes import Process, free_port
from harness.transit import Transit


def answers(transit: Transit) -> bool:
    try:
        return transit.call("GET", "/sys/health").status == 200
    except OSError:
        return False


@contextlib.contextmanager
def dev_vault(home: Path, *options: str) -> Iterator[Transit]:
    """A client with the root token. Transit is mounted at its usual path."""
    port = free_port()
    server = Process("vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root",
                     f"-dev-listen-address=127.0.0.1:{port}", *options, log=home / "log",
                     env={**clean_env(), "HOME": str(home)})
    try:
        transit = Transit(f"http://127.0.0.1:{port}", "root")
        server.wait_ready(lambda: answers(transit) and transit.call(
            "POST", "/sys/mounts/transit", {"type": "transit"}).status == 204)
        yield transit
    finally:
        server.stop()
