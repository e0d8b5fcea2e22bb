// Checks the audit log's chain, a stretch at a time.
import { useEffect, useRef, useState } from "react";
import { useScope } from "../api/scope";
import { useTask } from "../api/use_task";
import { counted, numberOf } from "../text/numbers";
import { Form } from "../widgets/form";
import { Failure, Notice, sentenceOf } from "../widgets/notices";
import { Snippet } from "../widgets/values";

interface Progress {
  records: number;
  head?: string;
  prunedHead?: string;
  fault?: string;
  complete?: boolean;
}

function Result({ records, head, prunedHead, fault, complete }: Progress): JSX.Element {
  if (fault) return <Notice tone="bad">The chain is broken. {sentenceOf(fault)}</Notice>;
  if (!complete) return <Notice>Checked {counted(records, "record")} so far…</Notice>;
  return (
    <>
      <Notice tone="good">
        The chain is intact over {counted(records, "record")}.
        {prunedHead && ` The records up to number ${prunedHead.split(":")[0]} were pruned, and are not checked.`}
      </Notice>
      {head && <Snippet label="The head of the chain" text={head} />}
      <p className="muted">
        The chain alone cannot show that its newest records were cut off. Keep the head elsewhere, and give it to{" "}
        <code>kmsctl audit verify --head</code> later.
      </p>
    </>
  );
}

export function Verification(): JSX.Element {
  const { call } = useScope();
  const task = useTask();
  const [progress, setProgress] = useState<Progress>();
  const isOpen = useRef(true);
  useEffect(
    () => () => {
      isOpen.current = false;
    },
    [],
  );

  async function verify(): Promise<void> {
    let done: Progress = { records: 0 };
    setProgress(done);
    while (isOpen.current && !done.complete && !done.fault) {
      const stretch = await call("VerifyAudit", { afterHead: done.head });
      done = { ...stretch, records: done.records + numberOf(stretch.records) };
      setProgress(done);
    }
  }

  return (
    <Form label="Verify the chain" task={task} onSubmit={verify}>
      <p>
        Each record's MAC covers the record before it. This checks that none was edited, dropped or reordered, in any
        namespace.
      </p>
      <div className="actions">
        <button type="submit" className="primary">
          Verify the chain
        </button>
      </div>
      {task.error ? <Failure error={task.error} /> : progress && <Result {...progress} />}
    </Form>
  );
}
