"""Sends a request to Vault and to Keymill with its fields left out or unset, and finds where Keymill gives less."""

import re
from dataclasses import dataclass, field
from typing import Callable, Iterator

from harness.commands import REPO
from harness.transit import Reply, Transit
from harness.waiting import unique

ABSENT = object()
# What clients send for "unset", by the field's type in Vault's OpenAPI. Typed clients send null or the first value;
# the vault command and cosign send every value as text; PHP and Lua cannot tell an empty list from an empty object.
ZEROS = {"string": [""], "integer": [0, "", "0", False], "boolean": [False, "", 0], "array": [[], "", {}],
         "object": [{}, []], "duration": [0, "", "0s"]}
ALWAYS_VARIES = {"request_id", "error", "mount_type"}
VERBS = {"GET": "READ", "HEAD": "READ", "POST": "WRITE", "LIST": "LIST", "DELETE": "DELETE"}
WILDCARDS = {"@": "[^/]+", "*": "[^/]+", "+": ".*[^/]"}
TABLE_PREFIXES = {"km_system_routes": "/sys/", "km_auth_routes": "/auth/", "km_login_routes": "/auth/"}


@dataclass
class Row:
    """A request that Vault takes. "{new}" in the path is a fresh name each time."""

    method: str
    path: str
    fields: dict = field(default_factory=dict)
    # Runs on each server before each request, with the fresh name. It may return more fields, and under the name
    # "caller" the client that sends them.
    prepare: Callable[[Transit, str], dict | None] = lambda server, name: None
    item: dict | None = None  # Makes it a batch, of this item and then the one that is varied.
    varies: tuple[str, ...] = ()  # The reply's fields whose values may differ between the servers.
    status: int | None = None  # Vault's, if the request is one that it refuses.

    @property
    def route(self) -> str:
        path = self.path.split("?")[0].format(new="new")
        return path if path.startswith("/") else f"/transit/{path}"

    @property
    def verb(self) -> str:
        return "LIST" if "list=true" in self.path else VERBS[self.method]


def served_routes() -> list[tuple[str, str]]:
    """The verb and the path's regular expression of each row of a km_route table that has a handler."""
    found = []
    for source in sorted((REPO / "coordinator/fronts/transit").glob("*.c")):
        for table, rows in re.findall(r"km_route (\w+)\[\] = \{(.*?)\n\};", source.read_text(), re.S):
            served = re.findall(r'\.verbs = ([^,]+),\s+\.pattern = "([^"]+)",[^{}]*\.start = ', rows)
            assert len(served) == rows.count(".start"), f"a row of {table} was not understood"
            for verbs, pattern in served:
                path = "".join(WILDCARDS.get(letter, letter) for letter in pattern)
                found += [(verb, TABLE_PREFIXES.get(table, "/transit/") + path)
                          for verb in re.findall(r"KM_VERB_(\w+)", verbs)]
    return found


def field_types(openapi: dict, row: Row) -> dict[str, str]:
    """The fields that Vault takes in the body of that request."""
    types = {}
    for path, methods in openapi["paths"].items():
        body = methods.get("post", {}).get("requestBody")
        if row.method == "POST" and body and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), row.route.rstrip("/")):
            schema = body["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
            for name, about in openapi["components"]["schemas"][schema]["properties"].items():
                types[name] = "duration" if about.get("format") == "duration" else about["type"]
    return types


def label_of(name: str, value: object) -> str:
    return f"no {name}" if value is ABSENT else f"{name}={value!r}"


def changes(given: dict, types: dict[str, str]) -> Iterator[tuple[str, dict]]:
    """Each way to unset one field, with its label."""
    for name, kind in types.items():
        for value in [ABSENT] * (name in given) + [None, *ZEROS[kind]]:
            yield label_of(name, value), {name: value}


def changed(fields: dict, change: dict) -> dict:
    return {name: value for name, value in {**fields, **change}.items() if value is not ABSENT}


def variants(row: Row, given: dict, types: dict[str, str]) -> Iterator[tuple[str, Callable[[dict], object]]]:
    """Labels, each with a function from the full request's fields to the body."""
    for label, body in (("no body", None), ("body null", b"null"), ("body {}", {})):
        yield label, lambda fields, body=body: body
    for label, change in changes(given, types):
        yield label, lambda fields, change=change: changed(fields, change)
    if row.item:
        item_types = {name: kind for name, kind in types.items() if name != "batch_input"} | {"reference": "string"}
        items = [(label, changed(row.item, change)) for label, change in changes(row.item, item_types)]
        for label, item in [*items, ("{}", {}), ("null", None)]:
            yield f"item {label}", lambda fields, item=item: {**fields, "batch_input": [row.item, item]}


def shortfalls(theirs: object, ours: object, varies: set[str], place: str = "") -> Iterator[str]:
    """Keymill may have more fields, and may succeed with an item that Vault fails."""
    name = place.rsplit(".", 1)[-1]
    if ours is ABSENT:
        yield f"lacks {place}"
    elif isinstance(theirs, dict) and isinstance(ours, dict):
        if "error" in ours and "error" not in theirs:
            yield f"refuses {place}: {ours['error']}"
        elif "error" in ours or "error" not in theirs:
            for member, value in theirs.items():
                yield from shortfalls(value, ours.get(member, ABSENT), varies, f"{place}.{member}".lstrip("."))
    elif theirs is None or name == "warnings" or (name in varies and type(theirs) is type(ours)):
        return
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for their_item, our_item in zip(theirs, ours):
            yield from shortfalls(their_item, our_item, varies, f"{place}[]")
    elif type(theirs) is int and type(ours) is int and min(theirs, ours) > 10 ** 9:  # A time.
        return
    elif name in ("ttl", "lease_duration") and theirs and ours and abs(theirs - ours) < 120:  # They count down.
        return
    elif (type(theirs), theirs) != (type(ours), ours):
        yield f"has {place} {ours!r}, not {theirs!r}"


def differences(theirs: Reply, ours: Reply, varies: set[str]) -> Iterator[str]:
    results = (theirs.json or {}).get("data") or {}
    partly_done = any("error" not in item for item in results.get("batch_results", []))
    if ours.status >= 500:
        yield f"fails: {ours}"
    elif theirs.status >= 300 and not partly_done:
        return
    elif ours.status >= 300 and "errors" in ours.json:
        yield f"refuses: {' '.join(ours.json['errors'])}"
    elif ours.status != theirs.status and not partly_done:
        yield f"has the status {ours.status}, not {theirs.status}"
    else:
        yield from shortfalls(theirs.json, ours.json, varies | ALWAYS_VARIES)


def compare(row: Row, vault: Transit, keymill: Transit, openapi: dict) -> list[str]:
    """Lines of the form "METHOD PATH[ batch], VARIANT: what Keymill does"."""
    def prepared(server: Transit, name: str) -> tuple[Transit, dict]:
        fields = {**row.fields, **(row.prepare(server, name) or {})}
        if row.item:
            fields["batch_input"] = [row.item, row.item]
        return fields.pop("caller", server), fields

    def send(server: Transit, name: str, make_body: Callable[[dict], object]) -> Reply:
        caller, fields = prepared(server, name)
        return caller.call(row.method, row.path.format(new=name), make_body(fields))

    def attempt(label: str, make_body: Callable[[dict], object]) -> Reply:
        name = unique()
        theirs, ours = send(vault, name, make_body), send(keymill, name, make_body)
        found.extend(f"{row.method} {row.path}{' batch' if row.item else ''}, {label}: {difference}"
                     for difference in differences(theirs, ours, set(row.varies)))
        return theirs

    found, given, types = [], prepared(vault, unique())[1], field_types(openapi, row)
    assert set(given) <= set(types), f"Vault has no such fields: {row}"
    full = attempt("in full", lambda fields: fields if row.method == "POST" else None)
    assert full.status in ((row.status,) if row.status else (200, 204)) and "'error'" not in str(full.json), (row, full)
    if row.method != "POST":
        return found

    taken = {label for label, make_body in variants(row, given, types) if attempt(label, make_body).status < 300}
    # A typed client unsets many fields at once. Each set here holds those that Vault lets it unset in that way.
    for label, values in (("absent", dict.fromkeys(given, ABSENT)), ("null", dict.fromkeys(types)),
                          ("zero", {name: ZEROS[kind][0] for name, kind in types.items()})):
        change = {name: value for name, value in values.items()
                  if label_of(name, value) in taken and not (row.item and name == "batch_input")}
        attempt(f"all {label}", lambda fields: changed(fields, change))
    return found
