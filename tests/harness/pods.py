"""Stands in for a kubelet: runs the pods that an API server holds, each in namespaces and a chroot. Needs root.

Real: each container's command, arguments, environment, user, read-only root, lack of capabilities, and its Secrets and
ConfigMaps as read-only files with their modes. Each pod has a network namespace on a bridge of the test's own.
Not there: scheduling, resource limits, seccomp profiles and NetworkPolicies. A Service is a line in /etc/hosts for each
of its pods.

With KEYMILL_TEST_IMAGE, an image in buildah's store, Keymill's containers run from that image. Otherwise, and always
for PostgreSQL, the root is this machine's /usr and the programs under test.
"""

import base64
import contextlib
import functools
import json
import os
import re
import shlex
import signal
from dataclasses import dataclass
from pathlib import Path

from harness.commands import BIN, run
from harness.kube import KubeApiServer
from harness.processes import Process
from harness.waiting import unique

IMAGE = os.environ.get("KEYMILL_TEST_IMAGE")
NODE = "node-1"


@dataclass
class Pod:
    name: str
    labels: dict[str, str]
    spec: dict
    address: str
    netns: str
    process: Process | None = None

    def terminate(self) -> int:
        """Sends SIGTERM to the container's process 1, and returns its exit status."""
        os.kill(int(run("pgrep", "--parent", self.process.pid).stdout), signal.SIGTERM)
        return self.process.wait(timeout=60)


def bind(source: Path | str, destination: str, writable: bool = False) -> str:
    """A shell command that mounts a folder under the current one."""
    return f"mount --bind --mkdir -o {'rw' if writable else 'ro'} {shlex.quote(str(source))} .{destination}"


class Node:
    """A pod's hostPath volumes lie under `host_root`."""

    def __init__(self, kube: KubeApiServer, namespace: str, folder: Path) -> None:
        self.kube, self.namespace, self.dir = kube, namespace, folder
        self.host_root = folder / "host"
        self.hosts_file = folder / "hosts"
        self.pods: list[Pod] = []
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> "Node":
        self.hosts_file.write_text("127.0.0.1 localhost\n")
        self.netns = self._new_netns()
        run("ip", "-n", self.netns, "-batch", "-",
            stdin="link add pods type bridge\naddr add 10.88.0.1/24 dev pods\nlink set pods up\n")
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def get(self, kind: str, name: str = "") -> dict:
        return json.loads(self.kube.kubectl("-n", self.namespace, "get", kind, *filter(None, [name]), "-o", "json"))

    def _new_netns(self) -> str:
        name = unique("keymill")
        run("ip", "netns", "add", name)
        self._undo.callback(run, "ip", "netns", "delete", name)
        run("ip", "-n", name, "link", "set", "lo", "up")
        return name

    def add(self, template: dict) -> Pod:
        """Gives the pod of this template an address, and publishes it in its Services."""
        number = len(self.pods) + 2
        pod = Pod(unique(template["spec"]["containers"][0]["name"]), template["metadata"].get("labels", {}),
                  template["spec"], f"10.88.0.{number}", self._new_netns())
        run("ip", "-n", self.netns, "-batch", "-", stdin=f"link add pod{number} type veth peer name eth0 netns "
            f"{pod.netns}\nlink set pod{number} master pods up\n")
        run("ip", "-n", pod.netns, "-batch", "-", stdin=f"addr add {pod.address}/24 dev eth0\nlink set eth0 up\n")
        self.pods.append(pod)
        lines = []
        for service in self.get("services")["items"]:
            name = f"{service['metadata']['name']}.{self.namespace}.svc"
            if service["spec"]["selector"].items() <= pod.labels.items():
                lines.append(f"{pod.address} {name}\n")
        with self.hosts_file.open("a") as hosts:
            hosts.writelines(lines)
        return pod

    def _volume(self, pod: Pod, name: str) -> Path:
        volume = next((each for each in pod.spec["volumes"] if each["name"] == name), None)
        if volume and "hostPath" in volume:
            folder = self.host_root / volume["hostPath"]["path"].lstrip("/")
            if volume["hostPath"]["type"] == "DirectoryOrCreate":
                folder.mkdir(parents=True, exist_ok=True)
            return folder
        group = pod.spec["securityContext"]["fsGroup"]
        folder = self.dir / pod.name / name if volume else self.dir / "claims" / name
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, group)
        folder.chmod(0o2775)
        if not volume or "emptyDir" in volume:
            return folder
        if source := volume.get("secret"):
            data = self.get("secret", source["secretName"])["data"]
            entries = {key: base64.b64decode(value) for key, value in data.items()}
        else:
            source = volume["configMap"]
            entries = {key: value.encode() for key, value in self.get("configmap", source["name"])["data"].items()}
        for item in source.get("items") or [{"key": key, "path": key} for key in entries]:
            (folder / item["path"]).write_bytes(entries[item["key"]])
            (folder / item["path"]).chmod(source.get("defaultMode", 0o644))
        return folder

    @functools.cached_property
    def _image_root(self) -> Path:
        """One copy serves every pod, as none can write to it."""
        layer = run("buildah", "from", "--pull-never", "--name", unique("pods"), IMAGE).stdout.decode().strip()
        self._undo.callback(run, "buildah", "rm", layer)
        return Path(run("buildah", "mount", layer).stdout.decode().strip())

    def _root(self, pod: Pod, image: str, uid: int) -> tuple[Path, list[str], str]:
        """The root folder, what to mount in it, and the PATH."""
        if IMAGE and image.startswith("keymill:"):
            return self._image_root, [], "/usr/sbin:/usr/bin"
        root = self.dir / pod.name / "root"
        if not root.exists():
            (root / "etc").mkdir(parents=True)
            (root / "etc/passwd").write_text(f"user:x:{uid}:{uid}::/:/bin/sh\n")
            (root / "etc/nsswitch.conf").write_text("passwd: files\nhosts: files\n")
            (root / "etc/host.conf").write_text("multi on\n")
            for name in ("bin", "lib", "lib64"):
                (root / name).symlink_to(f"usr/{name}")
        postgres = max(Path("/usr/lib/postgresql").glob("*/bin"))
        return root, [bind("/usr", "/usr"), bind(BIN, "/opt/keymill")], f"/opt/keymill:{postgres}:/usr/bin"

    def start(self, pod: Pod) -> Pod:
        [container], security = pod.spec["containers"], pod.spec["securityContext"]
        root, mounts, path = self._root(pod, container["image"], security["runAsUser"])
        fields = {"spec.nodeName": NODE, "metadata.name": pod.name}
        env = {each["name"]: each["value"] if "value" in each else fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
               for each in container.get("env") or []}
        args = [re.sub(r"\$\((\w+)\)", lambda match: env.get(match[1], match[0]), word)
                for word in container["command"] + container.get("args", [])]
        mounts += [bind(self._volume(pod, mount["name"]), mount["mountPath"], not mount.get("readOnly"))
                   for mount in container["volumeMounts"]]
        drop_privileges = ["setpriv", f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}",
                           "--clear-groups", "--no-new-privs", "--bounding-set=-all", "--pdeathsig=KILL"]
        variables = [f"{name}={value}" for name, value in {"PATH": path, **env}.items()]
        script = [shlex.join(["mount", "--bind", str(root), str(root)]), shlex.join(["cd", str(root)]), *mounts,
                  f"touch etc/hosts; mount --bind -o ro {shlex.quote(str(self.hosts_file))} etc/hosts",
                  "mount --mkdir -t proc proc proc; mount --mkdir -t tmpfs tmpfs dev; mkdir -m 1777 dev/shm",
                  "cp -a /dev/null /dev/zero /dev/urandom dev",
                  "mount -o remount,bind,ro ." if container["securityContext"]["readOnlyRootFilesystem"] else "",
                  "exec " + shlex.join(["chroot", ".", *drop_privileges, "env", "-i", *variables, *args])]
        pod.process = process = Process(
            "ip", "netns", "exec", self.netns if pod.spec.get("hostNetwork") else pod.netns, "unshare", "--mount",
            "--ipc", "--pid", "--kill-child", "sh", "-ec", "\n".join(script), log=self.dir / f"{pod.name}.log")
        self._undo.callback(lambda: print(f"---- {pod.name}\n{process.log()[-3000:]}"))
        self._undo.callback(process.stop, timeout=0)
        return pod

    def finish(self, template: dict) -> str:
        """Runs a pod to its end, which must be a success. Returns its log."""
        process = self.start(self.add(template)).process
        assert process.wait(timeout=240) == 0, process.log()
        return process.log()

    def probe(self, pod: Pod, kind: str = "readinessProbe") -> bool:
        [container] = pod.spec["containers"]
        action = container[kind].get("httpGet") or container[kind]["tcpSocket"]
        [port] = [each["containerPort"] for each in container["ports"] if each["name"] == action["port"]]
        if "path" in action:
            command = ["curl", "--fail", "--max-time", "5", f"http://{pod.address}:{port}{action['path']}"]
        else:
            command = ["bash", "-c", f": </dev/tcp/{pod.address}/{port}"]
        return self.run(*command, status=None).returncode == 0

    def wait_ready(self, *pods: Pod) -> None:
        for pod in pods:
            pod.process.wait_ready(lambda: self.probe(pod))

    def run(self, *command: object, **options):
        """A command on the node, from where every pod can be reached."""
        return run("ip", "netns", "exec", self.netns, *command, **options)
