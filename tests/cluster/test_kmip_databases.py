"""Databases that keep their keys in Keymill. Those with a recipe in docs/kmip.md get the role that it gives them.

Only libmongocrypt is the real client. The other flows are written from the source that each names, and were not run
with the database itself. They send its requests, and assert what its code needs of the answers.
"""

import os
import re
import time
import uuid

import pytest

from harness import unique
from harness.kmip import (Kmip, key_block, material_of, operation, payload_of, read_attribute, refused, secret_data,
                          symmetric_key)
from harness.kmip_libraries import MongoCrypt, MongoCryptError
from harness.kmip_recipes import follow_recipe
from harness.ttlv import VALUES, Item, T, decode, encode

AES_256 = {"CryptographicAlgorithm": "AES", "CryptographicLength": 256, "CryptographicUsageMask": "Encrypt Decrypt"}
CBC = {"BlockCipherMode": "CBC", "PaddingMethod": "PKCS5", "CryptographicAlgorithm": "AES"}


class Libkmip(Kmip):
    """From Percona-Lab/libkmip, which Percona's three databases use. Its decoder wants the fields in their order."""
    MAX_RESPONSE_BYTES, MAX_ID_BYTES, PAGE = 8192, 127, 16
    LAST_REASON = {"1.0": "KeyCompressionTypeNotSupported", "1.4": "ObjectAlreadyExists"}

    def ask(self, version: str, name: str, *parts: Item, **named) -> Item:
        request = self.at(version).message(operation(name, *parts, **named),
                                           MaximumResponseSize=self.MAX_RESPONSE_BYTES, TimeStamp=int(time.time()))
        encoded = self.exchange(encode(request))
        assert len(encoded) <= self.MAX_RESPONSE_BYTES
        header, result = decode(encoded)
        assert header.tags() == ["ProtocolVersion", "TimeStamp", "BatchCount"]
        assert result.tags() in (["Operation", "ResultStatus", "ResponsePayload"],
                                 ["Operation", "ResultStatus", "ResultReason", "ResultMessage"])
        if result.get("ResultReason", "GeneralFailure") != "GeneralFailure":
            assert VALUES["ResultReason"][result["ResultReason"]] <= VALUES["ResultReason"][self.LAST_REASON[version]]
        assert all(len(each.value) <= self.MAX_ID_BYTES for each in result.walk() if each.tag == "UniqueIdentifier")
        return payload_of(result)

    def store(self, thing: Item, version: str = "1.4", **attributes) -> str:
        made = self.ask(version, "Register", T.ObjectType(thing.tag), self.template(**attributes), thing)
        assert made.tags() == ["UniqueIdentifier"]
        return made["UniqueIdentifier"]

    def act(self, name: str, identifier: str, **named) -> None:
        assert self.ask("1.0", name, UniqueIdentifier=identifier, **named).plain() == {"UniqueIdentifier": identifier}

    def fetch(self, identifier: str) -> bytes:
        got = self.ask("1.0", "Get", UniqueIdentifier=identifier)
        assert got.tags() == ["ObjectType", "UniqueIdentifier", got["ObjectType"]]
        block = got[got["ObjectType"]]["KeyBlock"]
        assert block["KeyFormatType"] == {"SymmetricKey": "Raw", "SecretData": "Opaque"}[got["ObjectType"]]
        assert block["KeyValue"].tags() == ["KeyMaterial"] and "KeyWrappingData" not in block
        return material_of(got)

    def one_attribute(self, version: str, identifier: str, name: str) -> Item:
        got = self.ask(version, "GetAttributes", UniqueIdentifier=identifier, AttributeName=name)
        assert got.tags() == ["UniqueIdentifier", "Attribute"] and got["UniqueIdentifier"] == identifier
        return read_attribute(got["Attribute"])

    def find(self, **attributes) -> list[str]:
        """It sends an offset although KMIP 1.0 has none, and stops at the first empty page."""
        found: list[str] = []
        while page := self.ask("1.0", "Locate", T.MaximumItems(self.PAGE), T.OffsetItems(len(found)) if found else None,
                               self.attribute_list(**attributes)).all("UniqueIdentifier"):
            assert len(page) <= self.PAGE and not set(page) & set(found)
            found += page
        return found


def test_libmongocrypt_encrypts_a_field_while_its_master_key_is_enabled(cluster, tmp_path):
    driver = MongoCrypt(follow_recipe(cluster, "MongoDB", "mongodb", tmp_path))
    data_key = driver.create_data_key()
    master_key = data_key["masterKey"]["keyId"]
    second_data_key = driver.create_data_key(keyId=master_key)
    assert master_key.startswith("kmip.mongodb.") and second_data_key["masterKey"]["keyId"] == master_key
    sealed = driver.encrypt(data_key, "a card number")
    assert b"a card number" not in sealed and driver.decrypt(data_key, sealed) == "a card number"

    cluster.kmsctl("key", "disable", master_key)
    with pytest.raises(MongoCryptError, match="disabled"):
        driver.decrypt(data_key, sealed)
    cluster.kmsctl("key", "enable", master_key)
    assert driver.decrypt(data_key, sealed) == "a card number"


def test_libmongocrypt_needs_no_grant_to_describe(make_kmip):
    driver = MongoCrypt(make_kmip(["key.create", "key.import", "key.export", "object.update"]).endpoint)
    data_key = driver.create_data_key()
    assert driver.decrypt(data_key, driver.encrypt(data_key, 7)) == 7


def test_flow_of_mongodb_with_a_delegated_key(make_kmip):
    """From kms_kmip_request.c in mongodb/libmongocrypt. The master key never leaves the server."""
    client = make_kmip(["key.create", "object.update", "encrypt", "decrypt", "aes.cbc"], version="1.2",
                       forbid_export=True)
    key, data_key = client.create(), os.urandom(96)
    client.at("1.0").activate(key)
    sealed = client.call("Encrypt", UniqueIdentifier=key, CryptographicParameters=CBC | {"RandomIV": True},
                         Data=data_key)
    assert (len(sealed["Data"]), len(sealed["IVCounterNonce"])) == (112, 16)
    client.close()
    assert client.call("Decrypt", UniqueIdentifier=key, CryptographicParameters=CBC, Data=sealed["Data"],
                       IVCounterNonce=sealed["IVCounterNonce"])["Data"] == data_key


def test_flow_of_percona_server_for_mongodb(cluster, tmp_path):
    """From kmip_exchange.cpp in percona/percona-server-mongodb."""
    with Libkmip(follow_recipe(cluster, "MongoDB", "mongodb", tmp_path)) as server:
        material = os.urandom(32)
        key = server.store(symmetric_key(material), "1.0", **AES_256)
        server.act("Activate", key)
        server.close()
        assert (server.fetch(key), server.one_attribute("1.0", key, "State").value) == (material, "Active")

        # It tells a wrong keyIdentifier from a failure by the reason.
        for missing in ("1", "kmip.mongodb." + "0" * 32):
            with refused("ItemNotFound"):
                server.fetch(missing)
            with refused("ItemNotFound"):
                server.one_attribute("1.0", missing, "State")


def test_flow_of_perconas_mysql_keyring(cluster, tmp_path):
    """From components/keyrings/keyring_kmip in percona/percona-server."""
    with Libkmip(follow_recipe(cluster, "MySQL", "mysql", tmp_path)) as keyring:
        group, server_id = unique("group"), uuid.uuid4()
        keys = {f"INNODBKey-{server_id}-{number}": os.urandom(32) for number in range(Libkmip.PAGE + 2)}
        for name, material in keys.items():
            keyring.act("Activate", keyring.store(symmetric_key(material), **AES_256, Name=name, ObjectGroup=group))
        password = keyring.store(secret_data(b"a password"), CryptographicUsageMask="DeriveKey Export", Name=unique(),
                                 ObjectGroup=group)
        keyring.act("Activate", password)
        keyring.store(symmetric_key(os.urandom(32)), **AES_256, Name=unique(), ObjectGroup="another server's")

        def load(object_type: str = "SymmetricKey") -> dict[str, str]:
            keyring.close()
            found = keyring.find(ObjectType=object_type, ObjectGroup=group)
            return {keyring.one_attribute("1.4", each, "Name")["NameValue"]: each for each in found}

        loaded = load()
        assert {name: keyring.fetch(identifier) for name, identifier in loaded.items()} == keys
        assert [keyring.fetch(each) for each in load("SecretData").values()] == [b"a password"]

        name, removed = loaded.popitem()
        keyring.act("Revoke", removed, RevocationReason={"RevocationReasonCode": "Unspecified",
                                                         "RevocationMessage": "Deleting the key"})
        keyring.act("Destroy", removed)
        assert keyring.find(ObjectType="SymmetricKey", ObjectGroup=group) == list(loaded.values())
        assert keyring.store(symmetric_key(os.urandom(32)), **AES_256, Name=name, ObjectGroup=group) != removed


def test_flow_of_pg_tde(cluster, tmp_path):
    """From src/keyring in percona/pg_tde. It never activates a key, and refuses a name that has two."""
    with Libkmip(follow_recipe(cluster, "pg_tde", "postgres", tmp_path)) as provider:
        name, material = unique("principal"), os.urandom(16)
        assert provider.find(ObjectType="SymmetricKey", Name=name) == []

        # Older releases name a compression of elliptic curve points, which means nothing for AES.
        format_type, *rest = key_block(material, "Raw", "AES", 128)
        block = T.KeyBlock(format_type, T.KeyCompressionType("ECPublicKeyTypeUncompressed"), rest)
        attributes = AES_256 | {"CryptographicLength": 128, "Name": name}
        provider.store(T.SymmetricKey(block), **attributes)
        with refused("InvalidField"):
            provider.store(symmetric_key(os.urandom(16)), **attributes)

        provider.close()
        key, = provider.find(ObjectType="SymmetricKey", Name=name)
        assert provider.fetch(key) == material


def test_flow_of_ceph(cluster, tmp_path):
    """Its real gateway is run by tests/platforms/ceph. This keeps the recipe under test without it."""
    with Libkmip(follow_recipe(cluster, "Ceph", "ceph", tmp_path)) as gateway:
        key, = gateway.find(Name="invoices")
        assert len(gateway.fetch(key)) == 32


def test_flow_of_scylladb(make_kmip):
    """From ent/encryption/kmip_host.cc in scylladb/scylladb. Its KMIP library is closed, so the version is a guess."""
    client = make_kmip(["key.create", "key.list", "key.export", "key.describe", "object.update"], unique("s" * 13))
    offered = client.call("Query", QueryFunction=["QueryOperations", "QueryObjects"])
    assert {"Locate", "Create", "Activate", "Get", "GetAttributes"} <= set(offered.all("Operation"))

    def matching(namespace: str) -> list[str]:
        return client.locate(limit=1, **{"x-key-namespace": namespace}, ObjectType="SymmetricKey", State="Active",
                             **AES_256)

    key = client.create(**{"x-key-namespace": "tables"})
    assert matching("tables") == []
    client.activate(key)
    assert (matching("tables"), matching("logs")) == ([key], [])

    # It stores an id that it can read as a UUID in binary, and would ask for it in another spelling.
    assert len(key) == 62 and not re.fullmatch("[0-9a-fA-F]{32}", key.replace("-", ""))
    got, described = map(payload_of, client.batch(operation("Get", UniqueIdentifier=key, KeyFormatType="Raw"),
                                                  operation("GetAttributes", UniqueIdentifier=key),
                                                  BatchOrderOption=True))
    assert (len(material_of(got)), got["SymmetricKey"]["KeyBlock"]["CryptographicAlgorithm"]) == (32, "AES")
    assert all("AttributeValue" in each for each in described.all("Attribute"))
    assert Item("x-key-namespace", "TextString", "tables") in map(read_attribute, described.all("Attribute"))


def test_flow_of_mysql_enterprise(make_kmip):
    """The client is closed. Its Create is from a capture in Cosmian/kms; that Activate and Get follow is a guess."""
    client = make_kmip(["key.create", "key.export", "object.update"], version="1.1")
    template = T.TemplateAttribute([client.attribute(index=0, **{name: value}) for name, value in AES_256.items()])
    made, = client.batch(operation("Create", T.ObjectType("SymmetricKey"), template), MaximumResponseSize=280000)
    key = payload_of(made)["UniqueIdentifier"]
    client.activate(key)
    assert len(client.get(key)) == 32


@pytest.mark.parametrize("version", ["2.0", "2.1"])
def test_flow_of_edb_postgres(make_kmip, version):
    """From Cosmian/kms's description of EDB's script, which keeps a 16-byte IV and the ciphertext in one file."""
    client = make_kmip(["encrypt", "decrypt", "aes.cbc"], version=version)
    key, data_key = make_kmip(scope=client.scope).create(active=True), os.urandom(32)
    sealed = client.call("Encrypt", UniqueIdentifier=key, CryptographicParameters=CBC | {"RandomIV": True},
                         Data=data_key)
    stored = sealed["IVCounterNonce"] + sealed["Data"]
    assert client.call("Decrypt", UniqueIdentifier=key, CryptographicParameters=CBC, Data=stored[16:],
                       IVCounterNonce=stored[:16])["Data"] == data_key
