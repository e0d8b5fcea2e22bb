"""kmsctl encrypt, decrypt and rewrap on fields of JSON Lines and columns of CSV."""

import base64
import csv
import io
import json
import re
import select
import subprocess

import pytest

from harness import BIN, resident_bytes
from harness.docs import run_example
from harness.processes import memory_bound
from harness.sanitizers import with_sanitizer_options

CIPHERTEXT = re.compile(r"vault:v\d+:[A-Za-z0-9+/=]+")
FIELD, COLUMN = ("--field", "card"), ("--column", "card")


@pytest.fixture(scope="module")
def key(cluster):
    return cluster.new_key()


def masked(text: str) -> str:
    return CIPHERTEXT.sub("X", text)


def test_only_the_chosen_fields_change(cluster, key):
    lines = ('{"n":1.50e+3, "card" : "4111 \\"é\\"\\n","user":{"pin":"7","card":"\\u00e9"},'
             '"big":12345678901234567890}\r\n\n{"user":{"pin":null},"card":""}\n{"user.pin":"8","card":null}')
    options = [*FIELD, "--field", "user.pin"]
    done = cluster.run(BIN / "kmsctl", "encrypt", key, *options, stdin=lines)
    assert masked(done.stdout.decode()) == (
        '{"n":1.50e+3, "card" : "X","user":{"pin":"X","card":"\\u00e9"},"big":12345678901234567890}\r\n'
        '\n{"user":{"pin":null},"card":"X"}\n{"user.pin":"X","card":null}')
    assert done.stderr == b"card: 2 encrypted, 1 null.\nuser.pin: 2 encrypted, 1 null.\n"
    assert cluster.kmsctl("decrypt", key, stdin=CIPHERTEXT.findall(done.stdout.decode())[0]).decode() == '4111 "é"\n'
    assert cluster.kmsctl("decrypt", key, *options, stdin=done.stdout).decode() == lines


def test_any_json_value_keeps_its_type_and_spelling(cluster, key):
    lines = "".join('{"card":%s}\n' % value for value in ['1.10', 'true', '[1, {"a":null}]', '"\\u00e9"', '{}'])
    encrypted = cluster.kmsctl("encrypt", key, *FIELD, "--values", "json", stdin=lines)
    assert masked(encrypted.decode()) == '{"card":"X"}\n' * 5
    assert cluster.kmsctl("decrypt", key, *FIELD, "--values", "json", stdin=encrypted).decode() == lines


def test_a_plaintext_that_is_not_text_needs_base64(cluster, key):
    line = '{"card":"%s"}\n' % base64.b64encode(b"\xff\x00").decode()
    encrypted = cluster.kmsctl("encrypt", key, *FIELD, "--values", "base64", stdin=line)
    assert cluster.kmsctl("decrypt", key, stdin=json.loads(encrypted)["card"]) == b"\xff\x00"
    assert "not UTF-8; --values base64" in cluster.kmsctl_fails("decrypt", key, *FIELD, stdin=encrypted)
    assert "not UTF-8" in cluster.kmsctl_fails("decrypt", key, *FIELD, "--values", "json", stdin=encrypted)
    assert cluster.kmsctl("decrypt", key, *FIELD, "--values", "base64", stdin=encrypted).decode() == line


@pytest.mark.parametrize("kind, text", [("field", '{"id":17,"tenant":"acme","card":"4111"}\n'),
                                        ("column", "id,tenant,card\n17,acme,4111\n")])
def test_associated_data_and_context_come_from_the_record(cluster, tmp_path, kind, text):
    key = cluster.new_key("aes256-gcm96", "--derived")
    options = [f"--{kind}", "card", f"--aad-{kind}", "id", f"--context-{kind}", "tenant"]
    encrypted = cluster.kmsctl("encrypt", key, *options, stdin=text)
    cluster.kmsctl("key", "rotate", key)
    done = cluster.run(BIN / "kmsctl", "rewrap", key, *options, stdin=encrypted)
    assert done.stderr == b"card: 1 rewrapped.\nRead: 1 at version 1.\nWrote: 1 at version 2.\n"
    [ciphertext] = CIPHERTEXT.findall(done.stdout.decode())
    assert ciphertext.startswith("vault:v2:")
    (tmp_path / "aad").write_text("17")
    assert cluster.kmsctl("decrypt", key, "--context", "acme", "--aad-file", tmp_path / "aad",
                          stdin=ciphertext) == b"4111"
    moved = done.stdout.replace(b"17,", b"18,")
    assert f"{kind} 'card'" in cluster.kmsctl_fails("decrypt", key, *options, stdin=moved)


ROWS = [["id", "card", "note"], ["1", "4111", "a,b;c"], ["2", 'é "x"\r\ny', ""], ["3", "", "n"], ["4", "5,5 ", "😀"]]


def table(**dialect) -> str:
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\r\n", **dialect}).writerows(ROWS)
    return text.getvalue()


@pytest.mark.parametrize("text, encoding, options", [
    (table(lineterminator="\n"), "utf-8", []),
    (table()[:-2], "utf-8", []),
    (table(lineterminator="\r"), "utf-8", []),
    ("\ufeff" + table(delimiter=";"), "utf-8", []),
    ("\ufeff" + table(delimiter=";", quoting=csv.QUOTE_ALL), "utf-8", []),
    ("\ufeff" + table(delimiter="\t"), "utf-16-le", []),
    ("\ufeff" + table(), "utf-16-be", []),
    ("sep=:\r\n" + table(delimiter=":", quoting=csv.QUOTE_ALL), "utf-8", []),
    (";;\r\n\r\n" + table(delimiter=";").replace("\r\n3", "\r\n;;\r\n3") + ";;\r\n\r\n", "utf-8", []),
    (table().replace("id,card", "ID, Card "), "utf-8", []),
    ('The "cards"\r\n' + table(delimiter="^"), "utf-8", ["--skip-lines", "1", "--delimiter", "^"]),
], ids=["lf", "no-last-end", "cr", "mark", "quoted", "utf16le", "utf16be", "sep", "empty-rows", "titles", "heading"])
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_plaintexts(cluster, key, text, encoding, options):
    done = cluster.run(BIN / "kmsctl", "encrypt", key, *COLUMN, *options, stdin=text.encode(encoding))
    assert done.stderr == b"card: 3 encrypted, 1 empty.\n"
    ciphertexts = "\n".join(CIPHERTEXT.findall(done.stdout.decode(encoding)))
    plaintexts = cluster.kmsctl("decrypt", key, "--batch", stdin=ciphertexts).split()
    assert [base64.b64decode(each).decode() for each in plaintexts] == [ROWS[1][1], ROWS[2][1], ROWS[4][1]]
    assert cluster.kmsctl("decrypt", key, *COLUMN, *options, stdin=done.stdout).decode(encoding) == text


def test_columns_without_a_header_have_numbers(cluster, key):
    encrypted = cluster.kmsctl("encrypt", key, "--no-header", "--column", "3", "--column", "1", stdin="a;b;c\nd;e;f")
    assert masked(encrypted.decode()) == "X;b;X\nX;e;X"


@pytest.mark.parametrize("text, options", [
    ("card;;\n4111;;\n", []),
    (",card\n0,4111\n", []),
    ("card;;\nid;card;note\n1;4111;a\n", ["--skip-lines", "1"]),
], ids=["empty-columns", "row-numbers", "skipped-title"])
def test_a_first_row_with_one_name_need_not_be_a_failure(cluster, key, text, options):
    assert masked(cluster.kmsctl("encrypt", key, *COLUMN, *options, stdin=text).decode()) == text.replace("4111", "X")


def test_a_plaintext_gets_the_quotes_that_its_cell_needs(cluster, key):
    ciphertext = cluster.kmsctl("encrypt", key, stdin='a;"b"\n').decode().strip()
    assert cluster.kmsctl("decrypt", key, *COLUMN, stdin=f"id;card\n1;{ciphertext}\n") == b'id;card\n1;"a;""b""\n"\n'


@pytest.mark.parametrize("options, text, message", [
    (FIELD, b'{"card":"a"}\n{"crad":"SECRET"}', "line 2: field 'card': it is missing"),
    ([*FIELD, "--allow-missing"], b'{"crad":"SECRET"}', "no record has the field 'card'"),
    (FIELD, b'{"card":["SECRET"]}', "line 1: field 'card': the value is not a string; --values json"),
    (FIELD, b'{"card":"a","c\\u0061rd":"SECRET"}', "line 1: the field 'card' is there twice"),
    (["--field", "u.c"], b'{"u":{"c":"a"},"u":{"c":"SECRET"}}', "is there twice"),
    (["--field", "u.c", "--allow-missing"], b'{"u":[{"c":"SECRET"}]}', "inside an array"),
    (FIELD, b'{"card":"SECRET\\ud800"}', "half of a \\u surrogate pair"),
    (FIELD, b'\n\n{"card":"SECRET",}', "line 3: the line is not JSON"),
    (FIELD, b'{\n"card":"SECRET"}', "one whole JSON object on each line"),
    (FIELD, '{"card":"SECRET"}'.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    (FIELD, '{"card":"SECRET"}'.encode("utf-16")[:-1], "damaged UTF-16"),
    ([*FIELD, "--aad-field", "id"], b'{"card":"SECRET"}', "field 'id': the associated data is missing or empty"),
    ([*FIELD, "--aad-field", "card"], b'{"card":"SECRET"}', "overlaps 'card'"),
    (COLUMN, b"1,SECRET\n", "line 1: the header has no column 'card'"),
    (COLUMN, b"card;;\r\nid;card;note\r\n1;SECRET;a\r\n", "line 2: the header names only 'card'"),
    (COLUMN, b"Card,,\n,,\nMay,,\nid,number,note\n1,SECRET,a\n", "line 4: the header names only 'card'"),
    (COLUMN, b";card\ncard;id\nSECRET;1\n", "line 2: the header names only 'card'"),
    (COLUMN, b"card\nid;card\n1;SECRET\n", "line 2: the header names only 'card'"),
    (COLUMN, b"card,card\na,SECRET\n", "2 columns named 'card'"),
    (COLUMN, b'id,card\n"1\n1",a\n2,x,SECRET\n', "line 4: the row has 3 cells, and the first has 2"),
    (COLUMN, b"id,card\r\nSECRET\r\n", "line 2: the row has 1 cells"),
    (COLUMN, b'id,card\n"1,SECRET\n2,b\n', "line 2: a cell opens a quote"),
    (COLUMN, b'id,card\n1,"SECRET"x\n', "line 2: cell 2 has a stray quote"),
    (COLUMN, b"id,card\n1,SECRET\xe9\n", "line 2: column 'card': the value is not UTF-8"),
    (["--column", "1", "--no-header"], b"1,5;SECRET\n", "more than one delimiter fits"),
    (["--column", "1", "--no-header"], b"1,5\r\n2,5\r\n", "more than one delimiter fits"),
    (COLUMN, b"card, owner;id\r\n4111, SECRET;1\r\n", "more than one delimiter fits"),
    (COLUMN, b"card\r\n1,5\r\n", "holds the delimiter, or give --delimiter"),
    (COLUMN, b'card\n"SECRET' + b"x" * (30 << 20), "line 2: the record is over the limit of 16 MiB"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_failure_names_its_cause_and_leaves_no_file(cluster, key, tmp_path, options, text, message):
    (tmp_path / "in").write_bytes(text)
    error = cluster.kmsctl_fails("encrypt", key, *options, "--in", tmp_path / "in", "--out", tmp_path / "out")
    assert message in error and "SECRET" not in error
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_standard_output_stops_before_the_record_that_failed(cluster, key):
    good = cluster.kmsctl("encrypt", key, *FIELD, stdin='{"card":"a"}\n')
    done = cluster.run(BIN / "kmsctl", "decrypt", key, *FIELD, stdin=good + b'{"card":"vault:v1:AAAA"}\n' + good + b"{",
                       status=1)
    assert done.stdout == b'{"card":"a"}\n'
    assert done.stderr.startswith(b"The output stops before line 2.\nkmsctl: line 2: field 'card': ")


def test_missing_values_pass_only_when_allowed_and_are_counted(cluster, key):
    done = cluster.run(BIN / "kmsctl", "encrypt", key, *COLUMN, "--allow-missing", stdin="id,card\n1\n2, vault:v1:AA\n")
    assert masked(done.stdout.decode()) == "id,card\n1\n2,X\n"
    assert done.stderr == (b"card: 1 encrypted (1 looked encrypted already) "
                           b"(1 with a space in front, which was encrypted too), 1 missing.\n")


@pytest.mark.parametrize("options", [["--aad-field", "id"], [*FIELD, *COLUMN], [*FIELD, "--batch"], ["--in", "x"],
                                     [*COLUMN, "--values", "json"], [*COLUMN, "--delimiter", '"'],
                                     [*FIELD, "--context-field", "t", "--context", "c"]])
def test_options_that_do_not_go_together_are_wrong_usage(cluster, key, options):
    cluster.kmsctl_fails("encrypt", key, *options, status=2)


def test_a_file_is_replaced_in_place_and_keeps_its_order(cluster, key, tmp_path):
    path, text = tmp_path / "cards.csv", "\ufeffid,card\n" + "".join(f'{i},"😀\n{i}"\n' for i in range(12000))
    path.write_text(text, "utf-16-le")
    options = [*COLUMN, "--aad-column", "id", "--in", path, "--out", path]
    assert "add --yes" in cluster.kmsctl_fails("encrypt", key, *options, status=2)
    cluster.kmsctl("encrypt", key, *options, "--yes")
    assert masked(path.read_text("utf-16-le")) == "\ufeffid,card\n" + "".join(f'{i},"X"\n' for i in range(12000))
    cluster.kmsctl("decrypt", key, *options, "--yes")
    assert path.read_text("utf-16-le") == text


def test_a_file_is_replaced_in_place_through_a_link_and_its_other_names_are_reported(cluster, key, tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.write_text("id,card\n1,4111\n")
    link.symlink_to(real)
    (tmp_path / "second.csv").hardlink_to(real)
    done = cluster.run(BIN / "kmsctl", "encrypt", key, *COLUMN, "--in", link, "--out", link, "--yes")
    assert link.is_symlink() and masked(real.read_text()) == "id,card\n1,X\n"
    assert b"has other hard links, which keep the old content" in done.stderr


@pytest.mark.parametrize("path", ["/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"])
def test_standard_error_is_written_and_not_replaced_when_it_is_a_file(cluster, key, tmp_path, path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    cluster.run("sh", "-c", 'exec "$@" 2>>"$0"', log, BIN / "kmsctl", "encrypt", key, *FIELD, "--out", path,
                stdin='{"card":"a"}\n')
    assert masked(log.read_text()) == 'earlier\n{"card":"X"}\ncard: 1 encrypted.\n'


def test_a_long_record_is_answered_before_the_next_arrives(cluster, key):
    with subprocess.Popen([BIN / "kmsctl", "encrypt", key, *FIELD], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=with_sanitizer_options(cluster.env)) as process:
        process.stdin.write(b'{"card":"4111","rest":"%s"}\n' % (b"x" * 1000000))
        process.stdin.flush()
        answered = select.select([process.stdout], [], [], 60)[0]
        assert process.communicate()[0].startswith(b'{"card":"vault:v1:') and answered


def test_a_stream_is_answered_as_it_comes_in_bounded_memory(cluster, key):
    line = b'{"card":"4111","rest":"%s"}\n' % (b"x" * 30000)
    with subprocess.Popen([BIN / "kmsctl", "encrypt", key, *FIELD], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=with_sanitizer_options(cluster.env)) as process:
        for count in range(1500):
            process.stdin.write(line)
            process.stdin.flush()
            assert process.stdout.readline().startswith(b'{"card":"vault:v1:')
            if count == 0:
                at_first = resident_bytes(process.pid)
        assert resident_bytes(process.pid) - at_first < memory_bound(16)
    assert process.returncode == 0


def test_the_manual_s_example_runs(cluster, tmp_path):
    assert run_example("bulk.md", "Example", tmp_path, cluster.env).splitlines()[-1] == "17;Ada;4111 1111 1111 1111"
