"""kmsctl apply and kmsctl dump."""

import json
import os
import pty
import random
import re
import socket
import subprocess
import textwrap
import time

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import REPO, unique

APP = {"rules": [{"operations": ["encrypt"], "keys": ["*"]}]}
DOCUMENTED = re.findall(r"^```yaml\n(.*?)^```", (REPO / "docs" / "apply.md").read_text(), re.M | re.S)
SIGNER = ec.generate_private_key(ec.SECP256R1())
PUBLIC_PEM = SIGNER.public_key().public_bytes(serialization.Encoding.PEM,
                                              serialization.PublicFormat.SubjectPublicKeyInfo).decode()
ISSUER = {"url": "https://ci.example.org", "static_keys": PUBLIC_PEM}
CI_ROLE = {"policies": ["admin"], "issuer": "ci", "claims": [{"name": "repository", "patterns": ["example/*"]}]}


class Target:
    """Runs kmsctl on a cluster, with these variables."""

    def __init__(self, cluster, folder, **env):
        self.cluster, self.path, self.env = cluster, folder / "state.yaml", env

    def kmsctl(self, *args, **options):
        return self.cluster.kmsctl(*args, **{**self.env, **options}).decode()

    def run(self, content, *options, status=0):
        text = textwrap.dedent(content) if isinstance(content, str) else json.dumps({"version": 1, **content})
        self.path.write_text(text)
        return self.cluster.run("kmsctl", "apply", "--in", self.path, *options, status=status, **self.env)

    def apply(self, content, *options):
        """What changed, as "ACTION KIND NAME"."""
        changes = json.loads(self.run(content, "--json", *options).stdout)["changes"]
        return [f"{change['action']} {change['kind']} {change['name']}" for change in changes]

    def refuse(self, content, *options, status=1):
        """The run must fail and change nothing. Returns its messages, with "FILE" for the path."""
        before = self.kmsctl("dump")
        errors = self.run(content, *options, status=status).stderr.decode()
        assert self.kmsctl("dump") == before
        return errors.replace(str(self.path), "FILE")

    def dump(self):
        return yaml.safe_load(self.kmsctl("dump"))

    def items(self):
        [items] = self.dump()["namespaces"].values()
        return items

    def audit(self):
        return json.loads(self.kmsctl("audit", "list", "--json"))["records"]

    def as_token(self, *options):
        token = self.kmsctl("token", "create", *options).strip()
        return Target(self.cluster, self.path.parent, KEYMILL_TOKEN=token)


@pytest.fixture
def space(cluster, tmp_path):
    """A new namespace of the shared cluster."""
    name = unique("space")
    cluster.kmsctl("namespace", "create", name)
    target = Target(cluster, tmp_path, KEYMILL_NAMESPACE=name)
    target.name = name
    return target


def test_the_documented_file_is_shown_then_applied_then_left_alone(space):
    shown = space.run(DOCUMENTED[0], "--dry-run")
    assert f"create key {space.name}/orders\n  + type: aes256-gcm96\n" in shown.stdout.decode()
    assert shown.stderr == b"Would make 4 changes.\n"
    assert space.items() == {} and space.audit() == []

    assert space.run(DOCUMENTED[0]).stdout == shown.stdout
    token = space.as_token("--policy", "checkout")
    assert token.kmsctl("decrypt", "orders", stdin=token.kmsctl("encrypt", "orders", stdin="paid")) == "paid"
    key = json.loads(space.kmsctl("key", "describe", "orders", "--json"))["key"]
    assert (key["rotation_period_seconds"], key["labels"]) == (90 * 86400, {"team": "payments"})

    records = space.audit()
    for text in (DOCUMENTED[0], space.kmsctl("dump"), space.kmsctl("dump", "--json")):
        again = space.run(text, "--prune")
        assert (again.stdout, again.stderr) == (b"", b"Nothing to change.\n")
    assert space.audit() == records
    assert json.loads(space.kmsctl("dump", "--json")) == space.dump()


def test_a_keys_settings_follow_the_file_and_an_operators_measures_stay(space):
    space.apply({"keys": {"k": {"type": "ed25519", "rotation_period": "90d", "labels": {"a": "1", "b": "2"}}}})
    space.kmsctl("key", "rotate", "k")
    space.kmsctl("key", "update", "k", "--min-decryption-version", 2)
    space.kmsctl("key", "disable", "k")

    wanted = {"type": "ed25519", "deletion_allowed": True, "published": True, "labels": {"b": "3", "c": ""}}
    assert space.run({"keys": {"k": wanted}}).stdout.decode() == textwrap.dedent(f"""\
        update key {space.name}/k
          + deletion_allowed: true
          + published: true
          - rotation_period: 90d
          - labels:
          -   a: "1"
          -   b: "2"
          + labels:
          +   b: "3"
          +   c: ""
        """)
    assert space.items() == {"keys": {"k": wanted}}
    key = json.loads(space.kmsctl("key", "describe", "k", "--json"))["key"]
    assert (key["state"], key["min_decryption_version"], key["latest_version"]) == ("disabled", 2, 2)


def test_a_default_equals_its_value(space):
    space.apply({"keys": {"a": {"type": "hmac"}, "b": {"type": "hmac", "size_bytes": 32}}})
    assert space.apply({"keys": {"a": {"type": "hmac", "size_bytes": 32, "backend": "software"},
                                 "b": {"type": "hmac", "derived": False, "rotation_period": 0}}}) == []


@pytest.mark.parametrize("field, value", [("type", "ed25519"), ("exportable", True), ("derived", True),
                                          ("backend", "pkcs11"), ("plaintext_backup_allowed", True)])
def test_what_is_fixed_at_creation_is_an_error(space, field, value):
    space.apply({"keys": {"k": None}})
    errors = space.refuse({"keys": {"a": None, "k": {field: value}}, "policies": {"app": APP}})
    assert f"FILE:1: key {space.name}/k: it was created with '{field}: " in errors


def test_a_deleted_key_is_not_made_again(space):
    content = {"keys": {"k": {"deletion_allowed": True}}}
    space.apply(content)
    space.kmsctl("key", "delete", "k", "--yes")
    assert "kmsctl key undelete" in space.refuse(content)
    space.kmsctl("key", "undelete", "k")
    assert space.apply(content) == []


def test_no_key_is_generated_in_the_place_of_an_imported_one(space):
    content = {"keys": {"k": {"type": "aes256-gcm96", "imported": True, "labels": {"a": "b"}}},
               "policies": {"app": APP}}
    done = space.run(content, status=1)
    assert f"import key {space.name}/k" in done.stdout.decode() and b"1 key must be imported" in done.stderr
    assert space.items() == {"policies": {"app": APP}}

    space.kmsctl("key", "import", "k", "--type", "aes256-gcm96", "--in", "-", stdin="ab" * 32)
    assert space.apply(content) == ["update key k"]
    assert space.items() == content
    assert "without allowing rotation" in space.refuse({"keys": {"k": {"rotation_period": "90d"}}})


def test_every_problem_is_listed_with_its_line_before_anything_changes(space):
    errors = space.refuse("""\
        version: 1
        keys:
          fine:
          odd: {type: aes512}
          shy: {published: true}
          tagged: {labels: {"a b": c}}
        policies:
          typo:
            rules: [{operations: [encrpyt], keys: ["*"]}]
        """)
    assert re.findall(r"^FILE:(\d+): (\w+ \w+):", errors, re.M) == [
        ("4", "key odd"), ("5", "key shy"), ("6", "key tagged"), ("8", "policy typo")]
    assert "'encrpyt' matches no grant" in errors and "found 4 problems; nothing was changed" in errors

    assert "FILE:3: unknown field 'typ'" in space.refuse("version: 1\nkeys:\n  k: {typ: hmac}\n")
    role = "version: 1\nkeys: {k: {}}\nroles:\n  r: {policies: [gone], certificate_names: [a]}\n"
    assert f"FILE:4: role {space.name}/r: neither the file nor the cluster has its policy 'gone'" in space.refuse(role)
    twice = {"keys": {}, "namespaces": {space.name: {}}}
    assert "stands for this namespace too" in space.refuse(twice)
    assert "no namespace named 'mistyped'" in space.refuse({"keys": {"k": {}}}, "--namespace", "mistyped")


def test_the_coordinators_refusal_has_the_items_line_and_the_next_run_goes_on(space):
    text = "version: 1\nkeys:\n  a: {}\n  b: {rotation_period: %s}\n  c: {}\n"
    done = space.run(text % "1s", "--json", status=1)
    assert f"{space.path}:4: key {space.name}/b: the rotation period must be" in done.stderr.decode()
    assert b"stopped after 1 of 3 changes" in done.stderr
    changes = json.loads(done.stdout)["changes"]
    assert [(each["line"], each["done"]) for each in changes] == [(3, True), (4, False), (5, False)]
    assert space.apply(text % "1d") == ["create key b", "create key c"]


def test_pruning_asks_first_and_spares_keys(space):
    role = {"policies": ["app"], "certificate_names": ["a"]}
    space.apply({"keys": {"k": {}}, "policies": {"app": APP, "old": APP}, "roles": {"r": role}})
    assert "--prune would remove its policy 'app'" in space.refuse({"roles": {"r": role}}, "--prune", "--yes")

    smaller = {"policies": {"app": APP}}
    assert space.apply(smaller) == []
    assert space.apply(smaller, "--prune", "--dry-run") == ["remove policy old", "remove role r"]
    assert "add --yes" in space.refuse(smaller, "--prune", status=2)
    for answer, status, policies in ((b"n\n", 1, ["app", "old"]), (b"y\n", 0, ["app"])):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        done = subprocess.run(["kmsctl", "apply", "--in", space.path, "--prune"], stdin=theirs, capture_output=True,
                              env={**space.cluster.env, **space.env})
        os.close(ours)
        os.close(theirs)
        assert done.returncode == status and f"Not in the file: role {space.name}/r" in done.stderr.decode()
        assert list(space.items()["policies"]) == policies
    assert space.items() == {"keys": {"k": {"type": "aes256-gcm96"}}, **smaller}


def test_pruning_does_not_lock_the_caller_out(space):
    policies = {"ci": {"rules": [{"operations": ["*"], "keys": ["*"]}]}, "old": APP}
    roles = {"job": {"policies": ["ci"], "approle": True}}
    space.apply({"policies": policies, "roles": roles})
    secret = json.loads(space.kmsctl("role", "secret", "job", "--json"))
    job = Target(space.cluster, space.path.parent, **space.env, KEYMILL_TOKEN="", KEYMILL_ROLE_ID=secret["role_id"],
                 KEYMILL_SECRET_ID=secret["secret_id"])
    errors = job.refuse({"policies": {}}, "--prune", "--yes")
    assert re.findall(r"^FILE: (\w+) \S+/(\w+), .* this command's own token", errors, re.M) == [
        ("policy", "ci"), ("role", "job")]
    assert job.apply({"policies": {"ci": policies["ci"]}, "roles": roles}, "--prune", "--yes") == ["remove policy old"]


def test_no_denial_lapses_between_two_calls(space):
    """Replays the audit log of random changes, for every set of policies that a token could hold."""
    seed = int(os.environ.get("KEYMILL_TEST_SEED", random.randrange(2**32)))
    print("seed", seed)
    draw = random.Random(seed)
    names, operations = "abc", ["encrypt", "decrypt", "sign"]

    def allowed(policies, held):
        def named(field):
            return {rule["operations"][0] for name in held for rule in policies.get(name, {}).get(field, [])}
        return named("rules") - named("deny")

    def rules(chosen):
        return [{"operations": [operation], "keys": ["k"]} for operation in chosen]

    policies, seen = {}, 0
    for _ in range(40):
        before = dict(policies)
        after = {name: {field: rules(draw.sample(operations, draw.randrange(3))) for field in ("rules", "deny")}
                 for name in names if draw.random() < 0.8}
        space.apply({"policies": after}, "--prune", "--yes")
        records = space.audit()
        for record in records[seen:]:
            policies.pop(record["subject"], None)
            if record["operation"] == "policy.write":
                policies[record["subject"]] = {"rules": rules(re.findall(r"(?:^|; )(\w+) on", record["detail"])),
                                               "deny": rules(re.findall(r"deny (\w+) on", record["detail"]))}
            for held in ("a", "b", "c", "ab", "ac", "bc", "abc"):
                assert allowed(policies, held) <= allowed(before, held) | allowed(after, held)
        assert policies == after
        seen = len(records)


def test_an_admin_of_one_namespace_applies_and_dumps_it(space):
    admin = space.as_token("--policy", "admin")
    assert len(admin.apply(DOCUMENTED[0])) == 4
    assert admin.kmsctl("dump") == space.kmsctl("dump")
    assert admin.apply({"namespaces": {space.name: {"keys": {"more": {}}}}}, "--prune", "--yes") == [
        "create key more", "remove policy checkout", "remove role checkout"]
    errors = admin.refuse({"keys": {"k": {}}, "namespaces": {"zoo": {}}})
    assert "namespace zoo: permission denied: the token acts only in" in errors
    assert [record for record in space.audit() if record["outcome"] != "ok"] == []


def test_a_token_needs_grants_only_for_what_its_file_has(space):
    space.apply({"policies": {"maker": {"rules": [{"operations": ["key.list", "key.create"], "keys": ["*"]}]}}})
    maker = space.as_token("--policy", "maker")
    assert maker.apply({"keys": {"k": {}}}) == ["create key k"]
    assert b"cannot read the policies: permission denied" in maker.run({"policies": {"p": APP}}, status=1).stderr


def test_any_text_survives_a_dump_and_cannot_command_the_terminal(space):
    values = ["no", "1e3", "~", "", " a ", "a: b #c", "*", "two\nlines\n", "\x1b[2J\u202e\x85", "\U0001f600 \"é\" \\"]
    labels = {f"{number:03}": value for number, value in enumerate(values)}
    shown = space.run({"keys": {"null": {"labels": labels}}}).stdout.decode()
    assert json.loads(space.kmsctl("key", "describe", "null", "--json"))["key"]["labels"] == labels
    assert space.items()["keys"]["null"]["labels"] == labels
    assert not set("\x1b\u202e\x85") & set(shown + space.kmsctl("dump"))
    assert space.apply(space.kmsctl("dump")) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_the_same_file(space, encoding):
    space.apply(DOCUMENTED[0])
    for text in (DOCUMENTED[0], json.dumps(space.dump(), indent="\t")):
        saved = text.rstrip().replace("\n", "\r\n").encode(encoding)
        assert json.loads(space.kmsctl("apply", "--in", "-", "--prune", "--json", stdin=saved))["changes"] == []


def test_an_approle_keeps_its_id_and_its_secrets(space):
    role = {"policies": ["admin"], "approle": True, "max_ttl": "10m"}
    space.apply({"roles": {"r": role}})
    secret = json.loads(space.kmsctl("role", "secret", "r", "--json"))
    assert space.apply({"roles": {"r": role}}) == []
    assert space.apply({"roles": {"r": {**role, "rate_limit": 50}}}) == ["update role r"]

    login = space.cluster.grpc("", space.name).Login(role_id=secret["role_id"], secret_id=secret["secret_id"])
    assert (login.token.ttl_seconds, login.token.rate_limit) == (600, 50)
    assert space.items()["roles"]["r"]["role_id"] == secret["role_id"]
    assert secret["secret_id"] not in space.kmsctl("dump")


def test_roles_and_issuers_are_checked_first_and_a_private_key_is_not_shown(space):
    private = SIGNER.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                   serialization.NoEncryption()).decode()
    done = space.run({"issuers": {"a": {**ISSUER, "static_keys": PUBLIC_PEM + private},
                                  "b": {**ISSUER, "static_keys": '{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}'},
                                  "c": {"url": "http://sso.example.org"}},
                      "roles": {"open": {**CI_ROLE, "claims": []}, "slow": {**CI_ROLE, "ttl": "31d"}}},
                     "--dry-run", status=1)
    errors = done.stderr.decode()
    assert re.findall(r":1: (\w+ \w+):", errors) == ["issuer a", "issuer b", "issuer c", "role open", "role slow"]
    assert done.stdout == b"" and private.splitlines()[1] not in errors and "c2VjcmV0" not in errors


def test_a_role_that_outlived_its_policy_does_not_spoil_a_dump(space):
    space.apply({"policies": {"app": APP}, "roles": {"r": {"policies": ["app"], "approle": True}}})
    space.kmsctl("policy", "delete", "app", "--yes")
    assert space.apply(space.kmsctl("dump"), "--prune") == []


def test_a_public_key_alone_is_dumped_as_imported(space):
    space.kmsctl("key", "import", "theirs", "--public", "--in", "-", stdin=PUBLIC_PEM)
    assert space.items() == {"keys": {"theirs": {"type": "ecdsa-p256", "imported": True}}}
    assert space.apply(space.kmsctl("dump")) == []


def test_a_whole_cluster_is_copied_by_its_dump(make_cluster, tmp_path):
    first, second = (Target(make_cluster("--softhsm"), tmp_path) for _ in range(2))
    assert first.kmsctl("dump") == "version: 1\nissuers: {}\nnamespaces:\n  default: {}\n"
    assert first.apply(DOCUMENTED[1], "--dry-run") == [
        "create issuer github", "create namespace releases", "create key artifacts", "create policy signer",
        "create role ci"]

    keys = {"card": {"type": "ecdsa-p256", "backend": "pkcs11"},
            "jwt": {"type": "ed25519", "published": True, "rotation_period": "30d"},
            "mac": {"type": "hmac", "size_bytes": 64, "exportable": True, "plaintext_backup_allowed": True},
            "same": {"type": "aes128-gcm96", "derived": True, "convergent": True, "deletion_allowed": True}}
    roles = {"app": {"policies": ["app"], "approle": True, "audience": "keymill", "ttl": "1h", "role_id": "chosen"},
             "ci": {**CI_ROLE, "audience": "kms", "ttl": "5m", "max_ttl": "1d12h", "rate_limit": 9, "scopes": ["email"],
                    "principal_claim": "email", "certificate_names": ["spiffe://example.org/*"],
                    "service_accounts": ["shop/*"]}}
    policies = {"app": {**APP, "deny": [{"operations": ["key.export"]}]}}
    content = {"issuers": {"ci": ISSUER},
               "namespaces": {"default": {"keys": keys}, "empty": {}, "shop": {"policies": policies, "roles": roles}}}
    first.apply(content)
    assert first.apply(content, "--prune") == []
    keys["card"]["group"] = json.loads(first.kmsctl("key", "describe", "card", "--json"))["key"]["group"]
    assert first.dump() == {"version": 1, **content}

    text = first.kmsctl("dump")
    records = first.cluster.psql("SELECT count(*) FROM audit_records WHERE operation <> 'worker.join'")
    assert first.apply(text, "--prune") == []
    assert first.cluster.psql("SELECT count(*) FROM audit_records WHERE operation <> 'worker.join'") == records
    second.apply(text)
    assert second.kmsctl("dump") == text

    # A dump of the default namespace alone says nothing about the others.
    assert first.apply(first.kmsctl("dump", "--namespace", "default"), "--prune", "--dry-run") == []


@pytest.fixture
def whole(make_cluster, tmp_path):
    """A cluster of the test's own."""
    return Target(make_cluster(), tmp_path)


def test_pruning_reaches_only_as_far_as_the_file(whole):
    guarded = {"keys": {"k": {"deletion_allowed": True}}, "policies": {"app": APP}}
    whole.apply({"issuers": {"ci": ISSUER, "old": ISSUER}, "policies": {"app": APP},
                 "namespaces": {"keyless": {"policies": {"app": APP}, "roles": {"r": {**CI_ROLE, "issuer": "old"}}},
                                "keyed": {**guarded, "roles": {"r": CI_ROLE}}, "deleted": guarded}})
    whole.kmsctl("key", "delete", "k", "--yes", "--namespace", "deleted")

    def pruned(content):
        return whole.apply(content, "--prune", "--dry-run")

    assert pruned({}) == []
    assert pruned({"keys": {}}) == ["remove policy app"]
    assert pruned({"namespaces": {"keyless": {}}}) == ["remove policy app", "remove role r"]
    errors = whole.refuse({"issuers": {"ci": ISSUER}}, "--prune", "--yes")
    assert "role keyless/r, which the file leaves out: --prune would remove its issuer 'old'" in errors

    done = whole.run({"issuers": {"ci": ISSUER}, "namespaces": {"default": {}}}, "--prune", "--yes", "--json")
    assert json.loads(done.stdout)["kept_namespaces"] == ["deleted", "keyed"]
    assert [change["done"] for change in json.loads(done.stdout)["changes"]] == [True] * 5
    left = whole.dump()
    assert list(left["issuers"]) == ["ci"]
    assert {name: list(items) for name, items in left["namespaces"].items()} == {
        "default": [], "deleted": ["policies"], "keyed": ["keys", "policies", "roles"]}


def test_a_namespace_whose_keys_the_caller_cannot_see_keeps_its_access(whole):
    content = {"policies": {"blind": {"deny": [{"operations": ["*"], "keys": ["secret"]}]}}, "namespaces": {}}
    whole.apply({**content, "namespaces": {"team": {"keys": {"secret": {}}, "policies": {"app": APP},
                                                    "roles": {"r": {"policies": ["app"], "approle": True}}}}})
    blind = whole.as_token("--policy", "admin", "--policy", "blind")
    assert "the namespace still has keys" in blind.refuse(content, "--prune", "--yes")


def test_a_job_that_logs_in_applies_to_every_namespace(whole, tmp_path):
    whole.apply({"issuers": {"ci": ISSUER}, "roles": {"job": CI_ROLE}})
    claims = {"iss": ISSUER["url"], "sub": "job", "aud": "keymill", "repository": "example/kms",
              "exp": int(time.time()) + 600}
    (tmp_path / "jwt").write_text(jwt.encode(claims, SIGNER, "ES256"))
    job = Target(whole.cluster, tmp_path, KEYMILL_TOKEN="", KEYMILL_ROLE="job", KEYMILL_JWT_FILE=tmp_path / "jwt")
    assert len(job.apply({"namespaces": {name: {"keys": {"k": {}}} for name in "ab"}})) == 4
    assert [record["operation"] for record in whole.audit()].count("login") == 1

    admin = Target(whole.cluster, tmp_path, KEYMILL_NAMESPACE="a").as_token("--policy", "admin")
    assert admin.apply({"issuers": {"ci": ISSUER}, "roles": {"r": CI_ROLE}}) == ["create role r"]
    assert "only an admin of the default namespace" in admin.refuse({"issuers": {"mine": ISSUER}, "keys": {"n": {}}})

    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = whole.run({"issuers": {"down": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}"}}})
    assert b"The issuer 'down' was stored, but did not answer" in done.stderr
