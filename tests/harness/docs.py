"""Running the examples in docs/ as they stand."""

import os
import re
import sys
from pathlib import Path
from typing import Mapping

from harness.commands import REPO, run

SOURCE_FILES = {"c": "example.c", "python": "example.py"}


def run_example(page: str, heading: str, folder: Path, env: Mapping[str, str]) -> str:
    """Saves the section's source code in the folder, runs its shell blocks there, and returns what they print."""
    text = (REPO / "docs" / page).read_text()
    [section] = re.findall(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.M | re.S)
    script = ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", section, re.M | re.S):
        if language == "sh":
            script += code
        elif language in SOURCE_FILES:
            (folder / SOURCE_FILES[language]).write_text(code)
    assert script
    if not (folder / "bin").exists():
        (folder / "bin").mkdir()
        (folder / "bin" / "python3").symlink_to(sys.executable)
    path = os.pathsep.join([str(folder / "bin"), env["PATH"]])
    return run("bash", "-euo", "pipefail", "-c", script, cwd=folder, env={**env, "PATH": path}).stdout.decode()
