"""kmsctl apply and kmsctl dump."""

import json
import os
import pty
import random
import re
import subprocess
import textwrap

import pytest
import yaml

from harness import REPO, unique

APP = {"rules": [{"operations": ["encrypt"], "keys": ["*"]}]}
DOCUMENTED = re.findall(r"^```yaml\n(.*?)^```", (REPO / "docs" / "apply.md").read_text(), re.M | re.S)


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
