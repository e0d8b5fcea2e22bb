"""Versions that are only a public key, and how they get their private key."""

import base64

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from harness import run, unique
from harness.history import History
from harness.keys import OAEP, body_of, envelope, import_key, pkcs8, public_pem, wrap_for_import
from harness.recovery import empty_database
from harness.rpc import pb, refused
from harness.transit import Transit, b64

TEXT = b"message"
PSS = padding.PSS(padding.MGF1(hashes.SHA256()), 32)
KINDS = {"rsa-2048": (lambda: rsa.generate_private_key(65537, 2048), (PSS, hashes.SHA256())),
         "ecdsa-p384": (lambda: ec.generate_private_key(ec.SECP384R1()), (ec.ECDSA(hashes.SHA256()),)),
         "ed25519": (ed25519.Ed25519PrivateKey.generate, ())}
new_pair = ed25519.Ed25519PrivateKey.generate


@pytest.fixture(scope="module")
def transit(cluster):
    return Transit(cluster.env["VAULT_ADDR"], cluster.token)


def import_public(api, pair, key_type: str = "ed25519", **fields) -> str:
    versions = [{"public_key_pem": public_pem(pair)}]
    return api.ImportKey(key=unique(), type=key_type, versions=versions, **fields).key.name


def wrapped(api, pair) -> bytes:
    return wrap_for_import(api.GetImportKey().pem, pkcs8(pair))


def public_only(key) -> list[bool]:
    return [version.public_only for version in key.versions]


@pytest.mark.parametrize("key_type", KINDS)
def test_it_verifies_and_signs_only_once_it_has_its_private_key(api, transit, key_type):
    make, scheme = KINDS[key_type]
    pair, name = make(), unique()
    transit.post(f"keys/{name}/import", type=key_type, public_key=public_pem(pair).replace("\n", "\r\n").strip())
    signature = envelope(pair.sign(TEXT, *scheme))
    assert api.GetPublicKey(key=name).pem == public_pem(pair)
    assert api.Verify(key=name, input=TEXT, signature=signature).valid
    assert not api.Verify(key=name, input=b"other", signature=signature).valid
    assert "version 1 of the key is only a public key, so it cannot sign" in transit.refuses(f"sign/{name}", input="")
    with refused("FAILED_PRECONDITION", "only a public key"):
        api.CreateCsr(key=name, subject="/CN=app")
    mac = api.Hmac(key=name, input=TEXT).hmac

    assert "does not belong" in transit.refuses(f"keys/{name}/import_version", version=1,
                                                ciphertext=b64(wrapped(api, make())))
    transit.post(f"keys/{name}/import_version", ciphertext=b64(wrapped(api, pair)))
    assert public_only(api.DescribeKey(key=name).key) == [False]
    assert api.Verify(key=name, input=TEXT, signature=api.Sign(key=name, input=TEXT).signature).valid
    assert api.Hmac(key=name, input=TEXT).hmac == mac
    assert "never replaced" in transit.refuses(f"keys/{name}/import_version", version=1,
                                               ciphertext=b64(wrapped(api, pair)))


def test_rsa_encrypts_to_it_but_does_not_decrypt(api):
    pair = KINDS["rsa-2048"][0]()
    name = import_public(api, pair, "rsa-2048")
    sealed, made = api.Encrypt(key=name, plaintext=TEXT).ciphertext, api.GenerateDataKey(key=name)
    assert pair.decrypt(body_of(sealed), OAEP) == TEXT
    assert pair.decrypt(body_of(made.ciphertext), OAEP) == made.plaintext
    for call in (api.Decrypt, api.Rewrap):
        with refused("FAILED_PRECONDITION", "only a public key, so it cannot decrypt"):
            call(key=name, ciphertext=sealed)


def test_versions_of_both_kinds_mix_and_an_older_one_is_completed(cluster, api, transit):
    pairs = [new_pair() for _ in range(3)]
    name = import_public(api, pairs[0], exportable=True, rotation_allowed=True)
    api.ImportKeyVersion(key=name, wrapped_key=wrapped(api, pairs[1]))
    key = api.ImportKeyVersion(key=name, public_key_pem=public_pem(pairs[2])).key
    assert public_only(key) == [True, False, True]
    assert [bool(text) for text in transit.get(f"export/signing-key/{name}")["keys"].values()] == [False, True, False]
    assert all(transit.get(f"export/hmac-key/{name}")["keys"].values())
    with refused("FAILED_PRECONDITION", "only a public key, so it cannot be exported"):
        api.ExportKey(key=name)
    assert public_only(api.RotateKey(key=name).key) == [True, False, True, False]

    ids = f"SELECT id FROM key_versions WHERE key_id = '{key.id}' ORDER BY number"
    before = cluster.psql(ids).split()
    completed = api.ImportKeyVersion(key=name, key_version=1, wrapped_key=wrapped(api, pairs[0])).key
    assert public_only(completed) == [False, False, True, False] and completed.primary_version == 4
    assert [old == new for old, new in zip(before, cluster.psql(ids).split())] == [False, True, True, True]
    assert api.ExportKey(key=name, key_version=1).material == pkcs8(pairs[0])
    assert api.ListAudit(subject=name).records[-2].detail == "version=1 private_key=added"
    with refused("FAILED_PRECONDITION", "has no version 5"):
        api.ImportKeyVersion(key=name, key_version=5, wrapped_key=wrapped(api, pairs[0]))
    with refused("INVALID_ARGUMENT", "only its private key"):
        api.ImportKeyVersion(key=name, key_version=3, public_key_pem=public_pem(pairs[0]))


def test_a_history_may_mix_them_but_goes_on_only_for_who_has_the_private_key(api):
    pairs = [new_pair() for _ in range(4)]
    history = History(api, [pkcs8(pair) for pair in pairs])
    first, _, third, fourth = history.versions
    bare = pb.ImportedVersion(number=1, public_key_pem=public_pem(pairs[0]))
    public = pb.ImportedVersion(number=2, public_key_pem=public_pem(pairs[1]), wrapped_hmac_key=first.wrapped_hmac_key)
    key = api.ImportKey(key=unique(), type="ed25519", versions=[bare, public, third],
                        shared_wrapping_key=history.shared).key
    assert public_only(key) == [True, True, False]
    third.wrapped_key, third.public_key_pem = b"", public_pem(pairs[2])
    with refused("FAILED_PRECONDITION", "histories differ"):
        api.ImportKeyVersion(key=key.name, history=[third, fourth], shared_wrapping_key=history.shared)


def test_bad_imports_are_refused_by_name(api, transit):
    pair = new_pair()
    pem, secret = public_pem(pair), pair.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    der = KINDS["rsa-2048"][0]().public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    even_exponent = f"-----BEGIN PUBLIC KEY-----\n{base64.encodebytes(der[:-1] + bytes(1)).decode()}" \
        "-----END PUBLIC KEY-----"
    for words, fields in [("has no public key", {"public_key": pem, "type": "aes256-gcm96"}),
                          ("of type ed25519, not ecdsa-p256", {"public_key": pem, "type": "ecdsa-p256"}),
                          ("deriving needs the private key", {"public_key": pem, "derived": True}),
                          ("a private key was given", {"public_key": secret}),
                          ("not whole PEM", {"public_key": pem[:60]}),
                          ("one key at a time", {"public_key": pem + pem}),
                          ("over the limit", {"public_key": pem + " " * 8192}),
                          ("is damaged", {"public_key": even_exponent, "type": "rsa-2048"}),
                          ("a ciphertext or a public_key", {})]:
        assert words in transit.refuses(f"keys/{unique()}/import", **{"type": "ed25519", **fields})
    assert "'import'" in transit.refuses(f"keys/{unique()}", type="ed25519", public_key=pem)
    with refused("INVALID_ARGUMENT", "not both"):
        api.ImportKey(key=unique(), type="ed25519", versions=[{"public_key_pem": pem, "wrapped_key": b"x"}])


def test_kmsctl_reads_public_keys_as_people_have_them(cluster, api, tmp_path):
    pair = KINDS["rsa-2048"][0]()
    pem, private = public_pem(pair), tmp_path / "private.pem"
    private.write_bytes(pair.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    certificate = run("openssl", "req", "-x509", "-key", private, "-subj", "/CN=app").stdout
    for content in (pem.replace("\n", "\r\n").strip().encode("utf-8-sig"), pem.encode("utf-16"), certificate,
                    pem.replace("\n", "\\n"), pair.public_key().public_bytes(Encoding.PEM, PublicFormat.PKCS1),
                    pair.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)):
        name = unique()
        cluster.kmsctl("key", "import", name, "--public", "--in", "-", stdin=content)
        assert api.GetPublicKey(key=name).pem == pem
    assert "--public" in cluster.kmsctl_fails("key", "import", unique(), "--in", "-", stdin=pem)
    assert "holds a private key" in cluster.kmsctl_fails("key", "import", unique(), "--public", "--in", private)

    cluster.kmsctl("key", "import-version", name, "--public", "--in", "-", stdin=pem)
    cluster.kmsctl("key", "import-version", name, "--key-version", 1, "--in", private)
    assert [b"public-only", b"versions", b"2"] in map(bytes.split, cluster.kmsctl("key", "describe", name).splitlines())


def test_backups_and_new_wrapping_keys_keep_the_flags(make_cluster, tmp_path):
    cluster, pair = make_cluster(), new_pair()
    api = cluster.grpc()
    cluster.env["KEYMILL_ROOT_KEY"] = str(cluster.dir / "root.key")
    name = import_public(api, pair)
    convergent = import_key(api, "aes256-gcm96", bytes(32), derived=True, convergent=True)
    sealed = api.Encrypt(key=convergent, context=b"a").ciphertext
    cluster.kmsctl("backup", "--out", tmp_path / "public")
    api.ImportKeyVersion(key=name, wrapped_key=wrapped(api, pair))
    cluster.kmsctl("backup", "--out", tmp_path / "private")

    # An older backup does not take the private key away, and a newer one brings it.
    cluster.kmsctl("restore", "--in", tmp_path / "public")
    assert body_of(api.Sign(key=name, input=TEXT).signature) == pair.sign(TEXT)
    other = {"KEYMILL_DATABASE_URL": empty_database(cluster)}
    ids = "SELECT id FROM key_versions ORDER BY id"
    for backup, same in (("public", False), ("private", True)):
        cluster.kmsctl("restore", "--in", tmp_path / backup, **other)
        there = run("psql", "-XAtc", ids, other["KEYMILL_DATABASE_URL"]).stdout.decode().split()
        assert (there == cluster.psql(ids).split()) == same

    still_public = import_public(api, pair)
    cluster.kmsctl("root-key", "rewrap")
    cluster.kmsctl("doctor")
    assert api.Verify(key=still_public, input=TEXT, signature=envelope(pair.sign(TEXT))).valid
    assert api.Encrypt(key=convergent, context=b"a").ciphertext == sealed


@pytest.mark.parametrize("damaged", [False, True], ids=["whole", "damaged"])
def test_a_restore_keeps_the_private_key_of_a_trimmed_version(make_cluster, tmp_path, damaged):
    cluster, pair = make_cluster(), new_pair()
    api, root = cluster.grpc(), ["--root-key", cluster.dir / "root.key"]
    early, late = (import_public(api, pair, rotation_allowed=True) for _ in range(2))
    for name in (early, late):
        api.RotateKey(key=name)

    # Only the backup has the private key of `early`, as after a failover that lost it. Only the database has `late`'s.
    cluster.psql("CREATE TABLE kept AS SELECT * FROM key_versions")
    api.ImportKeyVersion(key=early, key_version=1, wrapped_key=wrapped(api, pair))
    cluster.kmsctl("backup", "--out", tmp_path / "backup", *root)
    cluster.psql("DELETE FROM key_versions; INSERT INTO key_versions SELECT * FROM kept; DROP TABLE kept")
    api.ImportKeyVersion(key=late, key_version=1, wrapped_key=wrapped(api, pair))
    for name in (early, late):
        api.UpdateKey(key=name, min_decryption_version=2, min_encryption_version=2)
        api.TrimKey(key=name, min_available_version=2)
    if damaged:
        cluster.psql("DELETE FROM key_versions")

    cluster.kmsctl("restore", "--in", tmp_path / "backup", *root)
    for name in (early, late):
        assert public_only(api.UntrimKey(key=name).key) == [False, False]
        api.UpdateKey(key=name, min_decryption_version=1, min_encryption_version=1)
        assert body_of(api.Sign(key=name, key_version=1, input=TEXT).signature) == pair.sign(TEXT)
