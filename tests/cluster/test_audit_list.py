"""kmsctl audit list: times, cursors, all namespaces, newest first and --follow."""

import json
import signal
import subprocess

import pytest

from harness import BIN, unique, wait_until
from harness.audit import add_records, newest_head, newest_sequence
from harness.rpc import refused
from harness.sanitizers import with_sanitizer_options

NOON = 1_738_324_800  # 2025-01-31T12:00:00Z


@pytest.fixture(scope="module")
def site(make_module_cluster):
    cluster = make_module_cluster()
    for hours in -24, 0, 24:
        add_records(cluster, 1, time_us=(NOON + hours * 3600) * 10**6, text="default")
    return cluster


def listed(site, *options, **env):
    return site.kmsctl_json("audit", "list", *options, **env)


@pytest.mark.parametrize("options, hours", [
    (["--since", "2025-01-31"], [0, 24]),
    (["--until", "2025-01-31"], [-24]),
    (["--since", "2025-01-31T13:00:00+01:00", "--until", "2025-01-31 12:00:00 UTC"], [0]),
    (["--since", "2025-01-31T12:00:01Z"], [24]),
    (["--until", "1970-01-01"], []),
    (["--since", "1h"], []),
    (["--until", "1h"], [-24, 0, 24]),
])
def test_times_choose_records(site, options, hours):
    records = listed(site, "--operation", "filler", "--subject", "default", *options, TZ="Asia/Tokyo")["records"]
    assert [(record["time_us"] // 10**6 - NOON) // 3600 for record in records] == hours


@pytest.mark.parametrize("options, cause", [
    (["--since", "2025-01-31T12:00:00"], "no time zone"),
    (["--until", "yesterday"], "--until: 'yesterday' is not a time"),
    (["--follow", "--until", "1h"], "cannot go with"),
    (["--newest-first", "--follow"], "read forwards"),
    (["--newest-first", "--cursor-file", "cursor"], "read forwards"),
])
def test_wrong_usage_is_named(site, options, cause):
    assert cause in site.kmsctl_fails("audit", "list", *options, status=2)


def test_all_namespaces_are_for_the_admins_of_the_default_one(site):
    namespace = unique("team")
    site.kmsctl("namespace", "create", namespace)
    key = site.new_key("hmac", "--namespace", namespace)
    assert listed(site, "--subject", key) == {"records": []}
    heading, row = site.kmsctl("audit", "list", "--all-namespaces", "--subject", key).decode().splitlines()
    assert (heading.split()[:2], row.split()[0]) == (["NAMESPACE", "SEQUENCE"], namespace)
    assert site.kmsctl("audit", "list").split()[:7] == \
        b"SEQUENCE TIME PRINCIPAL OPERATION SUBJECT OUTCOME DETAIL".split()

    for token in site.new_token(["audit.read"]), site.grpc(namespace=namespace).CreateToken(policies=["admin"]).secret:
        site.grpc(token).ListAudit()
        with refused("PERMISSION_DENIED", "all namespaces"):
            site.grpc(token).ListAudit(all_namespaces=True)


def test_a_cursor_gives_each_record_once(site, tmp_path):
    start, path = newest_sequence(site), tmp_path / "cursor"
    add_records(site, 2100, text="default")
    page = listed(site, "--after", start, "--operation", "filler")
    sequences = [record["sequence"] for record in page["records"]]
    assert sequences == list(range(sequences[0], sequences[0] + 2100)) and page["cursor"] >= sequences[-1]

    options = ["--cursor-file", path, "--operation", "key.create", "--after", start]
    assert listed(site, *options)["records"] == [] and json.loads(path.read_text())["cursor"] >= page["cursor"]
    for _ in range(2):
        key = site.new_key()
        assert [record["subject"] for record in listed(site, *options)["records"]] == [key]

    assert "before the cursor" in site.kmsctl_fails("audit", "list", "--after", 10**9)
    path.write_text("notes\n")
    assert "not a cursor file" in site.kmsctl_fails("audit", "list", *options) and path.read_text() == "notes\n"


def test_follow_outlasts_a_restart_and_misses_nothing(site, tmp_path):
    out, errors, start = tmp_path / "out", tmp_path / "errors", newest_sequence(site)
    with out.open("wb") as stdout, errors.open("wb") as stderr:
        follower = subprocess.Popen(
            [BIN / "kmsctl", "audit", "list", "--follow", "--json", "--all-namespaces", "--after", str(start),
             "--cursor-file", tmp_path / "cursor", "--timeout", "1s"],
            stdout=stdout, stderr=stderr, env=with_sanitizer_options(site.env))
    try:
        key = site.new_key()
        wait_until(lambda: key in out.read_text(), "the first record")
        site.kill("coordinator-1", signal.SIGTERM)
        wait_until(lambda: "Still trying" in errors.read_text(), "the follower to notice")
        add_records(site, 1500)
        site.up()
        key = site.new_key()
        wait_until(lambda: key in out.read_text(), "the record after the restart")
        follower.send_signal(signal.SIGINT)
        assert follower.wait(60) == 0
    finally:
        follower.kill()
    sequences = [json.loads(line)["sequence"] for line in out.read_text().splitlines()]
    assert sequences == list(range(start + 1, json.loads((tmp_path / "cursor").read_text())["cursor"] + 1))


def test_a_cursor_from_before_a_pruning_reports_the_gap(site):
    head = newest_head(site)
    while not site.grpc().PruneAudit(through_head=head).complete:
        pass
    done = site.run(BIN / "kmsctl", "audit", "list", "--after", 1, status=1)
    assert f"Records 2 to {head.split(':')[0]} were pruned".encode() in done.stderr and b"audit.prune" in done.stdout
    site.kmsctl("audit", "list")


def pages(client, **fields) -> list:
    found = [client.ListAudit(**fields)]
    while found[-1].next_page_token:
        found.append(client.ListAudit(page_token=found[-1].next_page_token, **fields))
    return found


def sequences(client, **fields) -> list[int]:
    return [record.sequence for page in pages(client, **fields) for record in page.records]


@pytest.fixture(scope="module")
def history(make_module_cluster):
    """A short log of two namespaces, with a denial."""
    cluster = make_module_cluster()
    cluster.wait_for_join_record()
    api = cluster.grpc()
    api.CreateNamespace(name="team")
    for client in api, cluster.grpc(namespace="team"):
        for name in "orders", "other":
            client.CreateKey(key=name)
            client.RotateKey(key=name)
    with refused("PERMISSION_DENIED"):
        cluster.grpc(api.CreateToken(principal="nobody").secret).RotateKey(key="orders")
    wait_until(lambda: api.ListAudit(outcome="denied").records, "the denial's record")
    add_records(cluster, 3, time_us=NOON * 10**6, text="default")
    return cluster


@pytest.mark.parametrize("fields", [
    {}, {"all_namespaces": True}, {"subject": "orders"}, {"operation": "key.rotate", "all_namespaces": True},
    {"principal": "nobody"}, {"outcome": "ok"}, {"since_time": NOON + 1}, {"until_time": NOON}, {"after_sequence": 5},
], ids=str)
def test_newest_first_is_the_same_listing_backwards(history, fields):
    forwards = sequences(history.grpc(), **fields)
    assert forwards
    for page_size in 1, 2, 100:
        assert sequences(history.grpc(), newest_first=True, page_size=page_size, **fields) == forwards[::-1]


def test_following_from_a_backward_listing_misses_nothing(history):
    api, newest = history.grpc(), newest_sequence(history)
    first = api.ListAudit(newest_first=True, page_size=1, subject="orders")
    api.RotateKey(key="orders")
    second = api.ListAudit(newest_first=True, page_size=1, subject="orders", page_token=first.next_page_token)
    assert first.cursor == second.cursor == newest and second.records[0].sequence < first.records[0].sequence
    assert sequences(api, subject="orders", after_sequence=second.cursor) == [newest + 1]

    for token in "7", "0-7", "8-7", "7-", "7-8-9", "x":
        with refused("INVALID_ARGUMENT", "page token"):
            api.ListAudit(newest_first=True, page_token=token)
    with refused("INVALID_ARGUMENT", "page token"):
        api.ListAudit(page_token=first.next_page_token)


def test_kmsctl_lists_backwards_down_to_a_cursor(site):
    start = newest_sequence(site)
    add_records(site, 1100, text="default")
    found = listed(site, "--newest-first", "--operation", "filler", "--after", start)
    numbers = [record["sequence"] for record in found["records"]]
    assert len(numbers) == 1100 and numbers == sorted(numbers, reverse=True) and numbers[-1] > start
    assert found["cursor"] >= numbers[0]


def test_kmsctl_reports_a_pruning_that_overtakes_a_backward_listing(site):
    start = newest_sequence(site)
    add_records(site, 10, text="default")
    head = newest_head(site)
    add_records(site, 1001, text="default")
    with subprocess.Popen([BIN / "kmsctl", "audit", "list", "--newest-first", "--json", "--after", str(start)],
                          env=with_sanitizer_options(site.env), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        # The first page does not fit in the pipe, so kmsctl asks for the second only once that is read.
        assert run.stdout.read(1)
        while not site.grpc().PruneAudit(through_head=head).complete:
            pass
        said = run.communicate(timeout=60)[1].decode()
    assert run.returncode == 1 and said.count(f"Records {start + 1} to {head.split(':')[0]} were pruned") == 1


def test_a_search_crosses_the_stretches_of_a_long_log_in_both_directions(history):
    first = newest_sequence(history) + 1
    last = first + 50_010
    # A listing does not check the chain, so these records need no MAC. Those near both ends match.
    history.psql(f"INSERT INTO audit_records SELECT n, 0, 'default', '', '', '', 'filler', (n < {first + 20} OR"
                 f" n > {last - 20})::text, 'ok', '', '' FROM generate_series({first}, {last}) n")
    api, wanted = history.grpc(), [*range(first, first + 20), *range(last - 19, last + 1)]
    try:
        assert len(pages(api, subject="true", newest_first=True)) == 2
        assert sequences(api, subject="true", newest_first=True) == wanted[::-1]
        assert sequences(api, subject="true") == wanted
    finally:
        history.psql(f"DELETE FROM audit_records WHERE sequence >= {first}")
