// Calls to the coordinator that served this page, by the Connect protocol.
import type { Methods } from "keymill.v1";

export type Method = keyof Methods;
export type RequestOf<M extends Method> = Methods[M]["request"];
export type ResponseOf<M extends Method> = Methods[M]["response"];

const CALL_TIMEOUT_MS = 30_000;
// The coordinator should be the one to report a timeout, since it knows the cause.
const REPLY_TIMEOUT_MS = CALL_TIMEOUT_MS + 5000;

export class ApiError extends Error {
  /** `code` is one of Connect's, such as "permission_denied". */
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}

/** Whether the same call may succeed later. */
export function isTemporary(error: unknown): boolean {
  return hasCode(error, "unavailable", "deadline_exceeded", "resource_exhausted", "aborted");
}

export interface CallOptions {
  token?: string;
  namespace?: string;
  idempotencyId?: string;
}

/** It is relative to the page, so the console also works behind a proxy that adds a prefix. */
export function methodUrl(method: Method): string {
  return new URL(`../keymill.v1.KeymillService/${method}`, location.href).href;
}

function headersOf({ token, namespace, idempotencyId }: CallOptions): Headers {
  const headers = new Headers({
    "Content-Type": "application/json",
    "Connect-Protocol-Version": "1",
    "Connect-Timeout-Ms": String(CALL_TIMEOUT_MS),
  });
  if (token) headers.set("Authorization", `Bearer ${token}`);
  // A valid name needs no escapes. Any other must still fit a header, so that the coordinator can refuse it.
  if (namespace) headers.set("Keymill-Namespace", encodeURIComponent(namespace));
  if (idempotencyId) headers.set("Keymill-Idempotency-Id", idempotencyId);
  return headers;
}

async function post<T>(method: Method, request: unknown, headers: Headers, signal: AbortSignal): Promise<T> {
  const response = await fetch(methodUrl(method), {
    method: "POST",
    headers,
    body: JSON.stringify(request),
    redirect: "error",
    signal,
  }).catch(() => {
    throw new ApiError("unavailable", "the coordinator does not answer");
  });

  const body = await response.json().catch(() => undefined);
  if (response.ok && body) return body;
  if (typeof body?.code === "string") throw new ApiError(body.code, String(body.message ?? body.code));
  // This is a proxy's own page, or the reply of a coordinator that has yet to be upgraded.
  throw new ApiError("unavailable", `no usable answer came from the coordinator (HTTP status ${response.status})`);
}

export async function call<M extends Method>(
  method: M,
  request: RequestOf<M>,
  options: CallOptions = {},
): Promise<ResponseOf<M>> {
  const overdue = new AbortController();
  const timer = setTimeout(() => overdue.abort(), REPLY_TIMEOUT_MS);
  try {
    return await post(method, request, headersOf(options), overdue.signal);
  } finally {
    clearTimeout(timer);
  }
}
