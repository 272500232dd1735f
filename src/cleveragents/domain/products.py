"""Whether something that was built may have come from a given source, going by their names."""

import re
from collections.abc import Collection, Iterable
from posixpath import basename, splitext

from cleveragents.domain.testfiles import is_test

_NATIVE = ".o .obj .lo .a .so .pyd .node .rlib .rmeta"
# Kinds of source, with the kinds of product that they are built into.
_FAMILIES = {
    ".c .cc .cpp .cxx .h .hh .hpp .m .mm .s .f90 .pyx .rs .zig": _NATIVE,
    ".java .kt .scala .groovy": ".class .jar",
    ".ts .tsx .mts .cts .js .jsx .mjs .cjs .vue .svelte": ".js .mjs .cjs",
    ".py": ".pyc",
}
_PRODUCTS = {kind: built.split() for kinds, built in _FAMILIES.items() for kind in kinds.split()}
SCHEMAS = (".proto", ".prisma", ".graphql", ".thrift", ".fbs")
_TOOL_SETTINGS = re.compile(r"^\.|\.config\.\w+$")


def has_native_code(names: Iterable[str]) -> bool:
    """Such builds record absolute paths, so they only work where they were made."""
    return any(name == "CMakeCache.txt" or _suffix(name) in _NATIVE.split() for name in names)


def named_after(names: Iterable[str], sources: Iterable[str]) -> set[str]:
    """The products that are copies of those sources, or have one's name with another ending."""
    copies = set(map(basename, sources))
    built = {(_stem(name), kind) for name in copies for kind in _PRODUCTS.get(_suffix(name), ())}
    return {name for name in names if name in copies or (_stem(name), _suffix(name)) in built}


def may_be_built_from(names: Collection[str], sources: Collection[str]) -> bool:
    """A bundle or a library has no source's name, so any product of the right kind counts too."""
    code = (
        path for path in sources if not (is_test(path) or _TOOL_SETTINGS.search(basename(path)))
    )
    kinds = {kind for path in code for kind in _PRODUCTS.get(_suffix(path), ())}
    kinds.discard(".pyc")  # Python checks those itself, and they turn up in any kind of build.
    return not kinds.isdisjoint(map(_suffix, names)) or bool(named_after(names, sources))


def _stem(name: str) -> str:
    return re.split(r"[.$]", name, maxsplit=1)[0]


def _suffix(name: str) -> str:
    return splitext(name)[1].lower()
