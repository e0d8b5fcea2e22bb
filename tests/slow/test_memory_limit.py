"""A coordinator under the largest payloads on all fronts at once stays within its --memory-limit."""

from harness import free_port, resident_bytes
from harness.kmip import GRANTS
from harness.large_payloads import Target, overload_and_recover
from harness.rpc import pb
from harness.tls_node import tls_node

LIMIT_MIB = 256


def target_of(node, kmip_address: str) -> Target:
    admin = node.cluster.grpc()
    admin.PutPolicy(policy=pb.Policy(name="large", rules=[pb.Rule(operations=GRANTS, keys=["kmip.large.*"])]))
    binding = pb.KmipBinding(certificate_names=["large"], scope="large")
    admin.PutRole(role=pb.Role(name="large", policies=["large"], kmip=binding))
    node.pki.issue("client", "large", "--dns", "large")
    nng, grpc, transit = (f"127.0.0.1:{node.ports[name]}" for name in ("nng", "grpc", "vault"))
    return Target(nng, grpc, transit, kmip_address, node.pki.ca_file, "localhost", node.cluster.token,
                  node.dir / "large.crt", node.dir / "large.key")


def test_large_payloads_on_all_fronts_are_served_or_refused_within_the_limit(make_cluster):
    kmip_address = f"127.0.0.1:{free_port()}"
    with tls_node(make_cluster(), "--kmip-listen", kmip_address, "--front-threads", 4,
                  "--memory-limit", f"{LIMIT_MIB}MiB") as node:
        def check_peaks() -> None:
            assert resident_bytes(node.coordinator.pid, peak=True) < LIMIT_MIB << 20
            assert resident_bytes(node.worker.pid, peak=True) < 96 << 20
        overload_and_recover(target_of(node, kmip_address), seconds=10, connections=48, check=check_peaks)
