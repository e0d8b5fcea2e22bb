"""The examples of docs/api.md and docs/json-api.md. Those of grpcurl and buf curl are in tests/slow."""

import pytest

from harness import BIN, REPO, run, unique
from harness.docs import run_example


@pytest.fixture(scope="module")
def env(cluster, api):
    """A token of a namespace that has the key "orders"."""
    namespace = unique("docs")
    api.CreateNamespace(name=namespace)
    inside = cluster.grpc(namespace=namespace)
    inside.CreateKey(key="orders")
    token = inside.CreateToken(policies=["admin"]).secret
    return {**cluster.env, "KEYMILL_TOKEN": token, "VAULT_TOKEN": token}


def test_c(env, tmp_path):
    run("cmake", "--install", BIN.parent, "--prefix", tmp_path / "prefix")
    [package] = tmp_path.glob("prefix/**/keymill.pc")
    paths = {"PKG_CONFIG_PATH": str(package.parent), "LD_LIBRARY_PATH": str(package.parent.parent)}
    assert run_example("api.md", "C", tmp_path, {**env, **paths}) == "hello\n"


def test_python(env, tmp_path):
    (tmp_path / "proto").symlink_to(REPO / "proto")
    assert run_example("api.md", "Python", tmp_path, env) == "hello\n"


@pytest.mark.parametrize("page", ["api.md", "json-api.md"])
def test_curl(env, tmp_path, page):
    assert run_example(page, "curl", tmp_path, env) == "hello\n"
