"""Making, listing and trying tokens, for the tests of token trees."""

import hashlib
import secrets
import time

import grpc

from harness.cluster_keys import mac, stolen_keys
from harness.rpc import pb


def make(cluster, parent=None, namespace="", **fields):
    """An admin token that `parent`, or else the first admin, makes."""
    return cluster.grpc(parent and parent.secret, namespace).CreateToken(policies=["admin"], **fields)


def valid(cluster, *tokens, coordinator=1) -> list[bool]:
    def answers(token) -> bool:
        try:
            cluster.grpc(token.secret, address=cluster.front("grpc", coordinator)).DescribeSelf()
            return True
        except grpc.RpcError as error:
            assert error.code().name == "UNAUTHENTICATED", error
            return False
    return [answers(token) for token in tokens]


def accessors(*tokens) -> list[str]:
    return sorted(token.token.accessor for token in tokens)


def listed(client, page_size=2, **conditions) -> list[str]:
    found, page_token = [], ""
    while True:
        page = client.ListTokens(filter=pb.TokenFilter(**conditions), page_size=page_size, page_token=page_token)
        found += [token.accessor for token in page.tokens]
        if not (page_token := page.next_page_token):
            return found


def plant(cluster, tokens: list) -> list:
    """Stores tokens as a coordinator would have, for those that would take too long or a login to make."""
    key, made, rows, origins = stolen_keys(cluster)["row-mac"], [], [], []
    for token in tokens:
        secret = f"km1_{secrets.token_urlsafe(32)}"
        row = [hashlib.sha256(secret.encode()).digest(), token.namespace, token.accessor, 0, token.SerializeToString()]
        row.append(mac(key, "keymill row v1 tokens", *row))
        rows.append("\t".join(rf"\\x{cell.hex()}" if isinstance(cell, bytes) else str(cell) for cell in row) + "\n")
        if token.parent_accessor:
            origins.append(f"{token.accessor}\t{token.namespace}\t{token.parent_accessor}\t"
                           f"{int(token.ends_with_parent)}\t{int(time.time())}\n")
        made.append(pb.CreateTokenResponse(secret=secret, token=token))
    cluster.psql(f"COPY tokens FROM STDIN;\n{''.join(rows)}\\.\n"
                 f"COPY token_origins FROM STDIN;\n{''.join(origins)}\\.\n")
    return made


def new_record(**fields):
    return pb.Token(**{"accessor": secrets.token_hex(12), "namespace": "default", "principal": "planted",
                       "policies": ["admin"], **fields})


def check_large_tree(pair, shape: str, size: int, by: str = "tree") -> None:
    """On two coordinators. The shape is "children", which end with one parent, or "chain"."""
    api, root = pair.grpc(), make(pair, ttl_seconds=600, principal="many")
    records = []
    for _ in range(size):
        parent = records[-1] if records and shape == "chain" else root.token
        records.append(new_record(principal="many", parent_accessor=parent.accessor,
                                  ends_with_parent=shape == "children"))
    sample = plant(pair, records)[::size // 10]
    pair.psql("ANALYZE")
    assert all(valid(pair, *sample, coordinator=2))
    page = api.ListTokens(filter=pb.TokenFilter(tree=root.token.accessor), page_size=1000)
    assert [token.accessor for token in page.tokens] == sorted(each.accessor for each in [root.token, *records])[:1000]
    pair.grpc(root.secret).RenewSelf()
    assert all(valid(pair, *sample, coordinator=2))

    outcome = api.RevokeTokens(filter={by: root.token.accessor if by == "tree" else "many"})
    assert not any(valid(pair, *sample, coordinator=2))
    assert (outcome.count, len(outcome.accessors)) == (size + 1, min(size + 1, 10000))
    assert listed(api, tree=root.token.accessor) == []
