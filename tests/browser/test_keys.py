"""Finding keys, their pages, their changes, and the panel that tries them."""

import base64
import json
import os
import re

import pytest

from harness import BIN, TEST_BIN, run
from harness.attributes import attribute, name_attribute, new_aes
from harness.rpc import pb


def test_a_key_is_created_rotated_disabled_deleted_and_brought_back(console, admin, namespace):
    def stored():
        return admin.DescribeKey(key="orders").key

    console.sign_in(f"{namespace}/keys")
    console.see("No keys yet")
    console.click("Create key")
    console.fill("Name", "orders!")
    console.fill("Days between rotations", "90")
    console.fill("Labels", "team = payments\n\nnote=a=b\n")
    console.click("Create key")
    console.wait(lambda: console.script("return document.querySelector('dialog [role=alert]')"), "the refusal")
    console.fill("Name", "orders")
    console.confirm("Create key")
    console.see("Every 90 days", "team=payments", "Protected")
    assert dict(stored().labels) == {"team": "payments", "note": "a=b"}

    console.click("Rotate")
    console.confirm("Rotate")
    console.see_column("Versions", "Version", ["2 primary", "1"])
    console.click("Disable")
    console.confirm("Disable", "orders")
    assert stored().state == pb.KEY_STATE_DISABLED
    console.click("Enable")
    console.confirm("Enable")

    console.click("Delete")
    console.fill("Type orders to confirm", "order\n")
    assert not console.find("button", "Delete").is_enabled()
    console.fill("Type orders to confirm", "orders\n")
    assert (stored().state, stored().deletion_allowed) == (pb.KEY_STATE_ENABLED, False)
    console.tick("This key is protected from deletion. Delete it anyway.")
    console.confirm("Delete")
    console.see("This key was deleted")
    assert not admin.ListKeys().keys

    console.open(f"{namespace}/keys?show=deleted")
    console.see("Name contains")
    console.click("Bring back")
    console.confirm("Bring back")
    console.see("No key was deleted")
    assert (stored().latest_version, stored().deletion_allowed) == (2, False)
    admin.PutPolicy(policy=pb.Policy(name="orders", rules=[pb.Rule(operations=["random"])]))
    console.open(f"{namespace}/keys/orders/history")
    console.see_column("Audit records", "Operation", ["key.undelete", "key.delete", *2 * ["key.update"], "key.rotate",
                                                      "key.create"])


def test_a_key_that_has_taken_the_name_meanwhile_is_left_alone(console, admin, namespace):
    admin.CreateKey(key="orders", deletion_allowed=True)
    console.sign_in(f"{namespace}/keys/orders")
    console.see("Versions")
    admin.DeleteKey(key="orders")
    admin.CreateKey(key="orders", deletion_allowed=True)
    for button in ("Disable", "Delete"):
        console.click(button)
        console.fill("Type orders to confirm", "orders\n")
        console.see("Another key has taken this name")
        console.click("Cancel")
    assert admin.DescribeKey(key="orders").key.state == pb.KEY_STATE_ENABLED


def test_every_type_that_kmsctl_makes_is_offered(console):
    console.sign_in("default/keys")
    console.click("Create key")
    offered = console.script("return [...arguments[0]].map((option) => option.value)", console.find("label", "Type"))
    listed = re.search(r"One of (.*?)\.\s", run(BIN / "kmsctl", "key", "create", "--help").stdout.decode(), re.S)[1]
    assert sorted(offered) == sorted(re.split(r",\s+", listed))


def test_a_keys_page_has_its_public_keys_certificate_and_policies(console, cluster, admin, namespace, tmp_path):
    admin.CreateKey(key="web", type="ecdsa-p256")
    first, second = admin.RotateKey(key="web").key.versions
    (tmp_path / "public.pem").write_text(first.public_key_pem)
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", tmp_path / "ca.key")
    chain = run("openssl", "x509", "-new", "-subj", "/CN=web", "-force_pubkey", tmp_path / "public.pem",
                "-key", tmp_path / "ca.key").stdout.decode()
    admin.SetCertificateChain(key="web", certificate_chain_pem=chain)
    admin.PutPolicy(policy=pb.Policy(name="signers", rules=[pb.Rule(operations=["sign"], keys=["w*"]),
                                                            pb.Rule(operations=["sign"], keys=["other"])]))

    console.sign_in(f"{namespace}/keys/web")
    assert console.snippet("Public key") == second.public_key_pem
    console.follow("1")
    assert (console.snippet("Certificate chain"), console.snippet("Public key")) == (chain, first.public_key_pem)
    console.open(f"{namespace}/keys/web/access")
    console.see_column("Rules", "Keys", ["w*"])
    console.open(f"{namespace}/keys/nothing")
    console.see("No key has this name")


def test_a_public_key_is_copied_and_a_refused_copy_says_so(console, admin, namespace):
    def set_clipboard_permission(name: str, setting: str) -> None:
        console.driver.execute_cdp_cmd("Browser.setPermission", {
            "origin": console.cluster.address("VAULT_ADDR"), "permission": {"name": name}, "setting": setting})

    admin.CreateKey(key="signing", type="ed25519")
    console.sign_in(f"{namespace}/keys/signing")
    set_clipboard_permission("clipboard-write", "denied")
    console.click("Copy")
    console.see("The browser refused to copy")

    set_clipboard_permission("clipboard-write", "granted")
    set_clipboard_permission("clipboard-read", "granted")
    console.click("Copy")
    console.see("Copied")
    console.see_no("The browser refused to copy")
    assert console.script("return await navigator.clipboard.readText()") == console.snippet("Public key")


def test_kmip_attributes_have_the_standards_names(console, api):
    name = new_aes(api, name_attribute("master"), attribute("CryptographicUsageMask", integer=12),
                   attribute("x-Count", integer=0), attribute("x-Far", time=2**62), attribute("x-Raw", data=b"\xfe"))
    console.sign_in(f"default/keys/{name}")
    console.see("KMIP: pre-active", "NameValue: master")
    shown = {row["Attribute"]: row["Value"] for row in console.rows("KMIP attributes")}
    assert {"ObjectType": "SymmetricKey", "CryptographicAlgorithm": "AES", "CryptographicUsageMask": "Encrypt, Decrypt",
            "x-Count": "0", "x-Far": f"{2**62} (Unix time)", "x-Raw": "fe"}.items() <= shown.items()


MESSAGE = "it's $(5 €) & \"more\" \\n\n-x"


def in_shell(console, label: str) -> str:
    """Runs the command that the panel shows."""
    return console.cluster.run("bash", "-o", "pipefail", "-c", console.snippet(label),
                               PATH=f"{BIN}:{os.environ['PATH']}").stdout.decode()


def test_the_panel_encrypts_and_decrypts_and_its_commands_do_the_same(console, admin, namespace):
    admin.CreateKey(key="tenants", derived=True)
    console.sign_in(f"{namespace}/keys/tenants/try")
    console.fill("Message", MESSAGE)
    console.fill("Context", "--tenant's")
    console.click("Encrypt")
    console.see("Encrypted with version 1")
    from_kmsctl = in_shell(console, "kmsctl")
    from_curl = base64.b64decode(json.loads(in_shell(console, "curl"))["ciphertext"])
    assert admin.Decrypt(key="tenants", ciphertext=from_curl, context=b"--tenant's").plaintext == MESSAGE.encode()

    console.follow("Decrypt")
    console.find("label", "Ciphertext")
    console.click("Decrypt")
    assert console.snippet("Plaintext") == in_shell(console, "kmsctl") == MESSAGE
    assert base64.b64decode(json.loads(in_shell(console, "curl"))["plaintext"]) == MESSAGE.encode()
    console.fill("Ciphertext", from_kmsctl)
    console.click("Decrypt")
    assert console.snippet("Plaintext") == MESSAGE
    console.fill("Ciphertext", "hello")
    console.click("Decrypt")
    console.see("A ciphertext is “vault:v”")


@pytest.mark.parametrize("key_type", ["ed25519", "rsa-2048"])
def test_the_panel_signs_and_verifies_and_its_commands_do_the_same(console, admin, namespace, key_type):
    admin.CreateKey(key="releases", type=key_type)
    console.sign_in(f"{namespace}/keys/releases/try?operation=sign")
    console.fill("Message", MESSAGE)
    console.click("Sign")
    console.see("Signed with version 1")
    from_kmsctl = in_shell(console, "kmsctl")

    console.follow("Verify")
    console.find("label", "Signature")
    in_shell(console, "kmsctl")
    assert json.loads(in_shell(console, "curl"))["valid"]
    console.fill("Signature", from_kmsctl)
    console.click("Verify")
    console.see("The signature is valid for version 1")
    console.fill("Message", "another")
    console.see_no("is valid")
    console.click("Verify")
    console.see("The signature is not valid")


def test_a_hundred_thousand_keys_are_searched_and_paged(make_cluster, make_console):
    def names(numbers) -> list[str]:
        return [f"bulk-{number:06}" for number in numbers]

    cluster = make_cluster()
    cluster.run("bash", "-o", "pipefail", "-c", '"$@" | psql -Xq --set=ON_ERROR_STOP=1 "$KEYMILL_DATABASE_URL"', "fill",
                TEST_BIN / "programs_fill_keys", cluster.dir / "root.key", 100_000, timeout=600)
    cluster.grpc().UpdateKey(key="bulk-099998", set_labels={"team": "payments"})
    console = make_console(cluster)
    console.sign_in("default/keys")
    console.see_column("Keys", "Name", names(range(50)))
    for link, first in [("Next", 50), ("Next", 100), ("Previous", 50)]:
        console.follow(link)
        console.see_column("Keys", "Name", names(range(first, first + 50)))
    console.driver.refresh()
    console.see_column("Keys", "Name", names(range(50, 100)))

    console.fill("Name contains", " 9999\n")
    console.see_column("Keys", "Name", names(number for number in range(100_000) if "9999" in str(number)))
    console.fill("Name contains", "")
    console.fill("Label", "team=payments\n")
    console.see_column("Keys", "Name", ["bulk-099998"])
    console.fill("Name contains", "100%\n")
    console.see("No key matches")
    console.driver.back()
    console.see_column("Keys", "Name", ["bulk-099998"])
    assert console.find("label", "Name contains").get_property("value") == ""
