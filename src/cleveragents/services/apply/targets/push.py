"""A remote as a target: a commit on the branch's tip, or on a new branch for a pull request.

The intent holds the commit itself, and each push moves the branch only from that commit's parent.
So whoever finds an intent can settle it, even while a dead or late worker's push is still on its
way: if the branch has moved on, that push can never land, and if it has not, both push the same
commit.
"""

from contextlib import ExitStack

from msgspec.structs import replace

from cleveragents.domain.errors import GitError, PlanError
from cleveragents.domain.fault import Fault
from cleveragents.domain.operation import Intent, Outcome, Overtaken, Refused, Written
from cleveragents.domain.project import Destination
from cleveragents.services.apply.journal import Journal
from cleveragents.services.apply.order import Order
from cleveragents.services.apply.targets.files import note_nothing_to_undo
from cleveragents.services.apply.targets.target import Preview
from cleveragents.workspace import change_search, commits
from cleveragents.workspace.clone import Clone


class PushTarget:
    """Pushes one commit. A Revert pushes the opposite of the one that landed."""

    def __init__(self, clone: Clone, order: Order, journal: Journal, scope: ExitStack) -> None:
        self._clone, self._order, self._journal, self._scope = clone, order, journal, scope
        self._is_new_branch = order.result.to is Destination.BRANCH
        self._branch = order.new_branch if self._is_new_branch else clone.branch

    def prepare(self) -> None:
        clone, order = self._clone, self._order
        if self._is_new_branch and clone.remote_tip(self._branch):
            raise PlanError(f"The remote already has a branch {self._branch}.", hint="Delete it.")
        with clone.showing() as tip:
            drafting = commits.drafting(clone, order.commit_message, self._journal.output)
            self._draft = self._scope.enter_context(drafting)
            if not order.undoes:
                self._draft.add(order.change)
            elif commits.contains(clone, tip, order.undone_commit):
                self._draft.undo(order.undone_commit)
                note_nothing_to_undo(self._journal, self._draft.left_alone_of(order.undone_commit))
            else:
                raise PlanError(
                    f"Commit {order.undone_commit[:10]} is no longer in the history of "
                    f"{self._branch}.",
                    hint="Undo the change with git.",
                )

    def preview(self) -> Preview:
        with self._clone.showing(self._draft.parent):
            return Preview(*self._draft.unlike_checkout(), self._draft.parent)

    def write(self) -> Written | Overtaken:
        if self._draft.is_empty:  # The branch has the change already.
            return Written(replace(self._order.result, paths=(), branch=None))
        commit, parent = self._draft.commit(), self._draft.parent or ""
        result = replace(self._order.result, commit=commit, branch=self._branch)
        self._journal.record(Intent(result, parent, self._clone.pack(commit, parent)))
        if (said := self._push()) is None:
            return Written(result)
        # In this order, since a push of the same commit may land between the two questions.
        can_land = self._can_land()
        if self._has_landed():
            return Written(result)
        if not can_land:
            self._journal.record(None)
            return Overtaken(f"Someone else pushed to {self._branch} first.")
        other_way = (
            "undo the commit in a pull request" if self._order.undoes else "use a new branch"
        )
        raise _not_taken(self._clone, said, other_way)

    def settle(self, fault: Fault) -> Outcome:
        if self._can_land():
            self._clone.fetch()
            self._clone.unpack(self._journal.intent.pack)
            self._push()
        return Written(self._journal.intent.result) if self._has_landed() else Refused(fault)

    @property
    def _tip_before(self) -> str | None:
        return None if self._is_new_branch else self._journal.intent.parent

    def _push(self) -> str | None:
        return self._clone.swap(self._branch, self._tip_before, self._journal.intent.result.commit)

    def _can_land(self) -> bool:
        return self._clone.remote_tip(self._branch) == self._tip_before

    def _has_landed(self) -> bool:
        if self._is_new_branch:
            return self._clone.remote_tip(self._branch) is not None
        commit = self._journal.intent.result.commit or ""
        return commits.contains(self._clone, self._clone.fetch(), commit)


class RemoteBranchDeletion:
    """The Revert of a push to a new branch. It is refused once anyone has used the branch."""

    def __init__(self, clone: Clone, order: Order, journal: Journal) -> None:
        self._clone, self._order, self._journal = clone, order, journal
        self._branch, self._commit = order.result.branch or "", order.undone_commit

    def prepare(self) -> None:
        if self._clone.remote_tip(self._branch) != self._commit or self._is_merged():
            raise PlanError(
                f"Branch {self._branch} has been built on, merged or deleted.",
                hint=f"If it was merged, undo that with `git revert {self._commit[:10]}`.",
            )

    def preview(self) -> Preview:
        return Preview({})

    def write(self) -> Written:
        self._journal.record(Intent(self._order.result))
        said = self._clone.swap(self._branch, self._commit, None)
        if said and self._clone.remote_tip(self._branch):
            raise _not_taken(self._clone, said, "delete the branch yourself")
        return Written(self._order.result)

    def settle(self, fault: Fault) -> Outcome:
        self._clone.swap(self._branch, self._commit, None)
        exists = self._clone.remote_tip(self._branch)
        return Refused(fault) if exists else Written(self._order.result)

    def _is_merged(self) -> bool:
        self._clone.fetch_objects(self._branch)  # Another machine may have made the commit.
        with self._clone.showing() as tip:
            is_ancestor = commits.contains(self._clone, tip, self._commit)
            return is_ancestor or change_search.is_in_index(self._clone, self._commit)


def _not_taken(clone: Clone, said: str, other_way: str) -> GitError:
    return GitError(
        f"{clone.address} did not take the push.\n{said}",
        hint=f"Let this machine's git push there, or {other_way}.",
    )
