"""What reaches a release from other pods and through a proxy."""

import json
import os
import ssl
from pathlib import Path
from typing import Iterator

import pytest
import yaml

from harness import REPO, free_port, wait_until
from harness.docs import run_example
from harness.helm import EVALUATION
from harness.kms_plugin import GRANTS, KmsClient
from harness.pki import Pki
from harness.pods import CURRENT_IMAGE, KMIP, NO_ROLLOUT_PAUSE, RunningRelease, name_of, restricted_pod
from harness.transit import Transit

VALUES = (*EVALUATION, *NO_ROLLOUT_PAUSE, *KMIP)


@pytest.fixture(scope="module")
def release(tmp_path_factory) -> Iterator[RunningRelease]:
    with RunningRelease(tmp_path_factory.mktemp("release")) as made:
        made.deploy(*VALUES)
        made.kmsctl("key", "create", "orders")
        made.kmsctl("policy", "put", "orders", "--allow", ",".join(GRANTS), "--keys", "orders")
        yield made


def test_a_pod_logs_in_with_its_service_account(release):
    authority = release.dir / "kubernetes-ca.crt"
    authority.write_text(release.kubectl("get", "configmap/kube-root-ca.crt", "-o", r"jsonpath={.data.ca\.crt}"))
    release.kubectl("create", "clusterrolebinding", "issuer-discovery", "--group=system:unauthenticated",
                    "--clusterrole=system:service-account-issuer-discovery")
    release.kmsctl("issuer", "write", "kubernetes", "--url", "https://kubernetes.default.svc.cluster.local",
                   "--issuer-ca-file", authority)
    release.kmsctl("role", "write", "billing", "--policy", "orders", "--issuer", "kubernetes",
                   "--service-account", f"{release.namespace}/billing")
    ciphertext = release.kmsctl("encrypt", "orders", stdin=b"an order").decode().strip()

    variables = {"KEYMILL_ADDR": f"tls+tcp://{release.host}:7100", "KEYMILL_CA_FILE": "/keymill/ca.crt",
                 "KEYMILL_ROLE": "billing", "KEYMILL_JWT_FILE": "/keymill/token"}
    sources = [{"serviceAccountToken": {"path": "token", "audience": "keymill", "expirationSeconds": 600}},
               {"secret": {"name": "keymill-coordinator-tls", "items": [{"key": "ca.crt", "path": "ca.crt"}]}}]

    def decrypt_as(account: str) -> str:
        release.kubectl("create", "serviceaccount", account)
        container = {"command": ["sh", "-c", f"echo {ciphertext} | kmsctl decrypt orders || echo refused"],
                     "env": [{"name": name, "value": value} for name, value in variables.items()],
                     "volumeMounts": [{"name": "keymill", "mountPath": "/keymill"}]}
        release.create(restricted_pod(account, container, serviceAccountName=account,
                                      volumes=[{"name": "keymill", "projected": {"sources": sources}}]))
        return release.finish(account)
    assert decrypt_as("billing") == "an order"
    assert "refused" in decrypt_as("marketing")


def test_the_kms_plugins_pod_wraps_seeds(release):
    """The API server admits the manifest as an ordinary pod, and this release stands for a Keymill outside."""
    credentials = Path("/var/lib/kms-plugin")
    credentials.mkdir()
    (credentials / "token").write_bytes(release.kmsctl("token", "create", "--policy", "orders"))
    (credentials / "coordinator-ca.crt").write_text(release.ca_file.read_text())
    manifest = (REPO / "deploy/kubernetes/kms-plugin.yaml").read_text()
    pod = yaml.safe_load(manifest.replace("kms.example.com", release.host).replace("key=kubernetes", "key=orders"))
    pod["spec"]["containers"][0]["image"] = CURRENT_IMAGE
    pod["spec"]["dnsPolicy"] = "ClusterFirstWithHostNet"
    pod["spec"]["volumes"][0]["hostPath"]["path"] = str(credentials)  # The node shares /etc with the machine.

    def kubectl(*args: object, **options) -> str:
        return release.kubectl("--namespace=kube-system", *args, **options)
    kubectl("create", "-f", "-", stdin=json.dumps(pod))
    wait_until(lambda: "serving" in kubectl("logs", name_of(pod), status=None), "the plugin", timeout=120)
    client = KmsClient(Path("/run/keymill/kms.sock"))
    wrapped = client.encrypt(b"seed")
    assert client.decrypt(wrapped.ciphertext, wrapped.key_id) == b"seed"

    # As process 1 of its container, a program gets no default handling of SIGTERM.
    kubectl("delete", "pod", name_of(pod), "--grace-period=300", "--timeout=100s")


def test_an_ingress_carries_transit_with_tls_on_both_sides(release, spawn):
    """Traefik is the Ingress controller. It runs on the node."""
    public = Pki(release.dir / "public", "--dns", "localhost")
    release.kubectl("create", "secret", "tls", "public", f"--cert={public.dir}/coordinator.crt",
                    f"--key={public.dir}/coordinator.key")
    annotation = {"traefik.ingress.kubernetes.io/service.serverstransport": "keymill@file"}
    release.deploy(*VALUES, "--set", "ingress.enabled=true,ingress.host=localhost,ingress.tlsSecret=public",
                   "--set-json", f"ingress.serviceAnnotations={json.dumps(annotation)}")

    transport = {"serverName": release.host, "rootCAs": [str(release.ca_file)]}
    settings = release.dir / "traefik.yaml"
    settings.write_text(yaml.safe_dump({"http": {"serversTransports": {"keymill": transport}}}))
    port = free_port()
    traefik = spawn("traefik", f"--entrypoints.https.address=127.0.0.1:{port}", "--entrypoints.https.http.tls",
                    "--providers.kubernetesingress", f"--providers.file.filename={settings}",
                    "--global.checknewversion=false", env=release.env)
    transit = Transit(f"https://localhost:{port}", release.token, ssl.create_default_context(cafile=public.ca_file))

    def routed() -> bool:
        try:
            return transit.call("GET", "/sys/health").status == 200
        except (OSError, ValueError):
            return False
    traefik.wait_ready(routed)
    plaintext = os.urandom(4 << 20)
    assert transit.decrypt("orders", transit.encrypt("orders", plaintext)) == plaintext
    transit.with_token("wrong").refuses("encrypt/orders", 403, plaintext="")


def test_the_bench_job_logs_its_throughput(release):
    release.deploy(*VALUES, "--set", "bench.enabled=true,bench.seconds=2,bench.inFlight=16")
    [pod] = release.objects("pods", "-l", "keymill/bench=load")
    result = json.loads(release.finish(name_of(pod)))
    assert result["ops"] > 0 and result["errors"] == 0


def test_the_report_of_the_nodes_experiment_can_be_copied_out(release, tmp_path):
    """A second pool that gives another name for its node stands for a second node."""
    release.deploy(*VALUES, "--set", "workerPools.other.args={--node=other}")
    release.wait_for_workers(2)
    run_example("kubernetes-operations.md", "Measuring the cluster", tmp_path, release.example_env(tmp_path))

    report = tmp_path / "report"
    [study] = json.loads((report / "results.json").read_text())["studies"]
    [curve] = study["curves"]
    assert [point["label"] for point in curve["points"]] == ["1 node", "2 nodes"]
    assert "2 nodes over 1" in (report / "index.html").read_text() and list(report.glob("charts/*.svg"))
    release.wait_for_workers(2)
