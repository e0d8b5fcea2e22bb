"""Vault's policies in Keymill allow no more than they did in a real Vault. KEYMILL_TEST_SEED sets the random ones."""

import json
import os
import random
import urllib.parse

import pytest

from harness import BIN
from harness.migration import Migration, hcl
from harness.rpc import refused
from harness.vault import dev_vault

SEED = int(os.environ.get("KEYMILL_TEST_SEED", "1"))
KEYS, LATER_KEYS = ["a", "ab", "ab-1", "b"], ["ab-2", "c"]
EVERYTHING = "create read update delete list"
PLACES = ["encrypt/{}", "decrypt/{}", "rewrap/{}", "sign/{}", "verify/{}", "hmac/{}", "keys/{}", "keys/{}/rotate",
          "keys/{}/config", "keys/{}/trim", "keys/{}/csr", "keys/{}/set-certificate", "export/+/{}"]


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with dev_vault(tmp_path_factory.mktemp("vault")) as client:
        yield client


@pytest.fixture
def move(cluster, vault, tmp_path):
    """Vault has a new Transit mount, a new AppRole mount, and only its own policies."""
    for name in set(vault.data("LIST", "/sys/policies/acl")["keys"]) - {"root"}:
        vault.call("DELETE", f"/sys/policies/acl/{urllib.parse.quote(name)}")
    vault.post("/sys/policies/acl/default", policy=hcl({"auth/token/lookup-self": "read"}))
    for path in ("mounts/transit", "mounts/eu/transit", "auth/approle"):
        vault.data("DELETE", f"/sys/{path}")
    vault.post("/sys/mounts/transit", type="transit")
    vault.post("/sys/auth/approle", type="approle")
    return Migration(cluster, vault, tmp_path)


def plain_policy(draw):
    """Rules that allow all on their paths, and refusals of single keys."""
    paths = [draw.choice(PLACES + ["datakey/+/{}", "+/{}"]).format(draw.choice(KEYS + ["a*", "ab-*", "*", "+"]))
             for _ in range(draw.randint(1, 4))] + draw.sample(["keys", "random", "hash"], 1)
    rules = {f"transit/{path}": EVERYTHING for path in paths if path not in ("+/*", "+/+", "+/a*")}
    for _ in range(draw.randint(0, 2)):
        rules["transit/" + draw.choice(PLACES[:-1]).format(draw.choice(KEYS))] = "deny"
    return hcl(rules)


def wild_path(draw, places):
    segments = f"transit/{draw.choice(places)}".format(draw.choice(KEYS + LATER_KEYS)).split("/")
    path = "/".join("+" if draw.random() < 0.2 else segment for segment in segments)
    if draw.random() < 0.5:
        end = draw.choice([0, 8, len(path), len(path) - 1, len(path) - 2, path.rfind("/") + 1])
        path = path[:end].rstrip("+") + "*"
    return draw.choice(["", "", "", "/"]) + path


def wild_policy(draw, places):
    rules = []
    for _ in range(draw.randint(1, 5)):
        body = draw.choice([{"capabilities": EVERYTHING.split()}] * 4 + [
            {"capabilities": draw.sample(EVERYTHING.split() + ["sudo"], draw.randint(0, 3))}] * 3 + [
            {"capabilities": ["update", "deny"]}, {"policy": draw.choice(["read", "write", "sudo", "deny"])}])
        if draw.random() < 0.1:
            body = {**body, **draw.choice([{"required_parameters": ["context"]}, {"min_wrapping_ttl": "1m"},
                                           {"denied_parameters": {"type": []}}, {"allowed_parameters": {"x": []}}])}
        rules.append((wild_path(draw, places), body))
    if draw.random() < 0.3:
        return json.dumps({"path": dict(rules)})
    lines = [f'path "{path}" {{\n' + "".join(f"  {name} = {json.dumps(value)}\n" for name, value in body.items()) + "}"
             for path, body in rules]
    return "\n".join(lines).replace('":', '" =')


def compare(move, draw, policies, or_equivalents):
    """Yields what a token may do in Vault, with the same policies in Keymill, and from a role that has them."""
    print(f"KEYMILL_TEST_SEED={SEED}", *(f"# {name}\n{text}" for name, text in policies.items()), sep="\n")
    prefix, keys = draw.choice(["", "eu-"]), KEYS + LATER_KEYS
    sets = [draw.sample(sorted(policies), size) for size in (1, 2, 2, 3)]
    move.add_keys(*KEYS)
    for name, text in policies.items():
        move.add_policy(name, text)
    for number, names in enumerate(sets):
        move.vault.post(f"/auth/approle/role/r{number}", token_policies=names)
    notes = move.run("--prefix", prefix)
    assert "not understood" not in "".join(notes.values())
    move.add_keys(*LATER_KEYS)

    for number, names in enumerate(sets):
        print("token:", names)
        same = sorted(move.policies() & {prefix + name for name in names})
        role = move.roles().get(f"{prefix}r{number}")
        of_role = sorted(role.policies) if role else []
        by_name = move.allowed_in_keymill(same, keys, prefix)
        yield (move.allowed_in_vault(names, keys, or_equivalents), by_name,
               by_name if of_role == same else move.allowed_in_keymill(of_role, keys, prefix))


@pytest.mark.parametrize("number", range(int(os.environ.get("KEYMILL_TEST_ROUNDS", "5"))))
def test_random_policies_never_allow_more(move, number):
    draw = random.Random(f"wild {SEED} {number}")
    places = draw.sample(PLACES + ["datakey/plaintext/{}", "datakey/wrapped/{}", "sign/{}/sha2-256", "keys", "keys/",
                                   "export/hmac-key/{}", "keys/{}/import", "restore/{}", "random", "hash/none"], 4)
    policies = {f"p{n}": wild_policy(draw, places) for n in range(4)}
    for in_vault, by_name, by_role in compare(move, draw, policies, or_equivalents=True):
        assert by_name - in_vault == by_role - in_vault == set()


@pytest.mark.parametrize("number", range(2))
def test_plain_policies_allow_the_same(move, number):
    draw = random.Random(f"plain {SEED} {number}")
    policies = {f"p{n}": plain_policy(draw) for n in range(4)}
    for in_vault, by_name, by_role in compare(move, draw, policies, or_equivalents=False):
        assert in_vault and by_name == by_role == in_vault


def test_the_most_specific_rule_wins_across_policies_and_a_role_loses_nothing(move):
    move.add_keys("a", "b")
    move.add_policy("all", {"transit/*": EVERYTHING})
    move.add_policy("reader", {"transit/keys/*": "read"})
    move.add_policy("rotator", {"transit/keys/a/rotate": "update"})
    move.vault.post("/auth/approle/role/ops", token_policies=["reader", "rotator"])
    move.run()

    both = move.allowed_in_keymill(["all", "reader"], ["a"])
    assert {"encrypt a", "key.describe a"} <= both and not {"key.rotate a", "key.delete a"} & both
    assert move.roles()["ops"].policies == ["role-ops"]
    assert (move.allowed_in_keymill(["role-ops"], ["a", "b"])
            == move.allowed_in_vault(["reader", "rotator"], ["a", "b"])
            == {"key.describe a", "key.describe b", "key.rotate a"})


def test_what_cannot_be_expressed_is_listed_and_not_granted(move):
    cases = {
        "upsert": ({"transit/encrypt/a": "create update"}, {"encrypt a"}, "'key.create' is not given"),
        "one-hash": ({"transit/sign/a/sha2-256": "update"}, set(), "every hash"),
        "any-hash": ({"transit/sign/a/*": "update", "transit/sign/+/sha1": "deny"}, {"sign a"}, ""),
        "no-sha3": ({"transit/sign/a": "update", "transit/sign/+/sha3-256": "deny"}, set(), "refuses some requests"),
        "export": ({"transit/export/encryption-key/a": "read"}, set(), "'key.export' is not given"),
        "import": ({"transit/keys/a/import": "update"}, set(), "'key.import' is not given"),
        "star": ({"transit/keys/*/rotate": "update"}, set(), "covers nothing"),
        "template": ({"transit/encrypt/{{identity.entity.name}}": "update"}, set(), "is a template"),
        "template-denies": ({"transit/decrypt/*": "update", "transit/decrypt/a{{identity.entity.name}}": "deny"},
                            {"decrypt b"}, "some callers"),
        "exception": ({"transit/rewrap/*": "update", "transit/rewrap/a*": "deny", "transit/rewrap/a": "update"},
                      {"rewrap b"}, "no exceptions"),
        "context": ('path "transit/hmac/a" {\r\n policy = "write"\r\n required_parameters = ["context"]\r\n}', set(),
                    "has required_parameters"),
        "approval": ('path "transit/hmac/b" { capabilities = ["update"]\n control_group = { factor "f" { identity { '
                     'group_names = ["g"]\n approvals = 1 } } } }', set(), "has control_group"),
        "heredoc": ('path "transit/verify/a" {\n comment = <<END\nx\nEND\n policy = "deny"\n}', set(), "line 2"),
    }
    move.add_keys("a", "b")
    for name, (rules, _, _) in cases.items():
        move.add_policy(name, rules)
    move.vault.post("/auth/approle/role/unsure", token_policies=["upsert", "heredoc"])
    notes = move.run()

    for name, (_, allowed, words) in cases.items():
        assert move.allowed_in_keymill(list({name} & move.policies()), ["a", "b"]) == allowed, name
        assert words in notes.get(f"policy {name}", "") and words in move.file.read_text(), name
    assert "was not understood" in notes["role approle/unsure"] and not move.roles()


def test_no_policy_publishes_a_key_and_wider_grants_are_listed(move):
    move.vault.post("keys/signer", type="ed25519", exportable=True, allow_plaintext_backup=True)
    move.add_policy("all", {"transit/*": EVERYTHING})
    move.add_policy("reader", {"transit/keys/*": "read"})
    notes = move.run()

    client = move.cluster.grpc(move.admin.CreateToken(policies=["all"]).secret)
    client.UpdateKey(key="signer", deletion_allowed=True)
    with refused("PERMISSION_DENIED", "publishing"):
        client.UpdateKey(key="signer", published=True)
    assert "wider than in Vault: key.update" in notes["policy all"] and "HSM" in notes["policy all"]
    assert "wider" not in "".join(text for subject, text in notes.items() if subject != "policy all")


def test_policies_that_are_not_read_are_listed(move):
    move.add_keys("a")
    move.add_policy("most", {"*": "read list update", "sys/policies/egp*": "deny"})
    move.vault = move.vault.with_token(move.vault.post("/auth/token/create", policies=["most"])["client_token"])
    notes = move.run("--vault-namespace", "team")
    assert "Sentinel" in notes["sys/policies/egp"] and "sys/policies/rgp" not in notes
    assert "above it" in notes["namespace team"]


# Each is meant to refuse encrypt/a. Whether Vault reads it so is for Vault to say.
UNUSUAL_REFUSALS = [
    'path "transit/encrypt/a" "comment" { capabilities = ["deny"] }',
    'path "transit/encrypt/a" "subscribe_event_types" { capabilities = ["deny"] }',
    'path "transit/encrypt/a" "other" { capabilities = ["deny"] }',
    'path "transit/encrypt/a" { policy = "write" }\npath "transit/encrypt/a" { policy = "deny" }',
    'path "transit/encrypt/a" { policy = "deny"\n capabilities = ["update"] }',
    'path "/transit/encrypt/a" { "capabilities" = ["deny",], }',
    'path "transit/encrypt/\\x61" { capabilities = ["deny"] }',
    'path "transit/encrypt/\\u0061" { capabilities = ["deny"] }',
    '/*/ # */ "path" "transit/encrypt/a" { comment = "\\\\" /* " */ policy = "deny" } // x\r',
    '{"path": {"transit/encrypt/a": {"comment": {"capabilities": ["deny"]}}}}',
    '{"path": [{"transit/encrypt/\\u0061": {"capabilities": ["deny"]}}]}',
    '{"path": {"transit/encrypt/a": {"capabilities": ["update"], "capabilities": ["deny"]}}}',
    '{"path": {"transit/encrypt/a": {"policy": "write"}, "transit/encrypt/a": {"policy": "deny"}}}',
    '{"path": {"transit/encrypt/b": {"policy": "write"}}, "path": {"transit/encrypt/a": {"policy": "deny"}}}',
]
# Each may look as if it allowed decrypt/a.
UNUSUAL_GRANTS = [
    'path "//transit/decrypt/a" { policy = "write" }',
    'path "transit/decrypt/a/" { policy = "write" }',
    'path "Transit/Decrypt/A" { policy = "write" }',
    'path "transit/decrypt/a " { policy = "write" }',
    'path "transit/decrypt/a**" { policy = "write" }',
    '# x\rpath "transit/decrypt/a" { policy = "write" }',
    '/*/ path "transit/decrypt/a" { policy = "write" } # */',
    'path "x" { comment = <<E\n}\npath "transit/decrypt/a" { policy = "write"\nE\n}',
    'path "x" "transit/decrypt/a" { policy = "write" }',
    'name = "x"\npath "transit/decrypt/a" { comment = "policy = \\"write\\"" }',
    '{"path": {"x": {"transit/decrypt/a": {"policy": "write"}}}}',
    '{"path": {"transit/decrypt/a\\u0000": {"policy": "write"}}}',
    '{"path": {"x": {"policy": "read"}}} {"path": {"transit/decrypt/a": {"policy": "write"}}}',
]


def test_unusual_hcl_and_json_give_a_role_no_more(move):
    move.add_keys("a")
    move.add_policy("base", {"transit/encrypt/a": "update", "transit/hmac/a": "update"})
    texts = {f"p{number}": text for number, text in enumerate(UNUSUAL_REFUSALS + UNUSUAL_GRANTS)}
    for name, text in texts.items():
        move.add_policy(name, text)
        move.vault.post(f"/auth/approle/role/{name}", token_policies=["base", name])
    move.run()

    roles = move.roles()
    assert len(roles) > len(texts) / 2
    for name, role in roles.items():
        in_vault = move.allowed_in_vault(["base", name], ["a"])
        assert move.allowed_in_keymill(role.policies, ["a"]) <= in_vault, texts[name]


def test_policies_with_special_names(move):
    move.add_keys("a", "b")
    move.add_policy("admin", {"transit/encrypt/a": "update"})
    move.add_policy("default", {"transit/encrypt/b": "update"})
    move.add_policy("team/x%20y%3Fz", {"transit/decrypt/b": "update"})
    move.vault.post("/auth/approle/role/app", token_policies=["Admin", "missing"])
    move.vault.post("/auth/approle/role/bare", token_policies=["admin"], token_no_default_policy=True)
    move.vault.post("/auth/approle/role/boss", token_policies=["root"])
    notes = move.run()

    assert move.policies() == {"vault-admin", "vault-default", "team_x_y_z"}
    roles = {name: list(role.policies) for name, role in move.roles().items()}
    assert roles == {"app": ["vault-admin", "vault-default"], "bare": ["vault-admin"]}
    assert move.allowed_in_keymill(roles["app"], ["a", "b"]) == {"encrypt a", "encrypt b"}
    assert "'root'" in notes["role approle/boss"]


def encrypts(move, policy, keys):
    return {item.split()[1] for item in move.allowed_in_keymill([policy], keys) if item.startswith("encrypt")}


@pytest.mark.parametrize("first_prefix", ["", "us-"])
def test_two_mounts_keep_their_keys_policies_and_roles_apart(move, first_prefix):
    move.vault.post("/sys/mounts/eu/transit", type="transit")
    move.add_keys("orders")
    move.add_keys("orders", mount="eu/transit")
    move.add_policy("app", {"transit/encrypt/*": "update", "eu/+/encrypt/*": "update"})
    move.vault.post("/auth/approle/role/app", token_policies=["app"])
    notes = move.run("--prefix", first_prefix)
    move.run("--mount", "eu/transit", "--prefix", "eu-")

    names = ["orders", "us-orders", "us-later", "eu-orders", "eu-later"]
    assert encrypts(move, "eu-app", names) == {"eu-orders", "eu-later"}
    assert encrypts(move, f"{first_prefix}app", names) == ({"us-orders", "us-later"} if first_prefix else {"orders"})
    roles, role_id = move.roles(), move.vault.get("/auth/approle/role/app/role-id")["role_id"]
    assert {name: list(role.policies) for name, role in roles.items()} == {
        name: [name] for name in (f"{first_prefix}app", "eu-app")}
    assert {role.role_id for role in roles.values()} == {role_id} and "also reaches" in notes["role approle/app"]
    made = move.vault.post("/eu/transit/encrypt/orders", plaintext="aGk=")["ciphertext"]
    assert move.kmsctl("decrypt", "eu-orders", stdin=made) == b"hi"


def test_two_mounts_without_prefixes_and_a_mount_alone_in_its_namespace(move):
    move.vault.post("/sys/mounts/eu/transit", type="transit")
    move.add_keys("a")
    move.add_keys("b", mount="eu/transit")
    move.add_policy("app", {"transit/encrypt/*": "update", "eu/transit/encrypt/*": "update"})
    move.run("--sole-mount")
    assert encrypts(move, "app", ["a", "later"]) == {"a", "later"}
    assert "such as 'b'" in move.run("--mount", "eu/transit")["Keymill's policy app"]
    assert "Keymill's policy eu_transit-app" not in move.run()
    assert [encrypts(move, name, ["a", "b"]) for name in ("app", "eu_transit-app")] == [{"a"}, {"b"}]


def test_a_prefix_that_begins_with_an_earlier_one_is_refused(move):
    move.vault.post("/sys/mounts/eu/transit", type="transit")
    move.add_keys("a")
    move.add_keys("b", mount="eu/transit")
    move.add_policy("app", {"transit/encrypt/*": "update"})
    notes = move.run("--prefix", "eu-")

    second = "migrate", "vault", "--mount", "eu/transit", "--prefix"
    said = move.cluster.kmsctl_fails(*second, "eu-west-", "--namespace", move.namespace,
                                     VAULT_ADDR=move.vault.address, VAULT_TOKEN="root")
    assert "'eu-app' has grants on 'eu-*'" in said and [key.name for key in move.admin.ListKeys().keys] == ["eu-a"]
    move.kmsctl(*second, "west-")
    move.kmsctl("policy", "put", "later", "--allow", "encrypt", "--keys", "w*")
    move.vault.post("/eu/transit/keys/b/rotate")
    assert b"updated" in move.kmsctl(*second, "west-") and "'eu-'" in notes["the prefix"]

    move.kmsctl("policy", "put", "mover", "--allow", "key.import", "--allow", "key.describe", "--keys", "*")
    done = move.cluster.run(BIN / "kmsctl", *second, "north-", "--dry-run", VAULT_ADDR=move.vault.address,
                            VAULT_TOKEN="root", KEYMILL_TOKEN=move.admin.CreateToken(policies=["mover"]).secret)
    assert b"would move" in done.stdout and b"without key.list and policy.read" in done.stderr


def test_no_policy_reaches_a_key_that_keymill_had_before(move):
    move.add_keys("a", "taken", "b-1")
    for name in ("taken", "own"):
        move.kmsctl("key", "create", name)
    move.add_policy("app", {"transit/encrypt/*": "update", "transit/encrypt/own": "update", "transit/+/b-*": "read"})
    names = ["a", "taken", "own", "b-2", "copy"]
    assert "names only the keys" in move.run(status=1)["policy app"]
    assert encrypts(move, "app", names) == {"a", "b-2"}
    move.run("taken", "--as", "copy")
    assert encrypts(move, "app", names) == {"copy"}


def test_a_policy_that_would_be_too_large_is_left_out(move):
    move.add_keys("a")
    move.add_policy("large", {f"transit/encrypt/k{number}": "update" for number in range(300)})
    assert "at most" in move.run()["policy large"] and not move.policies()


def test_wrong_options_move_nothing(move, tmp_path):
    def failure(*args, status=2):
        return move.cluster.kmsctl_fails("migrate", "vault", "--namespace", move.namespace, *args, status=status,
                                         VAULT_ADDR=move.vault.address, VAULT_TOKEN="root")
    move.add_keys("a")
    (tmp_path / "reviewed").write_text("kept")
    assert "exists" in failure("--access-out", tmp_path / "reviewed", status=1)
    assert "start of a key's name" in failure("--prefix", "*")
    assert "either --as or --prefix" in failure("a", "--as", "b", "--prefix", "c")
    assert "need --access-out" in failure("--sole-mount")
    assert "AUTH_MOUNT=NAME" in failure("--access-out", tmp_path / "new", "--issuer", "jwt")
    assert "check --issuer" in failure("--dry-run", "--access-out", tmp_path / "new", "--issuer", "jwt=x", status=1)
    assert not move.admin.ListKeys().keys and not (tmp_path / "new").exists()
    assert (tmp_path / "reviewed").read_text() == "kept"
