"""The allow-list: all that a workspace's commands see of the machine.

With overlays, commands find their home at its usual path, and each cache takes their writes in a
layer of the workspace's. Without, they get another home, which links to what they may read.
"""

import os
import pwd
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

from cleveragents.sandbox import caches, tool_settings
from cleveragents.sandbox.backend import Backend, Mount, Rules
from cleveragents.sandbox.environment import REDIRECT, SHIMS
from cleveragents.sandbox.launching import LAUNCHERS
from cleveragents.sandbox.layout import Access, Layout
from cleveragents.sandbox.paths import is_under, outermost, real
from cleveragents.sandbox.toolchains import Tools, find_tools

OWN_FILES = (LAUNCHERS, REDIRECT, SHIMS)
NAME_SERVERS = Path("/etc/resolv.conf")
STAND_INS_INSIDE = Path("/run/cleveragents")


class View:
    """What is shown is worked out from the person's files alone, never from the workspace's."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self._layout, self._backend, self._home = layout, backend, Path.home()
        self._stand_ins = layout.stand_ins

    def rules(self, access: Access) -> Rules:
        layout, granted = self._layout, (*access.mounts, *access.readonly_mounts)
        self._make_stand_ins(granted)
        readable = [*self._tools.shown, *layout.mounts, *access.readonly_mounts, *OWN_FILES]
        readable += [NAME_SERVERS] if access.network else []
        readable += self._files_outside_the_workspace()
        masked = [*self._tools.masked, *tool_settings.system_files_with_credentials()]
        named = set(map(real, (*layout.mounts, *granted, *self._settings)))
        masked = [path for path in masked if path not in named]
        rules = Rules(
            start=self.root / layout.folder,
            readable=list(filter(os.path.exists, readable)),
            writable=list(filter(os.path.exists, access.mounts)),
            masked=[*masked, *filter(os.path.exists, layout.hidden)],
            network=access.network,
        )
        if self._backend.has_namespaces:
            return rules._replace(mounts=list(self._mounts()), links=list(self._links()))
        own = (layout.tree, layout.scratch, self._stand_ins, *(each.own for each in self._caches))
        locks = caches.pnpm_locks() if self._pnpm_store else ()
        return rules._replace(writable=[*rules.writable, *own, *locks])

    @property
    def root(self) -> Path:
        return self._layout.checkout if self._backend.has_namespaces else self._layout.tree

    def variables(self) -> dict[str, str]:
        """Those that lead a command to its home and its caches."""
        # No link can be made from a cache into the workspace. uv would warn, and pnpm would make
        # a new store in the project.
        env = {"UV_LINK_MODE": "copy"} if self._backend.has_overlays else {}
        places = {}
        if store := self._pnpm_store:
            places["pnpm_config_store_dir"] = store
            # Before 11 it reads npm's name for this, about which npm itself warns.
            if not (store / "v11").exists() or (store / "v10").exists() or (store / "v3").exists():
                places["npm_config_store_dir"] = store
        if self._backend.has_overlays:
            return env | {name: str(path) for name, path in places.items()}
        named = {name: os.environ.get(name, "") for name in caches.VARIABLES}
        places |= {name: Path(value) for name, value in named.items() if os.path.isabs(value)}
        places["HOME"] = self._home
        return {name: str(self._stand_in(path)) for name, path in places.items()}

    def moved_paths(self) -> dict[Path, Path]:
        """Each path that installed packages record, with where commands find it instead."""
        store = None if self._backend.has_overlays else self._pnpm_store
        return {store: self._stand_in(store)} if store else {}

    def as_on_host(self, path: Path) -> Path:
        """The person's path for which one that a command named stands."""
        if not path.is_absolute() and (self._backend.has_namespaces or ".." not in path.parts):
            return real(self._layout.checkout / self._layout.folder / path)
        if is_under(path, [self._stand_ins]):
            return "/" / path.relative_to(self._stand_ins)
        return path

    def hides(self, access: Access) -> Callable[[Path], bool]:
        """A test for the person's files that a command cannot read, and that `mounts` can show."""
        rules, layout = self.rules(access), self._layout
        others = (layout.checkout, *layout.hidden, *(cache.path for cache in self._caches))
        shown = list(map(real, (*rules.readable, *rules.writable, *others)))
        return lambda path: not (is_under(real(path), shown) or is_under(layout.checkout, [path]))

    @cached_property
    def _tools(self) -> Tools:
        layout = self._layout
        environments = [layout.checkout / name for name in layout.dependencies]
        environments += filter(None, [caches.outside_environment(layout.checkout)])
        own = (str(each / "bin") for each in environments)
        found = find_tools(
            self._home, [*own, *os.environ.get("PATH", os.defpath).split(os.pathsep)]
        )
        too_wide = [real(self._home), layout.checkout, Path("/tmp")]
        with suppress(KeyError):  # A container may run as a user that has no entry.
            too_wide.append(real(Path(pwd.getpwuid(os.getuid()).pw_dir)))

        def is_tool(path: Path) -> bool:
            if str(path) == "/usr":  # Which is where many images keep the project.
                return True
            place = real(path)
            holds_more = place == Path("/") or any(is_under(each, [place]) for each in too_wide)
            return not (holds_more or is_under(place, [layout.checkout]))

        return found._replace(shown=tuple(filter(is_tool, found.shown)))

    @cached_property
    def _caches(self) -> list[caches.Cache]:
        only_called_for = not self._backend.has_overlays
        found = list(caches.find_caches(self._layout, self._home, only_called_for=only_called_for))
        apart = [each for each in found if not is_under(real(each.path), [self._layout.checkout])]
        return [each for each in apart if each.path not in (self._home, *self._home.parents)]

    @cached_property
    def _pnpm_store(self) -> Path | None:
        is_used = (self._layout.checkout / "pnpm-lock.yaml").exists()
        return caches.locate(caches.PNPM, self._home) / "store" if is_used else None

    @cached_property
    def _settings(self) -> dict[Path, bytes]:
        return tool_settings.settings_files(self._home)

    @cached_property
    def _own_files(self) -> dict[Path, bytes]:
        return self._settings | {self._home / ".gitconfig": self._layout.git_config}

    def _files_outside_the_workspace(self) -> Iterator[Path]:
        if not self._backend.has_namespaces:
            yield from (source for source, _ in self._layout.borrowed)
            # Tools also look in the folders above the workspace, and stop at a file that is closed.
            yield from filterfalse(tool_settings.may_have_credentials, self._settings)
        if not self._backend.has_overlays:
            yield from (folder for cache in self._caches if cache.depth for folder in cache.below)

    def _mounts(self) -> Iterator[Mount]:
        layout = self._layout
        yield Mount(layout.scratch, Path("/tmp"))
        yield Mount(layout.tree, layout.checkout)
        yield from (Mount(source, seen, is_writable=False) for source, seen in layout.borrowed)
        for name, below in layout.sources.items():
            point = layout.tree / name
            # An agent may have put a link where the folder goes, which a mount would follow.
            if real(point) == point and point.parent.is_dir() and all(map(os.path.isdir, below)):
                point.mkdir(exist_ok=True)
                yield Mount(layout.written_to(name), layout.checkout / name, below)
        if self._backend.has_overlays:
            yield Mount(self._stand_ins, STAND_INS_INSIDE)
            yield from (
                Mount(each.own, real(each.path), each.below, may_be_masked=True)
                for each in self._caches
            )
        else:
            own = (self._stand_ins, *(each.own for each in self._caches))
            yield from (Mount(folder, folder) for folder in own)

    def _links(self) -> Iterator[tuple[Path, Path]]:
        """Each path that is to lead to another. A folder that leads to itself is just there."""
        yield from ((path, real(path)) for path in (self._home, Path("/var/tmp")))
        if self._backend.has_overlays:
            yield from ((cache.path, real(cache.path)) for cache in self._caches)
            for path in self._own_files:
                yield path, STAND_INS_INSIDE / path.relative_to("/")

    def _stand_in(self, path: Path) -> Path:
        return self._stand_ins / path.relative_to("/")

    def _make_stand_ins(self, granted: Iterable[Path]) -> None:
        """Commands can write there, so after the first one no link in it may be followed."""
        is_moved = not self._backend.has_overlays
        if not self._stand_ins.exists():
            self._stand_in(self._home).mkdir(parents=True, exist_ok=True)
            for path, content in self._own_files.items():
                self._stand_in(path).parent.mkdir(parents=True, exist_ok=True)
                self._stand_in(path).write_bytes(content)
            for cache in self._caches if is_moved else ():
                if not cache.own.exists():
                    caches.fill_with_links(cache.own, cache.below, cache.depth)
                self._link(cache.path, cache.own)
            granted = (*granted, *self._tools.shown, *self._layout.mounts)
        for cache in self._caches:
            cache.own.mkdir(parents=True, exist_ok=True)
        if is_moved:
            for path in outermost(p for p in granted if is_under(p, [self._home]) and p.exists()):
                self._link(path, path)

    def _link(self, path: Path, target: Path) -> None:
        link = self._stand_in(path)
        if real(link.parent) == link.parent:
            with suppress(OSError):  # Something is there already.
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(target)
