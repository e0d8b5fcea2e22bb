"""Canonical JSON against python3-protobuf's json_format, and the input that it must take or refuse."""

import base64
import json
import os
import random

import pytest
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field

from harness import TEST_BIN, run
from harness.rpc import pb

SEED = int(os.environ.get("KEYMILL_TEST_SEED", "1"))
RANGES = {Field.TYPE_INT32: (-2**31, 2**31 - 1), Field.TYPE_INT64: (-2**63, 2**63 - 1),
          Field.TYPE_UINT32: (0, 2**32 - 1), Field.TYPE_UINT64: (0, 2**64 - 1)}


def convert(verb: str, cases: list[tuple[type, str]]) -> list[str]:
    lines = "".join(f"{verb} {kind.DESCRIPTOR.full_name} {text}\n" for kind, text in cases)
    answers = run(TEST_BIN / "programs_canonical_json", stdin=lines).stdout.decode().split("\n")[:-1]
    assert len(answers) == len(cases)
    return answers


def read(kind: type, text: str):
    """The message, or the words of the refusal."""
    [answer] = convert("read", [(kind, text)])
    return answer if answer.startswith("!") else kind.FromString(bytes.fromhex(answer))


def types_within(descriptor) -> set[str]:
    inner = [field.message_type for field in descriptor.fields if field.message_type]
    return {descriptor.name}.union(*(types_within(each) for each in inner if not each.GetOptions().map_entry))


def random_value(draw: random.Random, field):
    if field.type in RANGES:
        low, high = RANGES[field.type]
        return draw.choice([0, 1, low, high, draw.randint(low, high)])
    if field.type == Field.TYPE_ENUM:
        return draw.choice(field.enum_type.values).number
    if field.type == Field.TYPE_STRING:
        return "".join(draw.choices('aZ_ "\\/\n\t\x01\x7f<é\u2028\u202e😀', k=draw.randrange(6)))
    return {Field.TYPE_BOOL: draw.random() < 0.5, Field.TYPE_BYTES: draw.randbytes(draw.randrange(70))}[field.type]


def fill(draw: random.Random, message) -> None:
    message.SetInParent()
    fields = message.DESCRIPTOR.fields
    for field in draw.sample(list(fields), draw.randint(0, len(fields))):
        member = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, value = field.message_type.fields
            member.update({random_value(draw, key): random_value(draw, value) for _ in range(draw.randrange(4))})
        elif field.label == Field.LABEL_REPEATED:
            for _ in range(draw.randrange(3)):
                fill(draw, member.add()) if field.message_type else member.append(random_value(draw, field))
        elif field.containing_oneof and message.WhichOneof(field.containing_oneof.name):
            continue
        elif field.message_type:
            fill(draw, member)
        else:
            setattr(message, field.name, random_value(draw, field))


@pytest.fixture(scope="module")
def messages():
    print(f"KEYMILL_TEST_SEED={SEED}")
    draw = random.Random(SEED)
    roots = pb.BatchRequest, pb.BatchResponse, pb.StreamRequest, pb.StreamResponse, pb.RequestFrame, pb.ReplyFrame
    names = set().union(*(types_within(root.DESCRIPTOR) for root in roots))
    assert len(names) > 180
    made = [getattr(pb, name)() for name in sorted(names) for _ in range(8)]
    for message in made:
        fill(draw, message)
    return made


def test_it_writes_what_protobuf_writes(messages):
    written = convert("write", [(type(each), each.SerializeToString().hex()) for each in messages])
    for message, text in zip(messages, written):
        wanted = json_format.MessageToDict(message)
        # As text, because Python's True equals 1.
        assert json.dumps(json.loads(text), sort_keys=True) == json.dumps(wanted, sort_keys=True), SEED


@pytest.mark.parametrize("style", [{}, {"preserving_proto_field_name": True, "use_integers_for_enums": True,
                                        "including_default_value_fields": True}])
def test_it_reads_what_protobuf_writes(messages, style):
    texts = [json.dumps(json_format.MessageToDict(each, **style), ensure_ascii=not style) for each in messages]
    for message, answer in zip(messages, convert("read", list(zip(map(type, messages), texts)))):
        assert not answer.startswith("!"), (SEED, answer)
        assert type(message).FromString(bytes.fromhex(answer)) == message, SEED


@pytest.mark.parametrize("text, number", [
    ("1e3", 1000), ("1.0", 1), ('"12"', 12), ('"1.5E+1"', 15), ("1200e-2", 12), ("0.00012e5", 12), ("-0", 0),
    ("0e99999999999999999999", 0), ("9007199254740993.0", 2**53 + 1), ("1.8446744073709551615e19", 2**64 - 1),
    ("null", 0),
])
def test_a_whole_number_is_read_exactly_in_any_notation(text, number):
    assert read(pb.Call, f'{{"id": {text}}}').id == number


@pytest.mark.parametrize("text", ["1.5", "1e-1", "-1", "18446744073709551616", "2e19", "1e99999999999999999999", '""',
                                  '" 1"', '"1 "', '"+1"', '"1."', '".5e1"', '"1e"', '"1e+-1"', '"0x1"', "true", "[1]"])
def test_any_other_number_is_refused(text):
    assert "'id' must be a whole number" in read(pb.Call, f'{{"id": {text}}}')


@pytest.mark.parametrize("size", [0, 1, 2, 3, 100])
def test_bytes_may_be_in_either_alphabet_with_or_without_padding(size):
    data = b"\xfb\xff\xfe" * 40
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        padded = encode(data[:size]).decode()
        for text in (padded, padded.rstrip("=")):
            assert read(pb.HashRequest, json.dumps({"input": text})).input == data[:size]


@pytest.mark.parametrize("kind, text, words", [
    ("SignRequest", '{"keyVersion": 1, "key_version": 1}', "'key_version' is given twice"),
    ("SignRequest", '{"key": null, "key": "a"}', "'key' is given twice"),
    ("SignRequest", '{"KeyVersion": 1}', "no field 'KeyVersion'"),
    ("SignRequest", '{"": 1}', "no field ''"),
    ("SignRequest", '{"keyVersion": 4294967296}', "within its range"),
    ("SignRequest", '{"hash": "sha256"}', "such as HASH_ALGORITHM_"),
    ("SignRequest", '{"hash": 99}', "HashAlgorithm"),
    ("SignRequest", '{"prehashed": "true"}', "true or false"),
    ("SignRequest", '{"input": "YQ="}', "not base64"),
    ("SignRequest", '{"input": "Y"}', "not base64"),
    ("SignRequest", '{"input": "+-AA"}', "not base64"),
    ("SignRequest", '{"input": 1234}', "string of base64"),
    ("SignRequest", r'{"key": "\ud83d"}', "surrogate"),
    ("SignRequest", r'{"key": "\ude00"}', "UTF-8"),
    ("SignRequest", "null", "JSON object"),
    ("Call", '{"encrypt": {}, "decrypt": {}}', "only one of the fields 'encrypt' and 'decrypt'"),
    ("CreateKeyRequest", r'{"labels": {"a": "1", "b": "2", "\u0061": "3"}}', "has the key 'a' twice"),
    ("CreateKeyRequest", '{"labels": {"a": null}}', "must be a string"),
    ("BatchRequest", '{"calls": [null]}', "JSON object"),
])
def test_a_refusal_names_its_cause(kind, text, words):
    assert words in read(getattr(pb, kind), text)


def test_null_does_not_count_as_a_member_of_a_oneof():
    assert read(pb.Call, '{"encrypt": null, "decrypt": {}, "sign": null}').WhichOneof("request") == "decrypt"


def test_the_largest_map_is_not_compared_key_by_key():
    """That would take twenty billion comparisons."""
    text = json.dumps({"labels": {f"label-{i:06}": "" for i in range(199990)}})
    done = run(TEST_BIN / "programs_canonical_json", stdin=f"read keymill.v1.CreateKeyRequest {text}\n", timeout=15)
    assert len(pb.CreateKeyRequest.FromString(bytes.fromhex(done.stdout.decode())).labels) == 199990
