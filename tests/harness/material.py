"""Making objects through keymill.v1, with KMIP's names for the values of their attributes."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from harness.rpc import Client, pb
from harness.ttlv import VALUES
from harness.waiting import unique

DER = serialization.Encoding.DER


def number(tag: str, name: str) -> int:
    """number("KeyFormatType", "Raw") is 1."""
    return VALUES[tag][name]


def _value(tag: str, value: object):
    if isinstance(value, str):
        known = value in VALUES.get(tag, ())
        return pb.AttributeValue(enumeration=number(tag, value)) if known else pb.AttributeValue(text=value)
    if tag.endswith("Date"):
        return pb.AttributeValue(time=value)
    return pb.AttributeValue(**{{bool: "boolean", int: "integer", bytes: "data"}[type(value)]: value})


def attributes(**given: object) -> list:
    """A dict is a structure."""
    return [pb.Attribute(name=name, fields=[{"name": tag, "value": _value(tag, each)} for tag, each in value.items()])
            if isinstance(value, dict) else pb.Attribute(name=name, value=_value(name, value))
            for name, value in given.items()]


def values(key, name: str) -> list:
    """The instances of one attribute, as numbers, texts, bytes and dicts."""
    def plain(value):
        return getattr(value, value.WhichOneof("kind"))
    return [{field.name: plain(field.value) for field in each.fields} if each.fields else plain(each.value)
            for each in key.attributes if each.name == name]


def make(api: Client, object_type: str, material: bytes = b"", **given: object):
    return api.CreateObject(key=unique(), material=material, attributes=attributes(ObjectType=object_type, **given)).key


def make_pair(api: Client, names: tuple[str, str] | None = None, public: dict | None = None, **given: object):
    private_name, public_name = names or (unique(), unique())
    made = api.CreateObject(key=private_name, attributes=attributes(ObjectType="PrivateKey", **given), public_object={
        "key": public_name, "attributes": attributes(ObjectType="PublicKey", **public or {})})
    return made.key, made.public_key


def private_der(key, form: str) -> bytes:
    formats = serialization.PrivateFormat
    return key.private_bytes(DER, formats.PKCS8 if form == "PKCS_8" else formats.TraditionalOpenSSL,
                             serialization.NoEncryption())


def public_der(key, form: str) -> bytes:
    formats = serialization.PublicFormat
    return key.public_key().public_bytes(DER, formats.PKCS1 if form == "PKCS_1" else formats.SubjectPublicKeyInfo)


def certificate(key, subject: str = "CN=leaf", issuer: str = "CN=issuer", serial: int = 1) -> x509.Certificate:
    start = datetime.datetime(2020, 1, 1)
    return x509.CertificateBuilder(x509.Name.from_rfc4514_string(issuer), x509.Name.from_rfc4514_string(subject),
                                   key.public_key(), serial, start, start.replace(year=2021)).sign(key, hashes.SHA256())
