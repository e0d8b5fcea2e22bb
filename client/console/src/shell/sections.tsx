// The table of the console's sections, by the name that each has in an address.
import { Component, type ReactNode } from "react";
import { AccessSection } from "../access/section";
import { AuditSection } from "../audit/section";
import { ClusterSection } from "../cluster/section";
import { KeysSection } from "../keys/section";
import { Failure } from "../widgets/notices";
import { NoSuchPage } from "../widgets/page";
import { useRoute } from "../widgets/route";

export const sections: Record<string, { title: string; Page(): JSX.Element }> = {
  cluster: { title: "Cluster", Page: ClusterSection },
  keys: { title: "Keys", Page: KeysSection },
  access: { title: "Access", Page: AccessSection },
  audit: { title: "Audit", Page: AuditSection },
};

/** Without this, one page that fails to render would blank the whole console. */
class ErrorBoundary extends Component<{ children: ReactNode }, { error?: unknown }> {
  state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown): { error: unknown } {
    return { error };
  }

  render(): ReactNode {
    const { error } = this.state;
    return error ? (
      <Failure error={`This page cannot be shown. Reload it to try again. ${error}`} />
    ) : (
      this.props.children
    );
  }
}

export function CurrentPage(): JSX.Element {
  const [section = ""] = useRoute().path;
  const Page = sections[section]?.Page ?? NoSuchPage;
  return (
    <ErrorBoundary key={section}>
      <Page />
    </ErrorBoundary>
  );
}
