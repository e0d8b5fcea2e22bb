"""keymill-worker as a process: pinning, the supervisor, hardening, health, root keys and the drain."""

import hashlib
import hmac
import http.client
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, alive, clean_env, free_port, run, unique, wait_until
from harness.keys import new_key
from harness.processes import imitating_kernel_files, log_records, threads_of
from harness.workers import is_ready, worker_command, workers_by_pid

CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture(scope="module")
def bare(make_module_cluster):
    """Two coordinators, and no workers but those that a test starts."""
    cluster = make_module_cluster(workers=1, coordinators=2)
    cluster.kill("worker-1", signal.SIGTERM)
    cluster.use_only_first_coordinator()
    return cluster


def health(port: int, path: str) -> int:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except ConnectionError:
        return 0
    finally:
        connection.close()


@pytest.mark.parametrize("sandboxed", [True, False])
def test_every_thread_is_pinned_and_hardened(bare, spawn, sandboxed):
    worker = spawn(*worker_command(bare, "--cpus", CPUS[-1], f"--sandbox={str(sandboxed).lower()}"))
    worker.wait_ready(lambda: is_ready(bare, worker.pid))
    listed = workers_by_pid(bare)[worker.pid]
    assert (listed["cpu"], listed["sandboxed"]) == (CPUS[-1], sandboxed)
    filters = int(threads_of(os.getpid())[0]["Seccomp_filters"]) + sandboxed
    assert {(thread["Cpus_allowed_list"], thread["NoNewPrivs"], int(thread["Seccomp_filters"]))
            for thread in threads_of(worker.pid)} == {(str(CPUS[-1]), "1", filters)}
    assert resource.prlimit(worker.pid, resource.RLIMIT_CORE) == (0, 0)
    locked_kib = int(threads_of(worker.pid)[0]["VmLck"].split()[0])
    ours = os.getpriority(os.PRIO_PROCESS, 0)
    niceness = sorted(os.getpriority(os.PRIO_PROCESS, int(thread["Pid"])) for thread in threads_of(worker.pid))
    assert niceness[-2:] == [ours, min(ours + 5, 19)], "only key generation runs at a lower priority"
    assert worker.stop() == 0
    assert locked_kib > 4096 or "reach swap" in worker.log()
    assert "freed memory" not in worker.log()


@pytest.mark.parametrize("swap_areas,swap_max,level,words", [
    ("", "max", "info", "the machine has no swap"),
    ("/swapfile file 1048572 0 -2\n", "0", "info", "its control group may not use swap"),
    ("/swapfile file 1048572 0 -2\n", "max", "warning", "not locked in memory")])
def test_a_low_limit_on_locked_memory_gets_a_warning_only_where_swap_is_possible(bare, spawn, tmp_path, swap_areas,
                                                                                 swap_max, level, words):
    (tmp_path / "memory.swap.max").write_text(f"{swap_max}\n")
    worker = spawn(*imitating_kernel_files(tmp_path, swap_areas),
                   "prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock", *worker_command(bare))
    worker.wait_ready(lambda: is_ready(bare, worker.pid) and "worker started" in worker.log())
    said, = [record for record in log_records(worker.log()) if "reach swap" in str(record)]
    assert said["level"] == level and words in str(said)


def test_the_supervisor_runs_a_worker_on_each_core_and_replaces_one_that_dies(bare, spawn):
    assert len(CPUS) > 1, "this test needs two cores"
    port, cpus = free_port(), CPUS[:2]
    supervisor = spawn(*worker_command(bare, "--cpus", f"{cpus[0]},{cpus[1]}", "--health-listen", f"127.0.0.1:{port}",
                                       "--node", "supervised"))

    def children(without: int = 0) -> list[int]:
        found = {each["cpu"]: pid for pid, each in workers_by_pid(bare).items()
                 if each["node"] == "supervised" and pid != without}
        return list(found.values()) if sorted(found) == cpus else []
    first = wait_until(children, "a worker on each core")
    wait_until(lambda: health(port, "/readyz") == 200, "readiness")
    os.kill(first[0], signal.SIGKILL)
    second = wait_until(lambda: children(without=first[0]), "another worker on that core")
    assert first[1] in second
    assert supervisor.stop() == 0
    assert not any(map(alive, second))


@pytest.mark.parametrize("max_cpus", sorted({1, len(CPUS) - 1, len(CPUS)}))
def test_more_cores_than_max_cpus_are_shared_by_that_many_processes(bare, spawn, max_cpus):
    node, are_shared = unique(), max_cpus < len(CPUS)
    started = spawn(*worker_command(bare, "--cpus", "all", "--node", node),
                    env={**clean_env(), "KEYMILL_MAX_CPUS": str(max_cpus)})

    def workers() -> dict[int, int]:
        return {pid: each["cpu"] for pid, each in workers_by_pid(bare).items() if each["node"] == node}
    started.wait_ready(lambda: len(workers()) >= max_cpus)
    assert sorted(workers().values()) == ([-1] * max_cpus if are_shared else CPUS)
    assert all(sorted(os.sched_getaffinity(pid)) == (CPUS if are_shared else [cpu]) for pid, cpu in workers().items())
    assert started.stop() == 0
    assert started.log().count("static CPU manager") == are_shared


@pytest.mark.parametrize("cpus", [CPUS[0], "all"])
def test_the_wrong_root_key_ends_the_worker_with_a_message(bare, tmp_path, cpus):
    key = os.urandom(32)
    key_id = hmac.digest(key, b"keymill root key id", hashlib.sha256)[:16]
    (tmp_path / "other.key").write_text(f"keymill-root-key:v1:{key_id.hex()}:{key.hex()}\n")
    log = run(*worker_command(bare, "--cpus", cpus, root_keys=[tmp_path / "other.key"]), status=1).stderr.decode()
    assert "wrong root key" in log and key.hex() not in log


@pytest.mark.parametrize("options,words", [
    (["--cpus", "1023"], "may not use"), (["--backend", "tpm"], "use one of software"), (["--group", "a"], "for cards"),
    (["--root-key", "/nonexistent/root.key"], "No such file"), (["--backend", "pkcs11"], "needs --pkcs11-token"),
    (["--coordinator", "tcp://127.0.0.1:1"], "ipc:// or tls+tcp://"),
    (["--coordinator", "tls+tcp://127.0.0.1:1"], "--tls-cert")])
def test_a_bad_setting_is_named(bare, options, words):
    assert words in run(*worker_command(bare, *options), status=1).stderr.decode()


def test_without_a_coordinator_a_worker_lives_but_is_not_ready(bare, spawn, short_tmp):
    port = free_port()
    worker = spawn(BIN / "keymill-worker", "--coordinator", f"ipc://{short_tmp}/none.sock", "--root-key",
                   bare.dir / "root.key", "--health-listen", f"127.0.0.1:{port}")
    worker.wait_ready(lambda: "no coordinator can be reached" in worker.log())
    assert [health(port, path) for path in ("/livez", "/readyz", "/")] == [200, 503, 404]


def test_a_drain_finishes_the_key_that_is_being_generated(bare, spawn):
    worker = spawn(*worker_command(bare))
    worker.wait_ready(lambda: is_ready(bare, worker.pid))
    api = bare.grpc()
    with ThreadPoolExecutor() as pool:
        created = pool.submit(new_key, api, "rsa-4096")
        wait_until(lambda: created.done() or any(each.in_flight for each in api.GetClusterStatus().workers), "the job")
        assert worker.stop(timeout=60) == 0
        assert created.result()


def test_a_silent_coordinator_is_dialled_again_while_the_other_is_served(bare, spawn):
    worker = spawn(*worker_command(bare))
    worker.wait_ready(lambda: worker.log().count("serving a coordinator") == 2)
    api = bare.grpc()
    bare.send_signal("coordinator-2", signal.SIGSTOP)
    try:
        worker.wait_ready(lambda: "gone silent" in worker.log())
        assert len(api.GenerateRandom(size_bytes=8).random) == 8
    finally:
        bare.send_signal("coordinator-2", signal.SIGCONT)
    worker.wait_ready(lambda: worker.log().count("serving a coordinator") == 3)
