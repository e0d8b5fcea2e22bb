// The frame of a page: its heading, tabs and cards.
import { type ReactNode, useEffect, useId } from "react";
import { Empty } from "./notices";
import { address } from "./route";

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Keymill`;
  }, [title]);
}

interface HeadingProps {
  title: string;
  /** The page that this one is a part of. */
  parent?: { title: string; path: string[] };
  summary?: ReactNode;
  /** Its actions. */
  children?: ReactNode;
}

export function PageHeading({ title, parent, summary, children }: HeadingProps): JSX.Element {
  useTitle(title);
  return (
    <header className="page-heading">
      <div>
        {parent && <a href={address(parent.path)}>‹ {parent.title}</a>}
        <h1>{title}</h1>
        {summary && <p className="summary">{summary}</p>}
      </div>
      {children && <div className="actions">{children}</div>}
    </header>
  );
}

export interface Tab {
  title: string;
  href: string;
  current: boolean;
}

export function Links({ label, className, tabs }: { label: string; className: string; tabs: Tab[] }): JSX.Element {
  return (
    <nav className={className} aria-label={label}>
      {tabs.map(({ title, href, current }) => (
        <a key={title} href={href} aria-current={current ? "page" : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
}

/** `titles` has each tab's title by the last part of its address. */
export function Tabs(props: { under: string[]; current: string; titles: Record<string, string> }): JSX.Element {
  const tabs = Object.entries(props.titles).map(([name, title]) => ({
    title,
    href: address(name ? [...props.under, name] : props.under),
    current: name === props.current,
  }));
  return <Links label="Tabs" className="tabs" tabs={tabs} />;
}

interface CardProps {
  title: string;
  /** Stands beside the title. */
  aside?: ReactNode;
  children: ReactNode;
}

export function Card({ title, aside, children }: CardProps): JSX.Element {
  const id = useId();
  return (
    <section className="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function NoSuchPage(): JSX.Element {
  return (
    <Empty title="There is no such page">
      <a href={address([])}>Go to the first page</a>
    </Empty>
  );
}
