"""Signing in and out, where the token is kept, and what a token with few grants sees."""

import json
from urllib.parse import quote

import pytest

from harness import unique, wait_until
from harness.issuer import Issuer
from harness.rpc import pb

STORED = "return JSON.stringify([{...localStorage}, document.cookie, await indexedDB.databases(), await caches.keys()])"
# React schedules its rendering through a message port, so this models a machine that is slow to draw the page.
DELAY_RENDERING = """
const post = MessagePort.prototype.postMessage;
MessagePort.prototype.postMessage = function (message) { setTimeout(() => post.call(this, message), 200); };
"""


@pytest.fixture
def issuer(cluster):
    made = Issuer()
    made.trust(cluster)
    yield made
    made.stop()


def test_a_shared_address_opens_after_the_sign_in_and_outlasts_a_reload(console, cluster):
    key = cluster.new_key()
    console.sign_in(f"default/keys/{key}/try", token=f"  {cluster.token} ")
    console.see(key, "Try the key")
    console.driver.refresh()
    console.see(key, "Try the key")


def test_the_token_is_in_no_address_and_no_lasting_storage_and_goes_with_the_sign_out(console, cluster):
    console.sign_in()
    console.see("Workers")
    addresses = console.script("return [location.href, ...performance.getEntries().map((entry) => entry.name)]")
    assert any("GetClusterStatus" in address for address in addresses)
    assert cluster.token not in str(addresses) + console.driver.page_source
    assert json.loads(console.script(STORED)) == [{}, "", [], []]

    console.click("Sign out")
    console.see("Sign in to Keymill")
    assert console.script("return sessionStorage.length") == 0
    assert cluster.grpc().DescribeSelf().token.accessor, "a token that was pasted has other uses, and stays valid"


@pytest.mark.parametrize("token, words", [("km1.wrong", "token"), ("“quoted”", "one word of ASCII")])
def test_a_wrong_token_is_refused_with_the_cause(console, token, words):
    console.open()
    console.fill("Token", token)
    console.click("Sign in")
    alert = console.wait(lambda: console.script("return document.querySelector('[role=alert]')?.innerText"), "an alert")
    assert words in alert and console.script("return sessionStorage.length") == 0


def test_a_token_that_ends_leads_back_to_the_sign_in_and_then_to_the_same_page(console, cluster, api):
    made = api.CreateToken(policies=["admin"])
    console.sign_in("default/audit/follow", made.secret)
    cluster.grpc(made.secret).RenewSelf(ttl_seconds=1)
    console.see("Sign in to Keymill", "has expired or was revoked")
    assert console.script("return sessionStorage.length") == 0
    console.fill("Token", cluster.token)
    console.click("Sign in")
    console.see("New records appear")


def start_single_sign_on(console, role: str, address: str = "") -> None:
    console.open(address)
    console.fill("Role", role)
    console.click("Continue with single sign-on")


def test_single_sign_on_returns_to_the_page_and_the_sign_out_revokes_its_token(console, api, issuer):
    def tokens() -> list:
        return list(api.ListTokens(filter=pb.TokenFilter(role=issuer.name)).tokens)

    start_single_sign_on(console, issuer.name, f"default/access/tokens?role={issuer.name}")
    console.see("yours")
    assert console.driver.current_url == f"{console.url}#/default/access/tokens?role={issuer.name}"
    assert [row["Accessor"] for row in console.rows("Tokens")] == [token.accessor for token in tokens()]
    console.click("Sign out")
    wait_until(lambda: not tokens(), "the token to be revoked")


def test_single_sign_on_says_why_it_failed(console, issuer):
    start_single_sign_on(console, "mistyped")
    console.see("No role 'mistyped'")
    issuer.refusal = "access_denied"
    start_single_sign_on(console, issuer.name)
    console.see("The provider refused the sign-in: access_denied")
    issuer.refusal, issuer.person = "", {"sub": "mallory"}
    start_single_sign_on(console, issuer.name)
    console.wait(lambda: issuer.posted, "the code to be traded")
    console.see("Sign in to Keymill", "Permission denied: the claim 'sub'")
    assert console.script("return sessionStorage.length") == 0


def test_a_refusal_that_comes_before_the_page_is_drawn_is_shown_and_not_logged(console, issuer):
    console.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": DELAY_RENDERING})
    issuer.refusal = "access_denied"
    start_single_sign_on(console, issuer.name)
    console.see("The provider refused the sign-in: access_denied")
    assert console.complaints() == []


def test_an_answer_with_another_state_is_not_used(console, issuer):
    issuer.replies["/auth"] = 200, b"The provider's own page"
    start_single_sign_on(console, issuer.name)
    console.see("The provider's own page")
    console.driver.get(f"{console.url}?code=planted&state=other&error_description={quote('Call this number')}")
    console.see("belongs to no sign-in that this tab started")
    assert issuer.posted == [] and "planted" not in console.driver.current_url and "Call" not in console.text()


def test_an_admin_chooses_a_namespace(console, admin, namespace):
    key = admin.CreateKey(key=unique()).key.name
    console.sign_in("default/keys")
    console.choose("Namespace", namespace)
    console.see_column("Keys", "Name", [key])
    console.open("missing/keys")
    console.see("There is no namespace missing")


def test_what_a_token_may_not_do_is_explained_and_causes_no_denial(console, admin, namespace):
    rules = [pb.Rule(operations=["key.describe", "key.delete", "encrypt"], keys=["mine"])]
    admin.PutPolicy(policy=pb.Policy(name="narrow", rules=rules))
    for name in ("mine", "theirs"):
        admin.CreateKey(key=name)
    console.sign_in(token=admin.CreateToken(policies=["narrow"]).secret)
    console.see("It needs the grant key.list", "Its policies are: narrow")
    console.fill("Open a key by its name", "mine")
    console.click("Open")
    console.click("Rotate")
    console.see("It needs the grant key.rotate")
    console.click("Close")
    console.click("Delete")
    console.see("It needs the grant key.update")  # The key is protected from deletion.
    console.click("Close")

    pages = {"cluster": "cluster.status", "keys/theirs": "key.describe", "keys/mine/try?operation=decrypt": "decrypt",
             "keys/mine/access": "policy.read", "keys/mine/history": "audit.read", "access/tokens": "token.list",
             "access": "policy.read", "access/roles": "role.read", "access/issuers": "issuer.read",
             "access/new-policy": "policy.write", "audit": "audit.read", "audit/verify": "audit.verify"}
    for address, grant in pages.items():
        console.open(f"{namespace}/{address}")
        console.see(f"It needs the grant {grant}")
    console.open("default/keys")
    console.see("Your token may not work in the namespace default")

    console.open(f"{namespace}/keys/mine/try")
    console.click("Encrypt")
    console.see("Encrypted with version 1")
    statuses = console.script("return performance.getEntriesByType('resource').map((each) => each.responseStatus)")
    assert set(statuses) == {200}
