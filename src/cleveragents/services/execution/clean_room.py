"""The clean room, which is the only place where a check ever runs.

It is a workspace of its own, made from a snapshot and some versions of files. Nothing in it has
been in an agent's reach. It starts warm, and three rules keep an old product from passing for new:

1. A source that differs from a build's is newer than everything in that build.
2. A build that has a deleted source's products is left out.
3. If a build is out of date and no check rebuilds it, the checks run again without it.
"""

import re
import time
from typing import NamedTuple

from cleveragents.domain.change import path_text
from cleveragents.domain.check_output import failure_lines
from cleveragents.domain.errors import listed
from cleveragents.domain.event import EventKind
from cleveragents.domain.revision import Check
from cleveragents.services.execution.preparation import SetupError
from cleveragents.services.execution.project_commands import ProjectCommands
from cleveragents.services.execution.workbench import Workbench
from cleveragents.workspace import builds, files
from cleveragents.workspace.builds import Build
from cleveragents.workspace.workspace import Workspace

PASSED_OUTPUT_CHARS, FAILED_OUTPUT_LINES, WHOLE_OUTPUT_CHARS = 1_000, 120, 16_000_000
CANNOT_DELETE_A_MOUNT = re.compile("resource busy|EBUSY|Failed to delete|Unable to delete", re.I)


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
        preparation = self._workbench.preparation(self._commands, room)
        room.become_like(self._base)
        preparation.prepare_base()
        try:
            preparation.adopt_change(versions)
            outdated = [build for build in preparation.builds() if self._is_unfit(room, build)]
            self._left_out.update(build.stack[-1] for build in outdated)
            preparation.set_up_again(outdated)
        except SetupError as error:
            self._notice(error.message.partition("\n")[0])
            said = f"{error.message}\n{error.hint or ''}".strip()
            return [
                Result(Check(c.command, c.folder, False, said), said) for c in self._plan.checks
            ]
        every = preparation.builds()
        used = [build for build in every if build.stack[-1] not in self._left_out]
        preparation.lay_in(used)
        if unused := [path_text(b.name) for b in every if b not in used and b.is_out_of_date]:
            self._notice(
                f"The checks start without {listed(unused)}, which the change makes out of date"
            )
        results = [self._check(room, check) for check in self._plan.checks]

        def is_rebuilt(build: Build) -> bool:
            places = bytes(room.tree) + b"/" + build.name, bytes(preparation.written_to(build.name))
            written = builds.inventory(*places, newer_than_ns=build.inventory.newest_ns)
            return build.has_product_of(build.changed, written.names)

        for build in outdated:
            self._remember(build, is_rebuilt=build in every and is_rebuilt(build))
        has_passed = all(result.check.passed for result in results)
        # A failure may be a compiler's, which would only fail again, and more slowly.
        suspects = (b for b in used if b.is_out_of_date and (has_passed or b.is_from_setup))
        stale = [build for build in suspects if not is_rebuilt(build)]
        mounted = [build for build in used if build.name in room.snapshot.sources]
        if any(CANNOT_DELETE_A_MOUNT.search(r.check.output) for r in results if not r.check.passed):
            stale += mounted
        self._left_out.update(build.stack[-1] for build in stale)
        return None if self._person_has_rebuilt(mounted) or stale else results

    def _is_unfit(self, room: Workspace, build: Build) -> bool:
        if build.stack[-1] in self._left_out:
            return True
        deleted = build.changed - room.snapshot.entries.keys()
        is_never_rebuilt = self._workbench.never_rebuilt(self._plan, build.name).exists()
        return build.has_product_of(deleted) or (is_never_rebuilt and build.is_out_of_date)

    def _remember(self, build: Build, *, is_rebuilt: bool) -> None:
        """Later plans need not find out by a second round that these checks never build it."""
        mark = self._workbench.never_rebuilt(self._plan, build.name)
        if is_rebuilt:
            mark.unlink(missing_ok=True)
        elif build.is_out_of_date:
            mark.parent.mkdir(mode=0o700, exist_ok=True)
            mark.touch()

    def _person_has_rebuilt(self, mounted: list[Build]) -> bool:
        """An overlay shows their folder as it changes. After a second time, do without it."""
        live = [
            build for build in mounted if build.stack[0].startswith(self._base.checkout.path + b"/")
        ]
        moved = [build for build in live if builds.inventory(*build.stack) != build.inventory]
        if moved:
            self._notice("Your own build changed while the checks ran, so they run again")
        if self._has_seen_a_rebuild:
            self._left_out.update(build.stack[-1] for build in moved)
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
        return Result(
            Check(check.command, check.folder, passed, _gist(whole, passed), seconds), whole
        )

    def _notice(self, message: str) -> None:
        self._commands.audience.log(EventKind.NOTICE, message)


def _gist(output: str, passed: bool) -> str:
    if passed:
        return output[-PASSED_OUTPUT_CHARS:]
    lines = failure_lines(output, FAILED_OUTPUT_LINES)
    return output if lines == output.rstrip().splitlines() else "\n".join(lines)
