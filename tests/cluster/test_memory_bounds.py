"""How a coordinator sizes its bounds on memory. tests/slow/test_memory_limit.py puts them under load."""

import re
from pathlib import Path

import pytest

from harness import BIN, clean_env, free_port, run, wait_until
from harness.nng import RawClient, frame_of, port_of
from harness.processes import imitating_kernel_files, log_records
from harness.rpc import pb


def command(folder, *options: object) -> list[object]:
    return [BIN / "keymill-coordinator", "--worker-listen", f"ipc://{folder}/workers.sock", *options]


@pytest.fixture
def env():
    """A coordinator starts without its database."""
    return {**clean_env(), "KEYMILL_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/keymill"}


def start_log(spawn, *words: object, env: dict) -> list[dict]:
    coordinator = spawn(*words, env=env)
    coordinator.wait_ready(lambda: '"started"' in coordinator.log())
    return log_records(coordinator.log())


@pytest.mark.parametrize("variables,limit,calls", [
    ({}, "1024", "66"), ({"KEYMILL_MEMORY_LIMIT": "256MiB"}, "256", "24"),
    ({"KEYMILL_MEMORY_LIMIT": "0"}, "none", "256"), ({"KEYMILL_MAX_CALL_BYTES": "100MiB"}, "1024", "100")])
def test_the_bounds_follow_the_control_group_unless_an_option_is_set(spawn, short_tmp, env, variables, limit, calls):
    (short_tmp / "memory.max").write_text(f"{1 << 30}\n")
    log = start_log(spawn, *imitating_kernel_files(short_tmp), *command(short_tmp), env={**env, **variables})
    said, = [record for record in log if "memory" in record["message"]]
    assert (said["level"], said["limit"], said["calls"]) == ("info", limit, calls)


def test_without_a_limit_each_bound_is_the_default_that_the_help_states(spawn, short_tmp, env):
    """The sizes stand both in the options' tables and in the table of bounds."""
    log = start_log(spawn, *command(short_tmp, "--memory-limit", "0"), env=env)
    said, = [record for record in log if "memory" in record["message"]]
    usage = " ".join(run(BIN / "keymill-coordinator", "--help").stdout.decode().split())
    options = {"calls": "max-call-bytes", "client_buffered": "client-max-buffered", "key_cache": "key-cache-size",
               "grpc_buffered": "grpc-max-buffered", "token_cache": "token-cache-size"}
    for field, option in options.items():
        assert re.search(rf"--{option} [A-Z]+ .*?\(default: (\w+)\)", usage)[1] == f"{said[field]}MiB", option


@pytest.mark.parametrize("options,words", [(["--memory-limit", "128MiB"], "at least 256 MiB"),
                                           (["--memory-limit", "1GiB", "--max-call-bytes", "1GiB"], "do not fit")])
def test_a_limit_that_cannot_be_kept_gets_a_warning(spawn, short_tmp, env, options, words):
    log = start_log(spawn, *command(short_tmp, *options), env=env)
    assert [record["level"] for record in log if words in str(record)] == ["warning"]


def test_a_limit_without_its_unit_is_refused(short_tmp, env):
    assert "at least 256MiB" in run(*command(short_tmp, "--memory-limit", "1024"), env=env, status=1).stderr.decode()


@pytest.mark.parametrize("options,is_short", [([], False), (["--vault-max-connections", "16384"], True)])
def test_a_port_wants_fewer_connections_under_a_limit_unless_its_option_is_set(spawn, short_tmp, env, options,
                                                                               is_short):
    # These descriptors are enough for the workers and 4,096 connections.
    log = start_log(spawn, "prlimit", "--nofile=9000", *command(
        short_tmp, "--memory-limit", "256MiB", "--vault-listen", f"127.0.0.1:{free_port()}", *options), env=env)
    assert any(record.get("port") == "transit" for record in log) == is_short


def test_the_kernel_holds_little_for_a_client_that_does_not_read(cluster):
    port = port_of(cluster)
    calls = [pb.Call(id=i, generate_random=pb.GenerateRandomRequest(size_bytes=128 << 10)) for i in range(64)]
    with RawClient(port) as client:
        client.send(frame_of(cluster.token, *calls))
        ends = f"0100007F:{port:04X} 0100007F:{client.socket.getsockname()[1]:04X}"

        def unsent_bytes() -> int:
            line, = (line for line in Path("/proc/net/tcp").read_text().splitlines() if ends in line)
            return int(line.split()[4].split(":")[0], 16)
        wait_until(unsent_bytes, "the replies to back up")
        cluster.grpc().GenerateRandom(size_bytes=1)  # A principal's calls run in order, so the others are done now.
        assert unsent_bytes() < 1 << 20
        assert [result.code for result in client.results(len(calls))] == [0] * len(calls)
