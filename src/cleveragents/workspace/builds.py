"""Build folders: the person's own, or those that `setup` made, and what each was built from."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from cleveragents.domain import products
from cleveragents.domain.change import parents, path_text
from cleveragents.domain.products import Staleness
from cleveragents.domain.review_rules import matching
from cleveragents.workspace import files
from cleveragents.workspace.listing import BUILD_NAME
from cleveragents.workspace.workspace import Workspace

# Python's packaging leaves these, and never works from them again.
PYTHON_PACKAGING = re.compile(rb"bdist\..*|.*\.(whl|tar\.gz)")
MOST_FILES_COPIED, MOST_BYTES_COPIED = 2_000, 64 << 20


class Inventory(Struct, frozen=True):
    """Each file in a folder and whether it is executable, their size, and their latest time."""

    files: dict[str, bool]
    count: int
    size: int
    newest_ns: int
    has_absolute_links: bool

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

    def staleness(self, workspace: Workspace, *, configures_cmake: bool = False) -> Staleness:
        """Only the files beside it and below count, and the build's rules in the folders above."""
        owner, tree = owner_of(self.name), bytes(workspace.tree)
        changed = [
            path_text(path)
            for path in self.changed
            if path.startswith(owner)
            or (owner.startswith(owner_of(path)) and products.is_build_rules(path_text(path)))
        ]
        manifests = {folder + b"/package.json" for folder in parents(self.name)} | {b"package.json"}
        alters_npm_scripts = any(
            products.alters_npm_build(_content(workspace.checkout.path, path), _content(tree, path))
            for path in manifests & self.changed
        )
        if not ((changed or alters_npm_scripts) and self.inventory.files):
            return Staleness()
        present = workspace.snapshot.entries
        sources = {path_text(p): p for p in present if p.startswith(owner) or p in self.changed}
        return products.staleness(
            self.inventory.files,
            changed,
            sources,
            lambda text: _content(tree, sources[text]),
            added=[text for text in changed if not os.path.lexists(workspace.checkout.root / text)],
            configures_cmake=configures_cmake,
            alters_npm_scripts=alters_npm_scripts,
        )

    def with_unbuilt_edits(self, workspace: Workspace) -> "Build":
        """One of the person's, counting as changed the sources that they have not built yet."""
        owner, objects = owner_of(self.name), workspace.snapshot.objects
        records = [p for p in objects if p.endswith(b".tsbuildinfo") and owner_of(p) == owner]
        built_at = max(self.inventory.newest_ns, newest_of(workspace, records))
        edits = edited_since(workspace, built_at, self.inventory.files, owner)
        return self._replace(changed=self.changed | edits)


def _content(root: bytes, path: bytes) -> bytes:
    found = files.read(root + b"/" + path)
    return found.content if found else b""


def among_sources(workspace: Workspace, changed: set[bytes]) -> Build:
    """What the person built beside their sources, as one build with no folder of its own."""
    objects = workspace.snapshot.objects
    if native := [path for path in objects if path.endswith(b".o")]:
        built_at = newest_of(workspace, native)
        changed = changed | edited_since(workspace, built_at, list(map(path_text, native)))
    found = dict.fromkeys(map(path_text, objects), False)
    return Build(b"", [], Inventory(found, len(found), 0, 0, False), changed)


def edited_since(
    workspace: Workspace, time_ns: int, built: Collection[str], owner: bytes = b""
) -> set[bytes]:
    """The person's sources under `owner` that went into those products, and are newer."""
    below = {path_text(p): p for p in workspace.snapshot.entries if p.startswith(owner)}
    sources = (below[text] for text in products.inputs_among(built, below))
    return {path for path in sources if newest_of(workspace, [path]) > time_ns}


def newest_of(workspace: Workspace, paths: Iterable[bytes]) -> int:
    """When the person last wrote any of these."""
    found = (files.status(workspace.checkout.path + b"/" + path) for path in paths)
    return max((status.st_mtime_ns for status in found if status), default=0)


def owner_of(path: bytes) -> bytes:
    """The folder that holds it: empty, or ending in a slash."""
    return path[: path.rfind(b"/") + 1]


def inventory(*folders: bytes, written_after_ns: int = -1) -> Inventory:
    found, size, newest, has_absolute_links = {}, 0, 0, False
    ahead = [(folder, folder) for folder in folders]
    while ahead:
        top, folder = ahead.pop()
        with suppress(OSError), os.scandir(folder) as entries:  # It may be being rebuilt.
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    ahead.append((top, entry.path))
                    continue
                status = entry.stat(follow_symlinks=False)
                if status.st_ctime_ns > written_after_ns and files.is_file(status.st_mode):
                    is_executable = stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IXUSR
                    found[path_text(entry.path[len(top) + 1 :])] = bool(is_executable)
                    size, newest = size + status.st_size, max(newest, status.st_mtime_ns)
                    has_absolute_links |= entry.is_symlink() and os.path.isabs(os.readlink(entry))
    return Inventory(found, len(found), size, newest, has_absolute_links)


def is_emptied(mounted: Build, written: bytes) -> bool:
    """Whether a command has deleted all that was in it. An overlay marks each as a device."""
    found = [files.status(written + b"/" + name) for name in os.listdir(mounted.stack[0])]
    return all(status and stat.S_ISCHR(status.st_mode) for status in found)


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
