"""A new branch in the checkout's repository as a target. The files are not touched."""

from contextlib import ExitStack

from msgspec.structs import replace

from cleveragents.domain.errors import PlanError
from cleveragents.domain.fault import Fault
from cleveragents.domain.operation import Intent, Outcome, Refused, Written
from cleveragents.services.apply.journal import Journal
from cleveragents.services.apply.order import Order
from cleveragents.services.apply.targets.commit import draft_commit
from cleveragents.services.apply.targets.target import Preview
from cleveragents.workspace import change_search, commits
from cleveragents.workspace.checkout import Checkout


class BranchTarget:
    """A commit on a new branch from HEAD. No commit hook runs."""

    def __init__(
        self, checkout: Checkout, order: Order, journal: Journal, scope: ExitStack
    ) -> None:
        self._checkout, self._order, self._journal, self._scope = checkout, order, journal, scope
        self._ref = f"refs/heads/{order.new_branch}"

    def prepare(self) -> None:
        if taken := self._checkout.branch_in_the_way(self._order.new_branch):
            raise PlanError(
                f"The branch {self._order.new_branch} cannot be made, since you have a branch "
                f"named {taken}.",
                hint="Rename or delete that branch, or apply the change somewhere else.",
            )
        self._draft = draft_commit(self._checkout, self._order, self._journal, self._scope)
        if self._draft.is_empty:
            raise PlanError(
                "The change makes no difference to the last commit, so a branch would be empty.",
                hint="Apply it to the files.",
            )

    def preview(self) -> Preview:
        return Preview(*self._draft.unlike_checkout())

    def write(self) -> Written:
        order, commit = self._order, self._draft.commit()
        result = replace(order.result, commit=commit, branch=order.new_branch)
        self._journal.record(Intent(result))
        self._checkout.alter("update-ref", "-m", f"plan {order.plan.id}", self._ref, commit, "")
        return Written(result)

    def settle(self, fault: Fault) -> Outcome:
        self._checkout.await_git()
        result = self._journal.intent.result
        is_made = commits.contains(self._checkout, self._ref, result.commit or "")
        return Written(result) if is_made else Refused(fault)


class BranchDeletion:
    """The Revert of a `BranchTarget`. It is refused once the person has used the branch."""

    def __init__(self, checkout: Checkout, order: Order, journal: Journal) -> None:
        self._checkout, self._order, self._journal = checkout, order, journal
        self._branch = order.result.branch
        self._ref = f"refs/heads/{self._branch}"

    def prepare(self) -> None:
        checkout, commit = self._checkout, self._order.undone_commit
        if (
            checkout.git.line("for-each-ref", "--format=%(worktreepath)", self._ref)
            or checkout.tip(self._ref) not in (None, commit)
            or commits.contains(checkout, "HEAD", commit)
            or set(change_search.branches_with(checkout, commit)) - {self._branch}
            or change_search.is_in_index(checkout, commit)
        ):
            raise PlanError(
                f"Branch {self._branch} has been checked out, renamed, built on or merged.",
                hint=f"Undo its commit with `git revert {commit}`.",
            )

    def preview(self) -> Preview:
        return Preview({})

    def write(self) -> Written:
        self._journal.record(Intent(self._order.result))
        if self._checkout.tip(self._ref):
            self._checkout.alter("update-ref", "-d", self._ref, self._order.undone_commit)
        return Written(self._order.result)

    def settle(self, fault: Fault) -> Outcome:
        self._checkout.await_git()
        return Refused(fault) if self._checkout.tip(self._ref) else Written(self._order.result)
