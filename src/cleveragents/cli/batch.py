"""One action over many projects: a plan for each, one progress table and one summary."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from cleveragents.cli import driver, terminal
from cleveragents.cli.invocation import ExitCode, Invocation
from cleveragents.cli.terminal import Cell, paint
from cleveragents.domain.errors import CleverAgentsError
from cleveragents.domain.formatting import counted
from cleveragents.domain.plan import Plan
from cleveragents.presentation import wording
from cleveragents.presentation.escaping import plain_output
from cleveragents.presentation.next_steps import terminal_hint
from cleveragents.services.app import CleverAgents
from cleveragents.services.lease import Watcher
from cleveragents.services.scheduling.scheduler import Place

AT_ONCE = 4
POLL_SECONDS = 0.3
HEADINGS = ("PROJECT", "PLAN", "STATUS", "FILES", "")
NOT_STARTED = "not started"


class Batch(Watcher):
    """A project that cannot start, or whose plan fails, holds up no other."""

    def __init__(self, call: Invocation, projects: Sequence[str]) -> None:
        self._call, self._app = call, call.app
        self._projects = _each_once(call.app, projects)
        self._plans: dict[str, Plan] = {}
        self._refusals: dict[str, CleverAgentsError] = {}
        self._interrupted = False

    def drive(self, create: Callable[[str], Plan], *, detach: bool) -> ExitCode:
        with ThreadPoolExecutor(AT_ONCE) as threads:
            try:
                self._create(threads, create)
                plans = list(self._plans.values())
                for warning in {self._app.scheduler.warning(plan) for plan in plans} - {None}:
                    terminal.notice(str(warning))
                here = [plan.id for plan in plans if self._is_ours(plan)]
                if detach:
                    driver.in_background(here)
                else:
                    self._watch([threads.submit(self._app.run, each, self) for each in here])
            except BaseException as error:
                self._interrupted = True
                threads.shutdown(cancel_futures=True)
                elsewhere = (plan for plan in self._plans.values() if not self._is_ours(plan))
                going_on = [plan.id for plan in elsewhere if plan.is_under_way]
                if going_on and isinstance(error, KeyboardInterrupt):
                    raise driver.left_running(going_on) from None
                raise
        return self._conclude(detached=detach)

    def winding_down(self) -> bool:
        return self._interrupted

    def aborted(self) -> bool:
        return self._interrupted

    def _create(self, threads: ThreadPoolExecutor, create: Callable[[str], Plan]) -> None:
        for project, made in [(each, threads.submit(create, each)) for each in self._projects]:
            try:
                self._plans[project] = made.result()
            except CleverAgentsError as error:
                self._refusals[project] = error
        if not self._plans and len({str(error) for error in self._refusals.values()}) == 1:
            raise self._refusals[self._projects[0]]

    def _watch(self, runs: list[Future[Plan]]) -> None:
        with self._progress() as show:
            while busy := [each for each, plan in self._plans.items() if self._is_due(plan)]:
                time.sleep(POLL_SECONDS)
                for run in filter(Future.done, runs):
                    run.result()
                before = dict(self._plans)
                self._plans |= {each: self._app.plans.get_plan(before[each].id) for each in busy}
                show([each for each in busy if self._status(each) != _status_of(before[each])])
        for run in runs:
            run.result()
        self._plans = {each: self._app.ledger.get(plan.id) for each, plan in self._plans.items()}

    def _is_ours(self, plan: Plan) -> bool:
        return self._app.scheduler.place(plan) is Place.HERE

    def _is_due(self, plan: Plan) -> bool:
        return plan.is_under_way and self._app.scheduler.place(plan) is not Place.OTHER_MACHINE

    @contextmanager
    def _progress(self) -> Iterator[Callable[[list[str]], None]]:
        """What shows that some projects have moved: a live table, or else a line for each."""
        if not terminal.is_fancy(sys.stderr):
            yield lambda moved: terminal.say(*terminal.table(map(self._row, moved)), err=True)
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        def frame() -> Text:
            # On a short terminal the busy projects are the ones to see.
            order = sorted(self._plans, key=lambda each: not self._plans[each].state.owner)
            shown = set(order[: max(1, terminal.size().lines - 4)])
            rows = [self._row(each) for each in self._plans if each in shown]
            lines = [*terminal.table(rows, HEADINGS), self._summary()]
            return Text.from_ansi("\n".join(lines), no_wrap=True, overflow="ellipsis")

        with Live(frame(), console=Console(stderr=True), transient=True) as live:
            yield lambda moved: live.update(frame())

    def _conclude(self, *, detached: bool) -> ExitCode:
        stopped = (plan for plan in self._plans.values() if not (detached and plan.is_under_way))
        codes = {ExitCode.DONE, *map(driver.exit_code, stopped)}
        document = {
            "plans": [self._call.view(plan) for plan in self._plans.values()],
            "not_started": [
                {"project": project, "error": error.message, "hint": terminal_hint(error)}
                for project, error in self._refusals.items()
            ],
            "summary": self._counts(),
        }
        lines = [*terminal.table(map(self._row, self._projects), HEADINGS), "", self._summary()]
        lines += dict.fromkeys(
            map(paint, filter(None, map(terminal_hint, self._refusals.values())))
        )
        if codes - {ExitCode.DONE}:
            lines.append("Read one with `cleveragents show PLAN`, which says what it can do next.")
        self._call.result(document, lambda: lines)
        if self._refusals or ExitCode.FAILED in codes:
            return ExitCode.FAILED
        return max(codes)

    def _row(self, project: str) -> list[Cell]:
        if plan := self._plans.get(project):
            paths = plan.state.landed.paths if plan.state.landed else plan.files
            plan_id, files, error = plan.id, str(len(paths)) if plan.revision else "", plan.error
        else:
            plan_id, files, error = "", "", self._refusals[project].message
        reason = plain_output(error or "").partition("\n")[0]
        return [project, (plan_id, "name"), self._status(project), files, (reason, "dim")]

    def _status(self, project: str) -> tuple[str, str]:
        plan = self._plans.get(project)
        return _status_of(plan) if plan else (NOT_STARTED, "bad")

    def _counts(self) -> dict[str, int]:
        return dict(Counter(self._status(each)[0] for each in self._projects).most_common())

    def _summary(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self._counts().items())
        return paint(f"{counted(len(self._projects), 'project')}: {counts}.", "strong")


def _status_of(plan: Plan) -> tuple[str, str]:
    return wording.status(plan), wording.tone(plan)


def _each_once(app: CleverAgents, projects: Sequence[str]) -> list[str]:
    """Two names for one place count once. An unknown name stops the batch before it starts."""
    by_place: dict[tuple[str, str | None, str], str] = {}
    for given in projects:
        project, folder = app.projects.locate(given)
        by_place.setdefault((project.key, project.machine, folder), given)
    return list(by_place.values())
