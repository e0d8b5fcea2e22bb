"""ECDH and X25519, with Python's cryptography as the peer."""

import base64
import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, x25519

from harness import run, unique
from harness.keys import import_key, new_key, pkcs8, public_pem
from harness.rpc import refused

CURVES = {"ecdh-p256": ec.SECP256R1(), "ecdh-p384": ec.SECP384R1(), "ecdh-p521": ec.SECP521R1(), "x25519": None}


def generate(key_type: str):
    return ec.generate_private_key(CURVES[key_type]) if CURVES[key_type] else x25519.X25519PrivateKey.generate()


def public_der(private_key) -> bytes:
    return private_key.public_key().public_bytes(serialization.Encoding.DER,
                                                 serialization.PublicFormat.SubjectPublicKeyInfo)


def secret_of(peer, pem: str) -> bytes:
    public_key = serialization.load_pem_public_key(pem.encode())
    if isinstance(peer, x25519.X25519PrivateKey):
        return peer.exchange(public_key)
    return peer.exchange(ec.ECDH(), public_key)


@pytest.mark.parametrize("key_type", CURVES)
def test_each_version_that_may_decrypt_shares_a_secret_with_the_peer(api, key_type):
    key = new_key(api, key_type)
    api.RotateKey(key=key)
    api.UpdateKey(key=key, min_encryption_version=2)
    for asked, used in ((0, 2), (1, 1), (2, 2)):
        peer = generate(key_type)
        agreed = api.Agree(key=key, peer_public_key=public_der(peer), key_version=asked)
        assert agreed.key_version == used
        assert agreed.secret == secret_of(peer, api.GetPublicKey(key=key, key_version=used).pem)

    api.UpdateKey(key=key, min_decryption_version=2)
    with refused("FAILED_PRECONDITION", "too old"):
        api.Agree(key=key, peer_public_key=public_der(peer), key_version=1)
    with refused("FAILED_PRECONDITION", "no version 3"):
        api.Agree(key=key, peer_public_key=public_der(peer), key_version=3)


@pytest.mark.parametrize("key_type", CURVES)
def test_kmsctl_imports_agrees_and_exports(cluster, key_type):
    own, peer, key = generate(key_type), generate(key_type), unique()
    cluster.kmsctl("key", "import", key, "--type", key_type, "--exportable", "--in", "-", stdin=pkcs8(own))
    assert cluster.kmsctl("key", "export", key, "--raw") == pkcs8(own)
    assert cluster.kmsctl("key", "public", key).decode() == public_pem(own)

    secret, pem = secret_of(peer, public_pem(own)), public_pem(peer)
    for saved in (pem, "\ufeff" + pem.replace("\n", "\r\n") + "\r\n", public_der(peer)):
        assert cluster.kmsctl("agree", key, "--raw", stdin=saved) == secret
    text = base64.b64encode(secret).decode()
    assert cluster.kmsctl("agree", key, "--key-version=1", stdin=pem).decode() == text + "\n"
    assert cluster.kmsctl_json("agree", key, stdin=pem) == {"secret": text, "key_version": 1}

    cluster.kmsctl("key", "disable", key)
    assert "disabled" in cluster.kmsctl_fails("agree", key, stdin=pem)


def test_a_compressed_point_is_taken_and_a_spelled_out_curve_is_not(api):
    key, peer = new_key(api, "ecdh-p256"), generate("ecdh-p256")

    def converted(*options: str) -> bytes:
        return run("openssl", "ec", "-pubin", "-outform", "DER", *options, stdin=public_pem(peer)).stdout

    agreed = api.Agree(key=key, peer_public_key=converted("-conv_form", "compressed"))
    assert agreed.secret == secret_of(peer, api.GetPublicKey(key=key).pem)
    with refused("INVALID_ARGUMENT", "does not name the curve P-256"):
        api.Agree(key=key, peer_public_key=converted("-param_enc", "explicit"))


@pytest.mark.parametrize("key_type", CURVES)
def test_an_invalid_peer_key_is_refused(cluster, api, key_type):
    key, peer = new_key(api, key_type), generate(key_type)
    good = public_der(peer)
    if CURVES[key_type]:
        algorithm = good[good.index(b"\x30", 1):][:2 + good[good.index(b"\x30", 1) + 1]]
        at_infinity = bytes([0x30, len(algorithm) + 4]) + algorithm + b"\x03\x02\x00\x00"
        bad_points = [good[:-1] + bytes([good[-1] ^ 1]), at_infinity]
    else:
        bad_points = [good[:-32] + u.to_bytes(32, "little") for u in (0, 1, 2**255 - 20)]
    others = [public_der(generate(other)) for other in CURVES if other != key_type]
    others.append(public_der(ed25519.Ed25519PrivateKey.generate()))

    for words, peer_keys in (("not a point on", bad_points), ("does not name the curve", others),
                             ("not a SubjectPublicKeyInfo", [b"", good[:-1], good + b"\0", public_pem(peer).encode()])):
        for peer_key in peer_keys:
            with refused("INVALID_ARGUMENT", words):
                api.Agree(key=key, peer_public_key=peer_key)
    assert api.Agree(key=key, peer_public_key=good).secret == secret_of(peer, api.GetPublicKey(key=key).pem)
    for given in (bad_points[0], b"", b"no key"):
        assert "the peer's public key is not valid" in cluster.kmsctl_fails("agree", key, "--raw", stdin=given)


def test_keys_that_agree_do_not_sign_and_keys_that_sign_do_not_agree(cluster, api):
    own = generate("ecdh-p256")
    agreeing, signing = import_key(api, "ecdh-p256", pkcs8(own)), import_key(api, "ecdsa-p256", pkcs8(own))
    with refused("INVALID_ARGUMENT", "cannot agree"):
        api.Agree(key=signing, peer_public_key=public_der(own))
    with refused("INVALID_ARGUMENT", "cannot sign"):
        api.Sign(key=agreeing)
    with refused("INVALID_ARGUMENT", "does not sign"):
        api.CreateCsr(key=agreeing, subject="/CN=a")
    assert "cannot sign" in cluster.kmsctl_fails("jwt", "sign", new_key(api, "x25519"), "--subject=a")


@pytest.mark.parametrize("key_type, kind, curve", [("ecdh-p384", "EC", "P-384"), ("x25519", "OKP", "X25519")])
def test_a_public_key_agrees_once_it_has_its_private_key(cluster, api, key_type, kind, curve):
    own, peer, key = generate(key_type), generate(key_type), unique()
    cluster.kmsctl("key", "import", key, "--type", key_type, "--public", "--in", "-", stdin=public_pem(own))
    [jwk] = json.loads(api.GetPublicKey(key=key).jwks)["keys"]
    assert (jwk["kty"], jwk["crv"], jwk["use"], jwk.get("alg")) == (kind, curve, "enc", None)
    assert base64.urlsafe_b64decode(jwk["x"] + "==") in public_der(own)

    with refused("FAILED_PRECONDITION", "only a public key"):
        api.Agree(key=key, peer_public_key=public_der(peer))
    cluster.kmsctl("key", "import-version", key, "--key-version=1", "--in", "-", stdin=pkcs8(own))
    assert api.Agree(key=key, peer_public_key=public_der(peer)).secret == secret_of(peer, public_pem(own))
