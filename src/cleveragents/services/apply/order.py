"""What an Apply or a Revert asks of its target."""

from typing import NamedTuple

from msgspec.structs import replace

from cleveragents.domain.change import Change, path_text
from cleveragents.domain.operation import Apply, Landed, Revert
from cleveragents.domain.plan import Plan
from cleveragents.domain.project import Destination
from cleveragents.services.apply.selection import selected
from cleveragents.store.contents import ChangeTable

TRAILER = "CleverAgents-Plan"
SUBJECT_CHARS = 72


class Order(NamedTuple):
    """A Revert is an order too: its `change` is the opposite of what it `undoes`.

    `result` is what will stand afterwards, for the target to fill in. `allowed_branch` is the only
    branch that may take a commit, if there is such a limit.
    """

    plan: Plan
    change: Change
    result: Landed
    undoes: Landed | None
    allowed_branch: str | None

    @property
    def new_branch(self) -> str:
        return f"cleveragents/{self.plan.id}"

    @property
    def undone_commit(self) -> str:
        return (self.undoes and self.undoes.commit) or ""

    @property
    def commit_message(self) -> str:
        title, task = self.plan.request.title, self.plan.request.task
        subject = title if len(title) <= SUBJECT_CHARS else f"{title[: SUBJECT_CHARS - 3]}..."
        if self.undoes:
            subject, body = f'Revert "{subject}"', ""
        else:
            body = task.strip().removeprefix(subject).strip()
        return "\n\n".join(filter(None, (subject, body, f"{TRAILER}: {self.plan.id}"))) + "\n"


def order_of(plan: Plan, changes: ChangeTable) -> Order:
    match plan.state.operation:
        case Apply(selection, _, branch):
            proposed = changes.get(plan.id, "proposed") if plan.files else []
            change = selected(proposed, selection)
            result = Landed(
                (selection.to or plan.request.policy.apply_to) if change else Destination.FILES,
                paths=tuple(path_text(file.path) for file in change),
                partial=change != proposed,
                hunks=selection.hunks,
            )
            return Order(plan, change, result, None, branch)
        case Revert(landed, by_person):
            opposite = [file.swapped() for file in changes.get(plan.id, "landed")]
            branch = None if by_person else landed.branch
            return Order(plan, opposite, replace(landed, commit=None), landed, branch)
    raise AssertionError("the plan has no operation")
