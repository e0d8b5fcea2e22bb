"""The flows of clients other than databases. None of them was run with the real client.

OpenBao's and kmip-go's are written from their source. The appliances are closed, so theirs are written from the
captures and descriptions in Cosmian/kms. Each gets only the grants that its flow needs.
"""

import contextlib
import hashlib
import http.client
import os
import ssl
import uuid

import pytest
from cryptography.hazmat.primitives import serialization

from harness.kmip import Kmip, material_of, operation, payload_of, read_attribute, receive, refused, secret_data
from harness.ttlv import Item, T, mask

AES_256 = {"CryptographicAlgorithm": "AES", "CryptographicUsageMask": "Encrypt Decrypt", "CryptographicLength": 256}


def negotiate(client: Kmip, *offered: str) -> Kmip:
    """As ovh/kmip-go does: it asks under 1.1, and takes the first version of the answer."""
    answer = client.at("1.1").call("DiscoverVersions", [client.at(each).protocol_version() for each in offered])
    major, minor = answer.all("ProtocolVersion")[0]
    return client.at(f"{major.value}.{minor.value}")


def test_flow_of_kmip_go(make_kmip):
    client = make_kmip(["key.create", "key.describe"])
    assert negotiate(client, "1.0").version == "1.0"
    agreed = negotiate(client, "1.4", "1.3", "1.2", "1.1", "1.0")
    assert agreed.version == "1.4"
    assert agreed.state(agreed.create()) == "PreActive"


def describe_as_openbao(client: Kmip, key: str) -> Item:
    return client.attributes(key, "ObjectType", "CryptographicAlgorithm", "CryptographicUsageMask", "Link")


@pytest.mark.parametrize("version", ["1.2", "1.3", "1.4"])
def test_flow_of_openbaos_seal_with_aes(make_kmip, version):
    """From wrappers/kmip in openbao/go-kms-wrapping. It brings its own nonce, and stores the tag after the data."""
    client = negotiate(make_kmip(["key.describe", "encrypt", "decrypt", "aes.nonce"]), version)
    key, root_key, nonce = make_kmip(scope=client.scope).create(active=True), os.urandom(32), os.urandom(12)
    assert describe_as_openbao(client, key).plain() == {"ObjectType": "SymmetricKey", "CryptographicAlgorithm": "AES",
                                                        "CryptographicUsageMask": mask("Encrypt Decrypt")}

    how = {"BlockCipherMode": "GCM", "CryptographicAlgorithm": "AES", "IVLength": 12, "TagLength": 16}
    sealed = client.call("Encrypt", UniqueIdentifier=key, CryptographicParameters=how, Data=root_key,
                         IVCounterNonce=nonce)
    stored = sealed["Data"] + sealed.get("AuthenticatedEncryptionTag", b"")
    assert len(stored) == 32 + 16

    # An upgrade of either side can change the version between sealing and unsealing.
    for later, data, tag in [("1.2", stored, None), ("1.4", stored[:-16], stored[-16:])]:
        assert client.at(later).call("Decrypt", UniqueIdentifier=key, CryptographicParameters=how, Data=data,
                                     IVCounterNonce=nonce, AuthenticatedEncryptionTag=tag)["Data"] == root_key


def test_flow_of_openbaos_seal_with_rsa(make_kmip):
    client = negotiate(make_kmip(["key.describe", "encrypt", "decrypt"]), "1.4", "1.3", "1.2")
    private, _ = make_kmip(scope=client.scope).create_pair(True, {"CryptographicUsageMask": "Decrypt"},
                                                           {"CryptographicUsageMask": "Encrypt"})
    described = describe_as_openbao(client, private)
    assert (described["ObjectType"], described["Link"]["LinkType"]) == ("PrivateKey", "PublicKeyLink")
    public = described["Link"]["LinkedObjectIdentifier"]
    described = describe_as_openbao(client, public)
    assert (described["ObjectType"], described["CryptographicAlgorithm"]) == ("PublicKey", "RSA")

    for digest in ("SHA_256", "SHA_384", "SHA_512"):
        how = {"PaddingMethod": "OAEP", "HashingAlgorithm": digest, "CryptographicAlgorithm": "RSA",
               "MaskGenerator": "MGF1", "MaskGeneratorHashingAlgorithm": digest}
        root_key = os.urandom(32)
        sealed = client.call("Encrypt", UniqueIdentifier=public, CryptographicParameters=how, Data=root_key)
        opened = client.call("Decrypt", UniqueIdentifier=private, CryptographicParameters=how, Data=sealed["Data"])
        assert opened["Data"] == root_key


def test_flow_of_vcenter(make_kmip):
    """It gives even a lone item an id, and uses a key that it never activates."""
    client = make_kmip(["key.create", "key.export", "key.describe", "object.update"], version="1.1")

    def ask(name: str, *parts: Item, **named) -> Item:
        kind, payload = operation(name, *parts, **named)
        result, = client.batch(T.BatchItem(kind, T.UniqueBatchItemID(b"\x51\x4c\x4b\x43\1\0\0\0"), payload))
        return payload_of(result)

    assert client.protocol_version() in ask("DiscoverVersions").all("ProtocolVersion")
    assert ask("Query", QueryFunction="QueryServerInformation")["VendorIdentification"]
    key = ask("Create", T.ObjectType("SymmetricKey"), client.template(**AES_256))["UniqueIdentifier"]
    assert ask("GetAttributes", UniqueIdentifier=key, AttributeName="x-Product_Version").tags() == ["UniqueIdentifier"]

    notes = {"x-Product_Version": "7.0.3 build-1", "x-Vendor": "VMware, Inc.", "x-Product": "VMware vSphere"}
    results = client.batch(*(operation("AddAttribute", T.UniqueIdentifier(key), each)
                             for each in client.attribute_list(**notes)))
    assert [read_attribute(payload_of(each)["Attribute"]).value for each in results] == list(notes.values())
    assert client.attributes(key, *notes).plain() == notes
    assert len(material_of(ask("Get", UniqueIdentifier=key))) == 32


class ConnectionPerCall(Kmip):
    def exchange(self, request: bytes) -> bytes:
        with contextlib.closing(self):
            return super().exchange(request)


def test_flow_of_synology_dsm(make_kmip):
    role = make_kmip(["key.create", "key.import", "key.list", "key.export", "key.describe", "object.update"])
    client = ConnectionPerCall(role.endpoint, "1.2")
    volume, passphrase = str(uuid.uuid4()), os.urandom(72)
    offered = client.call("Query", QueryFunction=["QueryOperations", "QueryObjects", "QueryServerInformation",
                                                  "QueryApplicationNamespaces", "QueryExtensionList",
                                                  "QueryExtensionMap"])
    assert "SecretData" in offered.all("ObjectType") and "ModifyAttribute" in offered.all("Operation")
    assert client.locate(Name=volume) == []

    first_name = hashlib.sha512(volume.encode()).hexdigest()
    secret = client.register(secret_data(passphrase), CryptographicUsageMask="Verify", OperationPolicyName="default",
                             Name=first_name)
    # It goes on only if the answer repeats the attribute.
    assert read_attribute(client.modify_attribute(secret, Name=volume)["Attribute"])["NameValue"] == volume
    assert (client.locate(Name=volume), client.locate(Name=first_name)) == ([secret], [])

    client.activate(secret)
    names = client.call("GetAttributeList", UniqueIdentifier=secret).all("AttributeName")
    described = client.call("GetAttributes", UniqueIdentifier=secret, AttributeName=names)
    assert {each["AttributeName"] for each in described.all("Attribute")} == set(names) >= {"Name", "State"}
    assert client.get(secret) == passphrase


class ResumingClient(Kmip):
    """Each call has a new connection, which offers the TLS 1.2 session of the one before."""

    def __init__(self, *args) -> None:
        super().__init__(*args)
        self.context, self.session = self.endpoint.context(), None
        self.context.maximum_version = ssl.TLSVersion.TLSv1_2

    def exchange(self, request: bytes) -> bytes:
        with self.endpoint.connect(self.context, session=self.session) as link:
            link.sendall(request)
            self.session = link.session
            return receive(link)


def test_flow_of_veeam(make_kmip):
    role = make_kmip(["key.create", "key.list", "key.export", "key.delete", "object.update"])
    client = ResumingClient(role.endpoint, "1.4")
    private, public = client.create_pair(active=True)
    assert client.locate(ObjectType="PublicKey") == [public]

    halves = {}
    for kind, identifier in [("PublicKey", public), ("PrivateKey", private)]:
        value = client.call("Get", UniqueIdentifier=identifier)[kind]["KeyBlock"]["KeyValue"]
        assert value.tags() == ["KeyMaterial"]  # Its decoder stops at anything else.
        halves[kind] = value["KeyMaterial"]
    assert (serialization.load_der_private_key(halves["PrivateKey"], None).public_key().public_numbers()
            == serialization.load_der_public_key(halves["PublicKey"]).public_numbers())

    # The description names no Revoke, but the standard forbids destroying an active key.
    for identifier in (private, public):
        with refused("PermissionDenied"):
            client.destroy(identifier)
        client.revoke(identifier)
        client.destroy(identifier)
    assert client.locate() == []


class HttpsClient(Kmip):
    def exchange(self, request: bytes) -> bytes:
        link = http.client.HTTPSConnection(self.endpoint.host, self.endpoint.port, context=self.endpoint.context())
        with contextlib.closing(link):
            link.request("POST", "/kmip", request, {"Content-Type": "application/octet-stream"})
            response = link.getresponse()
            assert response.status == 200
            return response.read()


def test_flow_of_vast(make_kmip):
    role = make_kmip(["key.create", "key.list", "key.export", "key.describe", "key.delete", "object.update"])
    client = HttpsClient(role.endpoint, "1.4")
    assert client.protocol_version() in client.call("DiscoverVersions").all("ProtocolVersion")
    name, old = f"VAST_EKM_KEY_2_{uuid.uuid4()}_0", client.create()
    for attribute in ({"Name": name}, {"ObjectGroup": "group"}, {"OperationPolicyName": "default"}):
        assert client.add_attribute(old, **attribute)["UniqueIdentifier"] == old
    client.activate(old)
    assert client.locate(Name=name) == [old]
    material, polled = client.get(old), client.attributes(old, "State", "ActivationDate")
    assert polled["State"] == "Active" and polled["ActivationDate"] > 0

    new = client.call("ReKey", UniqueIdentifier=old)["UniqueIdentifier"]
    assert client.locate(Name=name) == [new]
    assert client.get(new) != material == client.get(old)
    assert (client.state(old), client.state(new)) == ("Active", "Active")

    client.revoke(new)
    assert client.locate(Name=name) == [new]
    client.destroy(new)
    assert client.locate(Name=name) == []


@pytest.mark.parametrize("version", ["1.0", "1.4"])
def test_flow_of_fortigate(make_kmip, version):
    """It sends a password in each header, and puts Locate's filter in a template, where the standard has none."""
    client = make_kmip(["key.create", "key.list", "key.export", "object.update"], version=version)
    login = {"Credential": {"CredentialType": "UsernameAndPassword",
                            "CredentialValue": {"Username": "fortigate", "Password": "ignored"}}}

    def ask(name: str, *parts: Item) -> Item:
        result, = client.batch(operation(name, *parts), Authentication=login)
        return payload_of(result)

    def find(name: str) -> list[str]:
        return ask("Locate", T.MaximumItems(1), client.template(Name=name)).all("UniqueIdentifier")

    keys = {name: ask("Create", T.ObjectType("SymmetricKey"), client.template(**AES_256, Name=name))["UniqueIdentifier"]
            for name in ("tunnel-1", "tunnel-2")}
    assert [find(name) for name in (*keys, "tunnel-3")] == [[keys["tunnel-1"]], [keys["tunnel-2"]], []]
    ask("Activate", T.UniqueIdentifier(keys["tunnel-1"]))
    assert len(material_of(ask("Get", T.UniqueIdentifier(keys["tunnel-1"])))) == 32
