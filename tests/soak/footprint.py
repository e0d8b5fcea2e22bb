"""The memory and descriptors of the long-lived processes over time, and the check that they stay flat."""

import os
import random
import statistics
from typing import NamedTuple

from harness import resident_bytes
from soak.load import Caller

PARTS = 6
# The first third of the time is left out: threads start, pools and caches fill, and code is paged in.
WARM_PART = 2
MAX_GROWTH_BYTES, MAX_GROWTH_DESCRIPTORS = 1 << 20, 4


class Sample(NamedTuple):
    resident_bytes: float
    descriptors: float


def medians(samples: list[Sample]) -> list[Sample]:
    """One for each part of the time. A median ignores the calls and connections of the moment."""
    parts = (samples[len(samples) * part // PARTS:len(samples) * (part + 1) // PARTS] for part in range(PARTS))
    return [Sample(*map(statistics.median, zip(*part))) for part in parts]


def check_flat(name: str, samples: list[Sample]) -> None:
    parts = medians(samples)
    warm, last = parts[WARM_PART], parts[-1]
    assert last.resident_bytes - warm.resident_bytes <= MAX_GROWTH_BYTES, f"the memory of {name} grows"
    assert last.descriptors - warm.descriptors <= MAX_GROWTH_DESCRIPTORS, f"the descriptors of {name} grow"


class Footprint(Caller):
    pause_seconds = 1

    def __init__(self, pids: dict[str, int]) -> None:
        self.pids = pids
        self.samples: dict[str, list[Sample]] = {name: [] for name in pids}

    def round(self, _: random.Random) -> None:
        for name, pid in self.pids.items():
            self.samples[name].append(Sample(resident_bytes(pid), len(os.listdir(f"/proc/{pid}/fd"))))

    def check(self) -> None:
        for name, samples in self.samples.items():
            check_flat(name, samples)

    def table(self) -> str:
        lines = [f"{'MiB / descriptors':<20}" + "".join(f"{f'sixth {part + 1}':>13}" for part in range(PARTS))]
        for name, samples in self.samples.items():
            cells = (f"{each.resident_bytes / 2 ** 20:.2f} / {each.descriptors:.0f}" for each in medians(samples))
            lines.append(f"{name:<20}" + "".join(f"{cell:>13}" for cell in cells))
        return "\n".join(lines)
