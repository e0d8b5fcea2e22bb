"""kmsctl file encrypt and decrypt."""

import base64
import hashlib
import os
import struct
import subprocess

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import BIN

CHUNK = 64 << 10
SEALED = CHUNK + 16


@pytest.fixture(scope="module")
def key(cluster) -> str:
    return cluster.new_key()


def split(encrypted: bytes) -> tuple[bytes, list[bytes]]:
    end = 13 + struct.unpack(">I", encrypted[9:13])[0]
    return encrypted[:end], [encrypted[at:at + SEALED] for at in range(end, len(encrypted), SEALED)]


@pytest.mark.parametrize("size", [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 80 * CHUNK])
def test_pipes_round_trip(cluster, key, size):
    data = os.urandom(size)
    assert cluster.kmsctl("file", "decrypt", stdin=cluster.kmsctl("file", "encrypt", key, stdin=data)) == data


def test_another_program_can_read_the_documented_format(cluster, key, tmp_path):
    data, aad = os.urandom(2 * CHUNK), b"invoice 7"
    (tmp_path / "aad").write_bytes(aad)
    header, chunks = split(cluster.kmsctl("file", "encrypt", key, "--aad-file", tmp_path / "aad", stdin=data))
    assert header[:9] == b"KEYMILLF\1" and header[13:].startswith(struct.pack(">I", len(key)) + key.encode())
    envelope = header[17 + len(key):]
    cipher = AESGCM(cluster.kmsctl("decrypt", key, stdin=b"vault:v1:" + base64.b64encode(envelope[5:])))
    binding = hashlib.sha256(b"".join(struct.pack(">I", len(part)) + part for part in (header, aad))).digest()
    opened = [cipher.decrypt(i.to_bytes(11, "big") + bytes([i == 2]), chunk, binding) for i, chunk in enumerate(chunks)]
    assert opened == [data[:CHUNK], data[CHUNK:], b""]


def test_damage_is_caught_and_leaves_no_file(cluster, key, tmp_path):
    data = os.urandom(3 * CHUNK + 100)
    good = cluster.kmsctl("file", "encrypt", key, stdin=data)
    header, (a, b, c, last) = split(good)
    other_header, other = split(cluster.kmsctl("file", "encrypt", key, stdin=data))
    for damaged, cause in [
        (header + a + b + c, "cut short"),
        (header, "cut short"),
        (good[:-1], "cut short"),
        (good[:20], "header"),
        (good + b"\0", "chunk 4"),
        (good + good, "chunk 4"),
        (header + a + c + b + last, "chunk 2"),
        (header + a + b + last, "chunk 3"),
        (header + a + a + c + last, "chunk 2"),
        (header + a + other[1] + c + last, "chunk 2"),
        (other_header + a + b + c + last, "chunk 1"),
        (header[:-1] + bytes([header[-1] ^ 1]) + a + b + c + last, "decryption failed"),
        (good.replace(b"KEYMILLF\1", b"KEYMILLF\2"), "format 2"),
        (b"", "not written by"),
        (cluster.kmsctl("encrypt", key, stdin="x"), "'kmsctl decrypt'"),
    ]:
        assert cause in cluster.kmsctl_fails("file", "decrypt", "--out", tmp_path / "out", stdin=damaged)
        assert not list(tmp_path.iterdir())
    assert key in cluster.kmsctl_fails("file", "decrypt", cluster.new_key(), stdin=good)


def test_a_killed_decryption_leaves_no_file(cluster, key, tmp_path):
    encrypted = cluster.kmsctl("file", "encrypt", key, stdin=bytes(40 * CHUNK))
    with subprocess.Popen([BIN / "kmsctl", "file", "decrypt", "--out", tmp_path / "out"], env=cluster.env,
                          stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(encrypted[:-1])  # More than a pipe holds, so most of it has been decrypted.
        process.kill()
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(cluster, key, tmp_path):
    path = tmp_path / "my data"
    path.write_bytes(b"precious")
    in_place = ["--in", path, "--out", path]
    assert "--yes" in cluster.kmsctl_fails("file", "encrypt", key, *in_place, status=2)
    cluster.kmsctl_fails("file", "decrypt", *in_place, "--yes")
    assert path.read_bytes() == b"precious"
    assert b"100%" in cluster.run(BIN / "kmsctl", "file", "encrypt", key, *in_place, "--yes", "--progress").stderr
    assert b"precious" not in path.read_bytes()
    cluster.kmsctl("file", "decrypt", *in_place, "--yes")
    assert path.read_bytes() == b"precious" and path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kind, create, use", [("rsa-2048", [], []), ("aes128-gcm96", ["--derived"], ["--context=a"])])
def test_associated_data_and_old_versions_with_other_keys(cluster, tmp_path, kind, create, use):
    name = cluster.new_key(kind, *create)
    (tmp_path / "aad").write_bytes(b"a")
    encrypted = cluster.kmsctl("file", "encrypt", name, "--aad-file", tmp_path / "aad", *use, stdin="data")
    cluster.kmsctl("key", "rotate", name)
    assert cluster.kmsctl("file", "decrypt", "--aad-file", tmp_path / "aad", *use, stdin=encrypted) == b"data"
    assert "associated data" in cluster.kmsctl_fails("file", "decrypt", *use, stdin=encrypted)


def test_encrypting_in_place_through_a_link_leaves_no_plaintext(cluster, key, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_bytes(b"card 4111")
    link.symlink_to(real)
    cluster.kmsctl("file", "encrypt", key, "--in", link, "--out", link, "--yes")
    assert link.is_symlink() and real.read_bytes().startswith(b"KEYMILLF")
    cluster.kmsctl("file", "decrypt", "--in", real, "--out", link, "--yes")
    assert link.is_symlink() and real.read_bytes() == b"card 4111"
