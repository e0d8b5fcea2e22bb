// Rules with the policies that they are in.
import type { PolicyRule } from "keymill.v1";
import { useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { Needs } from "../widgets/grants";
import { Empty, Loaded, Notice } from "../widgets/notices";
import { Card } from "../widgets/page";
import { address, addressIn } from "../widgets/route";
import { type Column, Table } from "../widgets/table";
import { Absent, Badge, Chips } from "../widgets/values";

export function PolicyLinks({ names = [] }: { names?: string[] }): JSX.Element {
  const { namespace } = useScope();
  if (names.length === 0) return <Absent>none</Absent>;
  return (
    <span className="chips">
      {[...new Set(names)].map((name) => (
        <a key={name} href={addressIn(namespace, ["access", "policies", name])}>
          {name}
        </a>
      ))}
    </span>
  );
}

/** As the API's messages name a rule. */
export function ruleName(deny: boolean | undefined, number: number): string {
  return `${deny ? "Deny rule" : "Rule"} ${number}`;
}

const columns: Column<PolicyRule>[] = [
  {
    title: "Policy",
    cell: ({ policy = "", deny, number }) => (
      <>
        <PolicyLinks names={[policy]} /> <small>{number ? ruleName(deny, number) : "Built in"}</small>
      </>
    ),
  },
  { title: "Effect", cell: ({ deny }) => <Badge tone={deny ? "bad" : "good"}>{deny ? "denies" : "grants"}</Badge> },
  { title: "Operations", cell: ({ rule }) => <Chips items={rule?.operations} /> },
  { title: "Keys", cell: ({ rule }) => <Chips items={rule?.keys} /> },
];

export function RuleTable({ rules = [], empty }: { rules?: PolicyRule[]; empty: JSX.Element | null }): JSX.Element {
  const keyOf = ({ policy, deny, number }: PolicyRule): string => `${policy} ${deny} ${number}`;
  return <Table label="Rules" columns={columns} rows={rules} keyOf={keyOf} empty={empty} step={50} />;
}

function RulesOfKey({ name }: { name: string }): JSX.Element {
  const { call } = useScope();
  const query = useQuery(name, () => call("ListKeyRules", { key: name }));
  return (
    <Loaded query={query}>
      {({ rules, more }) => (
        <>
          <RuleTable rules={rules} empty={<Empty title="No written policy reaches this key" />} />
          {more && <Notice tone="warning">Further rules reach it, which are not listed.</Notice>}
          <p className="muted">The built-in policy admin reaches every key.</p>
        </>
      )}
    </Loaded>
  );
}

export function KeyRules({ name }: { name: string }): JSX.Element {
  const check = <a href={address(["access", "check"], { key: name })}>Check who may use it</a>;
  return (
    <Card title="Policies that reach this key" aside={check}>
      <Needs grant="policy.read">
        <RulesOfKey name={name} />
      </Needs>
    </Card>
  );
}
