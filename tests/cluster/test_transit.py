"""The Transit front: operations, keys, tokens and tolerant input. tests/slow compares it with Vault itself."""

import hashlib
import hmac
import json
import os
from concurrent.futures import ThreadPoolExecutor

import hvac
import pytest
from cryptography.hazmat.primitives import hashes, keywrap, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import unique, wait_until
from harness.transit import Transit, b64, body_of, unb64

TEXT = b"attack at \x00\xff dawn"


@pytest.fixture(scope="module")
def transit(cluster):
    return Transit(cluster.env["VAULT_ADDR"], cluster.token)


@pytest.fixture(scope="module")
def aes(transit):
    return transit.new_key(exportable=True)


@pytest.fixture(scope="module")
def ecdsa(transit):
    return transit.new_key("ecdsa-p256", exportable=True)


def public_key(transit, name):
    return serialization.load_pem_public_key(transit.get(f"keys/{name}")["keys"]["1"]["public_key"].encode())


def is_absent(transit, name):
    return transit.call("GET", f"keys/{name}") == (404, {"errors": []})


# ---- Operations


def test_what_one_front_makes_the_others_accept(cluster, api, transit, aes, ecdsa):
    text = transit.encrypt(aes, TEXT)
    assert cluster.kmsctl("decrypt", aes, stdin=text) == TEXT
    assert api.Decrypt(key=aes, ciphertext=b"\1\0\0\0\1" + body_of(text)).plaintext == TEXT
    assert transit.decrypt(aes, cluster.kmsctl("encrypt", aes, stdin=TEXT).decode()) == TEXT
    assert transit.decrypt(aes, "vault:v1:" + b64(api.Encrypt(key=aes, plaintext=TEXT).ciphertext[5:])) == TEXT

    signature = transit.post(f"sign/{ecdsa}", input=b64(TEXT))["signature"]
    assert api.Verify(key=ecdsa, input=TEXT, signature=b"\1\0\0\0\1" + body_of(signature)).valid
    signature = cluster.kmsctl("sign", ecdsa, stdin=TEXT).decode()
    assert transit.post(f"verify/{ecdsa}", input=b64(TEXT), signature=signature)["valid"] is True
    assert transit.post(f"verify/{ecdsa}", input=b64(b"other"), signature=signature)["valid"] is False


def test_exported_keys_open_what_the_front_made(transit, aes):
    secret = unb64(transit.get(f"export/encryption-key/{aes}/latest")["keys"]["1"])
    key = transit.post(f"datakey/plaintext/{aes}", bits=128, associated_data=b64(b"row"))
    sealed = body_of(key["ciphertext"])
    assert AESGCM(secret).decrypt(sealed[:12], sealed[12:], b"row") == unb64(key["plaintext"])
    assert len(unb64(key["plaintext"])) == 16 and "plaintext" not in transit.post(f"datakey/wrapped/{aes}")

    secret = unb64(transit.get(f"export/hmac-key/{aes}/v1")["keys"]["1"])
    mac = transit.post(f"hmac/{aes}/sha2-512", input=b64(TEXT))["hmac"]
    assert body_of(mac) == hmac.digest(secret, TEXT, "sha512")
    assert transit.post(f"verify/{aes}", input=b64(TEXT), hmac=mac, hash_algorithm="sha2-512")["valid"] is True


@pytest.mark.parametrize("key_type, label, ending", [("rsa-2048", "RSA", "-----\n"), ("ecdsa-p384", "EC", "-----")])
def test_a_private_key_is_exported_as_traditional_pem(transit, key_type, label, ending):
    name = transit.new_key(key_type, exportable=True)
    pem = transit.get(f"export/signing-key/{name}")["keys"]["1"]
    assert pem.startswith(f"-----BEGIN {label} PRIVATE KEY-----\n") and pem.endswith(ending)
    exported = serialization.load_pem_private_key(pem.encode(), None)
    assert exported.public_key().public_numbers() == public_key(transit, name).public_numbers()


def test_an_ed25519_key_is_exported_as_its_seed_and_its_raw_public_key(transit):
    name = transit.new_key("ed25519", exportable=True)
    pair = unb64(transit.get(f"export/signing-key/{name}")["keys"]["1"])
    private = ed25519.Ed25519PrivateKey.from_private_bytes(pair[:32])
    public = private.public_key().public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
    assert pair[32:] == public == unb64(transit.get(f"export/public-key/{name}")["keys"]["1"])
    assert unb64(transit.get(f"keys/{name}")["keys"]["1"]["public_key"]) == public
    assert body_of(transit.post(f"sign/{name}", input=b64(TEXT))["signature"]) == private.sign(TEXT)


def test_vault_clients_find_a_server_that_is_set_up_and_needs_no_leader(cluster):
    stranger = hvac.Client(cluster.address("VAULT_ADDR"), "")
    assert stranger.sys.is_initialized() is True and stranger.sys.read_leader_status()["ha_enabled"] is False
    mounts = hvac.Client(cluster.address("VAULT_ADDR"), cluster.token).sys.list_mounted_secrets_engines()["data"]
    assert {path: mount["type"] for path, mount in mounts.items()} == {"transit/": "transit"}


def test_signing_options_reach_the_worker(transit, ecdsa):
    digest = hashlib.sha384(TEXT).digest()
    options = dict(input=b64(digest), prehashed="true", marshaling_algorithm="jws", signature_algorithm="pkcs1v15")
    text = transit.post(f"sign/{ecdsa}/sha2-384", **options)["signature"]
    raw = unb64(text.split(":")[2].replace("-", "+").replace("_", "/") + "==")
    der = utils.encode_dss_signature(int.from_bytes(raw[:32], "big"), int.from_bytes(raw[32:], "big"))
    public_key(transit, ecdsa).verify(der, TEXT, ec.ECDSA(hashes.SHA384()))

    name = transit.new_key("rsa-2048")
    for salt, length in (("auto", 222), ("hash", 32), (-1, 32), ("20", 20)):
        text = transit.post(f"sign/{name}", input=b64(TEXT), salt_length=salt)["signature"]
        scheme = padding.PSS(padding.MGF1(hashes.SHA256()), length)
        public_key(transit, name).verify(body_of(text), TEXT, scheme, hashes.SHA256())


def test_hash_and_random(transit):
    assert transit.post("hash/sha3-256", input=b64(TEXT))["sum"] == hashlib.sha3_256(TEXT).hexdigest()
    assert len(unb64(transit.post("random/platform/7")["random_bytes"])) == 7
    assert len(transit.post("random", bytes="9", format="hex")["random_bytes"]) == 18
    assert "131072" in transit.refuses("random/131073")


def test_the_largest_plaintext_comes_back(transit, aes):
    largest = os.urandom(4 << 20)
    assert transit.decrypt(aes, transit.encrypt(aes, largest)) == largest
    assert "too large" in transit.refuses(f"encrypt/{aes}", plaintext=b64(largest + b"!"))


def test_a_full_batch_keeps_its_order(transit, aes):
    items = [{"plaintext": b64(b"%d" % i), "reference": f'"{i}'} for i in range(10000)]
    sealed = transit.post(f"encrypt/{aes}", batch_input=items)["batch_results"]
    assert transit.post(f"decrypt/{aes}", batch_input=sealed)["batch_results"] == items
    assert "10000" in transit.refuses(f"encrypt/{aes}", batch_input=items + items[:1])


def test_a_failed_item_does_not_stop_the_others(transit, aes):
    items = [{"ciphertext": transit.encrypt(aes, TEXT)}, {"ciphertext": "vault:v9:AAAA"}, {"ciphertext": 7}]
    for route, fields, status in (("decrypt", {}, 400), ("decrypt", {"partial_failure_response_code": 207}, 207),
                                  ("rewrap", {}, 200)):
        reply = transit.call("POST", f"{route}/{aes}", {"batch_input": items, **fields})
        assert reply.status == status
        assert ["error" in item for item in reply.json["data"]["batch_results"]] == [False, True, True]
    assert "no key named" in transit.refuses(f"decrypt/{unique()}", batch_input=items)


# ---- Keys


def test_callers_that_race_to_create_a_key_share_it(transit):
    name = unique()
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda _: transit.encrypt(name, TEXT, context=b64(b"tenant")), range(8)))
    assert {transit.decrypt(name, text, context=b64(b"tenant")) for text in texts} == {TEXT}
    assert transit.get(f"keys/{name}")["derived"] is True


@pytest.mark.parametrize("fields", [
    {"plaintext": "!"}, {"plaintext": "", "key_version": 2}, {"plaintext": "", "type": "ed25519"},
    {"plaintext": "", "nonce": "AAAA"}, {"plaintext": b64(bytes(191)), "type": "rsa-2048"},
    {"plaintext": "", "context": b64(bytes(65537))},
    {"batch_input": [{"plaintext": "", "context": "AAAA"}, {"plaintext": ""}]},
])
def test_a_failed_encrypt_creates_no_key(transit, fields):
    name = unique()
    assert transit.refuses(f"encrypt/{name}", **fields)
    assert is_absent(transit, name)


def test_encrypt_creates_a_key_only_with_both_grants(cluster, transit):
    for grants in (["encrypt"], ["key.create"]):
        name = unique()
        transit.with_token(cluster.new_token(grants)).refuses(f"encrypt/{name}", 403, plaintext="")
        assert is_absent(transit, name)
    assert transit.with_token(cluster.new_token(["encrypt", "key.create"])).encrypt(unique(), TEXT)


def test_the_life_of_a_key(transit):
    name = transit.new_key(versions=3, auto_rotate_period="30d")
    old = transit.encrypt(name, TEXT, key_version="1")
    assert transit.call("POST", f"keys/{name}").json["warnings"] == [f"key {name} already existed"]
    key = transit.post(f"keys/{name}/config", min_decryption_version="2", min_encryption_version=2, exportable=False)
    assert (list(key["keys"]), key["auto_rotate_period"], key["deletion_allowed"]) == (["2", "3"], 2592000, False)
    assert transit.refuses(f"decrypt/{name}", ciphertext=old)
    assert transit.post(f"keys/{name}/trim", min_available_version=2)["min_available_version"] == 2
    assert transit.call("DELETE", f"keys/{name}").status == 400
    transit.post(f"keys/{name}/config", deletion_allowed=1)
    assert transit.call("DELETE", f"keys/{name}") == (204, None)
    assert is_absent(transit, name)


def test_an_idempotency_id_rotates_once(transit):
    name, retrying = transit.new_key(), transit.with_token(transit.token, Keymill_Idempotency_Id=unique())
    assert [retrying.post(f"keys/{name}/rotate")["latest_version"] for _ in range(2)] == [2, 2]


def test_a_namespace_has_its_own_keys_and_a_listing_has_them_all(api, transit):
    namespace = api.CreateNamespace(name=unique("space")).namespace.name
    inside = transit.with_token(transit.token, X_Vault_Namespace=f"{namespace}/")
    assert inside.call("LIST", "keys") == (404, {"errors": []})
    names = [f"k{i:04}" for i in range(1003)]  # More than one page.
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: inside.post(f"keys/{name}"), names))
    assert inside.data("LIST", "keys/")["keys"] == inside.get("keys?list=true")["keys"] == names
    assert is_absent(transit, names[0])


def test_import(transit):
    wrapping_key = serialization.load_pem_public_key(transit.get("wrapping_key")["public_key"].encode())
    name, secrets = unique(), [os.urandom(32), os.urandom(32)]
    for route, secret in zip(("import", "import_version"), secrets):
        once = os.urandom(32)
        wrapped = wrapping_key.encrypt(once, padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA1(), None))
        transit.post(f"keys/{name}/{route}", hash_function="SHA1",
                     ciphertext=b64(wrapped + keywrap.aes_key_wrap_with_padding(once, secret)))
        sealed = body_of(transit.encrypt(name, TEXT))
        assert AESGCM(secret).decrypt(sealed[:12], sealed[12:], None) == TEXT


# ---- Restoring. These backups are made here in Vault's form; tests/slow restores real ones.


def backup_of(entries, vault_type=0, first=1, **policy):
    last = first + len(entries) - 1
    policy = {"name": unique(), "type": vault_type, "latest_version": last, "keys": {str(last): entries[-1]},
              "archive_min_version": first, "min_available_version": first, "min_decryption_version": first, **policy}
    return b64(json.dumps({"policy": policy, "archived_keys": {"keys": entries}}).encode())


def symmetric_entry(secret=bytes(32)):
    return {"key": b64(secret), "hmac_key": b64(secret[::-1]), "creation_time": 1500000000}


def test_restore_keeps_numbers_times_and_hidden_versions(transit):
    name, secrets = unique(), [os.urandom(32) for _ in range(20)]
    backup = backup_of([symmetric_entry(secret) for secret in secrets], first=5, name=name, min_decryption_version=24)
    transit.post("restore", backup=backup)
    assert transit.get(f"keys/{name}")["keys"] == {"24": 1500000000}
    transit.post(f"keys/{name}/config", min_decryption_version=5)
    for version, secret in enumerate(secrets, 5):
        sealed = bytes(12) + AESGCM(secret).encrypt(bytes(12), TEXT, None)
        assert transit.decrypt(name, f"vault:v{version}:{b64(sealed)}") == TEXT
    assert transit.post(f"keys/{name}/rotate")["latest_version"] == 25
    assert "'force'" in transit.refuses("restore", backup=backup, force=True)


def test_restore_reads_big_integers(transit):
    private, name = rsa.generate_private_key(65537, 2048), unique()
    n = private.private_numbers()
    entry = {"rsa_key": {"N": n.public_numbers.n, "E": 65537, "D": n.d, "Primes": [n.p, n.q]}}
    transit.post(f"restore/{name}", backup=backup_of([entry], vault_type=3))
    sealed = private.public_key().encrypt(TEXT, padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None))
    assert transit.decrypt(name, f"vault:v1:{b64(sealed)}") == TEXT


@pytest.mark.parametrize("words, entry, policy", [
    ("convergent", symmetric_entry(), {"convergent_encryption": True}),
    ("HKDF", symmetric_entry(), {"derived": True, "kdf": 0}),
    ("key type", symmetric_entry(), {"vault_type": 10}),
    ("lacks version 2", symmetric_entry(), {"latest_version": 2}),
    ("32", symmetric_entry(bytes(16)), {}),
    ("private key", {"ec_x": 1, "ec_y": 2, "ec_d": 3}, {"vault_type": 1}),
    ("private key", {"rsa_key": None}, {"vault_type": 3}),
    ("private key", symmetric_entry(bytes(64)), {"vault_type": 2}),
])
def test_restore_refuses_what_it_cannot_keep(transit, words, entry, policy):
    name = unique()
    assert words in transit.refuses(f"restore/{name}", backup=backup_of([entry], **policy))
    assert is_absent(transit, name)


# ---- Input


@pytest.mark.parametrize("words, path, fields", [
    ("nonce", "encrypt/{}", {"plaintext": "", "nonce": "AAAA"}),
    ("nonce", "encrypt/{}", {"batch_input": [{"plaintext": ""}], "nonce": "AAAA"}),
    ("convergent", "keys/{}", {"convergent_encryption": "true"}),
    ("pkcs1v15", "encrypt/{}", {"plaintext": "", "padding_scheme": "pkcs1v15"}),
    ("associated_data", "encrypt/{}", {"batch_input": [{"plaintext": ""}], "associated_data": "AAAA"}),
    ("sha1", "hmac/{}/sha1", {"input": ""}),
    ("parameter_set", "keys/{}", {"type": "ed25519", "parameter_set": "65"}),
    ("parameter_set", "keys/{}/rotate", {"parameter_set": "65"}),
    ("allow_plaintext_backup", "keys/{}/config", {"allow_plaintext_backup": True}),
    ("managed", "keys/{}/rotate", {"managed_key_name": "hsm"}),
    ("backup/", "backup/{}", {}),
    ("CMAC", "cmac/{}", {}),
    ("--vault-mount", "/sys/mounts/kv", {}),
])
def test_what_is_not_supported_is_refused_by_name(transit, aes, words, path, fields):
    assert words in transit.refuses(path.format(aes), **fields)


def test_only_ml_dsa_takes_a_signature_context_or_a_mu(transit):
    key = transit.new_key("ed25519")
    assert "signature_context" in transit.refuses(f"sign/{key}", signature_context="AAAA")
    assert "external mu" in transit.refuses(f"sign/{key}/mldsa-mu", input=b64(bytes(64)), prehashed=True)
    mac = transit.post(f"hmac/{key}", input="")["hmac"]
    assert "signature_context" in transit.refuses(f"verify/{key}", hmac=mac, signature_context="AAAA")


def test_response_wrapping_is_refused(transit):
    assert "wrapping" in transit.with_token(transit.token, X_Vault_Wrap_TTL="60").refuses("random")


def test_harmless_input_is_taken_as_vault_takes_it(transit, aes):
    text = transit.encrypt(aes, TEXT, nonce="", convergent_encryption=False, key_version=None, context="AAAA")
    assert transit.decrypt(aes, text.replace(":v1:", ":v0:")) == TEXT
    for body in (None, b"null", b" {} ", b"\xef\xbb\xbf{}\r\n"):
        assert transit.data("PUT", "random", body)["random_bytes"]
    assert transit.call("POST", "random", {"colour": 1, "bytes": 1}).json["warnings"] == [
        "Endpoint ignored these unrecognized parameters: [colour]"]
    form = transit.with_token(transit.token, Content_Type="application/x-www-form-urlencoded")
    for body in (b"plaintext=YQ%3D%3D", b'{"plaintext":"YQ=="}'):
        assert transit.decrypt(aes, form.data("POST", f"encrypt/{aes}", body)["ciphertext"]) == b"a"


def test_mistakes_get_their_status_but_a_stranger_learns_nothing(transit, aes):
    calls = [("GET", f"keys/{unique()}", None, 404), ("POST", f"encrypt/{aes}", b"{", 400),
             ("POST", f"sign/{aes}", {"batch_input": [{"input": "!"}]}, 200), ("GET", "/sys/mounts", None, 200)]
    for method, path, body, status in calls:
        assert transit.call(method, path, body).status == status, path
        for token in ("", "not-a-token"):
            reply = transit.with_token(token).call(method, path, body)
            assert (reply.status, reply.json["errors"][0]) == (403, "permission denied"), path


# ---- Tokens and clients


def test_a_token_looks_itself_up_renews_and_revokes(cluster, transit):
    own = transit.with_token(cluster.new_token(["random"], ttl_seconds=3600, principal="billing"))
    token = own.get("/auth/token/lookup-self")
    assert (token["id"], token["display_name"], token["renewable"]) == (own.token, "billing", True)
    assert 3000 < token["ttl"] <= 3600
    lease = own.post("/auth/token/renew-self", increment="1h")
    assert lease["client_token"] == own.token and 3000 < lease["lease_duration"] <= 3600
    own.post("/auth/token/revoke-self")
    wait_until(lambda: own.call("POST", "random").status == 403, "the token to lapse")


def test_a_rate_limit_is_429(cluster, transit):
    limited = transit.with_token(cluster.new_token(["random"], rate_limit=1))
    wait_until(lambda: limited.call("POST", "random").status == 429, "the limit to bite")


def test_hvac(transit, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    client, name = hvac.Client(url=transit.address, token=transit.token), unique()
    assert client.is_authenticated() and not client.sys.is_sealed()
    assert client.sys.list_mounted_secrets_engines()["data"]["transit/"]["type"] == "transit"
    engine = client.secrets.transit
    engine.create_key(name, key_type="rsa-2048")
    assert name in engine.list_keys()["data"]["keys"]
    text = engine.encrypt_data(name, b64(TEXT))["data"]["ciphertext"]
    assert engine.decrypt_data(name, text)["data"]["plaintext"] == b64(TEXT)
    signature = engine.sign_data(name, b64(TEXT))["data"]["signature"]
    assert engine.verify_signed_data(name, b64(TEXT), signature=signature)["data"]["valid"] is True
    with pytest.raises(hvac.exceptions.InvalidPath):
        engine.read_key(unique())
