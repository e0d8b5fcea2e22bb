"""The experiments with cards run through. The model's rates are checked on its own clock, in a unit test."""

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


def test_the_pkcs11_experiment_marks_only_its_cards_as_emulated(short_tmp, tmp_path):
    run(BENCH, "experiment", "pkcs11", "--quick", "--rounds", 1, "--seconds", 0.05, "--out", tmp_path,
        env={**clean_env(), "TMPDIR": str(short_tmp)}, timeout=600)
    (study,) = results(tmp_path)["studies"]
    marked = {name: "emulated" in finding.get("marks", []) for name, finding in study["findings"].items()}
    assert marked == {"cards_speed_up_rsa-sign": True, "share_of_libkeymill": False, "over_softhsm_ecdsa-sign": False,
                      "over_softhsm_rsa-sign": False, "opening_cost": False}
    assert all(finding["median"] > 0 for finding in study["findings"].values())
    assert [curve["name"] for curve in study["curves"] if "emulated" in curve.get("marks", [])] == [
        "RSA-2048 sign, four cards"]
    check_report(tmp_path)
    assert not processes_under(short_tmp) and not list(short_tmp.iterdir())


def test_the_pkcs11_experiment_names_a_module_that_it_cannot_load(tmp_path):
    done = run(BENCH, "experiment", "pkcs11", "--pkcs11-module", tmp_path / "absent.so", "--out", tmp_path, status=1)
    assert b"cannot load the PKCS#11 module" in done.stderr and b"absent.so" in done.stderr
