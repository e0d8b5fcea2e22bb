"""Faults across hosts, under load that checks afterwards all that was acknowledged. Hosts are network namespaces."""

import json
import random
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import BIN, unique, wait_until
from harness.hosts import Network
from harness.fault_load import SEED
from harness.site import CLIENT_PORT, DATABASE_PORT, WORKER_PORT, Database, Node, Site, postgres_program

PARTS = {"worker": ["worker"], "coordinator": ["coordinator"], "node": ["worker", "coordinator"]}
SERVED = f"{{ {CLIENT_PORT}, {WORKER_PORT} }}"
# What a host drops, coming in and going out, to cut off one part of its node.
CUTS = {
    "worker": ([], [f"tcp dport {WORKER_PORT}"]),
    "coordinator": ([f"tcp dport {SERVED}"], [f"tcp sport {SERVED}", f"tcp dport {DATABASE_PORT}"]),
    "node": (['iifname "eth0"'], ['oifname "eth0"']),
}


class Sites:
    """Tests share a site for as long as they pass, so that one failure does not cause the next."""

    def __init__(self) -> None:
        self.network: Network | None = None
        self.site: Site | None = None

    def get(self) -> Site:
        if not self.site:
            self.discard()
            self.network = Network(Path(tempfile.mkdtemp(prefix="keymill-")))
            self.network.folder.chmod(0o755)
            self.network.open()
            self.site = Site(self.network)
        return self.site

    def discard(self) -> None:
        if self.network:
            self.network.close()
            shutil.rmtree(self.network.folder)
        self.network = self.site = None


@pytest.fixture(scope="module")
def sites():
    kept = Sites()
    yield kept
    kept.discard()


@pytest.fixture
def site(sites, request):
    failures = request.session.testsfailed
    yield sites.get()
    if request.session.testsfailed > failures:
        for process in sites.network.processes:
            if "keymill-" in process.log_path.name:
                print(f"---- {process.log_path.name}\n{process.log()[-2500:]}")
        sites.discard()


@pytest.fixture
def victim(site, request) -> Node:
    return random.Random(f"{SEED} {request.node.name}").choice(site.nodes)


def other_than(site: Site, node: Node) -> Node:
    return next(each for each in site.nodes if each is not node)


def calls_by_node(site: Site, kind: str) -> dict[str, int]:
    return {each["node"]: each["calls"] for each in site.status()[kind]}


def replace_coordinator(site: Site, node: Node, *options: object, **settings: str) -> None:
    assert node.processes["coordinator"].stop(timeout=60) == 0
    node.start_coordinator(*options, **settings)
    site.await_whole()


def test_calls_spread_over_coordinators_which_prefer_their_own_workers(site):
    load = site.load()
    load.finish()
    wait_until(lambda: min(calls_by_node(site, "coordinators").values()) >= 40, "both coordinators to show calls")

    near, far = site.nodes
    key = unique()
    site.kmsctl("key", "create", key, **near.alone)

    def workers_calls() -> dict[str, int]:
        return {each["node"]: each["calls"] for each in site.status(**near.alone)["workers"]}
    before = workers_calls()
    for _ in range(20):
        site.kmsctl("encrypt", key, stdin=b"near", **near.alone)
    after = workers_calls()
    assert after[near.host.name] - before[near.host.name] >= 20


@pytest.mark.parametrize("part", PARTS)
def test_no_call_fails_when_a_part_is_killed(site, victim, part):
    load = site.load()
    for name in PARTS[part]:
        victim.processes[name].kill()
        victim.processes[name].wait()
    load.advance()
    for name in PARTS[part]:
        victim.start(name)
    site.await_whole()
    load.advance()
    load.finish()


@pytest.mark.parametrize("part", PARTS)
def test_no_call_fails_when_a_part_is_frozen(site, victim, part):
    load = site.load()
    for name in PARTS[part]:
        victim.processes[name].send_signal(signal.SIGSTOP)
    load.advance()
    for name in PARTS[part]:
        victim.processes[name].send_signal(signal.SIGCONT)
    site.await_whole()
    load.advance()
    load.finish()


@pytest.mark.parametrize("part", PARTS)
def test_no_call_fails_when_a_part_is_cut_off(site, victim, part):
    load = site.load()
    victim.host.drop(*CUTS[part])
    load.advance()
    survivor = other_than(site, victim)
    wait_until(lambda: len(site.status(**survivor.alone)["workers" if part == "worker" else "coordinators"]) == 1,
               "the cut to show in the status")
    victim.host.heal()
    site.await_whole()
    load.advance()
    load.finish()


def test_a_change_whose_reply_is_lost_is_not_applied_twice(site):
    key, database = unique(), site.database
    site.kmsctl("key", "create", key)
    # A lock holds the rotation back until its coordinator has been found, and cut off from the client.
    database.host.start(postgres_program("psql"), "--host", database.host.address, "-Xc",
                        "BEGIN; LOCK TABLE audit_records IN EXCLUSIVE MODE; SELECT pg_sleep(120)", user="postgres")
    holder = wait_until(lambda: database.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    rotation = site.app.start(BIN / "kmsctl", "key", "rotate", key, env=site.env)
    waiting = wait_until(lambda: database.sql("SELECT client_addr FROM pg_stat_activity WHERE wait_event = 'relation'"))
    chosen = next(node for node in site.nodes if node.host.address in waiting.split())
    chosen.host.drop([], [f"tcp sport {CLIENT_PORT}"])
    database.sql(f"SELECT pg_terminate_backend({holder})")
    assert rotation.wait(60) == 0, rotation.log()
    chosen.host.heal()
    assert json.loads(site.kmsctl("key", "describe", key, "--json").stdout)["key"]["latest_version"] == 2


def test_no_call_fails_while_every_process_is_replaced_in_turn(site):
    load = site.load()
    turns = [(node, part) for node in site.nodes for part in PARTS["node"]]
    random.Random(SEED).shuffle(turns)
    for node, part in turns:
        assert node.processes[part].stop(timeout=60) == 0
        node.start(part)
        site.await_whole()
        load.advance()
    load.finish()


def test_a_drained_node_gets_no_work_and_no_call_fails(site, victim):
    load = site.load()
    site.kmsctl("cluster", "drain", "--node", victim.host.name)

    def gets_work() -> bool:
        before = calls_by_node(site, "workers")[victim.host.name]
        load.advance(rounds=100)
        return calls_by_node(site, "workers")[victim.host.name] > before
    wait_until(lambda: not gets_work(), "the node's worker to be idle")
    site.kmsctl("cluster", "drain", "--node", victim.host.name, "--undo")
    wait_until(gets_work, "the node's worker to work again")
    site.await_whole()
    load.finish()


def test_a_coordinator_without_its_database_stops_when_its_staleness_runs_out(site, victim):
    replace_coordinator(site, victim, "--max-staleness", "5s")
    key = unique()
    site.kmsctl("key", "create", key, **victim.alone)
    ciphertext = site.kmsctl("encrypt", key, stdin=b"cached", **victim.alone).stdout
    load = site.load()
    victim.host.drop([], [f"tcp dport {DATABASE_PORT}"])
    assert site.kmsctl("decrypt", key, stdin=ciphertext, **victim.alone).stdout == b"cached"

    def refusal() -> bytes:
        return site.kmsctl("decrypt", key, stdin=ciphertext, status=None, **victim.alone).stderr
    assert b"database" in wait_until(refusal, "the coordinator to stop serving")
    load.advance()
    victim.host.heal()
    wait_until(lambda: not refusal(), "the coordinator to serve again")
    load.finish()
    replace_coordinator(site, victim)


def test_coordinators_work_behind_pgbouncer_in_transaction_mode(site):
    folder = site.network.folder
    (folder / "users.txt").write_text('"postgres" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={site.database.host.address}\n[pgbouncer]\nlisten_addr = {site.app.address}\n"
        f"listen_port = 6432\nunix_socket_dir =\nauth_type = trust\nauth_file = {folder}/users.txt\n"
        "pool_mode = transaction\ndefault_pool_size = 3\n")
    pooler = site.app.start("pgbouncer", folder / "pgbouncer.ini", user="postgres")
    pooler.wait_ready(lambda: "process up" in pooler.log())
    pooled = f"postgresql://postgres@{site.app.address}:6432/postgres"
    for node in site.nodes:
        replace_coordinator(site, node, database_url=pooled)
    load = site.load()
    load.advance(changes=30)
    load.finish()
    assert site.app.address in site.database.sql("SELECT client_addr FROM pg_stat_activity WHERE query <> ''").split()
    site.kmsctl("audit", "verify")

    # A search changes the planner's settings, which must not stay with a pooled connection.
    key = unique()
    site.kmsctl("key", "create", key)
    site.kmsctl("key", "update", key, "--set-attribute", f"x-mark={key}")
    site.kmsctl("key", "reindex", "--root-key", site.root_key, KEYMILL_DATABASE_URL=pooled)
    assert site.kmsctl("key", "search", "--attribute", f"x-mark={key}").stdout.decode().split() == [key]
    assert site.app.run("psql", "-XAt", pooled, "-c", "SHOW enable_seqscan").stdout == b"on\n"
    for node in site.nodes:
        replace_coordinator(site, node)


def test_workers_and_clients_follow_the_name_to_a_new_coordinator(site):
    load = site.load()
    newcomer = Node(site, site.network.add_host("node3"))
    newcomer.start_coordinator()
    site.nodes.append(newcomer)
    site.publish(site.nodes)
    site.await_whole()
    wait_until(lambda: calls_by_node(site, "coordinators").get("node3", 0) > 100, "the client to find node3")

    # With the first two gone, only a client and workers that followed the name can go on.
    old = site.nodes[:2]
    site.publish([newcomer])
    for node in old:
        assert node.processes["coordinator"].stop(timeout=60) == 0
    load.advance()
    for node in old:
        node.start_coordinator()
    site.publish(site.nodes)
    site.await_whole()
    load.finish()
    site.nodes.remove(newcomer)
    site.publish(site.nodes)
    newcomer.processes["coordinator"].stop(timeout=60)
    site.await_whole()


def test_nothing_acknowledged_is_lost_when_a_synchronous_standby_is_promoted(site):
    def warns() -> bool:
        return any("synchronous standby" in warning for warning in site.status()["warnings"])
    assert warns()
    primary, standby = site.database, Database(site.standby_host, primary=site.database)
    # Keymill must wait for the standby whatever the server's default is.
    primary.sql("ALTER SYSTEM SET synchronous_commit = off")
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.sql("SELECT pg_reload_conf()")
    wait_until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync", "the standby to be in step")
    wait_until(lambda: not warns(), "the warning to go")

    load = site.load()
    # The standby is cut off first, so that a change acknowledged without it would be missed afterwards.
    standby.host.drop([f"ip saddr {primary.host.address}"], [])
    wait_until(lambda: primary.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") != "0",
               "a commit to wait for the standby")
    load.advance(changes=0)
    primary.host.drop(['iifname "eth0"'], ['oifname "eth0"'])
    primary.process.send_signal(signal.SIGQUIT)
    load.advance(changes=0)
    assert standby.sql("SELECT pg_promote()") == "t"
    site.database = standby
    load.advance()
    site.await_whole()
    load.finish(changes_may_fail=True)
    site.kmsctl("audit", "verify")
