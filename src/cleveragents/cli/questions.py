"""Asking a gate's question in place. Every answer carries the digest of what was shown."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from cleveragents.cli import report, terminal
from cleveragents.cli.invocation import Invocation
from cleveragents.cli.terminal import paint
from cleveragents.domain.agent import Strategy
from cleveragents.domain.change import is_within
from cleveragents.domain.errors import CleverAgentsError, StaleError
from cleveragents.domain.operation import Selection
from cleveragents.domain.permissions import Command
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.presentation.next_steps import offered, terminal_hint
from cleveragents.presentation.wording import GATE_QUESTIONS

# None means that the person left the question open.
Choice = Callable[[], Plan | None]


class Dialogue:
    """One question to the person at the terminal."""

    def __init__(self, call: Invocation, plan: Plan) -> None:
        self._call, self._app, self._plan = call, call.app, plan

    def ask(self) -> Plan | None:
        """Show the gate and act on the answer. None if the person gives none."""
        plan = self._plan
        assert plan.waiting_on
        terminal.page([*report.at_gate(plan), *self._diff(), *report.fault(plan), ""])
        self._app.shown.remember(plan)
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
                terminal.complain(error.message, terminal_hint(error))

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
        is_command = plan.agent.fixed_strategy is not None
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
            return self._app.commands.edit_strategy(
                self._call.caller, plan.id, plan.digest, strategy
            )
        except CleverAgentsError as error:
            draft = Path(self._app.installation.folder, "strategy-draft.txt")
            draft.write_text(edited, encoding="utf-8")
            error.hint, error.terminal_hint = f"Your text is kept in {draft}.", None
            raise

    def _choices(self) -> dict[str, Choice]:
        plan, commands = self._plan, self._app.commands
        can = offered(plan, self._call.allowed(plan))
        answer = (self._call.caller, plan.id, plan.digest)
        no: Choice = partial(commands.reject, *answer, "")
        if Command.DENY in can:
            no = partial(self._with_text, "Tell the agent why (optional)", commands.deny)
        revise = partial(self._with_text, "What should change?", commands.revise)
        choices: list[tuple[Command, str, Choice]] = [
            (Command.APPROVE, "yes", partial(commands.approve, *answer)),
            (Command.REJECT, "no", no),
            (Command.ALWAYS, "always", partial(commands.approve, *answer, always=True)),
            (Command.REVISE, "revise", revise),
            (Command.EDIT_STRATEGY, "edit", self.edit_strategy),
            *([(Command.APPLY, "pick", self._pick)] if plan.files else []),
        ]
        return {word: choice for command, word, choice in choices if command in can}

    def _offer(self, title: str, hunk: bytes) -> str | None:
        """`all` takes this hunk and every later one, and `done` takes none of them."""
        lines = report.diff_lines(hunk.decode(errors="backslashreplace"))
        terminal.page(["", paint(title, "strong"), *lines])
        return self._choose("Take this?", ["yes", "no", "all", "done", "quit"])

    def _pick(self) -> Plan | None:
        if selection := self.choose_hunks():
            return self._app.commands.approve(
                self._call.caller, self._plan.id, self._plan.digest, selection=selection
            )
        return None

    def _with_text(self, prompt: str, answer: Callable[..., Plan]) -> Plan | None:
        text = terminal.read_line(f"{prompt} ")
        return (
            None
            if text is None
            else answer(self._call.caller, self._plan.id, self._plan.digest, text)
        )

    def _choose(self, question: str, words: list[str]) -> str | None:
        keys = " ".join(f"[{paint(word[0], 'name')}]{word[1:]}" for word in words)
        while True:
            typed = terminal.read_line(
                f"{paint(question, 'strong')} {keys} ", given_up=self._moved_on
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
