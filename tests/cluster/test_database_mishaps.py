"""Everyday trouble with the database neither stops a coordinator nor fills the server."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import grpc
import pytest

from harness import unique, wait_until
from harness.attributes import attribute
from harness.kmip import Endpoint, Kmip
from harness.rpc import pb, refused

BACKENDS = "FROM pg_stat_activity WHERE application_name = 'keymill'"


class AppRole:
    """An ordinary database role for the coordinator, with its URL in a file."""

    def __init__(self, cluster, *options: str, limit: int = -1) -> None:
        self.cluster, self.file = cluster, cluster.scratch / "database.url"
        cluster.psql(f"CREATE ROLE app LOGIN CONNECTION LIMIT {limit}; GRANT ALL ON ALL TABLES IN SCHEMA public TO app")
        self.set_password("first-password")
        for name in cluster.names():
            if name.startswith("coordinator"):
                cluster.kill(name, signal.SIGTERM)
        cluster.up(*(f"--coordinator-arg={option}" for option in (f"--database-url-file={self.file}", *options)))

    def set_password(self, password: str) -> None:
        url = urlsplit(self.cluster.env["KEYMILL_DATABASE_URL"])
        self.cluster.psql(f"ALTER ROLE app PASSWORD '{password}'")
        self.file.write_text(f"postgresql://app:{password}@127.0.0.1:{url.port}{url.path}\r\n")


def use_everything_uncached(cluster, coordinator: int) -> bytes:
    address = cluster.front("grpc", coordinator)
    token = cluster.grpc(address=address).CreateToken(policies=["admin"], principal=unique("user")).secret
    api = cluster.grpc(token, address=address)
    key = api.CreateKey(key=unique()).key.name
    ciphertext = api.Encrypt(key=key, plaintext=b"shared").ciphertext
    api.RotateKey(key=key)
    api.ListKeys()
    return api.Decrypt(key=key, ciphertext=ciphertext).plaintext


@pytest.mark.parametrize("limit, coordinators", [(1, 1), (4, 2)])
def test_the_connections_that_can_be_had_are_shared(make_cluster, limit, coordinators):
    cluster = make_cluster(coordinators=coordinators)
    AppRole(cluster, limit=limit)
    with ThreadPoolExecutor(12) as pool:
        results = pool.map(lambda number: use_everything_uncached(cluster, 1 + number % coordinators), range(24))
        assert set(results) == {b"shared"}


def test_the_pool_keeps_to_its_size_and_closes_what_it_does_not_need(make_cluster):
    cluster = make_cluster()
    AppRole(cluster, "--database-connections=3")
    seen = set()
    with ThreadPoolExecutor(12) as pool:
        work = [pool.submit(use_everything_uncached, cluster, 1) for _ in range(24)]
        while not all(each.done() for each in work):
            seen.add(int(cluster.psql(f"SELECT count(*) {BACKENDS}")))
    assert {each.result() for each in work} == {b"shared"} and max(seen) == 3
    wait_until(lambda: int(cluster.psql(f"SELECT count(*) {BACKENDS}")) < 3, "an idle connection to be closed")


def test_a_rotated_password_is_read_from_its_file(make_cluster):
    cluster = make_cluster()
    role, api = AppRole(cluster), cluster.grpc()
    role.set_password("second-password")
    cluster.psql(f"SELECT pg_terminate_backend(pid, 10000) {BACKENDS}")
    assert api.Encrypt(key=api.CreateKey(key=unique()).key.name).key_version == 1

    role.file.write_text("half a URL with third-password")
    cluster.psql(f"ALTER ROLE app PASSWORD 'third-password'; SELECT pg_terminate_backend(pid, 10000) {BACKENDS}")
    with refused("UNAVAILABLE", "password authentication failed"):
        api.ListKeys()
    wait_until(lambda: cluster.metrics()["keymill_database_up"] == 0, "the coordinator to miss the database")
    role.set_password("third-password")
    wait_until(lambda: cluster.metrics()["keymill_database_up"] == 1, "the new password to be used")
    assert len(api.ListKeys().keys) == 1
    cluster.kill("coordinator-1", signal.SIGTERM)
    assert "-password" not in cluster.log("coordinator-1")


def failure_of(call, **fields) -> str:
    try:
        call(**fields)
    except grpc.RpcError as error:
        assert error.code().name == "UNAVAILABLE", error.details()
        return error.details()
    return ""


def test_a_lost_standby_costs_the_server_no_more_backends_with_each_retry(make_cluster):
    cluster = make_cluster("--coordinator-arg=--deletion-wait=3s")
    api, cached, uncached = cluster.grpc(), cluster.new_key(), [cluster.new_key() for _ in range(4)]
    ciphertext = api.Encrypt(key=cached, plaintext=b"kept").ciphertext
    doomed = cluster.new_key("hmac", "--deletion-allowed")
    # A claim keeps housekeeping off the key until the standby is gone.
    api.DeleteKey(key=doomed)
    cluster.psql(f"UPDATE keys SET claimed_until = 9000000000 WHERE name = '{doomed}'")
    cluster.configure_postgres("synchronous_standby_names", "absent")
    release = f"SET synchronous_commit = local; UPDATE keys SET claimed_until = 0 WHERE name = '{doomed}'"
    cluster.psql(release)
    wait_until(lambda: "may or may not" in cluster.log("coordinator-1"), "housekeeping to give up on a commit")

    for key in uncached:
        assert "synchronous standby" in failure_of(api.Encrypt, key=key)
        assert "synchronous standby" in failure_of(api.RotateKey, key=key)
    assert api.Decrypt(key=cached, ciphertext=ciphertext).plaintext == b"kept"
    assert cluster.psql(f"SELECT count(*) {BACKENDS} AND (wait_event = 'SyncRep' OR wait_event_type = 'Lock')"
                        " AND query_start < now() - interval '4.9 s'") == "1"

    cluster.psql("ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()")
    wait_until(lambda: not failure_of(api.RotateKey, key=cached), "changes to resume")
    wait_until(lambda: cluster.psql(f"SELECT state FROM keys WHERE name = '{doomed}'") == "destroyed", "destruction")


def test_a_statement_that_waits_for_a_lock_does_not_outlive_its_caller(make_cluster, spawn):
    cluster = make_cluster()
    holder = spawn("psql", "-Xc", "BEGIN; LOCK TABLE namespaces; SELECT pg_sleep(120)",
                   cluster.env["KEYMILL_DATABASE_URL"])
    holder.wait_ready(lambda: cluster.psql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1")
    with refused("UNAVAILABLE", "held up"):
        cluster.grpc().ListNamespaces()
    assert cluster.psql(f"SELECT count(*) {BACKENDS} AND wait_event_type = 'Lock'") == "0"


def test_pruning_goes_on_under_a_publication_of_all_tables(make_cluster):
    cluster = make_cluster()
    cluster.psql("SET client_min_messages = error; CREATE PUBLICATION everything FOR ALL TABLES;"
                 "INSERT INTO changes SELECT generate_series(2, 50), 'revision', '', ''")
    cluster.kill("coordinator-1")
    cluster.up()
    wait_until(lambda: cluster.psql("SELECT count(*) FROM changes WHERE revision <= 50") == "1", "pruning")
    assert use_everything_uncached(cluster, 1) == b"shared"


def test_tokens_and_objects_go_by_the_databases_clock_and_a_difference_gets_a_warning(make_cluster):
    cluster = make_cluster("--kmip")
    key, token = cluster.new_key(), cluster.new_token(["encrypt"], ttl_seconds=3600)
    assert cluster.grpc(token).Encrypt(key=key).key_version == 1
    assert not any("clock" in warning for warning in cluster.status()["warnings"])
    cluster.advance_database_clock("24 hours")

    wait_until(lambda: any("s behind the database's" in text for text in cluster.status()["warnings"]), "a warning")
    with refused("UNAUTHENTICATED", "expired"):
        cluster.grpc(token).Encrypt(key=key)
    assert cluster.grpc(cluster.new_token(["encrypt"], ttl_seconds=3600)).Encrypt(key=key).key_version == 1
    wait_until(lambda: "the clocks disagree" in cluster.log("coordinator-1"), "the warning to be logged")
    assert round(cluster.metrics()["keymill_clock_skew_seconds"] / 3600) == -24

    with Kmip(Endpoint.of(cluster)) as client:
        half_a_day_ahead = int(time.time()) + 12 * 3600
        old = client.create(active=True, ProcessStartDate=half_a_day_ahead)
        assert client.call("Check", UniqueIdentifier=old, CryptographicUsageMask="Decrypt")["UniqueIdentifier"] == old
        new = client.call("ReKey", UniqueIdentifier=old, Offset=3600)["UniqueIdentifier"]
        assert client.state(new) == "PreActive"


def test_a_server_that_turned_read_only_still_serves_reads(make_cluster):
    cluster = make_cluster("--coordinator-arg=--max-staleness=2s")
    api, key = cluster.grpc(), cluster.new_key("ed25519")
    cluster.psql("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()")
    wait_until(lambda: "read-only" in failure_of(api.UpdateKey, key=key), "changes to be refused")
    silent = "SELECT extract(epoch FROM now()) - max(seen_us) / 1e6 > 3 FROM applied_revisions"
    wait_until(lambda: cluster.psql(silent) == "t", "more than --max-staleness to pass")
    assert api.Sign(key=key).key_version == 1 and api.DescribeKey(key=key).key.name == key


def test_a_connection_that_was_busy_during_a_switchover_is_not_used_again(make_cluster, spawn):
    """Emulated: the open sessions turn read-only, as on the old primary, and new ones take writes."""
    cluster = make_cluster()
    api, key = cluster.grpc(), cluster.new_key()
    holder = spawn("psql", "-Xc", "BEGIN; LOCK TABLE roles; SELECT pg_sleep(120)", cluster.env["KEYMILL_DATABASE_URL"])
    holder.wait_ready(lambda: cluster.psql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1")
    busy = api.stub.ListRoles.future(pb.ListRolesRequest(), metadata=api.metadata, timeout=60)
    wait_until(lambda: busy.done() or cluster.psql(f"SELECT count(*) > 1 AND bool_or(wait_event_type = 'Lock') "
                                                   f"{BACKENDS}") == "t", "a busy connection and an idle one")

    # A session that is still starting may get the role's new setting. It then takes writes, and rightly stays open.
    old = cluster.psql(f"SELECT string_agg(pid::text, ',') {BACKENDS} AND query <> ''")
    cluster.psql("ALTER ROLE CURRENT_USER SET default_transaction_read_only = off;"
                 "ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()")
    old_and_free = f"{BACKENDS} AND pid IN ({old}) AND wait_event_type IS DISTINCT FROM 'Lock'"
    wait_until(lambda: cluster.psql(f"SELECT count(*) {old_and_free}") == "0", "the idle connections to be replaced")
    assert "held up" in busy.exception().details()
    assert api.RotateKey(key=key).key.primary_version == 2


def test_calls_that_wait_for_a_worker_do_not_keep_anyone_from_revoking_a_token(make_cluster):
    cluster = make_cluster("--coordinator-arg=--worker-timeout=5m", "--coordinator-arg=--database-connections=2")
    makers = [cluster.grpc(cluster.new_token(["key.create"], principal=f"maker-{number}")) for number in range(20)]
    admin = cluster.grpc()
    leaked = admin.CreateToken(policies=["admin"])
    # A frozen worker stands for one that is busy with RSA-4096 keys.
    with cluster.frozen("worker-1"):
        waiting = [api.stub.CreateKey.future(pb.CreateKeyRequest(key=unique()), metadata=api.metadata, timeout=120)
                   for api in [admin, *makers] for _ in range(3)]
        wait_until(lambda: (worker := admin.GetClusterStatus().workers[0]).queued + worker.in_flight >= 32,
                   "every thread for such calls to be taken")
        admin.RevokeToken(accessor=leaked.token.accessor)
        assert not admin.ListKeys().keys and not any(call.done() for call in waiting)
    assert len({call.result().key.name for call in waiting}) == 63


def test_a_call_that_waited_for_its_turn_goes_by_its_tokens_present_rules_and_expiry(make_cluster):
    cluster = make_cluster("--coordinator-arg=--worker-timeout=5m")
    admin = cluster.grpc()
    denied, expired = (cluster.grpc(cluster.new_token(["key.*"])) for _ in range(2))
    wanted = [attribute("ObjectType", enumeration=7)]

    def start(api, method: str, **fields):
        request = getattr(pb, f"{method}Request")(key=unique(), **fields)
        return getattr(api.stub, method).future(request, metadata=api.metadata, timeout=120)

    def has_expired() -> bool:
        described = expired.stub.DescribeSelf.future(pb.DescribeSelfRequest(), metadata=expired.metadata, timeout=60)
        return described.code() == grpc.StatusCode.UNAUTHENTICATED

    with cluster.frozen("worker-1"):
        running = [start(api, "CreateKey") for api in (denied, expired) for _ in range(2)]
        wait_until(lambda: (seen := admin.GetClusterStatus().workers[0]).queued + seen.in_flight == 4, "four to run")
        storing, creating = start(denied, "CreateObject", attributes=wanted, material=b"a"), start(expired, "CreateKey")
        wait_until(lambda: cluster.metrics()["keymill_calls_in_flight"] == 6, "two more calls to wait")

        admin.PutPolicy(policy=pb.Policy(name=denied.DescribeSelf().token.policies[0],
                                         rules=[pb.Rule(operations=["key.*"], keys=["*"])],
                                         deny=[pb.Rule(operations=["key.import"])]))
        expired.RenewSelf(ttl_seconds=1)
        wait_until(has_expired, "the token to expire")
    assert all(call.result().key.name for call in running)
    assert storing.code() == grpc.StatusCode.PERMISSION_DENIED and "also needs the grant" in storing.details()
    assert creating.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_key_is_not_made_for_a_caller_that_has_gone(make_cluster):
    cluster = make_cluster("--coordinator-arg=--worker-timeout=5m")
    makers = [cluster.grpc(cluster.new_token(["key.create"], principal=f"maker-{number}")) for number in range(8)]
    admin = cluster.grpc()
    with cluster.frozen("worker-1"):
        calls = [api.stub.CreateKey.future(pb.CreateKeyRequest(key=unique()), metadata=api.metadata, timeout=120)
                 for api in makers]
        wait_until(lambda: (seen := admin.GetClusterStatus().workers[0]).queued + seen.in_flight == 8, "all to wait")
        for call in calls:
            call.cancel()
        wait_until(lambda: admin.GetClusterStatus().workers[0].queued == 0, "the queued keys to be dropped")
        begun = admin.GetClusterStatus().workers[0].in_flight
    wait_until(lambda: cluster.metrics()["keymill_calls_in_flight"] == 0, "the calls to end")
    assert len(admin.ListKeys().keys) == begun < 8


def test_lookups_that_queue_for_a_stopped_database_all_fail_as_unavailable(make_cluster):
    cluster = make_cluster()
    api = cluster.grpc()
    api.Hash(input=b"caches the token")
    cluster.kill("postgres", signal.SIGINT)
    results = api.Batch(calls=[pb.Call(encrypt=pb.EncryptRequest(key=unique())) for _ in range(200)]).results
    assert [result.code for result in results] == [pb.CODE_UNAVAILABLE] * 200


def test_a_coordinator_stops_when_its_database_holds_another_cluster(make_cluster):
    cluster = make_cluster()
    cluster.psql(f"BEGIN; UPDATE cluster SET id = '\\x{'ab' * 16}';"
                 " WITH moved AS (UPDATE head SET revision = revision + 1, checked_revision = revision + 1 RETURNING *)"
                 " INSERT INTO changes SELECT revision, 'cluster', '', '' FROM moved; COMMIT")
    wait_until(lambda: f"now holds the cluster {'ab' * 16}" in cluster.log("coordinator-1"), "the coordinator's error")
    with refused("UNAVAILABLE"):
        wait_until(lambda: not cluster.grpc().Hash(), "the coordinator to stop")


def test_the_drain_of_a_worker_is_marked_for_pruning_only_once_the_worker_has_gone(make_cluster):
    cluster = make_cluster(workers=2)
    leaving = cluster.pid("worker-1")
    workers = {worker["pid"]: worker["id"] for worker in cluster.status()["workers"]}
    for worker_id in workers.values():
        cluster.grpc().Drain(worker_id=worker_id)
    cluster.kill("worker-1")
    cluster.kill("coordinator-1", signal.SIGTERM)
    cluster.up()
    marked = "SELECT worker_id FROM drains WHERE absent_since > 0"
    wait_until(lambda: cluster.psql(marked).split() == [workers[leaving]], "housekeeping to miss the worker")
