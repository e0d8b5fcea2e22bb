"""An OpenID Connect issuer on loopback that a test can rotate, break and hang. PyJWT signs its tokens."""

import base64
import http.server
import json
import ssl
import threading
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness.waiting import unique

DISCOVERY = "/.well-known/openid-configuration"


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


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
    """`keys` holds private keys by id, and `replies` a status and a body that replace a path's own."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.name = unique("issuer")
        self.keys = {"first": new_key()}
        self.replies: dict[str, tuple[int, object]] = {}
        self.requests: list[str] = []
        self.posted: list[bytes] = []
        self.answering = threading.Event()  # While it is clear, requests hang.
        self.answering.set()
        issuer = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.requests.append(self.path)
                issuer.answering.wait()
                status, body = issuer.replies.get(self.path) or issuer._reply(self.path)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self):
                issuer.posted.append(self.rfile.read(int(self.headers["Content-Length"])))
                self.do_GET()

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None  # A client that has given up.
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def _reply(self, path: str) -> tuple[int, object]:
        documents = {DISCOVERY: {"issuer": self.url, "jwks_uri": self.url.rstrip("/") + "/keys"}, "/keys": self.jwks()}
        return (200, documents[path]) if path in documents else (404, b"")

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
