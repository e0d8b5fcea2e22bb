"""Policies, roles, issuers, tokens, and the question of who may do what."""

import os

from harness import BIN
from harness.issuer import Issuer
from harness.rpc import pb, refused


def test_the_editor_shows_each_mistake_at_its_rule_and_saves_a_policy(console, admin, namespace):
    def mistakes() -> list[str]:
        return console.script("return [...document.querySelectorAll('fieldset.rule')]"
                              ".map((rule) => rule.querySelector('[role=alert]')?.innerText ?? '')")

    console.sign_in(f"{namespace}/access")
    console.click("New policy")
    console.fill("Name", "checkout")
    console.fill("Operations", "encrypt, decrypt")
    console.click("Add a deny rule")
    console.fill("Operations", "key.destroy", within="Deny rule 1")
    console.wait(lambda: (both := mistakes()) and "needs keys" in both[0] and "'key.destroy' matches no" in both[1],
                 "both mistakes")
    console.fill("Keys", "orders-*  carts", within="Rule 1")
    console.fill("Operations", "key.delete", within="Deny rule 1")
    console.wait(lambda: mistakes() == ["", ""], "the mistakes to go")
    console.click("Save")
    console.wait(lambda: console.address.endswith("policies/checkout"), "the policy's page")
    allowed = pb.Rule(operations=["encrypt", "decrypt"], keys=["orders-*", "carts"])
    assert admin.GetPolicy(name="checkout").policy == pb.Policy(name="checkout", rules=[allowed],
                                                                deny=[pb.Rule(operations=["key.delete"])])

    console.find("h1", "checkout")
    console.click("Remove", within="Deny rule 1")
    console.click("Save")
    console.see("Saved.")
    assert admin.GetPolicy(name="checkout").policy == pb.Policy(name="checkout", rules=[allowed])
    console.click("Delete")
    console.confirm("Delete", "checkout")
    console.see_column("Policies", "Name", ["admin"])


def test_saving_does_not_overwrite_what_someone_else_has_stored(console, admin, namespace):
    theirs = pb.Policy(name="shared", rules=[pb.Rule(operations=["hash"])])
    admin.PutPolicy(policy=pb.Policy(name="shared", rules=[pb.Rule(operations=["random"])]))
    console.sign_in(f"{namespace}/access/policies/shared")
    console.fill("Operations", "audit.read")
    admin.PutPolicy(policy=theirs)
    console.click("Save")
    console.see("Someone has changed this policy meanwhile")
    console.open(f"{namespace}/access/new-policy")
    console.fill("Name", "shared")
    console.fill("Operations", "audit.read")
    console.click("Save")
    console.see("There is a policy named shared already")
    assert admin.GetPolicy(name="shared").policy == theirs


def test_an_issuer_and_a_role_are_written_edited_and_deleted(console, cluster, admin, namespace):
    issuer = Issuer()
    try:
        console.sign_in("default/access/issuers")
        console.click("New issuer")
        console.fill("Name", issuer.name)
        console.fill("URL", issuer.url)
        console.confirm("Save")
        console.wait(lambda: [row for row in console.rows("Issuers") if row["Name"] == issuer.name and
                              row["Keys"] == "1 key"], "the issuer's key")

        console.open(f"{namespace}/access/roles")
        console.see("No roles yet")
        console.click("New role")
        for label, text in {"Name": "people", "Policies": "admin", "Issuer": issuer.name,
                            "Audience, or client id": "keymill", "Claims": "sub=alice\nsub=bob"}.items():
            console.fill(label, text)
        console.confirm("Save")
        assert admin.Login(role="people", jwt=issuer.token(sub="bob")).token.policies == ["admin"]

        # The form has no field for the rate limit, which an edit must keep.
        role, = admin.ListRoles().roles
        role.rate_limit, role.ttl_seconds = 7, 600
        admin.PutRole(role=role)
        console.driver.refresh()
        console.click("Edit")
        console.fill("Token lifetime in seconds", "120")
        console.confirm("Save")
        console.see("2 minutes")
        role.ttl_seconds = 120
        assert list(admin.ListRoles().roles) == [role]

        # Both conditions must hold. As lines of the form they would be alternatives, and admit more people.
        role.claims.append(pb.Claim(name="sub", patterns=["a*"]))
        admin.PutRole(role=role)
        console.driver.refresh()
        console.see("sub=alice or bob")
        console.click("Edit")
        assert console.find("label", "Claims").get_property("readOnly")
        console.confirm("Save")
        assert list(admin.ListRoles().roles) == [role]

        console.click("Delete")
        console.confirm("Delete", "people")
        console.see("No roles yet")
        console.open("default/access/issuers")
        console.click("Edit", within=issuer.name)
        public_key = admin.CreateKey(key="static", type="ecdsa-p256").key.versions[0].public_key_pem
        cluster.grpc().PutIssuer(issuer=pb.Issuer(name=issuer.name, url=issuer.url, static_keys=public_key))
        console.click("Save")
        console.see("Someone has changed this issuer meanwhile")
        console.click("Cancel")
        console.click("Delete", within=issuer.name)
        console.confirm("Delete", issuer.name)
        console.see_no(issuer.name)
    finally:
        issuer.stop()


def test_a_token_is_found_and_revoked(console, cluster, admin, namespace):
    doomed, kept = (admin.CreateToken(principal=name, policies=["admin"]) for name in ("doomed", "kept"))
    console.sign_in(f"{namespace}/access/tokens")
    console.fill("Principal", "doomed\n")
    console.see_column("Tokens", "Accessor", [doomed.token.accessor])
    console.click("Revoke")
    console.confirm("Revoke", doomed.token.accessor[:6])
    console.see("No token matches")
    with refused("UNAUTHENTICATED"):
        cluster.grpc(doomed.secret).DescribeSelf()
    assert cluster.grpc(kept.secret).DescribeSelf().token.principal == "kept"


def test_a_check_names_the_rule_and_kmsctl_agrees(console, cluster, admin, namespace):
    def kmsctl_status() -> int:
        return cluster.run("sh", "-c", console.snippet("The same question with kmsctl"), status=None,
                           PATH=f"{BIN}:{os.environ['PATH']}").returncode

    rules = [pb.Rule(operations=["random"]), pb.Rule(operations=["*crypt"], keys=["o*"])]
    denial = pb.Rule(operations=["decrypt"], keys=["orders-old"])
    admin.PutPolicy(policy=pb.Policy(name="shop", rules=rules, deny=[denial]))
    admin.CreateToken(principal="the shop's", policies=["shop"])
    admin.PutRole(role=pb.Role(name="batch", policies=["shop"], approle=True))
    console.sign_in(f"{namespace}/access/check")
    console.fill("Name", "the shop's")
    console.choose("Operation", "decrypt")
    console.fill("Key", "orders\n")
    console.see("Allowed.", "Rule 2")
    assert kmsctl_status() == 0
    console.fill("Key", "orders-old\n")
    console.see("Denied.", "Deny rule 1")
    assert kmsctl_status() == 1

    console.open(f"{namespace}/access/check?subject=role&name=batch&operation=encrypt&key=orders-old")
    console.see("Allowed.")
    assert kmsctl_status() == 0
    console.open(f"{namespace}/access/check?name=nobody&operation=encrypt&key=orders")
    console.see("Denied.", "no valid token")
    console.open(f"{namespace}/access/check?subject=policies&name=shop+admin&operation=sign&key=orders")
    console.see("Allowed.")
    assert kmsctl_status() == 0

    # What a link gives as the key must not become one of kmsctl's options.
    console.open(f"{namespace}/access/check?subject=role&name=batch&operation=encrypt&key=--help")
    console.see("--help")
    assert kmsctl_status() == 1
