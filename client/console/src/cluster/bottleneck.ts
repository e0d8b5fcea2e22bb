// Says in a sentence what limits the cluster now.
import type { CoordinatorStatus, GetClusterStatusResponse, WorkerStatus } from "keymill.v1";
import { formatCount, formatMicroseconds, formatPercent, sum } from "../text/numbers";
import type { Tone } from "../widgets/notices";
import { isHsmWorker, type Rates } from "./rates";

/** From this share on, a thread or an HSM counts as fully busy. */
const SATURATED = 0.85;
/** A call that waits this long for a worker on average has met a real queue. */
const LONG_WAIT_US = 1000;
/** A software worker that has a core to itself and is not fully busy answers a frame in well under this time. */
const SLOW_FRAME_US = 5000;

export interface Verdict {
  tone: Tone;
  text: string;
}

function coordinatorLimit({ id = "", node }: CoordinatorStatus, rates: Rates): string | undefined {
  const { mainThreadShare = 0, cpuShare = 0, frontThreadShare = 0 } = rates.coordinators.get(id) ?? {};
  const start = `The coordinator on ${node} is the limit:`;
  if (mainThreadShare >= SATURATED)
    return `${start} its main thread is ${formatPercent(mainThreadShare)} busy. Add a coordinator.`;
  if (cpuShare >= SATURATED)
    return `${start} it uses ${formatPercent(cpuShare)} of its CPUs. Give it more, or add a coordinator.`;
  if (frontThreadShare >= SATURATED)
    return `${start} its front threads are ${formatPercent(frontThreadShare)} busy. Raise --front-threads.`;
  return undefined;
}

/** The workers of one backend and group. */
function poolsOf(workers: WorkerStatus[]): WorkerStatus[][] {
  const pools = new Map<string, WorkerStatus[]>();
  for (const worker of workers) {
    const name = `${worker.backend}/${worker.group}`;
    pools.set(name, [...(pools.get(name) ?? []), worker]);
  }
  return [...pools.values()];
}

function busyShares(workers: WorkerStatus[], rates: Rates): number[] {
  return workers.flatMap(({ id = "" }) => rates.workers.get(id)?.busyShare ?? []);
}

/** Calls may pile up at the workers themselves, with no queue at any coordinator. This gives their time there. */
function backlogUs(pool: WorkerStatus[], rates: Rates): number | undefined {
  const measured = pool.flatMap(({ id = "" }) => rates.workers.get(id) ?? []);
  const framesHeld = sum(measured.map((each) => each.framesHeld)) / measured.length;
  const frameUs = sum(measured.map((each) => each.frameUs)) / measured.length;
  return framesHeld >= SATURATED && frameUs >= SLOW_FRAME_US ? frameUs : undefined;
}

function poolLimit(pool: WorkerStatus[], rates: Rates): string | undefined {
  const [first] = pool;
  const shares = busyShares(pool, rates);
  if (!first || shares.length === 0) return undefined;
  const busy = sum(shares) / shares.length;
  const hasQueue = pool.some(({ queued = 0 }) => queued > 0);

  // One caller who waits for each answer also keeps an HSM at work, so only a queue shows that it is too slow.
  if (isHsmWorker(first))
    return busy >= SATURATED && hasQueue
      ? `The HSMs of the group ${first.group} are the limit: calls queue for them. Add an HSM to that group.`
      : undefined;
  if (busy >= SATURATED)
    return `The software workers are the limit: they are ${formatPercent(busy)} busy. Add workers on free cores.`;

  const { queueWaitUs = 0 } = rates;
  const waitUs = hasQueue && queueWaitUs >= LONG_WAIT_US ? queueWaitUs : backlogUs(pool, rates);
  if (waitUs)
    return (
      `Calls wait ${formatMicroseconds(waitUs)} for the software workers, which use only ` +
      `${formatPercent(busy)} of their cores. Other processes, a CPU quota or the network may be holding them back.`
    );
  return undefined;
}

function refusalLimit({ refusalsPerSecond }: Rates): string | undefined {
  if (refusalsPerSecond < 1) return undefined;
  return `A rate limit, or a bound on calls in flight, refuses ${formatCount(refusalsPerSecond)} operations a second.`;
}

export function findBottleneck(status: GetClusterStatusResponse, rates: Rates | undefined): Verdict {
  const { coordinators = [], workers = [] } = status;
  const ready = workers.filter(({ state }) => state === "ready");
  const cutOff = coordinators.find(({ databaseReachable }) => !databaseReachable);
  if (ready.length === 0) return { tone: "bad", text: "No worker is ready, so operations on data fail." };
  if (cutOff)
    return {
      tone: "bad",
      text: `The coordinator on ${cutOff.node} cannot reach the database. It takes no changes, and only cached keys work.`,
    };
  const [unserved] = poolsOf(workers).find((pool) => !pool.some((each) => ready.includes(each))) ?? [];
  if (unserved) {
    const kind = isHsmWorker(unserved) ? `HSM of the group ${unserved.group}` : "software worker";
    return { tone: "bad", text: `No ${kind} is ready, so operations with the keys that need one fail.` };
  }
  if (!rates || rates.coordinators.size === 0) return { tone: "neutral", text: "Measuring the load…" };
  if (rates.operationsPerSecond === 0 && rates.queued === 0 && rates.inFlight === 0)
    return { tone: "good", text: "The cluster is idle: no client is sending it operations." };

  const limit = [
    ...coordinators.map((each) => coordinatorLimit(each, rates)),
    ...poolsOf(ready).map((each) => poolLimit(each, rates)),
    refusalLimit(rates),
  ].find(Boolean);
  if (limit) return { tone: "warning", text: limit };

  const worker = Math.max(0, ...busyShares(ready, rates));
  const coordinator = Math.max(...Array.from(rates.coordinators.values(), (each) => each.mainThreadShare));
  return {
    tone: "good",
    text:
      "The cluster keeps up with what its clients send. " +
      `The busiest worker is ${formatPercent(worker)} busy, and the busiest coordinator ${formatPercent(coordinator)}.`,
  };
}
