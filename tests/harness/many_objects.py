"""Objects by the hundred thousand: copies of a real one, stored as docs/formats says without a call for each."""

import hashlib
import os
import struct
from typing import Iterable

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.cluster import Cluster
from harness.cluster_keys import link, mac, open_gcm, select_bytes, sized, stolen_keys, wrapping_keys_under
from harness.rpc import pb

OBJECT_RECORD_PREFIX = b"\7"
TEXT, DATA, ENUMERATION = 7, 8, 5
SYMMETRIC_KEY = 2


def term(name: str, field: str = "", kind: int = 0, number: int = 0, value: bytes | str = b"") -> int:
    """Of one of KMIP's own attributes, in the default namespace."""
    return struct.unpack(">q", hashlib.sha256(sized("default", "", name, field, kind, number, value)).digest()[:8])[0]


def terms_of(key) -> set[int]:
    terms = {term("(attributes)")}
    for attribute in key.attributes:
        for field, value in [("", attribute.value), *((each.name, each.value) for each in attribute.fields)]:
            if value.text or value.data:
                terms.add(term(attribute.name, field, TEXT if value.text else DATA, value=value.text or value.data))
        if attribute.name == "ObjectType":
            terms.add(term("ObjectType", kind=ENUMERATION, number=attribute.value.enumeration))
    return terms


def copy_line(*cells: bytes | str | int) -> str:
    return "\t".join(rf"\\x{cell.hex()}" if isinstance(cell, bytes) else str(cell) for cell in cells) + "\n"


def binding(cluster_id: bytes, version) -> bytes:
    return (sized("keymill key version") + struct.pack(">I", version.wrapped[0])
            + sized(cluster_id, version.wrapped[1:17], version.version_id, version.key_id) + struct.pack(">I", 1)
            + sized(version.type, version.backend, version.group) + struct.pack(">4I", version.exportable, 0, 0, 0))


def plant_copies(cluster: Cluster, model: str, names: Iterable[str]) -> list[str]:
    """Copies a symmetric key that has a Name, once for each of the Names. Returns the identifiers, oldest first."""
    (cluster_id, key_record, version_record), = select_bytes(
        cluster, "SELECT cluster.id, keys.record, v.record FROM cluster, keys JOIN key_versions v ON key_id = keys.id"
                 f" WHERE name = '{model}'")
    key = pb.Key.FromString(key_record.removeprefix(OBJECT_RECORD_PREFIX))
    version = link.WrappedVersion.FromString(version_record)
    wrapping_key = wrapping_keys_under(cluster, cluster.dir / "root.key")[version.wrapped[1:17]]
    material = open_gcm(wrapping_key, version.wrapped[17:], binding(cluster_id, version))
    cipher, row_mac_key = AESGCM(wrapping_key), stolen_keys(cluster)["row-mac"]
    name_value, = (each.fields[0].value for each in key.attributes if each.name == "Name")
    shared_terms = terms_of(key) - {term("Name", "NameValue", TEXT, value=name_value.text)}
    prefix = model.rpartition(".")[0] + "."
    order = int(cluster.psql("SELECT max(creation_order) FROM key_attributes"))

    made, keys, versions, entries = [], [], [], []
    for order, name in enumerate(names, start=order + 1):
        version.key_id, version.version_id, nonce = os.urandom(16), os.urandom(16), os.urandom(12)
        version.wrapped = version.wrapped[:17] + nonce + cipher.encrypt(nonce, material, binding(cluster_id, version))
        key.name, key.id, key.creation_order = prefix + os.urandom(16).hex(), version.key_id.hex(), order
        name_value.text = name
        made.append(key.name)

        row = ["default", key.name, key.id, "enabled", 1, 1, 2, key.create_time, 0, 0, 0, 0,
               OBJECT_RECORD_PREFIX + key.SerializeToString()]
        keys.append(copy_line(*row, mac(row_mac_key, "keymill row v1 keys", *row), 0))
        row = [key.id, 1, version.version_id, key.create_time, "", version.SerializeToString()]
        versions.append(copy_line(*row, mac(row_mac_key, "keymill row v1 key_versions", *row), 0))
        entries += [f"{key.id}\t{each}\t{prefix}\t{order}\t{key.name}\t{SYMMETRIC_KEY}\n"
                    for each in [*shared_terms, term("Name", "NameValue", TEXT, value=name)]]
    cluster.psql("".join(f"COPY {table} FROM STDIN;\n{''.join(lines)}\\.\n"
                         for table, lines in [("keys", keys), ("key_versions", versions), ("key_attributes", entries)]))
    return made


def grow(cluster: Cluster, objects: list[str], size: int) -> None:
    """Adds copies of the first object until there are so many. Each has the Name "key-" and its place in the list."""
    while len(objects) < size:
        objects += plant_copies(cluster, objects[0], map("key-{}".format, range(size)[len(objects):][:20_000]))
