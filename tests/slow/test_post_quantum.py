"""ML-DSA and ML-KEM, judged by the openssl program of version 3.5.

One worker runs on that version. The other worker, the coordinator and kmsctl run on the system's, as they may in use.
"""

import base64
import hashlib
import json
import signal
import ssl

import pytest

from harness import BIN, TEST_BIN, clean_env, run, unique, wait_until
from harness.keys import body_of, envelope, import_key, new_key, wrap_for_import
from harness.post_quantum import der_of, on_openssl_3_5, openssl_3_5
from harness.recovery import empty_database
from harness.rpc import pb, refused
from harness.transit import Transit, b64, unb64

SIGNING = {"mldsa-44": "ML-DSA-44", "mldsa-65": "ML-DSA-65", "mldsa-87": "ML-DSA-87"}
ENCAPSULATING = {"mlkem-768": "ML-KEM-768", "mlkem-1024": "ML-KEM-1024"}
TYPES = SIGNING | ENCAPSULATING
MESSAGE, CONTEXT = b"a\0message", b"a\0context\n"


def restart_on_3_5(cluster, worker: str) -> None:
    cluster.kill(worker, signal.SIGTERM)
    cluster.kmsctl("dev", "up", "--dir", cluster.dir, **on_openssl_3_5())


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    made = make_module_cluster(workers=2)
    restart_on_3_5(made, "worker-2")
    return made


@pytest.fixture(scope="module")
def api(cluster):
    return cluster.grpc()


@pytest.fixture(scope="module")
def transit(cluster):
    return Transit(cluster.address("VAULT_ADDR"), cluster.token)


@pytest.fixture
def save(tmp_path):
    def write(content: bytes | str):
        path = tmp_path / unique("file")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
    return write


def seed_of(key_type: str) -> bytes:
    return bytes(range(64 if key_type in ENCAPSULATING else 32))


def private_key(key_type: str, form: str = "seed-priv", encoding: str = "PEM") -> bytes:
    algorithm = TYPES[key_type]
    return openssl_3_5("genpkey", "-algorithm", algorithm, "-pkeyopt", f"hexseed:{seed_of(key_type).hex()}",
                       "-provparam", f"{algorithm[:6].lower()}.output_formats={form}", "-outform", encoding)


def public_key(key_type: str) -> bytes:
    return openssl_3_5("pkey", "-pubout", stdin=private_key(key_type))


def bare(public_pem: str | bytes) -> bytes:
    return der_of(public_pem)[22:]


def mu_of(public_pem: str | bytes, message: bytes, context: bytes = b"") -> bytes:
    key_digest = hashlib.shake_256(bare(public_pem)).digest(64)
    return hashlib.shake_256(key_digest + bytes([0, len(context)]) + context + message).digest(64)


def check_signature(save, public_pem, signature: bytes, message: bytes = MESSAGE, context: bytes = b"") -> None:
    option = ["-pkeyopt", f"hexcontext-string:{context.hex()}"] if context else []
    openssl_3_5("pkeyutl", "-verify", "-pubin", "-inkey", save(public_pem), "-sigfile", save(signature), "-in",
                save(message), *option)


def unb64_url(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


# ---- ML-DSA

@pytest.mark.parametrize("key_type", SIGNING)
def test_openssl_accepts_a_signature_of_a_message_a_context_or_a_mu(cluster, save, key_type):
    key = cluster.new_key(key_type)
    pem, with_context = cluster.kmsctl("key", "public", key), ["--signature-context-file", save(CONTEXT)]
    check_signature(save, pem, cluster.kmsctl("sign", key, "--raw", stdin=MESSAGE))
    check_signature(save, pem, cluster.kmsctl("sign", key, "--raw", *with_context, stdin=MESSAGE), context=CONTEXT)
    mu = mu_of(pem, MESSAGE, CONTEXT)
    check_signature(save, pem, cluster.kmsctl("sign", key, "--raw", "--external-mu", stdin=mu), context=CONTEXT)

    signature = ["--signature", save(cluster.kmsctl("sign", key, *with_context, stdin=MESSAGE))]
    cluster.kmsctl("key", "rotate", key)
    cluster.kmsctl("verify", key, *signature, *with_context, stdin=MESSAGE)
    cluster.kmsctl("verify", key, *signature, "--external-mu", stdin=mu)
    assert "not valid" in cluster.kmsctl_fails("verify", key, *signature, stdin=MESSAGE)
    assert "not valid" in cluster.kmsctl_fails("verify", key, *signature, *with_context, stdin=MESSAGE + b".")


def test_a_public_key_verifies_what_openssl_signed_and_signs_once_it_has_its_seed(cluster, api, save):
    key, private = unique(), save(private_key("mldsa-87"))
    cluster.kmsctl("key", "import", key, "--public", "--in", save(public_key("mldsa-87")))
    signature = openssl_3_5("pkeyutl", "-sign", "-inkey", private, "-in", save(MESSAGE))
    cluster.kmsctl("verify", key, "--raw", "--signature", save(signature), stdin=MESSAGE)
    for wrong in (signature[:-1], signature[:-1] + b"\xff", bytes([signature[0] ^ 1]) + signature[1:], b"\0"):
        assert not api.Verify(key=key, input=MESSAGE, signature=envelope(wrong)).valid

    with refused("FAILED_PRECONDITION", "only a public key"):
        api.Sign(key=key)
    cluster.kmsctl("key", "import-version", key, "--key-version=1", "--in", private)
    assert api.Verify(key=key, signature=api.Sign(key=key).signature).valid


def test_options_that_ml_dsa_cannot_take_are_refused(cluster, api, save):
    key, longest = new_key(api, "mldsa-44"), bytes(255)
    signature = api.Sign(key=key, signature_context=longest).signature
    assert api.Verify(key=key, signature=signature, signature_context=longest).valid
    for words, fields in (("over the limit of 255", {"signature_context": bytes(256)}),
                          ("has 64 bytes, not 63", {"input": bytes(63), "external_mu": True}),
                          ("only one of the two", {"input": bytes(64), "external_mu": True, "signature_context": b"a"}),
                          ("only an external mu", {"input": bytes(32), "prehashed": True}),
                          ("takes no hash", {"hash": pb.HASH_ALGORITHM_SHA256}),
                          ("takes no hash", {"hash": pb.HASH_ALGORITHM_SHA512})):
        with refused("INVALID_ARGUMENT", words):
            api.Sign(key=key, **fields)
    assert "255" in cluster.kmsctl_fails("sign", key, "--signature-context-file", save(bytes(256)))
    with refused("INVALID_ARGUMENT", "cannot be derived"):
        new_key(api, "mldsa-44", derived=True)


def test_a_key_gets_a_certificate_and_signs_tokens(cluster, api, save):
    key = new_key(api, "mldsa-65")
    pem, request = api.GetPublicKey(key=key).pem, save(api.CreateCsr(key=key, subject="/CN=app").pem)
    assert openssl_3_5("req", "-verify", "-noout", "-pubkey", "-in", request).decode().endswith(pem)
    authority_key = save(private_key("mldsa-44"))
    authority = openssl_3_5("req", "-x509", "-key", authority_key, "-subj", "/CN=authority")
    certificate = openssl_3_5("x509", "-req", "-in", request, "-CA", save(authority), "-CAkey", authority_key)
    assert api.SetCertificateChain(key=key, certificate_chain_pem=certificate + authority).key_version == 1
    with refused("INVALID_ARGUMENT", "for no version"):
        api.SetCertificateChain(key=key, certificate_chain_pem=authority)
    verifier = unique()
    cluster.kmsctl("key", "import", verifier, "--public", "--in", save(certificate))
    assert api.GetPublicKey(key=verifier).pem == pem

    [jwk] = json.loads(cluster.kmsctl("key", "public", key, "--jwks"))["keys"]
    assert (jwk["kty"], jwk["alg"], unb64_url(jwk["pub"])) == ("AKP", "ML-DSA-65", bare(pem))
    signed, _, signature = cluster.kmsctl("jwt", "sign", key, "--subject=app").decode().strip().rpartition(".")
    assert json.loads(unb64_url(signed.split(".")[0]))["alg"] == "ML-DSA-65"
    check_signature(save, pem, unb64_url(signature), signed.encode())


@pytest.mark.parametrize("naming", [{"type": "mldsa-65"}, {"type": "ml-dsa", "parameter_set": "65"}], ids=str)
def test_transit_has_ml_dsa_under_both_names(api, transit, save, naming):
    created, key = unique(), unique()
    assert transit.post(f"keys/{created}", **naming)["supports_signing"]
    assert transit.post(f"keys/{created}/rotate")["latest_version"] == 2
    wrapped = wrap_for_import(transit.get("wrapping_key")["public_key"], der_of(private_key("mldsa-65")))
    transit.post(f"keys/{key}/import", ciphertext=b64(wrapped), exportable=True, **naming)
    pem, described = public_key("mldsa-65"), transit.get(f"keys/{key}")
    assert (described["type"], described["parameter_set"]) == ("mldsa-65", "65")
    assert unb64(described["keys"]["1"]["public_key"]) == bare(pem)
    assert unb64(transit.get(f"export/signing-key/{key}")["keys"]["1"]) == seed_of("mldsa-65")

    plain, in_context = {"input": b64(MESSAGE)}, {"input": b64(MESSAGE), "signature_context": b64(CONTEXT)}
    as_mu = {"input": b64(mu_of(pem, MESSAGE)), "hash_algorithm": "mldsa-mu", "prehashed": True}
    with_hash = plain | {"hash_algorithm": "none"}
    for fields, context in ((plain, b""), (in_context, CONTEXT), (as_mu, b""), (with_hash, b"")):
        signature = transit.post(f"sign/{key}", **fields)["signature"]
        check_signature(save, pem, unb64(signature.removeprefix("vault:v1:")), context=context)
        assert transit.post(f"verify/{key}", signature=signature, **fields)["valid"]

    signed = transit.post(f"sign/{key}", batch_input=[in_context, plain])["batch_results"]
    items = [fields | {"signature": result["signature"]} for result in signed for fields in (in_context, plain)]
    verdicts = transit.post(f"verify/{key}", batch_input=items)["batch_results"]
    assert [verdict["valid"] for verdict in verdicts] == [True, False, False, True]
    assert "prehashed" in transit.refuses(f"sign/{key}/mldsa-mu", input=as_mu["input"])
    for fields in ({}, {"parameter_set": "66"}):
        assert "one of 44, 65, 87" in transit.refuses(f"keys/{unique()}", type="ml-dsa", **fields)


# ---- ML-KEM

@pytest.mark.parametrize("key_type", ENCAPSULATING)
def test_openssl_and_the_cluster_share_a_secret_in_both_directions(cluster, save, key_type):
    key, private, secret = unique(), save(private_key(key_type)), save(b"")
    cluster.kmsctl("key", "import", key, "--in", private, "--rotation-allowed")
    text, ours = cluster.kmsctl("encapsulate", key).decode().split()
    openssl_3_5("pkeyutl", "-decap", "-inkey", private, "-in", save(unb64(text.removeprefix("vault:v1:"))), "-secret",
                secret)
    assert secret.read_bytes() == unb64(ours)

    ciphertext = openssl_3_5("pkeyutl", "-encap", "-inkey", private, "-secret", secret)
    token = cluster.new_token(["decapsulate"])
    assert cluster.kmsctl("decapsulate", key, "--raw", stdin=ciphertext, KEYMILL_TOKEN=token) == secret.read_bytes()

    cluster.kmsctl("key", "rotate", key)
    assert cluster.kmsctl("decapsulate", key, stdin=f"\ufeff{text}\r\n").decode() == ours + "\n"
    assert cluster.kmsctl("decapsulate", key, "--raw", "--key-version=1", stdin=ciphertext) == secret.read_bytes()
    made = cluster.kmsctl_json("encapsulate", key)
    assert cluster.kmsctl_json("decapsulate", key, stdin=made["ciphertext"]) == {"secret": made["secret"],
                                                                                 "key_version": 2}


def test_a_changed_ciphertext_gives_another_secret_and_a_wrong_size_an_error(cluster, api, transit):
    key = new_key(api, "mlkem-768")
    made = api.Encapsulate(key=key)
    body = body_of(made.ciphertext)
    other = api.Decapsulate(key=key, ciphertext=envelope(bytes([body[0] ^ 1]) + body[1:])).secret
    assert len(other) == 32 and other != made.secret
    for words, fields in (("has 1088 bytes, not 1087", {"ciphertext": envelope(body[1:])}),
                          ("has 1088 bytes, not 1093", {"ciphertext": made.ciphertext, "raw": True}),
                          ("has 1088 bytes, not 0", {"raw": True}),
                          ("goes only with raw", {"ciphertext": made.ciphertext, "key_version": 1})):
        with refused("INVALID_ARGUMENT", words):
            api.Decapsulate(key=key, **fields)

    with refused("INVALID_ARGUMENT", "does not sign"):
        api.CreateCsr(key=key)
    assert "no JSON Web Key Set" in cluster.kmsctl_fails("key", "public", key, "--jwks")
    assert unb64(transit.get(f"keys/{key}")["keys"]["1"]["public_key"]) == bare(api.GetPublicKey(key=key).pem)
    assert "cannot encrypt" in transit.refuses(f"encrypt/{key}", plaintext="")


def test_a_public_key_only_encapsulates(api):
    versions = [{"public_key_pem": public_key("mlkem-768")}]
    sender = api.ImportKey(key=unique(), type="mlkem-768", versions=versions).key.name
    recipient, made = import_key(api, "mlkem-768", der_of(private_key("mlkem-768"))), api.Encapsulate(key=sender)
    assert api.Decapsulate(key=recipient, ciphertext=made.ciphertext).secret == made.secret
    with refused("FAILED_PRECONDITION", "only a public key"):
        api.Decapsulate(key=sender, ciphertext=made.ciphertext)


# ---- The life cycle

@pytest.mark.parametrize("key_type", TYPES)
def test_every_form_with_a_seed_is_imported_and_the_seed_is_exported(cluster, api, key_type):
    both, seed_only, pem = private_key(key_type), private_key(key_type, "seed-only"), public_key(key_type).decode()
    typed, from_windows = ["--type", key_type], b"\xef\xbb\xbf" + seed_only.replace(b"\n", b"\r\n")
    for content, options in ((both, []), (der_of(both), typed), (from_windows, []),
                             (private_key(key_type, "bare-seed"), []), (seed_of(key_type), typed),
                             (seed_of(key_type).hex() + "\n", typed)):
        key = unique()
        cluster.kmsctl("key", "import", key, "--exportable", "--in", "-", *options, stdin=content)
        assert api.GetPublicKey(key=key).pem == pem
    assert cluster.kmsctl("key", "export", key) == seed_only

    expanded, damaged = private_key(key_type, "priv-only"), bytearray(der_of(both))
    damaged[-40] ^= 1
    for words, content in (("no seed", expanded), ("does not come from its seed", bytes(damaged)),
                           ("only a public key", der_of(pem))):
        assert words in cluster.kmsctl_fails("key", "import", unique(), "--in", "-", stdin=content)
    with refused("INVALID_ARGUMENT", "no seed"):
        import_key(api, key_type, der_of(expanded))


def test_an_encrypted_key_file_is_imported(cluster, api, save):
    key, passphrase = unique(), save("secret\n")
    encrypted = openssl_3_5("pkcs8", "-topk8", "-passout", f"file:{passphrase}", stdin=private_key("mldsa-87"))
    cluster.kmsctl("key", "import", key, "--in", save(encrypted), "--passphrase-file", passphrase)
    assert api.GetPublicKey(key=key).pem == public_key("mldsa-87").decode()


def test_the_longest_history_can_be_described(api):
    versions = [{"public_key_pem": public_key("mldsa-87")}] * 1000
    with refused("INVALID_ARGUMENT", "at most 1000 versions"):
        api.ImportKey(key=unique(), type="mldsa-87", versions=versions + versions[:1])
    key = api.ImportKey(key=unique(), type="mldsa-87", versions=versions, rotation_allowed=True).key.name
    assert len(api.DescribeKey(key=key).key.versions) == len(json.loads(api.GetPublicKey(key=key).jwks)["keys"]) == 1000
    with refused("FAILED_PRECONDITION", "the limit is 1000"):
        api.RotateKey(key=key)


def test_keys_outlast_what_the_operator_does_on_the_systems_openssl(make_cluster, tmp_path):
    cluster = make_cluster(start=False)
    cluster.kmsctl("dev", "up", "--dir", cluster.dir, **on_openssl_3_5())
    cluster.up()
    api, root = cluster.grpc(), ["--root-key", cluster.dir / "root.key"]
    signer, recipient = (new_key(api, key_type, deletion_allowed=True) for key_type in ("mldsa-65", "mlkem-1024"))
    signature, made = api.Sign(key=signer).signature, api.Encapsulate(key=recipient)

    def check_both_keys() -> None:
        assert api.Verify(key=signer, signature=signature).valid
        assert api.Verify(key=signer, signature=api.Sign(key=signer).signature).valid
        assert api.Decapsulate(key=recipient, ciphertext=made.ciphertext).secret == made.secret

    listed = cluster.kmsctl("key", "list").decode()
    assert "mldsa-65" in listed and "mlkem-1024" in listed
    state = cluster.kmsctl("dump").replace(signer.encode(), b"applied")
    cluster.kmsctl("apply", "--in", "-", stdin=state)
    assert api.DescribeKey(key="applied").key.type == "mldsa-65"
    cluster.kmsctl("key", "disable", signer)
    with refused("FAILED_PRECONDITION", "disabled"):
        api.Sign(key=signer)
    cluster.kmsctl("key", "enable", signer)
    cluster.kmsctl("key", "delete", recipient, "--yes")
    with refused("NOT_FOUND"):
        api.Encapsulate(key=recipient)
    cluster.kmsctl("key", "undelete", recipient)

    cluster.kmsctl("backup", "--out", tmp_path / "backup", *root)
    cluster.kmsctl("restore", "--in", tmp_path / "backup", *root, KEYMILL_DATABASE_URL=empty_database(cluster))
    cluster.kmsctl("root-key", "rewrap", *root)
    check_both_keys()
    cluster.psql("DELETE FROM key_versions; DELETE FROM keys")
    cluster.kmsctl("restore", "--in", tmp_path / "backup", *root)
    cluster.kmsctl("doctor", *root)

    if ssl.OPENSSL_VERSION_INFO < (3, 5):
        cluster.kill("worker-1", signal.SIGTERM)
        cluster.up()
        assert "need OpenSSL 3.5 or later" in cluster.kmsctl_fails("sign", signer)
    restart_on_3_5(cluster, "worker-1")
    check_both_keys()


def test_every_call_goes_to_the_worker_that_has_the_type(cluster):
    """The bench verifies signatures itself, so it runs on OpenSSL 3.5 too."""
    wait_until(lambda: len(cluster.status()["workers"]) == 2, "both workers")
    for op in ("mldsa-sign", "mlkem-decapsulate"):
        done = cluster.run(BIN / "keymill-bench", "load", "--op", op, "--seconds=300ms", "--json", **on_openssl_3_5())
        result = json.loads(done.stdout)
        assert result["ops"] > 0 and result["errors"] == 0


@pytest.mark.parametrize("program", ["unit_common_crypto_key_family_test", "unit_worker_engine_frame_runner_test"])
def test_the_unit_tests_that_walk_the_types_pass_with_all_of_them(program):
    done = run(TEST_BIN / program, env={**clean_env(), **on_openssl_3_5()})
    assert b"[  PASSED  ]" in done.stdout + done.stderr
