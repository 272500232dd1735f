"""Asking a gate's question in place. Every answer carries the digest of what was shown."""

from collections.abc import Callable
from pathlib import Path

import click

from cleveragents.cli import report, terminal
from cleveragents.cli.terminal import paint
from cleveragents.domain.agent import Strategy
from cleveragents.domain.change import is_within
from cleveragents.domain.errors import CleverAgentsError, StaleError
from cleveragents.domain.plan import GATE_QUESTIONS, Plan, Selection
from cleveragents.domain.profile import Gate
from cleveragents.services.app import CleverAgents

# None means that the person left the question open.
Choice = Callable[[], Plan | None]


class Dialogue:
    """One question to the person at the terminal."""

    def __init__(self, app: CleverAgents, plan: Plan) -> None:
        self._app, self._plans, self._plan = app, app.plans, plan

    def ask(self) -> Plan | None:
        """Show the gate and act on the answer. None if the person gives none."""
        plan = self._plan
        assert plan.waiting_on
        terminal.page([*report.at_gate(plan), *self._diff(), *report.fault(plan), ""])
        while True:
            choices = self._choices()
            answer = self._choose(GATE_QUESTIONS[plan.waiting_on], [*choices, "later"])
            if self._moved_on():
                return self._app.ledger.get(plan.id)
            if answer is None or answer == "later":
                return None
            try:
                if answered := choices[answer]():
                    return answered
            except StaleError:
                return self._app.ledger.get(plan.id)
            except CleverAgentsError as error:
                terminal.complain(error.message, error.hint)

    def choose_hunks(self, within: tuple[str, ...] = ()) -> Selection | None:
        """Go through the change a hunk at a time. None if the person takes nothing."""
        only: list[str] = []
        hunks: dict[str, tuple[int, ...]] = {}
        answer: str | None = None
        for position, path in enumerate(self._plan.files):
            if within and not any(is_within(path, name) for name in within):
                continue
            parts = [hunk.text for hunk in self._app.changes.hunks(self._plan, position)]
            texts = (
                parts if len(parts) > 1 else [self._app.changes.file_patch(self._plan, position)]
            )
            taken = []
            for number, text in enumerate(texts):
                if answer not in ("all", "done"):
                    answer = self._offer(f"{path} ({number + 1} of {len(texts)})", text)
                if answer in (None, "quit"):
                    return None
                if answer in ("yes", "all"):
                    taken.append(number)
            if len(taken) == len(texts):
                only.append(path)
            elif taken:
                hunks[path] = tuple(taken)
        return Selection(only=tuple(only), hunks=hunks) if only or hunks else None

    def edit_strategy(self) -> Plan | None:
        """Open the strategy in the person's editor. None if they leave it as it is."""
        from cleveragents.config import documents

        plan = self._plan
        assert plan.strategy
        is_command = plan.agent.is_command
        text = plan.strategy.summary + "\n" if is_command else documents.dump(plan.strategy)
        edited = click.edit(text, extension=".sh" if is_command else ".yaml", require_save=False)
        if edited is None or edited == text:
            return None
        try:
            if is_command:
                strategy = Strategy(edited.strip())
            else:
                document = documents.without_blanks(
                    documents.load(edited.encode(), "The strategy"), Strategy
                )
                strategy = documents.convert(document, Strategy, "The strategy")
            return self._plans.edit_strategy(plan.id, strategy, digest=plan.digest)
        except CleverAgentsError as error:
            draft = Path(self._app.installation.folder, "strategy-draft.txt")
            draft.write_text(edited, encoding="utf-8")
            raise type(error)(error.message, hint=f"Your text is kept in {draft}.") from None

    def _choices(self) -> dict[str, Choice]:
        plan, plans = self._plan, self._plans
        plan_id, digest = plan.id, plan.digest
        choices: dict[str, Choice] = {"yes": lambda: plans.approve_plan(plan_id, digest=digest)}
        if plan.question and plan.question.step:
            choices["no"] = lambda: self._with_text(
                "Tell the agent why (optional)", plans.deny_step
            )
            if plan.waiting_on is Gate.EDIT_FILE or not self._app.gatekeeper.asks_every_command(
                plan
            ):
                choices["always"] = lambda: plans.approve_plan(plan_id, always=True, digest=digest)
            return choices
        choices["no"] = lambda: plans.reject_plan(plan_id, digest=digest)
        if plan.can_be_revised and not plan.agent.is_plain_command:
            choices["revise"] = lambda: self._with_text("What should change?", plans.revise_plan)
        if plan.waiting_on is Gate.CREATE_TOOL:
            choices["edit"] = self.edit_strategy
        if plan.waiting_on is Gate.SELECT_TOOL and plan.files:
            choices["pick"] = self._pick
        return choices

    def _offer(self, title: str, hunk: bytes) -> str | None:
        """`all` takes this hunk and every later one, and `done` takes none of them."""
        lines = report.diff_lines(hunk.decode(errors="backslashreplace"))
        terminal.page(["", paint(title, "strong"), *lines])
        return self._choose("Take this?", ["yes", "no", "all", "done", "quit"])

    def _pick(self) -> Plan | None:
        if selection := self.choose_hunks():
            return self._plans.approve_plan(
                self._plan.id, selection=selection, digest=self._plan.digest
            )
        return None

    def _with_text(self, prompt: str, answer: Callable[..., Plan]) -> Plan | None:
        text = terminal.read_line(f"{prompt} ")
        return None if text is None else answer(self._plan.id, text, digest=self._plan.digest)

    def _choose(self, question: str, words: list[str]) -> str | None:
        offered = " ".join(f"[{paint(word[0], 'name')}]{word[1:]}" for word in words)
        while True:
            typed = terminal.read_line(
                f"{paint(question, 'strong')} {offered} ", given_up=self._moved_on
            )
            if typed is None:
                return None
            for word in words:
                if typed and word.startswith(typed.lower()):
                    return word

    def _moved_on(self) -> bool:
        return self._app.ledger.get(self._plan.id).digest != self._plan.digest

    def _diff(self) -> list[str]:
        if self._plan.waiting_on is not Gate.SELECT_TOOL or not self._plan.files:
            return []
        patch = self._app.changes.patch(self._plan, binary=False)
        return ["", *report.diff_lines(patch.decode(errors="backslashreplace"))]
