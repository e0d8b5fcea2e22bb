"""Logins with the service-account tokens of a real kube-apiserver."""

import time

import hvac
import jwt
import pytest

from harness import run, wait_until


@pytest.fixture(scope="module")
def issuing(kube, make_module_cluster):
    for name in ("billing", "shipping"):
        kube.kubectl("create", "serviceaccount", name)
    keys = kube.dir / "jwks.json"
    keys.write_text(kube.kubectl("get", "--raw", "/openid/v1/jwks"))
    cluster = make_module_cluster(f"--coordinator-arg=--jwt-keys={keys}", f"--coordinator-arg=--jwt-issuer={kube.url}")
    cluster.kmsctl("key", "create", "invoices")
    cluster.kmsctl("role", "write", "billing", "--policy", "admin", "--service-account", "default/billing")
    return cluster


def token_of(kube, account: str, *audience: str) -> str:
    return kube.kubectl("create", "token", account, *(f"--audience={each}" for each in audience)).strip()


def test_libkeymill_logs_in_with_a_service_account(kube, issuing, tmp_path):
    (tmp_path / "jwt").write_text(token_of(kube, "billing", "keymill"))
    issuing.kmsctl("encrypt", "invoices", KEYMILL_TOKEN="", KEYMILL_ROLE="billing", KEYMILL_JWT_FILE=tmp_path / "jwt")
    login = issuing.kmsctl_json("login", "billing", "--jwt-file", tmp_path / "jwt")
    assert login["token"]["principal"] == "kubernetes:default/billing"


def test_vaults_clients_log_in_with_a_service_account(kube, issuing):
    client = hvac.Client(issuing.env["VAULT_ADDR"], token="")
    client.session.trust_env = False
    with pytest.raises(hvac.exceptions.Forbidden):
        client.auth.kubernetes.login("billing", token_of(kube, "shipping", "keymill"))
    client.auth.kubernetes.login("billing", token_of(kube, "billing", "keymill"))
    assert client.secrets.transit.encrypt_data("invoices", plaintext="aGk=")["data"]["ciphertext"]

    token = issuing.run("vault", "write", "-field=token", "auth/kubernetes/login", "role=billing", "jwt=-",
                        stdin=token_of(kube, "billing", "keymill"), VAULT_TOKEN="").stdout.decode()
    issuing.kmsctl("encrypt", "invoices", KEYMILL_TOKEN=token)


def test_expired_tokens_and_those_for_another_audience_are_refused(kube, issuing):
    def refusal(text: str) -> str:
        return issuing.kmsctl_fails("login", "billing", "--jwt-file", "-", stdin=text)
    assert "not for the audience 'keymill'" in refusal(token_of(kube, "billing"))
    assert "not for the audience 'keymill'" in refusal(token_of(kube, "billing", "vault"))

    # The server issues no token for under ten minutes, so one of its own is dated back and signed again with its key.
    fresh = token_of(kube, "billing", "keymill")
    claims, header = jwt.decode(fresh, options={"verify_signature": False}), jwt.get_unverified_header(fresh)
    assert "has expired" in refusal(
        jwt.encode({**claims, "exp": int(time.time()) - 1}, kube.key_file.read_text(), "RS256", header))


def test_the_api_server_is_an_issuer_whose_new_key_works_at_once(make_kube, issuing):
    kube = make_kube()
    kube.kubectl("create", "serviceaccount", "billing")
    write = "issuer", "write", "own-cluster", "--url", kube.url, "--issuer-ca-file", kube.ca_file
    assert "status 403" in issuing.kmsctl_fails(*write)
    kube.kubectl("create", "clusterrolebinding", "issuer-discovery", "--group=system:unauthenticated",
                 "--clusterrole=system:service-account-issuer-discovery")
    wait_until(lambda: issuing.run(issuing.bin / "kmsctl", *write, status=None).returncode == 0, "the binding")
    issuing.kmsctl("role", "write", "pods", "--policy", "admin", "--issuer", "own-cluster",
                   "--service-account", "default/billing", "--claim", "/kubernetes.io/serviceaccount/uid=*")

    def principal() -> str:
        return issuing.grpc("").Login(role="pods", jwt=token_of(kube, "billing", "keymill")).token.principal
    assert principal() == "kubernetes:own-cluster:default/billing"

    next_key = kube.dir / "next.key"
    run("openssl", "genpkey", "-algorithm", "RSA", "-out", next_key)
    kube.stop()
    kube.flags = f"--service-account-key-file={next_key}", f"--service-account-signing-key-file={next_key}"
    kube.start()
    assert principal() == "kubernetes:own-cluster:default/billing"
    assert issuing.grpc().ListIssuers().statuses[0].key_count == 2
