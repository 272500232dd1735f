"""Which files make up a checkout as the person sees it."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

from cleveragents.domain.change import parents
from cleveragents.workspace import bulk, files
from cleveragents.workspace.cores import spread
from cleveragents.workspace.git import Git, ignored

DEPENDENCY_NAMES = frozenset((b"node_modules", b".venv", b"venv", b"vendor", b"bower_components"))
DEPENDENCY_ENDINGS = (b"/vendor/bundle", b"/.yarn", b"/.yarn/cache", b"/.yarn/unplugged")
INCLUDE_FILE = ".worktreeinclude"
# Ignored files that installing a project leaves among its sources, and that importing it needs.
BUILT = re.compile(
    rb"(\.egg-info/|\.(so|pyd|node)|(^|/)(_?version\.py|\.pnp\.[\w.]+|\.yarn/install-state\.gz))$"
)
# Ignored files that tell an agent how to work here.
GUIDANCE = re.compile(
    rb"(^|/)((AGENTS|CLAUDE|GEMINI)(\.local|\.override)?\.md|\.(agents|claude)/(skills|rules)/)$"
)
AGENT_FOLDER = re.compile(rb"(^|/)\.(agents|claude)/$")
# Ignored files that a build leaves among its sources, and that spare the next one some work.
OBJECT = re.compile(rb"\.(o|lo|d|tsbuildinfo)$")
BUILD_NAME = re.compile(
    rb"_?build(dir|[-_.].*)?|cmake-build-.*|target|dist|out|obj|lib|esm?|cjs"
    rb"|\.(gradle|next|nuxt|svelte-kit|deps|libs|mypy_cache)"
)
LS_FILES = ("-c", "core.fsmonitor=false", "ls-files", "-z")


class Listing:
    """Tracked and untracked files, through submodules and nested repositories.

    `signatures` has one entry for each file. The `provided` among them are ignored files that the
    project's commands need, and the `private` among those were asked for in `.worktreeinclude`.
    The other ignored things that may be of use are `ignored_folders` and `objects`.
    `nested` are the `submodules` that hold a repository, each before those inside it.
    """

    def __init__(self, root: Path, leave_out: Path) -> None:
        self._root = os.fsencode(root)
        self.signatures: dict[bytes, int] = {}
        self.provided: set[bytes] = set()
        self.private: set[bytes] = set()
        self.absent: list[bytes] = []
        self.dependencies: list[bytes] = []
        self.ignored_folders: list[bytes] = []
        self.objects: list[bytes] = []
        self.submodules: list[bytes] = []
        self.nested: list[bytes] = []
        self._leave_out = os.fsencode(os.path.relpath(leave_out, root)) + b"/"
        self._add_repository(b"")

    def _add_repository(self, prefix: bytes) -> None:
        git = Git(Path(os.fsdecode(self._root + b"/" + prefix)))
        others = (*LS_FILES, "--others", "--exclude-standard")
        with ThreadPoolExecutor() as pool:
            untracked = pool.submit(git.records, *others)
            excluded = pool.submit(git.records, *others, "--ignored", "--directory")
            self.absent += self._add(prefix, git.records(*LS_FILES))
        loose = [
            path for path in untracked.result() if not (prefix + path).startswith(self._leave_out)
        ]
        # A pattern such as `node_modules/` does not ignore a link of that name.
        linked = [path for path in loose if _is_link_to_packages(self._root + b"/" + prefix + path)]
        loose = [path for path in loose if path not in linked] if linked else loose
        self._add(prefix, loose)
        self._drop_files_behind_links([prefix + path for path in loose])
        self._add_ignored(git, prefix, [*excluded.result(), *linked])

    def _add(self, prefix: bytes, paths: list[bytes]) -> list[bytes]:
        """Take in the paths that are on disk, and return those that are not."""
        base, missing = self._root + b"/", []
        paths = [prefix + path for path in paths] if prefix else paths
        for path, signature in zip(paths, spread(bulk.signatures, paths, self._root), strict=True):
            if signature is not None:
                self.signatures[path] = signature
            elif (found := files.status(base + path)) is None:
                missing.append(path)
            elif stat.S_ISDIR(found.st_mode):
                folder = path.rstrip(b"/")
                self.submodules.append(folder)
                if os.path.exists(base + folder + b"/.git"):
                    self.nested.append(folder)
                    self._add_repository(folder + b"/")
        return missing

    def _drop_files_behind_links(self, untracked: list[bytes]) -> None:
        """When a link has replaced a tracked folder, the folder's files are gone."""
        links = tuple(path + b"/" for path in untracked if os.path.islink(self._root + b"/" + path))
        for path in [path for path in self.signatures if path.startswith(links)] if links else ():
            del self.signatures[path]

    def _add_ignored(self, git: Git, prefix: bytes, entries: list[bytes]) -> None:
        """`entries` name a wholly ignored folder once, with a closing slash."""
        dependencies: set[bytes] = set()
        for entry in (*entries, *self._guidance_within(prefix, entries)):
            path = entry.rstrip(b"/")
            if dependencies.intersection(parents(path)):
                continue
            if _is_dependency(git, entry):
                dependencies.add(path)
            elif entry.endswith(b".so") and os.path.islink(self._root + b"/" + prefix + path):
                continue  # It leads to a numbered library, which the build makes again with it.
            elif BUILT.search(entry) or GUIDANCE.search(entry):
                top = self._root + b"/" + prefix
                walk = os.walk(top + path) if entry != path else ()
                inside = [at[len(top) :] + b"/" + name for at, _, names in walk for name in names]
                self._provide(prefix, inside if entry != path else [path])
            elif entry.endswith(b"__pycache__/"):
                inside = glob(b"*.pyc", root_dir=self._root + b"/" + prefix + entry)
                self.objects += [prefix + entry + name for name in inside]
            elif entry != path:
                self.ignored_folders.append(prefix + path)
            elif OBJECT.search(entry):
                self.objects.append(prefix + path)
        self.dependencies += sorted(prefix + path for path in dependencies)
        if (git.folder / INCLUDE_FILE).is_file():
            self.private |= self._provide(prefix, included(git, dependencies))

    def _guidance_within(self, prefix: bytes, entries: list[bytes]) -> list[bytes]:
        """Of an agent's wholly ignored folder, the parts that hold no settings."""
        folders, parts = filter(AGENT_FOLDER.search, entries), (b"skills/", b"rules/", b"CLAUDE.md")
        inside = (folder + part for folder in folders for part in parts)
        return [path for path in inside if os.path.exists(self._root + b"/" + prefix + path)]

    def _provide(self, prefix: bytes, paths: list[bytes]) -> set[bytes]:
        new = [path for path in paths if prefix + path not in self.signatures and path[-1:] != b"/"]
        self._add(prefix, new)
        added = {prefix + path for path in new} & self.signatures.keys()
        self.provided |= added
        return added


def included(git: Git, leaving_out: Iterable[bytes]) -> list[bytes]:
    """The untracked files that `.worktreeinclude` matches."""
    outside = (b":(exclude,literal)" + path for path in leaving_out)
    matching = ("--others", "--ignored", f"--exclude-from={INCLUDE_FILE}")
    return git.records(*LS_FILES, *matching, "--", *outside)


def by_repository(nested: Sequence[bytes], paths: Iterable[bytes]) -> dict[bytes, list[bytes]]:
    """The paths from the top of their own repository, under that top: empty, or ending in `/`."""
    tops = [folder + b"/" for folder in reversed(nested)]
    grouped: dict[bytes, list[bytes]] = {}
    for path in paths:
        top = next(filter(path.startswith, tops), b"")
        grouped.setdefault(top, []).append(path[len(top) :])
    return grouped


def holds_packages(place: bytes) -> bool:
    is_named = os.path.basename(place) in DEPENDENCY_NAMES or place.endswith(DEPENDENCY_ENDINGS)
    return (is_named and os.path.isdir(place)) or os.path.isfile(place + b"/pyvenv.cfg")


def _is_link_to_packages(place: bytes) -> bool:
    is_named = place.endswith((b"/node_modules", b"/.venv"))
    return is_named and os.path.islink(place) and os.path.isdir(place)


def _is_dependency(git: Git, entry: bytes) -> bool:
    path = entry.rstrip(b"/")
    place = os.fsencode(git.folder) + b"/" + path
    if os.path.isfile(place + b"/pyvenv.cfg"):
        return True
    if not holds_packages(place):
        return False
    # Git also names a folder whose files merely happen to be ignored. New work may go in that one.
    return entry == path or bool(ignored(git, [entry + b"new"]))
