"""A production release keeps serving while its pods, its certificates and its version change."""

import socket
import ssl

from harness import run, wait_until
from harness.docs import run_example
from harness.front_loops import no_failed_call
from harness.helm import PRODUCTION
from harness.pods import (CURRENT_IMAGE, KMIP, OUTSIDE_DATABASE, OUTSIDE_DATABASE_CA, RELEASE_CHART, RELEASE_IMAGE,
                          RunningRelease, name_of)

# The example's pools need a card and the static CPU manager.
PLAIN_NODE = ("--set-json", "hsmPools=null", "--set-json", "workerPools.default=null", "--set-json",
              'workerPools.plain={"replicas": 2}', "--set", "staticCpuManager=false,coordinator.replicas=2")


def prepare_production(release: RunningRelease) -> None:
    """Makes the Secrets as the manual says."""
    release.start_outside_database()
    (release.dir / "database.url").write_text(release.secret(OUTSIDE_DATABASE, "url"))
    (release.dir / "database-ca.crt").write_text(release.secret(OUTSIDE_DATABASE_CA, "ca.crt"))
    run_example("deploy.md", "Production", release.dir, {**release.env, "NAMESPACE": release.namespace})


def images(release: RunningRelease) -> set[str]:
    return {pod["spec"]["containers"][0]["image"] for pod in release.pods("coordinator") + release.pods("worker")}


def certificates_shown(release: RunningRelease) -> set[bytes]:
    tls, shown = ssl.create_default_context(cafile=release.ca_file), set()
    for pod in release.pods("coordinator"):
        with socket.create_connection((pod["status"]["podIP"], 8200), 30) as plain:
            with tls.wrap_socket(plain, server_hostname=release.host) as link:
                shown.add(link.getpeercert(binary_form=True))
    return shown


def renew_certificates(release: RunningRelease) -> bytes:
    """Returns the coordinators' new one."""
    pki = release.dir / "pki"
    for role, names in (("coordinator", ["--dns", f"{release.host},{release.coordinators_host}"]), ("worker", [])):
        run("kmsctl", "pki", "issue", role, role, "--dir", pki, "--replace", *names)
        secret = release.kubectl("create", "secret", "generic", f"keymill-{role}-tls", "--dry-run=client", "-o", "json",
                                 f"--from-file=tls.crt={pki}/{role}.crt,tls.key={pki}/{role}.key",
                                 f"--from-file=ca.crt={pki}/{role}-ca.crt")
        release.kubectl("replace", "-f", "-", stdin=secret)
    return ssl.PEM_cert_to_DER_cert((pki / "coordinator.crt").read_text())


def test_no_call_fails_from_release_1_0_0_through_an_upgrade_deletions_scaling_and_renewal(release):
    release.model_a_larger_node()
    prepare_production(release)
    values = (*PRODUCTION, *PLAIN_NODE)
    release.deploy(*values, chart=RELEASE_CHART, image=RELEASE_IMAGE)
    release.helm("test", "keymill")
    assert images(release) == {RELEASE_IMAGE}
    ciphertext = release.kmsctl("encrypt", "helm-test", stdin=b"from 1.0.0")

    # Release 1.0.0 has no KMIP port.
    with no_failed_call(release):
        release.deploy(*values, *KMIP)
        release.settle()
    assert images(release) == {CURRENT_IMAGE}
    release.helm("test", "keymill")
    kmip = release.admit_kmip_client()

    with no_failed_call(release, kmip):
        for component in ("coordinator", "worker"):
            # Each in turn, so that the clients that keep a connection lose theirs.
            for pod in release.pods(component):
                release.kubectl("delete", "pod", name_of(pod))
                release.settle()

    with no_failed_call(release, kmip):
        for replicas in (4, 1, 2):
            release.kubectl("scale", "deployment/keymill-worker-plain", f"--replicas={replicas}")
            release.settle()
            release.wait_for_workers(replicas)

    with no_failed_call(release, kmip):
        before = [name_of(pod) for pod in release.pods("coordinator")]
        renewed = renew_certificates(release)
        wait_until(lambda: certificates_shown(release) == {renewed}, "the kubelet to update the files", timeout=200)
        assert [name_of(pod) for pod in release.pods("coordinator")] == before

    with no_failed_call(release, kmip):
        release.deploy(*values, *KMIP, "--set", "logLevel=debug")
        release.settle()
    assert release.restarts() == {}

    release.helm("uninstall", "keymill", "--wait")
    release.deploy(*values)
    assert release.kmsctl("decrypt", "helm-test", stdin=ciphertext) == b"from 1.0.0"
