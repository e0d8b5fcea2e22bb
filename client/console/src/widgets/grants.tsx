// Says what the token may not do, in place of a call that would be denied.
import type { ReactNode } from "react";
import { isAllowed, useScope } from "../api/scope";
import { Empty } from "./notices";
import { PageHeading } from "./page";

export function MissingGrant({ grant }: { grant: string }): JSX.Element {
  const { namespace, token, grants } = useScope();
  const policies = token.policies?.join(", ") || "none";
  const isClusterWide = /^(cluster\.|card\.|audit\.verify|issuer\.(write|delete))/.test(grant);
  const onKeys = grants.some((each) => each.name === grant && each.onKeys);
  if (isClusterWide && token.namespace !== "default")
    return (
      <Empty title="Your token may not do this">
        It needs the grant <code>{grant}</code>, which only a token of the namespace default can have.
      </Empty>
    );
  return (
    <Empty title="Your token may not do this">
      It needs the grant <code>{grant}</code>
      {onKeys && " on the keys concerned"}
      {!isClusterWide && ` in the namespace ${namespace}`}. Its policies are: {policies}. An administrator can change
      them.
    </Empty>
  );
}

/** With a `title`, it stands for a whole page, and has that heading. */
export function Needs({ grant, title, children }: { grant: string; title?: string; children: ReactNode }): JSX.Element {
  const allowed = isAllowed(useScope().grants, grant);
  return (
    <>
      {!allowed && title && <PageHeading title={title} />}
      {allowed ? children : <MissingGrant grant={grant} />}
    </>
  );
}
