// A page's address is #/NAMESPACE/SECTION/...?FILTERS. Being a fragment, it is never sent to a server.
import { useMemo, useSyncExternalStore } from "react";

export interface Route {
  namespace: string;
  path: string[];
  query: URLSearchParams;
}

/** Parameters that are empty are left out of an address. */
export type Parameters = Record<string, string | undefined>;

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // It names nothing then, which its page reports.
  }
}

function parse(hash: string): Route {
  const [, segments = "", query = ""] = /^#?([^?]*)(.*)$/s.exec(hash) ?? [];
  const [namespace = "", ...path] = segments.split("/").filter(Boolean).map(decode);
  return { namespace, path, query: new URLSearchParams(query) };
}

function subscribe(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

export function useRoute(): Route {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  return useMemo(() => parse(hash), [hash]);
}

export function addressIn(namespace: string, path: string[], parameters: Parameters = {}): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  return `#/${[namespace, ...path].map(encodeURIComponent).join("/")}${String(query) && `?${query}`}`;
}

/** An address in the present namespace. */
export function address(path: string[], parameters?: Parameters): string {
  return addressIn(parse(location.hash).namespace, path, parameters);
}

/** The present address with these parameters changed. */
export function addressWith(parameters: Parameters): string {
  const { path, query } = parse(location.hash);
  return address(path, { ...Object.fromEntries(query), ...parameters });
}
