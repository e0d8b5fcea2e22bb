"""KMIP's Locate: its filters, its pages and the ID placeholder."""

import dataclasses

import pytest

from harness.kmip import Endpoint, Kmip, operation, payload_of, refused, secret_data
from harness.ttlv import T, Time
from harness.waiting import unique

NEVER = 2**63 - 1


@dataclasses.dataclass
class Group:
    name: str
    active: str
    fetched: str
    secret: str

    @property
    def newest_first(self) -> list[str]:
        return [self.secret, self.fetched, self.active]


@pytest.fixture(scope="module")
def group(cluster) -> Group:
    name = unique("group")
    with Kmip(Endpoint.of(cluster)) as client:
        active = client.create(ObjectGroup=name, Name=name, ActivationDate=1000, x_shelf=1)
        fetched = client.create(ObjectGroup=name, CryptographicLength=128, CryptographicUsageMask="Decrypt", x_shelf=2)
        client.get(fetched)
        client.destroy(client.create(ObjectGroup=name))
        return Group(name, active, fetched, client.register(secret_data(b"word"), ObjectGroup=name))


@pytest.fixture(params=["1.0", "1.4", "2.1"])
def client(kmip, request):
    return kmip.at(request.param)


def request(client, group: Group, **fields):
    wanted = client.template if client.is_version_2 else client.attribute
    return operation("Locate", T.RequestPayload(**fields).value, wanted(ObjectGroup=group.name))


def locate(client, group: Group, **fields):
    return payload_of(client.batch(request(client, group, **fields))[0])


def test_every_filter_must_match(client, group):
    for filters, expected in [
        ({}, group.newest_first),
        ({"Name": group.name}, [group.active]),
        ({"Name": group.name, "ObjectType": "SecretData"}, []),
        ({"CryptographicAlgorithm": "AES", "CryptographicLength": 128}, [group.fetched]),
        ({"CryptographicUsageMask": "Decrypt"}, [group.fetched, group.active]),
        ({"CryptographicUsageMask": "Encrypt Decrypt"}, [group.active]),
        ({"ActivationDate": [999, 1001]}, [group.active]),
        ({"ActivationDate": 999}, []),
        ({"ActivationDate": NEVER}, [group.secret, group.fetched]),
        ({"ActivationDate": [NEVER, 1000]}, group.newest_first),
        ({"ActivationDate": [1001, NEVER - 1]}, []),
        ({"x_absent": Time(NEVER)}, []),
        ({"x_shelf": 2}, [group.fetched]),
        ({"x_shelf": "2"}, []),
        ({"x_absent": 2}, []),
        ({"OperationPolicyName": "default"}, group.newest_first),
        ({"OperationPolicyName": "public"}, []),
        ({"Name": {}}, [group.active]),
        ({"State": "PreActive"}, [group.secret, group.fetched]),
        ({"State": ["PreActive", "Active"]}, []),
        ({"State": "Destroyed"}, []),
        ({"UniqueIdentifier": group.secret}, [group.secret]),
        ({"UniqueIdentifier": group.secret, "ObjectType": "SymmetricKey"}, []),
        ({"UniqueIdentifier": [group.secret, group.active]}, []),
        ({"UniqueIdentifier": group.secret[:-1]}, []),
    ]:
        assert client.locate(ObjectGroup=group.name, **filters) == expected, filters


def test_filters_count_in_a_template_attribute_and_whatever_their_index(kmip, group):
    found = kmip.call("Locate", kmip.attribute(ObjectGroup=group.name, index=3), kmip.template(x_shelf=1))
    assert found.all("UniqueIdentifier") == [group.active]


@pytest.mark.parametrize("field, reason, words", [
    (T.Attribute(AttributeName="Colour", AttributeValue="red"), "InvalidField", "Colour"),
    (T.Attribute(AttributeName="State", AttributeValue="Active"), "InvalidField", "State"),
    (T.Attribute(AttributeName="Object Group", AttributeValue=5), "InvalidField", "ObjectGroup"),
    (T.Attribute(AttributeName="Object Group", AttributeValue={}), "InvalidField", "empty structure"),
    (T.Attribute(AttributeName="x-shelf", AttributeValue={}), "InvalidField", "empty structure"),
    (T.Name(NameValue="a", NameType="URI"), "InvalidField", "Name"),
    (T.MaximumItems(-1), "InvalidField", "negative"),
    (T.ObjectGroupMember("GroupMemberDefault"), "InvalidField", "needs an ObjectGroup"),
    (T.StorageStatusMask("DestroyedStorage"), "FeatureNotSupported", "destroyed"),
])
def test_a_filter_that_cannot_be_applied_is_refused(kmip, field, reason, words):
    with refused(reason, words):
        kmip.call("Locate", field)


def test_pages_follow_each_other_in_any_version(client, group):
    pages = [client.locate(ObjectGroup=group.name, limit=2, offset=offset) for offset in (0, 2, 3)]
    assert pages == [group.newest_first[:2], group.newest_first[2:], []]


def test_located_items_is_given_when_it_is_known(kmip, group):
    assert locate(kmip, group, MaximumItems=0).plain() == {"LocatedItems": 3}
    assert locate(kmip, group, OffsetItems=2).plain() == {"LocatedItems": 3, "UniqueIdentifier": group.active}
    assert "LocatedItems" not in locate(kmip, group, MaximumItems=2)
    assert "LocatedItems" not in locate(kmip, group, OffsetItems=7)
    assert "LocatedItems" not in locate(kmip.at("1.2"), group)


def test_storage_status_and_group_members(kmip, group):
    for fields, expected in [({"StorageStatusMask": 1}, group.newest_first), ({"StorageStatusMask": 2}, []),
                             ({"StorageStatusMask": 3}, group.newest_first),
                             ({"ObjectGroupMember": "GroupMemberFresh"}, [group.secret, group.active]),
                             ({"ObjectGroupMember": "GroupMemberDefault"}, [group.secret])]:
        assert locate(kmip, group, **fields).all("UniqueIdentifier") == expected, fields


@pytest.mark.parametrize("fields, is_lone", [({"MaximumItems": 1}, True), ({}, False), ({"OffsetItems": 2}, False),
                                             ({"OffsetItems": 3}, False), ({"MaximumItems": -1}, False)])
def test_only_a_lone_match_becomes_the_placeholder(kmip, group, fields, is_lone):
    *_, last = kmip.batch(operation("Locate", kmip.attribute(Name=group.name)), request(kmip, group, **fields),
                          operation("GetAttributeList"), BatchErrorContinuationOption="Continue")
    assert last["ResultStatus"] == ("Success" if is_lone else "OperationFailed")
    assert not is_lone or payload_of(last)["UniqueIdentifier"] == group.secret


@pytest.mark.parametrize("unserved, outcome", [("DeriveKey", "OperationFailed"), ("ObtainLease", "Success")])
def test_a_refused_operation_that_would_make_an_object_empties_the_placeholder(kmip, group, unserved, outcome):
    results = kmip.batch(operation("Locate", kmip.attribute(Name=group.name)), operation(unserved),
                         operation("GetAttributeList"), BatchErrorContinuationOption="Continue")
    assert [result["ResultStatus"] for result in results] == ["Success", "OperationFailed", outcome]
