// Shows the sign-in page until there is a token, and again once the cluster refuses it.
import { useCallback, useEffect, useState } from "react";
import { call, hasCode } from "./api/client";
import type { Call } from "./api/scope";
import { type Login, readLogin, saveLogin } from "./login/saved_login";
import { SignIn } from "./login/sign_in";
import { finishSingleSignOn } from "./login/single_sign_on";
import { Shell } from "./shell/shell";
import { Loading } from "./widgets/notices";

interface State {
  login?: Login;
  reason?: unknown;
  waiting?: boolean;
}

// A failure is handled here because it can come before the first render. It keeps the saved login, so that a stray
// link with a code signs nobody out.
const singleSignOn: Promise<State> | undefined = finishSingleSignOn()?.then(
  (login) => ({ login }),
  (reason: unknown) => ({ login: readLogin(), reason }),
);

export function App(): JSX.Element {
  const [state, setState] = useState<State>(() => (singleSignOn ? { waiting: true } : { login: readLogin() }));
  const setLogin = useCallback((login?: Login, reason?: unknown): void => {
    saveLogin(login);
    setState({ login, reason });
  }, []);

  useEffect(() => {
    singleSignOn?.then(({ login, reason }) => setLogin(login, reason));
  }, [setLogin]);

  const { login, reason, waiting } = state;
  if (waiting) return <Loading />;
  if (!login) return <SignIn reason={reason} onLogin={setLogin} />;
  const token = login.secret;

  function callIn(namespace: string): Call {
    return (method, request, idempotencyId) =>
      call(method, request, { token, namespace, idempotencyId }).catch((error: unknown) => {
        // A late reply may be about a token from before the present one.
        if (hasCode(error, "unauthenticated") && readLogin()?.secret === token)
          setLogin(undefined, "Your token has expired or was revoked. Sign in again to go on where you were.");
        throw error;
      });
  }

  function signOut(): void {
    setLogin(undefined);
    if (!login?.fromSingleSignOn) return;
    call("RevokeSelf", {}, { token }).catch((error: unknown) => {
      if (!hasCode(error, "unauthenticated") && !readLogin())
        setLogin(undefined, "You are signed out, but your token could not be revoked. It is valid until it expires.");
    });
  }

  return <Shell key={token} callIn={callIn} onSignOut={signOut} />;
}
