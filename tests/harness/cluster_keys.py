"""The cluster's own keys as whoever stole them has them, worked out from docs/formats with no code of Keymill's."""

import hashlib
import hmac
import importlib
import secrets
import struct
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.cluster import Cluster
from harness.rpc import pb

link = importlib.import_module("keymill.link.v1.link_pb2")


def sized(*values: bytes | str | int) -> bytes:
    """Each after its length. A number is a bigint."""
    encoded = [struct.pack(">q", value) if isinstance(value, int) else value.encode() if isinstance(value, str)
               else value for value in values]
    return b"".join(struct.pack(">I", len(value)) + value for value in encoded)


def mac(key: bytes, purpose: str, *values: bytes | str | int) -> bytes:
    return hmac.digest(key, sized(purpose, *values), "sha256")


def literal(value: bytes | str | int) -> str:
    return f"'\\x{value.hex()}'" if isinstance(value, bytes) else f"'{value}'"


def select_bytes(cluster: Cluster, sql: str) -> list[list[bytes]]:
    return [[bytes.fromhex(cell[2:]) for cell in line.split("|")] for line in cluster.psql(sql).splitlines()]


def open_gcm(key: bytes, sealed: bytes, binding: bytes) -> bytes:
    return AESGCM(key).decrypt(sealed[:12], sealed[12:], binding)


def wrapping_keys_under(cluster: Cluster, root_key: Path) -> dict[bytes, bytes]:
    """By their ids."""
    root_id, root = (bytes.fromhex(part) for part in root_key.read_text().strip().split(":")[2:])
    rows = select_bytes(cluster, "SELECT cluster.id, w.id, sealed FROM cluster, wrapping_keys w"
                                 f" WHERE root_key_id = {literal(root_id)}")
    label = sized("keymill wrapping key") + struct.pack(">I", 1)
    return {id: open_gcm(root, sealed[1:], label + sized(cluster_id, id, root_id)) for cluster_id, id, sealed in rows}


def wrapping_key_id(record: bytes) -> bytes:
    return link.WrappedVersion.FromString(record).wrapped[1:17]


def stolen_keys(cluster: Cluster) -> dict[str, bytes]:
    """By their purpose: "row-mac", "audit", "backup" and "import"."""
    wrapping_keys, keys = wrapping_keys_under(cluster, cluster.dir / "root.key"), {}
    for cluster_id, record in select_bytes(cluster, "SELECT id, record FROM cluster, cluster_keys"):
        version, id = link.WrappedVersion.FromString(record), wrapping_key_id(record)
        binding = (sized("keymill key version") + struct.pack(">I", 1)
                   + sized(cluster_id, id, version.version_id, version.key_id) + struct.pack(">I", version.number)
                   + sized(version.type, version.backend, version.group) + bytes(8))
        material = open_gcm(wrapping_keys[id], version.wrapped[17:], binding)
        keys[version.type] = material[4:4 + struct.unpack(">I", material[:4])[0]]
    return keys


def forge_admin_token(cluster: Cluster, row_mac_key: bytes, expire_time_column: int = 0) -> str:
    """Writes its row, and returns the token. It never expires, whatever the column beside its record says."""
    text, accessor = f"km1_{secrets.token_urlsafe(32)}", secrets.token_hex(12)
    record = pb.Token(accessor=accessor, namespace="default", principal="forger", policies=["admin"])
    row = [hashlib.sha256(text.encode()).digest(), "default", accessor, expire_time_column, record.SerializeToString()]
    row.append(mac(row_mac_key, "keymill row v1 tokens", *row))
    cluster.psql(f"INSERT INTO tokens VALUES ({', '.join(map(literal, row))})")
    return text
