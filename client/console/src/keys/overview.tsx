// What a key is: its settings, versions, public key, certificate and attributes.
import type { Key, KeyVersion } from "keymill.v1";
import { formatDuration, numberOf } from "../text/numbers";
import { Notice } from "../widgets/notices";
import { Card } from "../widgets/page";
import { addressWith, useRoute } from "../widgets/route";
import { type Column, Table } from "../widgets/table";
import { Badge, Facts, Snippet, Time } from "../widgets/values";
import { Attributes } from "./attributes";
import { Labels } from "./key_values";

function rotationOf({ rotationAllowed, rotationPeriodSeconds }: Key): string {
  if (!rotationAllowed) return "Not possible";
  return numberOf(rotationPeriodSeconds) ? `Every ${formatDuration(numberOf(rotationPeriodSeconds))}` : "On request";
}

function Settings({ of: key }: { of: Key }): JSX.Element {
  const facts = {
    "Kept in": key.group ? `HSMs of the group ${key.group} (${key.backend})` : "Software",
    Size: key.sizeBytes && `${key.sizeBytes} bytes`,
    [key.imported ? "Imported" : "Created"]: <Time seconds={key.createTime} />,
    "Last use": <Time seconds={key.lastUseTime} ifZero="None recorded" />,
    Rotation: rotationOf(key),
    "Next version from": key.promoteTime && <Time seconds={key.promoteTime} />,
    Derived: key.derived && (key.convergent ? "For each context, and convergent" : "For each context"),
    Export: key.exportable ? "Allowed" : "Never",
    Deletion: key.deletionAllowed ? "Allowed" : "Protected",
    "Public keys": key.published && "Published to anyone",
    Labels: <Labels of={key} />,
    Id: <code>{key.id}</code>,
  };
  return <Facts facts={facts} />;
}

function VersionUse({ of: key, version }: { of: Key; version: KeyVersion }): JSX.Element {
  const { number = 0, publicOnly } = version;
  const { primaryVersion = 0, latestVersion, minDecryptionVersion = 0 } = key;
  return (
    <>
      {number === primaryVersion && <Badge tone="good">primary</Badge>}
      {number > primaryVersion && number === latestVersion && <Badge>announced</Badge>}
      {number < minDecryptionVersion && <Badge tone="warning">out of use</Badge>}
      {publicOnly && <Badge>public key only</Badge>}
    </>
  );
}

function Versions({ of: key }: { of: Key }): JSX.Element {
  const columns: Column<KeyVersion>[] = [
    {
      title: "Version",
      cell: (version) => (
        <>
          {version.publicKeyPem ? (
            <a href={addressWith({ version: String(version.number) })} title="Show its public key">
              {version.number}
            </a>
          ) : (
            version.number
          )}{" "}
          <VersionUse of={key} version={version} />
        </>
      ),
    },
    { title: "Created", cell: (version) => <Time seconds={version.createTime} /> },
    { title: "Last use", cell: (version) => <Time seconds={version.lastUseTime} ifZero="none recorded" /> },
  ];
  const rows = [...(key.versions ?? [])].reverse();
  return (
    <>
      <Table
        label="Versions"
        columns={columns}
        rows={rows}
        keyOf={({ number }) => `${number}`}
        empty={null}
        step={10}
      />
      {key.trims?.map(({ firstVersion, lastVersion, destroyTime }) => (
        <Notice key={firstVersion} tone="warning">
          <span>
            Versions {firstVersion} to {lastVersion} were trimmed, and are destroyed on <Time seconds={destroyTime} />.
          </span>
        </Notice>
      ))}
    </>
  );
}

export function KeyOverview({ of: key }: { of: Key }): JSX.Element {
  const number = Number(useRoute().query.get("version") ?? key.primaryVersion);
  const { publicKeyPem, certificateChainPem } = key.versions?.find((each) => each.number === number) ?? {};
  return (
    <>
      <div className="columns">
        <Card title="Settings">
          <Settings of={key} />
        </Card>
        <Card title="Versions">
          <Versions of={key} />
        </Card>
      </div>
      {(publicKeyPem || certificateChainPem) && (
        <Card title={`Public parts of version ${number}`}>
          {publicKeyPem && <Snippet label="Public key" text={publicKeyPem} />}
          {certificateChainPem ? (
            <Snippet label="Certificate chain" text={certificateChainPem} />
          ) : (
            <p className="muted">No certificate is stored with this version.</p>
          )}
        </Card>
      )}
      {key.attributes && (
        <Card title="KMIP attributes">
          <Attributes all={key.attributes} />
        </Card>
      )}
    </>
  );
}
