// The rates and the sentence on the cluster's page. The readings are modelled, so that every kind of limit has a case.
import assert from "node:assert/strict";
import test from "node:test";
import { findBottleneck } from "../../../../client/console/src/cluster/bottleneck";
import { latencyQuantile, ratesBetween } from "../../../../client/console/src/cluster/rates";

const SECOND = 1e6;

/** The counters start at zero, and the arguments are their values one second later. */
function second(coordinator, ...workers) {
  const own = { id: "c", node: "n1", databaseReachable: true, frontThreads: 1, usableCpus: 4 };
  const joined = workers.map((_, index) => ({ id: `w${index}`, backend: "software", state: "ready" }));
  const before = { coordinators: [own], workers: joined };
  const after = {
    coordinators: [{ ...own, uptimeUs: SECOND, operations: 1000, dispatched: 1000, ...coordinator }],
    workers: workers.map((worker, index) => ({ ...joined[index], uptimeUs: SECOND, ...worker })),
  };
  return findBottleneck(after, ratesBetween({ timeMs: 0, status: before }, { timeMs: 1000, status: after })).text;
}

const hsm = { backend: "pkcs11", group: "vault", frameTimeUs: 3 * SECOND };
const cases = [
  [/^No worker is ready/, {}, { state: "draining" }],
  [/on n1 cannot reach the database/, { databaseReachable: false }, {}],
  [/^Measuring/, { uptimeUs: undefined }, {}],
  [/idle/, { operations: 0 }, {}],
  [/keeps up.* worker is 50% busy.* coordinator 20%/, { mainThreadCpuUs: 2e5 }, { cpuUs: 5e5 }, { cpuUs: 1e5 }],
  [/main thread is 97% busy/, { mainThreadCpuUs: 9.7e5, cpuUs: SECOND }, {}],
  [/uses 90% of its CPUs/, { mainThreadCpuUs: 6e5, cpuUs: 3.6 * SECOND, frontThreads: 4 }, {}],
  [/front threads are 95% busy/, { mainThreadCpuUs: 5e5, cpuUs: 2.4 * SECOND, frontThreads: 2 }, {}],
  [/software workers are the limit: they are 90% busy/, {}, { cpuUs: SECOND }, { cpuUs: 8e5 }, { state: "draining" }],
  [/wait 5 ms .* only 40% of their cores/, { queueWaitUs: 5 * SECOND }, { cpuUs: 4e5, queued: 9 }],
  [/wait 12 ms .* only 45% of their cores/, {}, { cpuUs: 4.5e5, frames: 300, frameTimeUs: 3.6 * SECOND }],
  [/keeps up/, {}, { cpuUs: 4.5e5, frames: 9000, frameTimeUs: 2 * SECOND }],
  [/keeps up/, {}, { cpuUs: 1e5, frames: 10, frameTimeUs: 1e5 }],
  [/^No software worker is ready/, {}, { state: "draining" }, hsm],
  [/^No HSM of the group vault is ready/, { operations: 0 }, {}, { ...hsm, state: "unhealthy" }],
  [/HSMs of the group vault are the limit/, { queueWaitUs: 5 * SECOND }, {}, { ...hsm, queued: 9 }],
  [/keeps up/, {}, hsm],
  [/refuses 400 operations a second/, { refusedOperations: 400 }, {}],
];
for (const [expected, ...reading] of cases)
  test(`the sentence matches ${expected}`, () => assert.match(second(...reading), expected));

test("each coordinator's rate is by its own clock, and one that restarted is left out", () => {
  const reading = (timeMs, ...rows) => ({
    timeMs,
    status: { coordinators: rows.map(([id, uptimeUs, operations]) => ({ id, uptimeUs, operations })) },
  });
  const before = reading(0, ["a", "1000000", "100"], ["b", "5000000", "100"], ["ended", "1000000", "9000"]);
  const after = reading(2000, ["new", "500000", "7000"], ["b", "6500000", "250"], ["a", "3000000", "500"]);
  assert.equal(ratesBetween(before, after).operationsPerSecond, 200 + 100);
});

test("a worker's rate is not negative when a coordinator's share of its count goes", () => {
  const reading = (timeMs, calls) => ({ timeMs, status: { workers: [{ id: "w", backend: "software", calls }] } });
  assert.equal(ratesBetween(reading(0, "900"), reading(2000, "500")).workers.get("w").callsPerSecond, 0);
});

test("a quantile lies in the count that holds it", () => {
  assert.equal(latencyQuantile([0, 0, 0], 0.5), undefined);
  assert.equal(latencyQuantile([10], 0.5), 32);
  assert.equal(latencyQuantile([0, 98, 0, 2], 0.49), 96);
  assert.equal(latencyQuantile([0, 98, 0, 2], 0.99), 384);
});
