"""docs/migrating.md, followed with its own commands from a real Vault."""

import re

from harness import REPO, wait_until
from harness.docs import run_example
from harness.migration import hcl
from harness.transit import Transit
from harness.vault import dev_vault

PAGE = "migrating.md"


def test_a_team_follows_the_page(make_cluster, tmp_path):
    cluster, followed = make_cluster(), []
    with dev_vault(tmp_path) as vault:
        vault.post("keys/orders", auto_rotate_period="24h")
        vault.post("keys/orders/rotate")
        stored = vault.encrypt("orders", b"stored long ago")
        vault.post("/sys/policies/acl/checkout",
                   policy=hcl({"transit/encrypt/orders": "update", "transit/decrypt/orders": "update"}))
        vault.post("/sys/auth/approle", type="approle")
        vault.post("/auth/approle/role/checkout", token_policies="checkout", token_ttl="20m")
        env = {**cluster.env, "HOME": str(tmp_path), "NEW_VAULT_ADDR": cluster.env["VAULT_ADDR"],
               "VAULT_ADDR": vault.address, "VAULT_TOKEN": vault.token}

        def follow(heading):
            followed.append(heading)
            return run_example(PAGE, heading, tmp_path, env)

        follow("1. Prepare")
        assert re.search(r"orders .* would move.*\n(.*\n)*orders .* moved", follow("2. Move the keys"))
        assert "create role" in follow("3. Move policies and roles")
        assert "wider than in Vault" not in (tmp_path / "access.yaml").read_text()
        follow("4. Set up logins")
        assert follow("5. Point clients at Keymill") == "hello\n"

        keymill = Transit(env["NEW_VAULT_ADDR"])
        login = keymill.post("/auth/approle/login", role_id=(tmp_path / "role-id").read_text(),
                             secret_id=(tmp_path / "secret-id").read_text())
        checkout = keymill.with_token(login["client_token"])
        assert (login["lease_duration"], checkout.decrypt("orders", stored)) == (1200, b"stored long ago")
        checkout.refuses("keys/orders/rotate", 403)
        wait_until(lambda: "key.rotate" in follow("6. Watch the audit log"), "the denial")

        vault.post("keys/orders/rotate")
        late = vault.encrypt("orders", b"late")
        assert "updated" in follow("7. Cut over")
        assert checkout.decrypt("orders", late) == b"late" and checkout.encrypt("orders", b"").startswith("vault:v4:")
        assert follow("The way back") == "hello\n"

        vault.post("keys/invoices", exportable=True, allow_plaintext_backup=True)
        follow("Without kmsctl")
        assert cluster.kmsctl("decrypt", "invoices", stdin=vault.encrypt("invoices", b"due")) == b"due"

    sections = re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (REPO / "docs" / PAGE).read_text(), re.M | re.S)
    assert {heading for heading, text in sections if "```" in text} == set(followed)
