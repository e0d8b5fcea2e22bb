// A button that changes something, and the dialog in which the person confirms it.
import { type ReactNode, useEffect, useId, useLayoutEffect, useRef, useState } from "react";
import { isAllowed, useScope } from "../api/scope";
import { useTask } from "../api/use_task";
import { randomText } from "../text/bytes";
import { Field, Form, type Values } from "./form";
import { MissingGrant } from "./grants";
import { Failure } from "./notices";

interface Props {
  /** The words on the button, and unless there is a `submitLabel`, on the one that confirms. */
  label: string;
  submitLabel?: string;
  title: string;
  grant: string;
  look?: "primary" | "danger" | "small";
  /** For a destructive action: the name that the person must type. */
  confirmName?: string;
  /** The id stays the same while the dialog is open, so a second try after a lost reply changes nothing twice. */
  onSubmit(values: Values, idempotencyId: string): Promise<unknown>;
  /** Runs after the change. */
  onDone?(): void;
  children?: ReactNode;
}

function Dialog(props: Props & { onClose(): void }): JSX.Element {
  const { label, submitLabel = label, title, grant, confirmName, children } = props;
  const allowed = isAllowed(useScope().grants, grant);
  const dialog = useRef<HTMLDialogElement>(null);
  const [idempotencyId] = useState(randomText);
  const [typed, setTyped] = useState("");
  const task = useTask();
  const titleId = useId();
  useEffect(() => dialog.current?.showModal(), []);

  async function submit(values: Values): Promise<void> {
    await props.onSubmit(values, idempotencyId);
    dialog.current?.close();
    props.onDone?.();
  }

  const isConfirmed = confirmName === undefined || typed.trim() === confirmName;
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={props.onClose}>
      <h2 id={titleId}>{title}</h2>
      <Form label={title} task={task} onSubmit={submit}>
        {allowed ? children : <MissingGrant grant={grant} />}
        {allowed && confirmName !== undefined && (
          <Field label={`Type ${confirmName} to confirm`}>
            <input value={typed} onChange={(event) => setTyped(event.target.value)} />
          </Field>
        )}
        <Failure error={task.error} />
        <div className="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            {allowed ? "Cancel" : "Close"}
          </button>
          {allowed && (
            <button type="submit" className={confirmName ? "primary danger" : "primary"} disabled={!isConfirmed}>
              {submitLabel}
            </button>
          )}
        </div>
      </Form>
    </dialog>
  );
}

/** Without the grant the button is dimmed, and its dialog only says why. */
export function Action(props: Props): JSX.Element {
  const allowed = isAllowed(useScope().grants, props.grant);
  const [open, setOpen] = useState(false);
  // If someone else drains the worker first, an open "Drain" must not turn into "Resume" under the pointer.
  // biome-ignore lint/correctness/useExhaustiveDependencies: It runs for each new label.
  useLayoutEffect(() => setOpen(false), [props.label]);
  return (
    <>
      <button
        type="button"
        className={`${props.look ?? ""} ${allowed ? "" : "not-granted"}`}
        title={allowed ? props.title : `Needs the grant ${props.grant}`}
        aria-haspopup="dialog"
        onClick={() => setOpen(true)}
      >
        {props.label}
      </button>
      {open && <Dialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}
