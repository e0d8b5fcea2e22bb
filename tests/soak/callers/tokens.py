"""Tokens that are made or logged in for, used, and revoked."""

import random
import time

from harness import unique, wait_until
from harness.issuer import Issuer
from harness.web_page import WebPage
from soak.clients import is_refused
from soak.connections import Connections, new_connection
from soak.load import Caller
from soak.servers import Servers

KEY = "aes256-gcm96"
# A coordinator that has fallen behind the database holds calls back this long, and then serves from its caches.
HOLD_BACK_SECONDS = 0.5


class Tokens(Caller):
    """Each round revokes a token that a coordinator has cached, and now and then keeps one for the end."""

    pause_seconds = 2

    def __init__(self, servers: Servers) -> None:
        self.servers, self.connections = servers, Connections(servers, "gRPC")
        self.revoked: list[str] = []
        self.kept: list[str] = []

    def new_tokens(self, rng: random.Random) -> list[str]:
        """The first, and those that must end with it."""
        with self.connections.use(rng) as admin:
            secrets = [admin.CreateToken(policies=["admin"], principal=unique("caller")).secret]
        if self.servers.is_upgraded:
            with self._connect(rng, "gRPC", secrets[0]) as parent:
                secrets.append(parent.CreateToken(policies=["admin"], ends_with_parent=True).secret)
        return secrets

    def _connect(self, rng: random.Random, front: str, token: str):
        return new_connection(self.servers, front, rng.choice(self.servers.running_coordinators()), token)

    def round(self, rng: random.Random) -> None:
        secrets = self.new_tokens(rng)
        if not self.kept or rng.random() < 0.1:
            self.kept += secrets
            return

        revoking = using = rng.choice(self.servers.running_coordinators())
        fronts = ["libkeymill", "gRPC", "Transit"]
        if self.servers.is_upgraded:  # Release 1.0.0 answers before its other coordinators know.
            using, fronts = rng.choice(self.servers.running_coordinators()), [*fronts, "JSON API"]

        with new_connection(self.servers, rng.choice(fronts), using, secrets[-1]) as holder:
            holder.Encrypt(key=KEY)
            began = time.monotonic()
            with new_connection(self.servers, "gRPC", revoking, secrets[0]) as owner:
                owner.RevokeSelf()
            self.revoked += secrets
            self.servers.tally.note("token revoked")

            if not is_refused("UNAUTHENTICATED", holder.Encrypt, key=KEY):
                has_stalled = using is not revoking and time.monotonic() - began >= HOLD_BACK_SECONDS
                assert has_stalled, "a revoked token was served"
                self.servers.tally.note("revocation reached a stalled coordinator late")
                wait_until(lambda: is_refused("UNAUTHENTICATED", holder.Encrypt, key=KEY), "the token to be refused")

    def check_kept(self, rng: random.Random) -> None:
        assert self.revoked and self.kept
        for secret in self.revoked + self.kept:
            with self._connect(rng, "Transit", secret) as holder:
                assert is_refused("UNAUTHENTICATED", holder.Encrypt, key=KEY) == (secret not in self.kept)


class Logins(Tokens):
    """The same with the tokens of an AppRole, of an issuer's JWT, and of a web page's login, in turn."""

    pause_seconds = 1

    def __init__(self, servers: Servers, issuer: Issuer) -> None:
        super().__init__(servers)
        self.issuer, self.turns = issuer, 0
        cluster, lifetime = servers.cluster, ["--ttl", "30d"]
        cluster.kmsctl("policy", "put", "sealer", "--allow", "encrypt", "--keys", KEY)
        cluster.kmsctl("role", "write", "job", "--policy", "sealer", "--approle", *lifetime)
        cluster.kmsctl("issuer", "write", issuer.name, "--url", issuer.url)
        cluster.kmsctl("role", "write", "staff", "--policy", "sealer", "--issuer", issuer.name,
                       "--claim", "sub=staff-*", *lifetime)

    def new_tokens(self, rng: random.Random) -> list[str]:
        self.turns += 1
        way = [self._with_secret, self._with_jwt, self._from_web_page][self.turns % 3]
        secret, principal = way(rng)
        with self._connect(rng, "gRPC", secret) as holder:
            token = holder.DescribeSelf().token
            assert (token.principal, token.policies) == (principal, ["sealer"])
            assert is_refused("PERMISSION_DENIED", holder.RotateKey, key=KEY)
        return [secret]

    def _with_secret(self, rng: random.Random) -> tuple[str, str]:
        with self.connections.use(rng) as admin:
            made = admin.CreateRoleSecret(role="job", uses=1)
        ids = {"role_id": made.role_id, "secret_id": made.secret_id}
        with self._connect(rng, "Transit", "") as anyone:
            secret = anyone.Login(**ids).secret
            assert is_refused("INVALID_ARGUMENT", anyone.Login, **ids), "a secret for one login gave two"
        self.servers.tally.note("login with an AppRole")
        return secret, "approle:job"

    def _with_jwt(self, rng: random.Random) -> tuple[str, str]:
        person = unique("staff")
        with self._connect(rng, "gRPC", "") as anyone:
            secret = anyone.Login(role="staff", jwt=self.issuer.token(sub=person)).secret
            assert is_refused("PERMISSION_DENIED", anyone.Login, role="staff", jwt=self.issuer.token(sub="visitor"))
        self.servers.tally.note("login with a JWT")
        return secret, f"oidc:{self.issuer.name}:{person}"

    def _from_web_page(self, rng: random.Random) -> tuple[str, str]:
        person = unique("staff")
        self.issuer.person = {"sub": person}
        with self._connect(rng, "JSON API", "") as anyone:
            page = WebPage(anyone, "staff")
            page.come_back(self.issuer.authorize(page.begin()))
            secret = page.finish().secret
        self.servers.tally.note("login from a web page")
        return secret, f"oidc:{self.issuer.name}:{person}"
