"""KMIP's operations on attributes, and what each version gets to see of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.kmip import VERSIONS, Kmip, refused, secret_data
from harness.ttlv import Big, Enumeration, Interval, Item, Long, Microseconds, T, Time, item, mask


@pytest.fixture
def kmip_2(kmip):
    return kmip.at("2.1")


def groups(client, key: str) -> list[str]:
    return client.attributes(key, "ObjectGroup").all("ObjectGroup")


def adjust(client, key: str, name: str, how: str, amount=None):
    client.call("AdjustAttribute", T.UniqueIdentifier(key), client.reference(name), AdjustmentType=how,
                AdjustmentValue=amount)
    return client.attributes(key, name)[name]


@pytest.mark.parametrize("writer, reader", [("1.0", "2.1"), ("2.0", "1.4")])
def test_a_clients_own_attributes_keep_their_types_between_versions(kmip, writer, reader):
    values = [-5, Long(-2**40), Big(-2**70), Enumeration(0x80000001), False, "", "Zoë", b"\0\1", Time(-1),
              Interval(2**32 - 1), {}, {"Data": b"a", "0x540001": 7}]
    given = [item(f"x-value {number}", value) for number, value in enumerate(values)]
    key = kmip.at(writer).create(**{each.tag: each for each in given})
    assert kmip.at(reader).attributes(key, *(each.tag for each in given)).value == given


def test_get_attributes_gives_those_that_exist_once_and_in_the_order_asked(kmip, kmip_2):
    key = kmip.create(ObjectGroup=["a", "b"])
    for client in (kmip, kmip_2):
        found = client.attributes(key, "ObjectGroup", "x-absent", "State", "ObjectGroup", "Comment", "UniqueIdentifier")
        assert found.value == [T.ObjectGroup("a"), T.ObjectGroup("b"), T.State("PreActive"), T.UniqueIdentifier(key)]
    assert kmip.attributes(key, "No Such Attribute").value == []


@pytest.mark.parametrize("version", ["1.0", "1.4", "2.1"])
def test_the_attribute_list_names_each_attribute_once(kmip, version):
    client = kmip.at(version)
    key = client.create(ObjectGroup=["a", "b"], x_Barcode="7")
    names = dict.fromkeys(client.attributes(key).tags())
    assert {"UniqueIdentifier", "State", "ObjectGroup", "x-Barcode"} < names.keys()
    listed = client.call("GetAttributeList", UniqueIdentifier=key)
    assert listed.value == [T.UniqueIdentifier(key), *map(client.reference, names)]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_version_sees_nothing_that_is_newer(kmip_2, version):
    key = kmip_2.create(CryptographicUsageMask="Encrypt FPEEncrypt", x_when=Microseconds(5),
                        CryptographicParameters={"BlockCipherMode": "GCM", "TagLength": 16, "SaltLength": 4},
                        Link=[{"LinkType": kind, "LinkedObjectIdentifier": "a"}
                              for kind in ("CertificateLink", "ParentLink", "WrappingKeyLink")])
    theirs = T.Attribute(VendorIdentification="acme", AttributeName="shelf", AttributeValue=1)
    kmip_2.call("AddAttribute", T.UniqueIdentifier(key), T.NewAttribute(theirs))

    def known(**since: str) -> set[str]:
        return {name for name, first in since.items() if version >= first}

    found = kmip_2.at(version).attributes(key)
    since = {"Digest": "1.0", "Fresh": "1.1", "OriginalCreationDate": "1.2", "RandomNumberGenerator": "1.3",
             "Sensitive": "1.4", "KeyFormatType": "2.0", "x-when": "2.0", "acme-shelf": "2.0"}
    assert since.keys() & found.tags() == known(**since)
    assert set(found["Digest"].tags()) == known(HashingAlgorithm="1.0", DigestValue="1.0", KeyFormatType="1.1")
    assert set(found["CryptographicParameters"].tags()) == known(BlockCipherMode="1.0", TagLength="1.2",
                                                                 SaltLength="1.4")
    assert {link["LinkType"] for link in found.all("Link")} == known(CertificateLink="1.0", ParentLink="1.2",
                                                                     WrappingKeyLink="2.0")
    assert found["CryptographicUsageMask"] == mask(" ".join(known(Encrypt="1.0", FPEEncrypt="2.0")))


@pytest.mark.parametrize("attribute, before, since", [
    ({"CryptographicDomainParameters": {"RecommendedCurve": "SECP256K1"}}, "1.1", "1.2"),
    ({"CryptographicDomainParameters": {"RecommendedCurve": "CURVE25519"}}, "1.4", "2.0"),
    ({"ApplicationSpecificInformation": {"ApplicationNamespace": "tapes"}}, "1.2", "1.3"),
])
def test_a_structure_is_left_out_for_a_version_that_cannot_express_it(kmip_2, attribute, before, since):
    key = kmip_2.register(secret_data(b"word"), **attribute)
    assert [kmip_2.at(each).attributes(key, *attribute).plain() for each in (before, since)] == [{}, attribute]


def test_a_deletion_repeats_nothing_that_is_newer(kmip_2):
    key = kmip_2.create(CryptographicParameters={"BlockCipherMode": "GCM", "TagLength": 16}, x_when=Microseconds(5))
    old = kmip_2.at("1.0")
    deleted = old.call("DeleteAttribute", UniqueIdentifier=key, AttributeName="Cryptographic Parameters")
    assert deleted["Attribute"] == old.attribute(CryptographicParameters={"BlockCipherMode": "GCM"})
    assert old.call("DeleteAttribute", UniqueIdentifier=key, AttributeName="x-when").tags() == ["UniqueIdentifier"]
    assert kmip_2.attributes(key, "CryptographicParameters", "x-when").value == []


def test_version_1_edits_by_index_and_repeats_the_attribute(kmip):
    key = kmip.create(ObjectGroup="a")
    assert kmip.add_attribute(key, ObjectGroup="b")["Attribute"] == kmip.attribute(ObjectGroup="b", index=1)
    assert kmip.modify_attribute(key, ObjectGroup="c")["Attribute"] == kmip.attribute(ObjectGroup="c")
    second = kmip.attribute(ObjectGroup="d", index=1)
    assert kmip.call("ModifyAttribute", T.UniqueIdentifier(key), second)["Attribute"] == second

    deleted = kmip.call("DeleteAttribute", UniqueIdentifier=key, AttributeName="Object Group")
    assert deleted.value == [T.UniqueIdentifier(key), kmip.attribute(ObjectGroup="c")]
    assert kmip.call("GetAttributes", UniqueIdentifier=key, AttributeName="Object Group")["Attribute"] == second
    for index in (0, 2, -1):
        with refused("ItemNotFound"):
            kmip.call("DeleteAttribute", UniqueIdentifier=key, AttributeName="Object Group", AttributeIndex=index)
    kmip.call("DeleteAttribute", UniqueIdentifier=key, AttributeName="Object Group", AttributeIndex=1)
    assert groups(kmip, key) == []


def test_version_2_edits_by_the_current_value_and_returns_only_the_identifier(kmip_2):
    key = kmip_2.create(ObjectGroup=["a", "b", "c"])
    changed = kmip_2.call("ModifyAttribute", UniqueIdentifier=key, CurrentAttribute={"ObjectGroup": "b"},
                          NewAttribute={"ObjectGroup": "d"})
    assert changed.plain() == {"UniqueIdentifier": key}
    with refused("MultiValuedAttribute"):
        kmip_2.modify_attribute(key, ObjectGroup="e")
    with refused("AttributeInstanceNotFound"):
        kmip_2.call("DeleteAttribute", UniqueIdentifier=key, CurrentAttribute={"ObjectGroup": "b"})

    kmip_2.call("DeleteAttribute", UniqueIdentifier=key, CurrentAttribute={"ObjectGroup": "a"})
    assert groups(kmip_2, key) == ["d", "c"]
    kmip_2.call("DeleteAttribute", UniqueIdentifier=key, AttributeReference="ObjectGroup")
    with refused("AttributeNotFound"):
        kmip_2.modify_attribute(key, ObjectGroup="e")

    for group in "fg":
        kmip_2.call("SetAttribute", UniqueIdentifier=key, NewAttribute={"ObjectGroup": group})
        assert groups(kmip_2, key) == [group]


@pytest.mark.parametrize("version, read_only, second_value, too_late", [
    ("1.4", "PermissionDenied", "IllegalOperation", "PermissionDenied"),
    ("2.0", "AttributeReadOnly", "AttributeSingleValued", "PermissionDenied"),
    ("2.1", "AttributeReadOnly", "AttributeSingleValued", "WrongKeyLifecycleState"),
])
def test_edits_that_the_rules_forbid(kmip, version, read_only, second_value, too_late):
    client = kmip.at(version)
    key = client.create(active=True, ContactInformation="Joe")
    before = client.attributes(key)
    for attribute in ({"State": "Compromised"}, {"UniqueIdentifier": "a"}, {"CryptographicLength": 128}):
        with refused(read_only):
            client.modify_attribute(key, **attribute)
    with refused(read_only):
        client.call("DeleteAttribute", T.UniqueIdentifier(key), client.reference("Digest"))
    with refused(second_value):
        client.add_attribute(key, ContactInformation="Ann")
    with refused(too_late):
        client.modify_attribute(key, ActivationDate=2**40)
    assert client.attributes(key) == before


def test_an_operation_policy_name_is_accepted_and_not_kept(kmip):
    key = kmip.create(OperationPolicyName="default")
    assert kmip.add_attribute(key, OperationPolicyName="public")["Attribute"] == kmip.attribute(
        OperationPolicyName="public")
    assert "OperationPolicyName" not in kmip.attributes(key)


@pytest.mark.parametrize("attribute, words", [
    (T.Attribute(AttributeName="Colour", AttributeValue="red"), "no attribute 'Colour'"),
    (T.Attribute(AttributeName="x-empty"), "AttributeValue"),
    (T.Attribute(AttributeName="x-twice", AttributeValue=[1, 2]), "AttributeValue"),
    (T.Attribute(AttributeName="x-deep", AttributeValue={"Link": {"Data": b""}}), "no structure"),
    (T.Attribute(AttributeName="x-wide", AttributeValue={"Data": [b""] * 33}), "at most 32 fields"),
    (T.Attribute(AttributeName="Object Group", AttributeValue=5), "ObjectGroup"),
    (T.Attribute(VendorIdentification="", AttributeName="ObjectGroup", AttributeValue="a"), "empty"),
])
def test_a_malformed_attribute_is_refused_with_its_fault(kmip, attribute, words):
    with refused("InvalidField", words):
        kmip.call("AddAttribute", T.UniqueIdentifier(kmip.create()), attribute)


def test_version_2_refuses_a_tag_that_is_no_attribute_and_two_attributes_for_one(kmip_2):
    key = kmip_2.create()
    with refused("UnsupportedAttribute", "0x540001"):
        kmip_2.call("AddAttribute", T.UniqueIdentifier(key), T.NewAttribute(Item("0x540001", "Integer", 1)))
    with refused("InvalidField", "exactly one"):
        kmip_2.call("AddAttribute", UniqueIdentifier=key, NewAttribute={"Comment": "a", "Description": "b"})


def test_adjust_counts_from_zero_and_keeps_to_the_type(kmip_2):
    key = kmip_2.create(x_text="a", x_many=[1, 2], x_top=Long(2**63 - 1), DeactivationDate=2**40)
    assert adjust(kmip_2, key, "x-count", "Increment") == 1
    assert adjust(kmip_2, key, "x-count", "Decrement", 5) == -4
    assert adjust(kmip_2, key, "x-count", "Negate") == 4
    assert adjust(kmip_2, key, "x-flag", "Negate") is True
    assert adjust(kmip_2, key, "DeactivationDate", "Increment", Interval(60)) == 2**40 + 60

    for reason, *request in [("NumericRange", "x-count", "Increment", 2**31 - 1),
                             ("NumericRange", "x-top", "Increment"),
                             ("InvalidDataType", "x-text", "Increment"),
                             ("InvalidDataType", "x-count", "Increment", "1"),
                             ("InvalidDataType", "ActivationDate", "Increment"),
                             ("MultiValuedAttribute", "x-many", "Increment"),
                             ("AttributeReadOnly", "Sensitive", "Negate"),
                             ("AttributeReadOnly", "CryptographicLength", "Increment")]:
        with refused(reason):
            adjust(kmip_2, key, *request)


def test_no_adjustment_is_lost_when_clients_make_them_at_once(kmip_2):
    key, clients, each = kmip_2.create(), 4, 5

    def count(_) -> None:
        with Kmip(kmip_2.endpoint, "2.1") as client:
            for _ in range(each):
                adjust(client, key, "x-count", "Increment")

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(count, range(clients)))
    assert kmip_2.attributes(key, "x-count").all("x-count") == [clients * each]
