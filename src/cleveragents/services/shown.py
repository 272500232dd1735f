"""Binding an answer that names no digest to what the command line last showed that person."""

import time
from contextlib import suppress

from cleveragents.domain.errors import StaleError, StorageError
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.services.installation import Installation
from cleveragents.store.shown import Shown


class ShownDigests:
    def __init__(self, installation: Installation) -> None:
        self._table, self._person = installation.store.shown, installation.person

    def remember(self, plan: Plan, *, question: bool = True) -> None:
        """The person has been shown the plan's change and, with `question`, what it asks."""
        if plan.is_terminal and not plan.digest:
            return
        old = self._table.get(plan.id, self._person)
        change = plan.revision.digest if plan.revision and plan.revision.files else None
        asked = plan.digest if question else None
        if _asks_about_change(plan) and plan.revision:
            asked, change = plan.digest, plan.revision.digest
        elif question and plan.digest:  # A strategy or a step is shown without the change.
            change = None
        self._store(plan, old, Shown(asked or old.question, change or old.change))

    def remember_part(self, plan: Plan) -> None:
        """The person has read some files of the change. That does not show them a newer one."""
        if self._table.get(plan.id, self._person).change is None:
            self.remember(plan, question=False)

    def require_familiar(self, plan: Plan) -> None:
        """For an answer that names no plan, which could otherwise reach a colleague's new one."""
        shown = self._table.get(plan.id, self._person)
        if plan.request.author != self._person and not any(shown):
            raise _unseen(plan, f"is {plan.request.author}'s, and you have not been shown it")

    def answered(self, plan: Plan) -> None:
        """The person has approved the plan's question, so the next one is no surprise to them."""
        old = self._table.get(plan.id, self._person)
        if old.question == plan.digest:
            self._store(plan, old, old._replace(question=None))

    def digest_to_answer(self, plan: Plan, began_at: float) -> str | None:
        """The plan's digest, unless the person's command was meant for an earlier version.

        `began_at` is when that command began. A question that is newer than that was not seen.
        """
        question, shown = plan.state.question, self._table.get(plan.id, self._person)
        # One that seems to come from the future was asked before the clock was set back.
        if question and began_at < question.asked_at <= time.time():
            raise _unseen(plan, f"reached its {question.gate} gate after this command began")
        asks_about_branch = plan.state.fault and plan.state.fault.branch
        if asks_about_branch and question and shown.question not in (None, question.digest):
            raise _unseen(plan, "would now be committed to another branch")
        if _asks_about_change(plan) and plan.revision and shown.change:
            if shown.change != plan.revision.digest:
                raise _unseen(
                    plan, "has a different change from the one that you last read", "diff"
                )
        elif question and shown.question not in (None, question.digest):
            raise _unseen(plan, "asks something different from what you were last shown")
        return plan.digest_to_answer

    def _store(self, plan: Plan, old: Shown, new: Shown) -> None:
        if new != old:
            with suppress(StorageError):  # Reading must go on working on a full disk.
                self._table.put(plan.id, self._person, new)


def _asks_about_change(plan: Plan) -> bool:
    is_errored = plan.digest_to_answer is not None and plan.digest is None
    return is_errored or plan.waiting_on in (Gate.SELECT_TOOL, Gate.REPAIR)


def _unseen(plan: Plan, what_happened: str, reader: str = "show") -> StaleError:
    return StaleError(
        f"Plan {plan.id} {what_happened}. Your answer was not used.",
        hint=f"Run `cleveragents {reader} {plan.id}` and answer again.",
    )
