"""kmsctl's verbs on data, against the openssl command where there is one to compare with."""

import base64
import hashlib
import hmac
import json
import os

import pytest

from harness import BIN, run

LIMIT = 4 << 20


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@pytest.fixture(scope="module")
def keys(cluster) -> dict[str, str]:
    return {kind: cluster.new_key(kind) for kind in ("aes256-gcm96", "rsa-2048", "ecdsa-p256", "ed25519")}


@pytest.fixture
def aes(keys) -> str:
    return keys["aes256-gcm96"]


@pytest.mark.parametrize("plaintext", [b"", b"\0\xff\r\n\xef\xbb\xbf \n", os.urandom(LIMIT)], ids=len)
def test_decrypt_undoes_encrypt(cluster, aes, plaintext):
    ciphertext = cluster.kmsctl("encrypt", aes, stdin=plaintext)
    assert ciphertext.startswith(b"vault:v1:") and cluster.kmsctl("decrypt", aes, stdin=ciphertext) == plaintext


def test_pasted_text_works(cluster, aes, tmp_path):
    text = cluster.kmsctl("encrypt", aes, stdin="hello").decode().strip()
    for pasted in (text, f"  {text} \r\n\r\n", f"\ufeff{text}\n", f"{text}\r\n".encode("utf-16")):
        assert cluster.kmsctl("decrypt", aes, stdin=pasted) == b"hello"
    assert cluster.kmsctl("decrypt", aes, stdin=text, KEYMILL_TOKEN=cluster.token + " \n") == b"hello"
    (tmp_path / "token").write_text(f"\ufeff{cluster.token} \r\n")
    assert cluster.kmsctl("decrypt", aes, "--token-file", tmp_path / "token", stdin=text, KEYMILL_TOKEN="x") == b"hello"


def test_each_mistake_names_its_cause_and_the_cluster_goes_on(cluster, keys, aes, tmp_path):
    (tmp_path / "right").write_bytes(b"row 1")
    (tmp_path / "wrong").write_bytes(b"row 1\n")
    right = ["--aad-file", tmp_path / "right"]
    good = cluster.kmsctl("encrypt", aes, *right, stdin="secret")
    body = bytearray(base64.b64decode(good.split(b":")[2]))
    body[14] ^= 1
    for words, stdin, env, cause in [
        (["decrypt", aes, *right], "vault:v1:" + b64(body), {}, "decryption failed"),
        (["decrypt", aes, "--aad-file", tmp_path / "wrong"], good, {}, "associated data"),
        (["decrypt", aes], good, {}, "associated data"),
        (["decrypt", cluster.new_key(), *right], good, {}, "decryption failed"),
        (["decrypt", aes, *right], good, {"KEYMILL_TOKEN": "km1_wrong"}, "token"),
        (["decrypt", "no-such-key"], good, {}, "no key named 'no-such-key'"),
        (["decrypt", aes], good.replace(b":v1:", b":v7:"), {}, "version"),
        (["decrypt", aes], good[:21], {}, "whole"),
        (["decrypt", aes], "hello", {}, "vault:v"),
        (["decrypt", aes, "--aad-file", tmp_path / "missing"], good, {}, "No such file"),
        (["sign", aes], "x", {}, "aes256-gcm96"),
        (["sign", aes, "--raw"], "x", {}, "aes256-gcm96"),
        (["encrypt", keys["ed25519"]], "x", {}, "ed25519"),
        (["encrypt", aes, "--context", "a"], "x", {}, "context"),
        (["encrypt", aes], bytes(LIMIT + 1), {}, f"{LIMIT} bytes; 'kmsctl file encrypt'"),
        (["sign", keys["ecdsa-p256"]], bytes(LIMIT + 1), {}, "--prehashed"),
        (["key", "create", aes], "", {}, "exists"),
        (["key", "create", "a b"], "", {}, "name"),
        (["key", "create", "a", "--type", "des"], "", {}, "aes256-gcm96"),
        (["key", "public", aes], "", {}, "public"),
    ]:
        done = cluster.run(BIN / "kmsctl", *words, stdin=stdin, status=1, **env)
        assert cause in done.stderr.decode() and not done.stdout, words
    assert cluster.kmsctl("decrypt", aes, *right, stdin=good) == b"secret"


def test_output_that_cannot_be_written_is_a_failure(cluster, aes):
    done = cluster.run("sh", "-c", f"kmsctl encrypt {aes} > /dev/full", stdin="x", status=1)
    assert b"standard output" in done.stderr


@pytest.mark.parametrize("kind, ours, theirs", [
    ("ecdsa-p256", [], ["-sha256"]),
    ("ecdsa-p256", ["--hash", "sha384"], ["-sha384"]),
    ("rsa-2048", [], ["-sha256"]),
    ("rsa-2048", ["--padding", "pkcs1v15", "--hash", "sha512"], ["-sha512"]),
    ("rsa-2048", ["--padding", "pss"], ["-sha256", "-sigopt", "rsa_padding_mode:pss"]),
    ("ed25519", [], None),
])
def test_openssl_verifies_raw_signatures(cluster, keys, tmp_path, kind, ours, theirs):
    key, public, signature, message = keys[kind], tmp_path / "public", tmp_path / "signature", tmp_path / "message"
    message.write_bytes(b"release 1.0\0")
    public.write_bytes(cluster.kmsctl("key", "public", key))
    signature.write_bytes(cluster.kmsctl("sign", key, "--raw", *ours, stdin=message.read_bytes()))
    if theirs:
        run("openssl", "dgst", *theirs, "-verify", public, "-signature", signature, message)
    else:
        run("openssl", "pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", public, "-sigfile", signature,
            "-in", message)
    verify = ["verify", key, "--raw", *ours, "--signature", signature]
    cluster.kmsctl(*verify, stdin=message.read_bytes())
    assert "not valid" in cluster.kmsctl_fails(*verify, stdin="another message")


def test_what_openssl_encrypted_decrypts_even_after_a_rotation(cluster, tmp_path):
    key = cluster.new_key("rsa-2048")
    (tmp_path / "public").write_bytes(cluster.kmsctl("key", "public", key))
    body = run("openssl", "pkeyutl", "-encrypt", "-pubin", "-inkey", tmp_path / "public", "-pkeyopt",
               "rsa_padding_mode:oaep", "-pkeyopt", "rsa_oaep_md:sha256", stdin="hello").stdout
    cluster.kmsctl("key", "rotate", key)
    assert cluster.kmsctl("decrypt", key, stdin="vault:v1:" + b64(body)) == b"hello"
    assert cluster.kmsctl("decrypt", key, "--raw", stdin=body) == b"hello"
    assert "decryption failed" in cluster.kmsctl_fails("decrypt", key, "--raw", "--key-version", 2, stdin=body)


def test_old_versions_verify_and_a_digest_can_be_signed(cluster, tmp_path):
    key, text, raw = cluster.new_key("ecdsa-p256"), tmp_path / "text", tmp_path / "raw"
    text.write_bytes(cluster.kmsctl("sign", key, "--prehashed", stdin=hashlib.sha256(b"m").digest()) + b"  \r\n")
    raw.write_bytes(cluster.kmsctl("sign", key, "--raw", stdin="m"))
    cluster.kmsctl("key", "rotate", key)
    assert cluster.kmsctl_json("verify", key, "--signature", text, stdin="m") == {"valid": True, "key_version": 1}
    cluster.kmsctl("verify", key, "--raw", "--signature", raw, stdin="m")
    assert cluster.kmsctl_json("verify", key, "--signature", text, stdin="n", status=1)["valid"] is False
    assert len(json.loads(cluster.kmsctl("key", "public", key, "--jwks"))["keys"]) == 2


def test_contexts_data_keys_and_rewrap(cluster, tmp_path):
    key = cluster.new_key("chacha20-poly1305", "--derived")
    (tmp_path / "aad").write_bytes(b"\0aad")
    (tmp_path / "context").write_bytes(b"tenant-1")
    bound = ["--aad-file", tmp_path / "aad", "--context", "tenant-1"]
    wrapped, plain = cluster.kmsctl("datakey", key, "--bits", 512, *bound).split()
    assert len(cluster.kmsctl("datakey", key, "--wrapped-only", *bound).split()) == 1
    cluster.kmsctl("key", "rotate", key)
    moved = cluster.kmsctl("rewrap", key, *bound, stdin=wrapped)
    assert moved.startswith(b"vault:v2:") and len(base64.b64decode(plain)) == 64
    opened = cluster.kmsctl_json("decrypt", key, *bound[:2], "--context-file", tmp_path / "context", stdin=moved)
    assert opened == {"plaintext": plain.decode(), "key_version": 2}
    assert "decryption failed" in cluster.kmsctl_fails("decrypt", key, *bound[:3], "tenant-2", stdin=moved)


def test_hmac_hash_and_random(cluster, tmp_path):
    key = cluster.new_key("hmac", "--exportable", "--size", 48)
    secret = cluster.kmsctl("key", "export", key, "--raw")
    assert cluster.kmsctl("hmac", key, "--raw", "--hash", "sha512", stdin="m") == hmac.digest(secret, b"m", "sha512")
    (tmp_path / "mac").write_bytes(cluster.kmsctl("hmac", key, stdin="m"))
    cluster.kmsctl("verify-hmac", key, "--hmac", tmp_path / "mac", stdin="m")
    assert "not valid" in cluster.kmsctl_fails("verify-hmac", key, "--hmac", tmp_path / "mac", stdin="n")
    assert cluster.kmsctl("hash", stdin="m").decode() == hashlib.sha256(b"m").hexdigest() + "\n"
    draws = [bytes.fromhex(cluster.kmsctl("random").decode()), base64.b64decode(cluster.kmsctl("random", "--base64")),
             cluster.kmsctl("random", 32, "--raw")]
    assert len(set(draws)) == 3 and {len(draw) for draw in draws} == {32}


def test_a_batch_keeps_its_order_and_gives_each_item_a_status(cluster, keys, aes):
    items = [b64(b"item %d" % i) for i in range(1200)] + [""]
    ciphertexts = cluster.kmsctl("encrypt", aes, "--batch", stdin="".join(f"{i}\r\n" for i in items)).decode().split()
    ciphertexts[3], ciphertexts[700] = "nonsense", ciphertexts[700].replace(":v1:", ":v9:")
    damaged = "\n".join(ciphertexts) + "\n\n"
    done = cluster.run(BIN / "kmsctl", "decrypt", aes, "--batch", stdin=damaged, status=1)
    lines = done.stdout.decode().splitlines()
    assert b"2 of 1201" in done.stderr and len(lines) == len(items)
    assert [i for i, line in enumerate(lines) if line != items[i]] == [3, 700]
    assert lines[3].startswith("error: INVALID_ARGUMENT") and lines[700].startswith("error: FAILED_PRECONDITION")
    results = cluster.kmsctl_json("decrypt", aes, "--batch", stdin=damaged, status=1)["results"]
    assert results[0] == {"status": "OK", "plaintext": items[0], "key_version": 1} and "error" in results[3]

    signature = cluster.kmsctl("sign", keys["ed25519"], "--batch", stdin=items[0]).decode().strip()
    pairs = f"{signature} {items[0]}\n{signature} {items[1]}\n"
    assert cluster.kmsctl("verify", keys["ed25519"], "--batch", stdin=pairs, status=1) == b"valid\ninvalid\n"
