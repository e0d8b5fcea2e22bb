"""OpenSSL 3.5, which has ML-DSA and ML-KEM. `tests/run tests/slow` installs it."""

import base64
import os
from pathlib import Path

from harness.commands import clean_env, run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PREFIX = Path(os.environ.get("KEYMILL_TOOLS_DIR") or CACHE / "keymill") / "openssl-3.5"


def on_openssl_3_5() -> dict[str, str]:
    """The variable with which any of our programs runs on it."""
    assert (PREFIX / "lib" / "libcrypto.so.3").exists(), f"{PREFIX} is missing; run this test through tests/run"
    return {"LD_LIBRARY_PATH": str(PREFIX / "lib")}


def openssl_3_5(*args: object, **options) -> bytes:
    return run(PREFIX / "bin" / "openssl", *args, env={**clean_env(), **on_openssl_3_5()}, **options).stdout


def der_of(pem: str | bytes) -> bytes:
    """Python's cryptography cannot read these keys."""
    text = pem.decode() if isinstance(pem, bytes) else pem
    return base64.b64decode("".join(line for line in text.splitlines() if "-----" not in line))
