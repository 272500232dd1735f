"""The clean room, which is the only place where a check ever runs.

It is a workspace of its own, made from a snapshot and some versions of files. Nothing in it has
been in an agent's reach. It starts warm, and three rules keep an old product from passing for new:

1. A source that differs from a build's is newer than everything in that build.
2. Stale products are removed first, or the whole folder is left out. See `domain/products.py`.
3. Where they can only be written over, and no check does so, the checks run again without it.
"""

import os
import re
import shlex
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cleveragents.domain.change import path_text
from cleveragents.domain.check_output import FAILED_OUTPUT_LINES, failure_lines
from cleveragents.domain.errors import listed
from cleveragents.domain.event import EventKind
from cleveragents.domain.products import Staleness, is_build_rules, redefined_cmake_options
from cleveragents.domain.revision import Check
from cleveragents.services.execution.preparation import Preparation, SetupError
from cleveragents.services.execution.project_commands import ProjectCommands
from cleveragents.services.execution.workbench import Workbench
from cleveragents.workspace import builds, files
from cleveragents.workspace.builds import Build
from cleveragents.workspace.workspace import Workspace

PASSED_OUTPUT_CHARS, WHOLE_OUTPUT_CHARS = 1_000, 16_000_000
CONFIGURES_CMAKE = re.compile(r"\bcmake\b(?! +(--build|--install|-E)\b)")
ONLY_BUILDS = re.compile(r"\bcmake +--build|\b(make|ninja)\b.* -C|\bcd +\S*build")


class Result(NamedTuple):
    check: Check
    whole_output: str


class CleanRoom:
    """Runs the plan's checks on the snapshot of `base`. The tree of `base` is never read."""

    def __init__(self, workbench: Workbench, commands: ProjectCommands, base: Workspace) -> None:
        self._workbench, self._commands, self._base = workbench, commands, base
        self._plan = commands.plan
        self._left_out: set[bytes] = set()  # The topmost real folder of each such build.
        self._has_seen_a_rebuild = False

    def run(self, versions: files.Versions) -> list[Result]:
        """Each further round leaves out another build, or is the one after a person's rebuild."""
        while True:
            with self._workbench.fresh_like(self._base, self._plan) as room:
                if (results := self._round(room, versions)) is not None:
                    return results

    def _round(self, room: Workspace, versions: files.Versions) -> list[Result] | None:
        """The results, or None if they cannot be relied on and there must be another round."""
        preparation = self._workbench.preparation(self._commands, room)
        room.become_like(self._base)
        preparation.prepare_base()
        try:
            preparation.adopt_change(versions)
            found = self._judge_builds(room, preparation)
            if preparation.set_up_again(build for build, _ in found if self._is_left_out(build)):
                found = self._judge_builds(room, preparation)
        except SetupError as error:
            return self._all_failed(error)
        used = [(build, stale) for build, stale in found if not self._is_left_out(build)]
        preparation.lay_in([build for build, _ in used])
        if self._leave_out(
            b for b, stale in used if not preparation.remove_products(b, stale.to_remove)
        ):
            return None
        if unused := [
            path_text(b.name) for b, stale in found if self._is_left_out(b) and any(stale)
        ]:
            self._notice(f"The checks start without {listed(unused)}, which is out of date")

        for build in (build for build, stale in used if stale.must_configure):
            self._configure_again(room, build)
        began_ns = time.time_ns()
        results = [self._check(room, check) for check in self._plan.checks]
        has_passed = all(result.check.passed for result in results)
        doubtful = list(self._doubtful(room, preparation, found, began_ns, has_passed=has_passed))
        mounted = [build for build, _ in used if build.name in room.snapshot.sources]
        if not has_passed and (absent := list(map(path_text, preparation.unusable_builds))):
            self._notice(f"This sandbox cannot provide {listed(absent)}, so a check must make it")
        if not has_passed:  # A mount can be emptied, and not deleted.
            doubtful += [
                b for b in mounted if builds.is_emptied(b, bytes(preparation.written_to(b.name)))
            ]
        must_run_again = self._leave_out(doubtful)
        return None if self._person_has_rebuilt(mounted) or must_run_again else results

    def _all_failed(self, error: SetupError) -> list[Result]:
        self._notice(headline := error.message.partition("\n")[0])
        failed = (
            Check(check.command, check.folder, False, error.message, advice=error.hint)
            for check in self._plan.checks
        )
        return [Result(check, f"{headline}\n{error.output}") for check in failed]

    def _doubtful(
        self,
        room: Workspace,
        preparation: Preparation,
        found: list[tuple[Build, Staleness]],
        began_ns: int,
        *,
        has_passed: bool,
    ) -> Iterator[Build]:
        """The stale builds that the checks did not mend, and that may have decided the verdict."""
        for build, stale in (each for each in found if any(each[1])):
            places = bytes(room.tree) + b"/" + build.name, bytes(preparation.written_to(build.name))
            written = builds.inventory(*places, written_after_ns=began_ns).files
            if self._is_left_out(build):
                self._remember(build, is_never_rebuilt=not written and not stale.is_unfit)
            elif (build.is_from_setup and not (written or has_passed)) or (
                has_passed and not stale.is_mended_by(written)
            ):
                yield build
            elif not (written or has_passed):
                self._notice(f"{path_text(build.name)} is out of date, and no check has rebuilt it")

    def _judge_builds(
        self, room: Workspace, preparation: Preparation
    ) -> list[tuple[Build, Staleness]]:
        """Each build with what is stale in it. Any that is of no use is left out."""
        script = "\n".join(check.command for check in self._plan.checks)
        # A check that is a script or a target of make's may well configure too.
        configures = bool(CONFIGURES_CMAKE.search(script) or not ONLY_BUILDS.search(script))
        found = [
            (build, build.staleness(room, configures_cmake=configures))
            for build in preparation.builds(with_unbuilt_edits=True)
        ]
        self._leave_out(
            build
            for build, stale in found
            if stale.is_unfit or (not stale.is_mended_by(()) and self._mark(build).exists())
        )
        return found

    def _configure_again(self, room: Workspace, build: Build) -> None:
        """The person's own choices stay in CMake's cache. If this fails, so will the build."""
        options = set()
        for path in build.changed & room.snapshot.entries.keys():
            if is_build_rules(text := path_text(path)):
                old = files.read(room.checkout.path + b"/" + path)
                before, after = old.content if old else b"", room.original(path).content
                options |= redefined_cmake_options(text, before, after)
        forgetting = (f"-U{name}" for name in sorted(options))
        self._commands.run(room, shlex.join(["cmake", *forgetting, f"./{os.fsdecode(build.name)}"]))

    def _leave_out(self, unfit: Iterable[Build]) -> bool:
        """Return whether there were any."""
        places = [build.stack[-1] for build in unfit]
        self._left_out.update(places)
        return bool(places)

    def _is_left_out(self, build: Build) -> bool:
        return build.stack[-1] in self._left_out

    def _mark(self, build: Build) -> Path:
        return self._workbench.never_rebuilt(self._plan, build.name)

    def _remember(self, build: Build, *, is_never_rebuilt: bool) -> None:
        """Later plans need not find out by a second round that these checks never build it."""
        if is_never_rebuilt:
            self._mark(build).parent.mkdir(mode=0o700, exist_ok=True)
            self._mark(build).touch()
        else:
            self._mark(build).unlink(missing_ok=True)

    def _person_has_rebuilt(self, mounted: list[Build]) -> bool:
        """An overlay shows their folder as it changes. After a second time, do without it."""
        live = [
            build for build in mounted if build.stack[0].startswith(self._base.checkout.path + b"/")
        ]
        moved = [build for build in live if builds.inventory(*build.stack) != build.inventory]
        if moved:
            self._notice("Your own build changed while the checks ran, so they run again")
        if self._has_seen_a_rebuild:
            self._leave_out(moved)
        self._has_seen_a_rebuild |= bool(moved)
        return bool(moved)

    def _check(self, room: Workspace, check: Check) -> Result:
        """Each check starts from the files that would land, and what earlier ones built."""
        began, printed, room_left = time.monotonic(), [], WHOLE_OUTPUT_CHARS

        def keep(text: str) -> None:
            nonlocal room_left
            if room_left > 0:
                printed.append(text)
            room_left -= len(text)

        outcome = self._commands.run(room, check.command, check.folder, on_output=keep)
        seconds, passed = round(time.monotonic() - began, 2), outcome.exit_code == 0
        verdict = "passed" if passed else f"failed: it {outcome.ending}"
        message = f"Check `{check.command}` {verdict} ({seconds:.1f}s)"
        self._commands.audience.log(EventKind.CHECKED, message)
        if edited := room.undo_edits():
            self._notice(
                f"Check `{check.command}` rewrote {listed(map(path_text, edited))}. "
                "Its edits are no part of the change"
            )
        whole = "".join(printed)
        whole += f"\n[The middle is left out]\n{outcome.output[-40_000:]}" if room_left < 0 else ""
        whole += f"\n[It {outcome.ending}]" if outcome.needs_explaining else ""
        gist, advice = _gist(whole, passed), outcome.advice
        return Result(
            Check(check.command, check.folder, passed, gist, seconds, advice=advice), whole
        )

    def _notice(self, message: str) -> None:
        self._commands.audience.log(EventKind.NOTICE, message)


def _gist(output: str, passed: bool) -> str:
    if passed:
        return output[-PASSED_OUTPUT_CHARS:]
    lines = failure_lines(output, FAILED_OUTPUT_LINES)
    return output if lines == output.rstrip().splitlines() else "\n".join(lines)
