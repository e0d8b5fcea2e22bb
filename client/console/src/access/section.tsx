// The pages on who may do what.
import { Needs } from "../widgets/grants";
import { NoSuchPage, PageHeading, Tabs } from "../widgets/page";
import { useRoute } from "../widgets/route";
import { AccessCheck } from "./check";
import { Issuers } from "./issuers";
import { NewPolicyPage, Policies, PolicyPage } from "./policies";
import { Roles } from "./roles";
import { Tokens } from "./tokens";

const tabs = [
  { name: "policies", title: "Policies", grant: "policy.read", Content: Policies },
  { name: "roles", title: "Roles", grant: "role.read", Content: Roles },
  { name: "issuers", title: "Issuers", grant: "issuer.read", Content: Issuers },
  { name: "tokens", title: "Tokens", grant: "token.list", Content: Tokens },
  { name: "check", title: "Check", grant: "policy.read", Content: AccessCheck },
];

export function AccessSection(): JSX.Element {
  const [, current = "policies", policy] = useRoute().path;
  if (current === "new-policy") return <NewPolicyPage />;
  if (current === "policies" && policy) return <PolicyPage key={policy} name={policy} />;

  const tab = tabs.find(({ name }) => name === current);
  if (!tab) return <NoSuchPage />;
  return (
    <>
      <PageHeading title="Access" summary="Who may do what, and how they log in" />
      <Tabs
        under={["access"]}
        current={current}
        titles={Object.fromEntries(tabs.map(({ name, title }) => [name, title]))}
      />
      <Needs grant={tab.grant}>
        <tab.Content />
      </Needs>
    </>
  );
}
