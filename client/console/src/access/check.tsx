// Asks the coordinator whether someone may do something, and by which rule.
import type { AccessDecision, CheckAccessRequest } from "keymill.v1";
import { useState } from "react";
import { ScopeContext, useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { shellWord, wordsOf } from "../text/lists";
import { counted } from "../text/numbers";
import { Field, Filters, Options } from "../widgets/form";
import { Needs } from "../widgets/grants";
import { Empty, Loaded, Notice, sentenceOf } from "../widgets/notices";
import { Card } from "../widgets/page";
import { useRoute } from "../widgets/route";
import { Snippet } from "../widgets/values";
import { PolicyLinks, RuleTable } from "./rules";

/** Whom one can ask about. `flag` is kmsctl's, and `grant` is needed besides policy.read. */
const subjects = [
  { kind: "principal", title: "Principal", flag: "--principal", grant: "token.list" },
  { kind: "role", title: "Role", flag: "--from-role", grant: "role.read" },
  { kind: "accessor", title: "Token, by its accessor", flag: "--accessor", grant: "token.list" },
  { kind: "policies", title: "Token with these policies", flag: "--policy", grant: "policy.read" },
] as const;

interface Question {
  subject: (typeof subjects)[number];
  name: string;
  operation: string;
  key: string;
}

function requestOf({ subject: { kind }, name, operation, key }: Question): CheckAccessRequest {
  return { operation, key, [kind]: kind === "policies" ? wordsOf(name) : name };
}

/** The question may come from anyone's link. Without the "--", a key "--addr=…" would send the token elsewhere. */
function commandOf({ subject, name, operation, key }: Question, namespace: string): string {
  const who = subject.kind === "policies" ? wordsOf(name).join(",") : name;
  const words = [`${subject.flag}=${who}`, "--namespace", namespace, "--", operation, key];
  return `kmsctl access check ${words.filter(Boolean).map(shellWord).join(" ")}`;
}

function Decision({ allowed, reason = "", policies, tokenCount, rules, namespace }: AccessDecision): JSX.Element {
  const scope = useScope();
  // An admin may ask about a token of another namespace, whose policies the links must then lead to.
  return (
    <ScopeContext.Provider value={{ ...scope, namespace: namespace ?? scope.namespace }}>
      <Notice tone={allowed ? "good" : "warning"}>
        <span>
          <strong>{allowed ? "Allowed." : "Denied."}</strong> {sentenceOf(reason)}
        </span>
      </Notice>
      {policies && (
        <p className="muted">
          For {tokenCount ? counted(tokenCount, "token") : "a token"} with the policies:{" "}
          <PolicyLinks names={policies} />
        </p>
      )}
      <RuleTable rules={rules} empty={null} />
    </ScopeContext.Provider>
  );
}

function Answer({ question }: { question: Question }): JSX.Element {
  const { call, namespace } = useScope();
  const request = requestOf(question);
  const query = useQuery(request, () => call("CheckAccess", request));
  return (
    <>
      <Loaded query={query}>
        {({ decisions = [], more }) => (
          <>
            {decisions.map((decision) => (
              <Decision key={String(decision.policies)} {...decision} />
            ))}
            {more && <Notice tone="warning">This principal has further tokens, which were not checked.</Notice>}
          </>
        )}
      </Loaded>
      <Snippet label="The same question with kmsctl" text={commandOf(question, namespace)} />
    </>
  );
}

export function AccessCheck(): JSX.Element {
  const { grants } = useScope();
  const { query } = useRoute();
  const [repeats, setRepeats] = useState(0);
  const [name = "", operation = "", key = ""] = ["name", "operation", "key"].map((each) => query.get(each) ?? "");
  const subject = subjects.find(({ kind }) => kind === query.get("subject")) ?? subjects[0];
  return (
    <Card title="May they do that?">
      <Filters label="Check access" button="Check" onRepeat={() => setRepeats(repeats + 1)}>
        <Field label="Who">
          <select name="subject">
            {subjects.map(({ kind, title }) => (
              <option key={kind} value={kind}>
                {title}
              </option>
            ))}
          </select>
        </Field>
        <Field label="Name">
          <input name="name" required />
        </Field>
        <Field label="Operation">
          <select name="operation">
            <Options values={grants.map((grant) => grant.name ?? "")} />
          </select>
        </Field>
        <Field label="Key">
          <input name="key" />
        </Field>
      </Filters>
      {name && operation ? (
        <Needs grant={subject.grant}>
          <Answer key={repeats} question={{ subject, name, operation, key }} />
        </Needs>
      ) : (
        <Empty title="Ask a question">The answer comes from the same check that every call passes.</Empty>
      )}
    </Card>
  );
}
