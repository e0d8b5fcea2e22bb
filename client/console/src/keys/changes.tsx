// The buttons that make and change keys.
import type { DescribeKeyResponse, Key } from "keymill.v1";
import { hasCode } from "../api/client";
import { type Call, isAllowed, useScope } from "../api/scope";
import { pairsOf } from "../text/lists";
import { Action } from "../widgets/action";
import { Checkbox, Field, Options, type Values } from "../widgets/form";
import { address } from "../widgets/route";
import { keyFamilies } from "./key_types";

export function CreateKey(): JSX.Element {
  const { call } = useScope();
  async function create(form: Values, idempotencyId: string): Promise<void> {
    const request = {
      key: form.word("name"),
      type: form.word("type"),
      backend: form.word("backend"),
      group: form.word("group"),
      rotationPeriodSeconds: String(Number(form.word("days")) * 86400),
      labels: Object.fromEntries(pairsOf(form.text("labels"), "label")),
      derived: form.checked("derived"),
      exportable: form.checked("exportable"),
      deletionAllowed: form.checked("deletionAllowed"),
    };
    await call("CreateKey", request, idempotencyId);
    location.assign(address(["keys", request.key]));
  }

  return (
    <Action label="Create key" title="Create a key" grant="key.create" look="primary" onSubmit={create}>
      <Field label="Name" hint="Letters, digits and _, with - and . inside.">
        <input name="name" maxLength={128} required />
      </Field>
      <div className="field-row">
        <Field label="Type">
          <select name="type">
            {keyFamilies.map(({ title, types }) => (
              <optgroup key={title} label={title}>
                <Options values={types} />
              </optgroup>
            ))}
          </select>
        </Field>
        <Field label="Days between rotations">
          <input name="days" type="number" min={1} max={36500} placeholder="No automatic rotation" />
        </Field>
      </div>
      <div className="field-row">
        <Field label="Backend">
          <select name="backend">
            <Options values={["software", "pkcs11", "cryptech"]} />
          </select>
        </Field>
        <Field label="Group of HSMs">
          <input name="group" placeholder="Only if there are several" />
        </Field>
      </div>
      <Field label="Labels" hint="One NAME=VALUE on each line.">
        <textarea name="labels" rows={2} />
      </Field>
      <Checkbox name="derived">Derive a working key for each context</Checkbox>
      <Checkbox name="exportable">Allow export, which cannot be changed later</Checkbox>
      <Checkbox name="deletionAllowed">Allow deletion</Checkbox>
    </Action>
  );
}

interface Props {
  of: Key;
  onDone(): void;
}

/** Changes go by a key's name, which another key may have taken since the page was loaded. */
async function checkSameKey(call: Call, { name, id }: Key): Promise<void> {
  // After a lost reply the key may be deleted already, and the repeated call then gets that reply.
  const { key } = await call("DescribeKey", { key: name }).catch((error: unknown): DescribeKeyResponse => {
    if (hasCode(error, "not_found")) return {};
    throw error;
  });
  if (key && key.id !== id) throw new Error("Another key has taken this name meanwhile. Reload the page to see it.");
}

function Rotate({ of: { name, latestVersion = 0, published }, onDone }: Props): JSX.Element {
  const { call } = useScope();
  return (
    <Action
      label="Rotate"
      title={`Rotate ${name}`}
      grant="key.rotate"
      onSubmit={(_, id) => call("RotateKey", { key: name, omitVersions: true }, id)}
      onDone={onDone}
    >
      <p>
        Version {latestVersion + 1} is made, and is the primary one at once. What the older versions encrypted or signed
        stays usable.
      </p>
      {published && (
        <p>
          Its public keys are published, and verifiers that keep a copy will refuse the new version for a while. To
          avoid that, use <code>kmsctl key rotate --announce</code>.
        </p>
      )}
    </Action>
  );
}

function EnableOrDisable({ of: key, onDone }: Props): JSX.Element {
  const { call } = useScope();
  const { name, state } = key;
  const enabled = state === "KEY_STATE_DISABLED";
  const label = enabled ? "Enable" : "Disable";
  async function change(_: Values, idempotencyId: string): Promise<void> {
    await checkSameKey(call, key);
    await call("UpdateKey", { key: name, enabled, omitVersions: true }, idempotencyId);
  }
  return (
    <Action
      label={label}
      title={`${label} ${name}`}
      grant="key.update"
      confirmName={enabled ? undefined : name}
      onSubmit={change}
      onDone={onDone}
    >
      <p>{enabled ? "Operations with it work again." : "Every operation with it fails until it is enabled again."}</p>
    </Action>
  );
}

function Delete({ of: key, onDone }: Props): JSX.Element {
  const { call, grants } = useScope();
  const { name, deletionAllowed } = key;
  // Overriding the protection also needs the grant that could remove it.
  const grant = deletionAllowed || !isAllowed(grants, "key.delete") ? "key.delete" : "key.update";
  async function remove(_: Values, idempotencyId: string): Promise<void> {
    await checkSameKey(call, key);
    await call("DeleteKey", { key: name, overrideProtection: !deletionAllowed, omitVersions: true }, idempotencyId);
  }
  return (
    <Action
      label="Delete"
      title={`Delete ${name}`}
      grant={grant}
      look="danger"
      confirmName={name}
      onSubmit={remove}
      onDone={onDone}
    >
      <p>
        It stops working at once. You can bring it back during the cluster's waiting period. After that it is destroyed,
        and nothing that it encrypted can ever be decrypted.
      </p>
      {!deletionAllowed && (
        <Checkbox name="allow" required>
          This key is protected from deletion. Delete it anyway.
        </Checkbox>
      )}
    </Action>
  );
}

export function BringBack({ of: { name = "", id }, onDone }: Props): JSX.Element {
  const { call } = useScope();
  return (
    <Action
      label="Bring back"
      title={`Bring back ${name}`}
      grant="key.undelete"
      look="small"
      onSubmit={(_, attempt) => call("UndeleteKey", { key: name, id, omitVersions: true }, attempt)}
      onDone={onDone}
    >
      <p>It comes back with all its versions. No other key may have taken its name meanwhile.</p>
    </Action>
  );
}

export function KeyChanges(props: Props): JSX.Element {
  return (
    <>
      {props.of.rotationAllowed && <Rotate {...props} />}
      <EnableOrDisable {...props} />
      <Delete {...props} />
    </>
  );
}
