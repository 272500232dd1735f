"""Getting a workspace's packages and builds, without making any of them twice.

What is made from the project's own files is shared between plans. What is made from a change has
its plan's id in its key, so that it reaches no other.
"""

import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from cleveragents.domain.change import path_text
from cleveragents.domain.check_output import FAILED_OUTPUT_LINES, failure_lines
from cleveragents.domain.errors import CleverAgentsError, listed
from cleveragents.domain.event import EventKind
from cleveragents.domain.installs import Edits, Installed, install_command, removal_commands
from cleveragents.domain.network import parse_endpoint
from cleveragents.domain.packages import input_matcher, is_dropped_from, what_matters
from cleveragents.sandbox.caches import outside_environment
from cleveragents.sandbox.sandbox import Sandbox
from cleveragents.services.execution.project_commands import ProjectCommands
from cleveragents.workspace import files
from cleveragents.workspace.builds import Build, owner_of, persons_builds
from cleveragents.workspace.prepared import Prepared, PreparedStore, collect, mark_used
from cleveragents.workspace.warm_start import Ground, WarmStart
from cleveragents.workspace.workspace import Workspace, differing

NO_INSTALL = "Nothing is installed for the change to {}. If the checks need that, set `setup`"
BASE_BUILD_SECONDS = 24 * 3600
BUILD_FILE = re.compile(
    rb"(^|/)(Makefile|CMakeLists.txt|Cargo.toml|pom.xml|build.gradle(.kts)?|tsconfig.json)$"
)


class SetupError(CleverAgentsError):
    """`setup`, or an install, failed. The message has only a part of its `output`."""

    output = ""


class Preparation:
    """For a workspace that has just been refreshed. With `in_tree`, it copies and never mounts."""

    def __init__(
        self,
        store: PreparedStore,
        commands: ProjectCommands,
        workspace: Workspace,
        *,
        in_tree: bool = False,
    ) -> None:
        self._store, self._commands, self._workspace = store, commands, workspace
        self._plan, self._policy = commands.plan, commands.plan.request.policy
        self._as_checkout = workspace.file_ids()
        self._is_confined = commands.choice.backend is not None
        self._ground = _ground(commands.sandbox(workspace), in_tree=in_tree)
        self._warm_start = WarmStart(workspace, self._ground)
        self.unusable_builds: list[bytes] = []
        self._setup: Prepared | None = None
        self._base_build: Prepared | None = None

    def prepare_base(self) -> None:
        """Find or make what the project's own files call for, before any change is written."""
        if setup := self._policy.setup:
            inputs = self._inputs(self._workspace.snapshot.entries)
            named = {k: v for k, v in self._plan.request.arguments.items() if k in setup}
            self._setup = self._find_or_make(
                ("setup", inputs, named),
                self._is_current,
                lambda: self._run_setup(setup, self._policy.setup_network, None),
            )
        if not (self._plan.project.is_remote and self._plan.checks):
            return
        if self._policy.build_folders or any(map(BUILD_FILE.search, self._as_checkout)):
            checks = [(check.command, check.folder) for check in self._plan.checks]
            self._base_build = self._find_or_make(
                ("build", checks, self._setup and self._setup.place),
                lambda found: found.made_at > time.time() - BASE_BUILD_SECONDS,
                self._run_checks_to_build,
                only_builds=self._policy.build_folders,
            )

    def adopt_change(self, versions: files.Versions) -> None:
        """Write the change, and install its packages if they differ. Raise if that fails."""
        before = self._inputs(versions)
        before_bytes = {path: self._read(path) for path in before}
        self._workspace.adopt(versions)
        self._drop_files_no_longer_generated(before_bytes)
        after = self._inputs(versions)
        manifests = [
            path for path in sorted({*before, *after}) if before.get(path) != after.get(path)
        ]
        copied = self._setup.outdated_by(self._workspace) if self._setup else []
        if broken := self._manifests_naming(path for path in versions if not versions[path]):
            before_bytes |= {path: self._read(path) for path in broken if path not in before_bytes}
            manifests = sorted({*manifests, *broken})
        if manifests or copied:
            edits = {path: (before_bytes.get(path), self._read(path)) for path in manifests}
            self._prepare_change(edits, [*manifests, *map(path_text, copied)])

    def set_up_again(self, outdated: Iterable[Build]) -> bool:
        """Make anew those builds of `setup`'s, if it can run as before. Return whether it did."""
        names = [path_text(build.name) for build in outdated if build.is_from_setup]
        if not names or self._lacks_network:
            return False
        self._prepare_change({}, [f"the sources of {name}" for name in names])
        return True

    def builds(self, *, with_unbuilt_edits: bool = False) -> list[Build]:
        """Where two have one name, what was prepared wins over the person's."""
        now = self._workspace.file_ids()
        changed = differing(self._as_checkout, now)
        found = persons_builds(self._workspace, self._policy.build_folders, changed)
        self.unusable_builds = [b.name for b in found if not self._warm_start.can_use(b)]
        found = [build for build in found if build.name not in self.unusable_builds]
        if with_unbuilt_edits:
            found = [build.with_unbuilt_edits(self._workspace) for build in found]
        for prepared in filter(None, (self._setup, self._base_build)):
            found += prepared.builds(now)
        return list({build.name: build for build in found}.values())

    def lay_in(self, builds: list[Build]) -> None:
        workspace, start = self._workspace, self._warm_start
        start.lay_in_packages(self._setup)
        if self._setup:
            start.lay_in_loose_files(self._setup)
        start.lay_in_builds(builds, differing(self._as_checkout, workspace.file_ids()))

    def remove_products(self, build: Build, paths: Iterable[str]) -> bool:
        return self._warm_start.remove_products(build, paths, bytes(self.written_to(build.name)))

    def written_to(self, name: bytes) -> Path:
        return self._commands.sandbox(self._workspace).layout.written_to(os.fsdecode(name))

    @property
    def _lacks_network(self) -> bool:
        """On a change `setup` runs the agent's code, so it gets only the agent's network."""
        return self._policy.setup_network and not self._can_download

    @property
    def _can_download(self) -> bool:
        names_a_host = any(not parse_endpoint(each).is_local for each in self._policy.endpoints)
        return self._plan.had_network or names_a_host or not self._is_confined

    def _prepare_change(self, manifests: Edits, reasons: list[str]) -> None:
        snapshot, had_network = self._workspace.snapshot, self._plan.had_network
        installed, inputs = self._installed(), self._inputs(snapshot.entries)
        command = self._policy.setup or install_command(
            manifests,
            self._read,
            installed,
            has_network=had_network or bool(self._policy.endpoints),
            is_offline=not self._can_download,
        )
        if not command:
            if snapshot.dependencies:
                self._commands.audience.log(EventKind.NOTICE, NO_INSTALL.format(listed(reasons)))
            return
        present = {path: self._read(path) or b"" for path in inputs}
        script = "\n".join([*removal_commands(manifests, present, installed), command])
        network = had_network and (self._policy.setup_network or not self._policy.setup)

        def install() -> None:
            message = f"The change edits {listed(reasons)}, so it is installed again"
            self._commands.audience.log(EventKind.NOTICE, message)
            try:
                # Starting from nothing also drops any package that the change no longer asks for.
                is_from_nothing = manifests and not self._lacks_network
                self._run_setup(script, network, None if is_from_nothing else self._setup)
            except SetupError as error:
                error.message = f"The change edits {listed(reasons)}. {error.message}"
                raise

        key = (self._plan.id, command, inputs, network)
        self._setup = self._find_or_make(key, self._is_current, install)

    def _drop_files_no_longer_generated(self, old_manifests: dict[str, bytes | None]) -> None:
        """An install left the person files such as `_version.py`, where a manifest told it to."""
        snapshot = self._workspace.snapshot
        for manifest, old in old_manifests.items():
            owner, new = owner_of(os.fsencode(manifest)), self._read(manifest) or b""
            below = (
                path for path in snapshot.provided - snapshot.private if path.startswith(owner)
            )
            self._workspace.adopt(
                {p: None for p in below if is_dropped_from(p[len(owner) :], old or b"", new)}
            )

    def _manifests_naming(self, deleted: Iterable[bytes]) -> set[str]:
        """A Python project cannot be installed without a file that it names, such as its README."""
        pairs = ((path_text(owner_of(p)) + "pyproject.toml", os.path.basename(p)) for p in deleted)
        return {path for path, name in pairs if b'"%s"' % name in (self._read(path) or b"")}

    def _installed(self) -> Installed:
        root, installed = self._workspace.checkout.root, Installed(set(), {})
        names = map(os.fsdecode, self._workspace.snapshot.dependencies)
        places = [(os.path.dirname(name) or ".", root / name) for name in names]
        places[:0] = [(".", outside)] if (outside := outside_environment(root)) else []
        for folder, place in places:
            installed.packages_in.add(folder)
            if (place / "pyvenv.cfg").exists():
                has_pip = (place / "bin/pip").exists()
                installed.pip_in[folder] = "python -m pip" if has_pip else "uv pip"
        if outside and self._read("poetry.lock") is not None:  # Its environment is not on the PATH.
            installed.pip_in["."] = "poetry run python -m pip"
        return installed

    def _read(self, path: str) -> bytes | None:
        is_there = os.fsencode(path) in self._workspace.snapshot.entries
        return self._workspace.original(os.fsencode(path)).content if is_there else None

    def _run_setup(self, command: str, network: bool, on_top_of: Prepared | None) -> None:
        self._warm_start.lay_in_packages(on_top_of)
        outcome = self._commands.run(self._workspace, command, network=network)
        if outcome.exit_code != 0:
            said = "\n".join(failure_lines(outcome.output, FAILED_OUTPUT_LINES))
            error = SetupError(
                f"The setup command `{command}` {outcome.ending}.\n{said}".strip(),
                hint=outcome.advice,
            )
            error.output = outcome.output
            raise error

    def _run_checks_to_build(self) -> None:
        message = "The checks run once without any change, for a build that later plans start from"
        self._commands.audience.log(EventKind.NOTICE, message)
        self.lay_in(self.builds())
        for check in self._plan.checks:
            self._commands.run(self._workspace, check.command, check.folder)

    def _find_or_make(
        self,
        about: object,
        is_usable: Callable[[Prepared], bool],
        make: Callable[[], None],
        only_builds: tuple[str, ...] | None = None,
    ) -> Prepared:
        workspace, sandbox = self._workspace, self._commands.sandbox(self._workspace)
        key = self._commands.key(workspace, about, sandbox.root, self._ground.can_mount)[:32]
        with self._store.turn(key, self._commands.audience.raise_if_stopped):
            for found in self._store.newest_first(key):
                if found.made_at > self._plan.work.retried_at and is_usable(found):
                    break
            else:
                make()
                place, caches = self._store.new_place(key), sandbox.layout.caches
                found = collect(workspace, place, self.written_to, caches, only_builds)
                self._warm_start.lay_in_packages(None)
            mark_used(found, workspace)
        return found

    def _is_current(self, prepared: Prepared) -> bool:
        builds = prepared.builds(self._workspace.file_ids())
        is_stale = any(any(build.staleness(self._workspace)) for build in builds)
        return not (is_stale or prepared.outdated_by(self._workspace))

    def _inputs(self, paths: Iterable[bytes]) -> dict[str, bytes]:
        """What matters in each of those files of the workspace on which an install depends."""
        is_input, entries = input_matcher(self._policy.setup), self._workspace.snapshot.entries
        texts = {path_text(path): path for path in paths if path in entries}
        return {
            text: what_matters(
                text, self._workspace.original(texts[text]).content, self._policy.setup
            )
            for text in sorted(filter(is_input, texts))
        }


def _ground(sandbox: Sandbox, *, in_tree: bool) -> Ground:
    has_overlays = bool(sandbox.backend and sandbox.backend.has_overlays)
    outside = None if has_overlays else outside_environment(sandbox.layout.checkout)
    return Ground(
        has_overlays,
        can_mount=has_overlays and not in_tree,
        at_checkout_path=sandbox.has_namespaces and not in_tree,
        moves={bytes(old): bytes(new) for old, new in sandbox.moved_paths().items()},
        elsewhere={b".venv": bytes(outside)} if outside else {},
    )
