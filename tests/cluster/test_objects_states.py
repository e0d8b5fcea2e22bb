"""An object's life through keymill.v1 and kmsctl, and what the methods and commands for keys do to one."""

import json

import pytest

from harness import unique, wait_until
from harness.attributes import (DECRYPT, FUTURE, PAST, SIGN, VERIFY, attribute, edit, name_attribute, new_aes,
                                new_signer, state_of, structure, value_of)
from harness.rpc import refused
from harness.transit import Transit

ACTIVE = attribute("ActivationDate", time=PAST)
WAYS = {"PRE_ACTIVE": [], "ACTIVE": ["ACTIVE"], "DEACTIVATED": ["ACTIVE", "DEACTIVATED"],
        "COMPROMISED": ["ACTIVE", "COMPROMISED"]}
STEPS = {("PRE_ACTIVE", "ACTIVE"), ("ACTIVE", "DEACTIVATED"), ("PRE_ACTIVE", "COMPROMISED"), ("ACTIVE", "COMPROMISED"),
         ("DEACTIVATED", "COMPROMISED")}


def set_state(api, name: str, state: str, *attributes):
    return api.SetObjectState(key=name, state=f"OBJECT_STATE_{state}", attributes=attributes).key


def object_in(api, state: str) -> str:
    name = new_aes(api)
    for step in WAYS[state]:
        set_state(api, name, step)
    return name


def reason(code: int, **more):
    return structure("RevocationReason", RevocationReasonCode={"enumeration": code}, **more)


def mask(bits: int):
    return attribute("CryptographicUsageMask", integer=bits)


@pytest.mark.parametrize("start", WAYS)
def test_a_state_leads_only_to_those_that_the_standard_allows(api, start):
    for goal in "ACTIVE", "DEACTIVATED", "COMPROMISED":
        name = object_in(api, start)
        if (start, goal) in STEPS:
            assert state_of(set_state(api, name, goal)) == goal
        else:
            with refused("FAILED_PRECONDITION", f"is {start.lower().replace('_', '-')}, and"):
                set_state(api, name, goal)
        assert state_of(api.DescribeObject(key=name).key) == (goal if (start, goal) in STEPS else start)
    for goal in "UNSPECIFIED", "PRE_ACTIVE", "DESTROYED", "DESTROYED_COMPROMISED":
        with refused("INVALID_ARGUMENT", "can be made active, deactivated or compromised"):
            set_state(api, name, goal)


def test_each_step_leaves_its_date_its_reason_and_an_audit_record(api):
    name = new_aes(api, attribute("ActivationDate", time=FUTURE), attribute("DeactivationDate", time=FUTURE))
    key = set_state(api, name, "ACTIVE")
    assert value_of(key, "ActivationDate") == value_of(key, "LastChangeDate") < FUTURE
    for state, given, words in (("DEACTIVATED", [reason(2)], "make an object compromised"),
                                ("COMPROMISED", [reason(5)], "make an object compromised"),
                                ("DEACTIVATED", [reason(5), reason(6)], "only one"),
                                ("DEACTIVATED", [attribute("CompromiseOccurrenceDate", time=6)], "but not"),
                                ("ACTIVE", [reason(1)], "takes no attributes")):
        with refused("INVALID_ARGUMENT", words):
            set_state(api, name, state, *given)

    key = set_state(api, name, "DEACTIVATED", reason(5, RevocationMessage={"text": "re-keyed"}))
    assert value_of(key, "DeactivationDate") == value_of(key, "LastChangeDate") < FUTURE
    assert (value_of(key, "RevocationReason"), value_of(key, "CompromiseDate")) == ([5, "re-keyed"], None)
    key = set_state(api, name, "COMPROMISED")
    assert value_of(key, "RevocationReason") == [2]
    assert value_of(key, "CompromiseDate") == value_of(key, "LastChangeDate")
    assert value_of(key, "CompromiseOccurrenceDate") == value_of(key, "InitialDate")
    assert {record.detail for record in api.ListAudit(subject=name, operation="object.update").records} == {
        "state=active", "state=deactivated reason=Superseded", "state=compromised reason=KeyCompromise"}


def test_dates_move_the_state_in_every_response_and_no_edit_takes_it_back(api):
    name = new_aes(api)
    soon = value_of(api.DescribeObject(key=name).key, "InitialDate") + 1
    api.UpdateObject(key=name, edits=[edit("SET", attribute("DeactivationDate", time=soon)), edit("SET", ACTIVE)])
    wait_until(lambda: state_of(api.DescribeObject(key=name).key) == "DEACTIVATED", "the date to come")
    assert state_of(api.DescribeKey(key=name).key) == "DEACTIVATED"
    assert [state_of(key) for key in api.ListKeys(prefix=name).keys] == ["DEACTIVATED"]

    expired = new_aes(api, ACTIVE, attribute("DeactivationDate", time=PAST))
    for date in "ActivationDate", "DeactivationDate":
        with refused("FAILED_PRECONDITION", "cannot be set once the object is deactivated"):
            api.UpdateObject(key=expired, edits=[edit("SET", attribute(date, time=FUTURE))])


@pytest.mark.parametrize("method", ["DestroyObject", "DeleteKey"])
def test_an_object_that_is_not_active_is_destroyed_and_comes_back_as_it_was(api, method):
    destroy = getattr(api, method)
    with refused("FAILED_PRECONDITION", "is active; revoke it first"):
        destroy(key=new_aes(api, ACTIVE))
    for state in "PRE_ACTIVE", "DEACTIVATED", "COMPROMISED":
        name = object_in(api, state)
        material = api.ExportObject(key=name).material
        gone = "DESTROYED_COMPROMISED" if state == "COMPROMISED" else "DESTROYED"
        assert state_of(destroy(key=name).key) == gone
        key = api.DescribeObject(key=name).key
        assert state_of(key) == gone and value_of(key, "InitialDate") <= value_of(key, "DestroyDate") < key.destroy_time
        assert [state_of(each) for each in api.ListKeys(prefix=name, deleted=True).keys] == [gone]
        for call in api.ExportObject, api.UpdateObject, api.SetObjectState, api.DestroyObject:
            with refused("NOT_FOUND", "was destroyed"):
                call(key=name)

        key = api.UndeleteKey(key=name).key
        assert (state_of(key), value_of(key, "DestroyDate")) == (state, None)
        assert api.ExportObject(key=name).material == material


def test_a_destroyed_object_can_be_found_compromised_and_comes_back_so(api):
    name = object_in(api, "DEACTIVATED")
    destroyed = api.DestroyObject(key=name).key
    with refused("NOT_FOUND", "was destroyed"):
        set_state(api, name, "DEACTIVATED")
    key = set_state(api, name, "COMPROMISED")
    assert (state_of(key), key.destroy_time) == ("DESTROYED_COMPROMISED", destroyed.destroy_time)
    with refused("FAILED_PRECONDITION", "is destroyed-compromised, and it cannot be revoked again"):
        set_state(api, name, "COMPROMISED")
    with refused("NOT_FOUND", "was destroyed"):
        api.ExportObject(key=name)
    assert state_of(api.UndeleteKey(key=name).key) == "COMPROMISED"


def test_no_date_stops_an_object_from_decrypting_once_it_does(api):
    """A revocation would then fix that date, and the data would be lost with no waiting period."""
    name = new_aes(api, ACTIVE)
    for action in "ADD", "SET":
        with refused("FAILED_PRECONDITION", "cannot be in the future"):
            api.UpdateObject(key=name, edits=[edit(action, attribute("ProcessStartDate", time=FUTURE))])
    api.UpdateObject(key=name, edits=[edit("ADD", attribute("ProcessStartDate", time=PAST))])
    api.UpdateObject(key=new_aes(api), edits=[edit("ADD", attribute("ProcessStartDate", time=FUTURE))])


def test_an_operator_can_forbid_destruction_and_disable_an_object(api):
    name = new_signer(api, ACTIVE)
    api.UpdateKey(key=name, deletion_allowed=False, enabled=False)
    for call in api.ExportObject, lambda key: api.Sign(key=key, input=b"m"):
        with refused("FAILED_PRECONDITION", "disabled"):
            call(key=name)
    set_state(api, name, "DEACTIVATED")
    with refused("FAILED_PRECONDITION", "deletion is not allowed"):
        api.DestroyObject(key=name)


def test_an_object_whose_name_was_taken_comes_back_once_the_other_is_renamed(cluster, api):
    scope = unique("s")[:24]
    old = new_aes(api, name_attribute("master"), scope=scope)
    api.DestroyObject(key=old)
    new = new_aes(api, name_attribute("master"), scope=scope)
    assert "rename it with 'kmsctl key update --set-attribute" in cluster.kmsctl_fails("key", "undelete", old)
    assert new.encode() in cluster.kmsctl("key", "search", "--prefix", f"kmip.{scope}.", "--attribute", "Name=master")
    cluster.kmsctl("key", "update", new, "--set-attribute", "Name=master-2")
    cluster.kmsctl("key", "undelete", old)
    assert value_of(api.DescribeObject(key=old).key, "Name") == ["master", 1]


def test_after_the_waiting_period_only_the_attributes_are_left(make_cluster):
    cluster = make_cluster("--coordinator-arg=--deletion-wait=1s")
    api = cluster.grpc()
    name = new_aes(api, name_attribute("a"))
    api.DestroyObject(key=name)
    wait_until(lambda: api.ListAudit(subject=name, operation="key.destroy").records, "the waiting period to end")
    assert state_of(api.DescribeObject(key=name).key) == "DESTROYED"
    set_state(api, name, "COMPROMISED")
    key = api.DescribeObject(key=name).key
    assert (state_of(key), value_of(key, "Name")) == ("DESTROYED_COMPROMISED", ["a", 1])
    assert cluster.psql(f"SELECT count(*) FROM key_versions WHERE key_id = '{key.id}'").strip() == "0"
    with refused("FAILED_PRECONDITION", "only a backup has it"):
        api.UndeleteKey(key=name)


def test_an_objects_one_version_never_changes(api):
    name = new_signer(api, ACTIVE)
    for method, fields in ((api.RotateKey, {}), (api.UpdateKey, {"rotation_period_seconds": 10**7}),
                           (api.ImportKeyVersion, {}), (api.ImportKeyVersion, {"key_version": 1}),
                           (api.TrimKey, {"min_available_version": 1})):
        with refused("FAILED_PRECONDITION", "is an object, whose one version never changes"):
            method(key=name, **fields)


def test_a_certificate_request_is_signed_only_by_an_object_that_may_sign(api):
    assert "CERTIFICATE REQUEST" in api.CreateCsr(key=new_signer(api, ACTIVE, mask(SIGN)), subject="/CN=a").pem
    for attributes, words in (([], "is pre-active"), ([ACTIVE, mask(VERIFY)], "does not allow Sign"),
                              ([ACTIVE, attribute("DeactivationDate", time=PAST)], "is deactivated"),
                              ([ACTIVE, attribute("ProtectStopDate", time=PAST)], "past its ProtectStopDate")):
        with refused("FAILED_PRECONDITION", words):
            api.CreateCsr(key=new_signer(api, *attributes), subject="/CN=a")


def test_a_published_object_is_served_until_it_is_compromised(api):
    with refused("FAILED_PRECONDITION", "cannot be published"):
        api.UpdateKey(key=new_signer(api, ACTIVE, mask(DECRYPT)), published=True)
    name = new_signer(api, ACTIVE, mask(SIGN))
    api.UpdateKey(key=name, published=True)
    set_state(api, name, "DEACTIVATED")
    assert len(json.loads(api.GetJwks(key=name).jwks)["keys"]) == 1
    set_state(api, name, "COMPROMISED")
    with refused("NOT_FOUND"):
        api.GetJwks(key=name)


def test_kmsctl_activates_and_revokes(cluster, api):
    name = new_aes(api)
    assert "--yes" in cluster.kmsctl_fails("key", "revoke", name, status=2)
    assert "is pre-active" in cluster.kmsctl_fails("key", "revoke", name, "--yes")
    assert cluster.kmsctl_json("key", "activate", name)["key"]["name"] == name
    assert "revoke it first" in cluster.kmsctl_fails("key", "delete", name, "--yes")
    assert "needs --reason" in cluster.kmsctl_fails("key", "revoke", name, "--compromised-at", "1h", "--yes", status=2)

    cluster.kmsctl("key", "revoke", name, "--reason", "privilege-withdrawn", "--message", "left", "--yes")
    key = api.DescribeObject(key=name).key
    assert (state_of(key), value_of(key, "RevocationReason")) == ("DEACTIVATED", [7, "left"])
    cluster.kmsctl("key", "revoke", name, "--reason", "ca-compromise", "--compromised-at", "2001-09-09T01:46:40Z",
                   "--yes")
    key = api.DescribeObject(key=name).key
    assert (state_of(key), value_of(key, "CompromiseOccurrenceDate")) == ("COMPROMISED", PAST)
    assert "no object named" in cluster.kmsctl_fails("key", "activate", cluster.new_key())


def test_apply_and_dump_leave_objects_alone_and_transit_reads_them(cluster, api):
    namespace = unique()
    api.CreateNamespace(name=namespace)
    inside = cluster.grpc(namespace=namespace)
    inside.CreateKey(key="native", type="aes256-gcm96")
    inside.UpdateKey(key="native", attribute_edits=[edit("ADD", name_attribute("kept"))])
    names = [new_aes(inside), new_signer(inside)]
    before = inside.ListKeys()

    dumped = cluster.kmsctl("dump", "--namespace", namespace)
    assert b"native" in dumped and b"kmip." not in dumped
    cluster.kmsctl("apply", "--namespace", namespace, "--prune", "--yes", "--in", "-", stdin=dumped)
    assert "it is an object" in cluster.kmsctl_fails("apply", "--namespace", namespace, "--in", "-",
                                                     stdin=dumped.replace(b"native", names[1].encode()))
    assert inside.ListKeys() == before

    transit = Transit(cluster.env["VAULT_ADDR"], cluster.token, X_Vault_Namespace=namespace)
    listed = transit.data("LIST", "keys")["keys"]
    assert len(listed) == 4 and set(names) < set(listed)
    assert {transit.data("GET", f"keys/{name}")["type"] for name in listed} == {"aes256-gcm96", "aes", "ecdsa-p256"}
