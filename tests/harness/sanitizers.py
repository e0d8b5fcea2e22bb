"""Collects the reports of every sanitized process that a test starts, however it was started and wherever it logs."""

import os
import re
import tempfile
from pathlib import Path
from typing import Mapping

VARIABLES = ["ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"]
REPORT_CHARACTERS = 12000

# nng 1.5.2 sometimes loses the message that is on its way when a connection ends, and connections that are still
# greeting when their listener closes. LeakSanitizer's own suppressions match any frame of a stack, so one for libnng
# would also hide all that our callbacks leak on nng's threads, where a worker does its cryptography. Only blocks that
# libnng allocated itself are excused here, with what they point to, and only so many: a message that we forget to free
# is forgotten at every call. Of Keymill's programs, only the coordinator and the worker open nng sockets.
MAX_BLOCKS_LOST_BY_NNG = 200
LEAK = re.compile(r"^(Direct|Indirect) leak of \d+ byte\(s\) in (\d+) object.*\n +#0 .*\n +#1 (.*)", re.M)


def collect_reports() -> Path:
    """Sets the variables that send reports into a new folder, which it returns."""
    folder = Path(tempfile.mkdtemp(prefix="keymill-reports-"))
    folder.chmod(0o1777)  # Some tests run a server as another user.
    # With these, a leak or a race leaves the exit status as it is, and the report alone fails the test.
    common = f"log_path={folder}/report:log_exe_name=1:exitcode=0"
    # Freed memory is held back to catch its later use. By default that is 256 MiB in each of a test's many processes.
    os.environ["ASAN_OPTIONS"] = f"{common}:abort_on_error=1:quarantine_size_mb=32"
    os.environ["UBSAN_OPTIONS"] = f"{common}:abort_on_error=1:print_stacktrace=1"
    # A coordinator exits without joining its threads, some of which have ended by then.
    os.environ["TSAN_OPTIONS"] = f"{common}:report_thread_leaks=0:atexit_sleep_ms=0"
    return folder


def with_sanitizer_options(env: Mapping[str, str]) -> dict[str, str]:
    return {**{name: os.environ[name] for name in VARIABLES if name in os.environ}, **env}


def is_lost_by_nng(report: str) -> bool:
    if report.count("ERROR: ") != 1 or "runtime error" in report:
        return False
    leaks = LEAK.findall(report)
    direct = [(int(blocks), caller) for kind, blocks, caller in leaks if kind == "Direct"]
    if not direct:  # A lost connection's blocks point to each other, so that all of them count as indirect.
        return any("/libnng.so" in caller for _, _, caller in leaks)
    return (all("/libnng.so" in caller for _, caller in direct)
            and sum(blocks for blocks, _ in direct) <= MAX_BLOCKS_LOST_BY_NNG)


def take_reports(folder: Path) -> list[str]:
    """Those that are new. A worker keeps its file open from the start, so the files stay and are marked as read."""
    reports = []
    for path in sorted(folder.glob("report.*")):
        mark, content = path.with_name(f"read.{path.name}"), path.read_bytes()
        new = content[int(mark.read_text()) if mark.exists() else 0:].decode(errors="replace")
        if new:
            mark.write_text(str(len(content)))
            if not is_lost_by_nng(new):
                reports.append(f"---- {path.name}\n{new[:REPORT_CHARACTERS]}")
    return reports
