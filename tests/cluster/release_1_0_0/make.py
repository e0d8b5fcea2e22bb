"""How the files in this folder were made. They stand for what users of release 1.0.0 have, so they never change.

    tests/upgrade/install-release /tmp/release
    KEYMILL_BIN=/tmp/release/bin PYTHONPATH=tests /usr/bin/python3 tests/cluster/release_1_0_0/make.py FOLDER

The root key and the tokens belong to a throwaway cluster, and protect nothing.
"""

import json
import re
import shutil
import sys
from pathlib import Path

from harness import Cluster, run
from harness.samples import encrypt_sample_file, store_samples


def write_files(cluster: Cluster, folder: Path) -> None:
    cluster.up(f"--coordinator-arg=--audit-dir={folder / 'usage'}")
    kept = {**store_samples(cluster), "admin_token": cluster.token}
    (folder / "kept.json").write_text(json.dumps(kept, indent=1) + "\n")
    (folder / "file.enc").write_bytes(encrypt_sample_file(cluster))
    shutil.copy(cluster.dir / "root.key", folder / "throwaway-root.key")
    cluster.kmsctl("backup", "--root-key", cluster.dir / "root.key", "--out", folder / "backup.zst")

    cluster.down()
    cluster.up("--database-only")
    dump = run("pg_dump", "--no-owner", "--no-privileges", cluster.env["KEYMILL_DATABASE_URL"]).stdout
    # Only recent versions of psql know these two commands.
    dump = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)
    (folder / "database.sql.zst").write_bytes(run("zstd", "-19", stdin=dump).stdout)


if __name__ == "__main__":
    throwaway = Cluster()
    try:
        write_files(throwaway, Path(sys.argv[1]).resolve())
    finally:
        throwaway.destroy()
