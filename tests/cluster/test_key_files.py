"""Key files from older programs and from Vault, and the true cause when one is refused."""

import base64
import hashlib
import json
import os
from pathlib import Path

import grpc
import pytest
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from harness import BIN, run, unique
from harness.keys import import_key
from harness.openssl import sign_and_check

PASSPHRASE = "correct horse"
PASSOUT = ["-passout", f"pass:{PASSPHRASE}"]
LEGACY = ["-provider", "legacy", "-provider", "default"]


def openssl(*words: object, stdin: bytes = b"") -> bytes:
    return run("openssl", *words, stdin=stdin).stdout


class Key:
    def __init__(self, folder: Path, *options: object) -> None:
        self.pem = openssl("genpkey", *options)
        self.der = openssl("pkcs8", "-topk8", "-nocrypt", "-outform", "DER", stdin=self.pem)
        self.public = openssl("pkey", "-pubout", stdin=self.pem)
        self.path = folder / unique()
        self.path.write_bytes(self.pem)

    def pkcs12(self, *options: object, passphrase: str = PASSPHRASE) -> bytes:
        certificate = openssl("req", "-x509", "-key", self.path, "-subj", "/CN=example")
        return openssl("pkcs12", "-export", "-inkey", self.path, "-passout", f"pass:{passphrase}", *options,
                       stdin=certificate)


@pytest.fixture(scope="module")
def ec(tmp_path_factory) -> Key:
    return Key(tmp_path_factory.mktemp("ec"), "-algorithm", "ec", "-pkeyopt", "group:P-256")


@pytest.fixture(scope="module")
def ed(tmp_path_factory) -> Key:
    key = Key(tmp_path_factory.mktemp("ed"), "-algorithm", "ed25519")
    key.seed, key.point = key.der[-32:], openssl("pkey", "-pubout", "-outform", "DER", stdin=key.pem)[-32:]
    return key


def imported(cluster, content: bytes | str, *options: object, passphrase: str = PASSPHRASE) -> bytes:
    """The public key that the file gives."""
    key = cluster.kmsctl_json("key", "import", unique(), "--in", "-", *options, stdin=content,
                              KEYMILL_PASSPHRASE=passphrase)["key"]
    return key["versions"][0]["public_key_pem"].encode()


def refusal(cluster, content: bytes | str, *options: object, passphrase: str = PASSPHRASE, **env: object) -> str:
    return cluster.kmsctl_fails("key", "import", unique(), "--in", "-", *options, stdin=content,
                                KEYMILL_PASSPHRASE=passphrase, **env)


# ---- Just enough DER to build the files that the openssl command cannot.

def element(first_byte: int, *parts: bytes) -> bytes:
    contents = b"".join(parts)
    size = len(contents)
    length = bytes([size]) if size < 128 else bytes([0x81, size]) if size < 256 else b"\x82" + size.to_bytes(2, "big")
    return bytes([first_byte]) + length + contents


def sequence(*parts: bytes) -> bytes:
    return element(0x30, *parts)


def integer(value: int) -> bytes:
    return element(2, bytes([value]))


def pkcs_oid(*arcs: int) -> bytes:
    return element(6, bytes.fromhex("2a864886f70d01"), bytes(arcs))


def pbes2(plain: bytes) -> tuple[bytes, bytes]:
    """The scheme's identifier and the ciphertext: PBKDF2 with its default hash, and AES-256-CBC."""
    salt, iv, padder = os.urandom(8), os.urandom(16), padding.PKCS7(128).padder()
    secret = hashlib.pbkdf2_hmac("sha1", PASSPHRASE.encode(), salt, 10, 32)
    sealed = Cipher(algorithms.AES(secret), modes.CBC(iv)).encryptor().update(padder.update(plain) + padder.finalize())
    derivation = sequence(pkcs_oid(5, 12), sequence(element(4, salt), integer(10)))
    cipher = sequence(element(6, bytes.fromhex("60864801650304012a")), element(4, iv))
    return sequence(pkcs_oid(5, 13), sequence(derivation, cipher)), sealed


def encrypted_pkcs8(der: bytes) -> bytes:
    scheme, sealed = pbes2(der)
    return sequence(scheme, element(4, sealed))


def bag(kind: int, value: bytes) -> bytes:
    return sequence(pkcs_oid(12, 10, 1, kind), element(0xA0, value))


def nested(*bags: bytes) -> bytes:
    return bag(6, sequence(*bags))


def safe(*contents: bytes) -> bytes:
    return sequence(pkcs_oid(7, 1), element(0xA0, element(4, sequence(*contents))))


def encrypted_safe(*bags: bytes) -> bytes:
    scheme, sealed = pbes2(sequence(*bags))
    content = sequence(pkcs_oid(7, 1), scheme, element(0x80, sealed))
    return sequence(pkcs_oid(7, 6), element(0xA0, sequence(integer(0), content)))


def pkcs12(*safes: bytes) -> bytes:
    return sequence(integer(3), safe(*safes))


def pkcs8_v2(ed: Key, public_field: bytes) -> bytes:
    return sequence(integer(1), ed.der[5:], public_field)


# ---- PKCS#12

def test_a_key_is_found_wherever_it_is_in_pkcs12_and_a_second_is_refused(cluster, ec, ed):
    plain, shrouded, other = bag(1, ec.der), bag(2, encrypted_pkcs8(ec.der)), bag(1, ed.der)
    for one in safe(plain), safe(nested(nested(shrouded))), encrypted_safe(plain), encrypted_safe(nested(shrouded)):
        assert imported(cluster, pkcs12(one)) == ec.public
        assert "more than one private key" in refusal(cluster, pkcs12(safe(other), one))
    assert "more than one private key" in refusal(cluster, pkcs12(safe(shrouded, other)))
    assert "more than one private key" in refusal(cluster, ec.pkcs12() + ed.der)
    for second in ed.der, b"\r\n" + ed.der, ed.pem, b"\n" + ed.pem:
        assert "more than one private key" in refusal(cluster, ec.der + second)


def test_what_openssl_1_wrote(cluster, ec):
    sec1 = openssl("ec", stdin=ec.pem)
    for form, content in {
        "its default PKCS#12": ec.pkcs12("-legacy"),
        "the key under RC4": ec.pkcs12("-legacy", "-keypbe", "PBE-SHA1-RC4-128", "-macalg", "md5"),
        "no MAC": ec.pkcs12("-legacy", "-nomac"),
        "an empty passphrase": ec.pkcs12("-legacy", passphrase=""),
        "its default PKCS#8": openssl("pkcs8", "-topk8", "-v1", "PBE-MD5-DES", *LEGACY, *PASSOUT, stdin=ec.pem),
        "PKCS#8 under RC2": openssl("pkcs8", "-topk8", "-v2", "rc2", "-outform", "DER", *LEGACY, *PASSOUT,
                                    stdin=ec.pem),
        "PKCS#8 with scrypt": openssl("pkcs8", "-topk8", "-scrypt", *PASSOUT, stdin=ec.pem),
        "PEM under DES": openssl("ec", "-des", *LEGACY, *PASSOUT, stdin=sec1),
        "PEM under triple DES": openssl("ec", "-des3", *PASSOUT, stdin=sec1),
    }.items():
        assert imported(cluster, content) == ec.public, form


def test_a_passphrase_beyond_ascii_in_either_of_openssls_spellings(cluster, ec):
    for spelling in "clé", "clé".encode().decode("latin-1"):
        assert imported(cluster, ec.pkcs12("-legacy", passphrase=spelling), passphrase="clé") == ec.public


def test_a_missing_provider_is_not_taken_for_a_wrong_passphrase(cluster, ec, tmp_path):
    for content in (ec.pkcs12("-legacy"), openssl("ec", "-des", *LEGACY, *PASSOUT, stdin=ec.pem),
                    openssl("pkcs8", "-topk8", "-v1", "PBE-MD5-DES", *LEGACY, *PASSOUT, stdin=ec.pem)):
        assert "legacy provider" in refusal(cluster, content, OPENSSL_MODULES=tmp_path)
        assert refusal(cluster, content, passphrase="other").endswith("the passphrase is wrong\n")
    cluster.kmsctl("key", "import", unique(), "--in", "-", stdin=ec.pkcs12(), KEYMILL_PASSPHRASE=PASSPHRASE,
                   OPENSSL_MODULES=tmp_path)


# ---- PEM that has lost its line breaks

def test_pem_on_one_line(cluster, ec):
    encrypted = openssl("ec", "-aes128", *PASSOUT, stdin=ec.pem)
    for form, content in {
        "escaped": ec.pem.replace(b"\n", b"\\n"),
        "escaped twice, with CR": ec.pem.replace(b"\n", b"\\\\r\\\\n"),
        "spaces": ec.pem.replace(b"\n", b" "),
        "no separator": ec.pem.replace(b"\n", b""),
        "encrypted, spaces": encrypted.replace(b"\n", b" "),
        "in JSON": json.dumps({"id": "7", "private_key": ec.pem.decode()}).replace("/", "\\/").encode(),
        "in base64": base64.b64encode(ec.pem),
        "after an old key in a comment": b"".join(b"# " + line for line in encrypted.splitlines(True)) + ec.pem,
    }.items():
        assert imported(cluster, content) == ec.public, form
    assert "line breaks" in refusal(cluster, encrypted.replace(b"\n", b""))


# ---- What Vault imports and exports

@pytest.mark.parametrize("parameters, note", [
    ([], "plain RSA key"),
    (["md:sha384", "mgf1_md:sha384", "saltlen:48"], "--hash sha384 --salt 48"),
    (["md:sha256", "mgf1_md:sha512"], "cannot sign with the file's PSS parameters"),
])
def test_a_key_marked_rsa_pss_becomes_a_plain_rsa_key(cluster, api, tmp_path, parameters, note):
    options = [word for parameter in parameters for word in ("-pkeyopt", f"rsa_pss_keygen_{parameter}")]
    key, from_file = Key(tmp_path, "-algorithm", "RSA-PSS", *options), unique()
    done = cluster.run(BIN / "kmsctl", "key", "import", from_file, "--exportable", "--in", key.path)
    assert note in done.stderr.decode()
    for name in from_file, import_key(api, "rsa-2048", key.der, exportable=True):
        stored = cluster.kmsctl("key", "export", name, "--raw")
        assert pkcs_oid(1, 1) in stored and pkcs_oid(1, 10) not in stored and stored[-1000:] == key.der[-1000:]
        sign_and_check(cluster, tmp_path, name, padding="pss")


def test_every_pkcs8_form_of_ed25519(cluster, api, ed):
    bits = b"\0" + ed.point
    nss_algorithm = sequence(element(6, bytes.fromhex("2a8648ce3d0201")),
                             element(6, bytes.fromhex("2b06010401da470f01")))
    for form, der in {
        "RFC 8410": pkcs8_v2(ed, element(0x81, bits)),
        "ring": pkcs8_v2(ed, element(0xA1, element(3, bits))),
        "NSS": sequence(integer(0), nss_algorithm,
                        element(4, sequence(integer(1), element(4, ed.seed), element(0xA1, element(3, bits))))),
    }.items():
        pem = b"-----BEGIN PRIVATE KEY-----\n" + base64.encodebytes(der) + b"-----END PRIVATE KEY-----\n"
        assert imported(cluster, pem) == imported(cluster, encrypted_pkcs8(der)) == ed.public, form
        assert cluster.kmsctl("key", "public", import_key(api, "ed25519", der)) == ed.public, form
    with pytest.raises(grpc.RpcError, match="public key in it is not"):
        import_key(api, "ed25519", pkcs8_v2(ed, element(0x81, b"\0" + ed.seed)))


def test_the_api_names_a_form_that_is_not_pkcs8(api, ec):
    for content, cause in (ec.pem, "but PEM"), (openssl("ec", "-outform", "DER", stdin=ec.pem), "but SEC1"):
        with pytest.raises(grpc.RpcError, match=cause):
            import_key(api, "ecdsa-p256", content)


def test_a_bare_ed25519_key(cluster, ed):
    pair = ed.seed + ed.point
    for content in pair, pair.hex(), base64.b64encode(pair) + b"\n":
        assert imported(cluster, content) == imported(cluster, content, "--type", "ed25519") == ed.public
    assert "not the Ed25519 public key" in refusal(cluster, ed.point + ed.seed, "--type", "ed25519")
    done = cluster.run(BIN / "kmsctl", "key", "import", unique(), "--type", "ed25519", "--in", "-", stdin=ed.seed)
    assert base64.b64encode(ed.point) in done.stderr


def vault_answer(kind: str, **versions: bytes) -> str:
    keys = {number[1:]: value.decode() for number, value in versions.items()}
    return json.dumps({"lease_id": "", "data": {"keys": keys, "name": "old", "type": kind}}, indent=2)


def test_vaults_answer_to_an_export(cluster, ec, ed):
    sec1, pair = openssl("ec", stdin=ec.pem).strip(), base64.b64encode(ed.seed + ed.point)
    assert imported(cluster, vault_answer("ecdsa-p256", v1=sec1)) == imported(cluster, b"map[1:%s]" % sec1) == ec.public
    assert imported(cluster, vault_answer("ed25519", v1=pair)) == ed.public
    assert "more than one version" in refusal(cluster, vault_answer("ed25519", v1=pair, v2=pair))
    assert "more than one version" in refusal(cluster, b"map[1:%s 2:%s]" % (pair, pair))
    assert "JSON that is not valid" in refusal(cluster, vault_answer("hmac", v1=pair)[:-1], "--type", "hmac")
    public_only = vault_answer("ed25519", v1=base64.b64encode(ed.point))
    assert "only a public key" in refusal(cluster, public_only, "--type", "ed25519")

    secret = os.urandom(32)
    for content in vault_answer("hmac", v3=base64.b64encode(secret)), b"map[3:%s]" % base64.b64encode(secret):
        name = unique()
        done = cluster.run(BIN / "kmsctl", "key", "import", name, "--type", "hmac", "--exportable", "--in", "-",
                           stdin=content)
        assert b"version 3 in Vault" in done.stderr and cluster.kmsctl("key", "export", name, "--raw") == secret


def test_vaults_export_is_not_imported_as_another_type(cluster):
    secret = os.urandom(32)
    answer = vault_answer("chacha20-poly1305", v1=base64.b64encode(secret))
    assert "type chacha20-poly1305, not aes256-gcm96" in refusal(cluster, answer, "--type", "aes256-gcm96")
    # Vault's answer with a key's HMAC key names the type of that key.
    for kind in "chacha20-poly1305", "hmac":
        name = unique()
        cluster.kmsctl("key", "import", name, "--type", kind, "--exportable", "--in", "-", stdin=answer)
        assert cluster.kmsctl("key", "export", name, "--raw") == secret


# ---- Refusals

def test_the_true_cause_is_named(cluster, ec, tmp_path):
    whole = ec.pkcs12()
    too_deep = bag(1, ec.der)
    for _ in range(9):
        too_deep = nested(too_deep)
    for content, cause in [
        (whole[:-100], "cut short"),
        (ec.der[:-10], "cut short"),
        (encrypted_pkcs8(ec.der)[:-10], "cut short"),
        (whole[:-20] + bytes([whole[-20] ^ 1]) + whole[-19:], "integrity check"),
        (ec.pkcs12("-nokeys"), "no private key"),
        (pkcs12(safe(too_deep)), "nested more than 8"),
        (pkcs12(sequence(pkcs_oid(7, 6))), "damaged"),
        (pkcs12(safe(bag(5, sequence(pkcs_oid(12, 10, 1, 2), element(0xA0, element(4, b"x")))))), "symmetric key"),
        (sequence(sequence(pkcs_oid(5, 99)), element(4, bytes(16))), "1.2.840.113549.1.5.99"),
        (sequence(integer(0), sequence(pkcs_oid(1, 99)), element(4, bytes(16))), "algorithm 1.2.840.113549.1.1.99"),
        (sequence(sequence(pkcs_oid(5, 3), sequence(element(4, bytes(8)), element(2, b"\x7f\0\0\0"))),
                  element(4, bytes(16))), "rounds of key derivation"),
        (b"\xfe\xed\xfe\xed\0\0\0\2" + bytes(100), "Java keystore"),
        (openssl("req", "-new", "-key", ec.path, "-subj", "/CN=example", "-outform", "DER"), "certificate request"),
        (openssl("genpkey", "-algorithm", "x448"), "X448"),
        (openssl("genpkey", "-algorithm", "ec", "-pkeyopt", "group:P-224"), "secp224r1; only P-256"),
        (ec.pem[10:], "BEGIN line"),
        (ec.pem[:-30] + openssl("req", "-x509", "-key", ec.path, "-subj", "/CN=example"), "copied whole"),
    ]:
        assert cause in refusal(cluster, content), cause
    assert "--passphrase-file" in cluster.kmsctl_fails("key", "import", unique(), "--in", "-", stdin=whole)
