"""Which products of a build a change makes stale, going by names, and what to do about each kind.

| Kind | Its build tools | So |
|---|---|---|
| Native code, JVM classes, copies | Make again whatever is missing | Stale files are removed |
| JavaScript | Trust their own record of what they wrote | Stale files must be written anew |
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from posixpath import basename, dirname, splitext
from typing import NamedTuple

from cleveragents.domain.change import path_text
from cleveragents.domain.testfiles import is_test

_OBJECTS, _CLASSES, _SCRIPTS = (".o", ".obj", ".lo"), (".class",), (".js", ".mjs", ".cjs")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp", ".def")
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".s", ".f90", ".pyx", ".rs", ".zig")
_JVM_SOURCES = (".java", ".kt", ".scala", ".groovy")
_SCRIPT_SOURCES = (".ts", ".tsx", ".mts", ".cts", ".jsx", ".vue", ".svelte", *_SCRIPTS)
_BUILT_INTO = {
    **dict.fromkeys(_NATIVE_SOURCES, (*_OBJECTS, ".so", ".pyd", ".node")),
    **dict.fromkeys(_JVM_SOURCES, _CLASSES),
    **dict.fromkeys(_SCRIPT_SOURCES, _SCRIPTS),
    ".py": (".pyc",),
}
_PROSE = (".md", ".rst", ".adoc")
_NOT_NATIVE = (*_PROSE, *_JVM_SOURCES, *_SCRIPT_SOURCES, ".py")
SCHEMAS = (".proto", ".prisma", ".graphql", ".thrift", ".fbs")

_MAKE = re.compile(r"(GNU)?[Mm]akefile(\.\w+)?|.*\.mk")
_CMAKE = re.compile(r"CMakeLists\.txt|CMakePresets\.json|.*\.cmake")
_CMAKE_OPTION = re.compile(rb"""(?i)\b(option|set)\s*\(\s*(\w+)((?:"[^"]*+"|[^)"])*+)\)""")
_CARGO = re.compile(r"Cargo\.(toml|lock)")
_JVM_RULES = re.compile(r"pom\.xml|.*\.gradle(\.kts)?")
_SCRIPT_RULES = re.compile(
    r"tsconfig.*\.json|(vite|webpack|rollup|tsup|babel|esbuild)\.config\.\w+"
)
_NO_BUILD_SCRIPT = re.compile(r"test|lint|format|start|dev|watch")
_RULES = (_MAKE, _CMAKE, _CARGO, _JVM_RULES, _SCRIPT_RULES)
_TOOL_SETTINGS = re.compile(r"^\.|\.config\.\w+$")
_INCLUDE = re.compile(rb"""include\s*["<']([^">'\n]+)""")
_LIBRARY = re.compile(r"\.(a|so|dylib|dll)(\.\d+)*$")
# Cargo's own store, from which it links each program again. Its fingerprints keep that right.
_CARGO_STORE = re.compile(r"(^|/)(deps|build|incremental)/")


class Staleness(NamedTuple):
    """`is_unfit` says that the whole folder must go. With `has_scripts`, some must be written.

    A CMake build `must_configure` again if anything that went into that may have changed.
    """

    is_unfit: bool = False
    to_remove: frozenset[str] = frozenset()
    to_rewrite: frozenset[str] = frozenset()
    has_scripts: bool = False
    must_configure: bool = False

    def is_mended_by(self, written: Collection[str]) -> bool:
        wrote_a_script = any(_suffix(path) in _SCRIPTS for path in written)
        return self.to_rewrite.issubset(written) and (wrote_a_script or not self.has_scripts)


def staleness(
    products: Mapping[str, bool],
    changed: Collection[str],
    sources: Collection[str],
    read: Callable[[str], bytes],
    *,
    added: Collection[str],
    configures_cmake: bool,
    alters_npm_scripts: bool,
) -> Staleness:
    """`products` says of each file in the folder whether it is executable.

    `sources` are all the files that it may be built from, and `read` gives the content of one. Any
    of the `changed` that is not among them has been deleted, and those `added` are new.
    """
    kinds, names = set(map(_suffix, products)), set(map(basename, products))
    is_cmake, is_cargo = "CMakeCache.txt" in names, ".rustc_info.json" in names
    own = made_from(products, changed, sources)
    deleted = {_suffix(path) for path in changed if path not in sources}
    code = {_suffix(p) for p in changed if not (is_test(p) or _TOOL_SETTINGS.search(basename(p)))}

    def alters(rules: re.Pattern[str]) -> bool:
        return any(rules.fullmatch(basename(path)) for path in changed)

    has_scripts, has_classes = not kinds.isdisjoint(_SCRIPTS), not kinds.isdisjoint(_CLASSES)
    # A native or JVM build may hold some JavaScript of its own, such as in a report.
    has_scripts = has_scripts and not (is_cmake or is_cargo or has_classes)
    is_plain_make = has_native_code(products) and not (
        is_cmake or is_cargo or "build.ninja" in names
    )
    alters_script_rules = alters_npm_scripts or alters(_SCRIPT_RULES)
    if (
        (has_scripts and (alters_script_rules or not deleted.isdisjoint(_SCRIPT_SOURCES)))
        or (has_classes and (alters(_JVM_RULES) or not deleted.isdisjoint(_JVM_SOURCES)))
        or (is_cmake and configures_cmake and alters(_CMAKE))  # Its cache keeps the old options.
        or (is_plain_make and alters(_MAKE))
    ):
        return Staleness(is_unfit=True)
    to_rewrite = {path for path in own if has_scripts and _suffix(path) in _SCRIPTS}
    to_remove = own - to_rewrite
    edited = set(map(_suffix, changed))
    if has_classes and not edited.isdisjoint(_JVM_SOURCES):
        to_remove |= {path for path in products if path.endswith((".jar", ".war"))}
    alters_native = not edited.isdisjoint((*_HEADERS, *_NATIVE_SOURCES))
    if has_native_code(products) and (alters_native or any(map(alters, (_MAKE, _CMAKE, _CARGO)))):
        linked = (
            p for p in products if _LIBRARY.search(p) or (products[p] and _suffix(p) != ".sh")
        )
        to_remove |= {path for path in linked if not (is_cargo and _CARGO_STORE.search(path))}
    objects = {path for path in products if _suffix(path) in _OBJECTS}
    if objects and not is_cargo:
        if _may_hide_a_header(changed, added, sources, read):
            to_remove |= objects
        if is_plain_make and _make_may_miss(changed, sources, read, tracks_includes=".d" in kinds):
            to_remove |= objects | {path for path in products if _suffix(path) == ".d"}
    expects_scripts = has_scripts and not code.isdisjoint(_SCRIPT_SOURCES)
    compiled = {_stem(path) for path in own}
    # CMake may list, read or copy any file as it configures. An edit to compiled code is exempt.
    edits_only_code = all(
        path in sources and path.endswith(_NATIVE_SOURCES) and _stem(path) in compiled
        for path in changed
    )
    if is_cmake and alters(_CMAKE):  # Configuring makes again what its templates still call for.
        templates = {
            splitext(basename(path))[0] for path in {*sources, *changed} if path.endswith(".in")
        }
        to_remove |= {p for p in products if p.endswith(_HEADERS) and basename(p) in templates}
    must_configure = is_cmake and not edits_only_code
    stale = frozenset(to_remove), frozenset(to_rewrite)
    return Staleness(False, *stale, expects_scripts, must_configure)


def _may_hide_a_header(
    changed: Collection[str],
    added: Collection[str],
    sources: Collection[str],
    read: Callable[[str], bytes],
) -> bool:
    """No tool notices that a header now hides another, be that the project's or the system's."""
    headers = Counter(basename(path) for path in sources if path.endswith(_HEADERS))
    if any(headers[basename(path)] > 1 for path in changed):
        return True
    new = {basename(path) for path in added if path.endswith(_HEADERS)}
    return bool(new and new & _included_by(set(sources).difference(changed), read))


def _included_by(paths: Iterable[str], read: Callable[[str], bytes]) -> set[str]:
    code = (read(path) for path in paths if _suffix(path) in (*_HEADERS, *_NATIVE_SOURCES))
    return {basename(path_text(name)) for text in code for name in _INCLUDE.findall(text)}


def _make_may_miss(
    changed: Collection[str],
    sources: Collection[str],
    read: Callable[[str], bytes],
    *,
    tracks_includes: bool,
) -> bool:
    """A plain Makefile knows only the inputs that it lists, and any file may be another.

    So its objects are trusted only if every changed file is of a kind that is known to be safe.
    """

    def is_safe(path: str) -> bool:
        if _suffix(path) in _HEADERS:
            return tracks_includes and path in sources
        if _suffix(path) in _NATIVE_SOURCES:
            return (tracks_includes and path in sources) or basename(path) not in included()
        return _suffix(path) in _NOT_NATIVE and basename(path).encode() not in makefiles()

    @cache
    def included() -> set[str]:
        return _included_by(sources, read)

    @cache
    def makefiles() -> bytes:
        return b"".join(read(path) for path in sources if _MAKE.fullmatch(basename(path)))

    return not all(map(is_safe, changed))


def alters_npm_build(before: bytes, after: bytes) -> bool:
    """Whether a `package.json` has changed or lost a script that may have made a build."""
    try:
        old, new = (dict(json.loads(text).get("scripts", {})) for text in (before, after))
    except (ValueError, TypeError, AttributeError):
        return before != after
    return any(new.get(name) != old[name] for name in old if not _NO_BUILD_SCRIPT.match(name))


def redefined_cmake_options(path: str, before: bytes, after: bytes) -> set[str]:
    """The options that a CMake file now defines differently. A cache keeps their old values."""
    if not _CMAKE.fullmatch(basename(path)):
        return set()
    differing = set(_CMAKE_OPTION.findall(before)) ^ set(_CMAKE_OPTION.findall(after))
    return {
        name.decode()
        for kind, name, rest in differing
        if kind.lower() == b"option" or b"CACHE" in rest
    }


def made_from(
    products: Iterable[str], changed: Iterable[str], sources: Collection[str]
) -> set[str]:
    """The products that are copies of the changed files, or have one's name with another ending.

    One is passed over if its folder's name shows that it comes from a namesake of that file.
    """
    changed = {path for path in changed if not is_build_rules(path)}
    wanted = {key for path in changed for key in _keys_of_source(path)}
    found = [path for path in products if not wanted.isdisjoint(_keys_of_product(path))]
    stems = set(map(_stem, found))
    namesakes = {_place(p) for p in sources if _stem(p) in stems} - set(map(_place, changed))
    return {path for path in found if _place(path) not in namesakes or not dirname(path)}


def inputs_among(products: Collection[str], sources: Iterable[str]) -> list[str]:
    """The sources after which a product is named, with the headers and the build's rules."""
    keys = {key for path in products for key in _keys_of_product(path)}
    headers = _HEADERS if has_native_code(products) else ()
    return [
        path
        for path in sources
        if not keys.isdisjoint(_keys_of_source(path))
        or path.endswith(headers)
        or is_build_rules(path)
    ]


def may_be_generated_from(products: Collection[str], changed: Iterable[str]) -> list[str]:
    """The changed files that a script may have read to make those products, whatever their kind.

    Code counts if a product has its name. Any other file may be a generator's data.
    """
    stems = set(map(_stem, products))
    code = (*_NOT_NATIVE, *_NATIVE_SOURCES, *_HEADERS)
    return [
        path
        for path in (changed if products else ())
        if _stem(path) in stems or not (_suffix(path) in code or is_test(path))
    ]


def is_build_rules(path: str) -> bool:
    return any(rules.fullmatch(basename(path)) for rules in _RULES)


def has_native_code(products: Iterable[str]) -> bool:
    """Such builds record absolute paths, so they only work where they were made."""
    marks = ("CMakeCache.txt", ".rustc_info.json")
    return any(_suffix(path) in _OBJECTS or basename(path) in marks for path in products)


def _keys_of_source(path: str) -> list[tuple[str, str]]:
    return [
        (basename(path), ""),
        *((_stem(path), kind) for kind in _BUILT_INTO.get(_suffix(path), ())),
    ]


def _keys_of_product(path: str) -> list[tuple[str, str]]:
    return [(basename(path), ""), (_stem(path), _suffix(path))]


def _place(path: str) -> tuple[str, str]:
    return basename(dirname(path)), _stem(path)


def _stem(path: str) -> str:
    name = basename(path)
    return name[:1] + name[1:].partition(".")[0].partition("$")[0]


def _suffix(path: str) -> str:
    return splitext(path)[1].lower()
