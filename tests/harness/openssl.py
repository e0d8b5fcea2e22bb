"""The openssl command as the judge of a cluster's signatures."""

from pathlib import Path

from harness.cluster import Cluster
from harness.commands import run

PSS = ["-sigopt", "rsa_padding_mode:pss"]


def sign_and_check(cluster: Cluster, folder: Path, key: str, digest: str = "sha256", padding: str = "",
                   salt: str = "max") -> None:
    """kmsctl signs. openssl and kmsctl must both accept the signature, and refuse it for another message."""
    public, signature = folder / "public.pem", folder / "signature"
    options = ["--raw", "--hash", digest, *(["--padding", padding] if padding else [])]
    public.write_bytes(cluster.kmsctl("key", "public", key))
    signature.write_bytes(cluster.kmsctl("sign", key, *options, stdin=b"a\0message"))
    theirs = ["openssl", "dgst", f"-{digest}", "-verify", public, "-signature", signature]
    if padding == "pss":
        theirs += [*PSS, "-sigopt", f"rsa_pss_saltlen:{salt}"]
    for message, status in ((b"a\0message", 0), (b"a\0massage", 1)):
        run(*theirs, stdin=message, status=status)
        cluster.kmsctl("verify", key, "--signature", signature, *options, stdin=message, status=status)
