"""Where the programs under test are, and running a command to its end."""

import os
import re
import subprocess
from pathlib import Path
from typing import Mapping

from harness.sanitizers import with_sanitizer_options

REPO = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("KEYMILL_BIN", REPO / "build" / "bin")).resolve()
TEST_BIN = BIN.parent / "tests" / "bin"


def shared_dir() -> Path:
    """The outside checks and data that tests/extra runs on."""
    return Path(os.environ.get("KEYMILL_SHARED", REPO.parent / "shared")).resolve()


def clean_env() -> dict[str, str]:
    """Our environment with the built programs first on PATH, less all that could aim a test at a real service."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not re.match(r"KEYMILL_(?!TEST_)|VAULT_|PG|KUBE|HELM_|.*_PROXY$", name.upper())
    }
    return {**env, "PATH": f"{BIN}:{env['PATH']}"}


def run(*command: object, stdin: bytes | str = b"", env: Mapping[str, str] | None = None, cwd: Path | None = None,
        status: int | None = 0, timeout: float = 120) -> subprocess.CompletedProcess[bytes]:
    """Runs a command, which must end with this exit status. None takes any."""
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin.encode() if isinstance(stdin, str) else stdin, capture_output=True,
                          env=with_sanitizer_options(clean_env() if env is None else env), cwd=cwd,
                          timeout=timeout)
    if status is not None and done.returncode != status:
        output = (done.stdout[-4000:] + done.stderr[-8000:]).decode(errors="replace")
        raise AssertionError(f"{' '.join(words)[:300]}: exit status {done.returncode}, not {status}\n{output}")
    return done
