"""The soak's check of memory and descriptors fails on a leak, and on nothing else."""

import pytest

from soak.footprint import Sample, check_flat

SECONDS = range(1500)
RESIDENT_BYTES = 20 << 20


def test_warming_up_and_brief_peaks_pass():
    warming = [Sample(RESIDENT_BYTES + min(second, 400) * 20000, 30 + min(second, 400) // 20) for second in SECONDS]
    check_flat("a server", warming)
    check_flat("a server", [Sample(RESIDENT_BYTES, 30)] * 1450 + [Sample(2 * RESIDENT_BYTES, 90)] * 50)


def test_a_leak_of_two_kibibytes_a_second_fails():
    with pytest.raises(AssertionError, match="the memory of a server grows"):
        check_flat("a server", [Sample(RESIDENT_BYTES + 2048 * second, 30) for second in SECONDS])


def test_a_descriptor_lost_every_two_minutes_fails():
    with pytest.raises(AssertionError, match="the descriptors of a server grow"):
        check_flat("a server", [Sample(RESIDENT_BYTES, 30 + second // 120) for second in SECONDS])
