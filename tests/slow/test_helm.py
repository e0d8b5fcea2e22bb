"""The chart against a real kube-apiserver, and its pods' own commands, environment and files in containers."""

import base64
import json
import re

import pytest
import yaml

from harness import REPO, run, unique, wait_until
from harness.bench import BENCH
from harness.docs import run_example
from harness.kms_plugin import GRANTS, KmsClient
from harness.pki import Pki
from harness.pods import Node

CHART = REPO / "deploy" / "helm" / "keymill"
EVALUATION = ("--set", "evaluation=true")
PRODUCTION = ("--values", CHART / "examples" / "production.yaml")
WORKLOADS = "deployments,statefulsets,jobs"


def render(*options, release="kms"):
    output = run("helm", "template", release, CHART, *options).stdout
    return [each for each in yaml.safe_load_all(output) if each]


def refusal(*options):
    return run("helm", "template", "kms", CHART, *options, status=1).stderr.decode()


def component(item):
    return item["metadata"]["labels"]["app.kubernetes.io/component"]


def pod_templates(objects):
    return [each if each["kind"] == "Pod" else each["spec"]["template"]
            for each in objects if each["kind"] in ("Pod", "Deployment", "StatefulSet", "Job")]


def deployment(objects, name):
    [spec] = [each["spec"] for each in objects if each["kind"] == "Deployment" and component(each) == name]
    return spec


def front_threads(coordinators):
    [container] = coordinators["template"]["spec"]["containers"]
    assert not any("front-threads" in arg for arg in container["args"]), "an image of 1.0.0 would not start"
    return {each["name"]: each.get("value") for each in container["env"]}.get("KEYMILL_FRONT_THREADS")


class Release:
    """The release "keymill", in a new namespace that admits only `restricted` pods."""

    def __init__(self, kube):
        self.kube, self.namespace = kube, unique("ns")
        kube.kubectl("create", "namespace", self.namespace)
        kube.kubectl("label", "namespace", self.namespace, "pod-security.kubernetes.io/enforce=restricted")

    def helm(self, *args, **options):
        return self.kube.run("helm", "--namespace", self.namespace, *args, **options)

    def install(self, *args, **options):
        return self.helm("upgrade", "--install", "keymill", CHART, *args, **options)

    def kubectl(self, *args, **options):
        return self.kube.kubectl("--namespace", self.namespace, *args, **options)

    def objects(self, kinds):
        return json.loads(self.kubectl("get", kinds, "-o", "json"))["items"]

    def secrets(self):
        return {each["metadata"]["name"]: (each["metadata"]["uid"], each["data"])
                for each in self.objects("secrets") if each["type"] != "helm.sh/release.v1"}

    def secret(self, name, key):
        return base64.b64decode(self.secrets()[name][1][key]).decode()

    def templates(self):
        """Pod templates as the API server holds them, by their container's name; the test hook's is "test"."""
        found = {each["spec"]["containers"][0]["name"]: each for each in pod_templates(self.objects(WORKLOADS))}
        return {**found, "test": yaml.safe_load(self.helm("get", "hooks", "keymill").stdout)}


@pytest.fixture
def release(kube):
    return Release(kube)


# ---- Rendering

def test_missing_and_mistaken_values_are_named():
    message = refusal()
    for name in ("rootKey.existingSecret", "database.existingSecret", "adminToken.existingSecret",
                 "tls.coordinatorSecret", "tls.workerSecret", "evaluation=true"):
        assert name in message
    assert "replcas" in refusal(*EVALUATION, "--set", "coordinator.replcas=3")
    assert "cpus" in refusal(*EVALUATION, "--set-json", "workerPools.default.cpus=0.5")
    for threads in (0, 65, "many"):
        assert "frontThreads" in refusal(*EVALUATION, "--set", f"coordinator.frontThreads={threads}")
    assert "staticCpuManager" in refusal(*EVALUATION, "--set", "workerPools.default.cpus=4")
    assert "backend" in refusal(*EVALUATION, "--set", "hsmPools.cards.group=a")
    assert "both" in refusal(*EVALUATION, "--set", "hsmPools.default.backend=pkcs11")
    assert "must differ" in refusal(*PRODUCTION, "--set", "tls.workerSecret=keymill-coordinator-tls")


@pytest.mark.parametrize("mode", [EVALUATION, PRODUCTION], ids=["evaluation", "production"])
def test_each_secret_reaches_only_the_pods_that_need_it(mode):
    holders = {}
    for pod in pod_templates(render(*mode, "--set", "bench.enabled=true", release="keymill")):
        assert "secretKeyRef" not in json.dumps(pod) and not pod["spec"]["automountServiceAccountToken"]
        for source in (volume["secret"] for volume in pod["spec"]["volumes"]):
            for item in source.get("items", [{"key": "*"}]):
                holders.setdefault(f"{source['secretName']}/{item['key']}", set()).add(component(pod))
    assert holders["keymill-root-key/root.key"] == {"worker", "init"}
    assert holders["keymill-database/url"] == {"coordinator", "init"}
    assert holders["keymill-coordinator-tls/tls.key"] == {"coordinator"}
    assert holders["keymill-worker-tls/tls.key"] == {"worker"}
    assert {name for name in holders if name.endswith("*")} <= {"keymill-admin-token/*", "keymill-card-pin/*"}


def test_workers_are_guaranteed_whole_cpus_and_a_card_has_one_owner():
    objects = {(each["kind"], each["metadata"]["name"]): each["spec"] for each in render(*PRODUCTION) if "spec" in each}
    software, cards = (objects["Deployment", f"kms-keymill-worker-{pool}"] for pool in ("default", "vault-room"))
    for pool, limits in ((software, {"cpu": "2", "memory": "384Mi"}),
                         (cards, {"cpu": "1", "memory": "192Mi", "example.com/cryptech": "1"})):
        assert pool["template"]["spec"]["containers"][0]["resources"] == {"requests": limits, "limits": limits}
    assert "--cpus=all" in software["template"]["spec"]["containers"][0]["args"]
    assert "replicas" not in software
    assert objects["HorizontalPodAutoscaler", "kms-keymill-worker-default"]["maxReplicas"] == 8
    assert cards["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert cards["template"]["spec"]["nodeSelector"] == {"example.com/hsm": "cryptech"}
    usage = run("keymill-worker", "--help").stdout.decode().split()
    assert {arg.split("=")[0] for arg in cards["template"]["spec"]["containers"][0]["args"]} <= set(usage)


@pytest.mark.parametrize("values, threads", [
    ({}, "1"),
    ({"resources": {"requests": {"cpu": 2}}}, "1"),
    ({"resources": {"requests": {"cpu": "2001m"}}}, "2"),
    ({"resources": {"requests": {"cpu": 4.5}}}, "4"),
    ({"resources": {"requests": {"cpu": "8"}, "limits": None}}, "7"),
    ({"resources": {"requests": {"cpu": 48}}}, "16"),
    ({"resources": {"limits": {"cpu": 8}}}, None),
    ({"resources": None}, None),
    ({"resources": {"limits": {"cpu": 8}}, "frontThreads": 24}, "24"),
], ids=str)
def test_front_threads_follow_a_cpu_request_which_the_coordinator_cannot_see(values, threads):
    objects = render(*EVALUATION, "--set-json", f"coordinator={json.dumps(values)}")
    assert front_threads(deployment(objects, "coordinator")) == threads


def kmip_parts(objects):
    """The coordinators' KMIP options with the Secrets' entries in place of files, and who may reach port 5696."""
    pod = deployment(objects, "coordinator")["template"]["spec"]
    [container] = pod["containers"]
    volumes = {each["name"]: each["secret"] for each in pod["volumes"]}
    files = {f"{mount['mountPath']}/{item['key']}": f"{volumes[mount['name']]['secretName']}/{item['key']}"
             for mount in container["volumeMounts"] for item in volumes[mount["name"]]["items"]}
    options = dict(arg.split("=") for arg in container["args"] if arg.startswith("--kmip"))
    assert set(options) <= set(run("keymill-coordinator", "--help").stdout.decode().split())

    specs = {(each["kind"], each["metadata"]["name"]): each["spec"] for each in objects if "spec" in each}
    service = [each["targetPort"] for each in specs["Service", "kms-keymill"]["ports"] if each["port"] == 5696]
    assert service == [each["name"] for each in container["ports"] if each["containerPort"] == 5696]
    assert len(service) == bool(options)
    rules = specs["NetworkPolicy", "kms-keymill-coordinator"]["ingress"]
    return ({name: files.get(value, value) for name, value in options.items()},
            [rule for rule in rules if {"port": 5696} in rule["ports"]])


def test_the_kmip_port_is_off_until_it_has_an_authority_for_its_clients():
    assert kmip_parts(render(*EVALUATION)) == ({}, [])
    assert kmip_parts(render(*EVALUATION, "--set", "kmip=null,networkPolicy.kmipClients=null")) == ({}, [])
    enabled = (*EVALUATION, "--set", "kmip.enabled=true")
    assert "kmip.clientCaSecret" in refusal(*enabled)
    assert "tlsMinVersion" in refusal(*enabled, "--set", "kmip.clientCaSecret=a,kmip.tlsMinVersion=1.1")

    shared = (*enabled, "--set", "tls.clientCaSecret=services")
    assert kmip_parts(render(*shared)) == (
        {"--kmip-listen": "0.0.0.0:5696", "--kmip-client-ca": "services/ca.crt", "--kmip-tls-min-version": "1.3"},
        [{"from": [{"podSelector": {}}], "ports": [{"port": 5696}]}])
    # A rule without peers would admit everyone.
    assert kmip_parts(render(*shared, "--set-json", "networkPolicy.clients=[]"))[1] == []

    appliances = {"ipBlock": {"cidr": "192.0.2.0/24"}}
    own = "kmip.clientCaSecret=appliances,kmip.tlsSecret=rsa,kmip.tlsMinVersion=1.2"
    assert kmip_parts(render(*shared, "--set", own,
                             "--set-json", f"networkPolicy.kmipClients={json.dumps([appliances])}")) == (
        {"--kmip-listen": "0.0.0.0:5696", "--kmip-client-ca": "appliances/ca.crt", "--kmip-tls-min-version": "1.2",
         "--kmip-tls-cert": "rsa/tls.crt", "--kmip-tls-key": "rsa/tls.key"},
        [{"from": [{"podSelector": {}}, appliances], "ports": [{"port": 5696}]}])


def test_the_audit_logs_go_to_standard_output_or_syslog_without_a_volume():
    def values(**coordinator):
        return *EVALUATION, "--set-json", f"coordinator={json.dumps(coordinator)}"

    def log_options(**coordinator):
        pod = deployment(render(*values(**coordinator)), "coordinator")["template"]["spec"]
        assert "audit" not in [volume["name"] for volume in pod["volumes"]]
        return [arg for arg in pod["containers"][0]["args"] if arg.startswith(("--audit", "--usage", "--syslog"))]
    assert log_options() == []
    assert log_options(auditLogTo="syslog", usageLogTo="stdout", syslogSocket="/run/syslog/log") == [
        "--audit-log-to=syslog", "--usage-log-to=stdout", "--syslog-socket=/run/syslog/log"]
    assert "auditLogTo" in refusal(*values(auditLogTo="file"))
    assert "syslogSocket" in refusal(*values(usageLogTo="syslog"))
    assert "one place" in refusal(*values(usageLogTo="stdout", auditVolume={"emptyDir": {}}))


def test_coordinators_can_call_issuers_directly_or_through_a_proxy():
    proxy = {"name": "HTTPS_PROXY", "value": "http://proxy.example.com:3128"}
    objects = render(*EVALUATION, "--set-json", f"coordinator.env={json.dumps([proxy])}")
    pod = deployment(objects, "coordinator")["template"]
    assert proxy in pod["spec"]["containers"][0]["env"]
    policies = [each["spec"] for each in objects if each["kind"] == "NetworkPolicy"
                and each["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()]
    assert [policy["policyTypes"] for policy in policies] == [["Ingress"]]


def test_the_values_that_the_bench_prints_give_the_cluster_that_it_names(tmp_path):
    text = run(BENCH, "size", "--op", "aes-gcm-encrypt", "--rate", 2_000_000, "--front", "transit", "--audit",
               "--rounds", 1, "--seconds", 0.05, timeout=300).stdout.decode()
    (tmp_path / "size.yaml").write_text(text[text.index("# Helm values"):])
    objects = render(*EVALUATION, "--values", tmp_path / "size.yaml")
    coordinators = deployment(objects, "coordinator")
    resources = coordinators["template"]["spec"]["containers"][0]["resources"]
    assert f"workers        {deployment(objects, 'worker')['replicas']}," in text
    assert (f"coordinators   {coordinators['replicas']}, of which 1 is spare, "
            f"with {resources['requests']['cpu']} CPU") in text
    assert f"front threads  {front_threads(coordinators)} in each" in text
    assert resources["requests"]["memory"] and resources["limits"]["memory"]


def test_cert_manager_gives_each_role_its_own_authority():
    objects = render(*EVALUATION, "--set", "tls.certManager.enabled=true,serviceMonitor.enabled=true")
    certificates = {each["spec"]["secretName"]: each["spec"] for each in objects if each["kind"] == "Certificate"}
    issuers = {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] == "Issuer"}
    for role in ("coordinator", "worker"):
        authority = issuers[certificates[f"kms-keymill-{role}-tls"]["issuerRef"]["name"]]["ca"]["secretName"]
        assert authority == f"kms-keymill-{role}-ca" and certificates[authority]["isCA"]
    assert "kms-keymill-coordinators.default.svc" in certificates["kms-keymill-coordinator-tls"]["dnsNames"]
    assert not certificates.keys() & {each["metadata"]["name"] for each in objects if each["kind"] == "Secret"}
    [monitor] = [each["spec"] for each in objects if each["kind"] == "ServiceMonitor"]
    [service] = [each for each in objects if each["kind"] == "Service"
                 and monitor["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()]
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]


# ---- Against the API server

@pytest.mark.parametrize("mode", [EVALUATION, PRODUCTION], ids=["evaluation", "production"])
def test_every_pod_is_admitted_as_restricted_under_the_longest_release_name(release, mode):
    release.helm("install", "x" * 53, CHART, *mode, "--set", "bench.enabled=true")
    pods = pod_templates(render(*mode, "--set", "bench.enabled=true"))
    assert {component(pod) for pod in pods} >= {"coordinator", "worker", "init", "client"}

    def admit(spec, **options):
        claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}  # As a StatefulSet adds it.
        spec = {**spec, "volumes": [*spec["volumes"], claim]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}
        release.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(pod), **options)
    for pod in pods:
        admit(pod["spec"])
    admit({**pods[0]["spec"], "hostPID": True}, status=1)
    assert bool(release.secrets()) == (mode == EVALUATION)


def test_nothing_replaces_or_deletes_what_evaluation_mode_generated(release):
    release.install(*EVALUATION)
    generated = release.secrets()
    assert re.fullmatch(r"keymill-root-key:v1::[0-9a-f]{64}\n", release.secret("keymill-root-key", "root.key"))
    release.install(*EVALUATION, "--set", "coordinator.replicas=3")
    assert len(release.objects("jobs")) == 1
    release.helm("rollback", "keymill", "1")
    blind = [each for each in render(*EVALUATION, "--namespace", release.namespace, release="keymill")
             if each["kind"] == "Secret"]
    release.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(blind), status=1)
    release.install(*PRODUCTION)
    release.helm("uninstall", "keymill")
    assert not release.objects(WORKLOADS) and release.secrets() == generated
    release.install(*EVALUATION)
    assert release.secrets() == generated

    release.kubectl("delete", "secret", "keymill-root-key")
    assert b"never makes a root key" in release.install(*EVALUATION, status=1).stderr


def test_the_manuals_commands_make_every_secret_that_production_mounts(kube, release, tmp_path):
    (tmp_path / "database.url").write_text("postgresql://keymill@database.invalid/keymill")
    (tmp_path / "database-ca.crt").write_text(kube.ca_file.read_text())
    run_example("deploy.md", "Production", tmp_path, {**kube.env, "NAMESPACE": release.namespace})
    secrets = release.secrets()
    for pod in pod_templates(render(*PRODUCTION)):
        for source in (volume["secret"] for volume in pod["spec"]["volumes"] if volume["name"] != "pin"):
            assert {item["key"] for item in source.get("items", [])} <= secrets[source["secretName"]][1].keys()


# ---- The pods

def test_the_rendered_pods_serve_and_keep_their_keys_over_a_reinstall(kube, release, short_tmp):
    release.kubectl("create", "configmap", "jwt-keys", "--from-file=jwks.json=/dev/stdin",
                    stdin=kube.kubectl("get", "--raw", "/openid/v1/jwks"))
    pki = Pki(short_tmp / "pki")
    pki.issue("client", "appliance")
    release.kubectl("create", "secret", "generic", "appliances", f"--from-file=ca.crt={pki.dir}/client-ca.crt")
    values = (*EVALUATION, "--set", "bench.enabled=true,bench.seconds=1,bench.inFlight=4",
              "--set", "kmip.enabled=true,kmip.clientCaSecret=appliances,kmip.tlsMinVersion=1.2",
              "--set", f"kubernetesLogin.issuer={kube.url},kubernetesLogin.keysConfigMap=jwt-keys",
              "--set-json", 'coordinator.auditVolume={"emptyDir": {}}')
    host, ca_file = f"keymill.{release.namespace}.svc", short_tmp / "ca.crt"

    def bring_up(node, reinstall=False):
        release.install(*values)
        templates = release.templates()
        database = node.add(templates["postgresql"])
        servers = [node.add(templates[name]) for name in ("worker", "coordinator", "coordinator")]
        for pod in (*servers, database):
            node.start(pod)
        node.wait_ready(database)
        # The port opens before recovery ends. Kubernetes would try the Job again; here it runs once.
        wait_until(lambda: node.run("pg_isready", "--host", database.address, status=None).returncode == 0, "recovery")
        if reinstall:
            # The database and the root key have outlived the release, so the servers do not wait for the init Job.
            node.wait_ready(*servers)
        else:
            servers[1].process.wait_ready(lambda: node.probe(servers[1], "livenessProbe"))
            assert not node.probe(servers[1])
        log = node.finish(templates["init"])
        node.wait_ready(*servers)
        ca_file.write_text(release.secret("keymill-coordinator-tls", "ca.crt"))
        return templates, servers, log

    def kmsctl(node, pod, *args, stdin=b"", credential=("--token-file", short_tmp / "token")):
        return node.run("kmsctl", *args, "--addr", f"tls+tcp://{pod.address}:7100", "--ca-file", ca_file,
                        "--server-name", host, *credential, stdin=stdin).stdout

    with Node(kube, release.namespace, short_tmp) as node:
        templates, (worker, first, second), log = bring_up(node)
        token = release.secret("keymill-admin-token", "token")
        (short_tmp / "token").write_text(token)
        assert "Made the cluster" in log and token not in log
        assert "encrypted and decrypted" in node.finish(templates["test"])
        bench = json.loads(node.finish(templates["client"]))
        assert bench["ops"] > 0 and bench["errors"] == 0
        ciphertext = kmsctl(node, first, "encrypt", "helm-test", stdin=b"kept")

        over_grpc = node.run("grpcurl", "-cacert", ca_file, "-servername", host, "-H", f"authorization: Bearer {token}",
                             "-d", '{"key": "helm-test"}', f"{first.address}:7102", "keymill.v1.KeymillService/Encrypt")
        assert json.loads(over_grpc.stdout)["keyVersion"] == 1
        over_http = node.run("curl", "--fail", "--cacert", ca_file, "--resolve", f"{host}:8200:{second.address}",
                             "-H", f"X-Vault-Token: {token}", f"https://{host}:8200/v1/transit/decrypt/helm-test",
                             "-d", json.dumps({"ciphertext": ciphertext.decode().strip()}))
        assert base64.b64decode(json.loads(over_http.stdout)["data"]["plaintext"]) == b"kept"
        wait_until(lambda: list(short_tmp.glob(f"{first.name}/audit/{first.name}/*")), "an audit file")

        kmsctl(node, first, "policy", "put", "app", "--allow", ",".join(GRANTS), "--keys", "kubernetes,helm-test")
        kmsctl(node, first, "role", "write", "app", "--policy", "app",
               "--service-account", f"{release.namespace}/keymill")
        (short_tmp / "jwt").write_text(release.kubectl("create", "token", "keymill", "--audience", "keymill"))
        assert kmsctl(node, second, "decrypt", "helm-test", stdin=ciphertext,
                      credential=("--role", "app", "--jwt-file", short_tmp / "jwt")) == b"kept"

        kmsctl(node, first, "role", "write", "appliance", "--policy", "admin",
               "--kmip-certificate-name", "appliance", "--kmip-scope", "appliance")
        over_kmip = node.run("curl", "--fail", "--cacert", ca_file, "--resolve", f"{host}:5696:{second.address}",
                             "--tls-max", "1.2", "--cert", pki.dir / "appliance.crt",
                             "--key", pki.dir / "appliance.key", "--json", '{"tag": "Locate", "value": []}',
                             f"https://{host}:5696/kmip/2_1")
        assert json.loads(over_kmip.stdout)["tag"] == "LocateResponse"

        # The KMS plugin's static pod, with this release as the Keymill outside its cluster.
        kmsctl(node, first, "key", "create", "kubernetes")
        credentials = node.host_root / "etc/keymill/kms-plugin"
        credentials.mkdir(parents=True)
        (credentials / "token").write_bytes(kmsctl(node, first, "token", "create", "--policy", "app"))
        (credentials / "coordinator-ca.crt").write_text(ca_file.read_text())
        manifest = (REPO / "deploy/kubernetes/kms-plugin.yaml").read_text().replace("kms.example.com", host)
        kube.kubectl("create", "--dry-run=server", "-f", "-", stdin=manifest)
        plugin = node.start(node.add(yaml.safe_load(manifest)))
        plugin.process.wait_ready(lambda: "serving" in plugin.process.log())
        client = KmsClient(node.host_root / "run/keymill/kms.sock")
        wrapped = client.encrypt(b"seed")
        assert client.decrypt(wrapped.ciphertext, wrapped.key_id) == b"seed"

        # As process 1 of its container, a program gets no default handling of SIGTERM.
        assert [pod.terminate() for pod in (plugin, worker, first)] == [0, 0, 0]

    release.helm("uninstall", "keymill")
    with Node(kube, release.namespace, short_tmp) as node:
        _, (_, first, _), log = bring_up(node, reinstall=True)
        assert "set up already" in log
        assert kmsctl(node, first, "decrypt", "helm-test", stdin=ciphertext) == b"kept"
