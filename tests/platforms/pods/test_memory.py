"""Large payloads under the chart's memory limits."""

from harness.helm import EVALUATION
from harness.large_payloads import Target, overload_and_recover
from harness.pods import KMIP, NO_ROLLOUT_PAUSE, RunningRelease, name_of


def peak_mib(release: RunningRelease, component: str) -> int:
    [pod] = release.pods(component)
    return int(release.kubectl("exec", name_of(pod), "--", "cat",
                               "/sys/fs/cgroup/memory/memory.max_usage_in_bytes")) >> 20


def test_the_largest_payloads_on_all_fronts_get_refusals_and_no_pod_is_killed(release):
    # One coordinator takes all of the load. It has to find its limit in its cgroup.
    release.deploy(*EVALUATION, *NO_ROLLOUT_PAUSE, *KMIP, "--set", "coordinator.replicas=1")
    kmip = release.admit_kmip_client()
    [coordinator] = release.pods("coordinator")
    addresses = (f"{coordinator['status']['podIP']}:{port}" for port in (7100, 7102, 8200, 5696))
    target = Target(*addresses, release.ca_file, release.host, release.token, kmip.cert, kmip.key)

    def check_pods() -> None:
        assert release.restarts() == {}
        print("Peaks in MiB:", {name: peak_mib(release, name) for name in ("coordinator", "worker")})
    overload_and_recover(target, seconds=30, connections=96, check=check_pods)
