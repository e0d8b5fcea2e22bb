"""What a web page does in a login by GetAuthorizationUrl and LoginWithCode."""

import secrets
import urllib.parse

from harness.issuer import challenge_of, fields_of
from harness.rpc import Client


class WebPage:
    """One login. Keywords replace the fields of a request."""

    def __init__(self, client: Client, role: str, address: str = "https://keymill.example/ui/") -> None:
        self.client = client
        self.state, self.verifier = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.fields = {"role": role, "redirect_uri": address, "nonce": secrets.token_urlsafe()}
        self.grant: dict[str, str] = {}

    def begin(self, **changes: object) -> str:
        """The address that the browser goes to."""
        fields = {**self.fields, "state": self.state, "code_challenge": challenge_of(self.verifier), **changes}
        return self.client.GetAuthorizationUrl(**fields).url

    def come_back(self, url: str) -> None:
        answer = fields_of(urllib.parse.urlsplit(url).query)
        assert url.startswith(self.fields["redirect_uri"]) and answer["state"] == self.state
        self.grant = {**self.fields, "code": answer["code"], "code_verifier": self.verifier,
                      "issuer_url": answer["iss"]}

    def finish(self, **changes: object):
        return self.client.LoginWithCode(**self.grant | changes)
