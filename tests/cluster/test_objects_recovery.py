"""Objects through crashes, restores, a change of root key, and damage. The tests run in their order."""

import datetime
import shutil
import signal

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import unique
from harness.kmip import KmipError, certificate, new_client, opaque_object, secret_data, symmetric_key
from harness.recovery import empty_database, root_key_id, wrapping_keys
from harness.rpc import pb, refused

BY_NAME = [pb.Attribute(name="Name", fields=[{"name": "NameValue", "value": {"text": "secret"}}])]


def certificate_der() -> bytes:
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=kept")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime.datetime(2020, 1, 1),
                                      datetime.datetime(2050, 1, 1))
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)


def all_that_a_client_sees(site) -> dict:
    site.client.close()
    live = site.client.locate()
    material = {each: site.client.get(each) for each in live}
    return {"order": live, "material": material, "by name": site.client.locate(Name="secret"),
            "by group": site.client.locate(ObjectGroup="kept", ObjectType="SymmetricKey"),
            "attributes": {each: site.client.attributes(each) for each in [*live, site.destroyed]}}


@pytest.fixture(scope="module")
def site(make_module_cluster):
    cluster = make_module_cluster("--kmip")
    cluster.root = ["--root-key", cluster.dir / "root.key"]
    with new_client(cluster) as client:
        cluster.client = client
        cluster.active = client.create(active=True, Name="active", ObjectGroup="kept", x_Barcode="7")
        client.revoke(client.register(symmetric_key(bytes(range(24))), active=True, ObjectGroup="kept"))
        client.revoke(client.create(), "KeyCompromise", CompromiseOccurrenceDate=1000)
        client.create(CryptographicAlgorithm="HMAC_SHA256", CryptographicUsageMask="MACGenerate")
        client.create_pair(active=True)
        client.register(secret_data(b"password"), Name="secret")
        client.register(opaque_object(b"\0opaque".ljust(32 << 10, b".")))  # The largest that there can be.
        client.register(certificate(certificate_der()))
        cluster.destroyed = client.create(Name="destroyed")
        cluster.destroyed_material = client.get(cluster.destroyed)
        client.destroy(cluster.destroyed)
        cluster.seen = all_that_a_client_sees(cluster)
        assert len(cluster.seen["order"]) == 9 and len(cluster.seen["by group"]) == 2
        yield cluster


def check_whole(site) -> None:
    assert all_that_a_client_sees(site) == site.seen
    assert "10 of those keys are objects" in site.kmsctl("doctor", *site.root).decode()


def problems(site, **env: str) -> str:
    report = site.kmsctl_json("doctor", *site.root, status=1, **env)
    return "\n".join(row["message"] for row in report["findings"] if row["level"] == "problem")


def stop_servers(site) -> None:
    for name in ("worker-1", "coordinator-1"):
        site.kill(name)


def back_up(site):
    path = site.scratch / unique("backup")
    site.kmsctl("backup", "--out", path, *site.root)
    return path


def test_they_survive_kill_9_of_everything(site):
    last = site.client.modify_attribute(site.active, x_Barcode="8")
    assert last["UniqueIdentifier"] == site.active
    site.seen = all_that_a_client_sees(site)
    for name in site.names():
        site.kill(name, signal.SIGKILL)
    site.up()
    check_whole(site)


def test_they_survive_the_loss_of_the_database(site):
    backup = back_up(site)
    stop_servers(site)
    site.psql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    site.kmsctl("restore", "--in", backup, *site.root)
    # Release 1.0.0 refuses a database whose required schema it does not know.
    assert site.psql("SELECT max(version) >= 11 FROM schema_migrations") == "t"
    site.up()
    check_whole(site)
    assert site.psql("SELECT DISTINCT version_count, next_version FROM keys") == "1|2"
    with refused("FAILED_PRECONDITION"):
        site.grpc().RotateKey(key=site.active)


def test_they_survive_a_new_root_key_and_wrapping_key(site):
    root, new, before = site.dir / "root.key", site.scratch / "new.key", wrapping_keys(site)
    site.kmsctl("root-key", "add", new, *site.root)
    site.kmsctl("root-key", "retire", root_key_id(root), "--yes", "--force", "--root-key", new)
    shutil.copy(new, root)
    site.kmsctl("root-key", "rewrap", *site.root)
    assert len(wrapping_keys(site)) == 1 and wrapping_keys(site) != before
    stop_servers(site)
    site.up()
    check_whole(site)


def test_a_wrong_index_gives_no_wrong_key_and_is_found_and_repaired(site):
    api, (secret,) = site.grpc(), site.seen["by name"]
    ours, theirs = (f"(SELECT id FROM keys WHERE name = '{each}')" for each in (secret, site.active))
    only_ours = "term IN (SELECT term FROM key_attributes GROUP BY term HAVING count(*) = 1)"

    def repair(named: str, repaired: int) -> None:
        assert f"wrong about key '{named}'" in problems(site)
        assert site.kmsctl_json("key", "reindex", *site.root)["repaired_keys"] == repaired
        assert api.SearchKeys(attributes=BY_NAME).keys == [secret]

    # The Name's entry points to another key.
    site.psql(f"UPDATE key_attributes SET (key_id, name, creation_order) = (SELECT key_id, name, creation_order"
              f" FROM key_attributes WHERE key_id = {theirs} LIMIT 1) WHERE key_id = {ours} AND {only_ours}")
    assert api.SearchKeys(attributes=BY_NAME).keys == []
    repair(site.active, 2)

    for change in (f"name = '{site.active}'", "creation_order = creation_order + 1"):
        site.psql(f"UPDATE key_attributes SET {change} WHERE key_id = {ours}")
        with refused("DATA_LOSS", "kmsctl key reindex"):
            api.SearchKeys(attributes=BY_NAME)
        repair(secret, 1)

    site.psql("DELETE FROM key_attributes; INSERT INTO key_attributes VALUES ('stray', 1, '', 1, 'stray', 0)")
    assert "1 entries of keys that are missing" in problems(site)
    repair(secret, 9)
    check_whole(site)


def test_a_damaged_or_lost_record_is_refused_and_a_restore_mends_it(site):
    backup, api, (secret,) = back_up(site), site.grpc(), site.seen["by name"]
    site.psql(f"UPDATE keys SET record = overlay(record PLACING 'lost' FROM position('kept' IN record))"
              f" WHERE name = '{site.active}';"
              f"DELETE FROM key_versions WHERE key_id = (SELECT id FROM keys WHERE name = '{secret}');"
              f"DELETE FROM keys WHERE name = '{secret}'")
    with refused("DATA_LOSS", "fails authentication"):
        api.SearchKeys()
    with refused("DATA_LOSS", "fails authentication"):
        api.ExportObject(key=site.active)
    assert f"key '{site.active}'" in problems(site) and "keys that are missing" in problems(site)
    with refused("DATA_LOSS", "record is missing"):
        api.SearchKeys(attributes=BY_NAME)
    for name in ("secret", "active"):
        with pytest.raises(KmipError):
            site.client.create(Name=name)
    assert "were left out: 1" in site.kmsctl_fails("key", "reindex", *site.root)
    assert site.kmsctl_json("restore", "--in", backup, *site.root)["keys_written"] == 2
    check_whole(site)


def test_a_name_that_has_moved_since_the_backup_stays_where_it_is(site):
    with new_client(site) as client:
        old = client.create(Name=["moved", "Symmetric Key"])
        material, backup = client.get(old), back_up(site)
        new = client.call("ReKey", UniqueIdentifier=old)["UniqueIdentifier"]
        site.psql(f"UPDATE keys SET mac = '' WHERE name = '{old}'")
        said = site.run(site.bin / "kmsctl", "restore", "--in", backup, *site.root).stderr.decode()
        assert f"'{old}' comes back without a Name that '{new}' has now" in said
        assert client.get(old) == material
        assert (client.locate(Name="moved"), client.locate(Name="Symmetric Key")) == ([new], [new, old])
    site.kmsctl("doctor", *site.root)


def test_a_name_with_two_holders_is_reported_and_spoils_no_backup(site):
    with new_client(site) as client:
        first = client.create(Name="twice")
        site.psql(f"DELETE FROM key_attributes WHERE name = '{first}'")
        second = client.create(Name="twice")
        site.kmsctl("key", "reindex", *site.root)
        assert client.locate(Name="twice") == [second, first]

    other = empty_database(site)
    site.kmsctl("restore", "--in", back_up(site), *site.root, KEYMILL_DATABASE_URL=other)
    for found in problems(site), problems(site, KEYMILL_DATABASE_URL=other):
        assert f"'{first}' has a Name of '{second}'" in found and "index" not in found


def test_the_destroyed_object_came_through_it_all(site):
    site.kmsctl("key", "undelete", site.destroyed)
    assert site.client.locate(Name="destroyed") == [site.destroyed] == site.client.locate()[:1]
    assert site.client.get(site.destroyed) == site.destroyed_material
