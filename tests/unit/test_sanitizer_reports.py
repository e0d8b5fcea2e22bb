"""Which sanitizer reports fail a test."""

import pytest

from harness import BIN, run
from harness.sanitizers import take_reports

IN_NNG = "0x7f01  (/lib/x86_64-linux-gnu/libnng.so.1+0x1f2e3)"
IN_OURS = "0x5501 in km_alloc ../common/base/memory.c:9"


def leak_report(*leaks: tuple[int, str]) -> str:
    """Each is a number of blocks and the caller of calloc. All were allocated on a thread of nng's."""
    return "==7==ERROR: LeakSanitizer: detected memory leaks\n\n" + "".join(
        f"Direct leak of 64 byte(s) in {blocks} object(s) allocated from:\n"
        f"    #0 0x5500 in calloc (keymill-worker+0xa)\n    #1 {caller}\n    #2 {IN_NNG}\n\n"
        for blocks, caller in leaks)


@pytest.mark.parametrize("report, fails", [
    ("", False),
    (leak_report((2, IN_NNG)), False),
    (leak_report((500, IN_NNG)), True),
    (leak_report((1, IN_OURS)), True),
    (leak_report((1, IN_NNG), (1, IN_OURS)), True),
    (leak_report((2, IN_NNG)).replace("Direct", "Indirect"), False),
    (leak_report((2, IN_OURS)).replace("Direct", "Indirect"), True),
    ("==7==ERROR: AddressSanitizer: heap-use-after-free\n", True),
    ("a.c:1:1: runtime error: signed integer overflow\n", True),
    ("WARNING: ThreadSanitizer: data race\n", True),
], ids=["empty", "nng", "many-of-nng", "ours", "both", "cycle-of-nng", "our-cycle", "memory", "undefined", "race"])
def test_only_a_few_blocks_of_nng_are_excused(tmp_path, report, fails):
    (tmp_path / "report.keymill-worker.7").write_text(report)
    assert len(take_reports(tmp_path)) == fails
    assert take_reports(tmp_path) == [], "a report fails one test only"


def test_only_the_coordinator_and_the_worker_have_nng_sockets_so_no_other_program_is_excused():
    users = {path.name for path in BIN.glob("k*") if b"nng_close" in run("readelf", "-W", "--dyn-syms", path).stdout}
    assert users == {"keymill-coordinator", "keymill-worker"}
