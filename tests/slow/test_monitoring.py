"""The dashboard and the alert rules against what a coordinator really exports."""

import json
import re

from harness import REPO, run

MONITORING = REPO / "deploy" / "monitoring"


def test_every_metric_that_they_name_is_exported(cluster, api):
    api.GenerateRandom(size_bytes=1)
    exported = {name.split("{")[0] for name in cluster.metrics()}
    for file in ("dashboard.json", "alerts.yaml"):
        named = set(re.findall(r"\b(?:keymill|process)_[a-z_]+", (MONITORING / file).read_text()))
        assert len(named) > 5 and named <= exported


def test_the_dashboards_queries_are_valid(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in run("promtool", "check", "rules", tmp_path / "rules.json").stdout.decode()
