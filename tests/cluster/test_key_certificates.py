"""Certificate requests, which openssl checks, and the chains that are stored with versions."""

import base64
import signal
import textwrap

import pytest
from cryptography import x509

from harness import run, unique, wait_until
from harness.certificates import Authority
from harness.docs import run_example
from harness.keys import new_key
from harness.recovery import empty_database
from harness.rpc import pb, refused
from harness.transit import Transit


@pytest.fixture(scope="module")
def site(make_module_cluster):
    return make_module_cluster("--softhsm", "--coordinator-arg=--deletion-wait=1s")


@pytest.fixture(scope="module")
def authority() -> Authority:
    return Authority()


def verified(pem: str | bytes) -> str:
    """What openssl shows of a request whose signature is right. Its exit status does not tell."""
    shown = run("openssl", "req", "-verify", "-noout", "-text", "-nameopt", "oneline,utf8,-esc_msb", stdin=pem)
    assert b"verify OK" in shown.stdout + shown.stderr
    return shown.stdout.decode()


def certify(api, authority: Authority, name: str, version: int = 0, padding_bytes: int = 0) -> str:
    chain = authority.chain_for(api.CreateCsr(key=name, key_version=version, subject="/CN=app").pem, padding_bytes)
    api.SetCertificateChain(key=name, certificate_chain_pem=chain)
    return chain


def chains(api, name: str) -> dict[int, str]:
    return {version.number: version.certificate_chain_pem for version in api.DescribeKey(key=name).key.versions}


# ---- Requests

IN_HSMS = [("ecdsa-p256", "ecdsa-with-SHA256"), ("ecdsa-p384", "ecdsa-with-SHA384"),
           ("ecdsa-p521", "ecdsa-with-SHA512"), ("rsa-2048", "sha256WithRSAEncryption")]


@pytest.mark.parametrize("backend, key_type, algorithm", [
    ("software", "ed25519", "ED25519"), *[(backend, *kind) for backend in ("software", "pkcs11") for kind in IN_HSMS]])
def test_every_signing_key_requests_and_keeps_a_certificate(site, authority, backend, key_type, algorithm):
    name = site.new_key(key_type, "--backend", backend)
    request = site.kmsctl("key", "csr", name, "--subject", "/CN=app")
    shown = verified(request)
    assert "Subject: CN = app\n" in shown and f"Signature Algorithm: {algorithm}" in shown
    assert run("openssl", "req", "-pubkey", "-noout", stdin=request).stdout == site.kmsctl("key", "public", name)

    chain = authority.chain_for(request.decode())
    site.kmsctl("key", "set-certificate", name, "--in", "-", stdin=chain)
    assert site.kmsctl("key", "certificate", name).decode() == chain


def test_a_signature_that_ends_in_zero_bits_keeps_them(api):
    name = new_key(api, "ed25519")
    requests = [x509.load_pem_x509_csr(api.CreateCsr(key=name, subject=f"/CN={n}").pem.encode()) for n in range(24)]
    assert all(request.is_signature_valid for request in requests)
    assert any(request.signature[-1] % 2 == 0 for request in requests)


def test_a_subject_and_alternative_names_are_written_as_for_openssl(cluster, authority, tmp_path):
    name, subject = cluster.new_key("ecdsa-p256"), r"/C=DE/O=Zoë\/A\+B, Inc./OU=x+UID=7/2.5.4.3=a=b"
    names = "DNS:*.example.org,IP:192.0.2.1,IP:2001:db8::1,URI:spiffe://example.org/app,email:a@example.org"
    (tmp_path / "key").write_text(authority.private_pem)
    template = run("openssl", "req", "-new", "-utf8", "-key", tmp_path / "key", "-subj", subject, "-addext",
                   f"subjectAltName={names}").stdout
    expected = x509.load_pem_x509_csr(template)
    for options in (["--subject", subject, "--san", names], ["--template", "-"]):
        request = cluster.kmsctl("key", "csr", name, *options, stdin=template)
        verified(request)
        made = x509.load_pem_x509_csr(request)
        assert made.subject.public_bytes() == expected.subject.public_bytes()
        assert list(made.extensions) == list(expected.extensions)
    assert "Alternative Name: critical" in verified(cluster.kmsctl("key", "csr", name, "--san", "DNS:a"))
    assert "--subject" in cluster.kmsctl_fails("key", "csr", name, status=2)


def test_a_bad_request_is_refused_with_the_cause(api, authority):
    name = new_key(api, "ecdsa-p256")
    good = api.CreateCsr(key=name, subject="/CN=a").pem
    for fields, words in [
            ({"subject": "CN=app"}, "begin with '/'"), ({"subject": "/CN"}, "TYPE=VALUE"),
            ({"subject": "/CN="}, "empty"), ({"subject": "/=a"}, "unknown type"),
            ({"subject": "/XY=1"}, "unknown type 'XY'"), ({"subject": "/C=Germany"}, "length"),
            ({"subject": "/CN=a\\"}, "backslash"), ({"subject": "/CN=a\n"}, "control"),
            ({"subject": "/O=a" * 1025}, "4096"), ({"alternative_names": ["a.example"]}, "DNS:"),
            ({"alternative_names": ["DNS:a", "IP:300.1.1.1"]}, "name 2"), ({"alternative_names": ["DNS:ë"]}, "ASCII"),
            ({"alternative_names": ["DNS:a"] * 101}, "at most 100"),
            ({"alternative_names": ["DNS:" + "a" * 2000] * 20}, "32768"),
            ({"template_pem": good, "subject": "/CN=a"}, "not both"), ({"template_pem": "x"}, "not PEM"),
            ({"template_pem": authority.pem}, "CERTIFICATE REQUEST"), ({"template_pem": good * 2}, "one PEM block"),
            ({"template_pem": good + authority.private_pem}, "private key")]:
        with refused("INVALID_ARGUMENT", words):
            api.CreateCsr(key=name, **fields)
    for key_type, fields in [("aes256-gcm96", {}), ("ed25519", {"derived": True})]:
        with refused("INVALID_ARGUMENT", "cannot have a certificate"):
            api.CreateCsr(key=new_key(api, key_type, **fields))


def test_only_a_version_that_may_sign_makes_a_request_and_that_is_audited(cluster, api):
    name = new_key(api, "ecdsa-p256")
    api.RotateKey(key=name)
    requester = cluster.grpc(cluster.new_token(["key.csr"]))
    assert [requester.CreateCsr(key=name, key_version=number).key_version for number in (0, 1)] == [2, 1]
    records = api.ListAudit(subject=name, operation="key.csr").records
    assert [record.detail for record in records] == ["version=2", "version=1"]
    with refused("PERMISSION_DENIED"):
        requester.Sign(key=name, input=b"x")

    with refused("FAILED_PRECONDITION", "no version 3"):
        requester.CreateCsr(key=name, key_version=3)
    api.UpdateKey(key=name, min_encryption_version=2)
    with refused("FAILED_PRECONDITION", "no longer signs"):
        requester.CreateCsr(key=name, key_version=1)
    api.UpdateKey(key=name, enabled=False)
    with refused("FAILED_PRECONDITION", "disabled"):
        requester.CreateCsr(key=name)


# ---- Chains


def test_a_chain_finds_its_version_and_can_be_replaced_and_removed(cluster, api, authority):
    name = new_key(api, "ecdsa-p256")
    api.RotateKey(key=name)
    certify(api, authority, name, 1)
    first = certify(api, authority, name, 1)
    assert chains(api, name) == {1: first, 2: ""}
    assert api.RotateKey(key=name).key.versions[0].certificate_chain_pem == first
    assert cluster.kmsctl_json("key", "certificate", name, "--key-version", 1)["certificate_chain_pem"] == first
    described = cluster.kmsctl("key", "describe", name).decode()
    assert ["certified", "versions", "1"] in map(str.split, described.splitlines())
    assert "version 3 of the key" in cluster.kmsctl_fails("key", "certificate", name)
    with refused("INVALID_ARGUMENT", "not for version 2"):
        api.SetCertificateChain(key=name, key_version=2, certificate_chain_pem=first)

    removal = ["key", "set-certificate", name, "--remove", "--key-version", 1]
    cluster.kmsctl(*removal)
    assert not any(chains(api, name).values()) and "has no certificate chain" in cluster.kmsctl_fails(*removal)


def test_a_version_that_is_only_a_public_key_takes_a_chain_but_makes_no_request(api, authority):
    signer, name = new_key(api, "ecdsa-p256"), unique()
    chain = certify(api, authority, signer)
    version = pb.ImportedVersion(public_key_pem=api.GetPublicKey(key=signer).pem)
    api.ImportKey(key=name, type="ecdsa-p256", versions=[version])
    api.SetCertificateChain(key=name, certificate_chain_pem=chain)
    assert chains(api, name) == {1: chain}
    with refused("FAILED_PRECONDITION", "only a public key"):
        api.CreateCsr(key=name)


def test_a_chain_is_read_as_people_save_it(cluster, api, authority):
    name = new_key(api, "ed25519")
    chain = authority.chain_for(api.CreateCsr(key=name, subject="/CN=app").pem)
    for saved in (chain.replace("\n", "\r\n").encode("utf-8-sig"), chain.encode("utf-16"), chain.strip(),
                  textwrap.indent(chain, "    "), chain.replace("\n", " "), chain.replace("-\n-", "--"),
                  chain.replace("-----BEGIN", "\ufeffsubject=CN = app\n\n-----BEGIN") + "the end"):
        stored = cluster.kmsctl_json("key", "set-certificate", name, "--in", "-", stdin=saved)
        assert stored["certificate_chain_pem"] == chain


def test_a_bad_chain_is_refused_with_the_cause(api, authority):
    name = new_key(api, "ecdsa-p256")
    request = api.CreateCsr(key=name, subject="/CN=app").pem
    chain = authority.chain_for(request)
    leaf, lines = chain.removesuffix(authority.pem), chain.splitlines(keepends=True)
    trailing = base64.b64encode(base64.b64decode("".join(leaf.splitlines()[1:-1])) + b"more").decode()
    for text, words in [
            ("\n", "is empty"), ("x", "not PEM"),
            (authority.pem + leaf, "before those of its issuers"), (chain[:-40], "block 2"),
            (leaf + authority.pem[3:], "block 2"), (chain[3:], "block 1"),
            ("".join(lines[:2] + lines[3:]), "not valid X.509"),
            (lines[0] + trailing + lines[-1], "not valid X.509"),
            (chain + request, "block 3 of the certificate chain is not"),
            (chain + authority.pem * 15, "at most 16"), (authority.chain_for(request, 50000), "65536"),
            (chain + " " * 2**18, "262144")]:
        with refused("INVALID_ARGUMENT", words):
            api.SetCertificateChain(key=name, certificate_chain_pem=text)
    assert chains(api, name) == {1: ""}


def test_the_chains_of_one_key_have_a_limit(api, authority):
    name = new_key(api, "ed25519")
    for _ in range(33):
        certify(api, authority, name, padding_bytes=46000)
        api.RotateKey(key=name, omit_versions=True)
    with refused("FAILED_PRECONDITION", "--remove"):
        certify(api, authority, name, padding_bytes=46000)
    certify(api, authority, name, 33, padding_bytes=46000)
    api.SetCertificateChain(key=name, key_version=1, remove=True)
    assert certify(api, authority, name, padding_bytes=46000) == chains(api, name)[34]


def test_transit_requests_stores_shows_and_exports(cluster, authority):
    transit = Transit(cluster.env["VAULT_ADDR"], cluster.token)
    name = transit.new_key("ecdsa-p256", versions=2)
    made = transit.post(f"keys/{name}/csr")
    assert (made["name"], made["type"]) == (name, "ecdsa-p256") and "Subject: \n" in verified(made["csr"])
    template = cluster.kmsctl("key", "csr", name, "--subject", "/CN=app").decode()
    chain = authority.chain_for(transit.post(f"keys/{name}/csr", csr=template, version=1)["csr"])
    assert transit.post(f"keys/{name}/set-certificate", certificate_chain=chain, version=1) == {
        "name": name, "type": "ecdsa-p256", "certificate-chain": chain}
    assert [each["certificate_chain"] for each in transit.get(f"keys/{name}")["keys"].values()] == [chain.strip(), ""]
    assert transit.get(f"export/certificate-chain/{name}/1")["keys"] == {"1": chain.strip()}
    reply = transit.call("GET", f"export/certificate-chain/{name}/latest")
    assert reply.status == 400 and "version 2" in reply.json["errors"][0]
    assert "certificate_chain" in transit.refuses(f"keys/{name}/set-certificate")


def test_a_pasted_private_key_is_refused_and_kept_nowhere(site, authority):
    api, name = site.grpc(), site.new_key("ecdsa-p256")
    chain = authority.chain_for(api.CreateCsr(key=name, subject="/CN=app").pem)
    secret, transit = authority.private_pem.splitlines()[1], Transit(site.env["VAULT_ADDR"], site.token)
    for text in (chain + authority.private_pem, authority.private_pem.replace("PRIVATE", "EC PRIVATE") + chain):
        for message in (site.kmsctl_fails("key", "set-certificate", name, "--in", "-", stdin=text),
                        transit.refuses(f"keys/{name}/set-certificate", certificate_chain=text)):
            assert "holds a private key" in message and secret not in message
    # Without its BEGIN and END lines it is text around the blocks, which is dropped.
    api.SetCertificateChain(key=name, certificate_chain_pem=chain + secret, idempotency_id="kept for a retry")

    site.kill("coordinator-1", signal.SIGTERM)
    dump = site.run("pg_dump", site.env["KEYMILL_DATABASE_URL"]).stdout.decode()
    assert chain.splitlines()[1] in dump
    for text in (dump, *site.logs().values()):
        assert secret not in text and secret.encode().hex() not in text
    site.up()


def trim_first_version(api, name: str) -> None:
    api.UpdateKey(key=name, min_decryption_version=2, min_encryption_version=2)
    api.TrimKey(key=name, min_available_version=2)


def test_chains_survive_trims_new_cluster_keys_rewrapping_and_restores(make_cluster, authority, tmp_path):
    site = make_cluster()
    api, root = site.grpc(), ["--root-key", site.dir / "root.key"]
    name = new_key(api, "ecdsa-p256")
    api.RotateKey(key=name)
    stored = {number: certify(api, authority, name, number) for number in (1, 2)}
    trim_first_version(api, name)
    assert chains(api, name) == {2: stored[2]}

    site.kmsctl("root-key", "rewrap", *root)
    site.kmsctl("cluster-keys", "rotate", *root, "--yes")
    site.kmsctl("backup", "--out", tmp_path / "backup", *root)
    url, rows = empty_database(site), "SELECT * FROM certificate_chains ORDER BY number"
    site.kmsctl("restore", "--in", tmp_path / "backup", *root, KEYMILL_DATABASE_URL=url)
    assert run("psql", "-XAtq", url, "-c", rows).stdout.decode().strip() == site.psql(rows)
    api.UntrimKey(key=name)
    assert chains(api, name) == stored

    site.psql("DELETE FROM key_versions; DELETE FROM keys")
    site.kmsctl("restore", "--in", tmp_path / "backup", *root)
    assert chains(api, name) == stored

    # Bringing a lost version back does not undo the renewal of its certificate.
    renewed = certify(api, authority, name, 2)
    site.psql("DELETE FROM key_versions WHERE number = 2")
    site.kmsctl("restore", "--in", tmp_path / "backup", *root)
    assert chains(api, name)[2] == renewed != stored[2]


def test_a_chain_is_destroyed_with_its_version(site, authority):
    api = site.grpc()
    key = api.DescribeKey(key=new_key(api, "ed25519", deletion_allowed=True)).key
    api.RotateKey(key=key.name)
    for number in (1, 2):
        certify(api, authority, key.name, number)
    numbers = f"SELECT number FROM certificate_chains WHERE key_id = '{key.id}'"
    trim_first_version(api, key.name)
    wait_until(lambda: site.psql(numbers) == "2", "the end of the trimmed version")
    api.DeleteKey(key=key.name)
    wait_until(lambda: site.psql(numbers) == "", "the end of the key")


def test_a_forged_chain_is_found_and_stops_neither_signing_nor_changes(site, authority):
    api, name = site.grpc(), site.new_key("ecdsa-p256")
    chain = certify(api, authority, name)
    site.psql(f"UPDATE certificate_chains SET pem = '{authority.pem}' WHERE pem = '{chain}'")
    with refused("DATA_LOSS", "certificate chain of version 1"):
        api.DescribeKey(key=name)
    report = site.kmsctl("doctor", "--root-key", site.dir / "root.key", status=1)
    assert b"certificate chain of version 1" in report
    assert api.Sign(key=name, input=b"x").key_version == 1
    assert api.RotateKey(key=name, omit_versions=True).key.primary_version == 2
    api.SetCertificateChain(key=name, certificate_chain_pem=chain)
    assert chains(api, name)[1] == chain


def test_the_manuals_example_runs(site, tmp_path):
    assert run_example("signing.md", "Get a certificate", tmp_path, site.env) == "chain.pem: OK\n"
