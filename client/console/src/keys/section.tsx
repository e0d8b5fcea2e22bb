import { useRoute } from "../widgets/route";
import { KeyPage } from "./key_page";
import { KeyList } from "./list";

export function KeysSection(): JSX.Element {
  const [, name] = useRoute().path;
  return name ? <KeyPage key={name} name={name} /> : <KeyList />;
}
