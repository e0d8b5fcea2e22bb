"""What a Locate and a Get cost among 100,000 objects, counted in the blocks that PostgreSQL reads for them.

The tests share one cluster, and run in their order. tests/scale/run measures the times.
"""

import signal

import pytest

from harness import resident_bytes
from harness.attributes import attribute, edit, structure
from harness.kmip import new_client
from harness.many_objects import grow, term
from harness.rpc import pb, refused

FEW, MANY, SAMPLES = 1000, 100_000, 20
# The statements that a call on an object runs. Those of housekeeping depend on the clock.
OF_CALLS = r"query ~ 'key_attributes|keys WHERE (id|namespace) =|key_versions WHERE key_id =' AND query !~ 'due_time >'"


def restart_database(cluster, *settings: str) -> None:
    cluster.psql("".join(f"ALTER SYSTEM SET {each};" for each in settings))
    cluster.kill("postgres", signal.SIGINT)
    cluster.up()


def blocks_read(cluster, work) -> int:
    cluster.psql("SELECT pg_stat_statements_reset()")
    work()
    return int(cluster.psql(f"SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements WHERE {OF_CALLS}"))


def costs(site) -> dict[str, int]:
    """Each time on objects that have not been fetched yet, since the first Get also writes.

    Each call is repeated, so that the blocks of the catalog that a new connection reads cannot decide a comparison.
    """
    places = [site.fetched + index * (len(site.objects) // SAMPLES) for index in range(SAMPLES)]
    site.fetched += 1

    def locate():
        for place in places:
            assert site.big.locate(Name=f"key-{place}", ObjectType="SymmetricKey") == [site.objects[place]]

    def locate_as_admin():
        for place in places:
            by_name = structure("Name", NameValue={"text": f"key-{place}"})
            assert site.api.SearchKeys(attributes=[by_name]).keys == [site.objects[place]]

    def get():
        for place in places:
            assert site.big.get(site.objects[place]) == site.material

    def newest():
        for _ in places:
            assert site.big.locate(ObjectType="SymmetricKey", ObjectGroup="fleet", limit=16) == site.objects[:-17:-1]

    def other_tenant():
        for _ in places:
            assert site.small.locate(ObjectGroup="fleet") == [site.objects[0], site.own]
    return {work.__name__: blocks_read(site, work) for work in (locate, locate_as_admin, get, newest, other_tenant)}


@pytest.fixture(scope="module")
def site(make_module_cluster):
    cluster = make_module_cluster("--kmip")
    restart_database(cluster, "shared_preload_libraries = pg_stat_statements", "autovacuum = off", "fsync = off",
                     "full_page_writes = off", "max_wal_size = '4GB'")
    cluster.api = cluster.grpc()
    cluster.psql("CREATE EXTENSION pg_stat_statements")
    with new_client(cluster, scope="small") as owner:
        cluster.own = owner.create(ObjectGroup="fleet")
    with new_client(cluster, scope="big") as cluster.big:
        cluster.objects, cluster.fetched = [cluster.big.create(Name="key-0", ObjectGroup="fleet")], 1
        shared = pb.Rule(operations=["key.list"], keys=cluster.objects)
        with new_client(cluster, scope="small", rules=[shared]) as cluster.small:
            grow(cluster, cluster.objects, FEW)
            cluster.kmsctl("doctor", "--root-key", cluster.dir / "root.key")  # The copies are like real objects.
            cluster.material = cluster.big.get(cluster.objects[FEW - 1])
            cluster.few = costs(cluster)
            grow(cluster, cluster.objects, MANY)
            yield cluster


@pytest.mark.parametrize("analyzed, plans", [(False, "auto"), (False, "force_generic_plan"),
                                             (True, "force_generic_plan"), (True, "auto")])
def test_a_hundred_times_the_objects_cost_at_most_twice_as_much(site, analyzed, plans):
    if analyzed and not site.psql("SELECT 1 FROM pg_stats WHERE tablename = 'keys'"):
        site.psql("ANALYZE")
    site.psql(f"ALTER SYSTEM SET plan_cache_mode = {plans}; SELECT pg_reload_conf()")
    many = costs(site)
    assert {name: blocks for name, blocks in many.items() if not 0 < blocks <= 2 * site.few[name]} == {}, site.few


def test_a_late_page_reads_no_record_of_the_earlier_ones(site):
    """As MySQL's keyring asks."""
    site.psql("SELECT pg_stat_statements_reset()")
    page = site.big.at("1.0").locate(ObjectType="SymmetricKey", ObjectGroup="fleet", limit=16, offset=9984)
    assert page == site.objects[::-1][9984:10000]
    assert site.psql("SELECT sum(rows) FROM pg_stat_statements WHERE query ~ 'WITH ORDINALITY'") == "17"


def test_the_longest_answer_and_the_longest_search_keep_memory_bounded(site):
    answer = site.api.SearchKeys(prefix="kmip.big.", limit=10_000)
    assert answer.more and answer.keys == site.objects[:-10_001:-1]
    assert not site.api.SearchKeys(object_state=pb.OBJECT_STATE_COMPROMISED, timeout=300).keys
    assert resident_bytes(site.pid("coordinator-1"), peak=True) < 64 << 20


def test_a_search_that_would_read_too_much_fails_and_gives_no_part_of_the_answer(site):
    """One key with many entries costs a look-up for each, as many keys that do not match would."""
    api, key = site.api, site.new_key()
    api.UpdateKey(key=key, attribute_edits=[edit("ADD", attribute("x-a", text="b"))])
    site.psql("ALTER TABLE key_attributes DROP CONSTRAINT key_attributes_pkey;"
              "INSERT INTO key_attributes SELECT key_id, term, name_prefix, n, name, object_type"
              f" FROM key_attributes, generate_series(1, 201000) n WHERE name = '{key}'"
              f" AND term = {term('(attributes)')}")
    with refused("FAILED_PRECONDITION", "too many keys"):
        api.SearchKeys(prefix=key, attributes=[structure("x-absent")], timeout=300)
