// Work that a person starts, such as sending a form.
import { useRef, useState } from "react";

export interface Task {
  running: boolean;
  error?: unknown;
  /** Does nothing while the last work runs. */
  run(work: () => Promise<unknown>): Promise<void>;
}

export function useTask(): Task {
  const [state, setState] = useState<Omit<Task, "run">>({ running: false });
  const running = useRef(false);

  async function run(work: () => Promise<unknown>): Promise<void> {
    if (running.current) return;
    running.current = true;
    setState({ running: true });
    try {
      await work();
      setState({ running: false });
    } catch (error) {
      setState({ running: false, error });
    }
    running.current = false;
  }
  return { ...state, run };
}
