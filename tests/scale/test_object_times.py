"""Prints times, and asserts only that the answers are right. The two clusters take turns, so noise falls on both."""

import random
import statistics
import time

from harness.kmip import new_client, operation
from harness.many_objects import grow
from harness.ttlv import T, encode

SIZES, ROUNDS, CALLS = (1000, 100_000), 9, 100


class Site:
    def __init__(self, cluster, size: int) -> None:
        self.cluster, self.client = cluster, new_client(cluster)
        self.objects = [self.client.create(Name="key-0", ObjectGroup="fleet")]
        grow(cluster, self.objects, size)
        self.material = self.client.get(self.objects[0])
        self.places = iter(random.sample(range(1, size), ROUNDS * CALLS))

    def seconds(self, asked, expected: bytes) -> float:
        """The test's own encoding and decoding would hide the server's time, so they are left out."""
        request = encode(self.client.message(asked))
        start = time.perf_counter()
        response = self.client.exchange(request)
        elapsed = time.perf_counter() - start
        assert expected in response
        return elapsed

    def round(self) -> dict[str, float]:
        times: dict[str, list[float]] = {"Locate by name": [], "first Get": [], "later Get": []}
        for _ in range(CALLS):
            place = next(self.places)
            locate = operation("Locate", self.client.attribute_list(Name=f"key-{place}"))
            times["Locate by name"].append(self.seconds(locate, self.objects[place].encode()))
            get = operation("Get", T.UniqueIdentifier(self.objects[place]))
            for name in ("first Get", "later Get"):
                times[name].append(self.seconds(get, self.material))
        return {name: statistics.median(each) for name, each in times.items()}


def test_object_times(make_cluster):
    few, many = (Site(make_cluster("--kmip"), size) for size in SIZES)
    with few.client, many.client:
        many.cluster.psql("CHECKPOINT")
        rounds = [(few.round(), many.round()) for _ in range(ROUNDS)]
        print()
        for name in rounds[0][0]:
            small, large = (statistics.median(each[side][name] for each in rounds) * 1000 for side in (0, 1))
            ratios = [second[name] / first[name] for first, second in rounds]
            print(f"{name}: {small:.2f} ms with {SIZES[0]:,} objects, {large:.2f} ms with {SIZES[1]:,}; "
                  f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")

        start, found = time.perf_counter(), []
        while len(found) < 10_000:
            found += many.client.locate(ObjectType="SymmetricKey", ObjectGroup="fleet", limit=16, offset=len(found))
        print(f"Locate of 10,000 objects, 16 at a time: {time.perf_counter() - start:.1f} s")
        assert found == many.objects[:-10_001:-1]
