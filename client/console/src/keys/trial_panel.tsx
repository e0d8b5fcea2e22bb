// Tries an operation on a key, and shows the same call for kmsctl and curl.
import type { Key } from "keymill.v1";
import { useState } from "react";
import { useScope } from "../api/scope";
import { useTask } from "../api/use_task";
import { Field, Form } from "../widgets/form";
import { Needs } from "../widgets/grants";
import { Empty, Failure, Notice } from "../widgets/notices";
import { Card, Links } from "../widgets/page";
import { addressWith, useRoute } from "../widgets/route";
import { Snippet } from "../widgets/values";
import { usesOf } from "./key_types";
import { curlCommand, type Inputs, kmsctlCommand, type Outcome, requestOf, type Trial, trials } from "./trials";

const MAX_INPUT_CHARACTERS = 65_536;
const labels: Record<keyof Inputs, string> = {
  message: "Message",
  ciphertext: "Ciphertext",
  signature: "Signature",
  context: "Context",
};

interface Props {
  of: Key;
  trial: Trial;
  inputs: Inputs;
  onInput(changed: Partial<Inputs>): void;
}

function TrialForm({ of: { name = "", derived }, trial, inputs, onInput }: Props): JSX.Element {
  const { call } = useScope();
  const task = useTask();
  const [outcome, setOutcome] = useState<Outcome>();
  const fields: (keyof Inputs)[] = derived ? [...trial.fields, "context"] : trial.fields;

  async function run(): Promise<void> {
    setOutcome(undefined);
    const result = await trial.run(call, requestOf(trial, name, inputs));
    setOutcome(result);
    onInput(result.next ?? {});
  }

  // A verdict must not stay beside inputs that it was not for.
  function edit(field: keyof Inputs, text: string): void {
    setOutcome(undefined);
    onInput({ [field]: text });
  }

  return (
    <Form label={trial.method} task={task} onSubmit={run}>
      {fields.map((field) => (
        <Field key={field} label={labels[field]}>
          <textarea
            rows={field === "context" ? 1 : 3}
            maxLength={MAX_INPUT_CHARACTERS}
            readOnly={task.running}
            value={inputs[field]}
            onChange={(event) => edit(field, event.target.value)}
          />
        </Field>
      ))}
      <div className="actions">
        <button type="submit" className="primary">
          {trial.method}
        </button>
      </div>
      <Failure error={task.error} />
      {outcome && <Notice tone={outcome.tone}>{outcome.summary}</Notice>}
      {outcome?.output && <Snippet {...outcome.output} />}
    </Form>
  );
}

function Commands({ of: { name = "" }, trial, inputs }: Props): JSX.Element {
  const { namespace } = useScope();
  let curl: string;
  try {
    curl = curlCommand(trial, namespace, name, inputs);
  } catch {
    return <Empty title={`Enter a ${trial.use === "sign" ? "signature" : "ciphertext"} to see the commands`} />;
  }
  return (
    <>
      <Snippet label="kmsctl" text={kmsctlCommand(trial, namespace, name, inputs)} />
      <Snippet label="curl" text={curl} />
      <p className="muted">They are for bash or zsh, and take your token from KEYMILL_TOKEN.</p>
    </>
  );
}

export function TrialPanel({ of: key }: { of: Key }): JSX.Element {
  const [inputs, setInputs] = useState<Inputs>({ message: "Hello", ciphertext: "", signature: "", context: "" });
  const chosen = useRoute().query.get("operation");
  const possible = trials.filter(({ use }) => usesOf(key.type).includes(use));
  const trial = possible.find(({ grant }) => grant === chosen) ?? possible[0];
  if (!trial)
    return (
      <Empty title="There is nothing to try here">
        {key.type === "aes"
          ? "An AES object works only with the mode and padding that its KMIP or PKCS#11 client chooses."
          : `A key of the type ${key.type} neither encrypts nor signs.`}
      </Empty>
    );

  const props: Props = { of: key, trial, inputs, onInput: (changed) => setInputs((old) => ({ ...old, ...changed })) };
  const tabs = possible.map((each) => ({
    title: each.method,
    href: addressWith({ operation: each.grant }),
    current: each === trial,
  }));
  return (
    <div className="columns">
      <Card title="Try the key" aside={<Links label="Operations" className="choices" tabs={tabs} />}>
        <Needs grant={trial.grant}>
          <TrialForm key={trial.method} {...props} />
        </Needs>
      </Card>
      <Card title="The same call from a shell">
        <Commands {...props} />
      </Card>
    </div>
  );
}
