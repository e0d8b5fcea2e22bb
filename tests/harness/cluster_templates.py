"""Folders of new clusters, to copy. initdb and init's RSA key take seconds, and a run makes hundreds of clusters."""

import atexit
import re
import shutil

from harness.cluster import Cluster
from harness.commands import run


class Template:
    """A stopped cluster that has been through `kmsctl init`, and has never had a server."""

    def __init__(self) -> None:
        made = Cluster()
        atexit.register(shutil.rmtree, made.scratch, ignore_errors=True)
        try:
            made.up("--database-only")
            made.kmsctl("init", "--root-key", made.dir / "root.key", "--token-file", made.dir / "admin.token")
        finally:
            made.down()
        self.dir = made.dir
        self.user: Cluster | None = None

    def copy_to(self, cluster: Cluster) -> None:
        run("cp", "--archive", self.dir, cluster.dir)
        # With only the format's line and the password left, `dev up` picks ports and sizes as for a new folder.
        settings = cluster.dir / "settings"
        settings.write_text("".join(re.findall(r"^(?:#|postgres\.password=).*\n", settings.read_text(), re.M)))
        self.user = cluster


_templates: list[Template] = []


def fill_from_template(cluster: Cluster) -> None:
    """Clusters that exist at the same time come from different templates, so they share no id, key or token."""
    template = next((each for each in _templates if not (each.user and each.user.scratch.exists())), None)
    if not template:
        template = Template()
        _templates.append(template)
    template.copy_to(cluster)
