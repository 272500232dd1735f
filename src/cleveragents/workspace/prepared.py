"""What `setup`, an install or a remote project's first build made, kept for later workspaces."""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import escape, glob
from pathlib import Path

import msgspec

from cleveragents.domain.change import parents, path_text
from cleveragents.domain.packages import input_matcher
from cleveragents.domain.products import may_be_generated_from
from cleveragents.workspace import builds, bulk, files
from cleveragents.workspace.builds import Build, Inventory
from cleveragents.workspace.listing import BUILT, holds_packages
from cleveragents.workspace.workspace import FileIds, Workspace, differing

# What installing leaves behind whatever the sources say.
BY_PRODUCT = re.compile(r"(^|/)(__pycache__|\.husky|[^/]*\.egg-info)/|[.-]lock(\.\w+)?$")
MOST_KEPT = 8
IDLE_SECONDS = 14 * 24 * 3600


class Prepared(msgspec.Struct):
    """It is stored under `place`, was made from the files in `file_ids`, and never changes.

    `stacks` has each folder with the real ones that it is made of, lowest first. Those that are not
    `packages` count as builds. `loose` files are in none of them. `caches` has what it added to
    the tools' caches, lowest first.
    """

    place: bytes
    made_at: float
    file_ids: FileIds
    stacks: dict[bytes, list[bytes]] = {}
    inventories: dict[bytes, Inventory] = {}
    packages: set[bytes] = set()
    loose: list[bytes] = []
    empty_folders: list[bytes] = []
    is_from_setup: bool = True
    caches: list[bytes] = []

    def builds(self, now: FileIds) -> list[Build]:
        changed = differing(self.file_ids, now)
        return [
            Build(name, stack, self.inventories[name], changed, self.is_from_setup)
            for name, stack in self.stacks.items()
            if name not in self.packages
        ]

    def outdated_by(self, workspace: Workspace) -> list[bytes]:
        """The changed files of which it has an installed copy, or may have a product."""
        changed = differing(self.file_ids, workspace.file_ids()).difference(self.loose)
        loose = [path_text(path) for path in self.loose if not BUILT.search(path)]
        layers = (layer for name in self.packages for layer in self.stacks[name])
        sites = [site for layer in layers for site in glob(escape(layer) + b"/lib/*/site-packages")]

        def is_installed(path: bytes) -> bool:
            tops = (b"", *(folder + b"/" for folder in parents(path)))
            copies = (site + b"/" + path[len(top) :] for top in tops for site in sites)
            algorithm, original = workspace.checkout.object_format, self.file_ids[path][1]
            return any(
                bulk.identify(c, algorithm)[1] == original for c in filter(os.path.isfile, copies)
            )

        known = changed & self.file_ids.keys() if sites else ()
        built = [path for build in self.builds(self.file_ids) for path in _files_of(build)]
        generated = [path for path in (*loose, *built) if not BY_PRODUCT.search(path)]
        is_manifest = input_matcher(None)  # The key of what was prepared covers those.
        texts = {text: path for path in changed if not is_manifest(text := path_text(path))}
        sources = may_be_generated_from(generated, texts)
        return sorted({*filter(is_installed, known), *map(texts.__getitem__, sources)})


def _files_of(build: Build) -> list[str]:
    return [f"{path_text(build.name)}/{path}" for path in build.inventory.files]


def collect(
    workspace: Workspace,
    place: Path,
    written_to: Callable[[bytes], Path],
    caches: Path,
    only_builds: tuple[str, ...] | None = None,
) -> Prepared:
    """Move what a command has made out of the workspace, and undo its edits to the project's files.

    With `only_builds`, take just the usual build folders and those that match these patterns.
    """
    snapshot, tree = workspace.snapshot, bytes(workspace.tree)
    workspace.undo_edits()
    sizes, new_folders = workspace.touched()
    ignored = {path[:-4] for path in workspace.ignored(name + b"/new" for name in new_folders)}
    names = {name for name in ignored if ignored.isdisjoint(parents(name))}
    names |= {
        name
        for name in (*snapshot.unwatched, *snapshot.sources)
        if files.is_folder(tree + b"/" + name)
    }
    made = Prepared(
        bytes(place), time.time(), workspace.file_ids(), is_from_setup=only_builds is None
    )
    if only_builds is None:
        new = sizes.keys() - snapshot.entries.keys()
        made.loose = sorted(path for path in new if names.isdisjoint(parents(path)))
        outside = (name for name in new_folders if names.isdisjoint((name, *parents(name))))
        made.empty_folders = sorted(name for name in outside if not os.listdir(tree + b"/" + name))
        made.packages = {
            n for n in names if n in snapshot.packages or holds_packages(tree + b"/" + n)
        }
    else:
        names = set(builds.build_folders_among(tree, list(names), only_builds))
    if only_builds is None and caches.is_dir():
        _move(bytes(caches), made.place + b"/caches")
        made.caches = [*snapshot.earlier_caches, made.place + b"/caches"]
    for path in made.loose:
        _move(tree + b"/" + path, made.place + b"/loose/" + path)
    for number, name in enumerate(sorted(names)):
        kept, below = made.place + b"/%d" % number, snapshot.sources.get(name, [])
        if os.listdir(tree + b"/" + name) or not below:
            _move(tree + b"/" + name, kept)
            made.stacks[name] = [kept]
        elif written_to(name).is_dir() and any(written_to(name).iterdir()):
            _move(bytes(written_to(name)), kept)
            made.stacks[name] = [*below, kept]
        else:
            made.stacks[name] = below
        found = builds.inventory(*made.stacks[name])
        is_packages = name in made.packages
        made.inventories[name] = msgspec.structs.replace(found, files={}) if is_packages else found
    workspace.put(dict.fromkeys(sizes.keys() - snapshot.entries.keys()))
    for folder in sorted(new_folders, reverse=True):
        with suppress(OSError):
            os.rmdir(tree + b"/" + folder)
    (place / "record").write_bytes(msgspec.msgpack.encode(made))
    return made


def _move(source: bytes, target: bytes) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.rename(source, target)


class PreparedStore:
    """A folder for each key, and in it one for each time that it was made."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def turn(self, key: str, while_waiting: Callable[[], None]) -> Iterator[None]:
        """Held while one is looked for and made, so that plans which start together share it."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        while True:
            (self._folder / key).mkdir(exist_ok=True)
            with ExitStack() as held:
                try:
                    held.enter_context(
                        files.locked(self._folder / key, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    )
                except (BlockingIOError, FileNotFoundError):
                    while_waiting()
                    time.sleep(0.05)
                    continue
                yield
                return

    def newest_first(self, key: str) -> Iterator[Prepared]:
        for record in sorted(self._folder.glob(f"{key}/*/record"), reverse=True):
            with suppress(OSError, msgspec.DecodeError):
                found = msgspec.msgpack.decode(record.read_bytes(), type=Prepared)
                if all(os.path.isdir(layer) for stack in found.stacks.values() for layer in stack):
                    yield found

    def new_place(self, key: str) -> Path:
        (place := self._folder / key / str(time.time_ns())).mkdir(parents=True)
        return place

    def trim(self, workspaces: Path, keep: int = MOST_KEPT) -> None:
        """Delete all but the `keep` used most lately, unless a workspace still rests on one."""
        used = {place: files.status(bytes(place)) for place in self._folder.glob("*/*")}
        times = {place: found.st_mtime for place, found in used.items() if found}
        for rank, place in enumerate(sorted(times, key=times.__getitem__, reverse=True)):
            if rank >= keep or times[place] < time.time() - IDLE_SECONDS:
                with suppress(OSError), files.locked(place.parent, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    if not any(workspaces.glob(f"*/*/rests-on/{place.name}")):
                        files.remove(place / "record")
                        files.remove(place)


def mark_used(prepared: Prepared, workspace: Workspace) -> None:
    """Keep it until the workspace is refreshed or deleted."""
    os.utime(prepared.place)
    (workspace.folder / "rests-on").mkdir(exist_ok=True)
    (workspace.folder / "rests-on" / os.fsdecode(os.path.basename(prepared.place))).touch()
