"""Filtering, following and verifying the audit log."""

from harness.rpc import refused


def test_records_are_paged_newest_first_and_filtered(console, cluster, admin, namespace):
    names = [admin.CreateKey(key=f"k{number}").key.name for number in range(55)][::-1]
    with refused("PERMISSION_DENIED"):
        cluster.grpc(admin.CreateToken(principal="nosy").secret).RotateKey(key="k1")
    console.sign_in(f"{namespace}/audit")
    console.fill("Operation", "key.create\n")
    console.see_column("Audit records", "Subject", names[:50])
    console.follow("Next")
    console.see_column("Audit records", "Subject", names[50:])
    console.fill("Subject", "k7\n")
    console.see_column("Audit records", "Subject", ["k7"])

    console.open(f"{namespace}/audit?subject=k7&until=2001-01-01T00:00")
    console.see("No record matches")
    console.open("default/audit?subject=k54&since=2001-01-01T00:00&namespaces=all")
    console.see_column("Audit records", "Namespace", [namespace])
    console.open(f"{namespace}/audit/follow?outcome=denied")
    console.see_column("Audit records", "Principal", ["nosy"])


def test_an_admins_address_for_all_namespaces_shows_others_their_own(console, admin, namespace):
    admin.CreateKey(key="own")
    token = admin.CreateToken(policies=["admin"]).secret
    console.sign_in(f"{namespace}/audit?operation=key.create&namespaces=all", token)
    console.see_column("Audit records", "Subject", ["own"])


def test_following_adds_each_new_record_once(console, admin, namespace):
    admin.CreateKey(key="first")
    console.sign_in(f"{namespace}/audit/follow?operation=key.create")
    console.see_column("Audit records", "Subject", ["first"])
    admin.CreateKey(key="second")
    console.see_column("Audit records", "Subject", ["second", "first"])
    admin.RotateKey(key="second")
    admin.CreateKey(key="third")
    console.see_column("Audit records", "Subject", ["third", "second", "first"])


def test_verifying_finds_an_edited_record(make_cluster, make_console):
    cluster = make_cluster()
    cluster.wait_for_join_record()
    key, console = cluster.new_key(), make_console(cluster)
    console.sign_in("default/audit/verify")
    console.click("Verify the chain")
    console.see(f"The chain is intact over {cluster.psql('SELECT count(*) FROM audit_records')} records")
    cluster.kmsctl("audit", "verify", "--head", console.snippet("The head of the chain"))

    number = cluster.psql(f"UPDATE audit_records SET principal = 'nobody' WHERE subject = '{key}' RETURNING sequence")
    console.click("Verify the chain")
    console.see("The chain is broken", f"ecord {number} ")
