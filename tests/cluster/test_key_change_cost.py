"""A change of a key reads and stores none of its history, and still lists it for callers who do not opt out."""

import os

import pytest

from harness import unique
from harness.keys import import_key
from harness.rpc import refused


def numbers(key) -> list[int]:
    return [version.number for version in key.versions]


def test_a_change_that_omits_the_versions_does_not_read_them(make_cluster):
    cluster = make_cluster()
    api = cluster.grpc()
    name = import_key(api, "aes256-gcm96", os.urandom(32), rotation_allowed=True, deletion_allowed=True)
    api.RotateKey(key=name)
    api.RotateKey(key=name)
    # Whatever read this row would fail.
    cluster.psql("UPDATE key_versions SET create_time = 1 WHERE number = 2")
    changes = [(api.RotateKey, {}), (api.UpdateKey, {"min_decryption_version": 2, "min_encryption_version": 2}),
               (api.TrimKey, {"min_available_version": 2}), (api.UntrimKey, {}), (api.DeleteKey, {}),
               (api.UndeleteKey, {})]
    for call, fields in changes:
        key = call(key=name, omit_versions=True, **fields).key
        assert (key.latest_version, numbers(key)) == (4, [])
    for verb in ("rotate", "disable", "enable"):
        cluster.kmsctl("key", verb, name)
    for call in (api.Encrypt, api.DescribeKey, api.RotateKey):
        with refused("DATA_LOSS", "authentication"):
            call(key=name)


def test_the_stored_reply_does_not_grow_and_a_retry_still_lists_the_versions(cluster, api):
    key = api.CreateKey(key=unique(), type="ed25519").key
    attempts = [unique() for _ in range(6)]
    replies = [api.RotateKey(key=key.name, idempotency_id=attempt) for attempt in attempts]
    assert [numbers(reply.key) for reply in replies] == [list(range(1, last + 1)) for last in range(2, 8)]
    sizes = cluster.psql(f"SELECT length(record) FROM replies WHERE position('{key.id}'::bytea IN record) > 0").split()
    assert len(sizes) == 6 and len(set(sizes)) == 1
    assert api.RotateKey(key=key.name, idempotency_id=attempts[2]) == replies[2]
    # A client drops the field when its retry reaches an older coordinator.
    again = api.RotateKey(key=key.name, omit_versions=True, idempotency_id=attempts[2]).key
    assert (again.latest_version, numbers(again)) == (4, [])


@pytest.mark.parametrize("command, listed", [(["rotate"], [1, 2]), (["disable"], [1]), (["delete", "--yes"], [1])])
def test_json_output_lists_the_versions(cluster, command, listed):
    name = cluster.new_key("ed25519", "--deletion-allowed")
    versions = cluster.kmsctl_json("key", *command, name)["key"]["versions"]
    assert [version["number"] for version in versions if version["public_key_pem"]] == listed
