// Loads what a page shows, and keeps trying while the cluster is out of reach.
import { useCallback, useEffect, useRef, useState } from "react";
import { isTemporary } from "./client";

const RETRY_MS = 2000;

export interface Query<T> {
  /** It stays while a reload runs or fails. */
  data?: T;
  error?: unknown;
  reload(): void;
}

/**
 * Runs `load` again, from nothing, whenever the JSON of `inputs` changes. With `everyMs` it also repeats, and gives
 * `load` its last result. A hidden tab neither repeats nor retries.
 */
export function useQuery<T>(inputs: unknown, load: (last?: T) => Promise<T>, everyMs?: number): Query<T> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<{ key: string; data?: T; error?: unknown }>({ key });
  const [reloads, setReloads] = useState(0);
  const current = state.key === key ? state : { key };
  const latest = useRef({ load, data: current.data });
  latest.current = { load, data: current.data };

  // biome-ignore lint/correctness/useExhaustiveDependencies: A rise of `reloads` is what starts a reload.
  useEffect(() => {
    const ended = new AbortController();
    let timer: number | undefined;

    function runWhenVisible(): void {
      if (!document.hidden) void run();
      else document.addEventListener("visibilitychange", runWhenVisible, { once: true, signal: ended.signal });
    }

    async function run(): Promise<void> {
      const last = latest.current.data;
      const next = await latest.current.load(last).then(
        (data) => ({ key, data, error: undefined }),
        (error: unknown) => ({ key, data: isTemporary(error) ? last : undefined, error }),
      );
      if (ended.signal.aborted) return;
      setState(next);
      // A refusal is not repeated, because each denial leaves an audit record.
      const retryMs = isTemporary(next.error) ? RETRY_MS : undefined;
      const pauseMs = next.error ? retryMs : everyMs;
      if (pauseMs) timer = setTimeout(runWhenVisible, pauseMs);
    }

    void run();
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [key, reloads, everyMs]);

  const reload = useCallback(() => setReloads((count) => count + 1), []);
  return { data: current.data, error: current.error, reload };
}
