// The roles: who may log in, and which policies they get.
import type { Claim, Role } from "keymill.v1";
import { useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { pairsOf } from "../text/lists";
import { formatDuration, numberOf } from "../text/numbers";
import { Action } from "../widgets/action";
import { Checkbox, Field, type Values } from "../widgets/form";
import { Empty, Loaded } from "../widgets/notices";
import { Card } from "../widgets/page";
import { type Column, Table } from "../widgets/table";
import { Absent, Chips, Facts } from "../widgets/values";
import { Removal } from "./removal";
import { PolicyLinks } from "./rules";

function claimLines(claims: Claim[] = []): string[] {
  return claims.flatMap(({ name, patterns = [] }) => patterns.map((pattern) => `${name}=${pattern}`));
}

/** Lines that name the same claim are alternatives. */
function claimsOf(text: string): Claim[] {
  const pairs = pairsOf(text, "claim");
  return [...new Set(pairs.map(([name]) => name))].map((name) => ({
    name,
    patterns: pairs.filter(([each]) => each === name).map(([, pattern]) => pattern),
  }));
}

/** The lines cannot express all claims. Two conditions on one claim, for example, would turn into alternatives. */
function fitLines(claims: Claim[] = []): boolean {
  const isPlain = (text: string): boolean => text === text.trim() && !/[\r\n]/.test(text);
  const names = claims.map(({ name = "" }) => name);
  const texts = [...names, ...claims.flatMap(({ patterns = [] }) => patterns)];
  return new Set(names).size === names.length && !names.join().includes("=") && texts.every(isPlain);
}

/** Each of these must hold. */
function conditionsOf(claims: Claim[] = []): string[] {
  return claims.map(({ name, patterns = [] }) => `${name}=${patterns.join(" or ")}`);
}

/** What the form has no field for stays as it was. */
function roleOf(form: Values, stored: Role): Role {
  const approle = form.checked("approle");
  return {
    ...stored,
    name: stored.name ?? form.word("name"),
    policies: form.words("policies"),
    ttlSeconds: form.word("ttl") || undefined,
    issuer: form.word("issuer"),
    audience: form.word("audience"),
    claims: fitLines(stored.claims) ? claimsOf(form.text("claims")) : stored.claims,
    principalClaim: form.word("principalClaim"),
    scopes: form.words("scopes"),
    serviceAccounts: form.words("serviceAccounts"),
    certificateNames: form.words("certificateNames"),
    approle,
    roleId: approle ? stored.roleId : undefined,
  };
}

function RoleFields({ role }: { role: Role }): JSX.Element {
  return (
    <>
      {!role.name && (
        <Field label="Name">
          <input name="name" required />
        </Field>
      )}
      <div className="field-row">
        <Field label="Policies">
          <input name="policies" defaultValue={role.policies?.join(", ")} />
        </Field>
        <Field label="Token lifetime in seconds">
          <input name="ttl" type="number" min={1} placeholder="3600" defaultValue={role.ttlSeconds} />
        </Field>
      </div>
      <div className="field-row">
        <Field label="Issuer">
          <input name="issuer" defaultValue={role.issuer} />
        </Field>
        <Field label="Audience, or client id">
          <input name="audience" defaultValue={role.audience} />
        </Field>
      </div>
      {fitLines(role.claims) ? (
        <Field label="Claims" hint="One CLAIM=PATTERN on each line. Lines for the same claim are alternatives.">
          <textarea name="claims" rows={2} defaultValue={claimLines(role.claims).join("\n")} />
        </Field>
      ) : (
        <Field label="Claims" hint="Every line must hold. Only the API can change such claims.">
          <textarea rows={2} value={conditionsOf(role.claims).join("\n")} readOnly />
        </Field>
      )}
      <div className="field-row">
        <Field label="Claim that names the principal">
          <input name="principalClaim" placeholder="sub" defaultValue={role.principalClaim} />
        </Field>
        <Field label="Scopes besides openid">
          <input name="scopes" defaultValue={role.scopes?.join(", ")} />
        </Field>
      </div>
      <div className="field-row">
        <Field label="Kubernetes service accounts">
          <input name="serviceAccounts" placeholder="namespace/name" defaultValue={role.serviceAccounts?.join(", ")} />
        </Field>
        <Field label="Names of client certificates">
          <input name="certificateNames" defaultValue={role.certificateNames?.join(", ")} />
        </Field>
      </div>
      <Checkbox name="approle" on={role.approle}>
        Admit whoever has its AppRole id and a secret
      </Checkbox>
    </>
  );
}

function RoleEditor({ role = {}, onDone }: { role?: Role; onDone(): void }): JSX.Element {
  const { call } = useScope();
  async function save(form: Values): Promise<void> {
    const edited = roleOf(form, role);
    const { roles = [] } = await call("ListRoles", {});
    const stored = roles.find(({ name }) => name === edited.name);
    if (stored && !role.name) throw new Error(`There is a role named ${edited.name} already.`);
    if (role.name && JSON.stringify(stored) !== JSON.stringify(role))
      throw new Error("Someone has changed this role meanwhile. Reload the page, and edit it again.");
    await call("PutRole", { role: edited });
  }
  return (
    <Action
      label={role.name ? "Edit" : "New role"}
      submitLabel="Save"
      title={role.name ? `Edit the role ${role.name}` : "New role"}
      grant="role.write"
      look={role.name ? "small" : "primary"}
      onSubmit={save}
      onDone={onDone}
    >
      <RoleFields role={role} />
    </Action>
  );
}

function Admits({ role }: { role: Role }): JSX.Element {
  const { issuer, audience, claims, serviceAccounts, certificateNames, approle, kmip } = role;
  const kmipNames = [...(kmip?.certificateNames ?? []), ...(kmip?.commonNames ?? [])];
  const facts = {
    Issuer: issuer && `${issuer}, for the audience ${audience ?? "keymill"}`,
    Claims: claims && <Chips items={conditionsOf(claims)} />,
    "Service accounts": serviceAccounts && <Chips items={serviceAccounts} />,
    Certificates: certificateNames && <Chips items={certificateNames} />,
    AppRole: approle && "With its id and a secret",
    "KMIP clients": kmip && <Chips items={kmipNames} />,
    "KMIP scope": kmip?.scope,
  };
  return <Facts facts={facts} />;
}

export function Roles(): JSX.Element {
  const { call } = useScope();
  const query = useQuery("roles", () => call("ListRoles", {}));
  const columns: Column<Role>[] = [
    { title: "Name", kind: "long", cell: (role) => role.name },
    { title: "Admits", kind: "long", cell: (role) => <Admits role={role} /> },
    { title: "Policies", kind: "long", cell: (role) => <PolicyLinks names={role.policies} /> },
    {
      title: "Token lifetime",
      cell: ({ ttlSeconds }) => (ttlSeconds ? formatDuration(numberOf(ttlSeconds)) : <Absent>default</Absent>),
    },
    {
      title: "Actions",
      kind: "actions",
      cell: (role) => (
        <>
          <RoleEditor role={role} onDone={query.reload} />
          <Removal noun="role" name={role.name ?? ""} look="small" onDone={query.reload}>
            Nobody can log in to it any more. The tokens that it gave stay valid until they expire or are revoked.
          </Removal>
        </>
      ),
    },
  ];
  const empty = <Empty title="No roles yet">A role lets people, jobs and services log in for a token.</Empty>;
  return (
    <Card title="Roles" aside={<RoleEditor onDone={query.reload} />}>
      <Loaded query={query}>
        {({ roles = [] }) => (
          <Table label="Roles" columns={columns} rows={roles} keyOf={({ name = "" }) => name} empty={empty} step={50} />
        )}
      </Loaded>
    </Card>
  );
}
