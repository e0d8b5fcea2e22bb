// Edits a policy's rules. The coordinator finds the mistakes, with the check that it makes before it stores one.
import type { CheckPolicyResponse, GetPolicyResponse, Policy, PolicyMistake, Rule } from "keymill.v1";
import { useEffect, useState } from "react";
import { hasCode } from "../api/client";
import { type Call, isAllowed, useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { useTask } from "../api/use_task";
import { wordsOf } from "../text/lists";
import { Field, Form } from "../widgets/form";
import { MissingGrant } from "../widgets/grants";
import { Failure, Notice, sentenceOf } from "../widgets/notices";
import { Card } from "../widgets/page";
import { address } from "../widgets/route";
import { Chips, Snippet } from "../widgets/values";
import { ruleName } from "./rules";

const TYPING_PAUSE_MS = 300;

/** A rule as it is typed. */
interface Draft {
  id: number;
  deny: boolean;
  operations: string;
  keys: string;
}

let draftCount = 0;

function draftOf(deny: boolean, { operations = [], keys = [] }: Rule = {}): Draft {
  return { id: ++draftCount, deny, operations: operations.join(", "), keys: keys.join(", ") };
}

function draftsOf({ rules = [], deny = [] }: Policy): Draft[] {
  return [...rules.map((rule) => draftOf(false, rule)), ...deny.map((rule) => draftOf(true, rule))];
}

function policyOf(name: string, drafts: Draft[]): Policy {
  const list = (deny: boolean): Rule[] =>
    drafts
      .filter((draft) => draft.deny === deny)
      .map(({ operations, keys }) => ({ operations: wordsOf(operations), keys: wordsOf(keys) }));
  return { name, rules: list(false), deny: list(true) };
}

/** The mistakes of the policy as it was at the last pause in typing. */
function useMistakes(policy: Policy, isChecked: boolean): PolicyMistake[] {
  const { call } = useScope();
  const json = JSON.stringify(policy);
  const [settled, setSettled] = useState(json);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(json), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [json]);
  const query = useQuery<CheckPolicyResponse>([settled, isChecked], async () =>
    isChecked ? call("CheckPolicy", { policy: JSON.parse(settled) }) : {},
  );
  return query.data?.mistakes ?? [];
}

/** PutPolicy replaces, so saving must not undo what someone else has stored. `known` is what the editor started from. */
async function checkUnchanged(call: Call, name: string, known?: Policy): Promise<void> {
  const { policy } = await call("GetPolicy", { name }).catch((error: unknown): GetPolicyResponse => {
    if (hasCode(error, "not_found")) return {};
    throw error;
  });
  if (policy && !known)
    throw new Error(`There is a policy named ${name} already. Choose another name, or edit that one.`);
  if (JSON.stringify(policy) !== JSON.stringify(known))
    throw new Error("Someone has changed this policy meanwhile. Reload the page, and edit it again.");
}

interface RuleProps {
  draft: Draft;
  title: string;
  mistake?: string;
  /** Undefined removes it. */
  onChange(draft: Draft | undefined): void;
}

function RuleFields({ draft, title, mistake, onChange }: RuleProps): JSX.Element {
  return (
    <fieldset className={draft.deny ? "rule deny" : "rule"}>
      <legend>{title}</legend>
      <div className="field-row">
        <Field label="Operations">
          <textarea
            rows={2}
            value={draft.operations}
            placeholder="encrypt, decrypt"
            onChange={(event) => onChange({ ...draft, operations: event.target.value })}
          />
        </Field>
        <Field label="Keys">
          <textarea
            rows={2}
            value={draft.keys}
            placeholder={draft.deny ? "Every key" : "orders-*"}
            onChange={(event) => onChange({ ...draft, keys: event.target.value })}
          />
        </Field>
        <button type="button" aria-label={`Remove ${title.toLowerCase()}`} onClick={() => onChange(undefined)}>
          Remove
        </button>
      </div>
      <Failure error={mistake} />
    </fieldset>
  );
}

function GrantNames(): JSX.Element {
  const { grants } = useScope();
  const names = (onKeys: boolean): string[] =>
    grants.filter((grant) => Boolean(grant.onKeys) === onKeys).map(({ name = "" }) => name);
  return (
    <Card title="Operations">
      <p className="muted">A * stands for any run of characters. These need keys to apply to:</p>
      <Chips items={names(true)} />
      <p className="muted">These concern no key:</p>
      <Chips items={names(false)} />
    </Card>
  );
}

export function PolicyEditor({ stored }: { stored?: Policy }): JSX.Element {
  const { call, grants } = useScope();
  const task = useTask();
  const [name, setName] = useState(stored?.name ?? "");
  const [drafts, setDrafts] = useState(() => draftsOf(stored ?? { rules: [{}] }));
  const [known, setKnown] = useState(stored);
  const [saved, setSaved] = useState<string>();
  const mayWrite = isAllowed(grants, "policy.write");
  const policy = policyOf(name.trim(), drafts);
  const mistakes = useMistakes({ ...policy, name: policy.name || "unnamed" }, mayWrite);

  async function save(): Promise<void> {
    if (isAllowed(grants, "policy.read")) await checkUnchanged(call, name.trim(), known);
    setKnown((await call("PutPolicy", { policy })).policy);
    setSaved(JSON.stringify(policy));
    if (!stored) location.assign(address(["access", "policies", name.trim()]));
  }

  function rulesOf(deny: boolean): JSX.Element[] {
    const list = drafts.filter((draft) => draft.deny === deny);
    return list.map((draft, index) => {
      const mistake = mistakes.find((each) => Boolean(each.deny) === deny && each.number === index + 1);
      return (
        <RuleFields
          key={draft.id}
          draft={draft}
          title={ruleName(deny, index + 1)}
          mistake={draft.operations || draft.keys ? mistake?.message : undefined}
          onChange={(changed) => setDrafts(drafts.flatMap((each) => (each === draft ? (changed ?? []) : each)))}
        />
      );
    });
  }

  const ownMistakes = mistakes.filter(({ number }) => !number).map(({ message = "" }) => sentenceOf(message));
  return (
    <div className="columns wide-first">
      <Card title="Rules">
        <Form label="Policy" task={task} onSubmit={save}>
          <fieldset className="form" disabled={!mayWrite}>
            {!stored && (
              <Field
                label="Name"
                hint={!isAllowed(grants, "policy.read") && "If a policy has this name already, saving replaces it."}
              >
                <input value={name} onChange={(event) => setName(event.target.value)} required />
              </Field>
            )}
            <p className="muted">What no rule grants is denied. A deny rule overrides all of a token's policies.</p>
            {rulesOf(false)}
            {rulesOf(true)}
            <Failure error={ownMistakes.join(" ")} />
            <Failure error={task.error} />
            {saved === JSON.stringify(policy) && <Notice tone="good">Saved. It holds for every token now.</Notice>}
            <div className="actions">
              <button type="button" onClick={() => setDrafts([...drafts, draftOf(false)])}>
                Add a rule
              </button>
              <button type="button" onClick={() => setDrafts([...drafts, draftOf(true)])}>
                Add a deny rule
              </button>
              <button type="submit" className="primary">
                Save
              </button>
            </div>
          </fieldset>
        </Form>
        {!mayWrite && <MissingGrant grant="policy.write" />}
        <details>
          <summary>As a file for kmsctl policy put</summary>
          <Snippet label="JSON" text={JSON.stringify({ rules: policy.rules, deny: policy.deny }, null, 2)} />
        </details>
      </Card>
      <GrantNames />
    </div>
  );
}
