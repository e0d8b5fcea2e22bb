"""An application that has loaded the PKCS#11 module, and shares keys with the other fronts."""

import random

from harness import Cluster, clean_env
from harness.keys import envelope
from harness.pkcs11 import Module, Session
from harness.pkcs11_values import der_signature, gcm
from soak.ledger import Entry, Ledger
from soak.load import Caller
from soak.tally import Counted, Tally

SIGNER, CIPHER = "ecdsa-p256", "aes256-gcm96"
NONCE_BYTES = 12
# The host gets its calls as text. With inputs of 100 kB its heap swings by over 1 MiB, which would look like a leak.
MAX_INPUT_BYTES = 1000


class Pkcs11Application(Caller):
    """The module knows both coordinators, so a stopped one is no excuse for it."""

    pause_seconds = 0.3

    def __init__(self, cluster: Cluster, admin: Counted, ledger: Ledger, tally: Tally) -> None:
        self.admin, self.ledger, self.tally = admin, ledger, tally
        self.module = Module({**clean_env(), "KEYMILL_ADDR": cluster.env["KEYMILL_ADDR"],
                              "KEYMILL_TOKEN": cluster.token, "KEYMILL_PKCS11_CONFIG": "/dev/null"})
        self.module.C_Initialize()

    def round(self, rng: random.Random) -> None:
        session = Session(self.module)
        try:
            counted = Counted(session, "PKCS#11 module", self.tally)
            self._sign(counted, rng)
            for sealed in rng.choices(self.ledger.ciphertexts, k=5):
                if sealed.key.startswith(CIPHER) and len(sealed.data) <= MAX_INPUT_BYTES:
                    self._decrypt(counted, sealed)
        finally:
            session.C_CloseSession()

    def _sign(self, session: Counted, rng: random.Random) -> None:
        name, message = self.ledger.keys[SIGNER], rng.randbytes(40)
        key = session.one("PRIVATE_KEY", name)
        version = int(session.get(key, "ID").removeprefix(f"{name}:v".encode()))
        signed = Entry(name, message, envelope(der_signature(session.sign("ECDSA_SHA256", key, message)), version))
        self.ledger.signatures.append(signed)
        self.ledger.verify_outside(self.admin, signed)

    def _decrypt(self, session: Counted, sealed: Entry) -> None:
        key, body = session.one("SECRET_KEY", f"{sealed.key}:v{sealed.version}"), sealed.envelope[5:]
        assert session.decrypt(gcm(body[:NONCE_BYTES]), key, body[NONCE_BYTES:]) == sealed.data

    def check_kept(self, rng: random.Random) -> None:
        self.round(rng)
