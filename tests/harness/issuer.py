"""An OpenID Connect issuer on loopback that a test can rotate, break and hang. PyJWT signs its tokens.

It has the authorization code flow with PKCE for a public client, and logs a browser in without asking anything.
"""

import base64
import hashlib
import http.server
import json
import secrets
import ssl
import threading
import time
import urllib.parse

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness.waiting import unique

DISCOVERY = "/.well-known/openid-configuration"


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def fields_of(query: str) -> dict[str, str]:
    return dict(urllib.parse.parse_qsl(query))


def challenge_of(verifier: str) -> str:
    return base64url(hashlib.sha256(verifier.encode()).digest())


def jwk_of(private_key, **members: object) -> dict:
    key = private_key.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        modulus = key.public_numbers().n.to_bytes(key.key_size // 8, "big")
        return {"kty": "RSA", "n": base64url(modulus), "e": "AQAB", **members}
    if isinstance(key, ec.EllipticCurvePublicKey):
        numbers, width = key.public_numbers(), (key.key_size + 7) // 8
        return {"kty": "EC", "crv": f"P-{key.key_size}", "x": base64url(numbers.x.to_bytes(width, "big")),
                "y": base64url(numbers.y.to_bytes(width, "big")), **members}
    point = key.public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
    return {"kty": "OKP", "crv": "Ed25519" if len(point) == 32 else "Ed448", "x": base64url(point), **members}


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


class Issuer:
    """`keys` holds private keys by id, and `replies` a status and a body that replace a path's own.

    `discovery` replaces members of the discovery document. `person` holds the arguments of `token` for whoever comes to
    the authorization endpoint next. With `refusal`, that endpoint sends the browser back with this error instead.
    """

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.name = unique("issuer")
        self.keys = {"first": new_key()}
        self.replies: dict[str, tuple[int, object]] = {}
        self.discovery: dict[str, object] = {}
        self.person: dict[str, object] = {}
        self.refusal = ""
        self._codes: dict[str, tuple[dict[str, str], dict[str, object]]] = {}
        self.requests: list[str] = []
        self.posted: list[bytes] = []
        self.answering = threading.Event()  # While it is clear, requests hang.
        self.answering.set()
        issuer = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self, form: bytes = b""):
                issuer.requests.append(self.path)
                issuer.answering.wait()
                path, location = self.path.partition("?")[0], "/elsewhere"
                if path in issuer.replies:
                    status, body = issuer.replies[path]
                elif path == "/auth":
                    status, body, location = 302, b"", issuer.authorize(self.path)
                elif path == "/token":
                    status, body = issuer._redeem(fields_of(form.decode()))
                else:
                    status, body = issuer._reply(path)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Location", location)
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self):
                form = self.rfile.read(int(self.headers["Content-Length"]))
                issuer.posted.append(form)
                self.do_GET(form)

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None  # A client that has given up.
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def _reply(self, path: str) -> tuple[int, object]:
        base = self.url.rstrip("/")
        discovery = {"issuer": self.url, "jwks_uri": f"{base}/keys", "token_endpoint": f"{base}/token",
                     "authorization_endpoint": f"{base}/auth?tenant=a", **self.discovery}
        documents = {DISCOVERY: discovery, "/keys": self.jwks()}
        return (200, documents[path]) if path in documents else (404, b"")

    def authorize(self, url: str) -> str:
        """Where the authorization endpoint sends a browser that opens this address."""
        asked = fields_of(urllib.parse.urlsplit(url).query)
        answer = {"state": asked["state"], "iss": self.url}
        is_valid = (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        if self.refusal or not is_valid or "openid" not in asked["scope"].split():
            answer["error"] = self.refusal or "invalid_request"
        else:
            answer["code"] = secrets.token_urlsafe()
            self._codes[answer["code"]] = asked, dict(self.person)
        return asked["redirect_uri"] + ("&" if "?" in asked["redirect_uri"] else "?") + urllib.parse.urlencode(answer)

    def _redeem(self, form: dict[str, str]) -> tuple[int, object]:
        """Like some real providers, it quotes the code when it refuses."""
        asked, person = self._codes.pop(form["code"], ({}, {}))
        proven = {"client_id": form["client_id"], "redirect_uri": form["redirect_uri"],
                  "code_challenge": challenge_of(form["code_verifier"])}
        if form["grant_type"] != "authorization_code" or not proven.items() <= asked.items():
            return 400, {"error": "invalid_grant", "error_description": f"Invalid code: {form['code']}"}
        claims = {"aud": asked["client_id"], "nonce": asked["nonce"], **person}
        return 200, {"token_type": "Bearer", "access_token": "unused", "id_token": self.token(**claims)}

    def jwks(self) -> dict:
        return {"keys": [jwk_of(key, kid=kid) for kid, key in self.keys.items()]}

    def token(self, kid: str = "first", algorithm: str = "ES256", key=None, **changes: object) -> str:
        """A claim that is None is left out."""
        claims = {"iss": self.url, "sub": "alice", "aud": "keymill", "exp": int(time.time()) + 600, **changes}
        return jwt.encode({name: value for name, value in claims.items() if value is not None}, key or self.keys[kid],
                          algorithm, {"kid": kid})

    def trust(self, cluster, *role_options: object) -> None:
        """Writes the issuer, and a role of the same name that admits alice unless the options say otherwise."""
        cluster.kmsctl("issuer", "write", self.name, "--url", self.url)
        cluster.kmsctl("role", "write", self.name, "--policy", "admin", "--issuer", self.name,
                       *(role_options or ("--claim", "sub=alice")))

    def stop(self) -> None:
        self.answering.set()
        self.server.shutdown()
        self.server.server_close()
