// The list of keys, and that of deleted keys.
import type { Key } from "keymill.v1";
import { loadPage } from "../api/pages";
import { isAllowed, useScope } from "../api/scope";
import { useQuery } from "../api/use_query";
import { useTask } from "../api/use_task";
import { pairsOf } from "../text/lists";
import { Field, Filters, Form } from "../widgets/form";
import { Needs } from "../widgets/grants";
import { Empty, Loaded } from "../widgets/notices";
import { PageHeading } from "../widgets/page";
import { address, useRoute } from "../widgets/route";
import { type Column, PagedTable, usePageToken } from "../widgets/table";
import { Time } from "../widgets/values";
import { kmipNameOf } from "./attributes";
import { BringBack, CreateKey } from "./changes";
import { KeyState, Labels } from "./key_values";

const liveColumns: Column<Key>[] = [
  {
    title: "Name",
    kind: "long",
    cell: ({ name = "", attributes }) => (
      <>
        <a href={address(["keys", name])}>{name}</a> <small>{kmipNameOf(attributes)}</small>
      </>
    ),
  },
  {
    title: "Type",
    cell: ({ type, backend, group }) => (
      <>
        <span className="unbroken">{type}</span> {group && <small>{`${backend}, group ${group}`}</small>}
      </>
    ),
  },
  { title: "State", cell: (key) => <KeyState of={key} /> },
  { title: "Version", kind: "number", cell: (key) => key.primaryVersion },
  { title: "Labels", kind: "long", cell: (key) => <Labels of={key} /> },
  { title: "Last use", cell: (key) => <Time seconds={key.lastUseTime} ifZero="none recorded" /> },
];

export function deletedColumns(onChange: () => void): Column<Key>[] {
  return [
    {
      title: "Name",
      kind: "long",
      cell: ({ name, id }) => (
        <>
          {name} <small>{id}</small>
        </>
      ),
    },
    { title: "Type", cell: (key) => key.type },
    { title: "State", cell: (key) => <KeyState of={key} /> },
    { title: "Destruction", cell: (key) => <Time seconds={key.destroyTime} /> },
    {
      title: "Actions",
      kind: "actions",
      cell: (key) => key.state === "KEY_STATE_DELETED" && <BringBack of={key} onDone={onChange} />,
    },
  ];
}

function Listing(): JSX.Element {
  const { call } = useScope();
  const { query: parameters } = useRoute();
  const [nameContains, label] = [parameters.get("name") ?? "", parameters.get("label") ?? ""];
  const deleted = parameters.get("show") === "deleted";
  const token = usePageToken();
  const query = useQuery([nameContains, label, deleted, token], () =>
    loadPage(token, async (paging) => {
      const labels = Object.fromEntries(pairsOf(label, "label"));
      const { keys, nextPageToken } = await call("ListKeys", { ...paging, nameContains, labels, deleted });
      return [keys, nextPageToken];
    }),
  );

  const none = deleted ? <Empty title="No key was deleted" /> : <Empty title="No keys yet">Create the first.</Empty>;
  const noMatch = <Empty title="No key matches">The list has only the keys that your token may list.</Empty>;
  return (
    <div className="card">
      <Filters label="Search the keys" button="Search" onRepeat={query.reload}>
        <Field label="Name contains">
          <input name="name" type="search" maxLength={128} />
        </Field>
        <Field label="Label">
          <input name="label" placeholder="team=payments" />
        </Field>
        <Field label="Show">
          <select name="show">
            <option value="">Present keys</option>
            <option value="deleted">Deleted keys</option>
          </select>
        </Field>
      </Filters>
      <Loaded query={query}>
        {(page) => (
          <PagedTable
            label="Keys"
            noun="key"
            page={page}
            columns={deleted ? deletedColumns(query.reload) : liveColumns}
            keyOf={({ id = "" }) => id}
            empty={nameContains || label ? noMatch : none}
          />
        )}
      </Loaded>
    </div>
  );
}

/** A token may be able to use keys that it cannot list. */
function OpenByName(): JSX.Element {
  const task = useTask();
  return (
    <div className="card">
      <Form
        label="Open a key"
        task={task}
        onSubmit={async (form) => location.assign(address(["keys", form.word("name")]))}
      >
        <Field label="Open a key by its name">
          <input name="name" required />
        </Field>
        <div className="actions">
          <button type="submit">Open</button>
        </div>
      </Form>
    </div>
  );
}

export function KeyList(): JSX.Element {
  const { grants } = useScope();
  return (
    <>
      <PageHeading title="Keys">
        <CreateKey />
      </PageHeading>
      <Needs grant="key.list">
        <Listing />
      </Needs>
      {!isAllowed(grants, "key.list") && isAllowed(grants, "key.describe") && <OpenByName />}
    </>
  );
}
