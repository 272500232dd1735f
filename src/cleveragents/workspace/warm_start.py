"""Laying packages and builds into a workspace, so that no write there reaches where they came from.

A large folder is mounted under an overlay. A small one is copied, since a mount cannot be deleted
and many builds begin by deleting their folder. With no overlays, packages are copied too.
"""

import os
import shutil
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from cleveragents.domain import products
from cleveragents.domain.change import parents, path_text
from cleveragents.workspace import files
from cleveragents.workspace.builds import (
    Build,
    Inventory,
    among_sources,
    build_folders_among,
    owner_of,
)
from cleveragents.workspace.merge import FileTree
from cleveragents.workspace.prepared import Prepared
from cleveragents.workspace.workspace import Workspace

MOST_OBJECTS = 2_000
MARGIN_NS = 1_000_000


class Ground(NamedTuple):
    """What the sandbox allows, and so how things are to be laid in.

    `has_overlays` says that the person's packages can be mounted, and `can_mount` all else.
    `at_checkout_path` says that commands see the tree where the person's builds were made. A copy
    of their packages has the paths in `moves` replaced. `elsewhere` are packages of the project's
    that lie outside it, each with the name to copy it to.
    """

    has_overlays: bool
    can_mount: bool
    at_checkout_path: bool
    moves: dict[bytes, bytes]
    elsewhere: dict[bytes, bytes]


class WarmStart:
    def __init__(self, workspace: Workspace, ground: Ground) -> None:
        self._workspace, self._tree, self._ground = workspace, bytes(workspace.tree), ground

    def can_use(self, persons: Build) -> bool:
        found = persons.inventory
        is_tied_down = found.has_absolute_links or products.has_native_code(found.files)
        is_movable = self._ground.at_checkout_path or not is_tied_down
        return is_movable and (persons.inventory.is_small or self._ground.can_mount)

    def lay_in_packages(self, setup: Prepared | None) -> None:
        """The person's packages, and over them any that `setup` installed. Nothing else is left."""
        workspace, snapshot = self._workspace, self._workspace.snapshot
        workspace.copies.shelve()
        for path in (*snapshot.unwatched, *snapshot.generated):
            files.remove(self._tree + b"/" + path)
            snapshot.entries.pop(path, None)
        files.remove(workspace.layer)
        snapshot.unwatched, snapshot.generated = set(), set()
        root = workspace.checkout.path
        snapshot.sources = {name: [place] for name, place in self._ground.elsewhere.items()}
        snapshot.sources |= {name: [root + b"/" + name] for name in snapshot.dependencies}
        stacks = {name: setup.stacks[name] for name in setup.packages} if setup else {}
        snapshot.packages = sorted({*snapshot.sources, *stacks})
        snapshot.earlier_caches = setup.caches if setup else []
        for name in snapshot.packages:
            if setup and name in stacks and stacks[name] != snapshot.sources.get(name):
                self._lay_in_folder(name, stacks[name], setup.inventories[name])
            elif not self._ground.has_overlays:
                self._copy_persons_packages(name)

    def _copy_persons_packages(self, name: bytes) -> None:
        (source,), moves = self._workspace.snapshot.sources.pop(name), self._ground.moves
        if not self._ground.at_checkout_path:
            moves = moves | {os.path.realpath(source): self._tree + b"/" + name}
        if self._is_free(name):
            self._copy_folder(name, source, moves)

    def _copy_folder(self, name: bytes, source: bytes, moves: dict[bytes, bytes]) -> None:
        os.makedirs(os.path.dirname(self._tree + b"/" + name), exist_ok=True)
        self._workspace.snapshot.unwatched.add(name)
        self._workspace.copies.lay_in(name, source, moves)

    def lay_in_loose_files(self, setup: Prepared) -> None:
        workspace, stored = self._workspace, FileTree(setup.place + b"/loose")
        paths = [path for path in setup.loose if self._is_free(path)]
        ignored = workspace.ignored(paths)
        self._copy_files(setup.place + b"/loose", ignored)
        generated = {path: stored.read(path) for path in paths if path not in ignored}
        workspace.adopt(generated)
        workspace.snapshot.generated.update(generated)
        for folder in filter(self._is_free, setup.empty_folders):
            os.makedirs(self._tree + b"/" + folder)
            workspace.snapshot.folders.update((folder, *parents(folder)))

    def lay_in_builds(self, builds: Sequence[Build], changed: set[bytes]) -> None:
        """Then make each source that differs from a build's newer than all that is in the builds.

        `changed` are the files that differ from the person's.
        """
        for build in builds:
            self._lay_in_folder(build.name, build.stack, build.inventory)
        self._drop_stale_libraries(changed)
        self._lay_in_objects(builds, changed)
        newest = max((build.inventory.newest_ns for build in builds), default=0)
        stamp = max(time.time_ns(), newest + MARGIN_NS)
        for path in changed.union(*(build.changed for build in builds)):
            if path in self._workspace.snapshot.entries:
                os.utime(self._tree + b"/" + path, ns=(stamp, stamp), follow_symlinks=False)

    def remove_products(self, build: Build, paths: Iterable[str], written: bytes) -> bool:
        """Take files out of a build that has been laid in. False if that cannot be done.

        For a mounted one, they are masked in the folder that keeps what is `written`.
        """
        is_mounted = build.name in self._workspace.snapshot.sources
        try:
            for path in map(os.fsencode, paths):
                if is_mounted:
                    os.makedirs(os.path.dirname(written + b"/" + path), exist_ok=True)
                    os.mknod(written + b"/" + path, stat.S_IFCHR)
                else:
                    files.overwrite(self._tree, {build.name + b"/" + path: None})
        except OSError:
            return False
        return True

    def _drop_stale_libraries(self, changed: set[bytes]) -> None:
        """Take out each compiled module of the person's that came from a changed source."""
        snapshot = self._workspace.snapshot
        libraries = {
            path_text(path): path
            for path in snapshot.provided - snapshot.private - changed
            if not path.endswith(b".py")
        }
        stale = products.made_from(libraries, map(path_text, changed), ())
        self._workspace.adopt({libraries[text]: None for text in stale})

    def _lay_in_objects(self, builds: Sequence[Build], changed: set[bytes]) -> None:
        """What the person built among their sources, less what is stale."""
        workspace, snapshot = self._workspace, self._workspace.snapshot
        stale = among_sources(workspace, changed).staleness(workspace)
        usual = build_folders_among(workspace.checkout.path, snapshot.ignored_folders, ())
        laid_in = {build.name for build in builds if not build.is_from_setup}
        owners = set(map(owner_of, laid_in)) - {
            owner_of(name) for name in usual if name not in laid_in
        }

        def is_usable(path: bytes) -> bool:
            if path.endswith(b".tsbuildinfo"):  # It claims that the output beside it is there.
                return owner_of(path) in owners
            beside = self._tree + b"/" + owner_of(path).removesuffix(b"__pycache__/")
            is_current = not stale.is_unfit and path_text(path) not in stale.to_remove
            return self._ground.at_checkout_path and is_current and os.path.isdir(beside)

        usable = [path for path in snapshot.objects if is_usable(path)]
        self._copy_files(workspace.checkout.path, filter(self._is_free, usable[:MOST_OBJECTS]))

    def _lay_in_folder(self, name: bytes, stack: list[bytes], inventory: Inventory) -> None:
        snapshot, target = self._workspace.snapshot, self._tree + b"/" + name
        if name not in snapshot.dependencies and not self._is_free(name):
            return
        files.remove(target)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        snapshot.unwatched.add(name)
        if len(stack) > 1 or (not inventory.is_small and self._ground.can_mount):
            snapshot.sources[name] = stack
            return
        snapshot.sources.pop(name, None)
        self._copy_folder(name, stack[0], {})

    def _copy_files(self, root: bytes, paths: Iterable[bytes]) -> None:
        for path in paths:
            os.makedirs(os.path.dirname(self._tree + b"/" + path), exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(root + b"/" + path, self._tree + b"/" + path, follow_symlinks=False)
                self._workspace.snapshot.unwatched.add(path)

    def _is_free(self, path: bytes) -> bool:
        """The change may have put a file, or a link, at the path or on the way to it."""
        place = self._tree + b"/" + path
        return not os.path.lexists(place) and not FileTree(self._tree).obstacle(path, set())
