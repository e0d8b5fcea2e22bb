"""Terraform's Vault provider, with its default settings, run by OpenTofu."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import run, unique
from harness.rpc import pb

KEY = "vault_transit_secret_backend_key"


class Project:
    """A folder with one configuration. OpenTofu takes the provider from conda-forge's package, and fetches nothing."""

    def __init__(self, cluster, folder: Path) -> None:
        mirror = Path(shutil.which("tofu")).resolve().parent.parent / "plugins"
        assert mirror.is_dir(), "install conda-forge's terraform-provider-vault into the environment that has tofu"
        (folder / "tofurc").write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
        self.folder, self.principal = folder, unique("terraform")
        token = cluster.new_token(["token.create", "key.create", "key.describe", "key.update", "key.delete"],
                                  principal=self.principal)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TF_CLI_CONFIG_FILE": str(folder / "tofurc"),
                    "VAULT_ADDR": cluster.env["VAULT_ADDR"], "VAULT_TOKEN": token}
        self.describe()
        self.tofu("init")

    def describe(self, **keys: dict) -> None:
        providers = {"vault": {"source": "registry.terraform.io/hashicorp/vault"}}
        resources = {KEY: {label: {"backend": "transit", **settings} for label, settings in keys.items()}}
        (self.folder / "main.tf.json").write_text(json.dumps(
            {"terraform": {"required_providers": providers}, **({"resource": resources} if keys else {})}))

    def tofu(self, verb: str, *args: str, status: int = 0) -> str:
        done = run("tofu", verb, "-no-color", "-input=false", *args, cwd=self.folder, env=self.env, status=status)
        return (done.stdout + done.stderr).decode()

    def apply(self) -> None:
        self.tofu("apply", "-auto-approve")
        self.tofu("plan", "-detailed-exitcode")


@pytest.fixture
def project(cluster, tmp_path):
    return Project(cluster, tmp_path)


def test_keys_are_created_updated_and_destroyed(project, api):
    prefix = unique()
    keys = {"plain": {}, "signing": {"type": "ecdsa-p256"}, "mac": {"type": "hmac", "key_size": 64},
            "derived": {"derived": True, "convergent_encryption": True, "auto_rotate_period": 86400}}
    keys = {label: {"name": f"{prefix}-{label}", **settings} for label, settings in keys.items()}
    project.describe(**keys)
    project.apply()

    def stored(label: str):
        return api.DescribeKey(key=keys[label]["name"]).key

    assert [stored(label).type for label in keys] == ["aes256-gcm96", "ecdsa-p256", "hmac", "aes256-gcm96"]
    assert (stored("mac").size_bytes, stored("derived").rotation_period_seconds) == (64, 86400)
    tokens = api.ListTokens(filter=pb.TokenFilter(principal=project.principal)).tokens
    assert {(token.display_name, token.ends_with_parent) for token in tokens} == {("", False), ("terraform", True)}

    api.RotateKey(key=keys["plain"]["name"])
    keys["plain"]["min_decryption_version"] = 2
    project.describe(**{label: {**settings, "deletion_allowed": True} for label, settings in keys.items()})
    project.apply()
    assert (stored("plain").min_decryption_version, stored("mac").deletion_allowed) == (2, True)

    project.tofu("destroy", "-auto-approve")
    assert not api.ListKeys(prefix=prefix).keys


def test_without_a_child_token_the_version_must_be_given(project, api):
    provider = {"vault": {"skip_child_token": True, "vault_version_override": "1.12.0"}}
    (project.folder / "provider.tf.json").write_text(json.dumps({"provider": provider}))
    name = unique()
    project.describe(key={"name": name, "type": "hmac", "key_size": 48})
    project.apply()
    assert api.DescribeKey(key=name).key.size_bytes == 48


def test_an_exportable_key_must_be_made_elsewhere_and_imported(project, cluster, api):
    refused = unique()
    project.describe(key={"name": refused, "exportable": True})
    assert "fixed at creation" in " ".join(project.tofu("apply", "-auto-approve", status=1).split())
    assert not api.DescribeKey(key=refused).key.exportable

    name = cluster.new_key("aes256-gcm96", "--exportable")
    project.describe(key={"name": name, "exportable": True})
    project.tofu("import", f"{KEY}.key", f"transit/keys/{name}")
    project.tofu("plan", "-detailed-exitcode")
    project.describe(key={"name": name, "exportable": True, "deletion_allowed": True})
    project.apply()
    assert api.DescribeKey(key=name).key.deletion_allowed
