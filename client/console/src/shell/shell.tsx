// What is around every page once someone has signed in: the navigation, the namespace and the token's grants.
import type { Grant, Token } from "keymill.v1";
import { useEffect, useRef } from "react";
import { type Call, isAllowed, isClusterAdmin, ScopeContext } from "../api/scope";
import { useQuery } from "../api/use_query";
import { Field, Options } from "../widgets/form";
import { Empty, Loaded, Loading } from "../widgets/notices";
import { Links } from "../widgets/page";
import { addressIn, useRoute } from "../widgets/route";
import { Time } from "../widgets/values";
import { CurrentPage, sections } from "./sections";

// This is how soon an open page notices an expired token or a changed policy, if it makes no call of its own.
const RECHECK_MS = 10_000;

interface Props {
  /** An empty namespace is the token's own. */
  callIn(namespace: string): Call;
  onSignOut(): void;
}

interface Identity {
  token: Token;
  /** In its own namespace. */
  grants: Grant[];
  /** Those that it may choose from, if they could be listed. */
  namespaces?: string[];
}

async function loadIdentity(call: Call): Promise<Identity> {
  const { token = {} } = await call("DescribeSelf", {});
  const { grants = [] } = await call("ListOwnGrants", {});
  if (!isClusterAdmin(token) || !isAllowed(grants, "namespace.list")) return { token, grants };
  // The cluster's page matters most when the database is down, so the console must open without this list.
  const listed = await call("ListNamespaces", {}).catch(() => undefined);
  return { token, grants, namespaces: listed?.namespaces?.map(({ name = "" }) => name) };
}

function NamespaceChoice({ namespaces }: { namespaces: string[] }): JSX.Element {
  const { namespace, path } = useRoute();
  return (
    <Field label="Namespace">
      <select value={namespace} onChange={(event) => location.assign(addressIn(event.target.value, path.slice(0, 1)))}>
        <Options values={[...new Set([...namespaces, namespace])]} />
      </select>
    </Field>
  );
}

function Sidebar({ identity, onSignOut }: { identity?: Identity; onSignOut(): void }): JSX.Element {
  const { namespace, path } = useRoute();
  const tabs = Object.entries(sections).map(([name, { title }]) => ({
    title,
    href: addressIn(namespace, [name]),
    current: path[0] === name,
  }));
  return (
    <header className="sidebar">
      <a className="brand" href={addressIn(namespace, [])}>
        <img src="icon.svg" alt="" width="28" height="28" />
        Keymill
      </a>
      {identity && <NamespaceChoice namespaces={identity.namespaces ?? [identity.token.namespace ?? ""]} />}
      {identity && <Links label="Sections" className="sections" tabs={tabs} />}
      <div className="account">
        {identity && (
          <p>
            <strong title={identity.token.principal}>{identity.token.principal}</strong>
            <small>
              Expires: <Time seconds={identity.token.expireTime} ifZero="never" />
            </small>
          </p>
        )}
        <button type="button" className="small" onClick={onSignOut}>
          Sign out
        </button>
      </div>
    </header>
  );
}

function NamespacePage({ identity, callIn }: { identity: Identity; callIn: Props["callIn"] }): JSX.Element {
  const { token, grants, namespaces } = identity;
  const { namespace, path } = useRoute();
  const own = token.namespace ?? "";
  const firstSection = isAllowed(grants, "cluster.status") ? "cluster" : "keys";
  useEffect(() => {
    if (path.length === 0) location.replace(addressIn(namespace || own, [firstSection]));
  }, [namespace, own, path, firstSection]);

  const home = <a href={addressIn(own, [])}>Go to the namespace {own}</a>;
  if (path.length === 0) return <Loading />;
  if (namespace !== own && !isClusterAdmin(token))
    return <Empty title={`Your token may not work in the namespace ${namespace}`}>{home}</Empty>;
  if (namespaces && !namespaces.includes(namespace))
    return <Empty title={`There is no namespace ${namespace}`}>{home}</Empty>;

  // An admin of the default namespace has the same grants and denials in every other.
  return (
    <ScopeContext.Provider value={{ namespace, token, grants, call: callIn(namespace) }}>
      <CurrentPage key={namespace} />
    </ScopeContext.Provider>
  );
}

export function Shell({ callIn, onSignOut }: Props): JSX.Element {
  const { namespace, path } = useRoute();
  const identity = useQuery("identity", () => loadIdentity(callIn("")), RECHECK_MS);
  const main = useRef<HTMLElement>(null);

  // A link within a page is gone once the next page shows, and the keyboard's focus would be lost with it.
  // biome-ignore lint/correctness/useExhaustiveDependencies: It runs for each new page.
  useEffect(() => {
    if (document.activeElement === document.body) main.current?.focus();
  }, [namespace, path]);

  // Each page reports an outage by itself, so only a failure of the first load is shown here.
  const query = identity.data ? { ...identity, error: undefined } : identity;
  return (
    <div className="shell">
      <button type="button" className="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <Sidebar identity={identity.data} onSignOut={onSignOut} />
      <main ref={main} tabIndex={-1}>
        <Loaded query={query}>{(data) => <NamespacePage identity={data} callIn={callIn} />}</Loaded>
      </main>
    </div>
  );
}
