"""A KMIP client for tests. harness/ttlv.py says how items are written and read.

    key = kmip.create(Name="orders", active=True)
    assert kmip.attributes(key)["State"] == "Active"
    reply = kmip.at("2.1").call("Encrypt", UniqueIdentifier=key, CryptographicParameters={...}, Data=b"text")
    assert kmip.fails("Destroy", UniqueIdentifier=key).reason == "PermissionDenied"

Attributes are keywords, or items, in the form of KMIP 2, and the client writes them as its version wants. Name may be
just the text, and x_Barcode stands for the custom attribute "x-Barcode".
"""

import contextlib
import dataclasses
import http.client
import json
import re
import socket
import ssl
from pathlib import Path
from typing import Any, Iterator

import pytest

from harness.cluster import Cluster
from harness.rpc import pb
from harness.sockets import read_exactly
from harness.ttlv import TAGS, Item, T, decode, encode, fields, item, retag
from harness.waiting import unique

VERSIONS = ["1.0", "1.1", "1.2", "1.3", "1.4", "2.0", "2.1"]
TIMEOUT_SECONDS = 60
GRANTS = ["key.create", "key.import", "key.export", "key.describe", "key.list", "key.delete", "object.update",
          "encrypt", "decrypt", "sign", "verify", "hmac", "hmac.verify", "aes.cbc", "aes.nonce", "hash", "random"]


def spaced(tag: str) -> str:
    """An attribute's name in KMIP 1."""
    if tag not in TAGS:
        return tag
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", tag)
    return words.replace("X_509", "X.509").replace("PKCS_12", "PKCS#12")


TAGS_BY_SPACED_NAME = {spaced(tag): tag for tag in TAGS}


def attribute_items(*given: Item, **named: Any) -> list[Item]:
    made = fields(*given, **{re.sub("^x_", "x-", tag): value for tag, value in named.items()})
    return [T.Name(NameValue=each.value, NameType="UninterpretedTextString")
            if (each.tag, each.type) == ("Name", "TextString") else each for each in made]


def read_attribute(source: Item) -> Item:
    """From the form of either version to an item whose tag is the attribute's name."""
    if source.tag != "Attribute":
        return source
    name, value = source["AttributeName"], source.items("AttributeValue")[0]
    if "VendorIdentification" in source:
        return retag(value, f"{source['VendorIdentification']}-{name}")
    return retag(value, name if name[:2] in ("x-", "y-") else TAGS_BY_SPACED_NAME[name])


def key_block(material: bytes | dict, key_format: str = "Raw", algorithm: str | None = None,
              bits: int | None = None) -> Item:
    return T.KeyBlock(KeyFormatType=key_format, KeyValue={"KeyMaterial": material}, CryptographicAlgorithm=algorithm,
                      CryptographicLength=bits)


def symmetric_key(material: bytes, algorithm: str = "AES") -> Item:
    return T.SymmetricKey(key_block(material, "Raw", algorithm, len(material) * 8))


def secret_data(material: bytes, kind: str = "Password") -> Item:
    return T.SecretData(T.SecretDataType(kind), key_block(material, "Opaque"))


def opaque_object(material: bytes) -> Item:
    return T.OpaqueObject(OpaqueDataType=0x80000000, OpaqueDataValue=material)


def certificate(der: bytes) -> Item:
    return T.Certificate(CertificateType="X_509", CertificateValue=der)


def material_of(payload: Item) -> Any:
    """The bytes in a response to Get, or the structure of a transparent key."""
    found, = (each for each in payload.walk() if each.tag in ("KeyMaterial", "OpaqueDataValue", "CertificateValue"))
    return found if found.type == "Structure" else found.value


def operation(name: str | int, *parts: Item | list[Item], **named: Any) -> Item:
    """One item of a batch."""
    return T.BatchItem(T.Operation(name), Item("RequestPayload", "Structure", fields(*parts, **named)))


class KmipError(Exception):
    def __init__(self, result: Item) -> None:
        self.reason, self.message = result["ResultReason"], result["ResultMessage"]
        super().__init__(f"{result.get('Operation', 'The request')} failed with {self.reason}: {self.message}")


def payload_of(result: Item) -> Item:
    """Of a response's batch item. Raises KmipError for a failure."""
    if result["ResultStatus"] != "Success":
        raise KmipError(result)
    return result["ResponsePayload"]


@contextlib.contextmanager
def refused(reason: str, words: str = "") -> Iterator[None]:
    """The block must fail for this reason, with these words in the message."""
    with pytest.raises(KmipError) as caught:
        yield
    assert caught.value.reason == reason and words in caught.value.message, caught.value


@dataclasses.dataclass
class Endpoint:
    """A KMIP port, and the files with which a client connects to it."""
    address: str
    ca: Path
    cert: Path
    key: Path

    @classmethod
    def of(cls, cluster: Cluster, coordinator: int = 1) -> "Endpoint":
        files = (Path(cluster.env[f"KEYMILL_KMIP_{name}"]) for name in ("CA", "CERT", "KEY"))
        return cls(cluster.front("kmip", coordinator), *files)

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0]

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca)
        context.load_cert_chain(self.cert, self.key)
        return context

    def connect(self, context: ssl.SSLContext | None = None, **options: Any) -> ssl.SSLSocket:
        plain = socket.create_connection((self.host, self.port), TIMEOUT_SECONDS)
        return (context or self.context()).wrap_socket(plain, server_hostname=self.host, **options)


class Https(http.client.HTTPSConnection):
    @classmethod
    def to(cls, port: Endpoint) -> contextlib.closing:
        return contextlib.closing(cls(port.host, port.port, timeout=TIMEOUT_SECONDS, context=port.context()))

    def ask(self, path: str, body: Any, content_type: str = "application/json", method: str = "POST"):
        self.request(method, path, body if isinstance(body, bytes) else json.dumps(body),
                     {"Content-Type": content_type})
        reply = self.getresponse()
        text, kind = reply.read(), reply.getheader("Content-Type")
        return reply.status, json.loads(text) if kind == "application/json" else text


def receive(link: socket.socket) -> bytes:
    """One whole message. Raises EOFError if the server closes first."""
    header = read_exactly(link, 8)
    return header + read_exactly(link, int.from_bytes(header[4:], "big"))


class Kmip:
    """It connects at the first call, and again after `close`."""

    def __init__(self, endpoint: Endpoint, version: str = "1.4", scope: str = "", role: str = "") -> None:
        self.endpoint, self.version, self.scope, self.role = endpoint, version, scope, role
        self._links: list[ssl.SSLSocket] = []  # At most one, which the clients from `at` share.

    def at(self, version: str) -> "Kmip":
        """The same connection, speaking another version."""
        other = Kmip(self.endpoint, version, self.scope, self.role)
        other._links = self._links
        return other

    @property
    def link(self) -> ssl.SSLSocket:
        if not self._links:
            self._links.append(self.endpoint.connect())
        return self._links[0]

    def close(self) -> None:
        while self._links:
            self._links.pop().close()

    def __enter__(self) -> "Kmip":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # ---- Messages

    def exchange(self, request: bytes) -> bytes:
        self.link.sendall(request)
        return receive(self.link)

    def protocol_version(self) -> Item:
        major, minor = map(int, self.version.split("."))
        return T.ProtocolVersion(ProtocolVersionMajor=major, ProtocolVersionMinor=minor)

    def message(self, *operations: Item, **header: Any) -> Item:
        """The keywords are further fields of the header. Several operations get ids, as the standard wants."""
        if len(operations) > 1:
            operations = tuple(T.BatchItem(each.value[0], T.UniqueBatchItemID(b"%d" % index), each.value[1:])
                               for index, each in enumerate(operations))
        return T.RequestMessage(T.RequestHeader(self.protocol_version(), **header, BatchCount=len(operations)),
                                *operations)

    def send(self, request: Item | bytes) -> Item:
        """Returns the whole ResponseMessage, unchecked but for its encoding."""
        return decode(self.exchange(request if isinstance(request, bytes) else encode(request)))

    def batch(self, *operations: Item, **header: Any) -> list[Item]:
        """Returns the response's batch items, failed or not. `payload_of` opens one."""
        request = self.message(*operations, **header)
        response = self.send(request)
        head, results = response["ResponseHeader"], response.all("BatchItem")
        assert response.tag == "ResponseMessage" and head["ProtocolVersion"] == self.protocol_version(), response
        assert head["TimeStamp"] > 0 and head["BatchCount"] == len(results), response
        for asked, result in zip(request.all("BatchItem"), results):
            if "Operation" in result:
                assert all(result.get(tag) == asked.get(tag) for tag in ("Operation", "UniqueBatchItemID")), response
        return results

    def call(self, name: str | int, *parts: Item | list[Item], **named: Any) -> Item:
        """One operation. Returns its ResponsePayload, or raises KmipError."""
        result, = self.batch(operation(name, *parts, **named))
        return payload_of(result)

    def fails(self, name: str | int, *parts: Item | list[Item], **named: Any) -> KmipError:
        with pytest.raises(KmipError) as caught:
            self.call(name, *parts, **named)
        return caught.value

    # ---- Attributes in the form of this version

    @property
    def is_version_2(self) -> bool:
        return self.version >= "2"

    def attribute(self, *given: Item, index: int | None = None, **named: Any) -> Item:
        """Exactly one."""
        only, = attribute_items(*given, **named)
        value = retag(only, "AttributeValue")
        if not self.is_version_2:
            return T.Attribute(AttributeName=spaced(only.tag), AttributeIndex=index, AttributeValue=value)
        if only.tag.startswith("x-"):
            return T.Attribute(VendorIdentification="x", AttributeName=only.tag[2:], AttributeValue=value)
        return only

    def attribute_list(self, *given: Item, **named: Any) -> list[Item]:
        return [self.attribute(each) for each in attribute_items(*given, **named)]

    def template(self, *given: Item, of: str = "", **named: Any) -> Item:
        """TemplateAttribute or Attributes. `of` is Common, PrivateKey or PublicKey for those of a pair."""
        tag = of + ("Attributes" if self.is_version_2 else "TemplateAttribute")
        return Item(tag, "Structure", self.attribute_list(*given, **named))

    def reference(self, name: str) -> Item:
        if not self.is_version_2:
            return T.AttributeName(spaced(name))
        if name.startswith("x-"):
            return Item("AttributeReference", "Structure", fields(VendorIdentification="x", AttributeName=name[2:]))
        return item("AttributeReference", name)

    # ---- The common operations

    def create(self, active: bool = False, **attributes: Any) -> str:
        """AES-256 for encryption, unless the attributes say otherwise."""
        usual = {"CryptographicAlgorithm": "AES", "CryptographicLength": 256,
                 "CryptographicUsageMask": "Encrypt Decrypt"}
        made = self.call("Create", T.ObjectType("SymmetricKey"), self.template(**usual | attributes))
        return self._activated(made["UniqueIdentifier"], active)

    def create_pair(self, active: bool = False, private: dict | None = None, public: dict | None = None,
                    **common: Any) -> tuple[str, str]:
        """The private and the public half. RSA-2048 for signing, unless the attributes say otherwise."""
        usual = {} if "CryptographicAlgorithm" in common else {"CryptographicAlgorithm": "RSA",
                                                               "CryptographicLength": 2048}
        made = self.call("CreateKeyPair", self.template(of="Common", **usual | common),
                         self.template(of="PrivateKey", **{"CryptographicUsageMask": "Sign"} | (private or {})),
                         self.template(of="PublicKey", **{"CryptographicUsageMask": "Verify"} | (public or {})))
        return (self._activated(made["PrivateKeyUniqueIdentifier"], active),
                self._activated(made["PublicKeyUniqueIdentifier"], active))

    def register(self, thing: Item, active: bool = False, **attributes: Any) -> str:
        """The thing is such as symmetric_key(...) or secret_data(...)."""
        made = self.call("Register", T.ObjectType(thing.tag), self.template(**attributes), thing)
        return self._activated(made["UniqueIdentifier"], active)

    def _activated(self, identifier: str, active: bool) -> str:
        if active:
            self.activate(identifier)
        return identifier

    def get(self, identifier: str, key_format: str | None = None) -> Any:
        """The object's material."""
        return material_of(self.call("Get", UniqueIdentifier=identifier, KeyFormatType=key_format))

    def attributes(self, identifier: str, *names: str) -> Item:
        """These or all, as a structure whose tags are their names, in any version."""
        payload = self.call("GetAttributes", T.UniqueIdentifier(identifier), *map(self.reference, names))
        found = payload["Attributes"] if self.is_version_2 else payload.items("Attribute")
        return Item("Attributes", "Structure", [read_attribute(each) for each in found])

    def state(self, identifier: str) -> str:
        return self.attributes(identifier, "State")["State"]

    def add_attribute(self, identifier: str, **one: Any) -> Item:
        return self.call("AddAttribute", T.UniqueIdentifier(identifier), self._new_attribute(one))

    def modify_attribute(self, identifier: str, **one: Any) -> Item:
        return self.call("ModifyAttribute", T.UniqueIdentifier(identifier), self._new_attribute(one))

    def _new_attribute(self, one: dict) -> Item:
        return T.NewAttribute(self.attribute(**one)) if self.is_version_2 else self.attribute(**one)

    def locate(self, *given: Item, limit: int | None = None, offset: int | None = None, **named: Any) -> list[str]:
        wanted = self.template(*given, **named) if self.is_version_2 else self.attribute_list(*given, **named)
        return self.call("Locate", fields(MaximumItems=limit, OffsetItems=offset), wanted).all("UniqueIdentifier")

    def activate(self, identifier: str) -> None:
        self.call("Activate", UniqueIdentifier=identifier)

    def revoke(self, identifier: str, reason: str = "CessationOfOperation", **named: Any) -> None:
        self.call("Revoke", UniqueIdentifier=identifier, RevocationReason={"RevocationReasonCode": reason}, **named)

    def destroy(self, identifier: str) -> None:
        self.call("Destroy", UniqueIdentifier=identifier)


def issue_certificate(cluster: Cluster, name: str) -> Endpoint:
    """A certificate for the DNS name, from the authority that the cluster's KMIP port trusts. No role has it yet."""
    shared = Endpoint.of(cluster)
    folder = shared.cert.parent
    cluster.kmsctl("pki", "issue", "client", name, "--dir", folder, "--dns", name)
    return dataclasses.replace(shared, cert=folder / f"{name}.crt", key=folder / f"{name}.key")


def new_client(cluster: Cluster, grants: list[str] = GRANTS, scope: str = "", rules: list | tuple = (),
               version: str = "1.4", namespace: str = "", forbid_export: bool = False, **role_fields: Any) -> Kmip:
    """A client with a certificate, role and policy of its own, all named as its `role`, and by default a new scope.

    The grants are on its scope. `rules` are further pb.Rule, such as on another client's scope.
    """
    name, scope = unique("kmip"), scope or unique("scope")
    own = [pb.Rule(operations=grants, keys=[f"kmip.{scope}.*"])] if grants else []
    binding = pb.KmipBinding(certificate_names=[name], scope=scope, forbid_export=forbid_export)
    admin = cluster.grpc(namespace=namespace)
    admin.PutPolicy(policy=pb.Policy(name=name, rules=[*own, *rules]))
    admin.PutRole(role=pb.Role(name=name, policies=[name], kmip=binding, **role_fields))
    return Kmip(issue_certificate(cluster, name), version, scope, name)
