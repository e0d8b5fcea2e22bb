"""PostgreSQL as people run it: behind a pooler, on several hosts, with weak defaults, or with its standby gone."""

import contextlib
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest

from harness import alive, free_port, unique, wait_until
from harness.processes import send_signal
from harness.rpc import refused
from harness.site import postgres_program


@pytest.fixture(scope="module")
def one_cluster(make_module_cluster):
    return make_module_cluster()


@pytest.fixture
def cluster(one_cluster):
    """Each test gets it with PostgreSQL's own settings, and a coordinator that connects directly."""
    yield one_cluster
    one_cluster.psql("ALTER SYSTEM RESET ALL; SELECT pg_reload_conf()")
    restart_with_hosts(one_cluster, f"127.0.0.1:{urlsplit(one_cluster.env['KEYMILL_DATABASE_URL']).port}")


def succeeds(call, **fields) -> bool:
    try:
        call(**fields)
    except grpc.RpcError as error:
        assert error.code().name == "UNAVAILABLE", error.details()
        return False
    return True


def restart_with_hosts(cluster, hosts: str) -> None:
    url = urlsplit(cluster.env["KEYMILL_DATABASE_URL"])
    path = cluster.scratch / "database.url"
    path.write_text(f"postgresql://{url.username}:{url.password}@{hosts}{url.path}\n")
    cluster.kill("coordinator-1")
    cluster.up(f"--coordinator-arg=--database-url-file={path}")
    cluster.wait_for_join_record()


def signal_postgres(cluster, number: int) -> None:
    """The server and its children. It is stopped first, so that it starts no more."""
    server = cluster.pid("postgres")
    send_signal(server, signal.SIGSTOP)
    for pid in [*map(int, Path(f"/proc/{server}/task/{server}/children").read_text().split()), server]:
        with contextlib.suppress(ProcessLookupError):
            send_signal(pid, number)


def test_everything_works_through_one_pooled_connection(cluster, short_tmp, spawn):
    url, port = urlsplit(cluster.env["KEYMILL_DATABASE_URL"]), free_port()
    (short_tmp / "users").write_text(f'"{url.username}" "{url.password}"\n')
    (short_tmp / "pgbouncer.ini").write_text(f"""
[databases]
postgres = host=127.0.0.1 port={url.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {short_tmp}/users
pool_mode = transaction
default_pool_size = 1
""")
    as_user = ["--user=nobody"] if os.geteuid() == 0 else []
    bouncer = spawn("/usr/sbin/pgbouncer", *as_user, short_tmp / "pgbouncer.ini")
    bouncer.wait_ready(lambda: "process up" in bouncer.log())
    restart_with_hosts(cluster, f"127.0.0.1:{port}")
    api = cluster.grpc()

    def use_a_key(_) -> bytes:
        name = api.CreateKey(key=unique(), idempotency_id=unique()).key.name
        ciphertext = api.Encrypt(key=name, plaintext=b"pooled").ciphertext
        api.RotateKey(key=name)
        return api.Decrypt(key=name, ciphertext=ciphertext).plaintext
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(use_a_key, range(24))) == {b"pooled"}
    assert cluster.kmsctl_json("audit", "verify")["fault"] == ""
    assert cluster.psql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'keymill'") == "1"
    # Nothing that a transaction set is left for the pool's next client.
    pooled = f"postgresql://{url.username}:{url.password}@127.0.0.1:{port}/postgres"
    assert cluster.run("psql", "-XAtc", "SHOW lock_timeout", pooled).stdout == b"0\n"


def test_hosts_that_are_closed_or_silent_are_passed_over(cluster):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = [free_port(), silent.getsockname()[1], urlsplit(cluster.env["KEYMILL_DATABASE_URL"]).port]
        restart_with_hosts(cluster, ",".join(f"127.0.0.1:{port}" for port in ports))
        api = cluster.grpc()
        assert api.Encrypt(key=api.CreateKey(key=unique()).key.name).key_version == 1


def test_a_server_that_turns_read_only_or_freezes_gives_unavailable_and_is_taken_up_again(cluster):
    api = cluster.grpc()
    name = api.CreateKey(key=unique()).key.name
    api.Encrypt(key=name)
    cluster.configure_postgres("default_transaction_read_only", "on")
    with refused("UNAVAILABLE", "read-only"):
        api.RotateKey(key=name)
    cluster.configure_postgres("default_transaction_read_only", "off")
    wait_until(lambda: succeeds(api.UpdateKey, key=name), "writes to resume")
    api.Encrypt(key=name)

    try:
        signal_postgres(cluster, signal.SIGSTOP)
        with refused("UNAVAILABLE"):
            api.DescribeKey(key="not-cached")
        assert api.Encrypt(key=name).key_version == 1
        status = api.GetClusterStatus()
        assert len(status.workers) == 1 and any("out of reach" in warning for warning in status.warnings)
    finally:
        signal_postgres(cluster, signal.SIGCONT)
    wait_until(lambda: succeeds(api.UpdateKey, key=name), "writes to resume")


def test_a_key_survives_a_crash_although_the_server_commits_lazily(cluster):
    cluster.configure_postgres("wal_writer_delay", "10s")
    cluster.configure_postgres("synchronous_commit", "off")
    api = cluster.grpc()
    # With the log's writer stopped, only a commit that flushes the log itself reaches the disk.
    send_signal(int(cluster.psql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")), signal.SIGSTOP)
    try:
        name = api.CreateKey(key=unique()).key.name
        cluster.psql("INSERT INTO namespaces VALUES ('lazy', 0)")
    finally:
        signal_postgres(cluster, signal.SIGKILL)
    wait_until(lambda: not alive(cluster.pid("postgres")), "PostgreSQL to end")
    cluster.up()
    assert cluster.psql("SELECT count(*) FROM namespaces WHERE name = 'lazy'") == "0"
    wait_until(lambda: succeeds(api.DescribeKey, key=name), "the coordinator to reach the database again")
    assert api.DescribeKey(key=name).key.name == name


def test_no_change_is_acknowledged_before_the_standby_has_it(cluster):
    api, name, attempt = cluster.grpc(), unique(), unique()
    cluster.configure_postgres("client_min_messages", "error")
    cluster.configure_postgres("synchronous_standby_names", "absent")
    assert any("0 connected, 1 needed" in warning for warning in api.GetClusterStatus().warnings)
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

    def cancel_the_wait() -> bool:
        return cluster.psql(f"SELECT pg_cancel_backend(pid) {waiting}") == "t"
    # A cancelled wait commits on the primary alone, and PostgreSQL calls that a success.
    with ThreadPoolExecutor(1) as pool:
        cancelled = pool.submit(wait_until, cancel_the_wait, "the commit to wait")
        with refused("UNAVAILABLE", "standby"):
            api.CreateKey(key=name, idempotency_id=attempt)
        cancelled.result()
    assert cluster.psql(f"SELECT count(*) FROM keys WHERE name = '{name}'") == "1"
    with refused("UNAVAILABLE", "may or may not"):
        api.CreateKey(key=name, idempotency_id=attempt)
    cluster.configure_postgres("synchronous_standby_names", "")
    assert api.CreateKey(key=name, idempotency_id=attempt).key.name == name


def test_the_named_standbys_must_be_connected(cluster, spawn, tmp_path):
    url = cluster.env["KEYMILL_DATABASE_URL"]
    cluster.psql("CREATE ROLE plain LOGIN PASSWORD 'plain'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO plain")
    unprivileged = f"postgresql://plain:plain@{url.rsplit('@', 1)[1]}"
    # To the primary, a receiver of the log is a standby.
    standby = spawn(postgres_program("pg_receivewal"), "--synchronous", "--no-loop", "--directory", tmp_path,
                    "--dbname", f"{url}?application_name=East-1")
    standby.wait_ready(lambda: cluster.psql("SELECT count(flush_lsn) FROM pg_stat_replication") == "1")

    def warnings() -> list[str]:
        """What the coordinator, a superuser's doctor and an ordinary role's say of standbys."""
        said = [cluster.grpc().GetClusterStatus().warnings]
        for each in (url, unprivileged):
            report = cluster.kmsctl_json("doctor", "--root-key", cluster.dir / "root.key", KEYMILL_DATABASE_URL=each)
            said.append([row["message"] for row in report["findings"] if row["level"] == "warning"])
        return ["".join(text for text in texts if "standby" in text) for texts in said]

    for names, words in [("", "no synchronous standby"), ("west", "0 connected, 1 needed"), ('west, "east-1"', ""),
                         ('ANY 2 (west, "East-1")', "1 connected, 2 needed"), ('first 1 ("a,b", "East-1")', ""),
                         ("2(*)", "1 connected, 2 needed"), ("*", "")]:
        cluster.configure_postgres("synchronous_standby_names", names)
        wait_until(lambda: all(words in text if words else not text for text in warnings()), f"the warnings of {names}")
    standby.stop()
    wait_until(lambda: all("0 connected, 1 needed" in text for text in warnings()), "the standby's loss to show")


def test_old_changes_replies_and_expired_tokens_are_pruned(cluster):
    api = cluster.grpc()
    expired = api.CreateToken(idempotency_id="old").token.accessor
    cluster.psql(f"UPDATE tokens SET expire_time = 1 WHERE accessor = '{expired}'; UPDATE replies SET create_time = 1;"
                 "INSERT INTO changes SELECT generate_series(2, 12000), 'revision', '', ''")
    api.CreateToken(idempotency_id="new")
    cluster.kill("coordinator-1")
    cluster.up()
    counts = ("SELECT (SELECT count(*) FROM tokens), (SELECT count(*) FROM replies),"
              " (SELECT count(*) FROM changes WHERE revision <= 12000)")
    wait_until(lambda: cluster.psql(counts) == "2|1|1", "pruning")


def test_only_the_drains_of_workers_that_are_long_gone_are_pruned(make_cluster):
    cluster = make_cluster()
    running = cluster.status()["workers"][0]["id"]
    cluster.kill("coordinator-1")
    cluster.psql(f"""INSERT INTO drains (worker_id, node, create_time, absent_since)
        VALUES ('long-gone', '', 1, 1), ('just-gone', '', 1, 0), ('{running}', '', 1, 1), ('', 'switched-off', 1, 0)""")
    cluster.up()
    rows = "SELECT worker_id || node, absent_since > 0 FROM drains"
    wait_until(lambda: "long-gone" not in cluster.psql(rows), "pruning")
    assert set(cluster.psql(rows).split()) == {"just-gone|t", f"{running}|f", "switched-off|f"}


def test_dev_up_recovers_from_a_crash_during_the_rollback_of_a_migration(cluster):
    """The crash is emulated: a rollback removes a file of a new unlogged table before PostgreSQL's log shows it."""
    key = cluster.new_key()
    table = cluster.psql("CREATE UNLOGGED TABLE abandoned (n int); SELECT pg_relation_filepath('abandoned')")
    signal_postgres(cluster, signal.SIGKILL)
    wait_until(lambda: not alive(cluster.pid("postgres")), "PostgreSQL to end")
    (cluster.dir / "postgres" / f"{table}_init").unlink()
    cluster.up()
    assert cluster.psql(f"SELECT name FROM keys WHERE name = '{key}'") == key
