"""Attributes, their edits and plain objects, as keymill.v1 has them."""

import secrets

from harness.rpc import Client, pb

SIGN, VERIFY, ENCRYPT, DECRYPT = 1, 2, 4, 8
PAST, FUTURE = 1_000_000_000, 4_000_000_000


def attribute(label: str, **value):
    """attribute("ObjectGroup", text="a"), or with a vendor attribute("x-Barcode", integer=1)."""
    vendor, _, name = label.rpartition("-")
    return pb.Attribute(vendor=vendor, name=name, value=pb.AttributeValue(**value))


def structure(label: str, **fields: dict):
    """structure("Link", LinkType={"enumeration": 0x101}, ...)"""
    vendor, _, name = label.rpartition("-")
    return pb.Attribute(vendor=vendor, name=name,
                        fields=[pb.AttributeField(name=field, value=value) for field, value in fields.items()])


def name_attribute(text: str):
    return structure("Name", NameValue={"text": text}, NameType={"enumeration": 1})


def edit(action: str, target, **instance):
    """edit("DELETE", attribute(...), index=1)"""
    return pb.AttributeEdit(action=f"ATTRIBUTE_ACTION_{action}", attribute=target, **instance)


def plain(value):
    return getattr(value, value.WhichOneof("kind"))


def instances(key, label: str) -> dict:
    """By index. A structure is the list of its fields' values."""
    vendor, _, name = label.rpartition("-")
    return {each.index: plain(each.value) if each.HasField("value") else [plain(field.value) for field in each.fields]
            for each in key.attributes if (each.vendor, each.name) == (vendor, name)}


def value_of(key, label: str):
    """None if the key has no such attribute."""
    return instances(key, label).get(0)


def state_of(key) -> str:
    return pb.ObjectState.Name(key.object_state).removeprefix("OBJECT_STATE_")


def object_name(scope: str = "") -> str:
    return f"kmip.{scope or secrets.token_hex(6)}.{secrets.token_hex(16)}"


def new_aes(api: Client, *attributes, scope: str = "") -> str:
    kind = [attribute("ObjectType", enumeration=2), attribute("CryptographicAlgorithm", enumeration=3),
            attribute("CryptographicLength", integer=256)]
    return api.CreateObject(key=object_name(scope), attributes=[*kind, *attributes]).key.name


def new_signer(api: Client, *attributes) -> str:
    """The private half of a pair on P-256."""
    kind = [attribute("CryptographicAlgorithm", enumeration=6), attribute("CryptographicLength", integer=256)]
    public = pb.PublicObject(key=object_name(), attributes=[attribute("ObjectType", enumeration=3), *kind])
    return api.CreateObject(key=object_name(), attributes=[attribute("ObjectType", enumeration=4), *kind, *attributes],
                            public_object=public).key.name
