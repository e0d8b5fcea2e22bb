import { useScope } from "../api/scope";
import { Action } from "../widgets/action";

const methods = { policy: "DeletePolicy", role: "DeleteRole", issuer: "DeleteIssuer" } as const;

interface Props {
  noun: keyof typeof methods;
  name: string;
  look: "small" | "danger";
  onDone(): void;
  /** What follows from it. */
  children: string;
}

/** The button that deletes a policy, a role or an issuer. */
export function Removal({ noun, name, look, onDone, children }: Props): JSX.Element {
  const { call } = useScope();
  return (
    <Action
      label="Delete"
      title={`Delete the ${noun} ${name}`}
      grant={`${noun}.delete`}
      look={look}
      confirmName={name}
      onSubmit={(_, id) => call(methods[noun], { name }, id)}
      onDone={onDone}
    >
      <p>{children}</p>
    </Action>
  );
}
