"""The outside check of the PKCS#11 module with real applications."""

import re

from harness import run
from harness.pkcs11 import MODULE


def test_every_application_does_its_job(tenant, shared):
    env = {**tenant.env(TOKEN=None, PKCS11_MAKES_IV="true"), "PKCS11_MODULE": str(MODULE), "PKCS11_PIN": tenant.token}
    done = run("bash", shared / "checks" / "pkcs11_clients.sh", env=env, timeout=600)
    assert re.fullmatch(rb"[1-9]\d* passed, 0 failed\n", done.stdout)
