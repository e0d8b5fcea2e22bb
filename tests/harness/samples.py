"""One of everything that release 1.0.0 can store, and the check that a cluster still has all of it."""

import os

from harness.cluster import Cluster

CIPHERS = ["aes128-gcm96", "aes256-gcm96", "chacha20-poly1305", "rsa-2048"]
SIGNERS = ["rsa-2048", "ecdsa-p256", "ecdsa-p384", "ecdsa-p521", "ed25519"]
# Each of these keys is named for its type, and has two versions.
TYPES = list(dict.fromkeys([*CIPHERS, *SIGNERS, "hmac"]))
MESSAGE = b"kept\0\xff"
# Longer than one chunk of an encrypted file.
FILE_CONTENT = b"".join(b"line %d\n" % number for number in range(7000))


def store_samples(cluster: Cluster) -> dict:
    """Returns what an application would have kept, in a form that JSON can hold."""
    def text(*args: object, **options) -> str:
        return cluster.kmsctl(*args, stdin=MESSAGE, **options).decode().strip()

    kept = {"ciphertexts": [], "signatures": [], "hmacs": []}
    for key in TYPES:
        cluster.kmsctl("key", "create", key, "--type", key, "--label", "team=payments")
        for version in 1, 2:
            if version == 2:
                cluster.kmsctl("key", "rotate", key)
            kept["hmacs"].append([key, text("hmac", key)])
            if key in CIPHERS:
                kept["ciphertexts"].append([key, text("encrypt", key)])
            if key in SIGNERS:
                kept["signatures"].append([key, text("sign", key)])

    cluster.kmsctl("key", "create", "derived", "--derived")
    kept["derived"] = text("encrypt", "derived", "--context", "tenant")
    cluster.kmsctl("key", "import", "imported", "--type", "aes256-gcm96", "--exportable", "--in", "-",
                   stdin=os.urandom(32))
    kept["export"] = text("key", "export", "imported")

    for key in "disabled", "deleted", "trimmed":
        cluster.kmsctl("key", "create", key, "--deletion-allowed")
        kept[key] = text("encrypt", key)
    cluster.kmsctl("key", "disable", "disabled")
    cluster.kmsctl("key", "delete", "deleted", "--yes")
    cluster.kmsctl("key", "rotate", "trimmed")
    kept["ciphertexts"].append(["trimmed", text("encrypt", "trimmed")])
    cluster.kmsctl("key", "update", "trimmed", "--min-decryption-version", 2, "--min-encryption-version", 2)
    cluster.kmsctl("key", "trim", "trimmed", "--min-available-version", 2, "--yes")

    shop = ["--namespace", "shop"]
    cluster.kmsctl("namespace", "create", "shop")
    cluster.kmsctl("key", "create", "orders", *shop)
    cluster.kmsctl("policy", "put", "app", "--allow", "encrypt", "--keys", "ord*", *shop)
    cluster.kmsctl("role", "write", "app", "--policy", "app", "--service-account", "shop/app", *shop)
    for name in "token", "revoked_token":
        kept[name] = text("token", "create", "--policy", "app", "--never-expires", *shop)
    cluster.kmsctl("token", "revoke", "--self", "--yes", KEYMILL_TOKEN=kept["revoked_token"])
    kept["audit_head"] = cluster.kmsctl_json("audit", "verify")["head"]
    return kept


def encrypt_sample_file(cluster: Cluster) -> bytes:
    return cluster.kmsctl("file", "encrypt", "aes256-gcm96", stdin=FILE_CONTENT)


def check_samples(cluster: Cluster, kept: dict, encrypted_file: bytes) -> None:
    """It changes nothing, and holds however much later it is run."""
    signature_file = cluster.scratch / "signature"
    for key, ciphertext in kept["ciphertexts"]:
        assert cluster.kmsctl("decrypt", key, stdin=ciphertext) == MESSAGE, key
    for verb, flag, signatures in ("verify", "--signature", "signatures"), ("verify-hmac", "--hmac", "hmacs"):
        for key, signature in kept[signatures]:
            signature_file.write_text(signature)
            cluster.kmsctl(verb, key, flag, signature_file, stdin=MESSAGE)
    assert cluster.kmsctl("decrypt", "derived", "--context", "tenant", stdin=kept["derived"]) == MESSAGE
    assert cluster.kmsctl("key", "export", "imported").decode().strip() == kept["export"]
    assert cluster.kmsctl("file", "decrypt", stdin=encrypted_file) == FILE_CONTENT
    assert b"payments" in cluster.kmsctl("key", "describe", "hmac")

    for key, cause in ("disabled", "is disabled"), ("deleted", "no key named"), ("trimmed", "version"):
        assert cause in cluster.kmsctl_fails("decrypt", key, stdin=kept[key])

    assert cluster.kmsctl("encrypt", "orders", stdin=MESSAGE, KEYMILL_TOKEN=kept["token"]).startswith(b"vault:v")
    assert "key.rotate" in cluster.kmsctl_fails("key", "rotate", "orders", KEYMILL_TOKEN=kept["token"])
    assert "token" in cluster.kmsctl_fails("encrypt", "orders", stdin=MESSAGE, KEYMILL_TOKEN=kept["revoked_token"])
    assert b"shop/app" in cluster.kmsctl("role", "list", "--namespace", "shop")
    cluster.kmsctl("audit", "verify")
    cluster.kmsctl("audit", "verify", "--head", kept["audit_head"])
