"""Who a KMIP client is, and whose objects it reaches."""

import concurrent.futures
import dataclasses
import datetime
import hashlib
import ipaddress
import signal
import ssl

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from harness import unique, wait_until
from harness.docs import run_example
from harness.kmip import GRANTS, Endpoint, Kmip, KmipError, issue_certificate, new_client, refused, symmetric_key
from harness.recovery import empty_database
from harness.rpc import pb, refused as call_refused
from harness.ttlv import T

GCM = {"BlockCipherMode": "GCM", "CryptographicAlgorithm": "AES", "RandomIV": True}
NOT_ADMITTED = "AuthenticationNotSuccessful"


def certify(cluster, common_names=("client",), names=()):
    """A certificate from the port's authority, with names that kmsctl would not give it."""
    port, key = Endpoint.of(cluster), ec.generate_private_key(ec.SECP256R1())
    authority = x509.load_pem_x509_certificate(port.ca.read_bytes())
    subject = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Example"),
                         *(x509.NameAttribute(NameOID.COMMON_NAME, name) for name in common_names)])
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(authority.subject, subject, key.public_key(), x509.random_serial_number(),
                                      now - day, now + day)
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    signer = serialization.load_pem_private_key(port.ca.with_suffix(".key").read_bytes(), None)
    path = cluster.scratch / unique("client")
    path.write_bytes(builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
                     + key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                         serialization.NoEncryption()))
    return dataclasses.replace(port, cert=path, key=path)


def bind(admin, name=None, policy="admin", **binding):
    role = pb.Role(name=name or unique("role"), policies=[policy], kmip=pb.KmipBinding(**{"scope": "any", **binding}))
    admin.PutRole(role=role)
    return role


def stored_role(admin, name):
    [role] = [each for each in admin.ListRoles().roles if each.name == name]
    return role


def is_admitted(endpoint):
    with Kmip(endpoint) as client:
        try:
            client.locate(Name="nothing")
        except KmipError as error:
            assert error.reason == NOT_ADMITTED, error
            return False
    return True


def logins(cluster, outcome, words):
    """The details of the audit records of logins."""
    rows = cluster.psql(f"SELECT detail FROM audit_records WHERE operation = 'login' AND outcome = '{outcome}'")
    return [row for row in rows.splitlines() if words in row]


def refusal_record(cluster, endpoint, words):
    """Records of strangers' denials have a rate limit, which other tests share."""
    return wait_until(lambda: not is_admitted(endpoint) and logins(cluster, "denied", words), "the record")[0]


def encrypt(client, key):
    return client.call("Encrypt", UniqueIdentifier=key, CryptographicParameters=GCM, Data=b"text")["Data"]


def failures(client, key):
    """How each operation on the object fails, apart from its identifier."""
    identifier = T.UniqueIdentifier(key)
    attribute = T.NewAttribute(client.attribute(x_a="b")) if client.is_version_2 else client.attribute(x_a="b")
    requests = {"Get": [], "GetAttributes": [], "GetAttributeList": [], "Check": [], "Activate": [], "Destroy": [],
                "ReKey": [], "AddAttribute": [attribute], "ModifyAttribute": [attribute],
                "Revoke": [T.RevocationReason(RevocationReasonCode="KeyCompromise")],
                "Encrypt": [T.CryptographicParameters(**GCM), T.Data(b"text")], "MAC": [T.Data(b"text")],
                "Sign": [T.Data(b"text")]}
    errors = {name: client.fails(name, identifier, *parts) for name, parts in requests.items()}
    return {name: (error.reason, error.message.replace(key, "ID")) for name, error in errors.items()}


def assert_looks_missing(client, key):
    for version, reason in (("1.4", "ItemNotFound"), ("2.1", "ObjectNotFound")):
        missing = failures(client.at(version), f"kmip.{client.scope}.{'0' * 32}")
        assert {each for each, _ in missing.values()} == {reason}
        assert failures(client.at(version), key) == missing


@pytest.fixture
def tenant(cluster, api):
    """A new namespace, with its name and a token of its own admin."""
    name = unique("ns")
    api.CreateNamespace(name=name)
    return name, cluster.grpc(namespace=name).CreateToken(policies=["admin"]).secret


# ---- Whose objects

def test_another_clients_object_looks_like_a_missing_one(make_kmip):
    owner, other = make_kmip(), make_kmip()
    key = owner.create(Name="orders", active=True)
    assert_looks_missing(other, key)
    assert other.locate() == other.locate(Name="orders") == []
    own = other.create(Name="orders")
    assert (owner.locate(), other.locate()) == ([key], [own])
    assert owner.state(key) == "Active" and len(encrypt(owner, key)) == 4


def test_a_policy_shares_a_scope_or_one_object(make_kmip):
    owner = make_kmip()
    first, second = owner.create(active=True), owner.create(active=True)
    reads = ["key.list", "key.describe", "key.export"]
    reader = make_kmip(rules=[pb.Rule(operations=reads, keys=[f"kmip.{owner.scope}.*"])])
    assert set(reader.locate()) == {first, second} and reader.get(first) == owner.get(first)
    with refused("PermissionDenied"):
        encrypt(reader, first)
    with refused("PermissionDenied"):
        reader.revoke(first)

    guest = make_kmip(rules=[pb.Rule(operations=[*reads, "encrypt"], keys=[first])])
    assert guest.locate() == [first] and len(encrypt(guest, first)) == 4
    assert_looks_missing(guest, second)


def test_the_same_scope_in_another_namespace_is_another_scope(cluster, make_kmip, tenant):
    here = make_kmip()
    there = make_kmip(scope=here.scope, namespace=tenant[0])
    key, theirs = here.create(active=True), there.create()
    assert_looks_missing(there, key)
    assert (here.locate(), there.locate()) == ([key], [theirs])
    assert cluster.grpc(tenant[1]).DescribeKey(key=theirs).key.name == theirs
    records = cluster.grpc(tenant[1]).ListAudit(principal=f"kmip:san:{there.role}", outcome="ok").records
    assert {"login", "key.create"} <= {record.operation for record in records}


def test_a_renewed_certificate_keeps_its_objects_when_the_old_one_is_revoked(cluster, make_kmip):
    old = make_kmip()
    key = old.register(symmetric_key(bytes(range(32))))
    renewed = certify(cluster, names=[x509.DNSName("other.example.org"), x509.DNSName(old.role)])
    [fingerprint] = {token.kmip_certificate for token in cluster.grpc().ListTokens(filter={"role": old.role}).tokens}
    with Kmip(renewed) as new:
        assert new.get(key) == bytes(range(32))
        cluster.kmsctl("cluster", "revoke-certificate", fingerprint)
        with refused(NOT_ADMITTED):
            old.get(key)
        assert "is revoked" in refusal_record(cluster, old.endpoint, fingerprint)
        assert new.get(key) == bytes(range(32))
    cluster.kmsctl("cluster", "revoke-certificate", "--cert", old.endpoint.cert, "--undo")
    wait_until(lambda: is_admitted(old.endpoint), "the refusal to be forgotten")


def test_native_keys_are_out_of_reach_whatever_their_names_and_the_policy(cluster, make_kmip, tenant):
    admin = cluster.grpc(tenant[1])
    client = make_kmip(rules=[pb.Rule(operations=["*"], keys=["*"])], namespace=tenant[0])
    for name in ("orders", f"kmip.{client.scope}.{'a' * 32}"):
        before = admin.CreateKey(key=name, exportable=True, deletion_allowed=True).key
        assert_looks_missing(client, name)
        after = admin.DescribeKey(key=name).key
        del before.versions[:], after.versions[:]  # A coordinator that caches a key leases nonces.
        assert after == before
    assert client.locate() == []


def test_forbid_export_holds_for_the_objects_made_under_it_for_ever(api, make_kmip):
    client = make_kmip()
    earlier, role = client.create(), stored_role(api, client.role)
    role.kmip.forbid_export = True
    api.PutRole(role=role)
    private, public = client.create_pair(CryptographicAlgorithm="ECDSA", CryptographicLength=256)
    secrets = [client.create(active=True), client.register(symmetric_key(bytes(32))), private]
    role.kmip.forbid_export = False
    api.PutRole(role=role)
    secrets.append(client.call("ReKey", UniqueIdentifier=secrets[0])["UniqueIdentifier"])

    for key in secrets:
        with refused("NotExtractable"):
            client.get(key)
        assert not api.DescribeKey(key=key).key.exportable
    assert len(client.get(earlier)) == 32 and client.get(public) and len(encrypt(client, secrets[0])) == 4


# ---- Matching a certificate

def test_a_certificate_must_match_exactly_one_role_in_the_cluster(cluster, api, tenant):
    domain = unique("domain")
    endpoint = certify(cluster, names=[x509.DNSName(f"db.{domain}"),
                                       x509.UniformResourceIdentifier(f"spiffe://{domain}/db")])
    assert "no role binds" in refusal_record(cluster, endpoint, f"'db.{domain} spiffe://{domain}/db'")
    first = bind(api, certificate_names=[f"*.{domain}", f"db.{domain}", f"db.{domain}"])
    wait_until(lambda: is_admitted(endpoint), "the refusal to be forgotten")

    second = bind(cluster.grpc(namespace=tenant[0]), certificate_names=[f"spiffe://{domain}/*"])
    api.PutRole(role=first)
    record = refusal_record(cluster, endpoint, f"{tenant[0]}/{second.name}")
    assert f"default/{first.name}" in record
    with Kmip(endpoint) as client:
        assert tenant[0] not in client.fails("Locate").message
    api.DeleteNamespace(name=tenant[0])
    wait_until(lambda: is_admitted(endpoint), "the refusal to be forgotten")


def test_a_pattern_cannot_lock_out_the_clients_of_another_role(cluster, api, tenant):
    domain, elsewhere = unique("domain"), cluster.grpc(namespace=tenant[0])
    first = bind(api, certificate_names=[f"db.a.{domain}", f"*.b.{domain}"])
    for name in (f"*.a.{domain}", f"db.b.{domain}", f"*.c.b.{domain}", f"*b.{domain}"):
        with call_refused("ALREADY_EXISTS", f"the role '{first.name}' of the namespace 'default'"):
            bind(elsewhere, first.name, certificate_names=[unique("host"), name])
    bind(elsewhere, certificate_names=[f"*.c.{domain}", f"spiffe://x/a.b.{domain}"], common_names=[f"db.b.{domain}"])
    bind(api, first.name, certificate_names=[f"*.a.{domain}", f"db.b.{domain}"])
    assert is_admitted(certify(cluster, names=[x509.DNSName(f"db.a.{domain}")]))


def test_a_roles_other_certificate_names_admit_nobody_to_the_kmip_port(cluster, api):
    name = unique("host")
    api.PutRole(role=pb.Role(name=name, policies=["admin"], certificate_names=[name],
                             kmip=pb.KmipBinding(certificate_names=[unique("host")], scope="any")))
    assert not is_admitted(issue_certificate(cluster, name))


def test_a_common_name_counts_only_exactly_and_alone(cluster, api):
    name, host = f"NAS {unique('größe')}, *", unique("host")
    bind(api, common_names=[name, f"{host}.common"], certificate_names=[f"{host}.dns", f"*.{host}"])
    assert is_admitted(certify(cluster, [name]))
    assert is_admitted(certify(cluster, [name], [x509.IPAddress(ipaddress.ip_address("192.0.2.1"))]))
    assert logins(cluster, "ok", f"principal=kmip:cn:{name} ")

    for common_names in ([name.lower()], [name + " "], [name[:-1] + "x"], [name + "\0x"], [name, "b"], ["b", name], [],
                         [f"{host}.dns"], [f"a.{host}"]):
        assert not is_admitted(certify(cluster, common_names)), common_names
    for other in (x509.DNSName(f"{host}.common"), x509.DNSName(f"a {host}.dns"), x509.DNSName(f"{host}.dns\0"),
                  x509.UniformResourceIdentifier(f"spiffe://elsewhere/a.{host}")):
        assert not is_admitted(certify(cluster, [name], [other])), other
    assert "no role binds" in refusal_record(cluster, certify(cluster, [name + "2"]), f"common name '{name}2'")


def test_a_certificate_with_no_usable_name_is_told_its_fingerprint(cluster, api):
    name = unique("host")
    bind(api, common_names=[name], certificate_names=[f"*.{name}"])
    endpoint = certify(cluster, [name], [x509.DNSName(f"{'a' * 1024}.{name}")])
    key = x509.load_pem_x509_certificate(endpoint.cert.read_bytes()).public_key()
    der = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    with Kmip(endpoint) as client, refused(NOT_ADMITTED, hashlib.sha256(der).hexdigest()):
        client.locate()


def test_bad_bindings_and_names_that_are_taken_are_refused(cluster, api, tenant):
    name = unique("host")
    for binding, words in (({}, "1 to 64"), ({"common_names": [str(i) for i in range(65)]}, "1 to 64"),
                           ({"certificate_names": ["a b"]}, "DNS name"), ({"common_names": ["a\n"]}, "control"),
                           ({"common_names": [""]}, "1 to 256"), ({"common_names": [name], "scope": ""}, "scope"),
                           ({"common_names": [name], "scope": "a.b"}, "scope")):
        with call_refused("INVALID_ARGUMENT", words):
            bind(api, **binding)
    with call_refused("INVALID_ARGUMENT", "at least 2 seconds"):
        api.PutRole(role=pb.Role(name=name, policies=["admin"], ttl_seconds=1,
                                 kmip=pb.KmipBinding(common_names=[name], scope="any")))
    assert "--kmip-scope" in cluster.kmsctl_fails("role", "write", "r", "--policy", "admin", "--kmip-common-name", name,
                                                  status=2)

    cluster.kmsctl("role", "write", name, "--policy", "admin", "--kmip-scope", "s", "--kmip-forbid-export",
                   "--kmip-certificate-name", f"{name},*.{name}", "--kmip-common-name", f"{name}, Inc")
    assert f"s: {name}, *.{name}, CN={name}, Inc (no export)" in cluster.kmsctl("role", "list").decode()
    elsewhere = cluster.grpc(namespace=tenant[0])
    for binding in ({"certificate_names": [name]}, {"certificate_names": [f"*.{name}"]},
                    {"common_names": ["free", f"{name}, Inc"]}):
        with call_refused("ALREADY_EXISTS", f"the role '{name}' of the namespace 'default'"):
            bind(elsewhere, name, **binding)
    assert not elsewhere.ListRoles().roles
    api.DeleteRole(name=name)
    bind(elsewhere, certificate_names=[name])


def test_only_an_admin_of_the_default_namespace_sets_changes_or_removes_a_binding(cluster, api, tenant):
    own = cluster.grpc(tenant[1])
    role = bind(cluster.grpc(namespace=tenant[0]), certificate_names=[unique("host")])
    [name] = role.kmip.certificate_names
    for attempt in (lambda: bind(own, certificate_names=[unique("host")]),
                    lambda: bind(own, role.name, certificate_names=[name, "*"]),
                    lambda: bind(own, role.name, certificate_names=[name], scope="other"),
                    lambda: own.PutRole(role=pb.Role(name=role.name, policies=["admin"], approle=True)),
                    lambda: own.DeleteRole(name=role.name)):
        with call_refused("PERMISSION_DENIED", "only an admin of the default namespace"):
            attempt()
    role.rate_limit = 5
    assert own.PutRole(role=role).role.rate_limit == 5

    writer = cluster.grpc(cluster.new_token(["role.write"]))
    with call_refused("PERMISSION_DENIED", "only an admin of the default namespace"):
        bind(writer, policy=writer.DescribeSelf().token.policies[0], certificate_names=[unique("host")])


# ---- Tokens

def test_a_change_to_the_role_holds_at_once_on_an_open_connection(cluster, api, make_kmip):
    client = make_kmip(approle=True)
    key, role = client.create(active=True), stored_role(api, client.role)
    secret = api.CreateRoleSecret(role=role.name)
    other_way_in = cluster.grpc(cluster.grpc("").Login(role_id=secret.role_id, secret_id=secret.secret_id).secret)

    api.RevokeTokens(filter={"principal": f"kmip:san:{role.name}"})
    assert len(encrypt(client, key)) == 4
    role.policies[:], role.kmip.scope = ["admin"], unique("scope")
    api.PutRole(role=role)
    assert client.create().startswith(f"kmip.{role.kmip.scope}.")
    assert other_way_in.DescribeSelf().token.role == role.name

    api.DeleteRole(name=role.name)
    with refused(NOT_ADMITTED):
        encrypt(client, key)


def test_a_client_outlives_its_token(cluster, make_kmip):
    client = make_kmip(ttl_seconds=3)
    key = client.create(active=True)
    wait_until(lambda: not cluster.grpc().ListTokens(filter={"role": client.role}).tokens, "the token to expire")
    assert len(encrypt(client, key)) == 4
    count = len(logins(cluster, "ok", client.role))
    wait_until(lambda: encrypt(client, key) and len(logins(cluster, "ok", client.role)) > count, "the next login")


# ---- A cluster of its own

@pytest.fixture(scope="module")
def site(make_module_cluster):
    """It gets the port after it has started. One front thread makes the number of logins exact."""
    cluster = make_module_cluster("--coordinator-arg=--front-threads=1", coordinators=2)
    assert "KEYMILL_KMIP_ADDR" not in cluster.env
    cluster.up("--kmip")
    return cluster


def test_dev_up_gives_a_strict_client_both_versions_of_tls_and_keeps_its_objects(site):
    port = Endpoint.of(site)
    assert site.env["KEYMILL_KMIP_ADDR"] == port.address
    for version, host in ((ssl.TLSVersion.TLSv1_2, "localhost"), (ssl.TLSVersion.TLSv1_3, "127.0.0.1")):
        context = port.context()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.minimum_version = context.maximum_version = version
        dataclasses.replace(port, address=f"{host}:{port.port}").connect(context).close()
    assert set(site.grpc().GetPolicy(name="kmip-dev").policy.rules[0].operations) == set(GRANTS)

    with Kmip(port) as client:
        key = client.register(symmetric_key(b"k" * 32))
    files = [path.read_bytes() for path in (port.ca, port.cert, port.key)]
    site.kill("coordinator-2")
    site.up()
    assert key.startswith("kmip.dev.") and [path.read_bytes() for path in (port.ca, port.cert, port.key)] == files
    with Kmip(Endpoint.of(site, 2)) as client:
        assert client.get(key) == b"k" * 32


def test_connections_share_one_login_and_one_refusal(site):
    client = new_client(site)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_admitted, [client.endpoint] * 24))
    assert len(logins(site, "ok", client.role)) == 1

    def attempts():
        return sum(count for name, count in site.metrics().items()
                   if name.startswith("keymill_calls_total") and '"Login"' in name)
    with Kmip(issue_certificate(site, unique("stranger"))) as stranger:
        before = attempts()

        def is_answered_without_login():
            count = attempts()
            return stranger.fails("Locate").reason == NOT_ADMITTED and attempts() == count
        wait_until(is_answered_without_login, "a refusal to be remembered")
        assert attempts() > before


def test_deleting_a_role_shuts_its_clients_out_of_every_coordinator(site):
    client = new_client(site)
    with Kmip(dataclasses.replace(client.endpoint, address=site.front("kmip", 2))) as far:
        key = far.create(active=True)
        assert len(encrypt(far, key)) == 4
        site.grpc().DeleteRole(name=client.role)
        with refused(NOT_ADMITTED):
            encrypt(far, key)


def test_a_token_that_ends_right_after_its_login_is_replaced_a_few_times(site):
    """As when a role is written twice in a row. Here the database drops the next tokens."""
    site.psql("CREATE SEQUENCE lost; CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS "
              "$$BEGIN RETURN CASE WHEN nextval('lost') > 6 THEN NEW END; END$$; "
              "CREATE TRIGGER lose BEFORE INSERT ON tokens FOR EACH ROW EXECUTE FUNCTION lose()")
    try:
        with new_client(site) as client:
            assert client.fails("Locate").reason == NOT_ADMITTED
            assert len(logins(site, "ok", client.role)) == 4
            assert client.locate() == []
    finally:
        site.psql("DROP FUNCTION lose CASCADE; DROP SEQUENCE lost")


def test_the_manuals_example_admits_a_client(site, tmp_path):
    port = Endpoint.of(site)
    run_example("kmip-access.md", "Adding a client", tmp_path, {**site.env, "PKI": str(port.ca.parent)})
    files = {"cert": port.ca.with_name("mysql.crt"), "key": port.ca.with_name("mysql.key")}
    with Kmip(dataclasses.replace(port, **files)) as client:
        key = client.register(symmetric_key(b"m" * 32), Name="table", active=True)
        assert client.locate(Name="table") == [key] and client.get(key) == b"m" * 32
        client.revoke(key)
        client.destroy(key)


def test_a_forged_row_of_the_index_admits_nobody_and_doctor_names_it(site):
    name, doctor = unique("host"), ("doctor", "--root-key", site.dir / "root.key")
    site.psql(f"INSERT INTO kmip_names VALUES ('name', '{name}', 'default', 'kmip-dev')")
    with Kmip(issue_certificate(site, name)) as client:
        assert client.fails("Locate").reason == "GeneralFailure"
    assert not logins(site, "ok", name)
    assert b"KMIP names disagrees with the role 'kmip-dev'" in site.run("kmsctl", *doctor, status=1).stdout
    site.grpc().PutRole(role=stored_role(site.grpc(), "kmip-dev"))
    site.kmsctl(*doctor)


def test_a_restore_brings_the_bindings_back(site, tmp_path):
    bind(site.grpc(), certificate_names=["a.example.org", "*.example.net"], common_names=["NAS 1"])
    root, url = ("--root-key", site.dir / "root.key"), empty_database(site)
    site.kmsctl("backup", "--out", tmp_path / "backup", *root)
    site.kmsctl("restore", "--in", tmp_path / "backup", *root, KEYMILL_DATABASE_URL=url)
    query = "SELECT * FROM kmip_names ORDER BY kind, name"
    restored = site.run("psql", "-XAtc", query, url).stdout.decode().strip()
    assert restored == site.psql(query) and "common|NAS 1" in restored


def test_a_client_is_served_on_new_connections_while_the_database_is_down(site):
    with new_client(site) as client:
        key = client.create(active=True)
        encrypt(client, key)
        site.kill("postgres", signal.SIGINT)
        try:
            client.close()
            assert len(encrypt(client, key)) == 4
            with Kmip(certify(site)) as newcomer:
                assert newcomer.fails("Locate").reason == "GeneralFailure"
        finally:
            site.up()


# ---- State files

def test_apply_moves_names_between_roles_and_dump_gives_them_back(cluster, tenant, tmp_path):
    one, two, three = (unique("host") for _ in range(3))
    path, place = tmp_path / "state.yaml", ("--namespace", tenant[0])

    def write(**bindings):
        roles = {name: {"policies": ["admin"], "kmip": {**binding, "scope": "s"}} for name, binding in bindings.items()}
        path.write_text(yaml.safe_dump({"version": 1, "roles": roles}))
        return {name: role["kmip"] for name, role in roles.items()}

    for bindings in ({"a": {"certificate_names": [one]}, "b": {"common_names": [f"{two}: #"], "forbid_export": True}},
                     {"a": {"common_names": [f"{two}: #"]}, "b": {"certificate_names": [one, three]}},
                     {"a": {"certificate_names": [three]}, "b": {"certificate_names": [one]}},
                     {"a": {"certificate_names": [three]}, "b": {"certificate_names": [f"*.{one}"]}},
                     {"a": {"certificate_names": [f"a.{one}"]}, "b": {"certificate_names": [f"b.{one}"]}},
                     {"A": {"certificate_names": [one, three]}}):
        wanted = write(**bindings)
        cluster.kmsctl("apply", "--in", path, "--prune", "--yes", *place)
        for form in ((), ("--json",)):
            path.write_bytes(cluster.kmsctl("dump", *form, *place))
            dumped = yaml.safe_load(path.read_text())["namespaces"][tenant[0]]["roles"]
            assert {name: role["kmip"] for name, role in dumped.items()} == wanted
            assert cluster.kmsctl_json("apply", "--in", path, KEYMILL_TOKEN=tenant[1])["changes"] == []

    write(A={"certificate_names": [one]})
    assert "only an admin of the default" in cluster.kmsctl_fails("apply", "--in", path, KEYMILL_TOKEN=tenant[1])
    for other in (one, f"*{one}"):
        write(A={"certificate_names": [one]}, B={"certificate_names": [other]})
        message = cluster.kmsctl_fails("apply", "--in", path, *place)
        assert "binds one of its KMIP names too" in message and "nothing was changed" in message
