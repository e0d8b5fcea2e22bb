"""The Keymill side of the recipes in docs/kmip.md."""

import dataclasses
import shutil
from pathlib import Path

from harness.cluster import Cluster
from harness.docs import run_example
from harness.kmip import Endpoint


def follow_recipe(cluster: Cluster, heading: str, name: str, folder: Path) -> Endpoint:
    """Runs the section's commands in the folder. Returns what the client with the certificate `name` connects with."""
    shared = Endpoint.of(cluster)
    (folder / "pki").mkdir()
    for authority_file in shared.cert.parent.glob("client-ca.*"):
        shutil.copy(authority_file, folder / "pki")
    shutil.copy(shared.ca, folder / "pki" / "coordinator-ca.crt")
    run_example("kmip.md", heading, folder, cluster.env)
    return dataclasses.replace(shared, cert=folder / "pki" / f"{name}.crt", key=folder / "pki" / f"{name}.key")
