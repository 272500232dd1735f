"""Carrying a plan on after a command has moved it: to its next closed gate, or its end."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cleveragents.cli import report, terminal
from cleveragents.cli.invocation import ExitCode, Invocation
from cleveragents.cli.progress import Progress
from cleveragents.cli.questions import Dialogue
from cleveragents.domain.errors import CleverAgentsError, listed
from cleveragents.domain.event import Event
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.state import Cancelled
from cleveragents.presentation.next_steps import plan_hint_for_terminal
from cleveragents.services.app import CleverAgents
from cleveragents.services.lease import Watcher
from cleveragents.services.ledger import Transition
from cleveragents.services.scheduling.scheduler import Place

FOLLOW_SECONDS = 0.2


class Driver(Watcher):
    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._app = invocation, invocation.app
        self._progress = Progress()
        self._already_shown: str | None = None
        self._ended_here = False

    def drive(self, move: Callable[[], Plan], *, detach: bool = False) -> ExitCode:
        """Make the move, run the plan on, and report where it stopped."""
        plan = self.carry_on(move, detach=detach)
        self.conclude(plan)
        return (
            ExitCode.DONE if self._ended_here or (detach and plan.is_under_way) else exit_code(plan)
        )

    def carry_on(self, move: Callable[[], Plan], *, detach: bool = False) -> Plan:
        with self._listening():
            with self._progress.shown():
                plan = move()
            if detach:
                self._warn(plan)
                if plan.is_runnable and self._app.scheduler.place(plan) is Place.HERE:
                    in_background([plan.id])
                return plan
            while True:
                plan = self._work(plan)
                if not (answered := self._answer(plan)):
                    return plan
                plan = answered

    def conclude(self, plan: Plan) -> None:
        seen = plan.digest is not None and plan.digest == self._already_shown
        body = () if seen else report.at_gate(plan)
        self._invocation.report(plan, [*body, "", report.headline(plan), *report.fault(plan)])
        self._app.shown.remember(plan)
        if self._invocation.as_json and plan.error:
            terminal.complain(plan.error, plan_hint_for_terminal(plan))

    def output(self, text: str) -> None:
        self._progress.output(text)

    def question(self, plan: Plan) -> None:
        if self._invocation.is_interactive:
            with self._progress.hidden():
                self._answer(plan)

    def _answer(self, plan: Plan) -> Plan | None:
        """Ask the open question, unless the person has just left it open."""
        if not plan.waiting_on or not self._invocation.is_interactive:
            return None
        if plan.digest == self._already_shown or exit_code(plan) is ExitCode.FAILED:
            return None
        self._already_shown = plan.digest
        answered = Dialogue(self._invocation, plan).ask()
        self._ended_here = bool(answered and isinstance(answered.state, Cancelled))
        return answered

    def _work(self, plan: Plan) -> Plan:
        try:
            return self._run_or_follow(plan)
        except KeyboardInterrupt:
            plan = self._app.queries.get(plan.id)
            if plan.error:
                return plan
            is_ours = self._app.scheduler.place(plan) is Place.HERE and not plan.state.owner
            if plan.is_under_way and not is_ours:
                raise left_running([plan.id]) from None
            raise

    def _run_or_follow(self, plan: Plan) -> Plan:
        self._warn(plan)
        place = self._app.scheduler.place(plan)
        if not plan.is_under_way or place is Place.OTHER_MACHINE:
            return plan
        with self._progress.shown():
            if place is Place.HERE:
                plan = self._app.run(plan.id, self)
            if plan.is_under_way:  # Another process has it.
                for now, events, output in follow(self._app, plan.id, from_start=False):
                    self._progress.update(now, events)
                    self._progress.output(output)
                    plan = now
        return plan

    def _warn(self, plan: Plan) -> None:
        if plan.is_runnable and (warning := self._app.scheduler.warning(plan)):
            terminal.notice(warning)

    @contextmanager
    def _listening(self) -> Iterator[None]:
        def show(transition: Transition) -> None:
            self._progress.update(transition.plan, transition.events)

        self._app.ledger.listeners.append(show)
        try:
            yield
        finally:
            self._app.ledger.listeners.remove(show)


def follow(
    app: CleverAgents, plan_id: str, *, from_start: bool
) -> Iterator[tuple[Plan, list[Event], str]]:
    """The plan with its new events and output, again and again until it stops."""
    last_event = 0 if from_start else app.ledger.events(plan_id)[-1].id
    seen = app.ledger.output(plan_id).total
    while True:
        plan = app.queries.get(plan_id)
        events, output = app.ledger.events(plan_id, last_event), app.ledger.output(plan_id)
        yield plan, events, output.since(seen)
        if not plan.is_under_way:
            return
        last_event, seen = events[-1].id if events else last_event, output.total
        time.sleep(FOLLOW_SECONDS)


def left_running(plan_ids: list[str]) -> CleverAgentsError:
    """What to say when the person interrupts a command that was only following plans."""
    return CleverAgentsError(
        f"Stopped following, but the work goes on elsewhere: {listed(plan_ids)}.",
        hint=f"Stop a plan with `cleveragents cancel {plan_ids[0]}`.",
    )


def exit_code(plan: Plan) -> ExitCode:
    if plan.error and plan.waiting_on is not Gate.REVERT:
        return ExitCode.FAILED
    if plan.is_terminal and not plan.waiting_on:
        return ExitCode.FAILED if isinstance(plan.state, Cancelled) else ExitCode.DONE
    return ExitCode.WAITING  # At a gate, paused, or queued where only someone else can run it.


def in_background(plan_ids: list[str]) -> None:
    if plan_ids:
        subprocess.Popen(
            # -P keeps the current folder, which is the project's, off the import path.
            [sys.executable, "-P", "-m", "cleveragents", "work-on", *plan_ids],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
