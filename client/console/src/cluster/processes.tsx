// The tables of coordinators, workers and HSMs.
import type { CoordinatorStatus, Card as Hsm, WorkerStatus } from "keymill.v1";
import { useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { counted, formatCount, formatMebibytes, formatShort, numberOf } from "../text/numbers";
import { Action } from "../widgets/action";
import { Empty, Loaded, sentenceOf, type Tone } from "../widgets/notices";
import { type Column, Table } from "../widgets/table";
import { Absent, Badge, Meter, Time } from "../widgets/values";
import type { Rates } from "./rates";

const tones: Record<string, Tone> = { ready: "good", unready: "bad", unhealthy: "bad", absent: "bad" };

function State({ state = "", detail }: { state?: string; detail?: string }): JSX.Element {
  // A coordinator of release 1.0.0 gives no state.
  return (
    <>
      {state ? <Badge tone={tones[state] ?? "warning"}>{state}</Badge> : <Absent>unknown</Absent>}
      {detail && <small>{sentenceOf(detail)}</small>}
    </>
  );
}

function Rate({ perSecond }: { perSecond?: number }): JSX.Element {
  return perSecond === undefined ? <Absent /> : <span>{formatShort(perSecond)}</span>;
}

function processColumns<T extends CoordinatorStatus | WorkerStatus>(): Column<T>[] {
  return [
    { title: "Memory", kind: "number", cell: (each) => formatMebibytes(numberOf(each.residentBytes)) },
    { title: "Version", cell: (each) => each.version },
  ];
}

function byText(a = "", b = ""): number {
  return a.localeCompare(b, "en", { numeric: true });
}

export function Coordinators({ all, rates }: { all: CoordinatorStatus[]; rates?: Rates }): JSX.Element {
  const ratesOf = ({ id = "" }: CoordinatorStatus) => rates?.coordinators.get(id);
  const columns: Column<CoordinatorStatus>[] = [
    {
      title: "Node",
      cell: ({ node, id }) => (
        <>
          {node} <small>{id}</small>
        </>
      ),
    },
    { title: "State", cell: (each) => <State {...each} /> },
    { title: "Main thread", cell: (each) => <Meter label="Busy" share={ratesOf(each)?.mainThreadShare} /> },
    { title: "Operations/s", kind: "number", cell: (each) => <Rate perSecond={ratesOf(each)?.operationsPerSecond} /> },
    { title: "Workers", kind: "number", cell: ({ workers = 0 }) => workers },
    ...processColumns(),
    { title: "Started", cell: (each) => <Time seconds={each.startTime} /> },
  ];
  // The one that answered comes first, which behind a load balancer is another each time.
  const rows = [...all].sort((a, b) => byText(a.node, b.node) || byText(a.id, b.id));
  return <Table label="Coordinators" columns={columns} rows={rows} keyOf={({ id = "" }) => id} empty={null} />;
}

export function byNodeAndCore({ node, cpu = 0, id }: WorkerStatus, other: WorkerStatus): number {
  return byText(node, other.node) || cpu - (other.cpu ?? 0) || byText(id, other.id);
}

/** By its node and core, or by the start of its id where those do not tell it from the others. */
export function workerName({ node, cpu = 0, id = "" }: WorkerStatus, all: WorkerStatus[]): string {
  const hasOwnCore = cpu >= 0 && all.filter((each) => each.node === node && (each.cpu ?? 0) === cpu).length === 1;
  return hasOwnCore ? `${node}, core ${cpu}` : `${node}, ${id.slice(0, 6)}`;
}

interface WorkersProps {
  all: WorkerStatus[];
  rates?: Rates;
  onChange(): void;
}

function Drain({ worker, all, onChange }: WorkersProps & { worker: WorkerStatus }): JSX.Element {
  const { call } = useScope();
  const undo = worker.state === "draining";
  const label = undo ? "Resume" : "Drain";
  const isReadyPeer = (each: WorkerStatus): boolean =>
    each !== worker && each.state === "ready" && each.backend === worker.backend && each.group === worker.group;
  const isLast = !undo && !all.some(isReadyPeer);
  return (
    <Action
      label={label}
      title={`${label} the worker on ${workerName(worker, all)}`}
      grant="cluster.drain"
      look="small"
      confirmName={isLast ? worker.id?.slice(0, 6) : undefined}
      onSubmit={(_, id) => call("Drain", { workerId: worker.id, undo }, id)}
      onDone={onChange}
    >
      <p>
        {undo
          ? "It gets work again, unless it is stopping or its whole node is drained."
          : "It finishes the calls that it has, and gets no new ones until you resume it."}
      </p>
      {isLast && <p>No other worker of its kind is ready, so operations with its keys will fail.</p>}
    </Action>
  );
}

export function Workers(props: WorkersProps): JSX.Element {
  const ratesOf = ({ id = "" }: WorkerStatus) => props.rates?.workers.get(id);
  const columns: Column<WorkerStatus>[] = [
    {
      title: "Node",
      cell: ({ node, id }) => (
        <>
          {node} <small>{id}</small>
        </>
      ),
    },
    { title: "Core", cell: ({ cpu = 0 }) => (cpu < 0 ? <Absent>any</Absent> : cpu) },
    { title: "Backend", cell: ({ backend, group }) => (group ? `${backend}, group ${group}` : backend) },
    { title: "State", cell: (each) => <State {...each} /> },
    { title: "Busy", cell: (each) => <Meter label="Busy" share={ratesOf(each)?.busyShare} /> },
    { title: "Calls/s", kind: "number", cell: (each) => <Rate perSecond={ratesOf(each)?.callsPerSecond} /> },
    ...processColumns(),
    { title: "Actions", kind: "actions", cell: (each) => <Drain {...props} worker={each} /> },
  ];
  return (
    <Table
      label="Workers"
      columns={columns}
      rows={props.all}
      keyOf={({ id, certificateFingerprint }) => `${id} ${certificateFingerprint}`}
      empty={<Empty title="No worker has joined">Start keymill-worker, or see its log for why it cannot join.</Empty>}
    />
  );
}

const hsmColumns: Column<Hsm>[] = [
  { title: "Group", cell: ({ backend, group }) => `${group} (${backend})` },
  {
    title: "Where",
    cell: ({ node, location, id }) => (
      <>
        {node} <small>{location || id}</small>
      </>
    ),
  },
  { title: "State", cell: (each) => <State {...each} /> },
  { title: "Key versions", kind: "number", cell: ({ keys = 0 }) => formatCount(keys) },
  {
    title: "Warnings",
    cell: ({ missingKeys = 0, orphanCount = 0 }) => (
      <>
        {missingKeys > 0 && <Badge tone="bad">Lacks {counted(missingKeys, "key")} of its group</Badge>}
        {orphanCount > 0 && <Badge tone="warning">{counted(orphanCount, "key")} not in the database</Badge>}
        {missingKeys + orphanCount === 0 && <Absent />}
      </>
    ),
  },
];

/** ListCards has every HSM list its keys. So it runs again only when an HSM's worker comes, goes or changes state. */
export function Hsms({ workers }: { workers: WorkerStatus[] }): JSX.Element {
  const { call } = useScope();
  const states = workers.map(({ id, state }) => [id, state]);
  const query = useQuery(states, () => call("ListCards", {}));
  return (
    <Loaded query={query}>
      {({ cards = [] }) => (
        <Table
          label="HSMs"
          columns={hsmColumns}
          rows={cards}
          keyOf={({ id, workerId }) => `${id} ${workerId}`}
          empty={<Empty title="No HSM has joined this cluster" />}
        />
      )}
    </Loaded>
  );
}
