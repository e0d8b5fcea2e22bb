"""KMIP's items and their binary encoding, written apart from the server's so that each checks the other.

    T.UniqueIdentifier("id")                        a value; its type follows from the tag and the Python type
    T.ObjectType("SymmetricKey")                    an enumeration, by its name in values.def or by number
    T.CryptographicUsageMask("Encrypt Decrypt")     a mask, which reads back as a number: compare it with mask(...)
    T.Link(LinkType="PublicKeyLink", ...)           a structure, of items first and then of keywords, in order
    T.AttributeValue(Long(5))                       a type that Python does not have

As a keyword's value a dict is a structure, a list repeats the field, and None leaves it out.
"""

import dataclasses
import re
import struct
from typing import Any, Iterator

from harness.commands import REPO

TYPES = dict(enumerate(["Structure", "Integer", "LongInteger", "BigInteger", "Enumeration", "Boolean", "TextString",
                        "ByteString", "DateTime", "Interval", "DateTimeExtended"], start=1))
TYPE_NUMBERS = {name: number for number, name in TYPES.items()}
FORMATS = {"Integer": ">i", "LongInteger": ">q", "Enumeration": ">I", "Boolean": ">Q", "DateTime": ">q",
           "Interval": ">I", "DateTimeExtended": ">q"}
MASKS = {"CryptographicUsageMask", "StorageStatusMask", "ProtectionStorageMask"}


def _read_tables() -> tuple[dict[str, int], dict[str, dict[str, int]]]:
    folder = REPO / "common" / "kmip"
    rows = re.findall(r'^KM_KMIP_TAG\((\w+), (\w+), "(.+)"\)', (folder / "tags.def").read_text(), re.M)
    tags = {name: int(number, 16) for _, number, name in rows}
    names = {constant: name for constant, _, name in rows}
    values: dict[str, dict[str, int]] = {"OpaqueDataType": {}, "AttributeReference": tags}
    for tag, number, name in re.findall(r'^KM_KMIP_VALUE\((\w+), \w+, (\w+), "(.+)"\)',
                                        (folder / "values.def").read_text(), re.M):
        values.setdefault(names[tag], {})[name] = int(number, 16)
    values["MaskGeneratorHashingAlgorithm"] = values["HashingAlgorithm"]
    return tags, values


TAGS, VALUES = _read_tables()
TAG_NAMES = {number: name for name, number in TAGS.items()}
# These hold an enumeration only by way of exception, which a test asks for with Enumeration(...).
NOT_USUALLY_ENUMERATIONS = {"Data", "UniqueIdentifier"}
USUAL_TYPES = {
    **{tag: "Enumeration" for tag in VALUES.keys() - MASKS - NOT_USUALLY_ENUMERATIONS},
    **{tag: "DateTime" for tag in TAGS if tag.endswith("Date") or tag == "TimeStamp"},
    **dict.fromkeys(MASKS, "Integer"),
    **dict.fromkeys(["LeaseTime", "Offset", "ProtectionPeriod"], "Interval"),
    **dict.fromkeys(["UsageLimitsCount", "UsageLimitsTotal"], "LongInteger"),
    **dict.fromkeys(["Modulus", "PublicExponent", "PrivateExponent", "P", "Q", "D", "PrimeExponentP", "PrimeExponentQ",
                     "CRTCoefficient"], "BigInteger"),
}
PYTHON_TYPES = {bool: "Boolean", int: "Integer", str: "TextString", bytes: "ByteString"}


@dataclasses.dataclass
class Item:
    """A structure's value is a list of items. An enumeration's is its name, or its number if it has none."""
    tag: str
    type: str
    value: Any

    def items(self, tag: str) -> list["Item"]:
        return [child for child in self if child.tag == tag]

    def all(self, tag: str) -> list:
        """The values of the fields with this tag. A structure stays an item."""
        return [child if child.type == "Structure" else child.value for child in self.items(tag)]

    def get(self, tag: str, default: Any = None) -> Any:
        return self[tag] if tag in self else default

    def tags(self) -> list[str]:
        return [child.tag for child in self]

    def plain(self) -> Any:
        """Dicts and values, for comparing. A field that repeats becomes a list."""
        if self.type != "Structure":
            return self.value
        fields = {tag: [child.plain() for child in self.items(tag)] for tag in self.tags()}
        return {tag: values if len(values) > 1 else values[0] for tag, values in fields.items()}

    def walk(self) -> Iterator["Item"]:
        yield self
        for child in self.value if self.type == "Structure" else ():
            yield from child.walk()

    def __getitem__(self, tag: str) -> Any:
        values = self.all(tag)
        assert len(values) == 1, f"{len(values)} of {tag} in {self}"
        return values[0]

    def __contains__(self, tag: str) -> bool:
        return tag in self.tags()

    def __iter__(self) -> Iterator["Item"]:
        assert self.type == "Structure", f"{self} has no fields"
        return iter(self.value)

    def __repr__(self) -> str:
        return f"{self.tag}({', '.join(map(repr, self.value)) if self.type == 'Structure' else repr(self.value)})"


def _typed(type_name: str):
    return lambda value: Item("", type_name, value)


Integer, Long, Big, Enumeration, Text, Time, Interval, Microseconds = map(_typed, [
    "Integer", "LongInteger", "BigInteger", "Enumeration", "TextString", "DateTime", "Interval", "DateTimeExtended"])


def mask(names: str, tag: str = "CryptographicUsageMask") -> int:
    return sum(VALUES[tag][name] for name in names.split())


def fields(*parts: Item | list[Item] | None, **named: Any) -> list[Item]:
    listed = [child for part in parts for child in (part if isinstance(part, list) else [part]) if child is not None]
    return listed + [item(tag, value) for tag, values in named.items()
                     for value in (values if isinstance(values, list) else [values]) if value is not None]


def item(tag: str, value: Any) -> Item:
    """The tag may be in hex: "0x540001". An item as the value gives its type and value, under this tag."""
    if isinstance(value, Item):
        return retag(value, tag)
    if isinstance(value, dict):
        return Item(tag, "Structure", fields(**value))
    if tag in MASKS and isinstance(value, str):
        value = mask(value, tag)
    return Item(tag, USUAL_TYPES.get(tag) or PYTHON_TYPES[type(value)], value)


def retag(source: Item, tag: str) -> Item:
    """An enumeration's name depends on the tag, so it is looked up again."""
    value = source.value
    if source.type == "Enumeration":
        number = VALUES.get(source.tag, {}).get(value, value)
        value = next((name for name, known in VALUES.get(tag, {}).items() if known == number), number)
    return Item(tag, source.type, value)


class _Builder:
    def __getattr__(self, tag: str):
        if tag not in TAGS:
            raise AttributeError(f"KMIP has no tag {tag}")

        def build(*parts: Any, **named: Any) -> Item:
            is_value = len(parts) == 1 and not named and parts[0] is not None and not isinstance(parts[0], list)
            if is_value and not (isinstance(parts[0], Item) and parts[0].tag):
                return item(tag, parts[0])
            return Item(tag, "Structure", fields(*parts, **named))
        return build


T = _Builder()


def encode(source: Item) -> bytes:
    value = source.value
    if source.type == "Structure":
        body = b"".join(map(encode, value))
    elif source.type == "BigInteger":
        body = value.to_bytes((value.bit_length() // 64 + 1) * 8, "big", signed=True)
    elif source.type in FORMATS:
        body = struct.pack(FORMATS[source.type], VALUES[source.tag][value] if isinstance(value, str) else value)
    else:
        body = value.encode() if isinstance(value, str) else value
    tag = int(source.tag, 16) if source.tag.startswith("0x") else TAGS[source.tag]
    return struct.pack(">II", tag << 8 | TYPE_NUMBERS[source.type], len(body)) + body + bytes(-len(body) % 8)


def _decode_value(kind: str, body: bytes) -> Any:
    if kind == "Structure":
        return list(_decode_all(body))
    if kind == "BigInteger":
        assert body and len(body) % 8 == 0, f"a big integer of {len(body)} bytes"
        return int.from_bytes(body, "big", signed=True)
    if kind not in FORMATS:
        return body.decode() if kind == "TextString" else body
    number, = struct.unpack(FORMATS[kind], body)
    return {0: False, 1: True}[number] if kind == "Boolean" else number


def _decode_all(data: bytes) -> Iterator[Item]:
    at = 0
    while at < len(data):
        head, length = struct.unpack_from(">II", data, at)
        tag, kind = TAG_NAMES.get(head >> 8, f"0x{head >> 8:06X}"), TYPES[head & 0xFF]
        start, at = at + 8, at + 8 + length + -length % 8
        assert at <= len(data), f"{tag} is cut short"
        assert not any(data[start + length:at]), f"{tag} is not padded with zeros"
        is_reference = tag == "AttributeReference" and kind == "Structure"
        assert is_reference or kind == USUAL_TYPES.get(tag, kind), f"{tag} has the type {kind}"
        yield retag(Item("", kind, _decode_value(kind, data[start:start + length])), tag)


def decode(data: bytes) -> Item:
    """Exactly one item, with nothing wrong in its lengths, padding or types."""
    only, = _decode_all(data)
    return only
