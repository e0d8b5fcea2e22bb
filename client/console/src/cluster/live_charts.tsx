// The four charts of the last minutes.
import type { WorkerStatus } from "keymill.v1";
import { useEffect, useRef } from "react";
import { ApiError } from "../api/client";
import { useQuery } from "../api/use_query";
import { formatCount, formatMicroseconds, formatPercent, formatShort, sum } from "../text/numbers";
import { Loaded } from "../widgets/notices";
import { Card } from "../widgets/page";
import type * as Charts from "./charts";
import { workerName } from "./processes";
import type { Rates } from "./rates";

export const HISTORY_MS = 5 * 60_000;
const SHORTEST_AXIS_SECONDS = 60;
const MAX_WORKER_LINES = 8; // There are this many colors.
/** Rates that are further apart are not joined by a line. */
export const LONGEST_GAP_MS = 10_000;

interface Series {
  name: string;
  color: string;
  read(rates: Rates): number | undefined;
}

let chartLoads = 0;

async function loadCharts(): Promise<typeof Charts> {
  // A browser remembers a failed import for good, so each try has an address of its own.
  const url = new URL(`charts.js?try=${chartLoads}`, location.href);
  try {
    return await import(url.href);
  } catch {
    chartLoads++;
    throw new ApiError("unavailable", "the charts could not be loaded");
  }
}

function lineOf({ name, color, read }: Series, history: Rates[], nowMs: number): Charts.Line {
  const points = history.flatMap((rates, index) => {
    const point = { x: (rates.timeMs - nowMs) / 1000, y: read(rates) ?? NaN };
    const followsGap = rates.timeMs - (history[index - 1] ?? rates).timeMs > LONGEST_GAP_MS;
    return followsGap ? [{ x: point.x, y: NaN }, point] : [point];
  });
  return { name, color, points };
}

interface ChartProps extends Pick<Charts.Plot, "leastMax" | "format"> {
  title: string;
  series: Series[];
  history: Rates[];
  charts: typeof Charts;
}

function LiveChart({ title, series, history, charts, leastMax, format }: ChartProps): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  const latest = history.at(-1);

  useEffect(() => {
    const nowMs = latest?.timeMs ?? 0;
    const minutes = Math.ceil((nowMs - (history[0]?.timeMs ?? 0)) / 60_000);
    const lines = series.map((each) => lineOf(each, history, nowMs));
    const fromSeconds = -Math.max(SHORTEST_AXIS_SECONDS, minutes * 60);
    if (canvas.current) charts.draw(canvas.current, { lines, fromSeconds, leastMax, format });
  });
  useEffect(() => {
    const drawn = canvas.current;
    return () => void (drawn && charts.erase(drawn));
  }, [charts]);

  return (
    <Card title={title}>
      <ul className="legend">
        {series.map(({ name, color, read }) => {
          const value = latest && read(latest);
          return (
            <li key={color}>
              <i style={{ background: `var(${color})` }} />
              {name}: <strong>{value === undefined ? "—" : format(value)}</strong>
            </li>
          );
        })}
      </ul>
      <div className="chart">
        <canvas ref={canvas} aria-label={`${title} over the last minutes`} />
      </div>
    </Card>
  );
}

function workerSeries(workers: WorkerStatus[]): Series[] {
  if (workers.length <= MAX_WORKER_LINES)
    return workers.map((worker, index) => ({
      name: workerName(worker, workers),
      color: `--series-${index + 1}`,
      read: (rates) => rates.workers.get(worker.id ?? "")?.busyShare,
    }));

  const over = (combine: (shares: number[]) => number) => (rates: Rates) =>
    rates.workers.size > 0 ? combine(Array.from(rates.workers.values(), (each) => each.busyShare)) : undefined;
  return [
    { name: "Busiest", color: "--series-2", read: over((shares) => Math.max(...shares)) },
    { name: "Average", color: "--series-1", read: over((shares) => sum(shares) / shares.length) },
    { name: "Least busy", color: "--series-3", read: over((shares) => Math.min(...shares)) },
  ];
}

const throughput: Series[] = [
  { name: "Answered", color: "--series-1", read: (rates) => rates.operationsPerSecond },
  { name: "Failed", color: "--bad", read: (rates) => rates.failuresPerSecond },
];
const latency: Series[] = [
  { name: "Median", color: "--series-1", read: (rates) => rates.medianLatencyUs },
  { name: "99th percentile", color: "--series-2", read: (rates) => rates.p99LatencyUs },
  { name: "Mean wait", color: "--series-3", read: (rates) => rates.queueWaitUs },
];
const queues: Series[] = [
  { name: "Calls at workers", color: "--series-1", read: (rates) => rates.inFlight },
  { name: "Calls waiting", color: "--series-2", read: (rates) => rates.queued },
];

export function LiveCharts({ history, workers }: { history: Rates[]; workers: WorkerStatus[] }): JSX.Element {
  const loading = useQuery("charts", loadCharts);
  const plots = [
    { title: "Operations a second", series: throughput, leastMax: 10, format: formatShort },
    { title: "Latency", series: latency, leastMax: 200, format: formatMicroseconds },
    { title: "Queues", series: queues, leastMax: 4, format: formatCount },
    { title: "How busy the workers are", series: workerSeries(workers), leastMax: 1, format: formatPercent },
  ];
  return (
    <Loaded query={loading}>
      {(charts) => (
        <div className="columns">
          {plots.map((plot) => (
            <LiveChart key={plot.title} {...plot} history={history} charts={charts} />
          ))}
        </div>
      )}
    </Loaded>
  );
}
