import { type ReactNode, useState } from "react";
import type { Page } from "../api/pages";
import { counted, formatCount } from "../text/numbers";
import { Empty } from "./notices";
import { addressWith, useRoute } from "./route";

export interface Column<T> {
  title: string;
  cell(row: T): ReactNode;
  /** A "long" column has text that may break anywhere. An "actions" one shows its title only to screen readers. */
  kind?: "number" | "long" | "actions";
}

interface Props<T> {
  label: string;
  columns: Column<T>[];
  rows: T[];
  keyOf(row: T): string;
  empty: ReactNode;
  /** Shows only so many rows until the person asks for more. */
  step?: number;
}

export function Table<T>({ label, columns, rows, keyOf, empty, step = Infinity }: Props<T>): JSX.Element {
  const [steps, setSteps] = useState(1);
  const shown = rows.slice(0, steps * step);
  if (rows.length === 0) return <>{empty}</>;
  return (
    <div className="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} scope="col" className={kind && `${kind}-cell`}>
                <span>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} data-title={title} className={kind && `${kind}-cell`}>
                  <div>{cell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {shown.length < rows.length && (
        <footer className="pager">
          <span>
            {formatCount(shown.length)} of {formatCount(rows.length)}
          </span>
          <button type="button" onClick={() => setSteps(steps + 1)}>
            Show more
          </button>
        </footer>
      )}
    </div>
  );
}

/** The token of the page that the address names. */
export function usePageToken(): string {
  return useRoute().query.get("page") ?? "";
}

// Listings only go forwards. This has the page before each one that this tab has gone to, by their addresses.
const previousPages = new Map<string, string>();

type PagedProps<T> = Omit<Props<T>, "rows" | "step"> & { page: Page<T>; noun: string };

export function PagedTable<T>({ page, noun, empty, ...table }: PagedProps<T>): JSX.Element {
  const token = usePageToken();
  const [here, next] = [addressWith({}), addressWith({ page: page.next })];
  const previous = previousPages.get(here);
  const unfinished = <Empty title="Nothing matches so far">The search goes on with the next page.</Empty>;
  return (
    <>
      <Table {...table} rows={page.rows} empty={page.next ? unfinished : empty} />
      {(token || page.next) && (
        <nav className="pager" aria-label="Pages">
          <span>{counted(page.rows.length, noun)} on this page</span>
          {token && <a href={addressWith({ page: "" })}>First</a>}
          {previous && <a href={previous}>Previous</a>}
          {page.next && (
            <a href={next} onClick={() => previousPages.set(next, here)}>
              Next
            </a>
          )}
        </nav>
      )}
    </>
  );
}
