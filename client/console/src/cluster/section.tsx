// The cluster's page.
import { type Call, useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { counted } from "../text/numbers";
import { Needs } from "../widgets/grants";
import { Loaded, Notice, sentenceOf } from "../widgets/notices";
import { Card, PageHeading } from "../widgets/page";
import { findBottleneck } from "./bottleneck";
import { HISTORY_MS, LiveCharts, LONGEST_GAP_MS } from "./live_charts";
import { byNodeAndCore, Coordinators, Hsms, Workers } from "./processes";
import { isHsmWorker, type Rates, type Reading, ratesBetween } from "./rates";

const POLL_MS = 2000;

interface Watch {
  reading: Reading;
  /** The reading that the next rates start from. */
  base: Reading;
  /** Since the reading before, if that was recent. */
  rates?: Rates;
  history: Rates[];
}

async function watch(call: Call, last?: Watch): Promise<Watch> {
  const status = await call("GetClusterStatus", {});
  const reading = { status, timeMs: Date.now() };
  const elapsedMs = reading.timeMs - (last?.base.timeMs ?? 0);
  // A reload right after a drain comes too soon to measure anything.
  if (last && elapsedMs >= 0 && elapsedMs < POLL_MS / 2) return { ...last, reading };

  const rates = last && elapsedMs > 0 && elapsedMs < LONGEST_GAP_MS ? ratesBetween(last.base, reading) : undefined;
  const history = (last?.history ?? []).filter(({ timeMs }) => reading.timeMs - timeMs < HISTORY_MS);
  if (rates && rates.coordinators.size > 0) history.push(rates);
  return { reading, base: reading, rates, history };
}

function Overview({ watched, onChange }: { watched: Watch; onChange(): void }): JSX.Element {
  const { reading, rates, history } = watched;
  const { coordinators = [], warnings = [] } = reading.status;
  const workers = [...(reading.status.workers ?? [])].sort(byNodeAndCore);
  const verdict = findBottleneck(reading.status, rates);
  return (
    <>
      <p className={`verdict ${verdict.tone}`}>{verdict.text}</p>
      <LiveCharts history={history} workers={workers} />
      {warnings.map((warning) => (
        <Notice key={warning} tone="warning">
          {sentenceOf(warning)}
        </Notice>
      ))}
      <Card title="Workers">
        <Workers all={workers} rates={rates} onChange={onChange} />
      </Card>
      <Card title="Coordinators">
        <Coordinators all={coordinators} rates={rates} />
      </Card>
      <Card title="HSMs" aside={workers.some(isHsmWorker) && <small>Reload the page to count their keys again.</small>}>
        <Needs grant="card.list">
          <Hsms workers={workers.filter(isHsmWorker)} />
        </Needs>
      </Card>
    </>
  );
}

function summaryOf({ coordinators = [], workers = [], warnings = [] }: Reading["status"]): string {
  const nodes = new Set([...coordinators, ...workers].map(({ node }) => node));
  const processes = `${counted(coordinators.length, "coordinator")} and ${counted(workers.length, "worker")}`;
  return `${processes} on ${counted(nodes.size, "node")}, with ${counted(warnings.length, "warning")}`;
}

function ClusterPage(): JSX.Element {
  const { call } = useScope();
  const query = useQuery<Watch>("status", (last) => watch(call, last), POLL_MS);
  return (
    <>
      <PageHeading title="Cluster" summary={query.data && summaryOf(query.data.reading.status)} />
      <Loaded query={query}>{(watched) => <Overview watched={watched} onChange={query.reload} />}</Loaded>
    </>
  );
}

export function ClusterSection(): JSX.Element {
  return (
    <Needs grant="cluster.status" title="Cluster">
      <ClusterPage />
    </Needs>
  );
}
