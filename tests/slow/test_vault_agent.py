"""A real Vault Agent or Proxy logs in to Keymill, renews its token, and logs in again when that token ends."""

import json

import pytest

from harness import Process, clean_env, free_port, unique, wait_until
from harness.issuer import Issuer
from harness.transit import Transit, b64
from harness.waiting import with_short_lifetime


@pytest.fixture(scope="module")
def own(make_module_cluster):
    cluster = make_module_cluster()
    cluster.kmsctl("key", "create", "orders")
    return cluster


@pytest.fixture
def start_agent(own, tmp_path):
    """Gives a client of its listener, which has no token of its own."""
    started = []

    def start(program: str, method: str, config: dict, **more: object) -> Transit:
        address = f"127.0.0.1:{free_port()}"
        (tmp_path / "agent.json").write_text(json.dumps({
            "vault": {"address": own.env["VAULT_ADDR"]},
            "auto_auth": {"method": [{"type": method, "mount_path": f"auth/team/{method}", "config": config}],
                          "sinks": [{"sink": {"type": "file", "config": {"path": str(tmp_path / "token")}}}]},
            "api_proxy": {"use_auto_auth_token": "force"},
            "listener": [{"tcp": {"address": address, "tls_disable": True}}], **more,
        }))
        started.append(Process("vault", program, "-config", tmp_path / "agent.json", log=tmp_path / "agent.log",
                               env={**clean_env(), "HOME": str(tmp_path)}))
        started[-1].wait_ready((tmp_path / "token").exists)
        return Transit(f"http://{address}")
    yield start
    for agent in started:
        agent.stop()


def encrypts(proxy: Transit) -> bool:
    return proxy.call("POST", "encrypt/orders", {"plaintext": b64(b"hi")}).status == 200


@pytest.mark.parametrize("program", ["agent", "proxy"])
def test_an_approle_logs_in_again_after_its_token_is_revoked(own, start_agent, tmp_path, program):
    role = unique("role")
    own.kmsctl("role", "write", role, "--policy", "admin", "--approle")
    made = own.kmsctl_json("role", "secret", role)
    for name in "role_id", "secret_id":
        (tmp_path / name).write_text(made[name] + "\n")
    # An Agent learns that its token has ended from its templates, and a Proxy from the calls that it passes on.
    rendered = tmp_path / "ciphertext"
    templates = {"template_config": {"static_secret_render_interval": "1s"}, "template": [{
        "contents": '{{ with secret "transit/encrypt/orders" "plaintext=aGk=" }}{{ .Data.ciphertext }}{{ end }}',
        "destination": str(rendered)}]}
    proxy = start_agent(program, "approle",
                        {f"{name}_file_path": str(tmp_path / name) for name in ("role_id", "secret_id")},
                        **(templates if program == "agent" else {}))
    wait_until(rendered.exists if program == "agent" else lambda: encrypts(proxy), "the first encryption")

    first = (tmp_path / "token").read_text()
    own.grpc(first).RevokeSelf()
    if program == "proxy":
        assert not encrypts(proxy)
    wait_until(lambda: (tmp_path / "token").read_text() != first, "a new login")
    wait_until(lambda: encrypts(proxy), "the listener to use the new token")


def test_an_agent_with_a_jwt_renews_up_to_the_limit_and_then_logs_in_again(own, start_agent, tmp_path):
    def run_agent(seconds: int) -> None:
        issuer = Issuer()
        try:
            issuer.trust(own, "--claim", "sub=alice", "--ttl", f"{seconds}s", "--max-ttl", f"{2 * seconds}s")
            (tmp_path / "jwt").write_text(issuer.token())
            proxy = start_agent("agent", "jwt", {"role": issuer.name, "path": str(tmp_path / "jwt"),
                                                 "remove_jwt_after_reading": False})

            def operations() -> list[str]:
                records = own.grpc().ListAudit(principal=f"oidc:{issuer.name}:alice").records
                return [each.operation for each in sorted(records, key=lambda each: each.sequence)]
            wait_until(lambda: operations().count("login") == 2, "the second login")
            assert operations()[:3] == ["login", "self.renew", "self.renew"]
            wait_until(lambda: encrypts(proxy), "the proxy to serve")
        finally:
            issuer.stop()
    with_short_lifetime(run_agent, 5, 20)
