// Turns two readings of the cluster's counters into what happened between them.
import type { CoordinatorStatus, GetClusterStatusResponse, WorkerStatus } from "keymill.v1";
import { numberOf, sum } from "../text/numbers";

/** How far the first of a coordinator's latency counts reaches. Each next one reaches twice as far. */
const FIRST_LATENCY_BOUND_US = 64;

export interface Reading {
  /** By the browser's clock. */
  timeMs: number;
  status: GetClusterStatusResponse;
}

/** Each share is of the time that passed, from 0 to 1. */
export interface CoordinatorRates {
  operationsPerSecond: number;
  mainThreadShare: number;
  /** Of the average front thread, with all that the other threads did. 0 if there are none. */
  frontThreadShare: number;
  /** Of all the CPUs that it may use. */
  cpuShare: number;
}

export interface WorkerRates {
  callsPerSecond: number;
  /** Of a core, or for an HSM, of the time in which it had work. */
  busyShare: number;
  /** How many frames it had on average. Frames overlap, so this may exceed 1. */
  framesHeld: number;
  /** The mean time from sending it a frame to the answer. 0 if it got none. */
  frameUs: number;
}

export interface Rates {
  timeMs: number;
  operationsPerSecond: number;
  failuresPerSecond: number;
  refusalsPerSecond: number;
  /** These three are missing if no operation ran. */
  medianLatencyUs?: number;
  p99LatencyUs?: number;
  queueWaitUs?: number;
  queued: number;
  inFlight: number;
  /** By their ids. A process that is in only one of the two readings has none. */
  coordinators: Map<string, CoordinatorRates>;
  workers: Map<string, WorkerRates>;
}

type Counter<T> = { [Name in keyof T]-?: T[Name] extends string | undefined ? Name : never }[keyof T];
type Change<T> = [before: T, after: T];

/** A worker's counts are sums over the coordinators, so they fall when one of those ends. */
function rise<T>([before, after]: Change<T>, counter: Counter<T>): number {
  return Math.max(0, Number(after[counter] ?? 0) - Number(before[counter] ?? 0));
}

function changesOf<T extends { id?: string }>(before: T[] = [], after: T[] = []): Change<T>[] {
  const earlier = new Map(before.map((each) => [each.id, each]));
  return after.flatMap((each): Change<T>[] => {
    const match = earlier.get(each.id);
    return match ? [[match, each]] : [];
  });
}

function perSecond(change: Change<CoordinatorStatus>, counter: Counter<CoordinatorStatus>): number {
  return (rise(change, counter) * 1e6) / rise(change, "uptimeUs");
}

function coordinatorRates(change: Change<CoordinatorStatus>): CoordinatorRates {
  const { frontThreads = 1, usableCpus = 1 } = change[1];
  const mainCores = perSecond(change, "mainThreadCpuUs") / 1e6;
  const allCores = perSecond(change, "cpuUs") / 1e6;
  return {
    operationsPerSecond: perSecond(change, "operations"),
    mainThreadShare: Math.min(1, mainCores),
    frontThreadShare: frontThreads > 1 ? Math.min(1, (allCores - mainCores) / frontThreads) : 0,
    cpuShare: Math.min(1, allCores / usableCpus),
  };
}

export function isHsmWorker(worker: WorkerStatus): boolean {
  return worker.backend !== "software";
}

function workerRates(change: Change<WorkerStatus>, elapsedUs: number): WorkerRates {
  const framesHeld = rise(change, "frameTimeUs") / elapsedUs;
  // An HSM's worker mostly waits, so its CPU time says little. A worker of release 1.0.0 gives no uptime.
  const busyShare = isHsmWorker(change[1])
    ? framesHeld
    : rise(change, "cpuUs") / (rise(change, "uptimeUs") || elapsedUs);
  return {
    callsPerSecond: (rise(change, "calls") * 1e6) / elapsedUs,
    busyShare: Math.min(1, busyShare),
    framesHeld,
    frameUs: rise(change, "frameTimeUs") / (rise(change, "frames") || Infinity),
  };
}

/** It takes the latencies to be spread evenly within each count, so it can be off by a factor of up to two. */
export function latencyQuantile(counts: number[], quantile: number): number | undefined {
  let left = sum(counts) * quantile;
  for (const [index, count] of counts.entries()) {
    const upper = FIRST_LATENCY_BOUND_US * 2 ** index;
    const lower = index === 0 ? 0 : upper / 2;
    if (count > 0 && left <= count) return lower + ((upper - lower) * left) / count;
    left -= count;
  }
  return undefined;
}

function latencyCounts(changes: Change<CoordinatorStatus>[]): number[] {
  const counts: number[] = [];
  for (const [before, after] of changes)
    for (const [index, count] of (after.operationLatencyCounts ?? []).entries())
      counts[index] = (counts[index] ?? 0) + numberOf(count) - numberOf(before.operationLatencyCounts?.[index]);
  return counts;
}

export function ratesBetween(before: Reading, after: Reading): Rates {
  const { coordinators = [], workers = [] } = after.status;
  // Other coordinators' figures come by way of the database and are a little old, so each has its own clock.
  const changes = changesOf(before.status.coordinators, coordinators).filter((each) => rise(each, "uptimeUs") > 0);
  const total = (counter: Counter<CoordinatorStatus>): number => sum(changes.map((each) => perSecond(each, counter)));
  const latencies = latencyCounts(changes);
  const elapsedUs = (after.timeMs - before.timeMs) * 1000;

  return {
    timeMs: after.timeMs,
    operationsPerSecond: total("operations"),
    failuresPerSecond: total("failedOperations"),
    refusalsPerSecond: total("refusedOperations"),
    medianLatencyUs: latencyQuantile(latencies, 0.5),
    p99LatencyUs: latencyQuantile(latencies, 0.99),
    queueWaitUs: total("dispatched") > 0 ? total("queueWaitUs") / total("dispatched") : undefined,
    queued: sum(coordinators.map(({ queued = 0 }) => queued)),
    inFlight: sum(workers.map(({ inFlight = 0 }) => inFlight)),
    coordinators: new Map(changes.map((each) => [each[1].id ?? "", coordinatorRates(each)])),
    workers: new Map(
      changesOf(before.status.workers, workers).map((each) => [each[1].id ?? "", workerRates(each, elapsedUs)]),
    ),
  };
}
