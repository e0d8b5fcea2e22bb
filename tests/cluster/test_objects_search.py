"""SearchKeys, unique Names, and how kmsctl shows objects."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import unique
from harness.attributes import DECRYPT, ENCRYPT, SIGN, attribute, edit, structure
from harness.kmip import KmipError, refused as kmip_refused, secret_data
from harness.rpc import pb, refused


def texts(label: str, **fields: str):
    return structure(label, **{field: {"text": text} for field, text in fields.items()})


def add(api, key: str, *attributes) -> None:
    api.UpdateKey(key=key, attribute_edits=[edit("ADD", each) for each in attributes])


@pytest.fixture
def client(make_kmip):
    return make_kmip()


@pytest.fixture
def search(api, client):
    """In the client's scope."""
    return lambda *attributes, **fields: list(
        api.SearchKeys(prefix=f"kmip.{client.scope}.", attributes=attributes, **fields).keys)


def test_a_key_must_match_every_attribute(client, search):
    both = client.create(Name="a", ObjectGroup="red", x_Size=5)
    short = client.create(ObjectGroup="red", CryptographicLength=128, CryptographicUsageMask="Encrypt", x_Size="5")
    secret = client.register(secret_data(b"password"), ObjectGroup="blue", x_Size=5)
    red = attribute("ObjectGroup", text="red")
    assert search() == [secret, short, both]
    assert search(red) == [short, both]
    assert search(red, attribute("x-Size", integer=5)) == [both]
    assert search(attribute("x-Size", text="5")) == [short]
    assert search(attribute("y-Size", integer=5)) == search(attribute("ObjectGroup", text="Red")) == []
    assert search(red, attribute("ObjectGroup", text="blue")) == []
    assert search(attribute("CryptographicLength", integer=128)) == [short]
    assert search(attribute("ObjectType", enumeration=7)) == [secret]
    symmetric, five = attribute("ObjectType", enumeration=2), attribute("x-Size", integer=5)
    assert search(symmetric, five) == search(symmetric, red, offset=1) == [both]
    assert search(symmetric, five, offset=1) == search(symmetric, attribute("ObjectType", enumeration=7)) == []
    assert search(structure("Name")) == search(texts("Name", NameValue="a")) == [both]

    for bits, expected in [(ENCRYPT, [short, both]), (ENCRYPT | DECRYPT, [both]), (ENCRYPT | SIGN, [])]:
        assert search(red, attribute("CryptographicUsageMask", integer=bits)) == expected


def test_the_fields_of_a_structure_must_be_in_one_instance(api, client, search):
    def information(namespace: str, data: str):
        return texts("ApplicationSpecificInformation", ApplicationNamespace=namespace, ApplicationData=data)
    exact, crossed = client.create(), client.create()
    add(api, exact, information("tape", "1"))
    add(api, crossed, information("tape", "2"), information("disk", "1"))
    assert search(information("tape", "1")) == [exact]
    assert search(information("tape", "1"), offset=1) == []
    assert search(texts("ApplicationSpecificInformation", ApplicationData="1")) == [crossed, exact]


def test_two_times_make_a_range(client, search):
    first, second, third = (client.create(ProtectStopDate=4_000_000_000 + step) for step in range(3))

    def at(*steps: int) -> list[str]:
        return search(*(attribute("ProtectStopDate", time=4_000_000_000 + step) for step in steps))
    assert at(1) == [second]
    assert at(0, 1) == at(1, -9) == [second, first]
    assert at(2, 9) == [third] and at(3, 9) == []
    with refused("INVALID_ARGUMENT", "one time, or two"):
        at(0, 1, 2)


def test_the_state_is_the_one_that_the_dates_give(client, search):
    waiting, active = client.create(ActivationDate=4_000_000_000), client.create(ActivationDate=1000)
    ended, revoked = client.create(ActivationDate=1000, DeactivationDate=2000), client.create()
    client.revoke(revoked, "KeyCompromise", CompromiseOccurrenceDate=1000)
    states = ["PRE_ACTIVE", "ACTIVE", "DEACTIVATED", "COMPROMISED", "DESTROYED"]
    assert [search(object_state=f"OBJECT_STATE_{each}") for each in states] == [
        [waiting], [active], [ended], [revoked], []]


@pytest.mark.parametrize("words, fields", [
    ("defines no attribute", {"attributes": [attribute("Colour", text="red")]}),
    ("has the type", {"attributes": [attribute("ObjectGroup", integer=1)]}),
    ("has no field", {"attributes": [texts("Name", LinkType="a")]}),
    ("the object's state", {"attributes": [attribute("State", enumeration=2)]}),
    ("at most 64", {"attributes": [attribute("x-a", text="b")] * 65}),
    ("at most 10000", {"limit": 10_001}),
    ("up to 128", {"prefix": "a" * 129}),
])
def test_a_filter_that_is_not_understood_is_refused(api, words, fields):
    with refused("INVALID_ARGUMENT", words):
        api.SearchKeys(**fields)


def test_the_index_follows_changes_and_the_order_does_not(cluster, api, client, search):
    old, new = client.create(Name="before"), client.create()
    client.get(old)
    client.modify_attribute(old, Name="after")
    cluster.kmsctl("key", "disable", old)
    assert search() == [new, old]
    assert (search(texts("Name", NameValue="before")), search(texts("Name", NameValue="after"))) == ([], [old])
    client.destroy(old)
    assert search() == [new] and cluster.psql(f"SELECT count(*) FROM key_attributes WHERE name = '{old}'") == "0"
    api.UndeleteKey(key=old)
    assert search() == [new, old]


def test_any_key_is_found_once_it_has_attributes(cluster, api, client):
    mark, native = attribute("x-mark", text=unique()), cluster.new_key()
    assert not api.SearchKeys(prefix=native).keys and not api.DescribeKey(key=native).key.creation_order
    made = client.create(x_mark=mark.value.text)
    add(api, native, mark)
    assert api.SearchKeys(attributes=[mark]).keys == [made, native]
    assert api.SearchKeys(attributes=[mark], objects_only=True).keys == [made]
    assert api.SearchKeys(attributes=[mark], objects_only=True, offset=1).keys == []
    cluster.kmsctl("key", "update", native, "--remove-attribute", "x-mark")
    assert api.SearchKeys(attributes=[mark]).keys == [made] and not api.SearchKeys(prefix=native).keys


def test_policy_filters_before_paging(cluster, api, make_kmip):
    group, base = unique(), unique("s")[:20]
    first, second = make_kmip(scope=f"{base}-1"), make_kmip(scope=f"{base}-2")
    made = [(first, second)[place % 2].create(ObjectGroup=group) for place in range(36)][::-1]
    of_first, of_second, in_group = made[1::2], made[::2], attribute("ObjectGroup", text=group)

    def check(allowed: list[str], denied: list[str], expected: list[str]) -> None:
        policy = pb.Policy(name=unique(), rules=[pb.Rule(operations=["key.list"], keys=allowed)],
                           deny=[pb.Rule(operations=["key.list"], keys=denied)] if denied else [])
        api.PutPolicy(policy=policy)
        caller = cluster.grpc(api.CreateToken(policies=[policy.name]).secret)
        # The index alone decides the first filter, and the records decide the second.
        for more in [], [attribute("CryptographicLength", integer=256)]:
            for offset in range(0, len(expected) + 5, 5):
                page = caller.SearchKeys(attributes=[in_group, *more], offset=offset, limit=5)
                assert (page.keys, page.more) == (expected[offset:offset + 5], len(expected) > offset + 5)
    check(["*"], [], made)
    check([f"kmip.{base}-*", f"kmip.{first.scope}.*", made[0]], [], made)
    check([f"kmip.{first.scope}.*"], [], of_first)
    check([f"kmip.{first.scope}.*", of_second[3], of_second[3]], [], [*of_first[:3], of_second[3], *of_first[3:]])
    check(["*"], [f"kmip.{first.scope}.*", of_second[0]], of_second[1:])
    check(["kmip.*"], [f"kmip.{first.scope}."], made)
    check([f"*{made[-1][-20:]}"], [], made[-1:])
    check(["orders-*"], [], [])
    with refused("PERMISSION_DENIED"):
        cluster.grpc(cluster.new_token(["key.describe"])).SearchKeys()


def test_namespaces_share_neither_objects_nor_names(cluster, api, client, make_kmip, search):
    namespace = api.CreateNamespace(name=unique()).namespace.name
    ours, theirs = client.create(Name="a"), make_kmip(scope=client.scope, namespace=namespace).create(Name="a")
    assert search() == [ours] and cluster.grpc(namespace=namespace).SearchKeys().keys == [theirs]
    with refused("NOT_FOUND", "namespace"):
        cluster.grpc(namespace=unique()).SearchKeys()


def test_a_name_belongs_to_one_live_object_of_a_scope(api, client, make_kmip, search):
    holder, other = client.create(Name="orders"), client.create(Name="other")
    make_kmip().create(Name="orders")
    with kmip_refused("NonUniqueNameAttribute", "has the same Name"):
        client.at("2.1").register(secret_data(b"x"), Name="orders")
    with kmip_refused("NonUniqueNameAttribute"):
        client.at("2.1").add_attribute(other, Name="orders")
    assert search() == [other, holder]

    client.destroy(holder)
    client.modify_attribute(other, Name="orders")
    with refused("ALREADY_EXISTS", "now has the Name"):
        api.UndeleteKey(key=holder)
    client.modify_attribute(other, Name="other")
    api.UndeleteKey(key=holder)
    assert client.locate(Name="orders") == [holder]


def test_default_names_and_the_halves_of_a_pair_may_repeat(client):
    defaults = [client.create(Name="Symmetric Key") for _ in range(3)]
    assert client.locate(Name="Symmetric Key") == defaults[::-1]
    pair = client.create_pair(Name="pair")
    assert sorted(client.locate(Name="pair")) == sorted(pair)
    with kmip_refused("InvalidField", "has the same Name"):
        client.create_pair(public={"Name": "pair"})
    assert len(client.locate()) == 5


def test_of_clients_that_race_for_a_name_one_wins(client, make_kmip):
    def take(racer) -> str | None:
        try:
            return racer.create(Name="one")
        except KmipError as error:
            assert "has the same Name" in error.message
    with ThreadPoolExecutor(4) as pool:
        won = list(filter(None, pool.map(take, [make_kmip(scope=client.scope) for _ in range(4)])))
    assert len(won) == 1 and client.locate(Name="one") == won


def test_kmsctl_lists_describes_and_searches(cluster, client):
    name, prefix = "a,b=c \x1b[31m\n", f"--prefix=kmip.{client.scope}."
    key = client.create(active=True, Name=name, x_Blob=b"\0\xff", ProtectStopDate=4_000_000_000,
                        ApplicationSpecificInformation={"ApplicationNamespace": "tape", "ApplicationData": "1"})
    secret, gone = client.register(secret_data(b"password")), client.create(Name="gone")
    client.destroy(gone)
    cluster.kmsctl("key", "create", f"kmip.{client.scope}.native")

    def lines(*words: object) -> list[str]:
        text = cluster.kmsctl("key", *words).decode()
        assert "\x1b" not in text
        return [" ".join(line.split()) for line in text.splitlines()]
    shown = set(lines("describe", key))
    assert {"object state active", "CryptographicAlgorithm AES", "CryptographicUsageMask Encrypt,Decrypt",
            "x-Blob 00ff", "ProtectStopDate 2096-10-02 07:06:40 UTC", "Fresh true",
            "ApplicationSpecificInformation ApplicationNamespace=tape, ApplicationData=1"} <= shown
    described = cluster.kmsctl_json("key", "describe", key)["key"]
    assert described["object_state"] == "active" and described["attribute_texts"]["Name"] == [name]

    assert len(lines("list", prefix)) == 4 and f"{key} aes software active 1 -" in lines("list", prefix)
    rows = {line.split()[0]: line.split()[1:] for line in lines("list", "--objects", prefix)[1:]}
    assert {each: row[:3] for each, row in rows.items()} == {key: ["SymmetricKey", "aes", "active"],
                                                             secret: ["SecretData", "bytes", "pre-active"]}
    assert "a,b=c" in rows[key]
    listed = cluster.kmsctl_json("key", "list", "--objects", "--deleted", prefix)["keys"]
    assert [(each["name"], each["attribute_texts"]["Name"]) for each in listed] == [(gone, ["gone"])]

    assert lines("search", prefix) == [secret, key]
    assert lines("search", prefix, "--state", "pre-active") == [secret]
    assert lines("search", prefix, "--attribute", f"Name={name}", "--attribute", "ObjectType=SymmetricKey") == [key]
    assert cluster.kmsctl_json("key", "search", prefix, "--limit", 1) == {"keys": [secret], "more": True}
    assert "defines no attribute" in cluster.kmsctl_fails("key", "search", "--attribute", "Colour=red", status=2)


def test_a_listing_of_large_records_comes_in_pages_that_any_client_can_take(cluster, api):
    namespace = api.CreateNamespace(name=unique()).namespace.name
    tenant = cluster.grpc(namespace=namespace)
    usual = [attribute("ObjectType", enumeration=2), attribute("CryptographicAlgorithm", enumeration=3),
             attribute("CryptographicLength", integer=256)]
    large = [attribute(f"x-{place}", data=bytes(4000)) for place in range(4)]
    calls = [pb.Call(create_object=pb.CreateObjectRequest(key=f"k{place}", attributes=usual + large))
             for place in range(70)]
    assert {result.message for result in tenant.Batch(calls=calls).results} == {""}
    page = tenant.ListKeys(page_size=1000)
    assert page.next_page_token and page.ByteSize() < 1100 << 10
    assert len(cluster.kmsctl_json("key", "list", "--namespace", namespace)["keys"]) == 70
