"""The chart as Helm renders it, and against a real kube-apiserver. tests/platforms/kubernetes runs its pods."""

import json
import re
import shutil

import pytest
import yaml

from harness import run
from harness.bench import BENCH
from harness.docs import run_example
from harness.helm import CHART, EVALUATION, OPENSHIFT, PRODUCTION, Release

BACKUP = ("--set", "backup.enabled=true", "--set", "backup.volume.persistentVolumeClaim.claimName=backups")
EVERY_POD = (*BACKUP, "--set", "bench.enabled=true,bench.experiment=nodes")
WORKLOADS = "deployments,statefulsets,jobs"


def render(*options, release="kms", chart=CHART):
    output = run("helm", "template", release, chart, *options).stdout
    return [each for each in yaml.safe_load_all(output) if each]


def refusal(*options):
    return run("helm", "template", "kms", CHART, *options, status=1).stderr.decode()


def component(item):
    return item["metadata"]["labels"]["app.kubernetes.io/component"]


def pod_templates(objects):
    return [each if each["kind"] == "Pod" else each["spec"].get("jobTemplate", each)["spec"]["template"]
            for each in objects if each["kind"] in ("Pod", "Deployment", "StatefulSet", "Job", "CronJob")]


def specs_by_name(objects):
    return {(each["kind"], each["metadata"]["name"]): each["spec"] for each in objects if "spec" in each}


def variables(pod):
    [container] = pod["spec"]["containers"]
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in container["env"]}


def deployment(objects, name):
    [spec] = [each["spec"] for each in objects if each["kind"] == "Deployment" and component(each) == name]
    return spec


def front_threads(coordinators):
    [container] = coordinators["template"]["spec"]["containers"]
    assert not any("front-threads" in arg for arg in container["args"]), "an image of 1.0.0 would not start"
    return variables(coordinators["template"]).get("KEYMILL_FRONT_THREADS")


@pytest.fixture
def release(kube):
    return Release(kube.env)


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
    assert "cpuRequest" in refusal(*PRODUCTION, "--set", "workerPools.default.cpuRequest=1")
    for volume in ("{}", '{"emptyDir": {}}', '{"ephemeral": {"volumeClaimTemplate": {}}}'):
        assert "outlives a pod" in refusal(*EVALUATION, *BACKUP[:2], "--set-json", f"backup.volume={volume}")
    assert "ingress.host" in refusal(*EVALUATION, "--set", "ingress.enabled=true")
    assert "parentRefs" in refusal(*EVALUATION, "--set", "httpRoute.enabled=true")
    assert "caConfigMap" in refusal(*EVALUATION, "--set", "httpRoute.enabled=true,httpRoute.parentRefs[0].name=a")
    assert "parent chart" in refusal(*EVALUATION, "--set", "enabled=false")
    assert "backend" in refusal(*EVALUATION, "--set", "hsmPools.cards.group=a")
    assert "both" in refusal(*EVALUATION, "--set", "hsmPools.default.backend=pkcs11")
    assert "must differ" in refusal(*PRODUCTION, "--set", "tls.workerSecret=keymill-coordinator-tls")


@pytest.mark.parametrize("mode", [EVALUATION, PRODUCTION], ids=["evaluation", "production"])
def test_each_secret_reaches_only_the_pods_that_need_it(mode):
    holders = {}
    for pod in pod_templates(render(*mode, *EVERY_POD, release="keymill")):
        assert "secretKeyRef" not in json.dumps(pod) and not pod["spec"]["automountServiceAccountToken"]
        for source in (volume["secret"] for volume in pod["spec"]["volumes"] if "secret" in volume):
            for item in source.get("items", [{"key": "*"}]):
                holders.setdefault(f"{source['secretName']}/{item['key']}", set()).add(component(pod))
    assert holders["keymill-root-key/root.key"] == {"worker", "init", "backup"}
    assert holders["keymill-database/url"] == {"coordinator", "init", "backup"}
    assert holders["keymill-coordinator-tls/tls.key"] == {"coordinator"}
    assert holders["keymill-worker-tls/tls.key"] == {"worker"}
    assert {name for name in holders if name.endswith("*")} <= {"keymill-admin-token/*", "keymill-card-pin/*"}


def test_workers_are_guaranteed_whole_cpus_and_a_card_has_one_owner():
    objects = specs_by_name(render(*PRODUCTION))
    software, cards = (objects["Deployment", f"kms-keymill-worker-{pool}"] for pool in ("default", "vault-room"))
    for pool, limits in ((software, {"cpu": "2", "memory": "384Mi"}),
                         (cards, {"cpu": "1", "memory": "192Mi", "example.com/cryptech": "1"})):
        assert pool["template"]["spec"]["containers"][0]["resources"] == {"requests": limits, "limits": limits}
    assert "--cpus=all" in software["template"]["spec"]["containers"][0]["args"]
    assert variables(software["template"])["KEYMILL_MAX_CPUS"] == "2"
    assert "replicas" not in software
    assert cards["template"]["spec"]["securityContext"]["supplementalGroups"] == [20]
    assert objects["HorizontalPodAutoscaler", "kms-keymill-worker-default"]["maxReplicas"] == 8
    assert cards["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert cards["template"]["spec"]["nodeSelector"] == {"example.com/hsm": "cryptech"}
    usage = run("keymill-worker", "--help").stdout.decode().split()
    assert {arg.split("=")[0] for arg in cards["template"]["spec"]["containers"][0]["args"]} <= set(usage)


@pytest.mark.parametrize("values, request_cpu", [
    ("logLevel=info", "100m"), ("staticCpuManager=true", "1"), ("workerDefaults.autoscaling.enabled=true", "1"),
    ("workerDefaults.cpuRequest=500m", "500m"), ("workerDefaults.cpuRequest=1", "1")])
def test_an_evaluation_worker_requests_little_cpu_unless_something_depends_on_the_request(values, request_cpu):
    [container] = deployment(render(*EVALUATION, "--set", values), "worker")["template"]["spec"]["containers"]
    assert container["resources"] == {"requests": {"cpu": request_cpu, "memory": "192Mi"},
                                      "limits": {"cpu": "1", "memory": "192Mi"}}


def test_a_rollout_can_be_changed_but_a_card_keeps_one_owner():
    surge = {"rollingUpdate": {"maxSurge": 3}}
    specs = specs_by_name(render(*PRODUCTION, "--set", "coordinator.strategy.type=Recreate",
                                 "--set-json", f"workerDefaults.strategy={json.dumps(surge)}"))
    assert [specs["Deployment", f"kms-keymill-{name}"]["strategy"]
            for name in ("coordinator", "worker-default", "worker-vault-room")] == [
        {"type": "Recreate"}, surge, {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}]


def pod_ids(objects):
    contexts = (pod["spec"]["securityContext"] for pod in pod_templates(objects))
    return {tuple(each.get(name, "none") for name in ("runAsUser", "runAsGroup", "fsGroup")) for each in contexts}


def test_openshift_may_assign_every_id_and_its_dns_can_be_reached():
    assert pod_ids(render(*EVALUATION, *EVERY_POD)) == {(65532,) * 3, (999,) * 3}
    assert pod_ids(render(*PRODUCTION, "--set", "podSecurityContext=null")) == {(65532,) * 3}
    assert pod_ids(render(*PRODUCTION, "--set-json", "podSecurityContext.runAsUser=1000680000")) == {
        (1000680000, 65532, 65532)}
    objects = render(*EVALUATION, *EVERY_POD, *OPENSHIFT)
    assert pod_ids(objects) == {("none",) * 3}
    [rule] = [rule for rule in specs_by_name(objects)["NetworkPolicy", "kms-keymill-worker-default"]["egress"]
              if {"port": 5353, "protocol": "UDP"} in rule["ports"]]
    assert "openshift-dns" in json.dumps(rule["to"])


def test_one_id_can_be_changed_in_values_that_are_reused_from_release_1_0_0(tmp_path):
    """--reuse-values puts the old chart's defaults in place of the new one's."""
    chart = shutil.copytree(CHART, tmp_path / "keymill")
    defaults = yaml.safe_load((chart / "values.yaml").read_text())
    del defaults["podSecurityContext"], defaults["platformAssignsIds"]
    (chart / "values.yaml").write_text(json.dumps(defaults))
    assert pod_ids(render(*PRODUCTION, "--set", "podSecurityContext.runAsGroup=0", chart=chart)) == {(65532, 0, 65532)}
    assert pod_ids(render(*PRODUCTION, "--set", "podSecurityContext.fsGroup=null")) == {(65532, 65532, "none")}


@pytest.mark.parametrize("name", ["keymill", "alias"])
def test_it_can_be_a_part_of_another_chart(tmp_path, name):
    shutil.copytree(CHART, tmp_path / "charts" / "keymill")
    dependency = {"name": "keymill", "version": "*", "alias": name, "condition": f"{name}.enabled"}
    (tmp_path / "Chart.yaml").write_text(json.dumps(
        {"apiVersion": "v2", "name": "shop", "version": "1.0.0", "dependencies": [dependency]}))
    values = {"enabled": True, "evaluation": True, "backup": {"enabled": True, "volume": {"nfs": {"path": "/"}}},
              "platformAssignsIds": True}
    (tmp_path / "values.yaml").write_text(json.dumps({"global": {"team": "shop"}, name: values}))
    objects = render(chart=tmp_path)
    assert ("Deployment", "kms-keymill-coordinator") in specs_by_name(objects)
    assert "kmsctl backup verify" in json.dumps(objects) and pod_ids(objects) == {("none",) * 3}
    assert render("--set", f"{name}.enabled=false", chart=tmp_path) == []


def test_every_pod_that_opens_the_database_gets_the_coordinators_way_in():
    password = {"secretKeyRef": {"name": "database", "key": "password"}}
    values = {"env": [{"name": "PGPASSWORD", "valueFrom": password}],
              "podLabels": {"database-client": "true", "app.kubernetes.io/component": "other"},
              "volumes": [{"name": "client", "secret": {"secretName": "a"}},
                          {"name": "claim", "persistentVolumeClaim": {"claimName": "b"}}],
              "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("client", "claim", "tls")]}
    pods = {component(pod): pod
            for pod in pod_templates(render(*EVALUATION, *BACKUP, "--set-json", f"coordinator={json.dumps(values)}"))}
    for name, pod in pods.items():
        opens_database = name in ("coordinator", "init", "backup")
        mounts = {each["name"] for each in pod["spec"]["containers"][0]["volumeMounts"]}
        assert (variables(pod).get("PGPASSWORD") == password) == opens_database
        assert ("database-client" in pod["metadata"]["labels"]) == ("client" in mounts) == opens_database
        assert ("claim" in mounts) == (name == "coordinator")
        # A mount's subPathExpr may name these, and the kubelet starts no container that lacks them.
        assert ({"POD_NAME", "KEYMILL_NODE"} <= variables(pod).keys()) == opens_database
        assert mounts - {"data"} <= {each["name"] for each in pod["spec"]["volumes"]}
    assert pods.keys() >= {"coordinator", "init", "backup", "worker"}


def test_backups_are_named_for_their_release():
    [pod] = [pod for pod in pod_templates(render(*EVALUATION, *BACKUP, "--namespace", "drill"))
             if component(pod) == "backup"]
    assert pod["spec"]["containers"][0]["command"][-3:] == ["/backups", "drill.kms", "30"]


def test_a_gateway_is_told_to_verify_the_coordinators_and_may_reach_only_the_http_port():
    gateways = {"namespaceSelector": {"matchLabels": {"name": "gateways"}}}
    route = {"enabled": True, "parentRefs": [{"name": "public"}], "caConfigMap": "authority"}
    specs = specs_by_name(render(*EVALUATION, "--set", "tls.certManager.enabled=true",
                                 "--set-json", f"httpRoute={json.dumps(route)}",
                                 "--set-json", f"networkPolicy.httpClients={json.dumps([gateways])}"))
    [backend] = specs["HTTPRoute", "kms-keymill"]["rules"][0]["backendRefs"]
    policy = specs["BackendTLSPolicy", "kms-keymill"]
    [port] = specs["Service", backend["name"]]["ports"]
    assert (port["port"], port["targetPort"]) == (backend["port"], "vault")
    assert policy["targetRefs"][0]["name"] == backend["name"]
    assert policy["validation"]["hostname"] in specs["Certificate", "kms-keymill-coordinator"]["dnsNames"]
    assert [rule["ports"] for rule in specs["NetworkPolicy", "kms-keymill-coordinator"]["ingress"]
            if gateways in rule["from"]] == [[{"port": 8200}]]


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


def test_the_console_is_off_unless_it_is_asked_for_and_proxies_pass_every_path():
    def console(objects):
        return variables(deployment(objects, "coordinator")["template"]).get("KEYMILL_CONSOLE")
    assert console(render(*EVALUATION)) is None
    assert console(render(*EVALUATION, "--set", "console=null")) is None, "values reused from 1.0.0 lack it"
    assert "enabled" in refusal(*EVALUATION, "--set", "console.enabled=yes")

    objects = render(*EVALUATION, "--set", "console.enabled=true,ingress.enabled=true,ingress.host=kms.example.com",
                     "--set", "httpRoute.enabled=true,httpRoute.parentRefs[0].name=public,httpRoute.caConfigMap=ca")
    assert console(objects) == "true"
    rules = {each["kind"]: each["spec"]["rules"][0] for each in objects if each["kind"] in ("Ingress", "HTTPRoute")}
    assert [(path["path"], path["pathType"]) for path in rules["Ingress"]["http"]["paths"]] == [("/", "Prefix")]
    assert "matches" not in rules["HTTPRoute"]


def kmip_parts(objects):
    """The coordinators' KMIP options with the Secrets' entries in place of files, and who may reach port 5696."""
    pod = deployment(objects, "coordinator")["template"]["spec"]
    [container] = pod["containers"]
    volumes = {each["name"]: each["secret"] for each in pod["volumes"]}
    files = {f"{mount['mountPath']}/{item['key']}": f"{volumes[mount['name']]['secretName']}/{item['key']}"
             for mount in container["volumeMounts"] for item in volumes[mount["name"]]["items"]}
    options = dict(arg.split("=") for arg in container["args"] if arg.startswith("--kmip"))
    assert set(options) <= set(run("keymill-coordinator", "--help").stdout.decode().split())

    specs = specs_by_name(objects)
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
    release.helm("install", "x" * 53, CHART, *mode, *EVERY_POD, "--set", "ingress.enabled=true,ingress.host=a.example")
    pods = pod_templates(render(*mode, *EVERY_POD))
    assert {component(pod) for pod in pods} >= {"coordinator", "worker", "init", "backup", "client"}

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


def test_an_upgrades_jobs_belong_to_the_release_and_a_claim_for_one_node_is_pointed_out(release):
    release.claim_volume("audit")
    assert b"ReadWriteMany" not in release.install(*EVALUATION).stdout
    claim = "coordinator.auditVolume.persistentVolumeClaim.claimName=audit"
    assert b"not ReadWriteMany" in release.install(*EVALUATION, "--set", f"bench.enabled=true,{claim}").stdout
    [account] = release.objects("serviceaccounts")
    assert [job["metadata"]["ownerReferences"][0]["uid"] for job in release.objects("jobs")] == [
        account["metadata"]["uid"]] * 2


def test_the_manuals_commands_make_every_secret_that_production_mounts(kube, release, tmp_path):
    (tmp_path / "database.url").write_text("postgresql://keymill@database.invalid/keymill")
    (tmp_path / "database-ca.crt").write_text(kube.ca_file.read_text())
    run_example("deploy.md", "Production", tmp_path, {**kube.env, "NAMESPACE": release.namespace})
    secrets = release.secrets()
    for pod in pod_templates(render(*PRODUCTION)):
        for source in (volume["secret"] for volume in pod["spec"]["volumes"] if volume["name"] != "pin"):
            assert {item["key"] for item in source.get("items", [])} <= secrets[source["secretName"]][1].keys()
