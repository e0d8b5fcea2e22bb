// One key's page, with its tabs.
import type { AuditRecord, Grant, Key } from "keymill.v1";
import { KeyRules } from "../access/rules";
import { hasCode } from "../api/client";
import { type Call, isAllowed, ScopeContext, useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { Records } from "../audit/records";
import { MissingGrant, Needs } from "../widgets/grants";
import { Empty, Loaded } from "../widgets/notices";
import { Card, NoSuchPage, PageHeading, Tabs } from "../widgets/page";
import { address, useRoute } from "../widgets/route";
import { Table } from "../widgets/table";
import { KeyChanges } from "./changes";
import { KeyState } from "./key_values";
import { deletedColumns } from "./list";
import { KeyOverview } from "./overview";
import { TrialPanel } from "./trial_panel";

const parent = { title: "Keys", path: ["keys"] };

interface Found {
  /** The token's, for this key. */
  grants: Grant[];
  key?: Key;
  /** If there is no such key: those that had its name. */
  deleted: Key[];
}

async function find(call: Call, name: string): Promise<Found> {
  const { grants = [] } = await call("ListOwnGrants", { key: name });
  if (!isAllowed(grants, "key.describe")) return { grants, deleted: [] };
  try {
    const { key } = await call("DescribeKey", { key: name });
    return { grants, key, deleted: [] };
  } catch (error) {
    if (!hasCode(error, "not_found")) throw error;
  }
  // Keys come in name order, so those with exactly this name are first.
  const { keys = [] } = isAllowed(grants, "key.list") ? await call("ListKeys", { prefix: name, deleted: true }) : {};
  return { grants, deleted: keys.filter((each) => each.name === name) };
}

/** A policy or a role often has the name of its key, and so its records have the same subject. */
function isAboutKey({ operation = "" }: AuditRecord): boolean {
  return !/^(policy|role|issuer|namespace|token|login|cluster|worker)\b/.test(operation);
}

function History({ name, revision }: { name: string; revision: unknown }): JSX.Element {
  return (
    <Card title="Changes and denials">
      <Needs grant="audit.read">
        <Records key={JSON.stringify(revision)} filter={{ subject: name }} keep={isAboutKey} />
      </Needs>
    </Card>
  );
}

function PresentKey({ of: key, onChange }: { of: Key; onChange(): void }): JSX.Element {
  const [, name = "", tab = ""] = useRoute().path;
  const contents = new Map([
    ["", <KeyOverview key="" of={key} />],
    ["try", <TrialPanel key="try" of={key} />],
    ["access", <KeyRules key="access" name={name} />],
    ["history", <History key="history" name={name} revision={[key.state, key.latestVersion]} />],
  ]);
  const summary = (
    <>
      {key.type} <KeyState of={key} />
    </>
  );
  return (
    <>
      <PageHeading title={name} parent={parent} summary={summary}>
        <KeyChanges of={key} onDone={onChange} />
      </PageHeading>
      <Tabs
        under={["keys", name]}
        current={tab}
        titles={{ "": "Overview", try: "Try it", access: "Access", history: "History" }}
      />
      {contents.get(tab) ?? <NoSuchPage />}
    </>
  );
}

function AbsentKey({ name, deleted, onChange }: { name: string; deleted: Key[]; onChange(): void }): JSX.Element {
  if (deleted.length === 0)
    return (
      <Empty title="No key has this name">
        <a href={address(["keys"], { name })}>Search for similar names</a>
      </Empty>
    );
  const columns = deletedColumns(onChange);
  return (
    <>
      <Card title="This key was deleted">
        <Table label="Deleted keys" columns={columns} rows={deleted} keyOf={({ id = "" }) => id} empty={null} />
      </Card>
      <History name={name} revision={deleted.length} />
    </>
  );
}

export function KeyPage({ name }: { name: string }): JSX.Element {
  const scope = useScope();
  const query = useQuery([name, scope.grants], () => find(scope.call, name));
  return (
    <>
      {!query.data?.key && <PageHeading title={name} parent={parent} />}
      <Loaded query={query}>
        {({ grants, key, deleted }) => (
          <ScopeContext.Provider value={{ ...scope, grants }}>
            {key && <PresentKey of={key} onChange={query.reload} />}
            {!key && isAllowed(grants, "key.describe") && (
              <AbsentKey name={name} deleted={deleted} onChange={query.reload} />
            )}
            {!isAllowed(grants, "key.describe") && <MissingGrant grant="key.describe" />}
          </ScopeContext.Provider>
        )}
      </Loaded>
    </>
  );
}
