// The browser's half of OpenID Connect's authorization code flow with PKCE. The coordinator talks to the issuer.
import { call } from "../api/client";
import { base64UrlOf, randomText } from "../text/bytes";
import type { Login } from "./saved_login";

const ITEM = "keymill.single-sign-on.v1";

interface Attempt {
  namespace: string;
  role: string;
  state: string;
  nonce: string;
  codeVerifier: string;
  /** The address of the page that the person had asked for. */
  returnTo: string;
}

function redirectUri(): string {
  return new URL(".", location.href).href;
}

/** Sends the browser to the role's issuer. */
export async function startSingleSignOn(namespace: string, role: string): Promise<void> {
  if (!isSecureContext) throw new Error("Single sign-on needs the console to be served over HTTPS.");
  const [state, nonce, codeVerifier] = [randomText(), randomText(), randomText()];
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(codeVerifier));
  const codeChallenge = base64UrlOf(new Uint8Array(digest));
  const request = { role, redirectUri: redirectUri(), state, nonce, codeChallenge };
  const { url = "" } = await call("GetAuthorizationUrl", request, { namespace });

  const attempt: Attempt = { namespace, role, state, nonce, codeVerifier, returnTo: location.hash };
  sessionStorage.setItem(ITEM, JSON.stringify(attempt));
  location.assign(url);
}

async function finish(answer: URLSearchParams, attempt: Attempt | null): Promise<Login> {
  // Anyone can send a person a link with a code or an error's text. Only this tab knows the state.
  if (!attempt || answer.get("state") !== attempt.state)
    throw new Error("That answer belongs to no sign-in that this tab started. Sign in again.");
  if (answer.has("error"))
    throw new Error(`The provider refused the sign-in: ${answer.get("error_description") || answer.get("error")}`);

  const { namespace, role, nonce, codeVerifier } = attempt;
  const [code, issuerUrl] = [answer.get("code") ?? "", answer.get("iss") ?? ""];
  const request = { role, redirectUri: redirectUri(), nonce, code, codeVerifier, issuerUrl };
  const { secret = "" } = await call("LoginWithCode", request, { namespace });
  return { secret, fromSingleSignOn: true };
}

/** If the issuer has just sent the browser back, this takes its answer out of the address and logs in with it. */
export function finishSingleSignOn(): Promise<Login> | undefined {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("code") && !answer.has("error")) return undefined;
  const attempt: Attempt | null = JSON.parse(sessionStorage.getItem(ITEM) ?? "null");
  sessionStorage.removeItem(ITEM);
  history.replaceState(null, "", redirectUri() + (attempt?.returnTo ?? ""));
  return finish(answer, attempt);
}
