"""Rules for the product's declarations: a km_ name has one meaning, and the compiler checks every status."""

import collections
import re

from harness import REPO

FOLDERS = ("common", "store", "worker", "coordinator", "client", "bench")

COMMENT_OR_LITERAL = re.compile(r'''//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*\'''', re.DOTALL)
TYPE_DEFINITIONS = [
    re.compile(r"\b(?:struct|union|enum)\s+(km_\w+)\s*\{"),
    re.compile(r"^(?:typedef\b[^\n;]*)?\}\s*(km_\w+);", re.MULTILINE),
    # An alias, or the type of a function. `typedef struct km_x km_x;` only declares, and may be repeated.
    re.compile(r"^typedef\s+(?!(?:struct|union|enum)\b)[\w\s*]+?(?:\(\*)?\b(km_\w+)\s*[;()\[]", re.MULTILINE),
]
# clang-format starts each definition in the first column.
FUNCTION_DEFINITION = re.compile(r"^(static\s)?(?:\w[\w *]*[ *])?(km_\w+)\([^;{}]*\)\s*\{", re.MULTILINE)
# A static function, a hook or a function type that returns a status without KM_RESULT.
UNCHECKED_STATUS = re.compile(r"^(?:static (?:inline )?|typedef )km_status\s+\w+\(|\bkm_status ?\(\*\w+\)",
                              re.MULTILINE)


def product_sources():
    return {path.relative_to(REPO).as_posix(): path.read_text()
            for folder in FOLDERS for path in sorted((REPO / folder).rglob("*.[ch]"))}


def defined_in(path, text):
    code = COMMENT_OR_LITERAL.sub("", text)
    types = {f"the type {name}" for pattern in TYPE_DEFINITIONS for name in pattern.findall(code)}
    functions = {f"the function {name}" for is_static, name in FUNCTION_DEFINITION.findall(code)
                 if not is_static or path.endswith(".h")}
    return types | functions


def defined_twice(sources):
    places = collections.defaultdict(list)
    for path, text in sources.items():
        for name in defined_in(path, text):
            places[name].append(path)
    return {name: paths for name, paths in places.items() if len(paths) > 1}


def test_no_name_is_defined_twice():
    sources = product_sources()
    assert "the function km_submit" in defined_in("requests.c", sources["client/lib/requests.c"])
    assert defined_twice(sources) == {}


def test_each_form_of_a_second_definition_is_found():
    first = "typedef struct {\n    int x;\n} km_a;\nvoid km_a_run(void) {\n}\n"
    for second, name in [
        ("struct km_a {\n    int y;\n};", "the type km_a"),
        ("typedef enum { KM_ONE, KM_TWO } km_a;", "the type km_a"),
        ("typedef km_span *km_a;", "the type km_a"),
        ("typedef KM_RESULT km_a(void *context);", "the type km_a"),
        ("typedef void (*km_a)(void *context);", "the type km_a"),
        ("const char *km_a_run(int one,\n                     int two) {\n}", "the function km_a_run"),
        ("static inline bool km_a_run(void) {\n}", "the function km_a_run"),
    ]:
        assert defined_twice({"a.c": first, "b.h": second}) == {name: ["a.c", "b.h"]}, second


def test_declarations_uses_and_comments_are_not_definitions():
    text = ("typedef struct km_a km_a;\nvoid km_a_run(km_a *a);\n// struct km_a {\n"
            "static void km_a_free(km_a *a) {\n    if (km_a_ready(a)) {\n    }\n}\n")
    assert defined_in("a.c", text) == set()


def test_static_functions_and_hooks_that_return_a_status_have_km_result():
    for text in "static km_status f(void) {", "static inline km_status f(void) {", "    km_status (*f)(void);":
        assert UNCHECKED_STATUS.search(text), text
    assert {path: found for path, text in product_sources().items() if (found := UNCHECKED_STATUS.findall(text))} == {}
