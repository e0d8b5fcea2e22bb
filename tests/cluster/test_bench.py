"""keymill-bench tells the truth: about wrong replies, stalls and slowdowns, and in what it writes."""

import json
import os
import signal
import time

import pytest

from harness import clean_env, run, wait_until
from harness.bench import BENCH, Page, check_report, csv_rows, points, processes_under, results
from harness.proxy import proxy

OPERATIONS = ["aes-gcm-encrypt", "rsa-oaep-decrypt", "ecdsa-sign"]
HOSTILE = "=1+1 \"'><script>alert(1)</script>&amp; ]]> |é"


def load(cluster, *options, **keywords):
    done = cluster.run(BENCH, "load", "--json", "--seconds", 0.2, "--in-flight", 8, *options, **keywords)
    return json.loads(done.stdout or "{}"), done.stderr.decode()


@pytest.mark.parametrize("op", [*OPERATIONS, "aes-gcm-decrypt", "ed25519-sign", "rsa-sign", "ecdh-agree"])
def test_load_checks_each_operation_and_finds_nothing_wrong(cluster, op):
    result, _ = load(cluster, "--op", op)
    assert result["ops"] > 0 and result["errors"] == 0
    assert result["ops_per_second"] == pytest.approx(result["ops"] / result["seconds"], rel=0.01)
    assert 0 < result["p50_us"] <= result["p99_us"] <= result["max_us"]


def test_load_takes_many_keys_a_named_key_and_any_payload(cluster):
    load(cluster, "--op", "aes-gcm-decrypt", "--keys", 5, "--payload", 0)
    cluster.kmsctl("key", "describe", "bench-aes256-gcm96-4")
    load(cluster, "--key", cluster.new_key(), "--payload", "1MiB")
    assert "no key named 'absent'" in load(cluster, "--key", "absent", status=1)[1]
    assert "at most 190 bytes" in load(cluster, "--op", "rsa-oaep-decrypt", "--payload", 191, status=1)[1]


def test_an_algorithm_that_openssl_is_configured_without_is_named(cluster, tmp_path):
    config = tmp_path / "openssl.cnf"
    config.write_text("openssl_conf = init\n[init]\nalg_section = algorithms\n"
                      "[algorithms]\ndefault_properties = provider=absent\n")
    done = cluster.run(BENCH, "load", "--op", "ed25519-sign", OPENSSL_CONF=str(config), status=1)
    assert b"needs Ed25519, which the bench's OpenSSL is configured without" in done.stderr


@pytest.mark.parametrize("op", OPERATIONS)
def test_wrong_replies_count_as_errors(cluster, op):
    # The cluster then succeeds in encrypting or signing other bytes than the bench sent, or seems to decrypt to them.
    def alter(data):
        return data.replace(b"keymill-bench input", b"keymill-bench INPUT")

    with proxy(cluster.address(), **{"replies" if "decrypt" in op else "requests": alter}) as address:
        result, message = load(cluster, "--op", op, KEYMILL_ADDR=address, status=1)
    assert result["errors"] > 0 and "a reply was wrong" in message


def test_a_worker_stalled_for_a_second_shows_in_the_open_loop_p99(make_cluster, spawn):
    own = make_cluster("--coordinator-arg=--worker-timeout=60s")

    def calls():
        return int(own.status()["workers"][0]["calls"])

    before = calls()
    # With one call in flight, only one is under way during the stall: the others are late only by the schedule.
    bench = spawn(BENCH, "load", "--json", "--rate", 50, "--seconds", 6, "--in-flight", 1, env=own.env)
    wait_until(lambda: calls() > before + 5, "the load to begin")
    own.send_signal("worker-1", signal.SIGSTOP)
    time.sleep(1)
    own.send_signal("worker-1", signal.SIGCONT)
    assert bench.wait(60) == 0
    result = json.loads(bench.log())
    assert result["ops"] == 300 and result["p99_us"] > 800_000


def test_an_injected_slowdown_fails_compare_and_a_rerun_does_not(cluster, tmp_path):
    # The delay sets the pace of all three runs, so that a busy machine changes little.
    def sweep(name, delay):
        def slow(data):
            time.sleep(delay if b"keymill-bench input" in data else 0)
            return data

        with proxy(cluster.address(), requests=slow) as address:
            cluster.run(BENCH, "sweep", "--existing", "--ops", "aes-gcm-encrypt", "--in-flight", 1, "--payload", 64,
                        "--no-open-loop", "--rounds", 3, "--seconds", 0.05, "--out", tmp_path / name,
                        KEYMILL_ADDR=address)
        # Other tests use this cluster's CPU and this machine's, so only the figures that the delay sets are kept.
        data = results(tmp_path / name)
        study = data["studies"][0]
        study.update(findings={}, charts=[], curves=study["curves"][:1])
        del points(study)[0]["figures"]["ops_per_cpu_second"]
        (tmp_path / f"{name}.json").write_text(json.dumps(data))
        return tmp_path / f"{name}.json"

    old, again, slowed = sweep("old", 0.1), sweep("again", 0.1), sweep("slowed", 0.5)
    assert b"2 figures compared: 0 worse" in run(BENCH, "compare", old, again, "--tolerance", 50).stdout
    verdict = run(BENCH, "compare", old, slowed, "--tolerance", 50, status=1).stdout.decode()
    assert "WORSE" in verdict and "Throughput" in verdict


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench") / HOSTILE.replace("/", "")
    run(BENCH, "sweep", "--workers", "1,2", "--in-flight", "1,16", "--rounds", 2, "--seconds", 0.02, "--out", folder,
        timeout=300)
    return folder


def test_a_sweep_reports_every_figure_of_every_point(report):
    check_report(report)
    data = results(report)
    assert data["complete"] and sorted(study["id"] for study in data["studies"]) == sorted(OPERATIONS)
    for study in data["studies"]:
        assert study["findings"]["efficiency"]["median"] > 0
        assert study["findings"]["workers_per_coordinator"]["marks"] == ["projected"]
        assert "Latency against offered load" in Page(report / f"{study['id']}.html").text
        curve = study["curves"][0]
        assert curve["verdict"].startswith("Bound by") and [point["x"] for point in curve["points"]] == [1, 2]
        figures = curve["points"][1]["figures"]
        for name in ("ops_per_second", "p999_us", "speed_up", "efficiency", "worker_cpu_seconds",
                     "coordinator_resident_bytes", "coordinator_thread_busy", "loop_thread_busy", "link_thread_busy",
                     "generator_thread_busy"):
            assert 0 < figures[name]["low"] <= figures[name]["median"] <= figures[name]["high"], name
    assert {row["study"] for row in csv_rows(report)} == set(OPERATIONS)
    assert HOSTILE.replace("/", "").replace("'", "'\\''") in Page(report / "index.html").text


def test_a_sweep_of_front_threads_drives_each_front_and_marks_what_it_projects(tmp_path):
    summary = run(BENCH, "sweep", "--ops", "aes-gcm-encrypt", "--workers", 1, "--in-flight", 4, "--payload", 64,
                  "--front-threads", "3,1", "--no-open-loop", "--rounds", 3, "--seconds", 0.02, "--out", tmp_path,
                  timeout=300).stdout.decode()
    check_report(tmp_path)
    [study] = results(tmp_path)["studies"]
    for front, curve in zip(("nng", "grpc", "transit"), study["curves"][-3:]):
        one, three = curve["points"]
        assert (one["label"], three["label"]) == ("1 front thread", "3 front threads")
        assert "front_thread_busy" not in one["figures"]
        figures = three["figures"]
        assert figures["all_fronts_busy"]["median"] > figures["front_thread_busy"]["median"] > 0
        assert "front thread " in curve["verdict"].split(" At 3 front threads:")[1]
        measured, projected = (study["findings"][f"{front}_front_threads_3_over_1{end}"] for end in ("", "_projected"))
        assert measured.get("marks", []) == (["oversubscribed"] if len(os.sched_getaffinity(0)) < 5 else [])
        assert projected["marks"] == ["projected"] and f"{projected['label']} (projected)" in summary

    slower = results(tmp_path)
    slower["studies"][0]["curves"][-1]["points"][1]["figures"]["ops_per_second"]["rounds"] = [0.001] * 3
    (tmp_path / "slower.json").write_text(json.dumps(slower))
    verdict = run(BENCH, "compare", tmp_path, tmp_path / "slower.json", status=1).stdout.decode()
    assert "Transit over HTTP, 64 in flight, 1 worker, 3 front threads: Throughput" in verdict


@pytest.mark.parametrize("options", ["--front grpc --tls", "--front transit --tls --payload 40KiB", "--audit"])
def test_size_gives_a_cluster_that_carries_the_rate_at_the_measured_cost(options):
    rate = 5_000_000
    answer = json.loads(run(BENCH, "size", "--op", "aes-gcm-decrypt", "--rate", rate, "--utilization", 50,
                            *options.split(), "--rounds", 1, "--seconds", 0.05, "--json", timeout=300).stdout)
    for case in (answer, answer["one_at_a_time"]):
        assert min(case["cpu_us"][part] for part in ("worker", "fronts", "loop", "link")) > 0
        cores = {part: rate * cost / 1e6 / 0.5 for part, cost in case["cpu_us"].items()}
        workers, coordinators = case["workers"] - 1, case["coordinators"] - 1
        assert workers - 1 <= cores["worker"] <= workers
        assert max(cores["loop"], cores["link"], cores["background"]) <= coordinators
        assert cores["fronts"] <= coordinators * case["front_threads"]
    assert "50% busy" in " ".join(answer["assumptions"])
    assert answer["warning"] is None or "noisy" in answer["warning"]


def test_size_measures_with_tls_and_audit_and_leaves_nothing_after_ctrl_c(spawn, short_tmp):
    bench = spawn(BENCH, "size", "--op", "ecdsa-sign", "--rate", 1, "--tls", "--audit", "--rounds", 100,
                  env={**clean_env(), "TMPDIR": str(short_tmp)})
    bench.wait_ready(lambda: " left " in bench.log())
    wait_until(lambda: list(short_tmp.glob("*/audit-0/*")), "an audit file")
    assert any("--listen tls+tcp://" in line for line in processes_under(short_tmp))
    bench.send_signal(signal.SIGINT)
    assert bench.wait(120) == 130 and "Helm" not in bench.log()
    assert not processes_under(short_tmp) and not list(short_tmp.iterdir())


def test_report_redraws_the_same_files_from_the_json(report, tmp_path):
    run(BENCH, "report", report / "results.json", "--out", tmp_path)
    for name in ("index.html", "summary.md", "ecdsa-sign.html", "ecdsa-sign.1.1.html", "charts/ecdsa-sign.1.svg"):
        assert Page(tmp_path / name).text == Page(report / name).text
    assert {path.name for path in tmp_path.rglob("*")} == {path.name for path in report.rglob("*")}


@pytest.mark.parametrize("others_busy, warned", [(0.2, False), (0.4, True)])
def test_a_noisy_machine_is_named_on_standard_output(report, tmp_path, others_busy, warned):
    data = results(report)
    shares = [point["figures"]["others_busy"] for study in data["studies"] for point in points(study)
              if "others_busy" in point["figures"]]
    for figure in shares:
        figure["rounds"] = [0]
    shares[-1]["rounds"] = [others_busy]
    data["studies"][0]["findings"]["efficiency"]["rounds"] = [0.5] * 3  # Enough for `compare`.
    (tmp_path / "results.json").write_text(json.dumps(data))
    warning = f"noisy at 1 of {len(shares)} points: other programs took up to 40% of its cores"
    for text in (run(BENCH, "report", tmp_path).stdout.decode(), Page(tmp_path / "index.html").text,
                 run(BENCH, "compare", tmp_path, tmp_path).stdout.decode()):
        assert (warning in text, "noisy at" in text) == (warned, warned)


def test_text_stays_text_in_html_svg_and_csv(report, tmp_path):
    data = results(report)
    study = data["studies"][0]
    curve, chart = study["curves"][0], study["charts"][0]
    data.update(facts={"Processor": HOSTILE, HOSTILE: "\x01\uffff"}, studies=[study])
    study.update(title=HOSTILE, about=HOSTILE, notes=[HOSTILE], curves=[curve], charts=[chart], marks=["emulated"])
    curve.update(name=HOSTILE, verdict=HOSTILE)
    curve["points"][0].update(label=HOSTILE, first_error=HOSTILE)
    curve["points"][0]["profiles"] = {"worker": {"stacks": f"a`{HOSTILE} 5\n"}}
    chart.update(title=HOSTILE, x_label=HOSTILE, lines=[{"curve": HOSTILE, "figure": "ops_per_second"}])
    (tmp_path / "results.json").write_text(json.dumps(data))
    summary = run(BENCH, "report", tmp_path).stdout.decode()
    check_report(tmp_path)
    for path in [*tmp_path.glob("*.html"), *tmp_path.glob("charts/*.svg")]:
        assert HOSTILE in Page(path).text and "emulated" in Page(path).text
    assert next(tmp_path.glob("flamegraphs/*.svg")).read_text().count("<script") == 1
    assert {row["curve"] for row in csv_rows(tmp_path)} == {"", f"'{HOSTILE}"}
    assert all("emulated" in row["marks"] for row in csv_rows(tmp_path))
    assert "<script>" not in summary


@pytest.mark.parametrize("change, words", [
    ({"version": 2}, "format version 2"),
    ({"format": "other"}, "not the results.json"),
    ({"studies": [{"id": "../outside", "title": "", "about": ""}]}, "cannot name a page"),
])
def test_results_that_cannot_be_read_are_refused(report, tmp_path, change, words):
    (tmp_path / "bad.json").write_text(json.dumps({**results(report), **change}))
    assert words in run(BENCH, "report", tmp_path / "bad.json", status=1).stderr.decode()
    assert words in run(BENCH, "compare", report, tmp_path / "bad.json", status=2).stderr.decode()


def test_ctrl_c_leaves_no_process_and_keeps_what_was_measured(spawn, short_tmp, tmp_path):
    bench = spawn(BENCH, "sweep", "--ops", "ecdsa-sign", "--workers", 1, "--in-flight", 4, "--rounds", 100,
                  "--seconds", 0.1, "--out", tmp_path / "out", env={**clean_env(), "TMPDIR": str(short_tmp)})
    bench.wait_ready(lambda: bench.log().count(" left ") >= 2)
    assert processes_under(short_tmp)
    bench.send_signal(signal.SIGINT)
    assert bench.wait(120) == 130
    assert not processes_under(short_tmp) and not list(short_tmp.iterdir())
    data = results(tmp_path / "out")
    assert not data["complete"] and points(data["studies"][0])[0]["figures"]["ops_per_second"]["rounds"]
    check_report(tmp_path / "out")


@pytest.mark.parametrize("words, message", [
    (["load", "--op", "rot13"], "no operation named 'rot13'"),
    (["load", "--rate", "fast"], "--rate takes a number"),
    (["sweep", "--workers", "1,none"], "--workers"),
    (["sweep", "--existing", "--workers", "2"], "leave out --workers"),
    (["sweep", "--existing", "--front-threads", "2"], "leave out --front-threads"),
    (["sweep", "--front-threads", "1,65"], "--front-threads"),
    (["size", "--op", "ecdsa-sign"], "--rate"),
    (["size", "--op", "ecdsa-sign", "--rate", "0"], "--rate takes a number"),
    (["size", "--op", "ecdsa-sign", "--rate", "1", "--front", "smtp"], "no front named 'smtp'"),
    (["size", "--op", "rsa-oaep-decrypt", "--rate", "1", "--payload", "1KiB"], "at most 190 bytes"),
    (["experiment", "sandbox", "--existing"], "clusters of its own"),
    (["experiment", "absent"], "no experiment named"),
])
def test_wrong_usage_is_named(words, message):
    assert message in run(BENCH, *words, status=2).stderr.decode()
