"""kmsctl init and admin-token, and the schema's migrations."""

import json
import signal
import subprocess

import pytest

from harness import BIN, clean_env, free_port, run, unique, wait_until
from harness.rpc import refused


class Database:
    """An empty database in the shared cluster's PostgreSQL."""

    def __init__(self, cluster) -> None:
        self.cluster = cluster
        self.name = unique("empty").replace("-", "_")
        cluster.psql(f"CREATE DATABASE {self.name}")
        self.url = f"{cluster.env['KEYMILL_DATABASE_URL'].rsplit('/', 1)[0]}/{self.name}"
        self.env = {**cluster.env, "KEYMILL_DATABASE_URL": self.url}

    def psql(self, sql: str) -> str:
        return self.cluster.psql(f"\\connect {self.name}\n{sql}")

    def init(self, *options: object, status: int = 0) -> subprocess.CompletedProcess[bytes]:
        return run(BIN / "kmsctl", "init", *options, env=self.env, status=status)


@pytest.fixture
def database(cluster):
    made = Database(cluster)
    yield made
    cluster.psql(f"DROP DATABASE {made.name} WITH (FORCE)")


def has_token(database, token: str) -> bool:
    return database.psql(f"SELECT count(*) FROM tokens WHERE hash = sha256('{token.strip()}')") == "1"


def test_init_gives_the_token_once_and_never_replaces_a_root_key(cluster, database, tmp_path):
    root_key = tmp_path / "root.key"
    first = database.init("--root-key", root_key)
    assert has_token(database, first.stdout.decode()) and first.stdout.strip() not in first.stderr
    made = root_key.read_bytes()
    assert root_key.stat().st_mode & 0o077 == 0
    assert database.init("--root-key", root_key).stdout == b"" and root_key.read_bytes() == made
    assert b"no new root key" in database.init("--root-key", tmp_path / "lost.key", status=1).stderr
    assert not (tmp_path / "lost.key").exists()
    assert b"wrong root key" in database.init("--root-key", cluster.dir / "root.key", status=1).stderr
    assert database.psql("SELECT count(*) FROM tokens") == "1"

    database.psql("INSERT INTO schema_migrations VALUES (999, 0)")
    assert b"newer" in database.init("--root-key", root_key, status=1).stderr
    coordinator = run(BIN / "keymill-coordinator", "--listen", f"ipc://{tmp_path}/c", "--worker-listen",
                      f"ipc://{tmp_path}/w", env={"KEYMILL_DATABASE_URL": database.url}, status=1)
    assert b"schema version 999" in coordinator.stderr


@pytest.mark.parametrize("command", ["backup --out=-", "doctor", "root-key list", "admin-token"])
def test_other_offline_commands_leave_the_schema_as_it_is(cluster, database, command):
    def refusal() -> str:
        return cluster.kmsctl_fails(*command.split(), "--root-key", cluster.dir / "root.key",
                                    KEYMILL_DATABASE_URL=database.url)
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    assert "no cluster yet" in refusal() and database.psql(tables) == ""
    database.psql("CREATE TABLE schema_migrations (version bigint PRIMARY KEY, apply_time bigint NOT NULL)")
    assert "schema version 0, which is older" in refusal() and database.psql(tables) == "schema_migrations"


def test_inits_at_once_make_one_cluster(database, tmp_path, spawn):
    files = ["--root-key", tmp_path / "root.key", "--token-file", tmp_path / "token"]
    inits = [spawn(BIN / "kmsctl", "init", *files, "--json", env=database.env) for _ in range(3)]
    assert [init.wait(120) for init in inits] == [0, 0, 0]
    results = [json.loads(line) for init in inits for line in init.log().splitlines() if line.startswith("{")]
    assert sorted(result["created"] for result in results) == [False, False, True]
    assert len({result["cluster_id"] for result in results}) == 1 and {result["token"] for result in results} == {""}
    assert has_token(database, (tmp_path / "token").read_text())


def test_coordinators_that_start_at_once_migrate_once(database, short_tmp, spawn):
    coordinators = [spawn(BIN / "keymill-coordinator", "--listen", f"ipc://{short_tmp}/c{number}", "--worker-listen",
                          f"ipc://{short_tmp}/w{number}", env={"KEYMILL_DATABASE_URL": database.url})
                    for number in range(4)]
    for coordinator in coordinators:
        coordinator.wait_ready(lambda: "run 'kmsctl init'" in coordinator.log())
        assert "already" not in coordinator.log()
    assert database.psql("SELECT count(*) = max(version) FROM schema_migrations") == "t"
    assert database.psql("SELECT count(*) + 1 = max(version) FROM schema_additions") == "t"


def test_a_killed_init_is_finished_by_the_next_with_the_files_it_was_given(database, tmp_path, spawn):
    root_key, token_file = tmp_path / "root.key", tmp_path / "token"
    files = ["--root-key", root_key, "--token-file", token_file]
    token_file.write_text("short")
    assert b"does not hold a token" in database.init(*files, status=1).stderr
    token = "a-token-that-the-operator-brought-along"
    token_file.write_bytes(f"\ufeff{token}\r\n".encode())

    # The lock stops init in the middle of its transaction.
    holder = spawn("psql", database.url, "-c", "BEGIN; LOCK tokens; SELECT pg_sleep(120)")
    wait_until(lambda: database.psql("SELECT count(*) FROM pg_locks WHERE relation = 'tokens'::regclass") == "1")
    init = spawn(BIN / "kmsctl", "init", *files, env=database.env)
    wait_until(lambda: database.psql("SELECT count(*) FROM pg_locks WHERE relation = 'tokens'::regclass") == "2")
    init.kill()
    init.wait()
    holder.send_signal(signal.SIGINT)
    assert database.psql("SELECT count(*) FROM cluster") == "0"

    made = root_key.read_bytes()
    root_key.chmod(0o400)
    assert database.init(*files).stdout == b""
    assert has_token(database, token) and root_key.read_bytes() == made


@pytest.mark.parametrize("url", [
    "postgresql://keymill:hunter2-secret@127.0.0.1:{port}/postgres",
    "postgresql://keymill:x@hunter2-secret@127.0.0.1:{port}/postgres",
    "postgresql://keymill:hunter2/secret@127.0.0.1:{port}/postgres",
    "postgresql://keymill:hunter2%zz-secret@127.0.0.1:{port}/postgres",
    "host=127.0.0.1 port={port} password=hunter2 secret",
    "keymill:hunter2-secret@127.0.0.1:{port}",
])
def test_no_error_repeats_the_password(cluster, tmp_path, url):
    url = url.format(port=cluster.psql("SHOW port"))
    message = cluster.kmsctl_fails("init", "--root-key", tmp_path / "root.key", KEYMILL_DATABASE_URL=url)
    assert "database" in message and "hunter2" not in message and "secret" not in message
    assert not (tmp_path / "root.key").exists()


def test_the_root_key_replaces_a_lost_admin_token(make_cluster, tmp_path):
    cluster = make_cluster()
    lost, user = cluster.grpc(), cluster.grpc(cluster.new_token(["key.list"]))
    command = ["admin-token", "--root-key", cluster.dir / "root.key"]
    cluster.grpc(cluster.kmsctl(*command).decode().strip()).CreateKey(key="made-by-the-new-admin")
    (tmp_path / "taken").write_text("")
    cluster.kmsctl_fails(*command, "--revoke-others", "--token-file", tmp_path / "taken")
    assert len(lost.ListTokens().tokens) == 3

    cluster.kmsctl(*command, "--revoke-others", "--token-file", tmp_path / "token")
    admin = cluster.grpc((tmp_path / "token").read_text().strip())
    admin.CreateKey(key="its-reply-follows-the-revocation")
    with refused("UNAUTHENTICATED"):
        lost.ListKeys()
    assert len(user.ListKeys().keys) == len(admin.ListTokens().tokens) == 2
    assert [record.principal[:9] for record in admin.ListAudit(operation="token.revoke").records] == ["(offline)"] * 2


def test_init_waits_for_a_database_that_comes_up_late(make_cluster, spawn):
    cluster = make_cluster(workers=0)
    cluster.down()
    init = spawn(BIN / "kmsctl", "init", "--root-key", cluster.dir / "root.key",
                 env={**cluster.env, "KEYMILL_DATABASE_WAIT": "5m"})
    init.wait_ready(lambda: "Waiting, because the database is out of reach" in init.log())
    cluster.up()
    assert init.wait(120) == 0
    assert init.log().count("Waiting") == 1 and "is set up already" in init.log()


@pytest.mark.parametrize("options,waits", [([], 0), (["--database-wait", "1500ms"], 1)])
def test_init_gives_up_on_a_database_that_stays_down(tmp_path, options, waits):
    env = {**clean_env(), "KEYMILL_DATABASE_URL": f"postgresql://keymill:hunter2@127.0.0.1:{free_port()}/keymill"}
    said = run(BIN / "kmsctl", "init", "--root-key", tmp_path / "root.key", *options, env=env, status=1).stderr.decode()
    assert said.count("Waiting") == waits and "kmsctl: the database is out of reach" in said and "hunter2" not in said


@pytest.mark.parametrize("mistake,words", [("%zz", "URL is not valid"), ("?sslmode=sometimes", "sslmode"),
                                           ("_missing", "does not exist")])
def test_init_does_not_wait_for_what_time_cannot_cure(database, tmp_path, mistake, words):
    database.env["KEYMILL_DATABASE_URL"] += mistake
    said = database.init("--root-key", tmp_path / "root.key", "--database-wait", "1h", status=1).stderr.decode()
    assert words in said and "Waiting" not in said
