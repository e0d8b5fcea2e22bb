"""A release whose pods really run. For the tests that tests/platforms/kubernetes runs on its node."""

import contextlib
import json
import os
import shutil
from pathlib import Path

from harness.commands import REPO, clean_env, run
from harness.helm import CHART, EVALUATION, Release
from harness.kmip import Endpoint
from harness.pki import Pki
from harness.waiting import unique, wait_until

CURRENT_IMAGE = "localhost/keymill:current"
RELEASE_IMAGE = "localhost/keymill:release-1.0.0"
POSTGRESQL_IMAGE = "localhost/keymill-postgresql:17"
RELEASE_CHART = Path(os.environ["KEYMILL_TEST_RELEASE_CHART"])

# The Secrets of a database that is no part of the release.
OUTSIDE_DATABASE, OUTSIDE_DATABASE_CA = "outside-keymill-database", "outside-keymill-postgresql-tls"

KMIP = ("--set", "kmip.enabled=true,kmip.clientCaSecret=appliances")
# For tests that are not about rollouts.
NO_ROLLOUT_PAUSE = ("--set", "coordinator.minReadySeconds=0")


def image_values(image: str) -> tuple[str, str]:
    repository, tag = image.split(":")
    return "--set", f"image.repository={repository},image.tag={tag},postgresql.image={POSTGRESQL_IMAGE}"


def name_of(item: dict) -> str:
    return item["metadata"]["name"]


def restricted_pod(name: str, container: dict, **spec: object) -> dict:
    """A pod of the current image that the namespace admits."""
    security = {"runAsNonRoot": True, "fsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}}
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": {"restartPolicy": "Never", "enableServiceLinks": False, "securityContext": security,
                     "containers": [{"name": name, "image": CURRENT_IMAGE, "securityContext": confined, **container}],
                     **spec}}


class RunningRelease(Release):
    """Its clients' files are in `folder`. Leaving the `with` block prints the pods' logs and removes everything."""

    def __init__(self, folder: Path) -> None:
        super().__init__({**clean_env(), "KUBECONFIG": os.environ["KUBECONFIG"], "HOME": str(folder)})
        self.dir = folder
        self.ca_file, self.token_file = folder / "ca.crt", folder / "token"
        self.host = f"keymill.{self.namespace}.svc"
        self.coordinators_host = f"keymill-coordinators.{self.namespace}.svc"
        self.client_env = {**self.env, "KEYMILL_ADDR": f"tls+tcp://{self.coordinators_host}:7100",
                           "KEYMILL_CA_FILE": str(self.ca_file), "KEYMILL_TOKEN_FILE": str(self.token_file)}
        self._undo = contextlib.ExitStack()

        self._appliances = Pki(folder / "appliances")
        self._appliances.issue("client", "appliance")
        self.kubectl("create", "secret", "generic", "appliances",
                     f"--from-file=ca.crt={self._appliances.dir}/client-ca.crt")

    def __enter__(self) -> "RunningRelease":
        return self

    def __exit__(self, *_: object) -> None:
        print(self.describe())
        self._undo.close()
        self.kubectl("delete", "namespace", self.namespace)

    def describe(self) -> str:
        logs = (self.kubectl("logs", name_of(pod), "--all-containers", "--prefix", "--tail=25", status=None)
                for pod in self.objects("pods"))
        return "\n".join([self.kubectl("get", "pods,jobs"), self.kubectl("events", "--types=Warning"), *logs])

    def start_outside_database(self) -> None:
        parts = (f"--show-only=templates/{name}.yaml"
                 for name in ("serviceaccount", "evaluation-secrets", "evaluation-postgresql"))
        manifest = self.helm("template", "outside", CHART, *EVALUATION, *image_values(CURRENT_IMAGE), *parts).stdout
        self.kubectl("create", "-f", "-", stdin=manifest)
        self.kubectl("rollout", "status", "statefulsets", "--timeout=5m")

    def deploy(self, *values: object, chart: Path = CHART, image: str = CURRENT_IMAGE) -> None:
        """Installs or upgrades, within Helm's usual five minutes."""
        self.install(*values, *image_values(image), "--wait", "--timeout=5m", chart=chart)
        # Clients may be reading these files.
        for file, text in ((self.ca_file, self.secret("keymill-coordinator-tls", "ca.crt")),
                           (self.token_file, self.secret("keymill-admin-token", "token"))):
            if not file.exists():
                file.write_text(text)

    def example_env(self, folder: Path) -> dict[str, str]:
        """For the manual's commands, which run in the repository's root with the release's namespace as the default."""
        (folder / "deploy").symlink_to(REPO / "deploy")
        env = {**self.env, "KUBECONFIG": str(shutil.copy(self.env["KUBECONFIG"], folder))}
        run("kubectl", "config", "set-context", "--current", "--namespace", self.namespace, env=env)
        return env

    @property
    def token(self) -> str:
        return self.token_file.read_text().strip()

    def kmsctl(self, *args: object, **options) -> bytes:
        return run("kmsctl", *args, env=self.client_env, **options).stdout

    def wait_for_workers(self, count: int) -> None:
        """Until just so many have joined, and are ready."""
        def states() -> list[str]:
            return [each["state"] for each in json.loads(self.kmsctl("cluster", "status", "--json"))["workers"]]
        wait_until(lambda: states() == ["ready"] * count, f"{count} workers", timeout=120)

    def admit_kmip_client(self) -> Endpoint:
        self.kmsctl("role", "write", "appliance", "--policy", "admin", "--kmip-certificate-name", "appliance",
                    "--kmip-scope", "appliance")
        files = self._appliances.dir
        return Endpoint(f"{self.host}:5696", self.ca_file, files / "appliance.crt", files / "appliance.key")

    def pods(self, component: str) -> list[dict]:
        """Those of this release that are not being deleted."""
        selector = f"app.kubernetes.io/instance=keymill,app.kubernetes.io/component={component}"
        return [pod for pod in self.objects("pods", "-l", selector) if "deletionTimestamp" not in pod["metadata"]]

    def restarts(self) -> dict[str, dict]:
        """How each container that was restarted had ended."""
        return {name_of(pod): container["lastState"] for pod in self.objects("pods")
                for container in pod["status"].get("containerStatuses", []) if container["restartCount"]}

    def settle(self) -> None:
        """Waits until every Deployment has rolled out, and the pods that it replaced have ended."""
        self.kubectl("rollout", "status", "deployments", "--timeout=5m")
        wait_until(lambda: not any("deletionTimestamp" in pod["metadata"] for pod in self.objects("pods")),
                   "old pods to end", timeout=120)

    def finish(self, pod: str) -> str:
        """Waits for a pod to end, which must be a success. Returns its log."""
        def phase() -> str:
            return self.kubectl("get", "pod", pod, "-o", "jsonpath={.status.phase}")
        wait_until(lambda: phase() in ("Succeeded", "Failed"), f"{pod} to end", timeout=300)
        log = self.kubectl("logs", pod)
        assert phase() == "Succeeded", log
        return log

    def change_new_pods(self, spec: str) -> None:
        """Has the API server merge this CEL expression into the spec of each new pod of the namespace."""
        name, version = unique("pods"), "admissionregistration.k8s.io/v1beta1"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        here = {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}
        changed = f'Object{{metadata: Object.metadata{{annotations: {{"changed-by": "{name}"}}}}, spec: {spec}}}'
        self.create(
            {"apiVersion": version, "kind": "MutatingAdmissionPolicy", "metadata": {"name": name},
             "spec": {"matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
                      "reinvocationPolicy": "Never",
                      "mutations": [{"patchType": "ApplyConfiguration",
                                     "applyConfiguration": {"expression": changed}}]}},
            {"apiVersion": version, "kind": "MutatingAdmissionPolicyBinding", "metadata": {"name": name},
             "spec": {"policyName": name}})
        self._undo.callback(self.kubectl, "delete", "mutatingadmissionpolicy,mutatingadmissionpolicybinding", name)
        probe = json.dumps(restricted_pod("probe", {}))
        wait_until(lambda: name in self.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=probe,
                                                status=None), "the admission policy")

    def model_a_larger_node(self) -> None:
        """Every container then requests 10m of CPU. The limits stay."""
        self.change_new_pods("""Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{
            name: c.name, resources: Object.spec.containers.resources{requests: {"cpu": "10m"}}})}""")
