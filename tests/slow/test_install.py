"""`cmake --install` and the .deb, used from a place where the checkout and the build folder are hidden."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BIN, REPO, run

BUILD = BIN.parent


@pytest.fixture(scope="module")
def scratch():
    with tempfile.TemporaryDirectory(prefix="keymill-") as folder:
        Path(folder).chmod(0o755)
        shutil.copytree(REPO / "tests" / "platforms" / "installed", Path(folder) / "user")
        yield Path(folder)


@pytest.fixture(scope="module")
def prefix(scratch):
    run("cmake", "--install", BUILD, "--prefix", scratch / "prefix")
    return scratch / "prefix"


def check_without_the_checkout(scratch, prefix):
    """A mount namespace of its own covers both folders with empty ones. That needs root."""
    script = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && ! test -e "$2/README.md" && exec "$3" "$4"'
    run("unshare", "--mount", "sh", "-c", script, "-", BUILD, REPO, scratch / "user" / "check", prefix, cwd=scratch,
        timeout=280)


def test_installed_programs_and_library(scratch, prefix):
    check_without_the_checkout(scratch, prefix)
    library = next(prefix.rglob("libkeymill.so.1"))
    assert b"[libkeymill.so.1]" in run("readelf", "--dynamic", library).stdout


def test_the_debian_package(scratch):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", scratch / "package", timeout=280)
    package, = (scratch / "package").glob("keymill_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout.decode()
    assert "libnng1" in depends and "ca-certificates" in depends and "node" not in depends
    run("dpkg-deb", "--extract", package, scratch / "root")
    usr = scratch / "root" / "usr"
    assert "ExecStart=/usr/bin/keymill-worker " in (usr / "lib/systemd/system/keymill-worker.service").read_text()
    notices = (usr / "share/doc/keymill/copyright").read_text()
    assert all(name in notices for name in ("React", "Chart.js", "llhttp", "Permission is hereby granted"))
    module = re.search(r"^module: /(usr/.*)$", (usr / "share/p11-kit/modules/keymill.module").read_text(), re.M)[1]
    assert [scratch / "root" / module] == list(usr.glob("lib/**/pkcs11/libkeymill-pkcs11.so"))
    check_without_the_checkout(scratch, usr)


def test_p11_kit_loads_the_installed_module_which_reads_its_settings_from_etc(prefix):
    """A mount namespace of its own covers /etc with an empty folder. Listing tokens needs no coordinator."""
    script = """mount -t tmpfs none /etc && mkdir -p /etc/keymill /etc/pkcs11/modules &&
                ln -s "$1" /etc/pkcs11/modules && cat >/etc/keymill/pkcs11.conf && p11tool --list-token-urls"""
    command = "unshare", "--mount", "sh", "-c", script, "-", prefix / "share/p11-kit/modules/keymill.module"
    assert b"token=installed" in run(*command, stdin="addr = ipc:///nonexistent\ntoken-label = installed\n").stdout
    assert b"token=installed" not in run(*command, stdin="token-label = installed\n").stdout


def test_each_program_and_public_function_has_a_manual(prefix):
    symbols = run("nm", "--dynamic", "--defined-only", next(prefix.rglob("libkeymill.so.1"))).stdout.decode()
    names = set(re.findall(r" T (km_\w+)", symbols)) | {path.name for path in (prefix / "bin").iterdir()}
    pages = {path.stem: path for path in (prefix / "share" / "man").glob("man*/*")}
    assert {"km_decrypt", "keymill-worker"} <= names <= set(pages)
    assert "--vault-listen" in pages["keymill-coordinator"].read_text() and "keymill-pkcs11" in pages
    run("mandoc", "-T", "lint", "-W", "warning", *pages.values())


def test_the_proto_files_and_the_completion_stand_alone(prefix, tmp_path):
    run("protoc", "-I", prefix / "share/keymill/proto", f"--python_out={tmp_path}", "keymill/v1/keymill.proto")
    completion = prefix / "share/bash-completion/completions/kmsctl"
    assert b"kmsctl" in run("bash", "-c", '. "$0" && complete -p kmsctl', completion).stdout


@pytest.mark.parametrize("name", ["coordinator", "worker", "kms-plugin"])
def test_units_are_valid_and_hardened(prefix, name):
    """Nothing here starts systemd."""
    unit = prefix / "lib/systemd/system" / f"keymill-{name}.service"
    assert f"ExecStart={prefix}/bin/keymill-{name} " in unit.read_text()
    assert unit.name.encode() not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
