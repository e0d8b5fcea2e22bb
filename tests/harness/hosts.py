"""Hosts on one machine: network namespaces around a bridge, with no route to anywhere else. They need root.

The namespaces have no names, and every process dies with the test run, so nothing is left behind.
"""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from harness.commands import run
from harness.processes import Process
from harness.waiting import wait_until

DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"]
SUBNET = "192.0.2"  # Reserved for documentation.


class Host:
    def __init__(self, network: "Network", name: str, address: str) -> None:
        self.network, self.name, self.address = network, name, address
        holder = network.keep(name, *DIES_WITH_US, "unshare", "--net", "--mount", "sleep", "3600")
        self.pid = holder.pid
        holder.wait_ready(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "sleep\n")

    def _inside(self, user: str) -> list[object]:
        become = ["--reuid", user, "--regid", user, "--clear-groups"] if user else []
        return ["nsenter", "--target", self.pid, "--net", "--mount", *DIES_WITH_US, *become]

    def run(self, *command: object, user: str = "", **options) -> subprocess.CompletedProcess[bytes]:
        return run(*self._inside(user), *command, **options)

    def start(self, *command: object, user: str = "", **options) -> Process:
        return self.network.keep(f"{self.name}-{Path(str(command[0])).name}", *self._inside(user), *command, **options)

    def drop(self, incoming: list[str], outgoing: list[str]) -> None:
        """Silently drops the packets that match any of these nftables expressions."""
        def chain(hook: str, matches: list[str]) -> str:
            rules = "".join(f"{match} drop; " for match in matches)
            return f"chain {hook} {{ type filter hook {hook} priority 0; {rules}}}"
        self.run("nft", "-f", "-", stdin=f"table inet cut {{\n{chain('input', incoming)}\n"
                                         f"{chain('output', outgoing)}\n}}\n")

    def heal(self) -> None:
        self.run("nft", "delete", "table", "inet", "cut")


class Network:
    """Its hosts resolve names through a dnsmasq of its own."""

    def __init__(self, folder: Path) -> None:
        assert os.geteuid() == 0, "network namespaces need root"
        self.folder = folder
        self.processes: list[Process] = []
        self.hosts: list[Host] = []

    def open(self) -> None:
        self.switch = Host(self, "switch", f"{SUBNET}.1")
        self.switch.run("ip", "-batch", "-", stdin="link add hub type bridge\nlink set hub up\nlink set lo up\n"
                                                   f"address add {self.switch.address}/24 dev hub\n")
        (self.folder / "resolv.conf").write_text(f"nameserver {self.switch.address}\noptions timeout:1\n")
        (self.folder / "names").touch()
        self.dns = self.switch.start("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
                                     "--local=/test/", f"--addn-hosts={self.folder / 'names'}")
        self.dns.wait_ready(lambda: "read " in self.dns.log())

    def keep(self, name: str, *command: object, **options) -> Process:
        log = self.folder / f"{len(self.processes):02}-{name}.log"
        self.processes.append(Process(*command, log=log, **options))
        return self.processes[-1]

    def add_host(self, name: str) -> Host:
        host = Host(self, name, f"{SUBNET}.{10 + len(self.hosts)}")
        self.hosts.append(host)
        self.switch.run("ip", "-batch", "-", stdin=f"link add to-{name} type veth peer name eth0 netns {host.pid}\n"
                                                   f"link set to-{name} master hub up\n")
        host.run("ip", "-batch", "-",
                 stdin=f"link set lo up\nlink set eth0 up\naddress add {host.address}/24 dev eth0\n")
        host.run("mount", "--bind", self.folder / "resolv.conf", "/etc/resolv.conf")
        return host

    def set_name(self, name: str, hosts: list[Host]) -> None:
        reads = self.dns.log().count("read ")
        (self.folder / "names").write_text("".join(f"{host.address} {name}\n" for host in hosts))
        self.dns.send_signal(signal.SIGHUP)
        wait_until(lambda: self.dns.log().count("read ") > reads, "dnsmasq to read the names")

    def close(self) -> None:
        for process in reversed(self.processes):
            # For PostgreSQL this is the immediate shutdown, which takes its children along.
            if "postgres" in process.log_path.name:
                process.send_signal(signal.SIGQUIT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
            process.kill()
            process.wait()
