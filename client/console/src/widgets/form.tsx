import { cloneElement, type FormEvent, type ReactElement, type ReactNode, useEffect, useId, useRef } from "react";
import type { Task } from "../api/use_task";
import { wordsOf } from "../text/lists";
import { addressWith, type Parameters, useRoute } from "./route";

/** What a form's fields hold, by their names. */
export interface Values {
  text(name: string): string;
  /** Without the blanks around it. */
  word(name: string): string;
  words(name: string): string[];
  checked(name: string): boolean;
}

function valuesOf(form: HTMLFormElement): Values {
  const data = new FormData(form);
  const text = (name: string): string => String(data.get(name) ?? "");
  return {
    text,
    word: (name) => text(name).trim(),
    words: (name) => wordsOf(text(name)),
    checked: (name) => data.has(name),
  };
}

interface FormProps {
  label: string;
  task: Task;
  onSubmit(values: Values): Promise<unknown>;
  children: ReactNode;
}

export function Form({ label, task, onSubmit, children }: FormProps): JSX.Element {
  function submit(event: FormEvent<HTMLFormElement>): void {
    event.preventDefault();
    const values = valuesOf(event.currentTarget);
    void task.run(() => onSubmit(values));
  }
  // Some browsers send the text that they spell-check to a server, and some keep what they complete on disk.
  return (
    <form className="form" aria-label={label} aria-busy={task.running} onSubmit={submit} {...privateText}>
      {children}
    </form>
  );
}

const privateText = { spellCheck: false, autoComplete: "off", autoCapitalize: "none" };

/** `children` is the one input, select or textarea. */
export function Field(props: { label: string; hint?: ReactNode; children: ReactElement }): JSX.Element {
  const [id, hintId] = [useId(), useId()];
  return (
    <div className="field">
      <label htmlFor={id}>{props.label}</label>
      {cloneElement(props.children, { id, "aria-describedby": props.hint ? hintId : undefined })}
      {props.hint && <small id={hintId}>{props.hint}</small>}
    </div>
  );
}

export function Checkbox(props: { name: string; on?: boolean; required?: boolean; children: string }): JSX.Element {
  return (
    <label className="checkbox">
      <input type="checkbox" name={props.name} defaultChecked={props.on} required={props.required} />
      {props.children}
    </label>
  );
}

export function Options({ values }: { values: string[] }): JSX.Element {
  return (
    <>
      {values.map((value) => (
        <option key={value}>{value}</option>
      ))}
    </>
  );
}

interface FiltersProps {
  label: string;
  button: string;
  /** Runs if the address stays as it is. */
  onRepeat?(): void;
  children: ReactNode;
}

/** A form whose fields are the parameters of the page's address, so that what it shows can be shared. */
export function Filters({ label, button, onRepeat, children }: FiltersProps): JSX.Element {
  const { query } = useRoute();
  const form = useRef<HTMLFormElement>(null);
  const fields = (): NodeListOf<HTMLInputElement> | [] => form.current?.querySelectorAll("[name]") ?? [];

  // biome-ignore lint/correctness/useExhaustiveDependencies: The fields are read from the DOM.
  useEffect(() => {
    for (const field of fields()) {
      field.value = query.get(field.name) ?? "";
      if (field instanceof HTMLSelectElement && field.selectedIndex < 0) field.selectedIndex = 0;
    }
  }, [query]);

  function submit(event: FormEvent): void {
    event.preventDefault();
    const parameters: Parameters = { page: "" };
    for (const field of fields()) parameters[field.name] = field.value.trim();
    const next = addressWith(parameters);
    if (next === addressWith({})) onRepeat?.();
    else location.assign(next);
  }

  return (
    <form ref={form} className="filters" aria-label={label} onSubmit={submit} {...privateText}>
      {children}
      <button type="submit">{button}</button>
    </form>
  );
}
