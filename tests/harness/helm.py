"""A release of the Helm chart in a Kubernetes namespace of its own."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Mapping

from harness.commands import REPO, run
from harness.waiting import unique

CHART = REPO / "deploy" / "helm" / "keymill"
EVALUATION = ("--set", "evaluation=true")
PRODUCTION = ("--values", CHART / "examples" / "production.yaml")
OPENSHIFT = ("--set", "platformAssignsIds=true")


class Release:
    """The release "keymill", in a new namespace that admits only `restricted` pods. `env` has KUBECONFIG."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.namespace = env, unique("ns")
        self.kubectl("create", "namespace", self.namespace)
        self.kubectl("label", "namespace", self.namespace, "pod-security.kubernetes.io/enforce=restricted")

    def helm(self, *args: object, **options) -> subprocess.CompletedProcess[bytes]:
        return run("helm", "--namespace", self.namespace, *args, env=self.env, timeout=600, **options)

    def install(self, *args: object, chart: Path = CHART, **options) -> subprocess.CompletedProcess[bytes]:
        """Or upgrades."""
        return self.helm("upgrade", "--install", "keymill", chart, *args, **options)

    def kubectl(self, *args: object, **options) -> str:
        return run("kubectl", "--namespace", self.namespace, *args, env=self.env, timeout=600,
                   **options).stdout.decode()

    def create(self, *objects: dict) -> None:
        self.kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def claim_volume(self, name: str, **spec: object) -> None:
        wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec}
        self.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": wanted})

    def objects(self, kinds: str, *options: object) -> list[dict]:
        return json.loads(self.kubectl("get", kinds, *options, "-o", "json"))["items"]

    def secrets(self) -> dict[str, tuple[str, dict[str, str]]]:
        """Each one's uid and entries."""
        return {each["metadata"]["name"]: (each["metadata"]["uid"], each["data"])
                for each in self.objects("secrets") if each["type"] != "helm.sh/release.v1"}

    def secret(self, name: str, key: str) -> str:
        return base64.b64decode(self.secrets()[name][1][key]).decode()
