// A key's state and labels, as both the list and the key's page show them.
import type { Key } from "keymill.v1";
import type { Tone } from "../widgets/notices";
import { Badge, Chips } from "../widgets/values";

const tones: Record<string, Tone> = { enabled: "good", disabled: "warning", deleted: "bad" };

/** KEY_STATE_ENABLED is "enabled", and OBJECT_STATE_PRE_ACTIVE is "pre-active". */
export function stateName(state = ""): string {
  return state
    .replace(/^[A-Z]+_STATE_/, "")
    .replaceAll("_", "-")
    .toLowerCase();
}

export function KeyState({ of: key }: { of: Key }): JSX.Element {
  const [state, objectState] = [stateName(key.state), stateName(key.objectState)];
  return (
    <>
      <Badge tone={tones[state]}>{state}</Badge>
      {objectState && <Badge tone={objectState.endsWith("compromised") ? "bad" : "neutral"}>KMIP: {objectState}</Badge>}
    </>
  );
}

export function Labels({ of: key }: { of: Key }): JSX.Element {
  return <Chips items={Object.entries(key.labels ?? {}).map(([name, value]) => `${name}=${value}`)} />;
}
