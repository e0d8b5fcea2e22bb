"""Calls of the PKCS#11 module. They run in tests/programs/pkcs11/calls.c, which can load a sanitized build.

Templates are keywords without their prefix: `session.find(CLASS=ck.CKO_PRIVATE_KEY, LABEL="web")`.
"""

import contextlib
import re
import socket
import struct
import subprocess
import tempfile
import types
from pathlib import Path
from typing import Iterator, Mapping

from harness.commands import BIN, TEST_BIN, run
from harness.sanitizers import with_sanitizer_options

MODULE = BIN.parent / "lib" / "libkeymill-pkcs11.so"

_include = run("pkg-config", "--variable=includedir", "p11-kit-1").stdout.decode().strip()
_header = Path(_include, "p11-kit-1", "p11-kit", "pkcs11.h").read_text()
_DEFINITION = re.compile(r"^#define (CK[A-Z]_\w+)\s+\(?(0x[0-9a-fA-F]+|\d+)U?L?(?: << (\d+))?\)?$", re.M)

# The standard's constants. Debian 12's header lacks two that version 3.0 added.
ck = types.SimpleNamespace(**{"CKK_EC_MONTGOMERY": 0x41, "CKM_EC_MONTGOMERY_KEY_PAIR_GEN": 0x1056, **{
    name: int(number, 0) << int(shift or 0) for name, number, shift in _DEFINITION.findall(_header)}})
FUNCTIONS = re.findall(r"^  CK_C_\w+ (C_\w+);", _header, re.M)[:68]
CODES = {number: name for name, number in vars(ck).items() if name.startswith("CKR_")}

NUMBERS = {"CLASS", "KEY_TYPE", "CERTIFICATE_TYPE", "MODULUS_BITS", "VALUE_LEN"}
FLAGS = {"TOKEN", "PRIVATE", "MODIFIABLE", "SIGN", "VERIFY", "ENCRYPT", "DECRYPT", "DERIVE", "WRAP", "UNWRAP", "LOCAL",
         "SENSITIVE", "EXTRACTABLE", "ALWAYS_SENSITIVE", "NEVER_EXTRACTABLE", "ALWAYS_AUTHENTICATE", "TRUSTED"}


class Pkcs11Error(Exception):
    """Its text is the name of the return code."""


@contextlib.contextmanager
def fails(*codes: str) -> Iterator[None]:
    try:
        yield
    except Pkcs11Error as error:
        assert str(error) in codes
    else:
        raise AssertionError(f"the call succeeded, and should have failed with {codes[0]}")


class Block:
    """Memory that a call gets a pointer to. It is made of bytes, numbers and pointers to other blocks.

    After the call, `data` has its content. It is then freed, unless it is `kept`.
    """

    def __init__(self, *parts: "bytes | int | Block", kept: bool = False) -> None:
        self.parts, self.kept, self.data = parts, kept, b""

    def __len__(self) -> int:
        return sum(len(part) if isinstance(part, bytes) else 8 for part in self.parts)

    def numbers(self) -> list[int]:
        return [number for number, in struct.iter_unpack("Q", self.data)]


def sized(data: bytes | Block) -> tuple[Block | int, int]:
    """A pointer and a length. Empty bytes give NULL."""
    return (data if isinstance(data, Block) else Block(data) if data else 0), len(data)


def mechanism(name: str, *parameters: int | Block) -> Block:
    return Block(getattr(ck, f"CKM_{name}"), *sized(Block(*parameters) if parameters else b""))


def template(attributes: Mapping[str, object]) -> tuple[Block, int]:
    def encoded(value) -> bytes:
        if isinstance(value, int):
            return struct.pack("?" if isinstance(value, bool) else "Q", value)
        return value.encode() if isinstance(value, str) else value
    return Block(*(part for name, value in attributes.items()
                   for part in (getattr(ck, f"CKA_{name}"), *sized(encoded(value))))), len(attributes)


class Module:
    """A process that has loaded the module. `module.C_Logout(session)` raises Pkcs11Error unless it gives CKR_OK."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._output = tempfile.TemporaryFile()
        self._blocks: list[Block] = []
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.settimeout(120)
            self._link = ours.makefile("rw")
            self.process = subprocess.Popen(
                [TEST_BIN / "programs_pkcs11_calls", str(theirs.fileno())], pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL, stdout=self._output, stderr=self._output,
                env=with_sanitizer_options({"PKCS11_MODULE": str(MODULE), **env}))

    def _words(self, part: bytes | int | Block) -> list[str]:
        if not isinstance(part, Block):
            return [f"x{part.hex()}" if isinstance(part, bytes) else str(part)]
        self._blocks.append(part)
        return ["[" if part.kept else "{", *(word for inner in part.parts for word in self._words(inner)), "}"]

    def code(self, function: str, *arguments: int | Block) -> str:
        print(FUNCTIONS.index(function), *(word for each in arguments for word in self._words(each)), file=self._link,
              flush=True)
        reply = self._link.readline().split()
        assert reply, f"the host ended in {function}"
        for block, text in zip(self._blocks, reply[1:], strict=True):
            block.data = bytes.fromhex(text[1:])
        self._blocks = [block for block in self._blocks if block.kept]
        return CODES[int(reply[0])]

    def __getattr__(self, function: str):
        def call(*arguments: int | Block) -> None:
            if (code := self.code(function, *arguments)) != "CKR_OK":
                raise Pkcs11Error(code)
        return call

    def listed(self, function: str, argument: int) -> list[int]:
        count = Block(0)
        getattr(self, function)(argument, 0, count)
        items = Block(*[0] * count.numbers()[0])
        getattr(self, function)(argument, items, Block(*count.numbers()))
        return items.numbers()

    @property
    def slot(self) -> int:
        return self.listed("C_GetSlotList", 0)[0]

    def token_info(self) -> tuple[str, int]:
        """The label and the flags."""
        info = Block(bytes(208))
        self.C_GetTokenInfo(self.slot, info)
        return info.data[:32].decode().rstrip(" "), info.numbers()[12]

    def exit(self) -> None:
        """Ends the host, without C_Finalize."""
        self._link.close()
        self.process.wait(60)

    def close(self) -> None:
        """The host must end well, and the module must have written nothing to its output."""
        try:
            if self.process.poll() is None:
                self.code("C_Finalize")
            self.exit()
        finally:
            self.process.kill()
            with self._output:
                self._output.seek(0)
                assert (self.process.wait(), self._output.read().decode(errors="replace")) == (0, "")


class Session:
    """`session.C_Logout()` passes the session's handle. A mechanism is a name, or what `mechanism` returns."""

    def __init__(self, module: Module) -> None:
        self.module, handle = module, Block(0)
        module.C_OpenSession(module.slot, ck.CKF_SERIAL_SESSION | ck.CKF_RW_SESSION, 0, 0, handle)
        self.handle, = handle.numbers()

    def __getattr__(self, function: str):
        def call(*arguments: int | str | Block) -> None:
            getattr(self.module, function)(
                self.handle, *(mechanism(each) if isinstance(each, str) else each for each in arguments))
        return call

    def login(self, pin: str) -> None:
        self.C_Login(ck.CKU_USER, *sized(pin.encode()))

    # ---- Objects

    def find(self, **attributes: object) -> list[int]:
        self.C_FindObjectsInit(*template(attributes))
        handles, count = Block(bytes(8 * 2048)), Block(0)
        self.C_FindObjects(handles, 2048, count)
        self.C_FindObjectsFinal()
        return handles.numbers()[:count.numbers()[0]]

    def one(self, kind: str, label: str | None = None, **attributes: object) -> int:
        """The only such object: `session.one("PRIVATE_KEY", "web")`."""
        found = self.find(CLASS=getattr(ck, f"CKO_{kind}"), **({} if label is None else {"LABEL": label}), **attributes)
        assert len(found) == 1
        return found[0]

    def labels(self, **attributes: object) -> list[str]:
        return sorted(self.get(handle, "LABEL") for handle in self.find(**attributes))

    def get(self, handle: int, name: str):
        """The attribute as a number, a truth value, text for a label, and otherwise bytes."""
        query = Block(getattr(ck, f"CKA_{name}"), 0, 0)
        self.C_GetAttributeValue(handle, query, 1)
        value = Block(bytes(query.numbers()[2]))
        self.C_GetAttributeValue(handle, Block(query.parts[0], *sized(value)), 1)
        if name in NUMBERS or name in FLAGS:
            return struct.unpack("?" if name in FLAGS else "Q", value.data)[0]
        return value.data.decode() if name == "LABEL" else value.data

    def check(self, handle: int, **attributes: object) -> None:
        assert {name: self.get(handle, name) for name in attributes} == attributes

    def set(self, handle: int, **attributes: object) -> None:
        self.C_SetAttributeValue(handle, *template(attributes))

    def _made(self, function: str, *arguments: int | str | Block) -> int:
        getattr(self, function)(*arguments, handle := Block(0))
        return handle.numbers()[0]

    def create(self, **attributes: object) -> int:
        return self._made("C_CreateObject", *template(attributes))

    def copy(self, handle: int, **attributes: object) -> int:
        return self._made("C_CopyObject", handle, *template(attributes))

    def generate(self, how: str, **attributes: object) -> int:
        return self._made("C_GenerateKey", how, *template(attributes))

    def generate_pair(self, how: str, public: dict, private: dict | None = None, **both: object) -> tuple[int, int]:
        """The public key and the private key."""
        private_key = self._made("C_GenerateKeyPair", how, *template({**both, **public}),
                                 *template({**both, **(private or {})}), public_key := Block(0))
        return public_key.numbers()[0], private_key

    def derive(self, how: Block, key: int, **attributes: object) -> int:
        return self._made("C_DeriveKey", how, key, *template(attributes))

    # ---- Operations. Their input is bytes, or a list of the parts.

    def output(self, function: str, *arguments: int | Block) -> bytes:
        """Asks for the length first, as most applications do."""
        getattr(self, function)(*arguments, 0, length := Block(0))
        output, length = Block(bytes(length.numbers()[0])), Block(*length.numbers())
        # Given a length of 0, many applications would pass NULL again, and so ask for the length once more.
        assert len(output) > 0
        getattr(self, function)(*arguments, output, length)
        return output.data[:length.numbers()[0]]

    def _run(self, verb: str, data: bytes | list[bytes], *how: int | str | Block) -> bytes:
        getattr(self, f"C_{verb}Init")(*how)
        if isinstance(data, bytes):
            return self.output(f"C_{verb}", *sized(data))
        update = f"C_{verb}Update"
        outputs = [self.output(update, *sized(part)) if verb.endswith("crypt") else getattr(self, update)(*sized(part))
                   for part in data]
        return b"".join(filter(None, outputs)) + self.output(f"C_{verb}Final")

    def digest(self, how: str, data: bytes | list[bytes]) -> bytes:
        return self._run("Digest", data, how)

    def sign(self, how: str | Block, key: int, data: bytes | list[bytes]) -> bytes:
        return self._run("Sign", data, how, key)

    def encrypt(self, how: Block, key: int, data: bytes | list[bytes]) -> bytes:
        return self._run("Encrypt", data, how, key)

    def decrypt(self, how: Block, key: int, data: bytes | list[bytes]) -> bytes:
        return self._run("Decrypt", data, how, key)

    def verify(self, how: str | Block, key: int, data: bytes | list[bytes], signature: bytes) -> None:
        self.C_VerifyInit(how, key)
        if isinstance(data, bytes):
            return self.C_Verify(*sized(data), *sized(signature))
        for part in data:
            self.C_VerifyUpdate(*sized(part))
        self.C_VerifyFinal(*sized(signature))

    def random(self, length: int) -> bytes:
        self.C_GenerateRandom(*sized(output := Block(bytes(length))))
        return output.data
