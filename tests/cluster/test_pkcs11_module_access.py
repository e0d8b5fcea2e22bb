"""The PKCS#11 module's settings and logins, and the policies that it is held to."""

import re
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from harness import material, wait_until
from harness.pkcs11 import Block, Session, ck, fails
from harness.pkcs11_values import P256, certificate_attributes, check_signs, secret_attributes
from harness.waiting import with_short_lifetime

SIGNER = ("key.list", "key.describe", "sign")


@pytest.fixture
def web(tenant):
    return tenant.new_pair("web")


def signs(session: Session, public_key) -> None:
    check_signs(session, session.one("PRIVATE_KEY", "web"), public_key)


@pytest.fixture
def write(tmp_path):
    def file(name: str, content: str | bytes):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name
    return file


# ---- Settings


@pytest.mark.parametrize("start,line_end", [("", "\n"), ("\ufeff", "\r\n")], ids=["unix", "windows"])
def test_settings_come_from_a_file(cluster, tenant, web, write, start, line_end):
    tenant.new_pair("mail")
    lines = [f"addr = {cluster.address()}", "", "# A comment.", f"token-file={write('token', tenant.token + line_end)}",
             "  keys = web, web.*  ", "token-label = Zoë's token"]
    session = tenant.open(ADDR=None, TOKEN=None, PKCS11_CONFIG=write("conf", start + line_end.join(lines)))
    assert session.module.token_info()[0] == "Zoë's token" and session.labels() == ["web", "web"]
    signs(session, web)


def test_variables_overrule_the_file_and_all_its_ways_to_log_in(tenant, web, write):
    tenant.new_pair("mail")
    config = write("conf", "addr = ipc:///nonexistent\nkeys = mail\ntoken = wrong\ntoken-label = from the file\n")
    session = tenant.open(PKCS11_CONFIG=config, PKCS11_KEYS="web", TOKEN=None, TOKEN_FILE=write("token", tenant.token))
    assert session.module.token_info()[0] == "from the file" and session.labels() == ["web", "web"]


def test_with_no_address_the_slot_is_empty(tenant):
    module = tenant.load(ADDR=None, TOKEN=None)
    module.C_Initialize()
    assert module.listed("C_GetSlotList", 1) == []
    module.C_GetSlotInfo(module.slot, info := Block(bytes(112)))
    assert info.numbers()[12] & (ck.CKF_TOKEN_PRESENT | ck.CKF_REMOVABLE_DEVICE) == ck.CKF_REMOVABLE_DEVICE
    for call in module.token_info, lambda: Session(module):
        with fails("CKR_TOKEN_NOT_PRESENT"):
            call()


@pytest.mark.parametrize("settings,config,cause", [
    ({"ADDR": "http://127.0.0.1:1"}, "", "http://"),
    ({"NAMESPACE": "not a name"}, "", "namespace"),
    ({"PKCS11_MAKES_IV": "perhaps"}, "", "(?i)makes.iv"),
    ({"PKCS11_BACKEND": "floppy"}, "", "(?i)backend"),
    ({"PKCS11_TOKEN_LABEL": "x" * 33}, "", "(?i)token.label"),
    ({"PKCS11_KEYS": ",".join(["k"] * 65)}, "", "64"),
    ({"PKCS11_CONFIG": "/nonexistent/pkcs11.conf"}, "", "/nonexistent/pkcs11.conf"),
    ({}, "kyes = web\n", "line 1"),
    ({}, "\nno equals sign\n", "line 2"),
    ({}, "#" * (64 << 10) + "\n", "conf"),
], ids=["address", "namespace", "flag", "backend", "label", "patterns", "no-file", "name", "line", "size"])
def test_a_wrong_setting_fails_and_the_log_names_it(tenant, write, settings, config, cause):
    log = write("log", "")
    module = tenant.load(**{"PKCS11_CONFIG": write("conf", config), "PKCS11_LOG_FILE": log, **settings})
    assert module.code("C_Initialize") == "CKR_GENERAL_ERROR"
    assert module.code("C_GetInfo", Block(bytes(88))) == "CKR_CRYPTOKI_NOT_INITIALIZED"
    assert re.search(cause, log.read_text())


def test_initialize_reads_the_file_again_and_keeps_the_old_settings_if_it_has_no_address(cluster, tenant, write):
    module, common = tenant.load(ADDR=None, PKCS11_CONFIG=write("conf", "")), f"addr = {cluster.address()}\n"
    for config, label in (common, "keymill"), (common + "token-label = new", "new"), ("token-label = other", "new"):
        write("conf", config)
        module.C_Initialize()
        assert module.token_info()[0] == label
        module.C_Finalize()


def test_the_log_has_causes_and_no_secrets(tenant, web, tmp_path):
    log, pin, wrong_pin = tmp_path / "log", tenant.new_token("key.describe").secret, tenant.token[:-6] + "wrong0"
    session = tenant.open(TOKEN=None, PKCS11_LOG_FILE=log)
    with fails("CKR_PIN_INCORRECT"):
        session.login(wrong_pin)
    session.login(pin)
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        session.sign("ECDSA", session.one("PRIVATE_KEY", "web"), b"the data of the signature")
    with fails("CKR_ACTION_PROHIBITED"):
        session.create(**secret_attributes("AES", b"the secret value"), TOKEN=True)
    session.module.C_Finalize()

    text = log.read_text()
    assert "'sign'" in text and "'key.import'" in text
    assert not any(secret in text for secret in (pin[-20:], wrong_pin[-20:], "the data", "the secret"))


# ---- Logging in


def test_without_credentials_the_pin_is_the_token(tenant, web):
    session = tenant.open(TOKEN=None)
    assert session.module.token_info()[1] & ck.CKF_LOGIN_REQUIRED and session.find() == []
    for pin in "", "1234", tenant.token[:32], tenant.token + "x", tenant.token + "\0x":
        with fails("CKR_PIN_INCORRECT"):
            session.login(pin)
    session.login(tenant.token)
    key = session.one("PRIVATE_KEY", "web")
    check_signs(session, key, web)
    session.C_Logout()
    assert session.find() == session.find(LABEL="web") == []

    session.login(tenant.token)
    with fails("CKR_KEY_HANDLE_INVALID"):
        check_signs(session, key, web)
    signs(session, web)


@pytest.fixture(params=["token", "token-file", "role"])
def credentials(request, tenant, write) -> dict:
    if request.param == "role":
        tenant.kmsctl("role", "write", "app", "--policy", "admin", "--approle")
        made = tenant.api.CreateRoleSecret(role="app")
        return {"TOKEN": None, "NAMESPACE": tenant.name, "ROLE_ID": made.role_id, "SECRET_ID": made.secret_id}
    return {"TOKEN": None, "TOKEN_FILE": write("token", tenant.token)} if request.param == "token-file" else {}


def test_credentials_in_the_settings_need_no_pin(tenant, web, credentials):
    session = tenant.open(**credentials)
    signs(session, web)
    for pin in ["", *(["1234", "x" * 32] if credentials else [])]:
        session.login(pin)
        signs(session, web)
        session.C_Logout()
        assert session.find() == []
    for pin in ["x" * 33, *([] if credentials else ["1234"])]:
        with fails("CKR_PIN_INCORRECT"):
            session.login(pin)
    session.C_CloseSession()
    signs(Session(session.module), web)


def test_a_pin_takes_the_place_of_the_settings_and_of_what_they_could_see(tenant, web):
    tenant.new_pair("mail")
    session = tenant.open()
    assert len(session.find()) == 4
    session.login(tenant.new_token(*SIGNER, keys=("web",)).secret)
    assert session.labels() == ["web", "web"] and session.find(LABEL="mail") == []
    signs(session, web)


def test_after_a_revocation_a_new_login_brings_sessions_and_handles_back(tenant, web):
    token, session = tenant.new_token(*SIGNER), tenant.open(TOKEN=None)
    session.login(token.secret)
    key = session.one("PRIVATE_KEY", "web")
    session.create(**secret_attributes("AES", bytes(32)))
    tenant.api.RevokeToken(accessor=token.token.accessor)
    with fails("CKR_USER_NOT_LOGGED_IN"):
        check_signs(session, key, web)
    with fails("CKR_PIN_INCORRECT"):
        session.login(token.secret)
    session.login(tenant.token)
    check_signs(session, key, web)
    assert session.find(CLASS=ck.CKO_SECRET_KEY) == []


def test_a_token_file_is_read_again_when_its_token_is_refused(tenant, web, write):
    token = tenant.new_token(*SIGNER)
    session = tenant.open(TOKEN=None, TOKEN_FILE=write("token", token.secret))
    key = session.one("PRIVATE_KEY", "web")
    write("token", tenant.token)
    tenant.api.RevokeToken(accessor=token.token.accessor)
    check_signs(session, key, web)


def test_a_pin_is_renewed_if_it_can_be_and_otherwise_expires(tenant, web):
    def attempt(seconds: int) -> None:
        sessions = [tenant.open(TOKEN=None) for _ in range(2)]
        for session, is_fixed in zip(sessions, (False, True)):
            token = tenant.new_token(*SIGNER, ttl_seconds=seconds, not_renewable=is_fixed)
            session.login(token.secret)
        keys = [session.one("PRIVATE_KEY", "web") for session in sessions]
        wait_until(lambda: time.time() > token.token.expire_time + 1, "the end of the tokens' first lifetime")

        check_signs(sessions[0], keys[0], web)
        with fails("CKR_USER_NOT_LOGGED_IN"):
            check_signs(sessions[1], keys[1], web)
        sessions[1].login(tenant.token)
        check_signs(sessions[1], keys[1], web)
    with_short_lifetime(attempt, 3, 20)


# ---- Policies and the audit log


def test_describing_is_enough_to_find_a_key_by_its_name(tenant, web):
    session = tenant.open(TOKEN=tenant.new_token("key.describe", "sign").secret)
    signs(session, web)
    assert session.one("PRIVATE_KEY", ID=b"web:v1") == session.one("PRIVATE_KEY", "web")


def pair(session: Session) -> int:
    return session.generate_pair("EC_KEY_PAIR_GEN", {"EC_PARAMS": P256}, TOKEN=True)[1]


def store_certificate(session: Session) -> int:
    certificate = material.certificate(ec.generate_private_key(ec.SECP256R1()))
    return session.create(**certificate_attributes(certificate), TOKEN=True)


# The rows of the table in docs/pkcs11.md.
ACTIONS = {
    "sign": (["sign"], lambda session: session.sign("ECDSA", session.one("PRIVATE_KEY"), bytes(32))),
    "generate": (["key.create"], pair),
    "import": (["key.import"], lambda session: session.create(**secret_attributes("AES", bytes(32)), TOKEN=True)),
    "store": (["key.create", "key.import"], store_certificate),
    "change": (["key.update"], lambda session: session.set(session.one("PRIVATE_KEY"), LABEL="new")),
    "change-certificate": (["object.update"], lambda session: session.set(session.one("CERTIFICATE"), LABEL="new")),
    "destroy": (["key.delete"], lambda session: session.C_DestroyObject(session.one("PRIVATE_KEY"))),
    "destroy-public": (["key.update"], lambda session: session.C_DestroyObject(session.one("PUBLIC_KEY"))),
    "random": (["random"], lambda session: session.random(8)),
}


@pytest.mark.parametrize("name", ACTIONS)
def test_an_action_needs_the_grants_that_the_manual_names_and_no_others(tenant, name):
    grants, action = ACTIONS[name]
    session = tenant.open()
    pair(session)
    store_certificate(session)
    for missing in grants:
        session.login(tenant.new_token("key.list", "key.describe", *set(grants) - {missing}).secret)
        codes = {"sign": ["CKR_KEY_FUNCTION_NOT_PERMITTED"], "random": ["CKR_FUNCTION_FAILED", "CKR_ACTION_PROHIBITED"]}
        with fails(*codes.get(name, ["CKR_ACTION_PROHIBITED"])):
            action(session)
        session.C_Logout()
    session.login(tenant.new_token("key.list", "key.describe", *grants).secret)
    action(session)


def test_without_key_import_the_public_half_of_a_destroyed_pair_lasts_as_long_as_the_session(tenant):
    session = tenant.open(TOKEN=tenant.new_token("key.list", "key.describe", "key.create", "key.delete").secret)
    session.C_DestroyObject(pair(session))
    session.check(session.one("PUBLIC_KEY"), EC_PARAMS=P256)
    session.C_CloseSession()
    assert Session(session.module).find() == tenant.names() == []


def test_session_keys_need_grants_only_on_the_modules_own_names(tenant):
    token = tenant.new_token("key.create", "key.describe", "key.delete", "hmac", keys=("pkcs11.*",))
    session = tenant.open(TOKEN=token.secret)
    assert len(session.sign("SHA256_HMAC", session.generate("GENERIC_SECRET_KEY_GEN", VALUE_LEN=32), b"")) == 32
    assert len(tenant.names()) == 1
    session.C_CloseSession()
    assert tenant.names() == []


def test_reading_a_secret_needs_key_export(tenant):
    readable = {"EXTRACTABLE": True, "SENSITIVE": False}
    tenant.open().create(**secret_attributes("AES", bytes(32)), **readable, TOKEN=True, LABEL="k")
    allowed = tenant.open(TOKEN=tenant.new_token("key.describe", "key.export").secret)
    denied = tenant.open(TOKEN=tenant.new_token("key.describe").secret)
    assert allowed.get(allowed.one("SECRET_KEY", "k"), "VALUE") == bytes(32)
    with fails("CKR_ATTRIBUTE_SENSITIVE"):
        denied.get(denied.one("SECRET_KEY", "k"), "VALUE")


def test_changes_and_denials_are_audited_under_the_applications_name(tenant):
    session = tenant.open(TOKEN=tenant.new_token("key.*", principal="packager").secret)
    key = session.generate("GENERIC_SECRET_KEY_GEN", VALUE_LEN=32, TOKEN=True, LABEL="k")
    session.set(key, ID=b"\1")
    with fails("CKR_KEY_FUNCTION_NOT_PERMITTED"):
        session.sign("SHA256_HMAC", key, b"")
    session.C_DestroyObject(key)

    def records() -> set:
        listed = tenant.api.ListAudit(principal="packager", subject="k")
        return {(each.operation, each.outcome) for each in listed.records}
    wanted = {("key.create", "ok"), ("key.update", "ok"), ("hmac", "denied"), ("key.delete", "ok")}
    wait_until(lambda: records() == wanted, "the records")
