"""OpenStack Barbican's KMIP secret store, with its defaults: TLS 1.2, and one Name for all objects of a type."""

import base64
import os
import shutil

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from harness.certificates import Authority

pytestmark = pytest.mark.filterwarnings("ignore")


class Barbican:
    def __init__(self, **settings) -> None:
        # Importing it takes seconds, which the suite's other processes should not spend.
        from barbican.plugin import kmip_secret_store
        from barbican.plugin.interface import secret_store
        for name, value in settings.items():
            kmip_secret_store.CONF.set_override(name, value, "kmip_plugin")
        self.store, self.spec, self.secret = (kmip_secret_store.KMIPSecretStore(), secret_store.KeySpec,
                                              secret_store.SecretDTO)
        self.error = secret_store.SecretGeneralException

    def put(self, kind: str, data: bytes, *spec) -> dict:
        return self.store.store_secret(self.secret(kind, base64.b64encode(data), self.spec(*spec), "text/plain"))

    def take(self, kind: str, stored: dict) -> bytes:
        data = base64.b64decode(self.store.get_secret(kind, stored).secret)
        self.store.delete_secret(stored)
        with pytest.raises(self.error, match="ITEM_NOT_FOUND"):
            self.store.get_secret(kind, stored)
        return data


@pytest.fixture
def barbican(make_kmip, tmp_path) -> Barbican:
    endpoint = make_kmip(["key.create", "key.import", "key.export", "key.delete"]).endpoint
    key = shutil.copy(endpoint.key, tmp_path)
    os.chmod(key, 0o400)  # Barbican takes no other mode.
    return Barbican(host=endpoint.host, port=endpoint.port, ca_certs=str(endpoint.ca), certfile=str(endpoint.cert),
                    keyfile=key, username="barbican", password="ignored")


def test_secrets_of_one_type_live_side_by_side(barbican):
    kinds = [("symmetric", "aes", 256), ("symmetric", "hmacsha256", 256), ("passphrase",), ("opaque",)] * 2
    given = [(kind, os.urandom(32), *spec) for kind, *spec in kinds]
    stored = [barbican.put(*each) for each in given]
    assert [barbican.take(kind, where) for (kind, *_), where in zip(given, stored)] == [data for _, data, *_ in given]


def test_certificates_come_back_as_they_were_stored(barbican):
    given = [Authority().pem.encode() for _ in range(2)]
    stored = [barbican.put("certificate", pem) for pem in given]
    assert [barbican.take("certificate", where) for where in stored] == given


@pytest.mark.parametrize("bits", [1024, 2048])
def test_the_halves_of_a_pair_come_back_as_they_were_stored(barbican, bits):
    key = rsa.generate_private_key(65537, bits)
    for kind, pem in [("private", key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())),
                      ("public", key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))]:
        stored = [barbican.put(kind, pem, "rsa", bits) for _ in range(2)]
        assert [barbican.take(kind, where) for where in stored] == [pem, pem]


@pytest.mark.parametrize("algorithm, bits", [("aes", 128), ("aes", 192), ("aes", 256), ("hmacsha256", 256)])
def test_a_key_is_generated(barbican, algorithm, bits):
    stored = barbican.store.generate_symmetric_key(barbican.spec(algorithm, bits))
    assert len(barbican.take("symmetric", stored)) * 8 == bits


def test_a_pair_is_generated_without_a_usage_mask(barbican):
    pair = barbican.store.generate_asymmetric_key(barbican.spec("rsa", 2048))
    private = serialization.load_pem_private_key(barbican.take("private", pair.private_key_meta), None)
    public = serialization.load_pem_public_key(barbican.take("public", pair.public_key_meta))
    assert private.public_key().public_numbers() == public.public_numbers()
