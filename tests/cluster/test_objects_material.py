"""CreateObject and ExportObject. Python's cryptography package reads what they give, and writes what they take."""

import base64
import concurrent.futures
import hashlib
import hmac
import os
import ssl

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import dsa, ec, ed25519, padding, rsa, x25519

from harness import unique
from harness.keys import body_of, envelope, new_key, public_pem
from harness.material import DER, attributes, certificate, make, make_pair, number, private_der, public_der, values
from harness.rpc import pb, refused
from harness.transit import Transit

AES = {"CryptographicAlgorithm": "AES"}
ACTIVE = {"ActivationDate": 1}
MAX_BYTES = 32 << 10


@pytest.fixture(scope="module")
def keys() -> dict:
    return {"rsa-2048": rsa.generate_private_key(65537, 2048), "rsa-1024": rsa.generate_private_key(65537, 1024),
            "p-384": ec.generate_private_key(ec.SECP384R1()), "secp256k1": ec.generate_private_key(ec.SECP256K1()),
            "ed25519": ed25519.Ed25519PrivateKey.generate(), "x25519": x25519.X25519PrivateKey.generate(),
            "dsa": dsa.generate_private_key(1024)}


def export(api, key, form: str = "") -> bytes:
    exported = api.ExportObject(key=key.name, format=number("KeyFormatType", form) if form else 0)
    assert [exported.format] == ([number("KeyFormatType", form)] if form else values(key, "KeyFormatType"))
    return exported.material


def digest_of(material: bytes, form: str) -> list[dict]:
    return [{"HashingAlgorithm": number("HashingAlgorithm", "SHA_256"),
             "DigestValue": hashlib.sha256(material).digest(), "KeyFormatType": number("KeyFormatType", form)}]


def audited(api, name: str) -> list[str]:
    records = sorted(api.ListAudit(subject=name).records, key=lambda record: record.sequence)
    return [record.operation for record in records if record.outcome == "ok"]


# ---- Generating


@pytest.mark.parametrize("algorithm, asked, key_type, bits", [
    ("AES", 128, "aes", 128), ("AES", 192, "aes", 192), ("AES", 0, "aes", 256),
    ("HMAC_SHA1", 0, "hmac", 160), ("HMAC_SHA256", 512, "hmac", 512)])
def test_a_symmetric_key_is_generated_with_its_digest(api, algorithm, asked, key_type, bits):
    key, other = (make(api, "SymmetricKey", CryptographicAlgorithm=algorithm, CryptographicLength=asked) for _ in "12")
    material = export(api, key)
    assert (key.type, 8 * len(material), values(key, "CryptographicLength")) == (key_type, bits, [bits])
    assert values(key, "Digest") == digest_of(material, "Raw")
    assert material != export(api, other)
    assert not key.imported and audited(api, key.name) == ["key.create", "key.export"]


@pytest.mark.parametrize("bits", [520, 4096])
def test_a_long_hmac_key_has_no_digest_because_that_would_compute_its_macs(api, bits):
    key = make(api, "SymmetricKey", CryptographicAlgorithm="HMAC_SHA256", CryptographicLength=bits, **ACTIVE)
    digest = hashlib.sha256(export(api, key)).digest()
    assert api.HmacWithObject(key=key.name, input=b"text").hmac == hmac.digest(digest, b"text", "sha256")
    assert values(key, "Digest") == []


def test_a_secret_is_generated(api):
    key = make(api, "SecretData", CryptographicLength=768)
    assert (key.type, len(export(api, key)), values(key, "Digest")) == ("bytes", 96, [])


@pytest.mark.parametrize("given, key_type, bits, forms", [
    ({"CryptographicAlgorithm": "RSA", "CryptographicLength": 2048}, "rsa-2048", 2048, ("PKCS_1", "PKCS_1")),
    ({"CryptographicAlgorithm": "ECDSA", "CryptographicLength": 521}, "ecdsa-p521", 521, ("PKCS_8", "X_509")),
    ({"CryptographicAlgorithm": "EC", "CryptographicDomainParameters": {"RecommendedCurve": "P_384"},
      "KeyFormatType": "ECPrivateKey"}, "ecdsa-p384", 384, ("ECPrivateKey", "X_509")),
    ({"CryptographicAlgorithm": "Ed25519"}, "ed25519", 256, ("PKCS_8", "X_509"))])
def test_a_pair_is_two_objects_that_belong_together(api, given, key_type, bits, forms):
    private, public = make_pair(api, **given)
    pair = serialization.load_der_private_key(export(api, private), None)
    for key, expected, form in (private, private_der(pair, forms[0]), forms[0]), \
            (public, public_der(pair, forms[1]), forms[1]):
        assert export(api, key) == expected
        assert (key.type, values(key, "CryptographicLength")) == (key_type, [bits])
        assert values(key, "Digest") == digest_of(expected, form)
        assert api.GetPublicKey(key=key.name).pem == public_pem(pair)
        assert audited(api, key.name)[0] == "key.create"
    assert (private.versions[0].public_only, public.versions[0].public_only) == (False, True)


@pytest.mark.parametrize("object_type, given, words", [
    ("SymmetricKey", {"CryptographicAlgorithm": "DES3", "CryptographicLength": 168}, "3DES are too weak"),
    ("SymmetricKey", {"CryptographicAlgorithm": "DES"}, "3DES are too weak"),
    ("SymmetricKey", {"CryptographicAlgorithm": "RSA"}, "generates no symmetric key for RSA"),
    ("SymmetricKey", {}, "needs the attribute 'CryptographicAlgorithm'"),
    *[("SymmetricKey", {**AES, "CryptographicLength": bits}, f"cannot have {bits} bits") for bits in (129, 160, -256)],
    ("SymmetricKey", {"CryptographicAlgorithm": "HMAC_SHA256", "CryptographicLength": 64}, "cannot have 64 bits"),
    ("SymmetricKey", {**AES, "KeyFormatType": "PKCS_8"}, "cannot have the format PKCS_8"),
    ("SecretData", {}, "needs a CryptographicLength"),
    ("PrivateKey", {"CryptographicAlgorithm": "RSA"}, "together with a public object"),
    ("Certificate", {}, "needs its material")])
def test_what_cannot_be_generated_is_refused(api, object_type, given, words):
    with refused("INVALID_ARGUMENT", words):
        make(api, object_type, **given)


@pytest.mark.parametrize("given, words", [
    ({"CryptographicAlgorithm": "RSA", "CryptographicLength": 1024}, "cannot have 1024 bits"),
    ({"CryptographicAlgorithm": "DSA", "CryptographicLength": 2048}, "generates no key pair for DSA"),
    ({"CryptographicAlgorithm": "EC", "CryptographicDomainParameters": {"RecommendedCurve": "P_192"}}, "on that curve"),
    ({"CryptographicAlgorithm": "EC", "CryptographicLength": 256,
      "CryptographicDomainParameters": {"RecommendedCurve": "P_384"}}, "the curve has 384 bits"),
    ({"CryptographicAlgorithm": "EC", "KeyFormatType": "PKCS_1"}, "cannot have the format PKCS_1"),
    ({"CryptographicAlgorithm": "EC", "CryptographicLength": 256, "public": {"CryptographicLength": 384}},
     "its public key of type ecdsa-p384")])
def test_a_pair_that_cannot_be_generated_is_refused(api, given, words):
    with refused("INVALID_ARGUMENT", words):
        make_pair(api, **given)


def test_a_pair_is_stored_whole_or_not_at_all(api):
    first, taken = unique(), new_key(api, "hmac")
    with refused("ALREADY_EXISTS", taken):
        make_pair(api, (first, taken), CryptographicAlgorithm="EC")
    with refused("NOT_FOUND"):
        api.DescribeObject(key=first)
    assert audited(api, first) == []


# ---- Storing


@pytest.mark.parametrize("object_type, size, given, key_type", [
    ("SymmetricKey", 24, AES, "aes"), ("SymmetricKey", 64, AES, "bytes"),
    ("SymmetricKey", 20, {"CryptographicAlgorithm": "HMAC_SHA1", "CryptographicLength": 0}, "hmac"),
    ("SymmetricKey", 32, {"CryptographicAlgorithm": "ChaCha20", "CryptographicLength": 256}, "bytes"),
    ("SymmetricKey", 16, {**AES, "KeyFormatType": "TransparentSymmetricKey"}, "aes"),
    ("SecretData", 1, {"KeyFormatType": "Opaque"}, "bytes"), ("OpaqueObject", MAX_BYTES, {}, "bytes"),
    ("PublicKey", 300, {"KeyFormatType": "TransparentRSAPublicKey"}, "bytes"),
    ("PrivateKey", 32, {"KeyFormatType": "Raw", "CryptographicAlgorithm": "Ed25519"}, "bytes")])
def test_bytes_come_back_as_they_were_and_leave_no_digest(api, object_type, size, given, key_type):
    material = os.urandom(size)
    key = make(api, object_type, material, **given)
    assert (key.type, key.imported, export(api, key), values(key, "Digest")) == (key_type, True, material, [])
    assert audited(api, key.name) == ["key.import", "key.export"]


@pytest.mark.parametrize("name, private_form, public_form, key_type, algorithm, bits", [
    ("rsa-2048", "PKCS_1", "PKCS_1", "rsa-2048", "RSA", 2048), ("rsa-2048", "PKCS_8", "X_509", "rsa-2048", "RSA", 2048),
    ("p-384", "ECPrivateKey", "X_509", "ecdsa-p384", "EC", 384),
    ("ed25519", "PKCS_8", "X_509", "ed25519", "Ed25519", 256),
    ("rsa-1024", "PKCS_1", "PKCS_1", "bytes", "RSA", 1024), ("secp256k1", "PKCS_8", "X_509", "bytes", "EC", 256),
    ("dsa", "PKCS_8", "X_509", "bytes", "DSA", 1024), ("x25519", "PKCS_8", "X_509", "bytes", "", 253)])
def test_a_stored_half_is_described_from_its_bytes(api, keys, name, private_form, public_form, key_type, algorithm,
                                                   bits):
    for object_type, material, form in ("PrivateKey", private_der(keys[name], private_form), private_form), \
            ("PublicKey", public_der(keys[name], public_form), public_form):
        key = make(api, object_type, material)
        assert (key.type, export(api, key), values(key, "Digest")) == (key_type, material, digest_of(material, form))
        named = [number("CryptographicAlgorithm", algorithm)] if algorithm else []
        assert values(key, "CryptographicAlgorithm") == named
        assert values(key, "CryptographicLength") == [bits]
        assert api.GetPublicKey(key=key.name).pem == public_pem(keys[name])


def test_stored_halves_sign_and_verify(api, keys):
    pair, scheme = keys["rsa-2048"], (padding.PKCS1v15(), hashes.SHA256())
    private = make(api, "PrivateKey", private_der(pair, "PKCS_1"), **ACTIVE)
    public = make(api, "PublicKey", public_der(pair, "PKCS_1"), **ACTIVE)
    request = {"input": b"text", "padding": "PADDING_PKCS1V15"}
    assert body_of(api.Sign(key=private.name, **request).signature) == pair.sign(b"text", *scheme)
    assert api.Verify(key=public.name, signature=envelope(pair.sign(b"text", *scheme)), **request).valid


def test_bytes_that_openssl_would_write_otherwise_are_kept(api, keys):
    # Barbican, with pkcs1_only, sends PKCS#1 and calls it PKCS#8.
    material = private_der(keys["rsa-2048"], "PKCS_1")
    key = make(api, "PrivateKey", material, KeyFormatType="PKCS_8")
    assert (key.type, export(api, key)) == ("rsa-2048", material)
    assert api.ExportKey(key=key.name).material == private_der(keys["rsa-2048"], "PKCS_8")

    point = keys["p-384"].public_key().public_bytes(serialization.Encoding.X962,
                                                    serialization.PublicFormat.CompressedPoint)
    compressed = bytes.fromhex("3046301006072a8648ce3d020106052b81040022033200") + point
    key = make(api, "PublicKey", compressed)
    assert (export(api, key), api.GetPublicKey(key=key.name).pem) == (compressed, public_pem(keys["p-384"]))


def test_material_that_is_not_what_it_is_said_to_be_is_refused(api, keys):
    pair = keys["rsa-2048"]
    private, public = private_der(pair, "PKCS_1"), public_der(pair, "PKCS_1")
    encrypted = pair.private_bytes(DER, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"pw"))
    leaf = certificate(pair)
    for object_type, material, given, words in [
            ("SymmetricKey", bytes(16), {**AES, "CryptographicLength": 256}, "has 128 bits, but"),
            ("SymmetricKey", bytes(24), {"CryptographicAlgorithm": "DES3"}, "3DES are too weak"),
            ("SymmetricKey", bytes(32), {"CryptographicAlgorithm": "RSA"}, "RSA has no symmetric keys"),
            ("SecretData", bytes(MAX_BYTES + 1), {}, "an object has 1 to 32768 bytes, not 32769"),
            ("SecretData", b"x", {"KeyFormatType": "PKCS_1"}, "cannot have the format PKCS_1"),
            ("PrivateKey", private, {"CryptographicLength": 4096}, "has 2048 bits, but"),
            ("PrivateKey", private, {"CryptographicAlgorithm": "ECDSA"}, "is for RSA, but"),
            ("PrivateKey", private, {"KeyFormatType": "PKCS_12"}, "cannot have the format PKCS_12"),
            *[("PrivateKey", other, {}, "not an unencrypted private key")
              for other in (public, encrypted, private[:-1], private + b"\0")],
            ("PrivateKey", private[:100] + bytes([private[100] ^ 1]) + private[101:], {}, "do not belong together"),
            *[("PublicKey", private_der(keys[name], form), {}, "not a public key")
              for name in ("rsa-2048", "p-384") for form in ("PKCS_1", "PKCS_8")],
            ("PublicKey", private, {"KeyFormatType": "Raw"}, "is a private key"),
            *[("PublicKey", b"x", {"KeyFormatType": form}, f"cannot have the format {form}")
              for form in ("TransparentDSAPrivateKey", "TransparentRSAPrivateKey", "TransparentECPrivateKey")],
            ("PrivateKey", b"x", {"KeyFormatType": "TransparentECPublicKey"}, "cannot have the format"),
            ("Certificate", leaf.public_bytes(serialization.Encoding.PEM), {}, "converts PEM"),
            ("Certificate", leaf.public_bytes(DER) * 2, {}, "not one X.509 certificate"),
            ("Certificate", b"x", {"CertificateType": "PGP"}, "only X.509"),
            ("SplitKey", b"x", {}, "ObjectType is not supported")]:
        with refused("INVALID_ARGUMENT", words):
            make(api, object_type, material, **given)


def element(first_byte: int, contents: bytes) -> bytes:
    size = len(contents).to_bytes(2, "big").lstrip(b"\0")
    return bytes([first_byte]) + (bytes([0x80 + len(size)]) if len(contents) > 127 else b"") + size + contents


def integers(*numbers: int) -> bytes:
    return b"".join(element(2, each.to_bytes(each.bit_length() // 8 + 1, "big")) for each in numbers)


def test_an_rsa_key_whose_numbers_hide_nothing_or_are_slow_is_refused(api, keys):
    good = keys["rsa-2048"].private_numbers()
    numbers = {"n": good.public_numbers.n, "e": 65537, "d": good.d, "p": good.p, "q": good.q, "dp": good.dmp1,
               "dq": good.dmq1, "inverse": good.iqmp}

    def store(**changed: int):
        return make(api, "PrivateKey", element(0x30, integers(0, *(numbers | changed).values())))
    assert store().type == "rsa-2048"
    # Each of these verifies its own signatures, because OpenSSL falls back to d when the factors give a wrong one.
    mismatched = "do not belong together"
    for changed in {"e": 1, "d": 1, "dp": 1, "dq": 1}, {"q": good.q + 2}:
        with refused("INVALID_ARGUMENT", mismatched):
            store(**changed)
    # OpenSSL 3.5 does not even decode a key with an oversized number.
    oversized = "not an unencrypted private key" if ssl.OPENSSL_VERSION_INFO >= (3, 5) else mismatched
    for changed in ({"p": 2**4000 + 1}, {"dp": good.dmp1 + ((good.p - 1) << 30000)},
                    {"d": good.d + ((good.p - 1) * (good.q - 1) << 30000)}):
        with refused("INVALID_ARGUMENT", oversized):
            store(**changed)


def test_a_public_key_that_cannot_be_computed_with_is_refused(api, keys):
    modulus = keys["rsa-2048"].public_key().public_numbers().n
    large = (2**3217 - 1) * (2**607 - 1) * (2**127 - 1) * (2**145 - 151)
    assert make(api, "PublicKey", element(0x30, integers(large, 2**64 - 1))).type == "rsa-4096"
    at_infinity = bytes.fromhex("3019301306072a8648ce3d020106082a8648ce3d03010703020000")
    for material in (element(0x30, integers(modulus, 1)), element(0x30, integers(modulus, modulus + 2)),
                     element(0x30, integers(large, 2**64 + 1)), at_infinity):
        with refused("INVALID_ARGUMENT", "is damaged"):
            make(api, "PublicKey", material)


@pytest.mark.parametrize("oid, parameters", [("2a8648ce380401", (2**160 + 1, 3)), ("2a864886f70d010301", (3,)),
                                             ("2a8648ce3e0201", (3, 2**160 + 1))])
def test_a_dsa_or_dh_key_that_would_take_long_to_read_is_refused(api, oid, parameters):
    algorithm = element(6, bytes.fromhex(oid)) + element(0x30, integers(2**8000 + 1, *parameters))
    fields = integers(0) + element(0x30, algorithm) + element(4, integers(2**8000 + 1))
    with refused("INVALID_ARGUMENT", "at most 1536 bytes"):
        make(api, "PrivateKey", element(0x30, fields))
    with refused("INVALID_ARGUMENT", "not an unencrypted private key in DER"):
        make(api, "PrivateKey", b"\x30\x80" + fields + b"\0\0")
    assert values(make(api, "PrivateKey", element(0x30, fields), KeyFormatType="Raw"), "Digest") == []


def test_a_certificate_is_described_and_found_as_pkcs11_would_search(api, keys):
    common_name, serial = unique("Zoë"), x509.random_serial_number() | 1 << 158
    leaf = certificate(keys["p-384"], f"CN={common_name},OU=b,OU=a,C=SE", "CN=Root", serial)
    der = leaf.public_bytes(DER)
    key = make(api, "Certificate", der)
    assert (key.type, export(api, key), values(key, "Digest")) == ("certificate", der, digest_of(der, "Raw"))
    for name, expected in {"CertificateLength": [len(der)], "CertificateSubjectCN": [common_name],
                           "CertificateSubjectOU": ["a", "b"], "CertificateIssuerCN": ["Root"],
                           "CryptographicLength": [384],
                           "DigitalSignatureAlgorithm": [number("DigitalSignatureAlgorithm", "ECDSAWithSHA256")],
                           "CertificateIdentifier": [{"Issuer": "CN=Root", "SerialNumber": f"{serial:X}"}]}.items():
        assert values(key, name) == expected, name
    assert [each.index for each in key.attributes if each.name == "CertificateSubjectOU"] == [0, 1]

    issuer = {"IssuerDistinguishedName": leaf.issuer.public_bytes()}
    subject = {"SubjectDistinguishedName": leaf.subject.public_bytes()}
    for wanted in ({"X_509CertificateSubject": subject, "X_509CertificateIssuer": issuer},
                   {"X_509CertificateIdentifier": {**issuer,
                                                   "CertificateSerialNumber": b"\2\x14" + serial.to_bytes(20, "big")}}):
        assert api.SearchKeys(attributes=attributes(**wanted)).keys == [key.name]


def test_a_name_is_never_used_again(api):
    def create(name: str):
        return api.CreateObject(key=name, attributes=attributes(ObjectType="SymmetricKey", **AES))
    key = make(api, "SymmetricKey", **AES)
    with refused("ALREADY_EXISTS", "exists already"):
        create(key.name)
    api.DestroyObject(key=key.name)
    with refused("ALREADY_EXISTS", "one that no key has had"):
        create(key.name)
    with refused("INVALID_ARGUMENT", "a KMIP client's form of name"):
        create("kmip.scope.short")


def test_a_retry_gets_the_same_object_and_the_database_keeps_no_trace_of_a_password(cluster, api):
    password = unique("password").encode()
    request = {"key": unique(), "material": password, "attributes": attributes(ObjectType="SecretData"),
               "idempotency_id": unique()}
    key = api.CreateObject(**request).key
    assert api.CreateObject(**request).key == key and export(api, key) == password
    dump = cluster.psql(f"SELECT replies::text FROM replies UNION ALL SELECT concat(keys, key_versions) FROM keys "
                        f"JOIN key_versions ON key_id = keys.id WHERE keys.id = '{key.id}'")
    assert key.name.encode().hex() in dump
    assert password.hex() not in dump and hashlib.sha256(password).hexdigest() not in dump


# ---- Grants and replacing


def test_each_name_in_a_request_needs_its_grant(cluster, api):
    prefix = unique()
    creator = cluster.grpc(cluster.new_token(["key.create"], [f"{prefix}*"]))
    with refused("PERMISSION_DENIED", "'key.import'"):
        creator.CreateObject(key=prefix, material=b"x", attributes=attributes(ObjectType="SecretData"))
    with refused("PERMISSION_DENIED", "'key.create' on 'elsewhere'"):
        make_pair(creator, (prefix, "elsewhere"), CryptographicAlgorithm="EC")
    for old in make(api, "SymmetricKey", **AES).name, unique():
        with refused("PERMISSION_DENIED", f"'object.update' on '{old}'"):
            creator.CreateObject(key=prefix, attributes=attributes(ObjectType="SymmetricKey", **AES),
                                 replaced={"key": old})
    make_pair(creator, (prefix, f"{prefix}-public"), CryptographicAlgorithm="EC")


def rekey(api, old: str, new: str) -> None:
    link, = attributes(Link={"LinkType": "ReplacementObjectLink", "LinkedObjectIdentifier": new})
    api.CreateObject(key=new, attributes=attributes(ObjectType="SymmetricKey", **AES),
                     replaced={"key": old, "edits": [{"action": pb.ATTRIBUTE_ACTION_ADD, "attribute": link}]})


def test_only_who_may_describe_a_replacement_learns_that_it_was_destroyed(cluster, api):
    old, first = make(api, "SymmetricKey", **AES).name, unique()
    rekey(api, old, first)
    api.DestroyObject(key=first)
    outsider = cluster.grpc(cluster.new_token(["key.create", "key.describe", "object.update"], [f"{old}*"]))
    with refused("FAILED_PRECONDITION", "was replaced already"):
        rekey(outsider, old, f"{old}-2")
    rekey(api, old, f"{old}-2")


@pytest.mark.parametrize("after_a_destroyed_one", [False, True])
def test_of_racing_replacements_one_wins(api, after_a_destroyed_one):
    old, names = make(api, "SymmetricKey", **AES), [unique() for _ in range(4)]
    if after_a_destroyed_one:
        rekey(api, old.name, first := unique())
        api.DestroyObject(key=first)

    def replace(name: str) -> bool:
        try:
            rekey(api, old.name, name)
        except grpc.RpcError as error:
            assert "was replaced already" in error.details()
            return False
        return True
    with concurrent.futures.ThreadPoolExecutor(len(names)) as threads:
        winners = [name for name, won in zip(names, threads.map(replace, names)) if won]

    assert [link["LinkedObjectIdentifier"] for link in values(api.DescribeObject(key=old.name).key, "Link")] == winners
    assert [name for name in names if audited(api, name)] == winners and len(winners) == 1
    assert audited(api, old.name) == ["key.create"] + ["object.update"] * (1 + after_a_destroyed_one)


# ---- Exporting


def test_a_half_is_exported_in_any_format_that_holds_it(api, keys):
    for name, own, other in ("rsa-2048", "PKCS_1", "PKCS_8"), ("rsa-1024", "PKCS_8", "PKCS_1"), \
            ("p-384", "PKCS_8", "ECPrivateKey"):
        key = make(api, "PrivateKey", private_der(keys[name], own))
        assert export(api, key, other) == private_der(keys[name], other)
    for own, other in ("PKCS_1", "X_509"), ("X_509", "PKCS_1"):
        public = make(api, "PublicKey", public_der(keys["rsa-2048"], own))
        assert export(api, public, other) == public_der(keys["rsa-2048"], other)

    symmetric = make(api, "SymmetricKey", bytes(16), **AES)
    assert export(api, symmetric, "TransparentSymmetricKey") == bytes(16)
    for unfit, form in (key, "PKCS_1"), (key, "X_509"), (key, "Raw"), (public, "PKCS_8"), (symmetric, "PKCS_1"):
        with refused("INVALID_ARGUMENT", f"cannot have the format {form}"):
            export(api, unfit, form)
    assert audited(api, key.name).count("key.export") == 1


@pytest.mark.parametrize("method", ["ExportObject", "ExportKey"])
def test_only_the_first_export_writes_the_object(cluster, api, method):
    def revision() -> str:
        return cluster.psql(f"SELECT revision FROM keys WHERE id = '{key.id}'")
    key = make(api, "SymmetricKey", **AES)
    assert values(key, "Fresh") == [True]
    getattr(api, method)(key=key.name)
    assert values(api.DescribeObject(key=key.name).key, "Fresh") == [False]
    before = revision()
    getattr(api, method)(key=key.name)
    assert revision() == before and audited(api, key.name).count("key.export") == 2


@pytest.mark.parametrize("given, words", [({"Sensitive": True}, "is sensitive"),
                                          ({"Extractable": False}, "is not extractable")])
def test_no_route_exports_what_is_kept_in_but_its_public_half_comes_out(cluster, api, given, words):
    private, public = make_pair(api, CryptographicAlgorithm="EC", **given)
    transit = Transit(cluster.env["VAULT_ADDR"], cluster.token)
    for method in api.ExportObject, api.ExportKey:
        with refused("FAILED_PRECONDITION", words):
            method(key=private.name)
    assert words in str(transit.call("GET", f"export/signing-key/{private.name}"))
    assert "key.export" not in audited(api, private.name)

    assert (private.exportable, public.exportable) == (False, True)
    assert export(api, public) == api.ExportKey(key=public.name).material
    with refused("INVALID_ARGUMENT", "no HMAC key"):
        api.ExportKey(key=public.name, hmac_key=True)


def test_a_disabled_or_destroyed_object_and_a_native_key_are_not_exported(cluster, api):
    key = make(api, "SecretData", b"secret")
    cluster.kmsctl("key", "disable", key.name)
    with refused("FAILED_PRECONDITION", "is disabled"):
        export(api, key)
    api.DestroyObject(key=key.name)
    with refused("NOT_FOUND", "destroyed"):
        export(api, key)
    with refused("NOT_FOUND", "no key named"):
        api.ExportObject(key=new_key(api, "hmac", exportable=True))


def test_kmsctl_prints_an_object_as_its_kind_is_usually_kept(cluster, api, keys):
    pair, pem = keys["rsa-2048"], serialization.Encoding.PEM
    leaf = certificate(pair)
    stored = make(api, "Certificate", leaf.public_bytes(DER))
    for key, expected in [
            (stored, leaf.public_bytes(pem)),
            (make(api, "PublicKey", public_der(pair, "PKCS_1")), public_pem(pair).encode()),
            (make(api, "PrivateKey", private_der(pair, "PKCS_1")),
             pair.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())),
            (make(api, "SecretData", b"\0secret"), base64.b64encode(b"\0secret") + b"\n")]:
        assert cluster.kmsctl("key", "export", key.name) == expected
    assert cluster.kmsctl("key", "public", stored.name) == public_pem(pair).encode()
    assert "no JSON Web Key Set" in cluster.kmsctl_fails("key", "public", stored.name, "--jwks")


@pytest.mark.parametrize("key_type", ["aes", "bytes", "certificate"])
def test_only_objects_have_these_types(cluster, api, key_type):
    words = f"the key type '{key_type}' is not supported"
    with refused("INVALID_ARGUMENT", words):
        new_key(api, key_type)
    with refused("INVALID_ARGUMENT", words):
        api.ImportKey(key=unique(), type=key_type, versions=[{"wrapped_key": b"x"}])
    message = Transit(cluster.env["VAULT_ADDR"], cluster.token).refuses(f"keys/{unique()}", type=key_type)
    assert words in message and message.endswith("ed25519, hmac")
