// The issuers of the JWTs that roles admit.
import type { Issuer, IssuerStatus } from "keymill.v1";
import { useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { counted } from "../text/numbers";
import { Action } from "../widgets/action";
import { Field, type Values } from "../widgets/form";
import { Empty, Loaded, sentenceOf } from "../widgets/notices";
import { Card } from "../widgets/page";
import { type Column, Table } from "../widgets/table";
import { Badge, Time } from "../widgets/values";
import { Removal } from "./removal";

function IssuerEditor({ issuer = {}, onDone }: { issuer?: Issuer; onDone(): void }): JSX.Element {
  const { call } = useScope();
  async function save(form: Values): Promise<void> {
    const name = issuer.name ?? form.word("name");
    const { issuers = [] } = await call("ListIssuers", {});
    const stored = issuers.find((each) => each.name === name);
    if (stored && !issuer.name) throw new Error(`There is an issuer named ${name} already.`);
    if (issuer.name && JSON.stringify(stored) !== JSON.stringify(issuer))
      throw new Error("Someone has changed this issuer meanwhile. Reload the page, and edit it again.");
    const [url, caPem, staticKeys] = [form.word("url"), form.word("caPem"), form.word("staticKeys")];
    await call("PutIssuer", { issuer: { ...issuer, name, url, caPem, staticKeys } });
  }
  return (
    <Action
      label={issuer.name ? "Edit" : "New issuer"}
      submitLabel="Save"
      title={issuer.name ? `Edit the issuer ${issuer.name}` : "New issuer"}
      grant="issuer.write"
      look={issuer.name ? "small" : "primary"}
      onSubmit={save}
      onDone={onDone}
    >
      {!issuer.name && (
        <Field label="Name">
          <input name="name" required />
        </Field>
      )}
      <Field label="URL" hint="Exactly what its tokens have as “iss”.">
        <input name="url" defaultValue={issuer.url} required />
      </Field>
      <Field label="Certificate authorities" hint="In PEM. Leave it empty to use the system's.">
        <textarea name="caPem" rows={3} defaultValue={issuer.caPem} />
      </Field>
      <Field label="Static keys" hint="A JSON Web Key Set, or PEM. Leave it empty to have the keys fetched.">
        <textarea name="staticKeys" rows={3} defaultValue={issuer.staticKeys} />
      </Field>
    </Action>
  );
}

export function Issuers(): JSX.Element {
  const { call } = useScope();
  const query = useQuery("issuers", () => call("ListIssuers", {}));
  const statusOf = ({ name }: Issuer): IssuerStatus => query.data?.statuses?.find((each) => each.name === name) ?? {};
  const columns: Column<Issuer>[] = [
    { title: "Name", kind: "long", cell: (issuer) => issuer.name },
    { title: "URL", kind: "long", cell: (issuer) => issuer.url },
    {
      title: "Keys",
      kind: "long",
      cell: (issuer) => {
        const { keyCount = 0, fault } = statusOf(issuer);
        return (
          <>
            <Badge tone={fault ? "warning" : "good"}>{counted(keyCount, "key")}</Badge>
            {fault && <small>{sentenceOf(fault)}</small>}
          </>
        );
      },
    },
    {
      title: "Fetched",
      cell: (issuer) => <Time seconds={statusOf(issuer).fetchTime} ifZero={issuer.staticKeys ? "static" : "never"} />,
    },
    {
      title: "Actions",
      kind: "actions",
      cell: (issuer) => (
        <>
          <IssuerEditor issuer={issuer} onDone={query.reload} />
          <Removal noun="issuer" name={issuer.name ?? ""} look="small" onDone={query.reload}>
            Its tokens no longer log in to any role, in any namespace.
          </Removal>
        </>
      ),
    },
  ];
  const empty = <Empty title="No issuers yet">Add your OpenID Connect provider to have single sign-on.</Empty>;
  return (
    <Card title="Issuers of the whole cluster" aside={<IssuerEditor onDone={query.reload} />}>
      <Loaded query={query}>
        {({ issuers = [] }) => (
          <Table label="Issuers" columns={columns} rows={issuers} keyOf={({ name = "" }) => name} empty={empty} />
        )}
      </Loaded>
    </Card>
  );
}
