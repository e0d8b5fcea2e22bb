"""Running keymill-bench, and reading what it writes."""

import csv
import json
import re
import xml.etree.ElementTree as ElementTree
from html.parser import HTMLParser
from pathlib import Path

from harness.commands import BIN

BENCH = BIN / "keymill-bench"


def results(folder: Path) -> dict:
    return json.loads((folder / "results.json").read_text())


def points(study: dict) -> list[dict]:
    return [point for curve in study["curves"] for point in curve["points"]]


def csv_rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.attributes: list[tuple[str, str | None]] = []
        self.text = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data: str) -> None:
        self.text += data


def check_report(folder: Path) -> None:
    """Every link of every page leads to a file of the report, and every SVG is well-formed and has finite numbers."""
    assert (folder / "index.html").is_file()
    for path in folder.glob("*.html"):
        page = Page(path)
        assert "script" not in page.tags
        for name, value in page.attributes:
            assert not name.startswith("on")
            if name in ("href", "src", "data") and not value.startswith("#"):
                assert (folder / value).is_file(), f"{path.name} links to {value}"
    for path in folder.rglob("*.svg"):
        for element in ElementTree.parse(path).iter():
            assert not re.search(r"\b(nan|inf)\b", " ".join(element.attrib.values())), path


def processes_under(folder: Path) -> list[str]:
    """The command lines that name a path in the folder."""
    lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            lines.append(path.read_bytes().replace(b"\0", b" ").decode(errors="replace"))
        except OSError:
            continue
    return [line for line in lines if f"{folder}/" in line]
