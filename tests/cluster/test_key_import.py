"""kmsctl key import takes keys as people have them, and says what else a file is."""

import base64
import os
import re
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import run, unique
from harness.processes import memory_of

PASSPHRASE = "correct horse"
PASSOUT = ["-passout", f"pass:{PASSPHRASE}"]


def openssl(*words: object, stdin: bytes = b"") -> bytes:
    return run("openssl", *words, stdin=stdin).stdout


@pytest.fixture(scope="module")
def pem() -> dict[str, bytes]:
    return {"rsa-2048": openssl("genrsa", 2048), "ed25519": openssl("genpkey", "-algorithm", "ed25519"),
            "ecdsa-p256": openssl("genpkey", "-algorithm", "ec", "-pkeyopt", "group:P-256")}


def certificate(key: bytes, folder: Path) -> bytes:
    (folder / "signer").write_bytes(key)
    return openssl("req", "-x509", "-key", folder / "signer", "-subj", "/CN=example")


def forms_of(kind: str, key: bytes, folder: Path) -> dict[str, bytes]:
    signed = certificate(key, folder)
    der = openssl("pkcs8", "-topk8", "-nocrypt", "-outform", "DER", stdin=key)
    forms = {
        "PKCS#8": key,
        "PKCS#8 DER": der,
        "bare base64": base64.encodebytes(der),
        "encrypted": openssl("pkcs8", "-topk8", *PASSOUT, stdin=key),
        "encrypted DER": openssl("pkcs8", "-topk8", "-outform", "DER", *PASSOUT, stdin=key),
        "PKCS#12": openssl("pkcs12", "-export", "-inkey", folder / "signer", *PASSOUT, stdin=signed),
        "Notepad": b"\xef\xbb\xbf" + key.replace(b"\n", b"\r\n"),
        "PowerShell": key.decode().replace("\n", "\r\n").encode("utf-16"),
        "text around it": b"Bag Attributes\n    friendlyName: caf\xe9\n" + key + b"the end",
        "indented": b"key: |\n" + b"".join(b"    " + line + b" \n\n" for line in key.splitlines()),
        "after a certificate": signed + key.rstrip(),
    }
    if kind == "ed25519":
        return {**forms, "seed": der[-32:], "seed in hex": der[-32:].hex().encode()}
    tool = ["rsa", "-traditional"] if kind == "rsa-2048" else ["ec"]
    forms["traditional"] = openssl(*tool, stdin=key)
    forms["traditional DER"] = openssl(*tool, "-outform", "DER", stdin=key)
    forms["traditional, encrypted, CRLF"] = openssl(*tool, "-aes256", *PASSOUT, stdin=key).replace(b"\n", b"\r\n")
    if kind == "ecdsa-p256":
        forms["after its parameters"] = openssl("ecparam", "-name", "prime256v1") + forms["traditional"]
        forms["explicit, compressed"] = openssl("ec", "-param_enc", "explicit", "-conv_form", "compressed", stdin=key)
    return forms


@pytest.mark.parametrize("kind", ["rsa-2048", "ecdsa-p256", "ed25519"])
def test_every_form_of_a_private_key_gives_the_same_key(cluster, pem, tmp_path, kind):
    public = openssl("pkey", "-pubout", stdin=pem[kind]).decode()
    (tmp_path / "passphrase").write_text(PASSPHRASE + "\r\n")
    for form, content in forms_of(kind, pem[kind], tmp_path).items():
        path = tmp_path / re.sub(r"\W", "-", form)
        path.write_bytes(content)
        key = cluster.kmsctl_json("key", "import", unique(), "--type", kind, "--in", path, "--passphrase-file",
                                  tmp_path / "passphrase")["key"]
        assert key["versions"][0]["public_key_pem"] == public, form


def test_every_form_of_a_symmetric_key_gives_the_same_key(cluster):
    secret = b"\n\xfb\xff" + os.urandom(27) + b"\r\n"
    ciphertext = b"vault:v1:" + base64.b64encode(bytes(12) + AESGCM(secret).encrypt(bytes(12), b"hello", None))
    for content in (secret, secret.hex(), f"\ufeff0x{secret.hex().upper()}\r\n", secret.hex(":"),
                    base64.b64encode(secret) + b" \n", base64.urlsafe_b64encode(secret).rstrip(b"="),
                    f"{secret.hex()}\r\n".encode("utf-16")):
        key = unique()
        cluster.kmsctl("key", "import", key, "--type", "aes256-gcm96", "--in", "-", stdin=content)
        assert cluster.kmsctl("decrypt", key, stdin=ciphertext) == b"hello", content


def test_a_file_with_two_readings_says_which_was_taken(cluster):
    digits = os.urandom(32).hex()
    for options, material, note in (([], bytes.fromhex(digits), b"as hex"), (["--format=raw"], digits.encode(), b"")):
        key = unique()
        done = cluster.run("kmsctl", "key", "import", key, "--type", "hmac", "--exportable", "--in", "-", *options,
                           stdin=digits)
        assert note in done.stderr and cluster.kmsctl("key", "export", key, "--raw") == material


def test_the_type_comes_from_the_file_and_versions_can_follow(cluster, pem):
    key, second = unique(), openssl("genpkey", "-algorithm", "ed25519")
    assert cluster.kmsctl_json("key", "import", key, "--in", "-", stdin=pem["ed25519"])["key"]["type"] == "ed25519"
    cluster.kmsctl("key", "import-version", key, "--in", "-", stdin=second)
    assert cluster.kmsctl("key", "public", key) == openssl("pkey", "-pubout", stdin=second)


def test_what_is_no_such_key_is_named(cluster, pem, tmp_path):
    rsa, ec, key = pem["rsa-2048"], pem["ecdsa-p256"], unique()
    signed, locked = certificate(ec, tmp_path), openssl("pkcs8", "-topk8", *PASSOUT, stdin=ec)
    ssh = serialization.load_pem_private_key(ec, None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    for kind, content, cause in [
        ("ecdsa-p256", openssl("pkey", "-pubout", stdin=ec), "only a public key"),
        ("ecdsa-p256", openssl("pkey", "-pubout", "-outform", "DER", stdin=ec), "only a public key"),
        ("ed25519", openssl("pkey", "-pubout", "-outform", "DER", stdin=pem["ed25519"]), "only a public key"),
        ("rsa-2048", openssl("rsa", "-RSAPublicKey_out", stdin=rsa), "only a public key"),
        ("rsa-2048", openssl("rsa", "-RSAPublicKey_out", "-outform", "DER", stdin=rsa), "only a public key"),
        ("ecdsa-p256", signed, "a certificate"),
        ("hmac", openssl("x509", "-outform", "DER", stdin=signed), "a certificate"),
        ("ecdsa-p256", openssl("ecparam", "-name", "prime256v1"), "only EC parameters"),
        ("ecdsa-p256", rsa, "type rsa-2048, not ecdsa-p256"),
        ("rsa-4096", rsa, "type rsa-2048, not rsa-4096"),
        ("hmac", ec, "type ecdsa-p256, not hmac"),
        ("rsa-2048", openssl("genrsa", 1024), "1024-bit RSA"),
        ("ecdsa-p256", openssl("ecparam", "-name", "secp256k1", "-genkey"), "secp256k1"),
        ("ecdsa-p256", ssh, "OpenSSH"),
        ("ecdsa-p256", locked, "--passphrase-file"),
        ("ecdsa-p256", ec + rsa, "more than one"),
        ("rsa-2048", rsa[:900], "copied whole"),
        ("rsa-2048", rsa[:100] + rsa[165:], "damaged"),
        ("rsa-2048", os.urandom(32), "32 bytes"),
        ("aes256-gcm96", b"", "empty"),
        ("aes256-gcm96", b"\xfe" * 31, "31 bytes"),
        ("aes256-gcm96", b"ab" * 16 + b"\n", "16 bytes (read as hex)"),
        ("hmac", b"a long secret, but is its newline part of it?\n", "--format text"),
    ]:
        message = cluster.kmsctl_fails("key", "import", key, "--type", kind, "--in", "-", stdin=content)
        assert cause in message, (kind, cause)
    wrong = cluster.kmsctl_fails("key", "import", key, "--in", "-", stdin=locked, KEYMILL_PASSPHRASE="hunter2")
    assert "passphrase is wrong" in wrong and "hunter2" not in wrong
    assert "no key named" in cluster.kmsctl_fails("key", "describe", key)


def spellings(secret: bytes) -> list[bytes]:
    """Bytes in either order, hex, and base64 at each alignment."""
    digits = secret.hex().encode()
    return [secret, digits, digits.upper(), secret[::-1], *(base64.b64encode(secret[i:i + 24]) for i in range(3))]


@pytest.fixture(scope="module")
def used_secrets(make_module_cluster, tmp_path_factory, pem):
    """A cluster in which imported keys were used, their names, and their secret bytes."""
    usage = tmp_path_factory.mktemp("usage")
    cluster = make_module_cluster(f"--coordinator-arg=--audit-dir={usage}", "--coordinator-arg=--log-level=debug",
                                  "--worker-arg=--log-level=debug")
    aes, name = os.urandom(32), unique()
    cluster.kmsctl("key", "import", name, "--type", "aes256-gcm96", "--in", "-", stdin=aes)
    assert cluster.kmsctl("decrypt", name, stdin=cluster.kmsctl("encrypt", name, stdin="x")) == b"x"
    for kind in ("rsa-2048", "ecdsa-p256"):
        cluster.kmsctl("key", "import", kind, "--in", "-", stdin=pem[kind])
        cluster.kmsctl("sign", kind, stdin="x")
    rsa, ec = (serialization.load_pem_private_key(pem[kind], None).private_numbers()
               for kind in ("rsa-2048", "ecdsa-p256"))
    secrets = [aes, rsa.p.to_bytes(128, "big")[:32], ec.private_value.to_bytes(32, "big")]
    return cluster, usage, name.encode(), [spelling for secret in secrets for spelling in spellings(secret)]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read the memory of a process that is not dumpable")
def test_an_imported_key_is_not_in_a_coordinators_memory(used_secrets):
    cluster, _, name, secrets = used_secrets
    memory = memory_of(cluster.pid("coordinator-1"))
    assert name in memory and not any(secret in memory for secret in secrets)
    assert secrets[0] in memory_of(cluster.pid("worker-1")), "this search would not find a key"


def test_an_imported_key_is_in_nothing_that_is_stored(used_secrets):
    cluster, usage, name, secrets = used_secrets
    backup = cluster.kmsctl("backup", "--root-key", cluster.dir / "root.key", "--out", "-")
    places = {"pg_dump": cluster.run("pg_dump", cluster.env["KEYMILL_DATABASE_URL"]).stdout,
              "audit": cluster.kmsctl("audit", "list", "--json"),
              "backup": run("zstd", "-dc", stdin=backup).stdout}
    cluster.down()
    places["usage"] = run("zstd", "-dc", *usage.rglob("*.zst")).stdout
    assert all(name in content for content in places.values())
    places["logs"] = "".join(cluster.logs().values()).encode()
    for place, content in places.items():
        assert not any(secret in content for secret in [*secrets, cluster.token.encode()]), place
