// The list of policies, and one policy's page.
import { useState } from "react";
import { useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { Field } from "../widgets/form";
import { Needs } from "../widgets/grants";
import { Empty, Loaded, Notice } from "../widgets/notices";
import { Card, PageHeading } from "../widgets/page";
import { address } from "../widgets/route";
import { type Column, Table } from "../widgets/table";
import { PolicyEditor } from "./policy_editor";
import { Removal } from "./removal";
import { PolicyLinks } from "./rules";

const ADMIN_POLICY = "admin";
const parent = { title: "Policies", path: ["access", "policies"] };

const columns: Column<string>[] = [
  {
    title: "Name",
    cell: (name) => (
      <>
        <PolicyLinks names={[name]} /> {name === ADMIN_POLICY && <small>Built in</small>}
      </>
    ),
  },
];

export function Policies(): JSX.Element {
  const { call } = useScope();
  const query = useQuery("policies", () => call("ListPolicies", {}));
  const [part, setPart] = useState("");
  const create = (
    <a className="button primary" href={address(["access", "new-policy"])}>
      New policy
    </a>
  );
  return (
    <Card title="Policies" aside={create}>
      <Field label="Name contains">
        <input type="search" value={part} onChange={(event) => setPart(event.target.value)} />
      </Field>
      <Loaded query={query}>
        {({ names = [] }) => (
          <Table
            label="Policies"
            columns={columns}
            rows={[...new Set([ADMIN_POLICY, ...names])].filter((name) => name.includes(part.trim()))}
            keyOf={(name) => name}
            empty={<Empty title="No policy matches" />}
            step={50}
          />
        )}
      </Loaded>
    </Card>
  );
}

function StoredPolicy({ name }: { name: string }): JSX.Element {
  const { call } = useScope();
  const query = useQuery(name, () => call("GetPolicy", { name }));
  return <Loaded query={query}>{({ policy }) => <PolicyEditor stored={policy} />}</Loaded>;
}

export function PolicyPage({ name }: { name: string }): JSX.Element {
  if (name === ADMIN_POLICY)
    return (
      <>
        <PageHeading title={name} parent={parent} />
        <Notice>
          This policy is built in, and cannot be changed. It grants everything in its namespace, and in the namespace
          default it grants everything everywhere.
        </Notice>
      </>
    );
  return (
    <>
      <PageHeading title={name} parent={parent}>
        <Removal noun="policy" name={name} look="danger" onDone={() => location.assign(address(parent.path))}>
          Tokens that have it lose what it grants, and are no longer held to what it denies.
        </Removal>
      </PageHeading>
      <Needs grant="policy.read">
        <StoredPolicy name={name} />
      </Needs>
    </>
  );
}

export function NewPolicyPage(): JSX.Element {
  return (
    <>
      <PageHeading title="New policy" parent={parent} />
      <Needs grant="policy.write">
        <PolicyEditor />
      </Needs>
    </>
  );
}
