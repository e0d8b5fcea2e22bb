// Keeps the token in sessionStorage, which outlasts a reload and ends with the tab.

const ITEM = "keymill.login.v1";

export interface Login {
  secret: string;
  /** The console got it by single sign-on, so nothing else uses it, and signing out revokes it. */
  fromSingleSignOn: boolean;
}

export function readLogin(): Login | undefined {
  return JSON.parse(sessionStorage.getItem(ITEM) ?? "null") ?? undefined;
}

export function saveLogin(login: Login | undefined): void {
  if (login) sessionStorage.setItem(ITEM, JSON.stringify(login));
  else sessionStorage.removeItem(ITEM);
}
