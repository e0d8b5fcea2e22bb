// Audit records, newest first: a page at a time, or followed as they come.
import type { AuditRecord, ListAuditRequest } from "keymill.v1";
import { loadPage, PAGE_SIZE } from "../api/pages";
import { type Call, useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { numberOf } from "../text/numbers";
import { Empty, Loaded } from "../widgets/notices";
import { type Column, PagedTable, Table, usePageToken } from "../widgets/table";
import { Absent, Badge, Time } from "../widgets/values";

const FOLLOW_MS = 2000;
const MAX_FOLLOWED_RECORDS = 200;

const columns: Column<AuditRecord>[] = [
  {
    title: "Time",
    cell: ({ timeUs, sequence }) => (
      <>
        <Time seconds={numberOf(timeUs) / 1e6} /> <small>Record {sequence}</small>
      </>
    ),
  },
  {
    title: "Principal",
    kind: "long",
    cell: ({ principal, address, accessor }) => (
      <>
        <span title={accessor && `The token ${accessor}`}>{principal ?? <Absent />}</span> <small>{address}</small>
      </>
    ),
  },
  {
    title: "Operation",
    cell: ({ operation, outcome }) => (
      <>
        <code>{operation}</code> {outcome !== "ok" && <Badge tone="bad">{outcome}</Badge>}
      </>
    ),
  },
  { title: "Subject", kind: "long", cell: ({ subject }) => subject ?? <Absent /> },
  { title: "Detail", kind: "long", cell: ({ detail }) => <span className="muted">{detail}</span> },
];

function tableOf({ allNamespaces }: ListAuditRequest) {
  const namespace: Column<AuditRecord> = { title: "Namespace", cell: (record) => record.namespace };
  return {
    label: "Audit records",
    columns: allNamespaces ? [...columns, namespace] : columns,
    keyOf: ({ sequence = "" }: AuditRecord) => sequence,
    empty: <Empty title="No record matches" />,
  };
}

interface RecordsProps {
  filter: ListAuditRequest;
  /** Picks among the records that the filter gives. */
  keep?(record: AuditRecord): boolean;
}

export function Records({ filter, keep = () => true }: RecordsProps): JSX.Element {
  const { call } = useScope();
  const token = usePageToken();
  const query = useQuery([filter, token], () =>
    loadPage(token, async (paging) => {
      const { records, nextPageToken } = await call("ListAudit", { ...filter, ...paging, newestFirst: true });
      return [records?.filter(keep), nextPageToken];
    }),
  );
  return <Loaded query={query}>{(page) => <PagedTable {...tableOf(filter)} page={page} noun="record" />}</Loaded>;
}

interface Followed {
  records: AuditRecord[];
  cursor?: string;
}

async function follow(call: Call, filter: ListAuditRequest, last?: Followed): Promise<Followed> {
  let cursor: string | undefined;
  const { rows } = await loadPage(
    "",
    async (paging) => {
      const page = await call("ListAudit", { ...filter, ...paging, newestFirst: true, afterSequence: last?.cursor });
      cursor = page.cursor;
      return [page.records, page.nextPageToken];
    },
    last ? MAX_FOLLOWED_RECORDS : PAGE_SIZE,
  );
  // The log has become shorter, as after a restore, so the records that were shown may be gone.
  if (numberOf(cursor) < numberOf(last?.cursor)) return follow(call, filter);
  return { records: [...rows, ...(last?.records ?? [])].slice(0, MAX_FOLLOWED_RECORDS), cursor };
}

export function FollowedRecords({ filter }: { filter: ListAuditRequest }): JSX.Element {
  const { call } = useScope();
  const query = useQuery<Followed>(filter, (last) => follow(call, filter, last), FOLLOW_MS);
  return <Loaded query={query}>{({ records }) => <Table {...tableOf(filter)} rows={records} />}</Loaded>;
}
