"""Installing, upgrading and uninstalling, on nodes that are small, slow or strict."""

import json
import time

from harness import log_records, run, wait_until
from harness.helm import EVALUATION, OPENSHIFT
from harness.pods import (CURRENT_IMAGE, NO_ROLLOUT_PAUSE, OUTSIDE_DATABASE, OUTSIDE_DATABASE_CA, RELEASE_CHART,
                          RELEASE_IMAGE, RunningRelease, image_values, name_of, restricted_pod)


def leave_two_cpus(release: RunningRelease) -> None:
    [node] = release.objects("nodes")
    spare = int(node["status"]["allocatable"]["cpu"]) - 2
    release.create(restricted_pod("others", {"command": ["sleep", "infinity"],
                                             "resources": {"requests": {"cpu": str(spare)}}},
                                  terminationGracePeriodSeconds=0))
    release.kubectl("wait", "--for=condition=Ready", "pod/others")


def worker_log(release: RunningRelease) -> list[dict]:
    [pod] = release.pods("worker")
    return log_records(release.kubectl("logs", name_of(pod)))


def test_an_evaluation_release_upgrades_on_two_cpus_and_leaves_only_its_data_behind(release):
    leave_two_cpus(release)
    release.deploy(*EVALUATION, chart=RELEASE_CHART, image=RELEASE_IMAGE)
    release.helm("test", "keymill")
    ciphertext = release.kmsctl("encrypt", "helm-test", stdin=b"kept")

    # With --reuse-values, none of the values that are new since release 1.0.0 has its default.
    release.deploy("--reuse-values")
    release.settle()
    assert b"encrypted and decrypted" in release.helm("test", "keymill", "--logs").stdout

    missing_image = image_values("localhost/keymill:missing")
    release.install(*EVALUATION, *missing_image, "--set", "image.pullPolicy=Never", "--wait", "--timeout=10s", status=1)
    release.deploy(*EVALUATION, *NO_ROLLOUT_PAUSE, "--set", "logLevel=debug")
    assert len(release.objects("jobs")) == 2, "Helm should have forgotten the Job of the failed upgrade"

    release.helm("uninstall", "keymill", "--wait")
    everything = "all,cronjobs,serviceaccounts,networkpolicies,poddisruptionbudgets"
    wait_until(lambda: not release.objects(everything, "-l", "app.kubernetes.io/instance=keymill"),
               "the release's objects to go", timeout=120)

    release.deploy(*EVALUATION)
    assert release.kmsctl("decrypt", "helm-test", stdin=ciphertext) == b"kept"
    release.kubectl("wait", "--for=condition=Complete", "jobs", "--all", "--timeout=2m")
    assert "set up already" in release.finish(name_of(*release.pods("init")))


def test_every_pod_waits_for_a_late_database_without_a_restart(release):
    # A claim that names a volume stays unbound, and PostgreSQL unscheduled, until that volume exists.
    release.claim_volume("data-keymill-postgresql-0", volumeName="late")
    release.install(*EVALUATION, *NO_ROLLOUT_PAUSE, *image_values(CURRENT_IMAGE))
    release.kubectl("wait", "--for=jsonpath={.status.phase}=Running", "pods", "--timeout=2m",
                    "-l", "app.kubernetes.io/component in (init, coordinator, worker)")
    time.sleep(75)  # Longer than the liveness probes' patience.
    assert not any(pod["status"]["containerStatuses"][0]["ready"] for pod in release.pods("coordinator"))

    run("mkdir", "/var/lib/volume-late")
    volume = release.objects("persistentvolumes")[0]["spec"]
    volume = {name: volume[name] for name in ("accessModes", "capacity", "nodeAffinity")}
    release.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "late"},
                    "spec": {**volume, "local": {"path": "/var/lib/volume-late"}}})
    release.settle()
    log = release.finish(name_of(*release.pods("init")))
    assert "Made the cluster" in log and release.secret("keymill-admin-token", "token") not in log
    assert release.restarts() == {}


def test_pods_run_under_ids_that_the_platform_assigns(release):
    """A model of OpenShift, which gives each pod the namespace's user and fsGroup, and root's group."""
    # PostgreSQL starts first: it needs a line in /etc/passwd, which OpenShift's runtime adds and containerd does not.
    release.start_outside_database()
    release.change_new_pods("Object.spec{securityContext: Object.spec.securityContext{"
                            "runAsUser: 1000680000, fsGroup: 1000680000}}")
    release.deploy(*EVALUATION, *NO_ROLLOUT_PAUSE, *OPENSHIFT, "--set",
                   f"database.existingSecret={OUTSIDE_DATABASE},database.caSecret={OUTSIDE_DATABASE_CA}")
    for pod in release.pods("coordinator") + release.pods("worker"):
        assert release.kubectl("exec", name_of(pod), "--", "id").startswith("uid=1000680000 gid=0(root)")
    release.finish(name_of(*release.pods("init")))
    release.helm("test", "keymill")


def test_a_worker_on_shared_cores_runs_as_many_processes_as_it_has_cpus(release):
    """The node has no static CPU manager, so the pod sees all of its cores, which must be two or more."""
    release.deploy(*EVALUATION, *NO_ROLLOUT_PAUSE, "--set", "staticCpuManager=true")
    release.wait_for_workers(1)
    [pod] = release.pods("worker")
    assert int(release.kubectl("exec", name_of(pod), "--", "nproc")) > 1
    commands = release.kubectl("exec", name_of(pod), "--", "sh", "-c", "cat /proc/[0-9]*/comm").split()
    assert commands.count("keymill-worker") == 1
    assert any("static" in json.dumps(line) for line in worker_log(release) if line["level"] == "warning")


def test_workers_give_no_advice_that_a_pod_cannot_follow_and_kmsctl_misses_them(release):
    release.deploy(*EVALUATION, *NO_ROLLOUT_PAUSE)
    release.kmsctl("key", "create", "orders")
    assert not [line for line in worker_log(release) if line["level"] == "warning" and "lock" in json.dumps(line)]

    release.kubectl("scale", "deployment/keymill-worker-default", "--replicas=0")
    release.settle()
    wait_until(lambda: not any(each["conditions"]["ready"] for slice in release.objects(
        "endpointslices", "-l", "kubernetes.io/service-name=keymill") for each in slice["endpoints"]),
        "the Service to lose its coordinators")
    for host in (release.coordinators_host, release.host):
        failure = run("kmsctl", "encrypt", "orders", "--addr", f"tls+tcp://{host}:7100", stdin=b"text",
                      env=release.client_env, status=1).stderr.decode()
        assert "worker" in failure, failure
