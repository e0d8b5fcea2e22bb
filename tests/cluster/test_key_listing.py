"""ListKeys by a part of the name and with the keys' versions, and the certificates that it and DescribeKey give."""

import ssl

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import unique
from harness.history import random_history
from harness.keys import pkcs8, public_pem, wrap_for_import
from harness.material import certificate, make
from harness.rpc import pb, refused

MIB = 1 << 20
PRIVATE = ec.generate_private_key(ec.SECP256R1())
DER = certificate(PRIVATE).public_bytes(serialization.Encoding.DER)
PEM = ssl.DER_cert_to_PEM_cert(DER)


def pages(client, **fields) -> list:
    found = [client.ListKeys(with_versions=True, **fields)]
    while found[-1].next_page_token:
        found.append(client.ListKeys(with_versions=True, page_token=found[-1].next_page_token, **fields))
    return found


def listed(client, **fields) -> list:
    return [key for page in pages(client, **fields) for key in page.keys]


def certified_key(api, name: str, chain: str = PEM, versions: int = 1) -> None:
    wrapped = wrap_for_import(api.GetImportKey().pem, pkcs8(PRIVATE))
    api.ImportKey(key=name, type="ecdsa-p256", versions=[{"wrapped_key": wrapped}] * versions, rotation_allowed=True)
    for number in range(1, versions + 1):
        api.SetCertificateChain(key=name, key_version=number, certificate_chain_pem=chain)


@pytest.mark.parametrize("page_size", [1, 3, 1000])
def test_listed_keys_have_the_versions_that_describe_gives(api, page_size):
    prefix = unique()
    names = [f"{prefix}-{word}" for word in ("aes", "certified", "public", "trimmed")]
    api.CreateKey(key=names[0])
    certified_key(api, names[1])
    api.RotateKey(key=names[1])
    api.ImportKey(key=names[2], type="ecdsa-p256", versions=[{"public_key_pem": public_pem(PRIVATE)}])
    certified_key(api, names[3], versions=3)
    api.UpdateKey(key=names[3], min_decryption_version=2, min_encryption_version=2)
    api.TrimKey(key=names[3], min_available_version=2)

    keys = listed(api, prefix=prefix, page_size=page_size)
    assert keys == [api.DescribeKey(key=name).key for name in names]
    assert [[(each.number, each.certificate_chain_pem, each.public_only) for each in key.versions] for key in keys] == [
        [(1, "", False)], [(1, PEM, False), (2, "", False)], [(1, "", True)], [(2, PEM, False), (3, PEM, False)]]
    assert not any(key.versions for key in api.ListKeys(prefix=prefix).keys)


def test_only_keys_that_the_caller_may_describe_have_versions(cluster, api):
    prefix = unique()
    for word in ("a-shown", "b-listed", "c-hidden", "d-shown"):
        api.CreateKey(key=f"{prefix}-{word}", type="ed25519")
    policy = pb.Policy(name=unique(), rules=[pb.Rule(operations=["key.list"], keys=["*-shown", "*-listed"]),
                                             pb.Rule(operations=["key.describe"], keys=["*-shown", "*-hidden"])])
    api.PutPolicy(policy=policy)
    keys = listed(cluster.grpc(api.CreateToken(policies=[policy.name]).secret), prefix=prefix)
    assert [(key.name.removeprefix(prefix), len(key.versions)) for key in keys] == [
        ("-a-shown", 1), ("-b-listed", 0), ("-d-shown", 1)]


def test_deleted_keys_are_not_listed_with_versions(api):
    with refused("INVALID_ARGUMENT", "deleted keys cannot be described"):
        api.ListKeys(with_versions=True, deleted=True)


def test_long_histories_and_chains_end_a_page_and_lose_nothing(api):
    prefix, history, long_chain = unique(), random_history(api, 10_000), PEM * 16
    api.ImportKey(key=f"{prefix}-0", versions=history.versions, shared_wrapping_key=history.shared)
    counts = [1, 60, 60, 60, 1, 200, 1]
    for place, count in enumerate(counts, 1):
        certified_key(api, f"{prefix}-{place}", long_chain, count)

    found = pages(api, prefix=prefix)
    assert [len(key.versions) for page in found for key in page.keys] == [10_000, *counts]
    assert {each.certificate_chain_pem for page in found for key in page.keys for each in key.versions} == {
        "", long_chain}
    large = [page for page in found if page.ByteSize() > MIB + 1024]
    assert [[key.name for key in page.keys] for page in large] == [[f"{prefix}-6"]]


def test_rows_that_were_changed_outside_fail_the_listing(make_cluster):
    cluster = make_cluster()
    api = cluster.grpc()
    for statement in [
        "UPDATE key_versions SET public_key_pem = public_key_pem || ' ' WHERE key_id = '{id}' AND number = 1",
        "DELETE FROM key_versions WHERE key_id = '{id}' AND number = 1",
        "INSERT INTO key_versions SELECT key_id, 3, id || 'x'::bytea, create_time, public_key_pem, record, mac"
        " FROM key_versions WHERE key_id = '{id}' AND number = 2",
        "UPDATE certificate_chains SET pem = pem || pem WHERE key_id = '{id}'",
    ]:
        prefix = unique()
        for letter in "abc":
            certified_key(api, prefix + letter, versions=2)
        cluster.psql(statement.format(id=api.DescribeKey(key=f"{prefix}b").key.id))
        with refused("DATA_LOSS", f"key '{prefix}b'"):
            api.ListKeys(prefix=prefix, with_versions=True)
        assert len(api.ListKeys(prefix=prefix).keys) == 3


def shown_certificates(client, name: str) -> list[str]:
    keys = [client.DescribeKey(key=name).key, *listed(client, prefix=name)]
    return [version.certificate_chain_pem for key in keys for version in key.versions]


# The second has the identifier of an algorithm that does not exist, so its public key cannot be read.
@pytest.mark.parametrize("der", [DER, DER.replace(bytes.fromhex("2a8648ce3d0201"), bytes.fromhex("2a8648ce3d027f"))],
                         ids=["known", "unknown"])
def test_a_certificate_is_shown_without_an_export(cluster, api, der):
    key = make(api, "Certificate", der)
    assert bool(key.versions[0].public_key_pem) == (der == DER)
    reader = cluster.grpc(cluster.new_token(["key.list", "key.describe"]))
    assert [ssl.PEM_cert_to_DER_cert(pem) for pem in shown_certificates(reader, key.name)] == [der, der]
    assert ssl.PEM_cert_to_DER_cert(cluster.kmsctl("key", "certificate", key.name).decode()) == der
    assert [record.operation for record in api.ListAudit(subject=key.name).records] == ["key.import"]


@pytest.mark.parametrize("given", [{"Sensitive": True}, {"Extractable": False}], ids=str)
def test_a_certificate_that_cannot_be_exported_is_not_shown(cluster, api, given):
    key = make(api, "Certificate", DER, **given)
    assert shown_certificates(api, key.name) == ["", ""]
    assert cluster.psql(f"SELECT count(*) FROM certificate_chains WHERE key_id = '{key.id}'").strip() == "0"


def test_a_certificate_cannot_be_removed_as_if_it_were_a_chain(api):
    key = make(api, "Certificate", DER)
    with refused("FAILED_PRECONDITION", "is itself a certificate"):
        api.SetCertificateChain(key=key.name, key_version=1, remove=True)
    assert [ssl.PEM_cert_to_DER_cert(pem) for pem in shown_certificates(api, key.name)] == [DER, DER]


def test_keys_are_found_by_a_part_of_their_names(cluster, api):
    namespace = api.CreateNamespace(name=unique("team")).namespace.name
    team = cluster.grpc(namespace=namespace)
    for name in "EU-Orders", "a_b", "axb", "old-orders", "orders", "us.ORDERS.2":
        team.CreateKey(key=name, labels={"dotted": str("." in name)}, deletion_allowed=True)
    team.DeleteKey(key="old-orders")

    def found(text: str, client=team, **fields) -> list[str]:
        return [key.name for key in listed(client, name_contains=text, page_size=1, **fields)]

    assert found("oRdEr") == ["EU-Orders", "orders", "us.ORDERS.2"]
    assert found("order", prefix="us") == found("order", labels={"dotted": "True"}) == found(".") == ["us.ORDERS.2"]
    assert [key.name for key in team.ListKeys(name_contains="D-O", deleted=True).keys] == ["old-orders"]
    assert found("_") == ["a_b"]
    for text in "%", "*", "a%b", "\\", "' OR true --", "\u212a", "x" * 128:
        assert found(text) == []
    with refused("INVALID_ARGUMENT", "at most 128 bytes"):
        found("x" * 129)

    team.PutPolicy(policy=pb.Policy(name="some", rules=[pb.Rule(operations=["key.list"], keys=["EU-*", "a*"])]))
    assert found("orders", cluster.grpc(team.CreateToken(policies=["some"]).secret)) == ["EU-Orders"]
    keys = cluster.kmsctl_json("key", "list", "--namespace", namespace, "--contains", "X")["keys"]
    assert [key["name"] for key in keys] == ["axb"]
