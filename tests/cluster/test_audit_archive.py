"""Archiving and pruning the audit log."""

import contextlib
import json

import pytest

from harness import BIN, run
from harness.audit import add_records, newest_head
from harness.cluster_keys import literal, mac, stolen_keys
from harness.recovery import empty_database
from harness.rpc import refused

YEAR_2999 = 32_472_144_000 * 10**6


def sequence_of(head):
    return int(head.split(":")[0])


def head_at(site, sequence):
    return site.psql(f"SELECT sequence || ':' || encode(mac, 'hex') FROM audit_records WHERE sequence = {sequence}")


def oldest(site):
    return int(site.psql("SELECT min(sequence) FROM audit_records"))


def archive(site, name, *options, before="2999-01-01"):
    return site.kmsctl_json("audit", "archive", "--before", before, "--out", site.scratch / name, *options)


@contextlib.contextmanager
def tampered(site, sql):
    site.psql(f"CREATE TABLE log AS TABLE audit_records; CREATE TABLE start AS TABLE audit_checkpoint;"
              f"CREATE TABLE finish AS TABLE head; {sql}")
    try:
        yield
    finally:
        site.psql("BEGIN; DELETE FROM audit_records; DELETE FROM audit_checkpoint; INSERT INTO audit_records TABLE log;"
                  "INSERT INTO audit_checkpoint TABLE start;"
                  "UPDATE head SET (audit_sequence, audit_mac) = (SELECT audit_sequence, audit_mac FROM finish);"
                  "DROP TABLE log, start, finish; COMMIT")


@pytest.fixture(scope="module")
def site(make_module_cluster):
    """Its log was pruned into the archives "1", "2" and "3", and its keys were replaced between those. The archive
    "start-of-2" overlaps "2"."""
    site = make_module_cluster()
    site.root = ["--root-key", site.dir / "root.key"]
    site.heads, site.results = [newest_head(site)], []
    for name in "123":
        if name == "2":
            archive(site, "start-of-2")
        add_records(site, 20, text='é "quoted" \\ text')
        site.kmsctl("cluster-keys", "rotate", *site.root, "--yes")
        site.results.append(archive(site, name, "--prune", "--yes"))
    site.new_key()
    site.archives = [site.scratch / name for name in "123"]
    return site


def test_the_archives_hold_every_pruned_record(site):
    lines = [json.loads(line) for path in site.archives for line in path.read_text().splitlines()]
    last = site.results[-1]["head"]
    assert [line["sequence"] for line in lines if "sequence" in line] == list(range(1, sequence_of(last) + 1))
    assert lines[0] == {"format": "keymill-audit-archive", "version": 1, "previous": "0:" + "0" * 64}
    assert lines[-1] == {"end": last} and oldest(site) == sequence_of(last) + 1
    assert all(result["records"] == result["pruned_records"] > 20 for result in site.results)

    record, = site.grpc().ListAudit(operation="audit.prune").records
    assert (record.principal, record.subject) == ("admin", last)
    assert record.detail == f"records={site.results[-1]['records']} unshipped=0"
    # The checkpoint is stored as docs/formats/database.md says.
    row_mac = mac(stolen_keys(site)["row-mac"], "keymill row v1 audit_checkpoint", sequence_of(last),
                  bytes.fromhex(last.split(":")[1]))
    assert site.psql(f"SELECT mac = {literal(row_mac)} FROM audit_checkpoint") == "t"


def test_the_pruned_log_verifies_with_heads_from_before_at_and_after_the_checkpoint(site):
    early, checkpoint = site.heads[0], site.results[-1]["head"]
    assert site.kmsctl_json("audit", "verify")["pruned_head"] == checkpoint
    for head in checkpoint, newest_head(site):
        site.kmsctl("audit", "verify", "--head", head)
        assert "not the head" in site.kmsctl_fails("audit", "verify", "--head", f"{sequence_of(head)}:{'0' * 64}")

    assert b"was not compared" in site.run(BIN / "kmsctl", "audit", "verify", "--head", early).stderr
    with_archives = site.run(BIN / "kmsctl", "audit", "verify", "--head", early, *site.archives)
    assert b"was not compared" not in with_archives.stderr
    wrong = f"{sequence_of(early)}:{'0' * 64}"
    assert "not the head" in site.kmsctl_fails("audit", "verify", "--head", wrong, *site.archives)


def test_archives_verify_alone_together_and_with_the_log(site):
    first, second, third = site.archives
    overlapping = site.scratch / "start-of-2"
    assert site.kmsctl_json("audit", "verify-archive", second)["head"] == site.results[1]["head"]
    for order in [third, overlapping, first, second], [first, second, overlapping, third, third]:
        assert site.kmsctl_json("audit", "verify-archive", *order)["records"] == sequence_of(site.results[2]["head"])
    site.kmsctl("audit", "verify", second, third)
    assert "in none of the archives" in site.kmsctl_fails("audit", "verify-archive", first, overlapping, third)
    assert "were pruned, and are in none" in site.kmsctl_fails("audit", "verify", first, second)


def test_archives_that_end_under_a_replaced_key_are_said_to_need_a_later_record(site):
    first, second, third = site.archives
    for archives, only_retired_keys in ([first], True), ([first, second], True), ([first, second, third], False):
        said = site.run(BIN / "kmsctl", "audit", "verify-archive", *archives).stderr
        assert (b"could have written" in said) == only_retired_keys
        assert site.kmsctl_json("audit", "verify-archive", *archives)["ends_under_retired_key"] == only_retired_keys


@pytest.mark.parametrize("change, finding", [
    (lambda lines: [lines[0], lines[1].replace(b'"admin"', b'"other"'), *lines[2:]], "was edited"),
    (lambda lines: [*lines[:3], *lines[4:]], "line 4: record"),
    (lambda lines: [*lines[:-2], lines[-1]], "records are missing"),
    (lambda lines: lines[:-1], "cut short"),
    (lambda lines: [lines[0].replace(b"{", b'{"operation":"key.export",'), *lines[1:]], "header was edited"),
    (lambda lines: [*lines[:-1], lines[-1].replace(b"{", b'{"operation":"key.export",')], "end was edited"),
    (lambda lines: lines + lines, "after its end"),
    (lambda lines: lines[1:], "not an archive"),
    (lambda lines: [lines[0].replace(b'"version":1', b'"version":2'), *lines[1:]], "newer kmsctl"),
    (lambda lines: [lines[0], b" " * 400_000], "longer than"),
    (lambda lines: [], "empty"),
])
def test_a_changed_archive_is_refused(site, tmp_path, change, finding):
    (tmp_path / "changed").write_bytes(b"".join(change(site.archives[1].read_bytes().splitlines(keepends=True))))
    assert finding in site.kmsctl_fails("audit", "verify-archive", tmp_path / "changed")


def test_an_archive_that_windows_has_saved_verifies(site, tmp_path):
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + site.archives[1].read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert site.kmsctl_json("audit", "verify-archive", tmp_path / "saved")["head"] == site.results[1]["head"]


def test_an_archive_from_another_history_does_not_join(site):
    with tampered(site, ""):
        add_records(site, 1, text="one history")
        archive(site, "lost")
    with tampered(site, ""):
        add_records(site, 2, text="another")
        archive(site, "kept")
        lost, kept = site.scratch / "lost", site.scratch / "kept"
        assert "another history" in site.kmsctl_fails("audit", "verify-archive", lost, kept)
        assert "does not go on from" in site.kmsctl_fails("audit", "verify", lost)
        assert "nothing was pruned" in site.kmsctl_fails("audit", "prune", lost, "--yes")


OLDEST = "(SELECT min(sequence) FROM audit_records)"


@pytest.mark.parametrize("sql, fault", [
    (f"DELETE FROM audit_records WHERE sequence = {OLDEST}", "is missing"),
    ("DELETE FROM audit_checkpoint", "record 1 is missing"),
    (f"UPDATE audit_checkpoint SET (sequence, record_mac) = (SELECT sequence, mac FROM audit_records"
     f" WHERE sequence = {OLDEST}); DELETE FROM audit_records WHERE sequence = {OLDEST}", "changed outside Keymill"),
    (f"UPDATE audit_records SET principal = 'nobody' WHERE sequence = {OLDEST}", "was edited"),
])
def test_the_start_cannot_be_removed_unnoticed_and_pruning_does_not_hide_it(site, tmp_path, sql, fault):
    with tampered(site, sql):
        assert fault in site.kmsctl_fails("audit", "verify")
        with refused("DATA_LOSS", fault):
            site.grpc().PruneAudit(through_head=newest_head(site))
        site.kmsctl_fails("audit", "archive", "--before", "2999-01-01", "--out", tmp_path / "a", "--prune", "--yes")
        assert site.psql(f"SELECT {OLDEST} <= min(sequence) + 1 FROM log") == "t"


def test_a_log_that_was_cut_back_to_its_checkpoint_does_not_verify(site):
    with tampered(site, "DELETE FROM audit_records;"
                        "UPDATE head SET (audit_sequence, audit_mac) = (SELECT sequence, record_mac FROM start)"):
        assert "the log was cut" in site.kmsctl_fails("audit", "verify")


def test_backup_restore_and_doctor_take_a_pruned_log(site, tmp_path):
    site.kmsctl("doctor", *site.root)
    site.kmsctl("backup", "--out", tmp_path / "backup", *site.root)
    target = empty_database(site)
    site.kmsctl("restore", "--in", tmp_path / "backup", *site.root, KEYMILL_DATABASE_URL=target)
    assert b"the chain holds" in site.kmsctl("doctor", *site.root, KEYMILL_DATABASE_URL=target)
    restored = run("psql", "-XAt", target, "-c", "TABLE audit_checkpoint").stdout.decode().strip()
    assert restored == site.psql("TABLE audit_checkpoint")

    with tampered(site, "UPDATE audit_checkpoint SET sequence = 1"):
        done = site.run(BIN / "kmsctl", "backup", "--out", tmp_path / "damaged", *site.root)
        assert b"checkpoint fails authentication" in done.stderr


def test_nothing_is_pruned_unasked_or_without_a_file(site, tmp_path):
    before, command = oldest(site), ["audit", "archive", "--before", "2999-01-01", "--prune"]
    assert "--yes" in site.kmsctl_fails(*command, "--out", tmp_path / "a", status=2)
    assert "exists already" in site.kmsctl_fails(*command, "--yes", "--out", site.archives[0])
    for path in "-", "/dev/null", "/dev/stdout", "/dev/stderr":
        assert "must name a new file" in site.kmsctl_fails(*command, "--yes", "--out", path, status=2)
    assert archive(site, "none", "--prune", "--yes", before="2000-01-01")["records"] == 0
    assert site.kmsctl_json("audit", "prune", site.archives[0], "--yes")["pruned_records"] == 0
    assert oldest(site) == before and not (site.scratch / "none").exists() and not list(tmp_path.iterdir())


def test_pruning_goes_in_batches_and_resumes(site):
    add_records(site, 11000)
    last, start = newest_head(site), oldest(site)
    add_records(site, 1, time_us=YEAR_2999)
    site.new_key()
    assert archive(site, "4")["head"] == last and oldest(site) == start

    batch = site.grpc().PruneAudit(through_head=last)
    assert (batch.records, batch.complete, oldest(site)) == (5000, False, start + 5000)
    site.kmsctl("audit", "verify", *site.archives, site.scratch / "4")
    result = site.kmsctl_json("audit", "prune", site.scratch / "4", "--yes")
    assert result["pruned_records"] == result["records"] - 5000 and oldest(site) == sequence_of(last) + 1
    site.kmsctl("audit", "verify", *site.archives, site.scratch / "4")


def test_an_archive_does_not_prune_the_records_before_it(site, tmp_path):
    archive(site, "5", before="3000-01-01")
    header, first, *rest = (site.scratch / "5").read_text().splitlines()
    later = {**json.loads(header), "previous": head_at(site, json.loads(first)["sequence"])}
    (tmp_path / "later").write_text("\n".join([json.dumps(later), *rest]))
    assert "in none of these archives" in site.kmsctl_fails("audit", "prune", tmp_path / "later", "--yes")


def test_a_token_whose_maker_only_a_pruned_record_named_is_still_revoked_with_it(site):
    parent = site.grpc().CreateToken(policies=["admin"])
    child = site.grpc(parent.secret).CreateToken(policies=["admin"])
    site.psql("DELETE FROM token_origins")  # As if release 1.0.0 had made them.
    archive(site, "6", "--prune", "--yes", before="3000-01-01")
    assert not site.grpc().ListAudit(operation="token.create").records
    site.kmsctl("token", "revoke", parent.token.accessor, "--descendants", "--yes")
    with refused("UNAUTHENTICATED"):
        site.grpc(child.secret).ListKeys()
