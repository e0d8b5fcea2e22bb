"""Keymill beside a real Vault: the same answers, keys that move in, and Vault's own clients."""

import json
import os

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness import free_port, run, unique
from harness.keys import pkcs8, public_pem, wrap_for_import
from harness.certificates import Authority
from harness.transit import Transit, b64, unb64
from harness.vault import answers, dev_vault

TEXT = b"made before the move"
CONTEXT = {"context": b64(b"tenant")}
MOVABLE = {"exportable": True, "allow_plaintext_backup": True}
KINDS = [("aes128-gcm96", {}), ("aes256-gcm96", {"derived": True}), ("chacha20-poly1305", {}), ("rsa-2048", {}),
         ("ecdsa-p256", {}), ("ecdsa-p384", {}), ("ecdsa-p521", {}), ("ed25519", {}), ("ed25519", {"derived": True}),
         ("hmac", {"key_size": 48}), ("aes128-gcm96", {"derived": True, "convergent_encryption": True})]


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with dev_vault(tmp_path_factory.mktemp("vault")) as client:
        yield client


@pytest.fixture(scope="module")
def keymill(cluster):
    return Transit(cluster.env["VAULT_ADDR"], cluster.token)


# ---- The same answers


def shape(value):
    """What a typed client depends on. Fields that Vault leaves empty may be absent."""
    if isinstance(value, dict):
        return {name: shape(item) for name, item in value.items() if item not in ("", None) and
                (name, item) not in (("valid", False), ("key_version", 0))}
    if isinstance(value, list):
        return [shape(item) for item in value]
    return "text" if isinstance(value, str) else "time" if type(value) is int and value > 10 ** 9 else value


SCRIPT = [
    ("POST", "keys/{a}", None), ("POST", "keys/{a}", {"type": "ed25519"}), ("POST", "keys/{a}/rotate", b"null"),
    ("POST", "keys/{e}", {"type": "ed25519", "derived": "1", "exportable": "True"}),
    ("POST", "keys/{r}", {"type": "rsa-2048", "auto_rotate_period": "1h30m"}),
    ("POST", "keys/{p}", {"type": "ecdsa-p384", "auto_rotate_period": 7200}),
    ("POST", "keys/{h}", {"type": "hmac", "key_size": "40"}), ("POST", "keys/{x}", {"key_size": 32}),
    ("POST", "keys/{x}", {"derived": "yes"}), ("POST", "keys/{x}", {"type": "ecdsa-p256", "derived": True}),
    ("POST", "keys/{x}", {"auto_rotate_period": "59m"}), ("POST", "keys/{x}", {"auto_rotate_period": -1}),
    ("GET", "keys/{x}", None), ("GET", "keys/{a}/", None), ("GET", "keys", None), ("DELETE", "keys/{x}", None),
    ("POST", "encrypt/{a}", {"plaintext": None}), ("POST", "encrypt/{a}", {"plaintext": 1234, "key_version": "1"}),
    ("POST", "encrypt/{a}", {"plaintext": "YQ\n==", "context": "YQ==", "batch_input": None}),
    ("POST", "encrypt/{a}", {"plaintext": "YQ"}), ("POST", "encrypt/{a}", {"plaintext": "", "context": "!"}),
    ("POST", "encrypt/{a}", {"plaintext": "", "key_version": -1}),
    ("POST", "encrypt/{a}", {"batch_input": [{"plaintext": "", "key_version": 1}, {"plaintext": "!"}]}),
    ("POST", "encrypt/{a}", {"batch_input": [{"plaintext": ""}], "key_version": 1}),
    ("POST", "encrypt/{a}", {"batch_input": [{"plaintext": "", "context": "YQ=="}, {"plaintext": ""}]}),
    ("POST", "encrypt/{a}", {"batch_input": "[]"}), ("POST", "encrypt/{p}", {"batch_input": [{"plaintext": ""}]}),
    ("POST", "encrypt/{r}", {"plaintext": "YQ==", "padding_scheme": "oaep"}),
    ("POST", "encrypt/{r}", {"plaintext": "YQ==", "associated_data": "YQ=="}),
    ("POST", "decrypt/{a}", {"batch_input": [{"ciphertext": "x", "reference": "r"}]}),
    ("POST", "decrypt/{x}", {"batch_input": [{"ciphertext": "vault:v1:AAAA"}]}),
    ("POST", "datakey/plaintext/{r}", {"bits": "512"}), ("POST", "datakey/other/{a}", None),
    ("POST", "sign/{e}", CONTEXT), ("POST", "sign/{e}", {}), ("POST", "sign/{e}/sha2-512", CONTEXT),
    ("POST", "sign/{e}/sha2-256", {**CONTEXT, "marshaling_algorithm": "jws"}),
    ("POST", "sign/{e}", {**CONTEXT, "prehashed": True}),
    ("POST", "sign/{e}", {"batch_input": [{"input": "", **CONTEXT}, {"input": ""}, {}]}),
    ("POST", "sign/{a}", {"batch_input": [{"input": ""}]}),
    ("POST", "sign/{p}", {"batch_input": [{"input": ""}], "key_version": 5}),
    ("POST", "sign/{p}", {"salt_length": "hash", "context": "YQ==", "signature_algorithm": "pss"}),
    ("POST", "sign/{r}", {"salt_length": 300}), ("POST", "sign/{r}", {"salt_length": "long"}),
    ("POST", "sign/{r}", {"salt_length": "Hash", "signature_algorithm": "pkcs1v15"}),
    ("POST", "verify/{p}", {"input": "", "signature": "vault:v1:AAAA"}),
    ("POST", "verify/{r}", {"input": "", "signature": "vault:v1:AAAA"}),
    ("POST", "verify/{a}", {"input": "", "hmac": "vault:v1:AAAA"}),
    ("POST", "verify/{a}", {"input": "", "hmac": "vault:v3:AAAA"}),
    ("POST", "verify/{a}", {"input": "", "hmac": "vault:v1:AAAA", "signature": "vault:v1:AAAA"}),
    ("POST", "hmac/{h}/sha3-384", {"input": ""}), ("POST", "hmac/{e}", {"input": ""}), ("POST", "hmac/{a}", {}),
    ("POST", "hmac/{a}", {"batch_input": [{"input": ""}, {}]}),
    ("POST", "hmac/{a}", {"batch_input": [{"input": ""}], "key_version": 5}),
    ("POST", "hash", {}), ("POST", "hash", {"input": "", "format": "binary"}),
    ("POST", "random", {"bytes": "0x10"}), ("POST", "random", {"bytes": 1.5}), ("POST", "random", {"bytes": None}),
    ("POST", "random/all/3", None), ("POST", "random/platform", None), ("POST", "random/many", None),
    ("GET", "export/signing-key/{e}/v1", None), ("GET", "export/public-key/{r}/latest", None),
    ("GET", "export/public-key/{a}", None), ("GET", "export/other/{e}", None), ("GET", "export/hmac-key/{e}/0", None),
    ("POST", "keys/{a}/config", {"min_decryption_version": 0, "exportable": False}), ("POST", "keys/{a}/config", {}),
    ("POST", "keys/{a}/config", {"min_decryption_version": 2, "min_encryption_version": 1}),
    ("POST", "keys/{a}/config", {"min_decryption_version": 2, "min_encryption_version": 2}),
    ("POST", "keys/{p}/config", {"deletion_allowed": True}),
    ("POST", "keys/{p}/config", {"auto_rotate_period": None, "deletion_allowed": None, "exportable": None}),
    ("POST", "hash", {"input": None}), ("POST", "hmac/{a}", {"input": None}),
    ("POST", "datakey/plaintext/{a}", {"bits": None}), ("POST", "sign/{p}", {"batch_input": [{"input": None}]}),
    ("POST", "keys/{a}/trim", {"min_available_version": None}),
    ("POST", "keys/{a}/trim", {}), ("POST", "keys/{a}/trim", {"min_available_version": 0}),
    ("POST", "keys/{a}/trim", {"min_available_version": "2"}), ("POST", "keys/{a}/trim", {"min_available_version": 1}),
]


def test_the_same_calls_get_the_same_answers(vault, keymill):
    names, differences = {letter: unique() for letter in "aerphx"}, []
    for method, path, body in SCRIPT:
        theirs, ours = (server.call(method, path.format(**names), body) for server in (vault, keymill))
        status = 400 if theirs.status == 500 else theirs.status  # Vault's 500s here are all the caller's mistakes.
        if (status, shape(theirs.json.get("data"))) != (ours.status, shape(ours.json.get("data"))):
            differences.append(f"{method} {path} {body}\n  Vault: {theirs}\n  Keymill: {ours}")
    assert not differences, "\n".join(differences)


def certificate_answers(transit, key_type: str, authority: Authority, template: str) -> list:
    name, seen = transit.new_key(key_type), []

    def ask(method: str, path: str, **fields):
        reply = transit.call(method, path.format(name), fields or None)
        seen.append((path, reply.status, reply.status == 200 and shape(reply.json["data"])))
        return reply.json and reply.json.get("data")

    for fields in ({}, {"csr": ""}, {"version": "1"}, {"csr": template}):
        pem = ask("POST", "keys/{}/csr", **fields)["csr"]
        request = x509.load_pem_x509_csr(pem.encode())
        seen.append((request.is_signature_valid, request.signature_algorithm_oid, request.subject,
                     list(request.extensions)))
    for fields in ({"csr": "x"}, {"version": 2}, {"version": -1}):
        ask("POST", "keys/{}/csr", **fields)
    chain = authority.chain_for(pem)
    for fields in ({}, {"certificate_chain": "x"}, {"certificate_chain": chain, "version": 2},
                   {"certificate_chain": authority.pem}, {"certificate_chain": chain}):
        stored = ask("POST", "keys/{}/set-certificate", **fields)
    assert stored["certificate-chain"] == chain
    assert ask("GET", "keys/{}")["keys"]["1"]["certificate_chain"] == chain.strip()
    for version in ("", "/1", "/latest"):
        assert ask("GET", "export/certificate-chain/{}" + version)["keys"] == {"1": chain.strip()}
    for method, path in [("GET", "keys/{}/csr"), ("POST", "keys/no-{}/csr"), ("GET", "export/certificate-chain/no-{}")]:
        ask(method, path)
    return seen


@pytest.mark.parametrize("key_type", ["ecdsa-p256", "ecdsa-p384", "ecdsa-p521", "ed25519", "rsa-2048"])
def test_certificate_requests_and_chains_get_the_same_answers(cluster, vault, keymill, key_type):
    template = cluster.kmsctl("key", "csr", cluster.new_key("ed25519"), "--subject", "/O=x/CN=a", "--san", "DNS:a.b")
    given = (key_type, Authority(), template.decode())
    assert certificate_answers(keymill, *given) == certificate_answers(vault, *given)


# ---- Moving in


def make_history(vault, key_type, options, **flags):
    """A key with two versions, and what each made, as calls that must give a certain answer."""
    name = vault.new_key(key_type, 2, **options, **flags)
    key, context, proofs = vault.get(f"keys/{name}"), CONTEXT if options.get("derived") else {}, []
    for version in (1, 2):
        message = {"input": b64(TEXT), "key_version": version}
        proofs.append((f"hmac/{name}", message, vault.post(f"hmac/{name}", **message)))
        if key["supports_encryption"]:
            text = vault.encrypt(name, TEXT, key_version=version, **context)
            proofs.append((f"decrypt/{name}", {"ciphertext": text, **context}, {"plaintext": b64(TEXT)}))
        if key["supports_signing"]:
            text = vault.post(f"sign/{name}", **message, **context)["signature"]
            proofs.append((f"verify/{name}", {"input": b64(TEXT), "signature": text, **context}, {"valid": True}))
    return name, proofs


def assert_arrived(vault, keymill, name, proofs):
    for path, fields, answer in proofs:
        assert keymill.post(path, **fields) == answer
    theirs, ours = (server.get(f"keys/{name}") for server in (vault, keymill))
    theirs.pop("backup_info", None)
    assert shape(theirs) == shape(ours)
    for number, version in theirs.get("keys", {}).items():
        if isinstance(version, int):
            assert ours["keys"][number] == version
        else:
            assert ours["keys"][number]["public_key"] == version["public_key"]


def migrate(cluster, vault, *args, status=0):
    done = cluster.run("kmsctl", "migrate", "vault", "--json", *args, status=status, VAULT_ADDR=vault.address,
                       VAULT_TOKEN=vault.token)
    return {key["name"]: key for key in json.loads(done.stdout)["keys"]}


@pytest.mark.parametrize("key_type, options", KINDS)
def test_every_type_moves_in_all_three_ways(cluster, vault, keymill, key_type, options):
    name, proofs = make_history(vault, key_type, options, **MOVABLE)
    keymill.post("restore", backup=vault.get(f"backup/{name}")["backup"])
    assert_arrived(vault, keymill, name, proofs)
    for flags in (MOVABLE, {"exportable": True}):
        name, proofs = make_history(vault, key_type, options, **flags)
        report = migrate(cluster, vault, name)[name]
        assert (report["result"], report["checked_versions"]) == ("moved", 2)
        assert_arrived(vault, keymill, name, proofs)
    kind = "hmac-key" if key_type == "hmac" else "encryption-key" if key_type[:3] in "aes cha" else "signing-key"
    assert keymill.get(f"export/{kind}/{name}") == vault.get(f"export/{kind}/{name}")


@pytest.mark.parametrize("key_type", ["aes128-gcm96", "aes256-gcm96", "chacha20-poly1305"])
def test_a_convergent_key_gives_the_same_ciphertexts_on_both_sides(cluster, vault, keymill, key_type):
    name = vault.new_key(key_type, 2, derived=True, convergent_encryption=True, **MOVABLE)
    assert migrate(cluster, vault, name)[name]["result"] == "moved"
    items = [{"plaintext": b64(os.urandom(size)), "context": b64(os.urandom(context)), "key_version": 1,
              "associated_data": b64(os.urandom(size % 2))}
             for size in (0, 1, 5000) for context in (1, 64, 65, 1024, 1025, 65536)]
    made = vault.post(f"encrypt/{name}", batch_input=items)
    assert keymill.post(f"encrypt/{name}", batch_input=items) == made

    old = {"ciphertext": made["batch_results"][-1]["ciphertext"], "context": items[-1]["context"]}
    assert keymill.post(f"rewrap/{name}", **old) == vault.post(f"rewrap/{name}", **old)
    data_key = keymill.post(f"datakey/plaintext/{name}", **CONTEXT)
    assert vault.encrypt(name, unb64(data_key["plaintext"]), **CONTEXT) == data_key["ciphertext"]


def test_signatures_with_the_hash_none_or_a_long_context_are_the_same(cluster, vault, keymill):
    raw = {"hash_algorithm": "none", "prehashed": True, "signature_algorithm": "pkcs1v15", "input": b64(os.urandom(36))}
    long = {"input": b64(TEXT), "context": b64(os.urandom(65536))}
    for key_type, derived, fields in (("rsa-2048", False, raw), ("ed25519", True, long), ("ecdsa-p521", False, raw)):
        name = vault.new_key(key_type, derived=derived, **MOVABLE)
        migrate(cluster, vault, name)
        theirs, ours = (server.post(f"sign/{name}", **fields) for server in (vault, keymill))
        assert theirs == ours or key_type == "ecdsa-p521"
        assert vault.post(f"verify/{name}", signature=ours["signature"], **fields)["valid"]
        assert keymill.post(f"verify/{name}", signature=theirs["signature"], **fields)["valid"]


def import_private_key(server, name, pair, **fields):
    wrapped = wrap_for_import(server.get("wrapping_key")["public_key"], pkcs8(pair))
    server.post(f"keys/{name}/import_version", ciphertext=b64(wrapped), **fields)


@pytest.mark.parametrize("key_type, make", [("rsa-2048", lambda: rsa.generate_private_key(65537, 2048)),
                                            ("ecdsa-p256", lambda: ec.generate_private_key(ec.SECP256R1())),
                                            ("ed25519", ed25519.Ed25519PrivateKey.generate)])
@pytest.mark.parametrize("flags", [MOVABLE, {"exportable": True}], ids=["backup", "export"])
def test_versions_that_are_only_a_public_key_move_in(cluster, vault, keymill, key_type, make, flags):
    name, pairs = unique(), [make() for _ in range(3)]
    vault.post(f"keys/{name}/import", type=key_type, public_key=public_pem(pairs[0]), **flags)
    assert migrate(cluster, vault, name)[name]["result"] == "moved"
    import_private_key(vault, name, pairs[1])
    vault.post(f"keys/{name}/import_version", public_key=public_pem(pairs[2]))
    assert migrate(cluster, vault, name)[name]["result"] == "updated"
    assert_arrived(vault, keymill, name, [])
    for kind in ("signing-key", "hmac-key"):
        assert keymill.get(f"export/{kind}/{name}") == vault.get(f"export/{kind}/{name}")

    import_private_key(vault, name, pairs[2])
    assert "Vault has the private key of version 3" in migrate(cluster, vault, name, status=1)[name]["detail"]
    import_private_key(keymill, name, pairs[2])
    assert migrate(cluster, vault, name)[name]["result"] == "already there"


def test_a_private_key_is_missed_even_if_its_version_only_decrypts(cluster, vault, keymill):
    name, pairs = unique(), [rsa.generate_private_key(65537, 2048) for _ in range(2)]
    vault.post(f"keys/{name}/import", type="rsa-2048", public_key=public_pem(pairs[0]), **MOVABLE)
    import_private_key(vault, name, pairs[1])
    vault.post(f"keys/{name}/config", min_encryption_version=2)
    assert [migrate(cluster, vault, name)[name]["result"] for _ in range(2)] == ["moved", "already there"]

    import_private_key(vault, name, pairs[0], version=1)
    assert "Vault has the private key of version 1" in migrate(cluster, vault, name, status=1)[name]["detail"]
    import_private_key(keymill, name, pairs[0], version=1)
    assert migrate(cluster, vault, name)[name]["result"] == "already there"


def test_a_whole_mount(cluster, vault, keymill, tmp_path):
    mount, names = unique("team/mount"), {}
    vault.post(f"/sys/mounts/{mount}", type="transit")
    for label, fields in {"trimmed": MOVABLE, "hidden": {"exportable": True}, "locked": {}, "taken": MOVABLE}.items():
        names[label] = unique(label)
        vault.post(f"/{mount}/keys/{names[label]}", **fields)
    for label in ("trimmed", "hidden"):
        for _ in range(3):
            vault.post(f"/{mount}/keys/{names[label]}/rotate")
        vault.post(f"/{mount}/keys/{names[label]}/config", min_decryption_version=3, min_encryption_version=4)
    vault.post(f"/{mount}/keys/{names['trimmed']}/trim", min_available_version=2)
    kept = keymill.encrypt(names["taken"], TEXT)
    token_file = tmp_path / "token"
    token_file.write_bytes("root\r\n".encode("utf-16"))

    def results(*args):
        report = migrate(cluster, vault.with_token("unused"), "--mount", f"{mount}/", "--vault-token-file", token_file,
                         *args, status=1)
        for label, words in (("locked", "not exportable"), ("taken", "another key")):
            assert report[names[label]]["result"] == "failed" and words in report[names[label]]["detail"]
        return [report[names[label]] for label in ("trimmed", "hidden")]

    trimmed, hidden = results("--dry-run")
    assert (trimmed["result"], trimmed["versions"], hidden["versions"]) == ("would move", 3, 2)
    assert "below 3 stay behind" in hidden["detail"] and keymill.call("GET", f"keys/{names['hidden']}").status == 404
    assert [key["result"] for key in results("--lock")] == ["moved"] * 2
    assert [key["result"] for key in results()] == ["already there"] * 2
    key = keymill.post(f"keys/{names['trimmed']}/config", min_decryption_version=2)
    assert (sorted(key["keys"]), key["exportable"]) == (["2", "3", "4"], False)
    assert keymill.decrypt(names["taken"], kept) == TEXT


@pytest.mark.parametrize("key_type, options", KINDS)
@pytest.mark.parametrize("flags", [MOVABLE, {"exportable": True}], ids=["backup", "export"])
def test_a_second_run_adds_the_versions_that_vault_has_made(cluster, vault, keymill, key_type, options, flags):
    name, proofs = make_history(vault, key_type, options, **flags)
    migrate(cluster, vault, name)
    for _ in range(2):
        vault.post(f"keys/{name}/rotate")
    assert migrate(cluster, vault, name, "--dry-run")[name]["result"] == "would update"
    assert keymill.get(f"keys/{name}")["latest_version"] == 2
    report = migrate(cluster, vault, name)[name]
    assert (report["result"], report["added_versions"], report["checked_versions"]) == ("updated", 2, 4)
    assert_arrived(vault, keymill, name, proofs)


@pytest.mark.parametrize("in_vault, in_keymill, vault_minimum", [(2, 1, 0), (1, 1, 0), (1, 2, 0), (2, 1, 3)])
def test_when_both_sides_have_rotated_both_keys_are_kept(cluster, vault, keymill, in_vault, in_keymill, vault_minimum):
    name = vault.new_key(**MOVABLE)
    migrate(cluster, vault, name)
    for server, rotations in ((vault, in_vault), (keymill, in_keymill)):
        for _ in range(rotations):
            server.post(f"keys/{name}/rotate")
    # Past this minimum no version can be tried, and only the cluster's own comparison is left.
    vault.post(f"keys/{name}/config", min_encryption_version=vault_minimum)
    theirs, ours = vault.encrypt(name, TEXT), keymill.encrypt(name, TEXT)

    detail = migrate(cluster, vault, name, status=1)[name]["detail"]
    assert "version 2" in detail and f"migrate vault {name} --as" in detail and "delete" not in detail
    report = migrate(cluster, vault, name, "--as", f"{name}-vault")[name]
    assert (report["result"], report["keymill_name"]) == ("moved", f"{name}-vault")
    assert keymill.decrypt(f"{name}-vault", theirs) == keymill.decrypt(name, ours) == TEXT
    assert keymill.get(f"keys/{name}")["latest_version"] == 1 + in_keymill


def test_migrate_says_what_stays_behind_and_that_both_sides_rotate(cluster, vault, keymill):
    name = vault.new_key(auto_rotate_period="24h", **MOVABLE)
    said = cluster.run("kmsctl", "migrate", "vault", name, VAULT_ADDR=vault.address, VAULT_TOKEN=vault.token).stderr
    assert b"both sides will rotate it by themselves" in said and b"Not carried over: Vault's policies" in said
    keymill.post(f"keys/{name}/rotate")
    report = migrate(cluster, vault, name)[name]
    assert report["result"] == "already there" and "Keymill has rotated it to version 2" in report["warnings"][0]
    assert "exactly one KEY" in cluster.kmsctl_fails("migrate", "vault", "--as", "other", status=2)


def test_certificate_chains_come_along_and_replace_none(cluster, vault, keymill, tmp_path):
    name = vault.new_key("ecdsa-p256", **MOVABLE)
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=ca", "-keyout", "ca.key",
        "-out", "ca.crt", cwd=tmp_path)

    def certify(server):
        request = vault.post(f"keys/{name}/csr")["csr"]
        leaf = run("openssl", "x509", "-req", "-CA", "ca.crt", "-CAkey", "ca.key", stdin=request, cwd=tmp_path).stdout
        server.post(f"keys/{name}/set-certificate", certificate_chain=leaf.decode() + (tmp_path / "ca.crt").read_text())

    def chains(server):
        return [version["certificate_chain"].split() for version in server.get(f"keys/{name}")["keys"].values()]

    for _ in range(2):
        vault.post(f"keys/{name}/rotate")
        certify(vault)
        assert migrate(cluster, vault, name)[name]["warnings"] == [] and chains(keymill) == chains(vault)
    certify(keymill)
    renewed = chains(keymill)
    migrate(cluster, vault, name)
    assert chains(keymill) == renewed != chains(vault)

    token = cluster.new_token(["key.import", "key.describe", "sign", "hmac.verify"])
    said = cluster.run("kmsctl", "migrate", "vault", name, "--prefix", "bare-", KEYMILL_TOKEN=token,
                       VAULT_ADDR=vault.address, VAULT_TOKEN=vault.token).stderr
    assert b"chains are not all carried over" in said and b"key.certificate" in said


def test_a_history_too_long_for_one_call_moves_in_several(cluster, vault, keymill):
    """That many rotations would take Vault minutes, so it is given a backup."""
    seed, name, last = vault.new_key(auto_rotate_period="24h", **MOVABLE), unique(), 5100
    backup = json.loads(unb64(vault.get(f"backup/{seed}")["backup"]))
    entries = [{"key": b64(os.urandom(32)), "hmac_key": b64(os.urandom(32))} for _ in range(last)]
    made = {"creation_time": backup["policy"]["keys"]["1"]["creation_time"]}
    backup["archived_keys"]["keys"][1:] = entries
    backup["policy"].update(name=name, latest_version=last, archive_version=last, min_decryption_version=last - 1,
                            min_encryption_version=last,
                            keys={str(number): {**entries[number - 1], **made} for number in (last - 1, last)})
    vault.post(f"restore/{name}", backup=b64(json.dumps(backup).encode()))

    report = migrate(cluster, vault, name)[name]
    assert (report["result"], report["versions"], report["checked_versions"]) == ("moved", last, 1)
    key = cluster.grpc().DescribeKey(key=name).key
    assert (len(key.versions), key.min_decryption_version, key.min_encryption_version) == (last, last - 1, last)
    assert key.rotation_period_seconds == 86400


def test_migrate_names_what_is_wrong(cluster, vault):
    def failure(*args, **options):
        return cluster.kmsctl_fails("migrate", "vault", *args, **options)
    assert "points at Keymill" in failure(status=2)
    assert "403" in failure("--vault-addr", vault.address, VAULT_TOKEN="wrong")
    assert "check --mount" in failure("--vault-addr", vault.address, "--mount", "none", VAULT_TOKEN="root")
    assert "no answer" in failure("--vault-addr", f"http://127.0.0.1:{free_port()}")
    # Not a loopback name, though a connection to it would stay on this machine.
    assert "in the clear" in failure("--vault-addr", f"http://0.0.0.0:{free_port()}")


# ---- Clients


def test_the_vault_command(cluster, tmp_path):
    def command(*args, **options):
        return cluster.run("vault", *args, HOME=tmp_path, **options).stdout.decode()
    name = unique()
    assert json.loads(command("status", "-format=json"))["sealed"] is False and "transit/" in command("secrets", "list")
    command("write", "-f", f"transit/keys/{name}")
    text = command("write", "-field=ciphertext", f"transit/encrypt/{name}", f"plaintext={b64(TEXT)}")
    assert cluster.kmsctl("decrypt", name, stdin=text) == TEXT and name in command("list", "transit/keys").split()

    token = cluster.new_token(["encrypt"], ttl_seconds=600)
    assert json.loads(command("token", "renew", "-format=json", VAULT_TOKEN=token))["auth"]["renewable"] is True
    command("login", "-no-store", "-", stdin=token, VAULT_TOKEN="")

    secret, imported = os.urandom(32), unique()
    (tmp_path / "secret").write_text(b64(secret))
    command("transit", "import", f"transit/keys/{imported}", f"@{tmp_path}/secret", "exportable=true")
    assert b64(secret) in command("read", f"transit/export/encryption-key/{imported}")


def test_vault_unseals_itself_with_a_key_in_keymill(cluster, spawn, tmp_path):
    key, port = cluster.new_key(), free_port()
    sealed = Transit(f"http://127.0.0.1:{port}")
    (tmp_path / "vault.json").write_text(json.dumps({
        "disable_mlock": True, "disable_clustering": True, "api_addr": sealed.address,
        "storage": {"file": {"path": str(tmp_path / "data")}},
        "listener": {"tcp": {"address": f"127.0.0.1:{port}", "tls_disable": True}},
        "seal": {"transit": {"mount_path": "transit/", "key_name": key}}}))
    env = {**cluster.env, "HOME": str(tmp_path), "VAULT_TOKEN": cluster.new_token(["encrypt", "decrypt"], [key])}

    first = spawn("vault", "server", f"-config={tmp_path}/vault.json", env=env)
    first.wait_ready(lambda: "Vault server started" in first.log())
    assert sealed.call("POST", "/sys/init", {"recovery_shares": 1, "recovery_threshold": 1}).status == 200
    first.wait_ready(lambda: answers(sealed))
    first.stop()
    cluster.kmsctl("key", "rotate", key)
    spawn("vault", "server", f"-config={tmp_path}/vault.json", env=env).wait_ready(lambda: answers(sealed))


def test_cosign(cluster, tmp_path):
    def cosign(*args, status=0):
        cluster.run("env", "-C", tmp_path, "cosign", *args, HOME=tmp_path, status=status)
    key = f"hashivault://{unique()}"
    # An empty trust root and no transparency log: cosign then contacts nothing but Keymill.
    (tmp_path / "root.json").write_text('{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}')
    (tmp_path / "release").write_text("1.0")
    cosign("generate-key-pair", "--kms", key)
    cosign("sign-blob", "--yes", "--key", key, "--use-signing-config=false", "--tlog-upload=false",
           "--bundle", "bundle", "release")
    for blob, status in (("release", 0), ("root.json", 1)):
        cosign("verify-blob", "--key", key, "--bundle", "bundle", "--trusted-root", "root.json",
               "--insecure-ignore-tlog", blob, status=status)
