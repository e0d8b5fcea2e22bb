// Small pieces that show one value each.
import { Fragment, type ReactNode, useState } from "react";
import { useTask } from "../api/use_task";
import { formatPercent, numberOf } from "../text/numbers";
import { Failure, type Tone } from "./notices";

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }): JSX.Element {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function Absent({ children = "—" }: { children?: string }): JSX.Element {
  return <span className="muted">{children}</span>;
}

export function Chips({ items = [] }: { items?: string[] }): JSX.Element {
  if (items.length === 0) return <Absent />;
  return (
    <span className="chips">
      {[...new Set(items)].map((item) => (
        <code key={item}>{item}</code>
      ))}
    </span>
  );
}

/** In UTC, as logs have it, with the local time as its tooltip. `ifZero` stands for a time that is not set. */
export function Time({ seconds, ifZero }: { seconds?: string | number; ifZero?: string }): JSX.Element {
  if (!numberOf(seconds)) return <Absent>{ifZero}</Absent>;
  const date = new Date(numberOf(seconds) * 1000);
  // A KMIP client may store a time that is beyond any calendar.
  if (Number.isNaN(date.getTime())) return <span>{seconds} (Unix time)</span>;
  const [day, clock] = date.toISOString().slice(0, -".000Z".length).split("T");
  return (
    <time dateTime={date.toISOString()} title={date.toString()}>
      <span className="unbroken">{day}</span> <span className="unbroken">{clock} UTC</span>
    </time>
  );
}

export function Meter({ share, label }: { share?: number; label: string }): JSX.Element {
  if (share === undefined) return <Absent />;
  return (
    <span className="meter">
      <meter value={share} high={0.85} optimum={0} aria-label={label} />
      {formatPercent(share)}
    </span>
  );
}

/** A fact whose value is false or missing is left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }): JSX.Element {
  const shown = Object.entries(facts).filter(([, value]) => value !== undefined && value !== false && value !== "");
  return (
    <dl className="facts">
      {shown.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** Text that is meant to be copied. Browsers offer the clipboard only over HTTPS and on loopback. */
export function Snippet({ label, text }: { label: string; text: string }): JSX.Element {
  const [copied, setCopied] = useState<string>();
  const copying = useTask();

  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(text).catch(() => {
      throw new Error("The browser refused to copy. Select the text and copy it by hand.");
    });
    setCopied(text);
  }

  return (
    <figure className="snippet">
      <figcaption>
        <span>{label}</span>
        {navigator.clipboard && (
          <button type="button" className="small" aria-label={`Copy: ${label}`} onClick={() => copying.run(copy)}>
            {copied === text && !copying.error ? "Copied" : "Copy"}
          </button>
        )}
      </figcaption>
      <Failure error={copying.error} />
      <pre>{text}</pre>
    </figure>
  );
}
