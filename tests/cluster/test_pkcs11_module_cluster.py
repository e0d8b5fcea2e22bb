"""The PKCS#11 module with HSMs, with many keys, and with coordinators that are lost."""

import collections

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding

from harness import wait_until
from harness.pkcs11 import Session, ck, fails
from harness.pkcs11_values import P256, check_signs, pss, public_key_of
from harness.proxy import proxy
from harness.rpc import pb

MANY = 300


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster("--softhsm", "--emulated-cards=1", "--coordinator-arg=--usage-log-to=stdout",
                               coordinators=2)


@pytest.mark.parametrize("backend", ["pkcs11", "cryptech"])
def test_pairs_are_generated_and_used_on_the_backend_of_the_settings(tenant, backend):
    maker, other = tenant.open(PKCS11_BACKEND=backend), tenant.open()
    maker.generate_pair("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256}, TOKEN=True, LABEL="ec")
    maker.generate_pair("RSA_PKCS_KEY_PAIR_GEN", {"MODULUS_BITS": 2048}, TOKEN=True, LABEL="rsa")
    maker.generate("AES_KEY_GEN", VALUE_LEN=32, TOKEN=True, LABEL="secret")
    assert [tenant.key(name).backend for name in tenant.names()] == [backend, backend, "software"]

    for name in "ec", "rsa":
        public_key, private_key = other.one("PUBLIC_KEY", name), other.one("PRIVATE_KEY", name)
        check_signs(other, private_key, public_key_of(other, public_key))
        how = "ECDSA" if name == "ec" else "RSA_PKCS"
        other.verify(how, public_key, b"x" * 32, other.sign(how, private_key, b"x" * 32))

    if backend == "pkcs11":  # A card has no PSS.
        signature = other.sign(pss("SHA256_RSA_PKCS_PSS", "SHA256", 32), private_key, b"text")
        theirs = padding.PSS(padding.MGF1(hashes.SHA256()), 32)
        tenant.public_key("rsa").verify(signature, b"text", theirs, hashes.SHA256())
    other.C_DestroyObject(other.one("PRIVATE_KEY", "ec"))
    assert "ec" not in tenant.names()


def test_a_group_that_has_no_hsm_gets_no_key(tenant):
    session = tenant.open(PKCS11_BACKEND="pkcs11", PKCS11_GROUP="elsewhere", TIMEOUT="1s")
    with fails("CKR_DEVICE_ERROR"):
        session.generate_pair("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256}, TOKEN=True)
    assert tenant.names() == []


def test_a_signature_is_one_record_of_the_usage_log(cluster, tenant):
    public_key, session = tenant.new_pair("logged"), tenant.open(ADDR=cluster.address())
    check_signs(session, session.one("PRIVATE_KEY", "logged"), public_key)
    tenant.api.Verify(key="logged", signature=tenant.api.Sign(key="logged").signature)

    def records() -> list[str]:
        return [line for line in cluster.log("coordinator-1").splitlines() if '"key":"logged"' in line]
    wait_until(lambda: any('"operation":"verify"' in line for line in records()), "the last record")
    mine, = (line for line in records() if '"principal":"application"' in line)
    assert '"operation":"sign"' in mine and '"key_version":1' in mine


def test_a_search_by_label_or_id_costs_the_same_with_many_keys(cluster, tenant):
    def calls() -> collections.Counter:
        return collections.Counter({name: count for name, count in cluster.metrics().items()
                                    if name.startswith("keymill_calls_total") and "Self" not in name})

    def cost() -> tuple[collections.Counter, int]:
        replies, before = bytearray(), calls()
        with proxy(cluster.address(), replies=lambda data: replies.extend(data) or data) as address:
            session = tenant.open(ADDR=address)
            for wanted in {"LABEL": "web"}, {"ID": b"web:v1"}, {"LABEL": "a label"}, {"ID": b"an id"}:
                session.sign("ECDSA", key := session.find(CLASS=ck.CKO_PRIVATE_KEY, **wanted)[0], bytes(32))
                session.check(key, **wanted)
            assert session.find(LABEL="missing") == []
            session.module.C_Finalize()
        wait_until(lambda: (calls() - before)['keymill_calls_total{method="Sign",code="OK"}'] == 4, "the metrics")
        return calls() - before, len(replies)

    tenant.new_pair("web")
    tenant.open().generate_pair("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256}, TOKEN=True, LABEL="a label", ID=b"an id")
    few_calls, few_bytes = cost()
    # Their names start like the one that is wanted.
    for start in range(0, MANY, 50):
        made = tenant.api.Batch(calls=[pb.Call(create_key=pb.CreateKeyRequest(key=f"web{number}"))
                                       for number in range(start, start + 50)])
        assert [result.message for result in made.results if result.code] == []
    many_calls, many_bytes = cost()
    assert many_calls == few_calls and many_bytes < 2 * few_bytes
    assert len(tenant.open().find(CLASS=ck.CKO_SECRET_KEY)) == MANY


def test_sessions_and_handles_outlast_the_coordinators(cluster, tenant):
    public_key, session = tenant.new_pair("web"), tenant.open(TOKEN=None)
    session.login(tenant.token)
    key = session.one("PRIVATE_KEY", "web")
    try:
        for name in "coordinator-1", "coordinator-2":
            check_signs(session, key, public_key)
            cluster.kill(name)
        with fails("CKR_DEVICE_ERROR"):
            check_signs(session, key, public_key)
        assert Session(session.module).one("PRIVATE_KEY", "web") == key
    finally:
        cluster.up()
    check_signs(session, key, public_key)
