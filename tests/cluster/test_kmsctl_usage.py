"""kmsctl without a cluster: help, exit statuses, completion and man pages."""

import re
import time

import pytest

from harness import BIN, clean_env, free_port, run

KMSCTL = BIN / "kmsctl"


def commands() -> list[str]:
    listing = run(KMSCTL, "--help").stdout.decode().split("Example:")[0]
    return re.findall(r"^  ([a-z-]+(?: [a-z-]+)?) +[A-Z]", listing, re.MULTILINE)


def test_every_command_has_an_example_that_uses_its_own_options():
    names = commands()
    assert len(names) == len(set(names)) > 50
    for name in names:
        options, example = run(KMSCTL, *name.split(), "--help").stdout.decode().split("\nExample:\n")
        own = re.search(rf"kmsctl {name}\b([^|&<>)\n]*)", example)
        assert own, name
        for word in own[1].split():
            assert not word.startswith("--") or word.split("=")[0] in options, (name, word)


def test_a_noun_lists_its_verbs():
    text = run(KMSCTL, "key", "--help").stdout.decode()
    assert "key rotate" in text and "Example:" in text and "token create" not in text
    assert run(KMSCTL, "help", "key", "rotate").stdout == run(KMSCTL, "key", "rotate", "--help").stdout


@pytest.mark.parametrize("words, cause", [
    ("", "Usage"),
    ("frobnicate", "no command 'frobnicate'"),
    ("key", "key create"),
    ("key frobnicate", "no command 'key frobnicate'"),
    ("--json key list", "options come after"),
    ("key create", "NAME"),
    ("key create a --colour red", "--colour"),
    ("key create a --label nonsense", "NAME=VALUE"),
    ("key update a", "what to change"),
    ("key delete a", "--yes"),
    ("key trim a --min-available-version 2", "--yes"),
    ("access check encrypt a", "exactly one of --principal"),
    ("access check encrypt a --policy b --from-role c", "exactly one of --principal"),
    ("policy check a", "--in FILE"),
    ("token revoke abc", "--yes"),
    ("encrypt a --token secret", "--token"),
    ("sign a --padding oaep", "pss or pkcs1v15"),
    ("sign a --hash md5", "md5"),
    ("sign a --raw --json", "--raw"),
    ("verify a", "--signature"),
    ("decrypt a --key-version 2", "--raw"),
    ("random 0", "from 1 to"),
    ("cluster drain", "--worker"),
    ("dev up", "--dir"),
    ("backup --out x", "database-url"),
])
def test_wrong_usage_is_status_2_and_names_the_cause(words, cause):
    done = run(KMSCTL, *words.split(), status=2)
    assert cause in done.stderr.decode() and not done.stdout


def test_no_address_and_no_coordinator_are_named():
    assert "KEYMILL_ADDR" in run(KMSCTL, "key", "list", status=1).stderr.decode()
    address = f"127.0.0.1:{free_port()}"
    started = time.monotonic()
    env = {**clean_env(), "KEYMILL_ADDR": f"tcp://{address}", "KEYMILL_TOKEN": "any", "KEYMILL_TIMEOUT": "100s"}
    message = run(KMSCTL, "encrypt", "a", env=env, status=1).stderr.decode()
    assert "coordinator" in message and address in message
    assert time.monotonic() - started < 50, "it sat out the whole timeout"


@pytest.mark.parametrize("typed, offered", [
    ("ro", ["role", "root-key"]),
    ("key ro", ["rotate"]),
    ("key create a --der", ["--derived"]),
    ("key create a --type ed", ["ed25519"]),
    ("sign a --padding ''", ["pss", "pkcs1v15"]),
    ("file encrypt a --in ''", []),
])
def test_bash_completes(typed, offered):
    script = f"""source <(kmsctl completion bash); COMP_WORDS=(kmsctl {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                 _kmsctl kmsctl; echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script).stdout.decode().split() == offered


def test_the_manual_covers_every_command(tmp_path):
    run(KMSCTL, "manual", tmp_path)
    for name in commands():
        assert f".It Cm {name}\n" in (tmp_path / "kmsctl.1").read_text()
        assert f".Ss kmsctl {name}" in (tmp_path / f"kmsctl-{name.split()[0]}.1").read_text()
