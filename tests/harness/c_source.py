"""The functions, variables and macros of C sources, and which of them name which. It needs clang-format's layout."""

import functools
import re
from dataclasses import dataclass

TOKEN = re.compile(r'''//.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|->|\S''')
# Whatever stands at the top level starts in the first column, and goes on until the next thing does.
TOP_LEVEL = re.compile(r"^(?=[A-Za-z_]|#define|#include)", re.MULTILINE)
# Tried in this order on the tokens, with spaces between them.
DEFINED_NAME = [re.compile(pattern) for pattern in (
    r"# define (\w+)",
    r"[A-Z_]+ \( (\w+)",  # A macro that defines its first argument.
    r"[^=;{]*?(\w+) \( (?!\( |\* )[^;]*?\) \{",
    r"(?:[^=;]|\{.*?\})*?(\w+) (?:\[ [^=;]*\] )?=",
)]
# A name that follows a type, or that follows KM_AUTO(type) and is given a value.
DECLARED_NAME = re.compile(r"\b(?!return |else )\w+ (?:\* )*(\w+)(?= [=;,)])|\) (\w+) =")


@dataclass(eq=False)
class Definition:
    path: str
    name: str
    tokens: list[str]

    def parameters(self):
        opening = self.tokens.index(self.name) + 1
        return [item[-1] for item in items(self.tokens, opening)] if self.tokens[opening] == "(" else []

    def calls(self, name):
        """The arguments of each call of that function."""
        return [items(self.tokens, at + 1) for at, token in enumerate(self.tokens[:-1])
                if token == name and self.tokens[at + 1] == "("]

    def rows(self):
        return items(self.tokens, self.tokens.index("=") + 1)


def items(tokens, opening):
    """What stands between the bracket at that index and its partner, split at the commas."""
    found, depth = [[]], 0
    for token in tokens[opening + 1:]:
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if depth < 0:
            break
        if token == "," and depth == 0:
            found.append([])
        else:
            found[-1].append(token)
    return [item for item in found if item]


@functools.cache
def names_in(tokens):
    """The names that the tokens use, less the members of structs, and the variables that they declare themselves."""
    declared = {name for groups in DECLARED_NAME.findall(" ".join(tokens)) for name in groups}
    return {token for before, token in zip(("", *tokens), tokens) if before not in (".", "->")} - declared


def definitions_in(path, text):
    for chunk in TOP_LEVEL.split(text):
        tokens = [token for token in TOKEN.findall(chunk) if not token.startswith("//")]
        match = next(filter(None, (pattern.match(" ".join(tokens)) for pattern in DEFINED_NAME)), None)
        if match and tokens[0] not in ("typedef", "enum"):
            yield Definition(path, match[1], tokens)


class Sources:
    def __init__(self, texts):
        """`texts` has each file's text by its path."""
        self.definitions = [each for path, text in texts.items() for each in definitions_in(path, text)]
        self.local = {(each.path, each.name): each for each in self.definitions}
        self.shared = {each.name: each for each in self.definitions
                       if each.path.endswith(".h") or each.tokens[0] not in ("static", "#")}

    def find(self, path, name):
        """What the name means in that file, or None."""
        return self.local.get((path, name)) or self.shared.get(name)

    def reachable(self, path, tokens, barriers):
        """All that the tokens name, and all that those name in turn. That includes what is called through a table."""
        found, pending = set(), [(path, tokens)]
        while pending:
            path, tokens = pending.pop()
            for name in names_in(tuple(tokens)):
                named = self.find(path, name)
                if named and named not in found and named not in barriers:
                    found.add(named)
                    pending.append((named.path, named.tokens))
        return found
