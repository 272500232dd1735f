"""A commit on the checkout's branch as a target."""

from contextlib import ExitStack

from msgspec.structs import replace

from cleveragents.domain.errors import ConflictError, listed
from cleveragents.domain.fault import Cause, Fault, FaultError
from cleveragents.domain.operation import Landed, Outcome, Overtaken, Written
from cleveragents.domain.project import Destination
from cleveragents.services.apply.journal import Journal
from cleveragents.services.apply.order import Order
from cleveragents.services.apply.targets.file_write import FileWrite
from cleveragents.services.apply.targets.files import vet_revert
from cleveragents.services.apply.targets.target import Preview, Rewritten
from cleveragents.workspace import commits
from cleveragents.workspace.checkout import DETACHED, Checkout
from cleveragents.workspace.files import outcome


class CommitTarget:
    """The files, and then a commit of the change alone. It stands once HEAD has moved."""

    def __init__(
        self, checkout: Checkout, order: Order, journal: Journal, scope: ExitStack
    ) -> None:
        self._checkout, self._order, self._journal, self._scope = checkout, order, journal, scope
        self._files = FileWrite(checkout, order, journal)
        self._has_run_hooks = False

    def prepare(self) -> None:
        checkout = self._checkout
        self._branch = self._require_branch(self._order.allowed_branch)
        checkout.require_no_operation()
        checkout.await_index()
        self._files.prepare()
        if self._order.undoes:
            vet_revert(checkout, self._order, self._journal, self._files.merged)
        self._draft = draft_commit(checkout, self._order, self._journal, self._scope)
        self._draft.require_fit_with_staged()

    def preview(self) -> Preview:
        if self._draft.is_empty and not self._has_run_hooks:  # Only the files will change.
            return Preview(outcome(self._files.merged), follows_saves=True)
        return Preview(*self._draft.unlike_checkout(), is_rewritten=self._has_run_hooks)

    def write(self) -> Written | Overtaken | Rewritten:
        checkout, draft = self._checkout, self._draft
        if self._has_run_hooks:
            return self._commit()
        if (self._require_branch(self._branch), checkout.head()) != (self._branch, draft.parent):
            return Overtaken("A commit was made just now.")
        checkout.require_no_operation()
        if draft.is_empty:
            return self._files.write(_uncommitted(self._order.result))
        branch = None if self._branch == DETACHED else self._branch
        written = self._files.write(replace(self._order.result, branch=branch))
        if isinstance(written, Overtaken):
            return written
        tree, hooked = draft.tree(), draft.run_hooks(self._files.merged)
        self._has_run_hooks = True
        if hooked != self._files.merged:  # From here on, undoing it takes the hooks' edits out too.
            self._journal.record(self._journal.intent, hooked)
        return Rewritten() if draft.tree() != tree else self._commit()

    def settle(self, fault: Fault) -> Outcome:
        self._checkout.await_git()
        result = self._journal.intent.result
        if result.commit and commits.contains(self._checkout, "HEAD", result.commit):
            commits.catch_up_index(self._checkout, result.commit)
            return Written(result)
        ref = f"refs/heads/{result.branch}"
        if result.commit and commits.contains(self._checkout, ref, result.commit):
            return Written(result)  # The person has switched to another branch since.
        if self._files.take_stock():
            if result.to is Destination.FILES:
                self._files.finish()
                return Written(result)
            back, left = self._files.plan_undo()
            # Undoing the other files would leave half of the change.
            if left and len(back) + len(left) == len(self._files.merged):
                return Written(_uncommitted(result), _not_committed(fault, left))
        return self._files.refuse(fault)

    def _commit(self) -> Written:
        self._require_branch(self._branch)
        self._draft.require_same_head()
        result = replace(self._journal.intent.result, commit=(commit := self._draft.commit()))
        self._journal.record(replace(self._journal.intent, result=result))
        commits.advance_head(self._checkout, commit, self._draft.parent)
        return Written(result)

    def _require_branch(self, allowed: str | None) -> str:
        current = self._checkout.current_branch()
        if allowed not in (None, current):
            message = f"The commit was meant for {allowed}, and the checkout is now on {current}."
            again = "Revert" if self._order.undoes else "Apply"
            hint = f"{again} again to commit on {current}, or first switch back to {allowed}."
            raise FaultError(Fault(message, hint, Cause.OTHER_BRANCH, branch=current))
        return current


def draft_commit(
    checkout: Checkout, order: Order, journal: Journal, scope: ExitStack
) -> commits.Draft:
    """The order's commit on top of the checkout's HEAD, not yet made."""
    draft = scope.enter_context(commits.drafting(checkout, order.commit_message, journal.output))
    if order.undoes and commits.exists(checkout, order.undone_commit):  # Git may have pruned it.
        draft.undo(order.undone_commit)
        return draft
    try:
        draft.add(order.change)
    except ConflictError as error:
        if not order.undoes:
            error.hint = "Commit the work that it builds on, apply to the files, or retry the plan."
        raise
    return draft


def _uncommitted(result: Landed) -> Landed:
    return replace(result, to=Destination.FILES, commit=None, branch=None)


def _not_committed(fault: Fault, left: tuple[str, ...]) -> Fault:
    sentence = (
        f"The plan made no commit. Every file was written, and {listed(left)} changed again "
        "or was committed afterwards, so they all stay as they are."
    )
    return replace(fault.followed_by(sentence), hint="Look at `git status`, and commit by hand.")
