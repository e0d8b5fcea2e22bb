"""The two card experiments run through. The model's rates are checked on its own clock, in a unit test."""

import pytest

from harness import clean_env, run
from harness.bench import BENCH, check_report, processes_under, results


@pytest.mark.parametrize("name, curves", [("alpha", 9), ("cards", 2)])
def test_experiment_is_marked_as_modelled_and_leaves_nothing_behind(name, curves, short_tmp, tmp_path):
    run(BENCH, "experiment", name, "--quick", "--rounds", 1, "--out", tmp_path,
        env={**clean_env(), "TMPDIR": str(short_tmp)}, timeout=600)
    (study,) = results(tmp_path)["studies"]
    assert {"modelled", "emulated"} <= set(study["marks"])
    assert len(study["curves"]) == curves and len(study["findings"]) == 2
    for curve in study["curves"]:
        assert ("projected" in curve.get("marks", [])) == ("amortised" in curve["name"])
    assert all(finding["median"] > 0 for finding in study["findings"].values())
    check_report(tmp_path)
    assert not processes_under(short_tmp) and not list(short_tmp.iterdir())
