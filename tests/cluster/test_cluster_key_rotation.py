"""kmsctl cluster-keys rotate. The tests share one cluster, and each leaves it working."""

import base64
import concurrent.futures
import contextlib
import hashlib
import hmac
import json
import os
import signal
import subprocess
import threading

import pytest
from cryptography.hazmat.primitives import keywrap, serialization

from harness import BIN, run, unique, wait_until
from harness.attributes import name_attribute, new_aes
from harness.certificates import Authority
from harness.cluster_keys import forge_admin_token, link, literal, mac, open_gcm, select_bytes, stolen_keys
from harness.fault_load import FaultLoad
from harness.keys import OAEP, import_key
from harness.nng import RawClient
from harness.recovery import empty_database, root_key_id, wrapping_keys
from harness.rpc import pb, refused
from harness.transit import Transit


@pytest.fixture(scope="module")
def site(make_module_cluster):
    cluster = make_module_cluster("--coordinator-arg=--worker-timeout=5m", coordinators=2)
    cluster.root = ["--root-key", cluster.dir / "root.key"]
    return cluster


def rotate(site, **options) -> dict:
    return site.kmsctl_json("cluster-keys", "rotate", *site.root, "--yes", **options)


def start_rotation(site, spawn):
    return spawn(BIN / "kmsctl", "cluster-keys", "rotate", *site.root, "--yes", env=site.env)


def generation(site) -> int:
    return int(site.psql("SELECT count(*) + 1 FROM retired_cluster_keys"))


def clients(site, token: str | None = None) -> list:
    return [site.grpc(token, address=site.front("grpc", number)) for number in (1, 2)]


def audit_fault(site) -> str:
    return site.grpc().VerifyAudit().fault


@contextlib.contextmanager
def table_held(site, table: str):
    """A rotation that reaches the table waits there, in the middle of its transaction."""
    with subprocess.Popen(["psql", "-XAtq", site.env["KEYMILL_DATABASE_URL"]], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as holder:
        print(f"BEGIN; LOCK TABLE {table} IN ROW SHARE MODE; SELECT 'held';", file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "held\n"
        yield


def await_rotation_at(site, table: str) -> None:
    sql = f"SELECT 1 FROM pg_locks WHERE NOT granted AND mode = 'ExclusiveLock' AND relation = '{table}'::regclass"
    wait_until(lambda: site.psql(sql), f"the rotation to reach {table}")


@contextlib.contextmanager
def put_back_afterwards(site, table: str):
    site.psql(f"CREATE TABLE saved AS TABLE {table}")
    try:
        yield
    finally:
        site.psql(f"BEGIN; DELETE FROM {table}; INSERT INTO {table} TABLE saved; COMMIT; DROP TABLE saved")


def delete_token_row(site, token: str) -> None:
    site.psql(f"DELETE FROM tokens WHERE hash = {literal(hashlib.sha256(token.encode()).digest())}")


def announce_cluster_change(site) -> None:
    site.psql("WITH moved AS (UPDATE head SET revision = revision + 1, checked_revision = revision + 1 RETURNING *)"
              " INSERT INTO changes SELECT revision, 'cluster', '', '' FROM moved")


def test_it_asks_first_and_needs_the_root_key(site, tmp_path):
    assert "--yes" in site.kmsctl_fails("cluster-keys", "rotate", *site.root, status=2)
    stranger = tmp_path / "other.key"
    stranger.write_text(f"keymill-root-key:v1::{os.urandom(32).hex()}\n")
    assert "wrong root key" in site.kmsctl_fails("cluster-keys", "rotate", "--root-key", stranger, "--yes")
    assert generation(site) == 1


def test_all_four_keys_change_and_all_that_is_stored_stays_usable(site):
    api, key, trimmed = site.grpc(), site.new_key(), site.new_key()
    token = site.new_token(["encrypt", "decrypt"])
    sealed = {name: api.Encrypt(key=name, plaintext=b"kept").ciphertext for name in (key, trimmed)}
    site.kmsctl("key", "rotate", trimmed)
    site.kmsctl("key", "update", trimmed, "--min-decryption-version", 2, "--min-encryption-version", 2)
    site.kmsctl("key", "trim", trimmed, "--min-available-version", 2, "--yes")
    site.kmsctl("role", "write", unique("role"), "--policy", "admin", "--service-account", "a/b")
    site.kmsctl("card", "enrol", "ab" * 16, *site.root)
    site.kmsctl("cluster", "revoke-certificate", "cd" * 32, "--yes")
    site.kmsctl("role", "write", "job", "--policy", "admin", "--approle")
    site.kmsctl("role", "secret", "job")
    signer = site.new_key("ed25519")
    request = api.CreateCsr(key=signer, subject="/CN=app").pem
    api.SetCertificateChain(key=signer, certificate_chain_pem=Authority().chain_for(request))
    api.PutIssuer(issuer=pb.Issuer(name="ci", url="https://ci.example.org",
                                   static_keys=api.GetPublicKey(key=signer).pem))
    named = new_aes(api, name_attribute("kept"))
    exported = api.ExportObject(key=named)
    site.grpc().PruneAudit(through_head=f"1:{site.grpc().ListAudit().records[0].mac}")
    tables = site.psql("SELECT table_name FROM information_schema.columns WHERE table_schema = 'public'"
                       " AND column_name = 'mac' AND table_name NOT IN ('audit_records', 'card_removals')").split()
    macs = {table: set(site.psql(f"SELECT mac FROM {table}").split()) for table in tables}
    assert all(macs.values()), "give the new table a row here"
    old, head = stolen_keys(site), site.kmsctl("audit", "verify").decode().strip()

    result = rotate(site)
    assert (result["generation"], result["refused_rows"]) == (2, 0)
    new = stolen_keys(site)
    assert len(old) == 4 and all(new[purpose] != old[purpose] for purpose in old)
    assert not any(macs[table] & set(site.psql(f"SELECT mac FROM {table}").split()) for table in tables)
    site.kmsctl("key", "untrim", trimmed)
    site.kmsctl("key", "update", trimmed, "--min-decryption-version", 1)
    for client in clients(site, token):
        assert all(client.Decrypt(key=name, ciphertext=text).plaintext == b"kept" for name, text in sealed.items())
    assert api.SearchKeys(attributes=[name_attribute("kept")]).keys == [named]
    assert api.ExportObject(key=named).material == exported.material
    site.kmsctl("audit", "verify", "--head", head)
    site.kmsctl("doctor", *site.root)
    [record] = api.ListAudit(operation="cluster-keys.rotate").records
    assert (record.sequence, record.subject) == (result["first_audit_sequence"], "2")

    # The retired keys are stored as docs/formats/database.md says.
    numbers = [int(cell) for cell in site.psql("SELECT generation, retire_time, last_audit_sequence"
                                               " FROM retired_cluster_keys").split("|")]
    [[retired]] = select_bytes(site, "SELECT sealed FROM retired_cluster_keys")
    sealing_key = mac(new["row-mac"], "keymill retired keys v1", new["audit"], *numbers)
    assert open_gcm(sealing_key, retired, b"") == old["row-mac"] + old["audit"]


def test_rows_forged_with_the_old_key_are_refused_even_if_they_were_cached(site):
    old = stolen_keys(site)["row-mac"]
    cached = forge_admin_token(site, old)
    for client in clients(site, cached):
        client.ListKeys()
    # The forger hides the row from the rotation, and from the feed of changes.
    delete_token_row(site, cached)
    rotate(site)
    with put_back_afterwards(site, "tokens"):
        for client in clients(site, cached) + clients(site, forge_admin_token(site, old)):
            with refused("UNAUTHENTICATED"):
                client.ListKeys()


def test_a_row_that_failed_before_is_named_and_stays_refused(site):
    forged = forge_admin_token(site, os.urandom(32))
    digest = hashlib.sha256(forged.encode()).digest()
    before = generation(site)
    message = site.kmsctl_fails("cluster-keys", "rotate", *site.root, "--yes")
    assert "table tokens" in message and digest.hex() in message and "the keys were replaced" in message
    assert generation(site) == before + 1
    with refused("UNAUTHENTICATED"):
        site.grpc(forged).ListKeys()
    delete_token_row(site, forged)


def test_the_old_audit_key_cannot_add_to_the_log_or_rewrite_it(site):
    old = stolen_keys(site)["audit"]
    first_new = rotate(site)["first_audit_sequence"]

    def forge_record(sequence: int) -> None:
        [[previous]] = select_bytes(site, f"SELECT mac FROM audit_records WHERE sequence = {sequence - 1}")
        row = [sequence, 1, "default", "admin", "", "", "key.create", "invented", "ok", ""]
        row.append(mac(old, "keymill audit v1", *row, previous))
        site.psql(f"DELETE FROM audit_records WHERE sequence = {sequence};"
                  f"INSERT INTO audit_records VALUES ({', '.join(map(literal, row))})")

    def cut_after(sequence: int) -> None:
        site.psql(f"DELETE FROM audit_records WHERE sequence > {sequence}; UPDATE head SET audit_sequence = {sequence},"
                  f" audit_mac = (SELECT mac FROM audit_records WHERE sequence = {sequence})")

    assert audit_fault(site) == ""
    with put_back_afterwards(site, "head"), contextlib.ExitStack() as stack:
        site.psql("CREATE TABLE log AS TABLE audit_records; CREATE TABLE retired AS TABLE retired_cluster_keys")
        stack.callback(site.psql, "BEGIN; DELETE FROM audit_records; INSERT INTO audit_records TABLE log;"
                                  "DELETE FROM retired_cluster_keys; INSERT INTO retired_cluster_keys TABLE retired;"
                                  "DROP TABLE log, retired; COMMIT")
        forge_record(first_new - 1)
        assert f"record {first_new} was edited" in audit_fault(site)
        cut_after(first_new - 1)
        assert "the log was cut" in audit_fault(site)
        forge_record(first_new)
        cut_after(first_new)
        assert f"record {first_new} was edited" in audit_fault(site)
        site.psql("UPDATE retired_cluster_keys SET last_audit_sequence = last_audit_sequence + 1"
                  f" WHERE last_audit_sequence = {first_new - 1}")
        assert "retired keys" in audit_fault(site)
        assert "retired keys" in site.kmsctl("doctor", *site.root, status=1).decode()
    assert audit_fault(site) == ""


def test_a_retry_across_two_rotations_is_answered_and_not_applied(site):
    first, second = clients(site)
    key, ids = site.new_key(), [unique("attempt") for _ in range(2)]
    first.RotateKey(key=key, idempotency_id=ids[0])
    issued = first.CreateToken(policies=["admin"], idempotency_id=ids[1])
    rotate(site)
    rotate(site)
    assert second.RotateKey(key=key, idempotency_id=ids[0]).key.latest_version == 2
    assert second.CreateToken(policies=["admin"], idempotency_id=ids[1]) == issued
    assert site.grpc(issued.secret).DescribeKey(key=key).key.latest_version == 2
    with refused("INVALID_ARGUMENT", "another request"):
        second.RotateKey(key=site.new_key(), idempotency_id=ids[0])


def test_a_planted_reply_does_not_get_a_new_token_derived_from_the_old_key(site):
    api, old_key, attempt = site.grpc(), stolen_keys(site)["row-mac"], unique("attempt")
    rotate(site)
    caller, request = hashlib.sha256(site.token.encode()).digest(), pb.CreateTokenRequest(policies=["admin"])
    reply_id = literal(mac(old_key, "keymill reply id v1", caller, attempt))
    # The row is there only from the start of the change until the token is stored.
    site.psql(f"""
        CREATE FUNCTION plant() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO replies VALUES ({reply_id}, '', 0, '', '') ON CONFLICT DO NOTHING; RETURN NULL; END $$;
        CREATE FUNCTION hide() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            DELETE FROM replies WHERE id = {reply_id}; RETURN NULL; END $$;
        CREATE TRIGGER plant AFTER UPDATE OF revision ON head EXECUTE FUNCTION plant();
        CREATE TRIGGER hide AFTER INSERT ON tokens EXECUTE FUNCTION hide();
        CREATE TRIGGER hide AFTER INSERT ON audit_records EXECUTE FUNCTION hide()""")
    try:
        issued = api.CreateToken(policies=request.policies, idempotency_id=attempt)
    finally:
        site.psql("DROP FUNCTION plant, hide CASCADE")
    seed = mac(stolen_keys(site)["row-mac"], "keymill token seed v1", caller, attempt, request.SerializeToString(),
               issued.token.accessor)
    assert issued.secret == "km1_" + base64.urlsafe_b64encode(seed).decode().rstrip("=")


def test_a_planted_table_does_not_keep_the_keys_from_being_replaced(site):
    columns = ", ".join(f"c{number} bytea" for number in range(20))
    site.psql(f"CREATE TABLE planted ({columns}, mac bytea); INSERT INTO planted DEFAULT VALUES")
    try:
        before = generation(site)
        said = site.kmsctl_fails("cluster-keys", "rotate", *site.root, "--yes")
    finally:
        site.psql("DROP TABLE planted")
    assert "a row of the table planted" in said and generation(site) == before + 1


def test_an_import_for_the_old_key_says_to_fetch_it_again(site):
    api, transit = site.grpc(), Transit(site.env["VAULT_ADDR"], site.token)
    old_pem = transit.get("wrapping_key")["public_key"]
    one_time = os.urandom(32)
    wrapped = (serialization.load_pem_public_key(old_pem.encode()).encrypt(one_time, OAEP)
               + keywrap.aes_key_wrap_with_padding(one_time, os.urandom(32)))
    api.ImportKey(key=unique(), type="aes256-gcm96", versions=[{"wrapped_key": wrapped}])
    assert site.psql("SELECT count(*) > 0 FROM wrapped_imports") == "t"
    rotate(site)
    assert site.psql("SELECT count(*) FROM wrapped_imports") == "0"
    with refused("INVALID_ARGUMENT", "fetch the import key again"):
        api.ImportKey(key=unique(), type="aes256-gcm96", versions=[{"wrapped_key": wrapped}])
    assert transit.get("wrapping_key")["public_key"] == api.GetImportKey().pem != old_pem
    import_key(api, "aes256-gcm96", os.urandom(32))


def test_backups_from_before_and_after_restore_whole_and_outlive_the_root_key(site, tmp_path):
    site.kmsctl("backup", "--out", tmp_path / "before", *site.root)
    rotate(site)
    [old_wrapping_key] = wrapping_keys(site)
    site.kmsctl("root-key", "rewrap", *site.root)
    assert len(wrapping_keys(site)) == 1 and old_wrapping_key not in wrapping_keys(site)
    head = site.kmsctl("audit", "verify").decode().strip()
    site.kmsctl("backup", "--out", tmp_path / "after", *site.root)
    for name in "before", "after":
        target = {"KEYMILL_DATABASE_URL": empty_database(site)}
        site.kmsctl("restore", "--in", tmp_path / name, *site.root, **target)
        site.kmsctl("doctor", *site.root, **target)
        assert not site.kmsctl_json("restore", "--in", tmp_path / name, *site.root)["whole_cluster"]
    sequence, head_mac = head.split(":")
    restored = run("psql", "-XAt", target["KEYMILL_DATABASE_URL"], "-c",
                   f"SELECT encode(mac, 'hex'), keys_replaced FROM audit_records, head WHERE sequence = {sequence}")
    assert restored.stdout.decode().strip() == f"{head_mac}|t"
    assert rotate(site, **target)["generation"] == generation(site) + 1
    site.kmsctl("doctor", *site.root, **target)


def test_no_call_fails_on_any_front(site, spawn):
    stop = threading.Event()

    def call_over_grpc(number: int) -> None:
        admin = clients(site)[number]
        key = admin.CreateKey(key=unique()).key.name
        user = site.grpc(admin.CreateToken(policies=["admin"]).secret, address=site.front("grpc", 2 - number))
        sealed = user.Encrypt(key=key, plaintext=b"x").ciphertext
        admin.RotateKey(key=key)
        assert user.Decrypt(key=key, ciphertext=sealed).plaintext == b"x"
        assert user.VerifyAudit().fault == ""
        user.close()
        admin.close()

    def call_over_http(number: int) -> None:
        transit = Transit(f"http://{site.front('vault', number + 1)}", site.token)
        key = transit.new_key(versions=2)
        assert transit.decrypt(key, transit.encrypt(key, b"x")) == b"x"

    def repeat(call, number: int) -> int:
        rounds = 0
        while not stop.is_set():
            call(number)
            rounds += 1
        return rounds

    load = FaultLoad(lambda *command: spawn(*command, env=site.env))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(repeat, call, number) for call in (call_over_grpc, call_over_http) for number in (0, 1)]
        try:
            for _ in range(2):
                rotate(site)
                load.advance()
        finally:
            stop.set()
        assert all(caller.result() > 0 for caller in callers)
    load.finish()
    site.kmsctl("doctor", *site.root)
    assert "worker refused" not in site.log("coordinator-1") + site.log("coordinator-2")


def test_changes_wait_out_a_rotation_that_takes_long(site, spawn):
    api, key, used, unused = site.grpc(), site.new_key(), site.new_key(), site.new_key()
    sealed = api.Encrypt(key=used, plaintext=b"x").ciphertext
    waits = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND now() - xact_start > interval '6 s'"
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        with table_held(site, "tokens"):
            rotation = start_rotation(site, spawn)
            await_rotation_at(site, "tokens")
            change = pool.submit(api.RotateKey, key=key)
            first_use = pool.submit(api.Encrypt, key=unused, plaintext=b"x")
            assert api.Decrypt(key=used, ciphertext=sealed).plaintext == b"x"
            api.Encrypt(key=used, plaintext=b"x")
            wait_until(lambda: site.psql(waits), "the rotation to outlast a statement's timeout")
        assert change.result().key.latest_version == 2
        assert api.Decrypt(key=unused, ciphertext=first_use.result().ciphertext).plaintext == b"x"
    assert rotation.wait(60) == 0


def test_a_killed_rotation_changes_nothing(site, spawn):
    key, before = site.new_key(), stolen_keys(site)
    with table_held(site, "key_versions"):
        rotation = start_rotation(site, spawn)
        await_rotation_at(site, "key_versions")
        rotation.kill()
    site.kmsctl("key", "rotate", key)
    assert stolen_keys(site) == before
    site.kmsctl("doctor", *site.root)


def test_a_frozen_rotation_is_given_up_before_a_waiting_change_fails(site, spawn):
    key, before = site.new_key(), generation(site)
    with table_held(site, "tokens"):
        rotation = start_rotation(site, spawn)
        await_rotation_at(site, "tokens")
        rotation.send_signal(signal.SIGSTOP)
    try:
        assert site.grpc().RotateKey(key=key).key.latest_version == 2
    finally:
        rotation.send_signal(signal.SIGCONT)
    assert rotation.wait(60) == 1 and generation(site) == before


def test_rows_planted_among_the_retired_keys_do_not_crowd_out_the_real_ones(site):
    key = site.new_key()
    site.psql("INSERT INTO retired_cluster_keys SELECT n, 0, 0, '' FROM generate_series(1001, 2000) n")
    try:
        rotate(site)
        assert [client.RotateKey(key=key).key.latest_version for client in clients(site)] == [2, 3]
        assert audit_fault(site) == ""
    finally:
        site.psql("DELETE FROM retired_cluster_keys WHERE generation > 1000")


def test_servers_that_are_killed_or_frozen_meanwhile_catch_up(site, spawn):
    key, before = site.new_key(), generation(site)
    with site.frozen("coordinator-2"):
        rotate(site)
        with table_held(site, "key_versions"):
            rotation = start_rotation(site, spawn)
            await_rotation_at(site, "key_versions")
            site.kill("coordinator-1")
            site.kill("worker-1")
        wait_until(lambda: generation(site) == before + 2, "the commit")
        rotation.kill()
    site.up()
    assert [client.RotateKey(key=key).key.latest_version for client in clients(site)] == [2, 3]
    site.kmsctl("doctor", *site.root)


def test_a_coordinator_without_the_new_keys_uses_none(site):
    api, old = site.grpc(), stolen_keys(site)["row-mac"]
    token = site.new_token(["*"])
    with site.frozen("worker-1"):
        rotate(site)
        forged = forge_admin_token(site, old)
        for client in api, site.grpc(token), site.grpc(forged):
            with refused("UNAVAILABLE", "keys were replaced"):
                client.PutPolicy(policy=pb.Policy(name="late"))
        assert Transit(site.env["VAULT_ADDR"]).call("GET", "/sys/health").status == 503
        wait_until(lambda: '"unready","cause":"the cluster\'s keys were' in site.log("coordinator-1"), "the cause")
    delete_token_row(site, forged)
    site.up()
    api.PutPolicy(policy=pb.Policy(name="late", rules=[pb.Rule(operations=["random"])]))
    site.kmsctl("doctor", *site.root)


class StandInWorker(RawClient):
    """It claims the root key and a backend that no key uses, and has only the keys that it is given."""

    def __init__(self, site) -> None:
        super().__init__(site.dir / "run" / "coordinator-1.sock")
        self.id = unique("worker")
        hello = link.Hello(protocol=1, id=self.id, backend="pkcs11", group="unused",
                           root_key_ids=[bytes.fromhex(root_key_id(site.dir / "root.key"))])
        self.send(link.ToCoordinator(hello=hello).SerializeToString())
        self.expect("welcome")

    def expect(self, kind: str):
        while not (message := link.ToWorker.FromString(self.receive())).HasField(kind):
            assert not message.HasField("refusal"), message.refusal.message
        return getattr(message, kind)

    def show(self, keys: dict[str, bytes]) -> None:
        ready = link.Ready(row_mac_key=keys["row-mac"], audit_key=keys["audit"])
        self.send(link.ToCoordinator(ready=ready).SerializeToString())


def has_joined(site, worker: StandInWorker) -> bool:
    return worker.id in [each.id for each in site.grpc().GetClusterStatus().workers]


def test_a_worker_must_show_the_new_keys_but_may_be_late(site, spawn):
    old = stolen_keys(site)
    with StandInWorker(site) as silent:
        silent.show(old)
        wait_until(lambda: has_joined(site, silent), "a worker with the keys to join")
        # Making the new keys can take longer than a handshake may, so the late worker connects after that.
        with table_held(site, "tokens"):
            rotation = start_rotation(site, spawn)
            await_rotation_at(site, "tokens")
            late = StandInWorker(site)
        with late:
            late.expect("welcome")
            late.show(old)
            late.show(stolen_keys(site))
            wait_until(lambda: has_joined(site, late), "the late worker to join")
        assert rotation.wait(60) == 0
        with StandInWorker(site) as outdated:
            outdated.show(old)
            assert "cluster's keys" in outdated.expect("refusal").message
        wait_until(lambda: not has_joined(site, silent), "the worker that has only the old keys to be dropped")


def test_a_running_coordinator_takes_no_keys_but_the_successors_of_its_own(site):
    site.psql("CREATE TABLE older AS SELECT purpose AS kind, record, mac AS old_mac FROM cluster_keys")
    old = stolen_keys(site)
    rotate(site)
    with put_back_afterwards(site, "cluster_keys"):
        put_back = "UPDATE cluster_keys SET (record, mac) = (o.record, old_mac) FROM older o WHERE kind = purpose"
        site.psql(f"{put_back} AND kind = 'audit'")
        assert "not of the same generation" in site.kmsctl_fails("doctor", *site.root)
        site.psql(f"{put_back}; DROP TABLE older")
        forged = forge_admin_token(site, old["row-mac"])
        announce_cluster_change(site)
        wait_until(lambda: "has gone back" in site.log("coordinator-1"), "the alarm")
        with refused("UNAVAILABLE", "has gone back"):
            site.grpc(forged).ListKeys()
        delete_token_row(site, forged)
    announce_cluster_change(site)
    site.up()
    site.new_key()

    # Invented keys of a later generation, which authenticate their own row.
    site.kill("worker-1")
    invented = {"row-mac": os.urandom(32), "audit": os.urandom(32)}
    with put_back_afterwards(site, "cluster_keys"):
        for [record] in select_bytes(site, "SELECT record FROM cluster_keys"):
            version = link.WrappedVersion.FromString(record)
            version.number += 1
            record = version.SerializeToString()
            row_mac = mac(invented["row-mac"], "keymill row v1 cluster_keys", version.type, "", record)
            site.psql(f"UPDATE cluster_keys SET record = {literal(record)}, mac = {literal(row_mac)}"
                      f" WHERE purpose = '{version.type}'")
        with StandInWorker(site) as impostor:
            announce_cluster_change(site)
            impostor.expect("welcome")
            impostor.show(invented)
            impostor.show(invented)
            assert "did not replace" in impostor.expect("refusal").message
    announce_cluster_change(site)
    site.up()
    site.new_key()
    site.kmsctl("doctor", *site.root)


def test_usage_files_verify_across_the_change_and_never_go_back(make_cluster):
    own = make_cluster(start=False)
    own.root, folder = ["--root-key", own.dir / "root.key"], own.scratch / "audit"
    own.up(f"--coordinator-arg=--audit-dir={folder}")
    api, key, old = own.grpc(), own.new_key(), stolen_keys(own)["audit"]
    for files in 1, 2, 3:
        if files > 1:
            rotate(own)
            api.ListKeys()  # It waits for the new keys.
        api.Encrypt(key=key, plaintext=b"x")
        wait_until(lambda: [bool(path.stat().st_size) for path in folder.iterdir()] == [True] * files, "a new file")
    own.kill("coordinator-1", signal.SIGTERM)
    [stream] = own.kmsctl_json("audit", "verify-usage", folder, *own.root)["streams"]
    assert (stream["records"], stream["key_generation"], stream["ended"]) == (3, 3, True)
    headers = [json.loads(run("zstdcat", path).stdout.splitlines()[0]) for path in sorted(folder.iterdir())]
    assert [(header["format"], header.get("key_generation")) for header in headers] == [(1, None), (2, 2), (2, 3)]

    name, sequence, previous = stream["head"].split(":")
    line = (f'{{"sequence":{int(sequence) + 1},"event":"segment","format":1,"stream":"{name}","segment":4,'
            f'"previous":"{previous}"').encode()
    tag = hmac.digest(old, b"keymill usage log 1\0" + bytes.fromhex(previous) + line, "sha256")[:16]
    forged = run("zstd", "-c", stdin=line + f',"mac":"{tag.hex()}"}}\n'.encode()).stdout
    (folder / f"{name}-00000004.jsonl.zst").write_bytes(forged)
    assert "already replaced" in own.kmsctl_fails("audit", "verify-usage", folder, *own.root)
