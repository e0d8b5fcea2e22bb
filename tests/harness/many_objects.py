"""Objects by the hundred thousand: copies of a real one, stored as docs/formats says without a call for each."""

import hashlib
import hmac
import itertools
import os
import struct
from concurrent.futures import ThreadPoolExecutor
from typing import Iterable, Iterator

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.cluster import Cluster
from harness.cluster_keys import link, open_gcm, select_bytes, sized, stolen_keys, wrapping_keys_under
from harness.rpc import pb

OBJECT_RECORD_PREFIX = b"\7"
TEXT, DATA, ENUMERATION = 7, 8, 5
SYMMETRIC_KEY = 2
TABLES = ["keys", "key_versions", "key_attributes"]
HEX = r"\\x"  # How bytes start in the text of a COPY.


def term_of(encoded: bytes) -> int:
    return struct.unpack(">q", hashlib.sha256(encoded).digest()[:8])[0]


def term(name: str, field: str = "", kind: int = 0, number: int = 0, value: bytes | str = b"") -> int:
    """Of one of KMIP's own attributes, in the default namespace."""
    return term_of(sized("default", "", name, field, kind, number, value))


def terms_of(key) -> set[int]:
    terms = {term("(attributes)")}
    for attribute in key.attributes:
        for field, value in [("", attribute.value), *((each.name, each.value) for each in attribute.fields)]:
            if value.text or value.data:
                terms.add(term(attribute.name, field, TEXT if value.text else DATA, value=value.text or value.data))
        if attribute.name == "ObjectType":
            terms.add(term("ObjectType", kind=ENUMERATION, number=attribute.value.enumeration))
    return terms


def with_length(value: bytes) -> bytes:
    """A quicker `sized`, for what differs in each copy."""
    return len(value).to_bytes(4, "big") + value


def copies(cluster: Cluster, model: str, names: Iterable[str]) -> Iterator[tuple[str, str, str, str]]:
    """Of a symmetric key that has a Name, one for each of the Names: its identifier, and its lines for the TABLES."""
    (cluster_id, key_record, version_record), = select_bytes(
        cluster, "SELECT cluster.id, keys.record, v.record FROM cluster, keys JOIN key_versions v ON key_id = keys.id"
                 f" WHERE name = '{model}'")
    key = pb.Key.FromString(key_record.removeprefix(OBJECT_RECORD_PREFIX))
    version = link.WrappedVersion.FromString(version_record)
    wrap_header, created, prefix = version.wrapped[:17], key.create_time, model.rpartition(".")[0] + "."
    name_value, = (each.fields[0].value for each in key.attributes if each.name == "Name")
    shared_terms = terms_of(key) - {term("Name", "NameValue", TEXT, value=name_value.text)}
    last_order = int(cluster.psql("SELECT max(creation_order) FROM key_attributes"))

    # What all copies share is encoded once.
    binding_start = (sized("keymill key version") + struct.pack(">I", wrap_header[0])
                     + sized(cluster_id, wrap_header[1:]))
    binding_end = (struct.pack(">I", 1) + sized(version.type, version.backend, version.group)
                   + struct.pack(">4I", version.exportable, 0, 0, 0))
    key_cells = ["enabled", 1, 1, 2, created, 0, 0, 0, 0]
    key_start, key_middle = sized("keymill row v1 keys", "default"), sized(*key_cells)
    key_text = "\t".join(map(str, key_cells))
    version_start, version_number, version_middle = sized("keymill row v1 key_versions"), sized(1), sized(created, "")
    term_start = sized("default", "", "Name", "NameValue", TEXT, 0)

    wrapping_key = wrapping_keys_under(cluster, cluster.dir / "root.key")[wrap_header[1:]]
    material = open_gcm(wrapping_key, version.wrapped[17:],
                        binding_start + sized(version.version_id, version.key_id) + binding_end)
    cipher, row_mac = AESGCM(wrapping_key), hmac.new(stolen_keys(cluster)["row-mac"], digestmod="sha256")

    def mac_text(*parts: bytes) -> str:
        state = row_mac.copy()
        state.update(b"".join(parts))
        return state.hexdigest()

    for order, name in enumerate(names, start=last_order + 1):
        drawn = os.urandom(60)
        key_id, version_id, nonce, identifier = drawn[:16], drawn[16:32], drawn[32:44], prefix + drawn[44:].hex()
        id_text, sized_version_id = key_id.hex(), with_length(version_id)
        sized_id = with_length(id_text.encode())

        key.name, key.id, key.creation_order, name_value.text = identifier, id_text, order, name
        record = OBJECT_RECORD_PREFIX + key.SerializeToString()
        tag = mac_text(key_start, with_length(identifier.encode()), sized_id, key_middle, with_length(record))
        key_line = f"default\t{identifier}\t{id_text}\t{key_text}\t{HEX}{record.hex()}\t{HEX}{tag}\t0\n"

        sealed = cipher.encrypt(nonce, material, binding_start + sized_version_id + with_length(key_id) + binding_end)
        version.key_id, version.version_id, version.wrapped = key_id, version_id, wrap_header + nonce + sealed
        record = version.SerializeToString()
        tag = mac_text(version_start, sized_id, version_number, sized_version_id, version_middle, with_length(record))
        version_line = f"{id_text}\t1\t{HEX}{version_id.hex()}\t{created}\t\t{HEX}{record.hex()}\t{HEX}{tag}\t0\n"

        rest = f"{prefix}\t{order}\t{identifier}\t{SYMMETRIC_KEY}\n"
        terms = [*shared_terms, term_of(term_start + with_length(name.encode()))]
        yield identifier, key_line, version_line, "".join([f"{id_text}\t{each}\t{rest}" for each in terms])


def grow(cluster: Cluster, objects: list[str], size: int) -> None:
    """Adds copies of the first object until there are so many. Each has the Name "key-" and its place in the list."""
    made, loads = copies(cluster, objects[0], map("key-{}".format, range(len(objects), size))), []
    with ThreadPoolExecutor(2) as pool:
        while batch := list(itertools.islice(made, 5000)):
            identifiers, *lines = zip(*batch)
            objects += identifiers
            # As a replica, the server checks no references.
            loads.append(pool.submit(cluster.psql, "SET session_replication_role = replica;\n" + "".join(
                f"COPY {table} FROM STDIN;\n{''.join(rows)}\\.\n" for table, rows in zip(TABLES, lines))))
    for load in loads:
        load.result()
