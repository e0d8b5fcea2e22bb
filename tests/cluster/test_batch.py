"""kmsctl's bulk jobs slow down under a rate limit, and a batch of rewraps goes to one version that is not outdated."""

import base64
import json
import signal

import pytest

from harness import BIN, wait_until


@pytest.fixture(scope="module")
def site(make_module_cluster):
    return make_module_cluster()


def plaintexts(count: int) -> str:
    return "".join(base64.b64encode(b"item %d" % i).decode() + "\n" for i in range(count))


def limited(site, calls_per_second: int) -> dict[str, str]:
    token = site.kmsctl("token", "create", "--policy", "admin", "--rate-limit", calls_per_second)
    return {"KEYMILL_TOKEN": token.decode().strip()}


def refusals(site, method: str) -> float:
    return site.metrics().get(f'keymill_calls_total{{method="{method}",code="RESOURCE_EXHAUSTED"}}', 0)


def test_a_batch_under_a_rate_limit_finishes_in_order_with_few_refusals(site):
    key, lines, before = site.new_key(), plaintexts(1200), refusals(site, "Encrypt")
    ciphertexts = site.kmsctl("encrypt", key, "--batch", stdin=lines, **limited(site, 400))
    assert 0 < refusals(site, "Encrypt") - before < 600
    assert site.kmsctl("decrypt", key, "--batch", stdin=ciphertexts).decode() == lines


def test_a_batch_that_makes_no_progress_gives_up_and_still_answers_every_line(site):
    before = refusals(site, "Hmac")
    done = site.run(BIN / "kmsctl", "hmac", site.new_key(), "--batch", "--json", "--timeout", "500ms",
                    stdin=plaintexts(2000), status=1, **limited(site, 1))
    assert b"gave up after 0.5 s" in done.stderr and b"rate limit of 1 " in done.stderr
    results = json.loads(done.stdout)["results"]
    assert len(results) == 2000 and results[-1]["status"] == "RESOURCE_EXHAUSTED"
    assert refusals(site, "Hmac") - before < 1100


def test_listings_and_the_audit_check_wait_for_the_rate_limit(site):
    key, token = site.new_key(), limited(site, 1)
    for _ in range(2):
        assert key in site.kmsctl("key", "list", **token).decode()
        assert site.kmsctl_json("audit", "verify", **token)["records"] > 0


def three_versions(site) -> tuple[str, bytes]:
    """A key at version 3, with three ciphertexts of version 1 and two of version 2."""
    key, ciphertexts = site.new_key(), b""
    for count in 3, 2:
        ciphertexts += site.kmsctl("encrypt", key, "--batch", stdin=plaintexts(count))
        site.kmsctl("key", "rotate", key)
    return key, ciphertexts


@pytest.mark.parametrize("grants", [["rewrap"], ["rewrap", "key.describe"]])
def test_a_rewrap_reports_the_versions_that_it_read_and_wrote(site, grants):
    key, ciphertexts = three_versions(site)
    done = site.run(BIN / "kmsctl", "rewrap", key, "--batch", stdin=b"vault:v2:AAAA\n" + ciphertexts, status=1,
                    KEYMILL_TOKEN=site.new_token(grants))
    assert [line[:9] for line in done.stdout.splitlines()] == [b"error: IN"] + [b"vault:v3:"] * 5
    assert done.stderr.decode().splitlines() == [
        "Read: 3 at version 1, 3 at version 2.", "Wrote: 5 at version 3.", "Not rewrapped: 1 at version 2.",
        "kmsctl: 1 of 6 items failed"]


def test_the_report_lists_only_the_oldest_versions(site):
    lines = "".join(f"vault:v{version}:AAAA\n" for version in [*range(30, 0, -1), 25, 1])
    said = site.kmsctl_fails("rewrap", site.new_key(), "--batch", stdin=lines).splitlines()
    assert said[0].startswith("Read: 2 at version 1, 1 at version 2,")
    assert said[0].endswith(" 1 at version 20, 11 at later versions.") and said[1] == "Wrote: nothing."


@pytest.mark.parametrize("grants", [["rewrap"], ["rewrap", "key.describe"]])
def test_a_coordinator_that_missed_a_rotation_does_not_give_the_old_version(site, grants):
    key, ciphertexts = three_versions(site)
    token = site.new_token(grants)
    assert site.kmsctl("encrypt", key).startswith(b"vault:v3:")
    # The change feed loses the rotation, so the coordinator's cache stays behind.
    site.psql(f"""
        CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER lose_change BEFORE INSERT ON changes FOR EACH ROW WHEN (NEW.name = '{key}')
        EXECUTE FUNCTION skip_row()""")
    site.kmsctl("key", "rotate", key)
    site.psql("DROP FUNCTION skip_row CASCADE")
    assert site.kmsctl("encrypt", key).startswith(b"vault:v3:")
    rewrapped = site.kmsctl("rewrap", key, "--batch", stdin=ciphertexts, KEYMILL_TOKEN=token)
    assert rewrapped.count(b"vault:v4:") == 5


def test_without_the_database_a_rewrap_needs_its_version_named(site):
    key, ciphertexts = three_versions(site)
    site.kmsctl("rewrap", key, "--batch", stdin=ciphertexts)
    site.kill("postgres", signal.SIGINT)
    try:
        wait_until(lambda: site.metrics()["keymill_database_up"] == 0, "the coordinator to miss the database")
        done = site.run(BIN / "kmsctl", "rewrap", key, "--batch", stdin=ciphertexts, status=1)
        assert b"cannot confirm that version 3 is the newest" in done.stderr and b"vault:" not in done.stdout
        assert site.kmsctl("rewrap", key, "--batch", "--key-version", 3, stdin=ciphertexts).count(b"vault:v3:") == 5
    finally:
        site.up()
