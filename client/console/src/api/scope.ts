// What every page has at hand: the namespace, a way to call in it, and what the token may do there.
import type { Grant, Token } from "keymill.v1";
import { createContext, useContext } from "react";
import type { Method, RequestOf, ResponseOf } from "./client";

export type Call = <M extends Method>(
  method: M,
  request: RequestOf<M>,
  idempotencyId?: string,
) => Promise<ResponseOf<M>>;

export interface Scope {
  namespace: string;
  token: Token;
  call: Call;
  /** On a key's page, the grants on keys are those for that key. */
  grants: Grant[];
}

export const ScopeContext = createContext<Scope | undefined>(undefined);

export function useScope(): Scope {
  const scope = useContext(ScopeContext);
  if (!scope) throw new Error("nobody is signed in");
  return scope;
}

export function isAllowed(grants: Grant[], name: string): boolean {
  return grants.some((grant) => grant.name === name && grant.allowed);
}

/** Only this kind of token may act in other namespaces than its own. */
export function isClusterAdmin(token: Token): boolean {
  return token.namespace === "default" && (token.policies ?? []).includes("admin");
}
