"""Landing on a remote: a commit on the branch's tip, or on a new branch for a pull request.

The intent holds the commit itself, and each push moves the branch only from that commit's parent.
So whoever finds an intent can settle it, even while a dead or late worker's push is still on its
way: if the branch has moved on, that push can never land, and if it has not, both push the same
commit.
"""

from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from cleveragents.domain.change import Change
from cleveragents.domain.errors import GitError, PlanError
from cleveragents.domain.plan import Landing, Plan
from cleveragents.domain.project import Destination
from cleveragents.services.landing.routes import Intend, Settled, ToFiles, commit_message
from cleveragents.workspace import commits, traces
from cleveragents.workspace.clone import Clone
from cleveragents.workspace.files import Versions

MOST_TRIES = 5


class OvertakenError(PlanError):
    """Someone else pushed to the branch first."""


class ToRemote(ToFiles):
    """A commit on the project's branch. Revert pushes its opposite."""

    def __init__(self, clone: Clone, plan: Plan, landing: Landing, scope: ExitStack) -> None:
        super().__init__(clone, plan, landing, scope)
        self._clone = clone

    def prepare(self, change: Change) -> None:
        with self._clone.showing() as tip:
            message = commit_message(self._plan, reverting=self.landing.reverting)
            self._draft = self._scope.enter_context(commits.drafting(self._clone, message))
            if landed := self._plan.landing:
                self._require_on_branch(landed.commit or "", tip)
                self._draft.undo(landed.commit or "")
            else:
                self._draft.add(change)
        self.landing = replace(self.landing, parent=tip)

    def result(self) -> Versions:
        with self._clone.showing(self._draft.parent):
            return self._draft.unlike_checkout()

    def write(self, intend: Intend) -> None:
        if self._draft.is_empty:  # The branch has the change already.
            self.landing = replace(self.landing, paths=(), branch=None)
            return
        commit = self._draft.commit()
        pack = self._clone.pack(commit, self._draft.parent or "")
        self.landing = replace(self.landing, commit=commit, pack=pack)
        self._intend_and_push(intend)

    def settle(self, journal: Change, *, may_finish: bool) -> Settled:
        pushed = self._is_open() and self._push_again() is None
        return Settled(self.landing if pushed or self._has_landed() else None)

    def _not_undone(self, change: Change) -> list[bytes]:
        return self._draft.left_alone_of(self._landed_commit)

    def _intend_and_push(self, intend: Intend) -> None:
        intend(self.landing, None)
        if (said := self._push()) is None:
            return
        # In this order, since a push of the same commit may land between the two questions.
        is_open = self._is_open()
        if self._has_landed():
            return
        if not is_open:
            intend(None, None)
            raise OvertakenError(f"Someone else pushed to {self._branch} first.")
        other_way = (
            f"undo commit {self._landed_commit[:10]} in a pull request"
            if self.landing.reverting
            else "open a pull request with `--to branch`"
        )
        raise GitError(
            f"{self._clone.address} did not take the push.\n{said}",
            hint=f"Let this machine's git push there, or {other_way}.",
        )

    def _push_again(self) -> str | None:
        self._clone.fetch()
        self._clone.unpack(self.landing.pack)
        return self._push()

    def _push(self) -> str | None:
        return self._clone.swap(self._branch, *self._ends)

    def _is_open(self) -> bool:
        """Whether the push could still land."""
        return self._clone.remote_tip(self._branch) == self._ends[0]

    def _has_landed(self) -> bool:
        return commits.contains(self._clone, self._clone.fetch(), self.landing.commit or "")

    def _require_on_branch(self, commit: str, tip: str) -> None:
        if not commits.contains(self._clone, tip, commit):
            raise PlanError(
                f"Commit {commit[:10]} is no longer in the history of {self._branch}.",
                hint="Undo the change with git.",
            )

    @property
    def _branch(self) -> str:
        return self.landing.branch or self._clone.branch

    @property
    def _ends(self) -> tuple[str | None, str | None]:
        """Where the branch is before the push, and after it."""
        return self.landing.parent, self.landing.commit


class ToRemoteBranch(ToRemote):
    """A commit on a new branch from the tip. Revert deletes the branch."""

    def prepare(self, change: Change) -> None:
        self.landing = replace(self.landing, branch=f"cleveragents/{self._plan.id}")
        if self.landing.reverting:
            self._require_deletable(self._ends[0] or "")
        elif self._is_open():
            super().prepare(change)
        else:
            raise PlanError(f"The remote already has a branch {self._branch}.", hint="Delete it.")

    def _require_deletable(self, commit: str) -> None:
        if not self._is_open() or self._is_merged(commit):
            raise PlanError(
                f"Branch {self._branch} has been built on, merged or deleted.",
                hint=f"If its change was merged, undo that with `git revert` ({commit[:10]}).",
            )

    def _is_merged(self, commit: str) -> bool:
        self._clone.fetch_objects(self._branch)  # Another machine may have made the commit.
        with self._clone.showing() as tip:
            is_ancestor = commits.contains(self._clone, tip, commit)
            return is_ancestor or traces.is_in_index(self._clone, commit)

    def write(self, intend: Intend) -> None:
        if self.landing.reverting:
            self._intend_and_push(intend)
        else:
            super().write(intend)

    def _push_again(self) -> str | None:
        return self._push() if self.landing.reverting else super()._push_again()

    def _has_landed(self) -> bool:
        exists = self._clone.remote_tip(self._branch) is not None
        return exists != self.landing.reverting

    @property
    def _ends(self) -> tuple[str | None, str | None]:
        if landed := self._plan.landing:
            return landed.commit, None
        return None, self.landing.commit


def route(clone: Clone, plan: Plan, landing: Landing, scope: ExitStack) -> ToRemote:
    kind = ToRemoteBranch if landing.to is Destination.BRANCH else ToRemote
    return kind(clone, plan, landing, scope)


def until_first(land: Callable[[], None]) -> None:
    """Land, starting again from the new tip each time that someone else pushes first."""
    for _ in range(MOST_TRIES):
        try:
            return land()
        except OvertakenError as error:
            overtaken = error
    raise PlanError(
        f"{overtaken.message} That happened {MOST_TRIES} times in a row.",
        hint="Try again when the branch is quieter, or open a pull request with `--to branch`.",
    )
