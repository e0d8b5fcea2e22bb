"""Attributes through keymill.v1 and kmsctl: what callers may give and edit, and the limits."""

import json

import pytest

from harness import unique
from harness.attributes import (FUTURE, PAST, attribute, edit, instances, name_attribute, new_aes, object_name,
                                state_of, structure, value_of)
from harness.rpc import pb, refused


def update(api, name: str, *edits):
    return api.UpdateObject(key=name, edits=edits)


def describe(api, name: str):
    return api.DescribeObject(key=name).key


def group(text: str):
    return attribute("ObjectGroup", text=text)


def test_a_new_object_gets_what_the_server_sets(api):
    key = describe(api, new_aes(api, group("a"), group("b"), group("a"), attribute("OperationPolicyName", text="x")))
    assert (state_of(key), key.exportable, key.deletion_allowed, key.rotation_allowed) == ("PRE_ACTIVE", 1, 1, 0)
    assert instances(key, "ObjectGroup") == {0: "a", 1: "b"}
    expected = {"Fresh": True, "Sensitive": False, "AlwaysSensitive": False, "Extractable": True, "LeaseTime": 3600,
                "NeverExtractable": False, "ProtectionStorageMask": 1, "OperationPolicyName": None}
    assert {name: value_of(key, name) for name in expected} == expected
    assert PAST < value_of(key, "InitialDate") == value_of(key, "LastChangeDate") < FUTURE
    assert value_of(key, "OriginalCreationDate") == value_of(key, "InitialDate")
    assert len(value_of(key, "ShortUniqueIdentifier")) == 16
    assert len(instances(key, "RandomNumberGenerator")) == 1


def test_vendors_attributes_of_every_type_come_back_as_they_were_given(api):
    values = {"integer": -1, "long_integer": -2**63, "big_integer": bytes(range(8)), "enumeration": 2**32 - 1,
              "boolean": False, "text": "é '\"\\\n%s", "data": b"\0\xff", "time": -1, "interval_seconds": 0,
              "time_microseconds": 5}
    given = [attribute(f"x-{kind}", **{kind: value}) for kind, value in values.items()]
    given += [structure("acme-pair", **{"0x540001": {"integer": 1}, "Salt": {"data": b""}}), structure("x-empty")]
    assert [each for each in describe(api, new_aes(api, *given)).attributes if each.vendor] == given


@pytest.mark.parametrize("given, words", [
    (attribute("Colour", text="red"), "KMIP defines no attribute named 'Colour'"),
    (attribute("x-", text="a"), "needs a name"),
    (attribute("x-" + "n" * 129, text="a"), "at most 128 bytes"),
    (attribute("x-a"), "'x-a' needs a value"),
    (attribute("x-a", data=bytes(4097)), "at most 4096"),
    (attribute("x-a", big_integer=b"\1"), "multiple"),
    (structure("x-a", colour={"integer": 1}), "neither the name of a KMIP tag"),
    (structure("x-a", **{f"0x5400{n:02}": {"integer": 1} for n in range(33)}), "more than 32 fields"),
    (attribute("y-a", text="a"), "only the server sets"),
    (attribute("ObjectGroup", integer=1), "has the type TextString, not Integer"),
    (attribute("Name", text="a"), "is a structure"),
    (structure("Name", NameValue={"text": "a"}), "needs the field 'NameType'"),
    (structure("Name", NameValue={"text": "a"}, NameType={"enumeration": 9}), "no value 9 for 'NameType'"),
    (structure("Link", Salt={"data": b"a"}), "has no field 'Salt'"),
    (attribute("State", enumeration=2), "only the server sets"),
    (attribute("InitialDate", time=1), "only the server sets"),
    (attribute("CompromiseOccurrenceDate", time=1), "only a revocation sets"),
    (structure("UsageLimits", UsageLimitsTotal={"long_integer": 16}), "would not act on"),
    (attribute("RotateAutomatic", boolean=True), "would not act on"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_attribute_is_refused_at_creation_and_later(api, given, words):
    with refused("INVALID_ARGUMENT", words):
        new_aes(api, given)
    name = new_aes(api)
    before = describe(api, name)
    with refused("INVALID_ARGUMENT", words):
        update(api, name, edit("ADD", group("undone")), edit("ADD", given))
    assert describe(api, name) == before


def test_edits_find_an_instance_by_index_or_by_value_and_the_others_keep_their_indexes(api):
    name = new_aes(api, group("a"), group("b"), group("c"))
    made = update(api, name, edit("DELETE", group(""), index=0), edit("MODIFY", group("B"), current=group("b")))
    assert [(each.index, each.value.text) for each in made.attributes] == [(0, "a"), (1, "B")]
    assert instances(describe(api, name), "ObjectGroup") == {1: "B", 2: "c"}
    assert update(api, name, edit("ADD", group("d"))).attributes[0].index == 0

    for failing, words in ((edit("SET", group("e")), "has 3 values"), (edit("DELETE", group("")), "has 3 values"),
                           (edit("MODIFY", group("e"), index=3), "no instance with that index"),
                           (edit("DELETE", group(""), current=group("a")), "no instance with that value"),
                           (edit("MODIFY", attribute("Comment", text="")), "has no attribute 'Comment'")):
        with refused("FAILED_PRECONDITION", words):
            update(api, name, failing)
    key = update(api, name, edit("DELETE_ALL", group("")), edit("SET", group("f")), edit("SET", group("g"))).key
    assert instances(key, "ObjectGroup") == {0: "g"}


def test_what_is_fixed_or_single_cannot_be_edited(api):
    name = new_aes(api, attribute("Description", text="a"), attribute("ActivationDate", time=FUTURE))
    mask = attribute("CryptographicUsageMask", integer=4)
    update(api, name, edit("ADD", mask))
    for failing, words in ((edit("ADD", attribute("Description", text="b")), "only one value"),
                           (edit("SET", attribute("CryptographicLength", integer=128)), "fixed when an object is made"),
                           (edit("SET", attribute("CryptographicUsageMask", integer=12)), "cannot change"),
                           (edit("DELETE", mask), "cannot be deleted"),
                           (edit("DELETE", attribute("ActivationDate")), "cannot be deleted"),
                           (edit("UNSPECIFIED", group("a")), "needs an action"),
                           (edit("ADD", group("a"), index=1), "takes an index"),
                           (edit("ADD", None), "needs a name")):
        with refused("INVALID_ARGUMENT", words):
            update(api, name, failing)


def test_a_name_is_held_once_in_a_scope(api):
    scope = unique("s")[:24]
    first, second = new_aes(api, name_attribute("a"), scope=scope), new_aes(api, scope=scope)
    with refused("ALREADY_EXISTS", "has the Name 'a' already"):
        update(api, first, edit("ADD", name_attribute("a")))
    with refused("ALREADY_EXISTS", "Name"):
        api.UpdateKey(key=second, attribute_edits=[edit("ADD", name_attribute("a"))])
    update(api, first, edit("SET", name_attribute("a")), edit("SET", name_attribute("n" * 128)))
    update(api, second, edit("ADD", name_attribute("a")))


@pytest.mark.parametrize("flag, strict, words", [("Sensitive", True, "is sensitive"),
                                                 ("Extractable", False, "not extractable")])
def test_whether_an_object_can_be_exported_is_fixed_when_it_is_made(api, flag, strict, words):
    withheld, exportable = new_aes(api, attribute(flag, boolean=strict)), new_aes(api)
    for name, other_value in (withheld, not strict), (exportable, strict):
        with refused("INVALID_ARGUMENT", "is fixed when an object is made"):
            update(api, name, edit("SET", attribute(flag, boolean=other_value)))
    assert len(api.ExportObject(key=exportable).material) == 32
    assert not describe(api, withheld).exportable
    for export in api.ExportObject, api.ExportKey:
        with refused("FAILED_PRECONDITION", words):
            export(key=withheld)


def test_no_late_mask_locks_the_data_of_a_key_that_cannot_be_fetched(api):
    sensitive, active = attribute("Sensitive", boolean=True), attribute("ActivationDate", time=PAST)
    mask = edit("ADD", attribute("CryptographicUsageMask", integer=0))
    with refused("FAILED_PRECONDITION", "before it is active"):
        update(api, new_aes(api, sensitive, active), mask)
    for name in new_aes(api, sensitive), new_aes(api, active):
        assert value_of(update(api, name, mask).key, "CryptographicUsageMask") == 0


def test_a_full_object_can_still_be_activated_revoked_and_thinned(api):
    name = new_aes(api, *[attribute("x-a", integer=n) for n in range(150)])
    with refused("INVALID_ARGUMENT", "at most 200 attributes"):
        for n in range(51):
            update(api, name, edit("ADD", attribute("x-b", integer=n)))
    assert n > 35
    api.SetObjectState(key=name, state="OBJECT_STATE_ACTIVE")
    api.SetObjectState(key=name, state="OBJECT_STATE_DEACTIVATED")
    assert len(instances(update(api, name, edit("DELETE", attribute("x-a"), index=7)).key, "x-a")) == 149

    large = attribute("x-large", data=bytes(4096))
    with refused("INVALID_ARGUMENT", "16384 bytes"):
        update(api, new_aes(api), *[edit("ADD", large)] * 4)
    for edits in [edit("SET", large)] * 16, [edit("SET", group("a"))] * 257:
        with refused("INVALID_ARGUMENT", "at most 256 edits"):
            update(api, name, *edits)


def test_kmsctl_lists_keys_whose_attributes_take_the_most_memory(cluster, api):
    """Many tiny fields are the largest when decoded, for their size in a page."""
    namespace = unique()
    api.CreateNamespace(name=namespace)
    inside = cluster.grpc(namespace=namespace)
    tiny = pb.Attribute(vendor="x", name="a", fields=[pb.AttributeField(name="D", value={"integer": 0})] * 32)
    for n in range(70):
        inside.CreateKey(key=f"k{n}", type="aes256-gcm96")
        inside.UpdateKey(key=f"k{n}", attribute_edits=[edit("ADD", tiny)] * 55)
    assert len(cluster.kmsctl("key", "list", "--namespace", namespace).splitlines()) == 71


def test_any_key_may_have_attributes_that_only_describe_it(cluster, api):
    name = cluster.new_key()
    api.UpdateKey(key=name, attribute_edits=[edit("ADD", name_attribute("a")), edit("ADD", attribute("x-b", time=5))])
    key = api.RotateKey(key=name).key
    assert (len(key.attributes), value_of(key, "Name"), value_of(key, "x-b")) == (2, ["a", 1], 5)
    assert state_of(key) == "UNSPECIFIED"
    for unheeded in attribute("DeactivationDate", time=PAST), attribute("Sensitive", boolean=True):
        with refused("INVALID_ARGUMENT", "only an object can have"):
            api.UpdateKey(key=name, attribute_edits=[edit("ADD", unheeded)])


def test_the_methods_on_objects_take_any_other_key_for_missing(api):
    name = object_name()
    api.CreateKey(key=name, type="aes256-gcm96", deletion_allowed=True)
    for deleted in False, True:
        if deleted:
            api.DeleteKey(key=name)
        for method in api.DescribeObject, api.UpdateObject, api.SetObjectState, api.DestroyObject:
            with refused("NOT_FOUND", f"no key named '{name}'"):
                method(key=name)


def test_editing_an_object_through_update_key_needs_both_grants(cluster, api):
    name, activation = new_aes(api), [edit("SET", attribute("ActivationDate", time=PAST))]
    operator = cluster.grpc(cluster.new_token(["key.update"]))
    with refused("PERMISSION_DENIED", "object.update"):
        operator.UpdateKey(key=name, attribute_edits=activation)
    assert state_of(operator.UpdateKey(key=name, deletion_allowed=False).key) == "PRE_ACTIVE"
    both = cluster.grpc(cluster.new_token(["key.update", "object.update"]))
    assert state_of(both.UpdateKey(key=name, attribute_edits=activation).key) == "ACTIVE"


def test_an_edit_is_made_once_and_audited_with_the_callers_text_in_quotes(api):
    name, retry = new_aes(api), unique()
    edits = [edit("ADD", name_attribute('a" b\n')), edit("ADD", attribute("x-c d=e", text="secret")),
             edit("SET", attribute("DeactivationDate", time=FUTURE))]
    assert len({api.UpdateObject(key=name, edits=edits, idempotency_id=retry).SerializeToString() for _ in "12"}) == 1
    [record] = api.ListAudit(subject=name, operation="object.update").records
    assert record.detail == ('add_attribute="Name" value="a\\" b\\n" add_attribute="x-c d=e" '
                             f'set_attribute="DeactivationDate" value={FUTURE}')


def test_kmsctl_sets_adds_and_removes_attributes(cluster, api):
    name = new_aes(api, name_attribute("old"), group("a"), group("b"), attribute("Comment", text="c"))
    cluster.kmsctl("key", "update", name, "--set-attribute", "Name=né=w, one", "--add-attribute", "x-my-own=",
                   "--remove-attribute", "ObjectGroup=a", "--remove-attribute", "Comment",
                   "--set-attribute", "DeactivationDate=2096-10-02T07:06:40Z",
                   "--set-attribute", "CryptographicUsageMask=Encrypt,Decrypt")
    key = describe(api, name)
    assert instances(key, "ObjectGroup") == {1: "b"}
    assert [value_of(key, label) for label in ("Name", "Comment", "DeactivationDate",
                                               "CryptographicUsageMask")] == [["né=w, one", 1], None, FUTURE, 12]
    assert [each for each in key.attributes if each.vendor] == [pb.Attribute(vendor="x", name="my-own",
                                                                             value={"text": ""})]
    assert "né=w, one" in json.dumps(cluster.kmsctl_json("key", "describe", name), ensure_ascii=False)

    for word, words in (("Comment", "NAME=VALUE"), ("Colour=red", "needs a vendor"), ("=a", "needs a name"),
                        ("Sensitive=yes", "true or false"), ("Link=a", "kmsctl does not read"),
                        ("CryptographicUsageMask=Fly", "no value 'Fly'"), ("DeactivationDate=soon", "--set-attribute")):
        assert words in cluster.kmsctl_fails("key", "update", name, "--set-attribute", word, status=2)
