// The valid tokens, and their revocation.
import type { Token } from "keymill.v1";
import { loadPage } from "../api/pages";
import { useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { Action } from "../widgets/action";
import { Field, Filters } from "../widgets/form";
import { Empty, Loaded } from "../widgets/notices";
import { Card } from "../widgets/page";
import { useRoute } from "../widgets/route";
import { type Column, PagedTable, usePageToken } from "../widgets/table";
import { Absent, Badge, Time } from "../widgets/values";
import { PolicyLinks } from "./rules";

function Revoke({ of: { accessor, principal }, onDone }: { of: Token; onDone(): void }): JSX.Element {
  const { call, token: own } = useScope();
  return (
    <Action
      label="Revoke"
      title={`Revoke the token ${accessor} of ${principal}`}
      grant="token.revoke"
      look="small"
      confirmName={accessor?.slice(0, 6)}
      onSubmit={(_, id) => call("RevokeToken", { accessor }, id)}
      onDone={onDone}
    >
      <p>It stops working at once, and so do the tokens that end with it. This cannot be undone.</p>
      {accessor === own.accessor && <p>You are signed in with this token, and will be signed out.</p>}
    </Action>
  );
}

export function Tokens(): JSX.Element {
  const { call, token: own } = useScope();
  const { query: parameters } = useRoute();
  const [principal, role] = ["principal", "role"].map((name) => parameters.get(name) ?? "");
  const pageToken = usePageToken();
  const query = useQuery([principal, role, pageToken], () =>
    loadPage(pageToken, async (paging) => {
      const { tokens, nextPageToken } = await call("ListTokens", { ...paging, filter: { principal, role } });
      return [tokens, nextPageToken];
    }),
  );

  const columns: Column<Token>[] = [
    {
      title: "Principal",
      kind: "long",
      cell: (token) => (
        <>
          {token.principal} {token.accessor === own.accessor && <Badge>yours</Badge>} <small>{token.displayName}</small>
        </>
      ),
    },
    { title: "Accessor", cell: (token) => <code>{token.accessor}</code> },
    { title: "Policies", cell: (token) => <PolicyLinks names={token.policies} /> },
    { title: "Role", cell: (token) => token.role ?? <Absent /> },
    { title: "Expires", cell: (token) => <Time seconds={token.expireTime} ifZero="never" /> },
    { title: "Actions", kind: "actions", cell: (token) => <Revoke of={token} onDone={query.reload} /> },
  ];
  return (
    <Card title="Tokens">
      <Filters label="Filter the tokens" button="Filter" onRepeat={query.reload}>
        <Field label="Principal">
          <input name="principal" />
        </Field>
        <Field label="Role">
          <input name="role" />
        </Field>
      </Filters>
      <Loaded query={query}>
        {(page) => (
          <PagedTable
            label="Tokens"
            noun="token"
            page={page}
            columns={columns}
            keyOf={(token) => token.accessor ?? ""}
            empty={<Empty title="No token matches" />}
          />
        )}
      </Loaded>
    </Card>
  );
}
