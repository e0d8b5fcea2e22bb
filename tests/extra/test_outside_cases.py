"""Outside reproductions of faults that were mended."""

import sys

import pytest

CASES = [
    "audit_file_deleted", "batch_backs_off", "import_pem_one_line", "import_rsa_pss", "key_generation_starves",
    "long_context", "namespace_root", "nested_mount", "null_period", "pkcs12_legacy", "pkcs12_two_keys",
    "restore_long_history", "rotation_cost_grows", "sighup_kills", "stale_rewrap", "stalled_log",
    "terraform_child_token", "tls12_client", "transit_features", "unfinished_frames",
]


@pytest.fixture(scope="module")
def two_coordinators(make_module_cluster):
    return make_module_cluster(coordinators=2)


@pytest.mark.parametrize("name", CASES)
def test_case(two_coordinators, shared, name):
    done = two_coordinators.run(sys.executable, "-B", shared / "checks" / "cases" / f"{name}.py", timeout=280)
    assert done.stdout.splitlines()[-1].startswith(b"ok: ")
