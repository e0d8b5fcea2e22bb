"""A recovery key in shares, K of N."""

import hashlib
import itertools
import json
from pathlib import Path

import pytest

from harness import BIN, run
from harness.docs import run_example
from harness.recovery import empty_database, root_key_id

# The key 00 01 ... 1f, three of five. A few lines of Python made these from docs/formats/shares.md, without libgfshare.
GOLDEN_ID = "fdc809288cd29828c08fe4fe600d4579"
GOLDEN_SHARES = [f"keymill-root-key-share:v1:{GOLDEN_ID}:0123456789abcdef:3:5:{rest}" for rest in (
    "1:606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f:8d3259cb",
    "2:babdb4b3a6a1a8af82858c8b9e999097cacdc4c3d6d1d8dff2f5fcfbeee9e0e7:5c87ffaf",
    "3:daddd4d3c6c1c8cfe2e5ecebfef9f0f7aaada4a3b6b1b8bf92959c9b8e898087:d3f2d71b",
    "4:9c89b6a3c8dde2f734211e0b60754a5fd1c4fbee8590afba796c53462d380712:dc655b89",
    "5:fce9d6c3a8bd829754417e6b00152a3fb1a49b8ee5f0cfda190c33264d586772:39c5149c",
)]


def kmsctl(*words: object, status: int = 0) -> str:
    done = run(BIN / "kmsctl", *words, status=status)
    return (done.stderr if status else done.stdout).decode()


def split(*keys: Path, out: Path, threshold: int = 3, count: int = 5) -> dict:
    return json.loads(kmsctl("root-key", "split", *keys, "--out", out, "--threshold", threshold, "--shares", count,
                             "--json"))


def refusal(*shares: Path) -> str:
    return kmsctl("root-key", "split", *shares, "--out", shares[0].parent / "never", "--threshold", 2, "--shares", 2,
                  status=1)


def as_options(shares) -> list[object]:
    return [word for share in shares for word in ("--root-key", share)]


def written(path: Path, content: str | bytes) -> Path:
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def golden(tmp_path) -> list[Path]:
    return [written(tmp_path / f"golden-{i}", line + "\n") for i, line in enumerate(GOLDEN_SHARES, 1)]


@pytest.fixture
def whole(tmp_path) -> Path:
    return written(tmp_path / "whole.key", f"keymill-root-key:v1:{GOLDEN_ID}:{bytes(range(32)).hex()}\n")


def test_any_three_shares_of_format_1_give_their_key(golden, tmp_path):
    for i, chosen in enumerate([*itertools.combinations(golden, 3), golden[::-1]]):
        assert split(*chosen, out=tmp_path / f"again-{i}", threshold=2, count=2)["id"] == GOLDEN_ID


def test_shares_as_people_type_and_save_them(golden, tmp_path):
    first, second, third = GOLDEN_SHARES[:3]
    in_groups = " ".join(first.upper()[i:i + 4] for i in range(0, len(first), 4))
    files = [written(tmp_path / "typed", in_groups),
             written(tmp_path / "wrapped", f"\ufeff{second[:70]}\r\n  {second[70:]}\r\n\r\n"),
             written(tmp_path / "powershell", f"{third}\r\n".encode("utf-16"))]
    assert split(*files, out=tmp_path / "again")["id"] == GOLDEN_ID


def test_a_split_is_random_owner_only_and_replaces_nothing(whole, tmp_path):
    first, second = ([Path(path) for path in split(whole, out=tmp_path / name)["shares"]] for name in "ab")
    values = {path.read_text().split(":")[7] for path in first + second}
    assert len(values) == 10 and bytes(range(32)).hex() not in values
    assert {path.stat().st_mode & 0o777 for path in first} == {0o600}

    for path in first[:4]:
        path.unlink()
    kept = first[4].read_bytes()
    said = kmsctl("root-key", "split", whole, "--out", tmp_path / "a", "--threshold", 3, "--shares", 5, status=1)
    assert "a.share-5 exists already" in said
    assert list(tmp_path.glob("a.*")) == [first[4]] and first[4].read_bytes() == kept


def test_the_largest_split(whole, tmp_path):
    shares = split(whole, out=tmp_path / "all", threshold=32, count=32)["shares"]
    assert split(*shares, out=tmp_path / "again")["id"] == GOLDEN_ID


@pytest.mark.parametrize("numbers", [[1, 3], [4, 3], [2, 33]])
def test_impossible_numbers_are_wrong_usage(whole, tmp_path, numbers):
    kmsctl("root-key", "split", whole, "--threshold", numbers[0], "--shares", numbers[1], status=2)
    assert list(tmp_path.iterdir()) == [whole]


def test_a_wrong_set_of_shares_names_the_cause_and_the_file(golden, whole, tmp_path):
    one, two, three = golden[:3]
    other_split = Path(split(whole, out=tmp_path / "other")["shares"][2])
    stranger_key = written(tmp_path / "stranger", f"keymill-root-key:v1::{'ab' * 32}")
    stranger = Path(split(stranger_key, out=stranger_key)["shares"][2])
    fields = GOLDEN_SHARES[2].split(":")[:-2] + ["00" * 32]
    forged = ":".join([*fields, hashlib.sha256(":".join(fields).encode()).hexdigest()[:8]])
    for shares, cause, named in [
        ([one, two], "needs 3 of its 5 shares, and 2 were given", one),
        ([one, two, written(tmp_path / "copy", GOLDEN_SHARES[1])], "both share number 2", "copy"),
        ([one, two, other_split], "two different splits", other_split),
        ([one, two, stranger], "a share of another key", stranger),
        ([one, two, written(tmp_path / "forged", forged)], "changed on purpose", one),
        ([one, written(tmp_path / "both", two.read_text() + three.read_text())], "more than one share", "both"),
        ([one, two, written(tmp_path / "cut", GOLDEN_SHARES[2][:100])], "cut short", "cut"),
        ([one, two, written(tmp_path / "later", GOLDEN_SHARES[2].replace(":v1:", ":v2:"))], "newer Keymill", "later"),
    ]:
        said = refusal(*shares)
        assert cause in said and Path(named).name in said, cause
    assert not list(tmp_path.glob("never*"))


def test_a_slip_in_any_field_is_found_in_its_own_file(golden, tmp_path):
    for field in range(2, 9):
        fields = GOLDEN_SHARES[2].split(":")
        fields[field] = fields[field][:-1] + ("2" if fields[field][-1] == "4" else "4")
        said = refusal(*golden[:2], written(tmp_path / "slip", ":".join(fields)))
        assert "slip holds a share that is mistyped" in said, field


def test_a_share_in_place_of_its_path_is_not_repeated(golden):
    said = refusal(*golden[:2], GOLDEN_SHARES[2])
    assert "in place of its path" in said and GOLDEN_SHARES[2].split(":")[7][:8] not in said


@pytest.fixture(scope="module")
def site(make_module_cluster):
    """A cluster whose recovery key was made as three shares, of which any two give it."""
    cluster = make_module_cluster()
    cluster.root = ["--root-key", cluster.dir / "root.key"]
    cluster.folder = cluster.scratch / "shares"
    cluster.folder.mkdir()
    cluster.add = ["root-key", "add", cluster.folder / "recovery", "--shares", 3, "--threshold", 2, *cluster.root]
    cluster.added = cluster.kmsctl_json(*cluster.add)
    cluster.shares = sorted(cluster.folder.iterdir())
    return cluster


def test_a_new_recovery_key_exists_only_as_shares(site):
    assert [str(path) for path in site.shares] == site.added["shares"]
    assert [path.name for path in site.shares] == [f"recovery.share-{number}" for number in (1, 2, 3)]
    assert site.kmsctl_json(*site.add) == site.added, "a second run finds the shares of the first"
    listed = site.kmsctl_json("root-key", "list", *as_options(site.shares[1:]))["root_keys"]
    assert [(key["id"], key["kind"]) for key in listed if key["given"]] == [(site.added["id"], "recovery")]
    assert "root-key split" in site.kmsctl_fails("root-key", "add", site.dir / "root.key", *site.add[3:])


def test_shares_serve_wherever_the_recovery_key_does(site, tmp_path):
    key = site.new_key()
    ciphertext, two = site.kmsctl("encrypt", key, stdin=b"kept"), as_options(site.shares[::2])
    site.kmsctl("root-key", "rewrap", *two[:2], *site.root, *two[2:])
    site.kmsctl("backup", "--out", tmp_path / "backup", *two)
    site.kmsctl("backup", "verify", "--in", tmp_path / "backup", *as_options(site.shares))
    site.kmsctl("doctor", *two)
    site.kmsctl("init", *two)
    site.kmsctl("root-key", "add", tmp_path / "new.key", *two)
    site.kmsctl("root-key", "retire", root_key_id(tmp_path / "new.key"), "--yes", *two)
    assert site.kmsctl_json("root-key", "add", *site.shares[:2], *site.root)["id"] == site.added["id"]
    assert "too few shares" in site.kmsctl_fails("doctor", *two[:2])
    assert site.kmsctl("decrypt", key, stdin=ciphertext) == b"kept"

    # A pipe can be read only once. Holders who keep their shares encrypted give them so.
    target = empty_database(site)
    site.run("bash", "-c", 'kmsctl restore --in "$1" --root-key <(cat "$2") --root-key <(cat "$3")', "-",
             tmp_path / "backup", *site.shares[:2], KEYMILL_DATABASE_URL=target)
    site.kmsctl("doctor", *site.root, KEYMILL_DATABASE_URL=target)


def test_a_share_is_never_replaced_and_no_worker_takes_one(site):
    assert "never replaced" in site.kmsctl_fails("backup", "--out", site.shares[0], "--yes", *site.root)
    done = run(BIN / "keymill-worker", "--coordinator", f"ipc://{site.scratch}/none", "--root-key", site.shares[0],
               status=1)
    assert b"one share of a recovery key" in done.stderr


def test_the_example_in_the_manual(site, tmp_path):
    (tmp_path / "root.key").symlink_to(site.dir / "root.key")
    run_example("root-keys.md", "A recovery key in shares", tmp_path, site.env)
    assert sorted(path.name for path in tmp_path.glob("recovery*")) == [f"recovery.share-{i}" for i in range(1, 6)]
