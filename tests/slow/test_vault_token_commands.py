"""The `vault token` commands, which send every field of auth/token/create whether or not it was given."""

import json


def test_create_look_up_and_revoke(cluster, tmp_path):
    def vault(*args: str, **options):
        return cluster.run("vault", "token", *args, HOME=tmp_path, **options)

    parent = json.loads(vault("create", "-format=json", "-orphan", "-period=24h").stdout)
    assert (parent["auth"]["orphan"], parent["auth"]["policies"], parent["warnings"]) == (True, ["admin"], None)
    made = vault("create", "-format=json", "-display-name=job", "-ttl=1h", VAULT_TOKEN=parent["auth"]["client_token"])
    child = json.loads(made.stdout)["auth"]
    shown = json.loads(vault("lookup", "-format=json", "-accessor", child["accessor"]).stdout)["data"]
    assert (shown["display_name"], shown["creation_ttl"], shown["orphan"]) == ("token-job", 3600, False)

    vault("revoke", parent["auth"]["client_token"])
    assert b"invalid token" in vault("lookup", VAULT_TOKEN=child["client_token"], status=2).stderr
