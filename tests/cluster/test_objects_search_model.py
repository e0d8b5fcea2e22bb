"""SearchKeys against a search that looks at every key, under policies and filters that are drawn from a seed."""

import fnmatch
import os
import random

from harness import unique
from harness.attributes import attribute, edit, structure
from harness.rpc import pb

SEED = int(os.environ.get("KEYMILL_TEST_SEED", "1"))
POLICIES, SEARCHES = 30, 10
SCOPES = ["a", "ab", "a-b", "b"]
# Names at the edges of the index's division by scope.
NATIVE_KEYS = ["kmip", "kmip.a", "kmip.ab", "kmip.a.b", "kmip.a.b.c", "kmip..a", "kmipx.a.b", "km", "a", "b.kmip.a.0"]
AES = [attribute("ObjectType", enumeration=2), attribute("CryptographicAlgorithm", enumeration=3),
       attribute("CryptographicLength", integer=256)]
CHOICES = [attribute("ObjectGroup", text="red"), attribute("ObjectGroup", text="blue"), attribute("x-size", integer=1),
           attribute("x-size", text="1"), attribute("x-when", time=7),
           *(structure("x-pair", NameValue={"text": one}, LinkType={"integer": two}) for one in "ab" for two in (1, 2))]
FILTERS = [*CHOICES, *AES, attribute("ObjectType", enumeration=7), structure("ObjectType"), structure("x-size"),
           structure("x-pair", NameValue={"text": "a"}), structure("x-pair", LinkType={"integer": 2})]


def make_keys(api, draw: random.Random) -> list:
    """The live ones, newest first."""
    objects = ["plain", "kmip-object", *(f"kmip.{scope}.{draw.randbytes(16).hex()}" for scope in SCOPES * 8)]
    draw.shuffle(objects)
    calls = [pb.Call(create_key={"key": name}) for name in NATIVE_KEYS]
    for name in objects:
        given = [*AES, *draw.sample(CHOICES, 6)]  # So at least one is an "x-pair".
        if name[-1] in "01234":
            given.append(attribute("ActivationDate", time=1000))
        calls.append(pb.Call(create_object=pb.CreateObjectRequest(key=name, attributes=given)))
    assert {result.message for result in api.Batch(calls=calls).results} == {""}

    for name in NATIVE_KEYS:
        api.UpdateKey(key=name, attribute_edits=[edit("ADD", each) for each in draw.sample(CHOICES, 4)])
    for name in objects:
        if name[-1] in "56":
            api.DestroyObject(key=name)
        elif name[-1] in "07":
            api.UpdateKey(key=name, enabled=False)
        elif name[-1] in "18":
            api.UpdateObject(key=name, edits=[edit("DELETE_ALL", structure("x-pair")), edit("ADD", CHOICES[-1])])
    return sorted(api.ListKeys().keys, key=lambda key: (key.creation_order, key.id), reverse=True)


def draw_pattern(draw: random.Random, names: list[str]) -> str:
    name = draw.choice(names)
    start, end = name[:draw.randrange(10)], name[-draw.randrange(1, 3):]
    return draw.choice([name, name, f"{name}*", f"{start}*", f"{start}*", f"{start}**", f"*{end}", f"{start}*{end}",
                        f"{start}*.*", f"*{name[3:8]}*", start or "kmip."])


def has(key, wanted) -> bool:
    return any((each.vendor, each.name) == (wanted.vendor, wanted.name)
               and (not wanted.HasField("value") or wanted.value == each.value)
               and all(field in each.fields for field in wanted.fields) for each in key.attributes)


def matches(key, request) -> bool:
    return (key.name.startswith(request.prefix) and all(has(key, each) for each in request.attributes)
            and bool(key.object_state or not request.objects_only) and request.object_state in (0, key.object_state))


def test_a_search_gives_what_a_look_at_every_key_gives(cluster, api):
    print(f"KEYMILL_TEST_SEED={SEED}")
    draw, namespace = random.Random(SEED), api.CreateNamespace(name=unique()).namespace.name
    admin = cluster.grpc(namespace=namespace)
    keys = make_keys(admin, draw)
    names, answers = sorted(key.name for key in keys), 0

    for _ in range(POLICIES):
        allowed = [draw_pattern(draw, names) for _ in range(draw.randint(1, 5))]
        # A denial of every name would refuse the call itself.
        denied = [each for each in (draw_pattern(draw, names) for _ in range(draw.randint(0, 2))) if each.strip("*")]
        policy = pb.Policy(name=unique(), rules=[pb.Rule(operations=["key.list"], keys=allowed)],
                           deny=[pb.Rule(operations=["key.list"], keys=[each]) for each in denied])
        admin.PutPolicy(policy=policy)
        caller = cluster.grpc(admin.CreateToken(policies=[policy.name]).secret, namespace)
        visible = [key for key in keys if any(fnmatch.fnmatchcase(key.name, each) for each in allowed)
                   and not any(fnmatch.fnmatchcase(key.name, each) for each in denied)]

        for _ in range(SEARCHES):
            fields = {"prefix": draw.choice(names)[:draw.choice([0, 0, 0, 2, 5, 6, 7, 8, 99])],
                      "attributes": draw.sample(FILTERS, draw.choice([0, 1, 1, 2])),
                      "objects_only": draw.random() < 0.3, "object_state": draw.choice([0, 0, 0, 0, 1, 2]),
                      "offset": draw.choice([0, 0, 1, 3]), "limit": draw.choice([1, 3, 100])}
            request = pb.SearchKeysRequest(**fields)
            rest = [key.name for key in visible if matches(key, request)][request.offset:]
            page = caller.SearchKeys(**fields)
            assert (page.keys, page.more) == (rest[:request.limit], len(rest) > request.limit), (policy, request)
            answers += bool(rest)
    assert answers > POLICIES
