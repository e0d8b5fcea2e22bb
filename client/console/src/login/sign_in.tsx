import { call } from "../api/client";
import { useTask } from "../api/use_task";
import { Field, Form } from "../widgets/form";
import { Failure, Notice } from "../widgets/notices";
import { useTitle } from "../widgets/page";
import { useRoute } from "../widgets/route";
import type { Login } from "./saved_login";
import { startSingleSignOn } from "./single_sign_on";

interface Props {
  /** Why the person is here, if they did not come by themselves. */
  reason?: unknown;
  onLogin(login: Login): void;
}

export function SignIn({ reason, onLogin }: Props): JSX.Element {
  const { namespace } = useRoute();
  const [withToken, withProvider] = [useTask(), useTask()];
  useTitle("Sign in");

  async function signIn(typed: string): Promise<void> {
    const secret = typed.trim();
    if (!/^[!-~]+$/.test(secret))
      throw new Error("A token is one word of ASCII characters. Check that only the token was copied.");
    await call("DescribeSelf", {}, { token: secret });
    onLogin({ secret, fromSingleSignOn: false });
  }

  return (
    <main className="sign-in">
      <img src="icon.svg" alt="" width="44" height="44" />
      <h1>Sign in to Keymill</h1>
      <Failure error={reason} />
      {!isSecureContext && (
        <Notice tone="warning">This page did not come over HTTPS, so others on the network can read your token.</Notice>
      )}

      <div className="card">
        <Form label="Sign in with a token" task={withToken} onSubmit={(form) => signIn(form.text("token"))}>
          <Field label="Token" hint="It is kept until you sign out or close this tab.">
            <input name="token" type="password" autoComplete="off" required />
          </Field>
          <Failure error={withToken.error} />
          <button type="submit" className="primary">
            Sign in
          </button>
        </Form>

        <p className="divider">or</p>

        <Form
          label="Sign in with single sign-on"
          task={withProvider}
          onSubmit={(form) => startSingleSignOn(form.word("namespace"), form.word("role"))}
        >
          <div className="field-row">
            <Field label="Role">
              <input name="role" required />
            </Field>
            <Field label="The role's namespace">
              <input name="namespace" defaultValue={namespace || "default"} required />
            </Field>
          </div>
          <Failure error={withProvider.error} />
          <button type="submit">Continue with single sign-on</button>
        </Form>
      </div>
    </main>
  );
}
