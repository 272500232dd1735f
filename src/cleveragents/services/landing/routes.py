"""The ways of landing a change: in the files, as a commit, or on a new branch.

Each route first prepares, away from the checkout, and then records its intent and writes. Given
that intent, `settle` makes whatever an interrupted write left either whole or undone.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from cleveragents.domain.change import Change, path_text
from cleveragents.domain.errors import ConflictError, PlanError, listed
from cleveragents.domain.plan import Landing, Plan
from cleveragents.domain.project import Destination
from cleveragents.workspace import commits, traces
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.files import Versions, outcome
from cleveragents.workspace.merge import Ground, merge_into
from cleveragents.workspace.writer import Writer

TRAILER = "CleverAgents-Plan"
SUBJECT_CHARS = 72

Intend = Callable[[Landing | None, Change | None], None]


class Settled(NamedTuple):
    """What stands, unless it was undone, and the paths edited since, which were left alone."""

    landing: Landing | None
    edited: tuple[str, ...] = ()


class ToFiles:
    """`landing` is what to do. What `prepare` opens stays open until `scope` closes."""

    def __init__(self, checkout: Checkout, plan: Plan, landing: Landing, scope: ExitStack) -> None:
        self._checkout, self._plan, self._scope = checkout, plan, scope
        self.landing = landing
        self._merged: Change = []

    def prepare(self, change: Change) -> None:
        with self._checkout.reading():
            self._merged = merge_into(self._checkout.path, change)
        folders = Ground(self._checkout.path).folders(self._merged)
        self.landing = replace(self.landing, folders=tuple(folders.items()))
        # Having nothing to undo here is no Revert, while the change stands somewhere else.
        if self.landing.reverting and not self._merged and (refs := self._elsewhere(change)):
            raise PlanError(
                f"The change is not in your files, and seems to be in {listed(refs)}.",
                hint="Switch to that branch or pop that stash, and revert again.",
            )

    def result(self) -> Versions:
        """What to lay over a copy of the checkout to see the outcome."""
        return outcome(self._merged)

    def caveats(self, change: Change) -> Iterator[str]:
        """Where a Revert of this change may leave some of it behind."""
        if self.landing.branch:
            return
        if gone := self._not_undone(change):
            yield f"Nothing to undo in {listed(map(path_text, gone))}: undone already, or moved"
        paths = [file.path for file in change]
        if paths and (staged := traces.staged_among(self._checkout, paths)):
            yield (
                f"What you staged in {listed(map(path_text, staged))} stays staged, and may hold "
                "the plan's lines. See `git diff --cached`"
            )

    def write(self, intend: Intend) -> None:
        intend(self.landing, self._merged)
        self._writer(self._plan.landing).write(self._merged)

    def settle(self, journal: Change, *, may_finish: bool) -> Settled:
        writer = self._writer(self._plan.landing)
        progress = writer.settle(journal)
        edited = tuple(path_text(file.path) for file in progress.edited)
        if may_finish and progress.reached_end:
            writer.finish(journal)
            return Settled(self.landing)
        if self.landing.written and edited and not progress.unwritten:
            # A hook has built on the change, so undoing the other files would leave half of it.
            return Settled(self._uncommitted(), edited)
        self._writer(self.landing).undo(progress)
        return Settled(None, edited)

    @property
    def _landed_commit(self) -> str:
        return (self._plan.landing and self._plan.landing.commit) or ""

    def _not_undone(self, change: Change) -> list[bytes]:
        result = self.result()
        return [file.path for file in change if file.path not in result]

    def _elsewhere(self, change: Change) -> list[str]:
        return traces.refs_awaiting(self._checkout, change, since=self._plan.created_at)

    def _uncommitted(self) -> Landing:
        return replace(self.landing, to=Destination.FILES, commit=None)

    def _draft_commit(self, change: Change) -> commits.Draft:
        message = commit_message(self._plan, reverting=self.landing.reverting)
        draft = self._scope.enter_context(commits.drafting(self._checkout, message))
        landed = self._landed_commit
        if landed and commits.exists(self._checkout, landed):  # A rebase may have left it to gc.
            draft.undo(landed)
            return draft
        try:
            draft.add(change)
        except ConflictError as error:
            hint = "Commit the work that it builds on, or use `--to files`, or `retry` the plan."
            raise ConflictError(error.message, hint=None if landed else hint) from None
        return draft

    def _writer(self, undoing: Landing | None) -> Writer:
        """A write that undoes another puts back the folders that were there before that one."""
        return Writer(self._checkout.path, self._plan.id, dict(undoing.folders if undoing else ()))


class ToCommit(ToFiles):
    """The files, and then a commit of the change alone. It stands once HEAD has moved."""

    def prepare(self, change: Change) -> None:
        self._checkout.require_no_operation()
        self._checkout.await_index()
        super().prepare(change)
        self._draft = self._draft_commit(change)
        self._draft.require_fit_with_staged()

    def write(self, intend: Intend) -> None:
        if self._draft.is_empty:
            self.landing = self._uncommitted()
        super().write(intend)
        if self.landing.to is Destination.FILES:
            return
        self.landing = replace(self.landing, written=True)
        intend(self.landing, None)
        hooked = self._draft.run_hooks(self._merged)
        commit = self._draft.commit()
        self.landing = replace(self.landing, commit=commit)
        intend(self.landing, None if hooked == self._merged else hooked)
        commits.advance_head(self._checkout, commit, self._draft.parent)

    def settle(self, journal: Change, *, may_finish: bool) -> Settled:
        commit = self.landing.commit
        with self._checkout.altering():
            committed = commit and commits.contains(self._checkout, "HEAD", commit)
        if commit and committed:
            commits.catch_up_index(self._checkout, commit)
            return Settled(self.landing)
        return super().settle(journal, may_finish=False)

    def _elsewhere(self, change: Change) -> list[str]:
        checkout, commit = self._checkout, self._landed_commit
        if commits.contains(checkout, "HEAD", commit):
            return []
        return traces.branches_with(checkout, commit) or super()._elsewhere(change)


class ToBranch(ToFiles):
    """A commit on a new branch from HEAD. The checkout is not touched, so no hook runs."""

    def prepare(self, change: Change) -> None:
        self.landing = replace(self.landing, branch=f"cleveragents/{self._plan.id}")
        if self.landing.reverting:
            self._require_deletable()
            return
        self._draft = self._draft_commit(change)
        if self._draft.is_empty:
            raise PlanError(
                "The change makes no difference to the last commit, so a branch would be empty.",
                hint="Use `--to files`.",
            )

    def result(self) -> Versions:
        return self._draft.unlike_checkout()

    def write(self, intend: Intend) -> None:
        if self.landing.reverting:
            intend(self.landing, [])
            if tip := self._tip():
                self._checkout.alter("update-ref", "-d", self._ref, tip)
            return
        commit = self._draft.commit()
        self.landing = replace(self.landing, commit=commit)
        intend(self.landing, [])
        self._checkout.alter("update-ref", "-m", f"plan {self._plan.id}", self._ref, commit, "")

    def settle(self, journal: Change, *, may_finish: bool) -> Settled:
        with self._checkout.altering():
            made = commits.contains(self._checkout, self._ref, self.landing.commit or "")
            whole = not self._tip() if self.landing.reverting else made
        return Settled(self.landing if whole else None)

    @property
    def _ref(self) -> str:
        return f"refs/heads/{self.landing.branch}"

    def _tip(self) -> str:
        return self._checkout.git.line("rev-parse", "-q", "--verify", self._ref, ok=(0, 1))

    def _require_deletable(self) -> None:
        checkout, commit = self._checkout, self._landed_commit
        in_use = checkout.git.line("for-each-ref", "--format=%(worktreepath)", self._ref)
        if (
            in_use
            or self._tip() not in ("", commit)
            or commits.contains(checkout, "HEAD", commit)
            or set(traces.branches_with(checkout, commit)) - {self.landing.branch}
            or traces.is_in_index(checkout, commit)
        ):
            raise PlanError(
                f"Branch {self.landing.branch} has been checked out, renamed, built on or merged.",
                hint=f"Undo its commit with `git revert {commit}`.",
            )


ROUTES = {Destination.FILES: ToFiles, Destination.COMMIT: ToCommit, Destination.BRANCH: ToBranch}


def commit_message(plan: Plan, *, reverting: bool = False) -> str:
    title = plan.title
    subject = title if len(title) <= SUBJECT_CHARS else f"{title[: SUBJECT_CHARS - 3]}..."
    if reverting:
        subject, body = f'Revert "{subject}"', ""
    else:
        body = plan.task.strip().removeprefix(subject).strip()
    return "\n\n".join(filter(None, (subject, body, f"{TRAILER}: {plan.id}"))) + "\n"
