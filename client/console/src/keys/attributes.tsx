// A key's KMIP attributes, with the standard's names for their numbers.

import type { Attribute, AttributeValue } from "keymill.v1";
import kmipValues from "kmip-values";
import type { ReactNode } from "react";
import { hexOfBase64 } from "../text/bytes";
import { type Column, Table } from "../widgets/table";
import { Time } from "../widgets/values";

/** The table has OBJECT_TYPE where the API has ObjectType. */
function namedValuesOf(tag: string): [value: number, name: string][] {
  const rows = kmipValues.filter(([each]) => each.replaceAll("_", "") === tag.toUpperCase());
  return rows.map(([, value, name]) => [value, name]);
}

function formatMask(tag: string, mask: number): string {
  const bits = namedValuesOf(tag).filter(([bit]) => mask & bit);
  const unnamed = bits.reduce((rest, [bit]) => rest & ~bit, mask) >>> 0;
  return [...bits.map(([, name]) => name), ...(unnamed ? [`0x${unnamed.toString(16)}`] : [])].join(", ") || "0";
}

/** `tag` is empty for a vendor's attribute, whose numbers have no names. */
function show(tag: string, value: AttributeValue = {}): ReactNode {
  const { enumeration, integer, time, timeMicroseconds, intervalSeconds } = value;
  const bytes = value.data ?? value.bigInteger;
  if (enumeration !== undefined) return namedValuesOf(tag).find(([each]) => each === enumeration)?.[1] ?? enumeration;
  if (integer !== undefined) return tag.endsWith("Mask") ? formatMask(tag, integer) : integer;
  if (time !== undefined) return <Time seconds={time} ifZero="0 (Unix time)" />;
  if (timeMicroseconds !== undefined) return <Time seconds={Number(timeMicroseconds) / 1e6} ifZero="0 (Unix time)" />;
  if (intervalSeconds !== undefined) return `${intervalSeconds} s`;
  if (bytes !== undefined) return <code>{hexOfBase64(bytes)}</code>;
  return String(value.text ?? value.longInteger ?? value.boolean ?? "");
}

/** An object's own name is random, so people know it by this one. */
export function kmipNameOf(all: Attribute[] = []): string | undefined {
  const attribute = all.find(({ vendor, name }) => !vendor && name === "Name");
  return attribute?.fields?.find(({ name }) => name === "NameValue")?.value?.text;
}

const columns: Column<Attribute>[] = [
  { title: "Attribute", cell: ({ vendor, name }) => (vendor ? `${vendor}-${name}` : name) },
  {
    title: "Value",
    cell: ({ vendor, name = "", value, fields }) =>
      fields?.map((field, place) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: A structure may have a field twice.
        <div key={place}>
          <span className="muted">{field.name}:</span> {show(field.name ?? "", field.value)}
        </div>
      )) ?? show(vendor ? "" : name, value),
  },
];

export function Attributes({ all }: { all: Attribute[] }): JSX.Element {
  const keyOf = ({ vendor, name, index }: Attribute): string => JSON.stringify([vendor, name, index]);
  return <Table label="KMIP attributes" columns={columns} rows={all} keyOf={keyOf} empty={null} step={50} />;
}
