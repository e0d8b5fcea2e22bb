"""A request that is sent again under its idempotency id gets its token or secret only while its sender may have it."""

import functools
import time

import pytest

from harness import unique, wait_until
from harness.issuer import Issuer, new_key
from harness.rpc import pb, refused
from harness.web_page import WebPage


@pytest.fixture(scope="module")
def own(make_module_cluster):
    """Not the shared cluster, which would keep issuers whose servers are gone."""
    return make_module_cluster()


@pytest.fixture
def issuer():
    server = Issuer()
    yield server
    server.stop()


def sent_twice(method, **fields):
    """Returns the reply, and a function that sends the request once more."""
    send = functools.partial(method, idempotency_id=unique("attempt"), **fields)
    reply = send()
    assert send() == reply
    return reply, send


def write_role(cluster, issuer, **changes) -> None:
    """It admits the issuer's alice, and is an AppRole too."""
    fields = {"policies": ["admin"], "issuer": issuer.name, "claims": [pb.Claim(name="sub", patterns=["alice"])],
              "approle": True, **changes}
    cluster.grpc().PutRole(role=pb.Role(name=issuer.name, **fields))


def trust(cluster, issuer) -> None:
    cluster.grpc().PutIssuer(issuer=pb.Issuer(name=issuer.name, url=issuer.url))
    write_role(cluster, issuer)


def by_jwt(cluster, issuer, **claims):
    return sent_twice(cluster.grpc("").Login, role=issuer.name, jwt=issuer.token(**claims))


def by_code(cluster, issuer):
    page = WebPage(cluster.grpc(""), issuer.name)
    page.come_back(issuer.authorize(page.begin()))
    return sent_twice(page.finish)


def with_secret(cluster, made):
    return sent_twice(cluster.grpc("").Login, role_id=made.role_id, secret_id=made.secret_id)


def by_lasting_secret(cluster, issuer):
    return with_secret(cluster, cluster.grpc().CreateRoleSecret(role=issuer.name))


def by_single_use_secret(cluster, issuer):
    return with_secret(cluster, cluster.grpc().CreateRoleSecret(role=issuer.name, uses=1))


@pytest.mark.parametrize("log_in", [by_jwt, by_code, by_lasting_secret, by_single_use_secret])
def test_a_login_is_not_repeated_once_its_token_or_role_has_gone(own, issuer, log_in):
    admin = own.grpc()
    trust(own, issuer)
    revoked, send_again = log_in(own, issuer)
    admin.RevokeToken(accessor=revoked.token.accessor)
    with refused("FAILED_PRECONDITION", "has expired or was revoked"):
        send_again()

    login, send_again = log_in(own, issuer)
    admin.PutPolicy(policy=pb.Policy(name="weaker", rules=[pb.Rule(operations=["random"])]))
    write_role(own, issuer, policies=["weaker"])
    with refused("FAILED_PRECONDITION", "has other policies"):
        send_again()

    admin.DeleteRole(name=issuer.name)
    with refused(*{by_jwt: ("FAILED_PRECONDITION", "no role"), by_code: ("FAILED_PRECONDITION", "was deleted")}.get(
            log_in, ("UNAUTHENTICATED", "invalid role or secret ID"))):
        send_again()
    assert list(admin.ListTokens(filter=pb.TokenFilter(role=issuer.name)).tokens) == [login.token]


def test_a_repeated_jwt_is_checked_against_the_present_claims_keys_and_issuer(own, issuer):
    trust(own, issuer)
    (_, send_jwt), (_, send_code) = by_jwt(own, issuer), by_code(own, issuer)
    write_role(own, issuer, claims=[pb.Claim(name="sub", patterns=["bob"])])
    with refused("PERMISSION_DENIED", "the claim 'sub' does not match"):
        send_jwt()

    issuer.keys["first"] = new_key()
    trust(own, issuer)
    with refused("UNAUTHENTICATED", "is not signed by any"):
        send_jwt()

    own.grpc().DeleteIssuer(name=issuer.name)
    with refused("PERMISSION_DENIED", "was deleted"):
        send_jwt()
    with refused("FAILED_PRECONDITION", "was deleted"):
        send_code()


def test_a_repeated_secret_may_have_been_used_up_by_others_but_not_revoked(own, issuer):
    admin = own.grpc()
    trust(own, issuer)
    used_up, revoked = (admin.CreateRoleSecret(role=issuer.name, uses=2) for _ in range(2))
    login, send_again = with_secret(own, used_up)
    with_secret(own, used_up)
    assert send_again() == login

    _, send_again = with_secret(own, revoked)
    admin.RevokeRoleSecret(role=issuer.name, accessor=revoked.secret.accessor)
    with refused("UNAUTHENTICATED", "invalid role or secret ID"):
        send_again()


def test_a_repeated_login_is_refused_once_its_credential_is_too_old(make_cluster, issuer):
    cluster = make_cluster()
    trust(cluster, issuer)
    expired = [(by_jwt(cluster, issuer, exp=int(time.time()) + 300)[1], "the JWT has expired"),
               (with_secret(cluster, cluster.grpc().CreateRoleSecret(role=issuer.name, ttl_seconds=300))[1], "invalid"),
               (by_code(cluster, issuer)[1], "retried only for 300 s"),
               (by_single_use_secret(cluster, issuer)[1], "retried only for 300 s")]
    valid = [by_jwt(cluster, issuer, exp=int(time.time()) + 3600), by_lasting_secret(cluster, issuer)]

    cluster.advance_database_clock("10 minutes")
    wait_until(lambda: cluster.metrics()["keymill_clock_skew_seconds"] < -500, "the coordinator to see the new time")
    for send_again, words in expired:
        with refused("UNAUTHENTICATED", words):
            send_again()
    for login, send_again in valid:
        assert send_again() == login


def test_a_made_token_or_secret_is_not_given_again_once_it_has_ended_or_could_not_be_made(own, issuer):
    admin, own_policy = own.grpc(), unique("policy")
    trust(own, issuer)
    admin.PutPolicy(policy=pb.Policy(name=own_policy, rules=[pb.Rule(operations=["random"])]))
    maker = own.grpc(admin.CreateToken(policies=["admin", own_policy]).secret)
    token, ask_for_token = sent_twice(maker.CreateToken, policies=["admin"])
    secret, ask_for_secret = sent_twice(maker.CreateRoleSecret, role=issuer.name)

    admin.PutPolicy(policy=pb.Policy(name=own_policy, deny=[pb.Rule(operations=["key.export"])]))
    for ask in ask_for_token, ask_for_secret:
        with refused("PERMISSION_DENIED", "has denials"):
            ask()

    admin.DeletePolicy(name=own_policy)
    assert (ask_for_token(), ask_for_secret()) == (token, secret)
    admin.RevokeToken(accessor=token.token.accessor)
    admin.RevokeRoleSecret(role=issuer.name, accessor=secret.secret.accessor)
    for ask in ask_for_token, ask_for_secret:
        with refused("FAILED_PRECONDITION", "was revoked; ask again with a new id"):
            ask()
