"""Build folders: the person's own, or those that `setup` made, and what each was built from."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from cleveragents.domain.change import parents, path_text
from cleveragents.domain.products import may_be_built_from
from cleveragents.domain.review_rules import matching
from cleveragents.workspace.workspace import Workspace

BUILD_NAME = re.compile(
    rb"_?build(dir|[-_.].*)?|cmake-build-.*|target|dist|out|obj|lib|esm?|cjs"
    rb"|\.(gradle|next|nuxt|svelte-kit|deps|libs|mypy_cache)"
)
# Python's packaging leaves these, and never works from them again.
PYTHON_PACKAGING = re.compile(rb"bdist\..*|.*\.(whl|tar\.gz)")
MOST_FILES_COPIED, MOST_BYTES_COPIED = 2_000, 64 << 20


class Inventory(Struct, frozen=True):
    """The `names` of the files in a folder, their number and size, and when one last changed."""

    names: set[bytes]
    count: int
    size: int
    newest_ns: int

    @property
    def is_small(self) -> bool:
        return self.count <= MOST_FILES_COPIED and self.size <= MOST_BYTES_COPIED


class Build(NamedTuple):
    """A folder at `name`, made of the real folders in `stack`.

    `changed` are the files that differ from those that it was built from.
    """

    name: bytes
    stack: list[bytes]
    inventory: Inventory
    changed: set[bytes]
    is_from_setup: bool = False

    @property
    def is_out_of_date(self) -> bool:
        return self.has_product_of(self.changed)

    def has_product_of(
        self, paths: Iterable[bytes], names: Collection[bytes] | None = None
    ) -> bool:
        """Only the sources beside it and below count. `names` stand in for its own files."""
        sources = [path_text(path) for path in paths if path.startswith(owner_of(self.name))]
        products = self.inventory.names if names is None else names
        return bool(sources) and may_be_built_from(list(map(path_text, products)), sources)


def owner_of(path: bytes) -> bytes:
    """The folder that holds it: empty, or ending in a slash."""
    return path[: path.rfind(b"/") + 1]


def inventory(*folders: bytes, newer_than_ns: int = -1) -> Inventory:
    names, count, size, newest = set(), 0, 0, 0
    ahead = list(folders)
    while ahead:
        with suppress(OSError), os.scandir(ahead.pop()) as entries:  # It may be being rebuilt.
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    ahead.append(entry.path)
                elif (found := entry.stat(follow_symlinks=False)).st_mtime_ns > newer_than_ns:
                    names.add(entry.name)
                    count, size = count + 1, size + found.st_size
                    newest = max(newest, found.st_mtime_ns)
    return Inventory(names, count, size, newest)


def build_folders_among(root: bytes, ignored: list[bytes], patterns: Iterable[str]) -> list[bytes]:
    """Those of the ignored folders under `root` that hold a build. `patterns` name further ones."""
    texts = {path_text(name) + "/": name for name in ignored}
    configured = {texts[text] for text in matching(texts, patterns)} if patterns else set()

    def is_usual(name: bytes) -> bool:
        place = root + b"/" + name
        if not BUILD_NAME.fullmatch(os.path.basename(name)):
            return os.path.exists(place + b"/CMakeCache.txt")
        with suppress(OSError):
            inside = os.listdir(place)
            return b"CMakeCache.txt" in inside or not any(map(PYTHON_PACKAGING.fullmatch, inside))
        return False

    found = {name for name in ignored if name in configured or is_usual(name)}
    return sorted(name for name in found if found.isdisjoint(parents(name)))


def persons_builds(
    workspace: Workspace, patterns: Iterable[str], changed: set[bytes]
) -> list[Build]:
    snapshot, root = workspace.snapshot, workspace.checkout.path
    names = build_folders_among(root, snapshot.ignored_folders, patterns)
    # Git also names a folder whose files merely happen to be ignored. New work may go in that one.
    ignored = workspace.ignored(name + b"/new" for name in names)
    return [
        Build(name, [root + b"/" + name], inventory(root + b"/" + name), changed)
        for name in names
        if name + b"/new" in ignored and name not in snapshot.folders
    ]
