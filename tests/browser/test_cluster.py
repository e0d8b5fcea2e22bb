"""The cluster's page: its figures under load, draining, and parts that go away and come back."""

import re
import signal

import pytest

from harness import BIN, wait_until

# Of the first chart's upper half, which only the line of a load reaches.
PIXELS_IN_COLOR = """
const canvas = document.querySelector("canvas");
const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const { data } = copy.getImageData(0, 0, canvas.width, canvas.height / 2);
return data.filter((red, at) => at % 4 === 0 && data[at + 1] > red + 100).length;
"""


@pytest.fixture(scope="module")
def cluster(make_module_cluster):
    return make_module_cluster("--softhsm", workers=2, coordinators=2)


def test_it_lists_the_processes_and_charts_the_load_of_all_coordinators(console, cluster, spawn):
    def answered() -> float:
        figure = re.search(r"Answered: ([\d.]+)\n", console.text())
        return float(figure[1]) if figure else 0

    console.sign_in()
    console.see("Median", "2 coordinators and 3 workers on 1 node", "no synchronous standby", "The cluster is idle")
    assert sorted(row["Backend"] for row in console.rows("Workers")) == ["pkcs11, group default", *2 * ["software"]]
    console.see_column("HSMs", "State", ["ready"])
    assert console.script(PIXELS_IN_COLOR) == 0

    for address in cluster.env["KEYMILL_ADDR"].split(","):
        spawn(BIN / "keymill-bench", "load", "--rate", "150", "--seconds", "120", "--key", cluster.new_key(),
              env={**cluster.env, "KEYMILL_ADDR": address})
    console.wait(lambda: 270 < answered() < 330, "the sum of both loads")
    console.see("The cluster keeps up")
    assert re.search(r"Median: [\d.]+ (µs|ms)", console.text()) and console.script(PIXELS_IN_COLOR) > 0


def test_a_worker_is_drained_and_resumed_and_the_last_of_its_kind_needs_its_name(console, cluster):
    def state() -> str:
        return next(each["state"] for each in cluster.status()["workers"] if each["id"] == worker)

    worker = next(each["id"] for each in cluster.status()["workers"] if each["backend"] == "software")
    console.sign_in()
    console.click("Drain", within=worker)
    console.confirm("Drain")
    wait_until(lambda: state() == "draining", "the drain")
    console.click("Resume", within=worker)
    console.confirm("Resume")
    wait_until(lambda: state() == "ready", "the drain's end")

    # When someone else is first, the dialog closes, and does not offer the opposite in the same place.
    console.click("Drain", within=worker)
    console.see("gets no new ones")
    cluster.kmsctl("cluster", "drain", "--worker", worker)
    console.see("Resume")
    assert not console.script("return document.querySelector('dialog')")
    cluster.kmsctl("cluster", "drain", "--worker", worker, "--undo")

    console.click("Drain", within="pkcs11, group")
    console.see("No other worker of its kind is ready")
    assert not console.find("button", "Drain").is_enabled()


def test_a_restarted_coordinator_is_picked_up_again(console, cluster):
    def coordinators() -> set[str]:
        return {row["Node"].split()[1] for row in console.rows("Coordinators")}

    console.sign_in()
    before = console.wait(lambda: len(both := coordinators()) == 2 and both, "both coordinators")
    cluster.kill("coordinator-1")
    console.see("The coordinator does not answer. Trying again", "may be out of date")
    cluster.up()
    console.wait(lambda: len(coordinators() - before) == 1, "the new coordinator")
    console.see_no("Trying again")

    cluster.kill("coordinator-1")
    console.follow("Keys")
    console.see("Create key", "The coordinator does not answer")
    cluster.up()
    console.click("Create key")
    console.fill("Name", "after-restart")
    console.confirm("Create key")
    console.see("Versions")


def test_it_opens_and_says_so_while_the_database_is_down(make_cluster, make_console):
    console = make_console(cluster := make_cluster())
    console.sign_in()
    cluster.kill("postgres", signal.SIGQUIT)
    console.driver.refresh()
    console.see("cannot reach the database")
