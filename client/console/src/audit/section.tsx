// The audit log's pages.
import type { ListAuditRequest, Token } from "keymill.v1";
import { useState } from "react";
import { isClusterAdmin, useScope } from "../api/scope";
import { Field, Filters } from "../widgets/form";
import { Needs } from "../widgets/grants";
import { NoSuchPage, PageHeading, Tabs } from "../widgets/page";
import { useRoute } from "../widgets/route";
import { FollowedRecords, Records } from "./records";
import { Verification } from "./verification";

/** The fields give times without a zone. Taking them as UTC makes an address mean the same to everyone. */
function secondsOf(time: string | null): string | undefined {
  return time ? String(Date.parse(`${time}Z`) / 1000) : undefined;
}

function filterOf(query: URLSearchParams, token: Token): ListAuditRequest {
  const text = (name: string): string | undefined => query.get(name) ?? undefined;
  return {
    principal: text("principal"),
    operation: text("operation"),
    subject: text("subject"),
    outcome: text("outcome"),
    sinceTime: secondsOf(query.get("since")),
    untilTime: secondsOf(query.get("until")),
    // An admin's shared address must not cause a denial in the name of whoever opens it.
    allNamespaces: isClusterAdmin(token) && query.get("namespaces") === "all",
  };
}

function Log({ follows }: { follows: boolean }): JSX.Element {
  const { token } = useScope();
  const filter = filterOf(useRoute().query, token);
  const [repeats, setRepeats] = useState(0);
  return (
    <>
      <Filters label="Filter the records" button="Filter" onRepeat={() => setRepeats(repeats + 1)}>
        <Field label="Principal">
          <input name="principal" />
        </Field>
        <Field label="Operation">
          <input name="operation" placeholder="key.rotate" />
        </Field>
        <Field label="Subject">
          <input name="subject" placeholder="A key's name" />
        </Field>
        <Field label="Outcome">
          <select name="outcome">
            <option value="">Any</option>
            <option value="ok">Done</option>
            <option value="denied">Denied</option>
          </select>
        </Field>
        {isClusterAdmin(token) && (
          <Field label="Namespaces">
            <select name="namespaces">
              <option value="">This one</option>
              <option value="all">All</option>
            </select>
          </Field>
        )}
        {!follows && (
          <>
            <Field label="From (UTC)">
              <input name="since" type="datetime-local" />
            </Field>
            <Field label="Until (UTC)">
              <input name="until" type="datetime-local" />
            </Field>
          </>
        )}
      </Filters>
      {follows && <p className="muted">New records appear at the top as they are written.</p>}
      {follows ? <FollowedRecords filter={filter} /> : <Records key={repeats} filter={filter} />}
    </>
  );
}

export function AuditSection(): JSX.Element {
  const [, tab = ""] = useRoute().path;
  const titles = { "": "Records", follow: "Follow", verify: "Verify" };
  if (!Object.hasOwn(titles, tab)) return <NoSuchPage />;
  return (
    <>
      <PageHeading title="Audit" summary="Changes and denials, newest first" />
      <Tabs under={["audit"]} current={tab} titles={titles} />
      <div className="card">
        <Needs grant={tab === "verify" ? "audit.verify" : "audit.read"}>
          {tab === "verify" ? <Verification /> : <Log key={tab} follows={tab === "follow"} />}
        </Needs>
      </div>
    </>
  );
}
