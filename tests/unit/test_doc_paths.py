"""The source files and folders that the docs name are there."""

import re

from harness import REPO

FOLDERS = "bench|client|common|coordinator|deploy|proto|store|tests|worker"
SOURCE_PATH = re.compile(rf"`((?:{FOLDERS})/[\w/-]*(?:\.(?:c|h|def|proto|py|sql|txt|yaml))?)`")


def test_each_path_in_the_docs_exists():
    pages = [*REPO.glob("*.md"), *REPO.glob("docs/**/*.md")]
    named = {(page.name, path) for page in pages for path in SOURCE_PATH.findall(page.read_text())}
    assert ("architecture.md", "coordinator/pipeline/data_path.c") in named
    assert sorted((page, path) for page, path in named if not (REPO / path).exists()) == []
