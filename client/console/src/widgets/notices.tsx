// What stands in for content, or above it: messages, and the loading, empty and error states.
import type { ReactNode } from "react";
import { isTemporary } from "../api/client";
import type { Query } from "../api/use_query";

export type Tone = "neutral" | "good" | "warning" | "bad";

export function Notice({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }): JSX.Element {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

/** The API's messages are written to follow a program's name, so they have no capital and no full stop. */
export function sentenceOf(message: string): string {
  return message.charAt(0).toUpperCase() + message.slice(1) + (/[.?!]$/.test(message) ? "" : ".");
}

function messageOf(error: unknown): string {
  return sentenceOf(error instanceof Error ? error.message : String(error));
}

export function Failure({ error }: { error: unknown }): JSX.Element | null {
  return error ? <Notice tone="bad">{messageOf(error)}</Notice> : null;
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): JSX.Element {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Loading(): JSX.Element {
  return <output className="loading">Loading…</output>;
}

function QueryFailure({ query }: { query: Query<unknown> }): JSX.Element {
  if (isTemporary(query.error))
    return (
      <Notice tone="warning">
        {messageOf(query.error)} Trying again…{query.data !== undefined && " What you see may be out of date."}
      </Notice>
    );
  return (
    <Notice tone="bad">
      <span>{messageOf(query.error)}</span>
      <button type="button" onClick={query.reload}>
        Try again
      </button>
    </Notice>
  );
}

export function Loaded<T>({ query, children }: { query: Query<T>; children(data: T): ReactNode }): JSX.Element {
  return (
    <>
      {query.error !== undefined && <QueryFailure query={query} />}
      {query.data !== undefined ? children(query.data) : query.error === undefined && <Loading />}
    </>
  );
}
