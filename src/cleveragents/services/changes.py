"""Reading a plan's change."""

from contextlib import suppress

from msgspec.structs import replace

from cleveragents.domain.change import Change, FileChange, Hunk, path_text
from cleveragents.domain.errors import NotFoundError, PlanError, UsageError
from cleveragents.domain.operation import Selection
from cleveragents.domain.plan import Plan
from cleveragents.domain.project import Destination
from cleveragents.services.apply.selection import selected
from cleveragents.services.installation import Installation
from cleveragents.services.projects import ProjectService
from cleveragents.workspace import blobs, patch


class ChangeService:
    """A plan's change as the agent made it, whatever part of it has landed."""

    def __init__(self, installation: Installation) -> None:
        self._table, self._projects = installation.store.changes, ProjectService(installation)

    def get(self, plan: Plan, revision: int | None = None) -> Change:
        """For each path, the mode and bytes before and after. Revisions are counted from 1."""
        _require_stored(plan)
        if revision is None or revision == len(plan.revisions):
            return self._table.get(plan.id, "proposed")
        if not 0 < revision < len(plan.revisions):
            raise NotFoundError(f"Plan {plan.id} has no revision {revision}.")
        return self._table.earlier(plan.id, revision)

    def patch(self, plan: Plan, only: tuple[str, ...] = (), *, binary: bool = True) -> bytes:
        """The change, or some of its paths, as a patch that `git apply` accepts in the checkout.

        Without `binary` it is for reading: the files as on disk, with binary ones only named.
        """
        change = selected(self.get(plan), Selection(only=only))
        if binary and change and not plan.project.branch:
            with suppress(UsageError):  # The checkout is gone, or on another machine.
                checkout = self._projects.checkout(plan.project)
                readable = blobs.as_git_reads(checkout, change)
                return patch.patch(readable, object_format=checkout.object_format)
        return patch.patch(change, binary=binary)

    def file_patch(self, plan: Plan, position: int) -> bytes:
        """The patch of one file, by its place in `plan.files`, for display."""
        return patch.patch([self.file(plan, position)], binary=False)

    def hunks(self, plan: Plan, position: int) -> list[Hunk]:
        """The parts of one file that can be applied separately."""
        return patch.hunks(self.file(plan, position))

    def plainest(self, plan: Plan, selection: Selection) -> Selection:
        """The selection in one spelling, so that equal choices compare equal."""
        if selection.to is Destination.FILES and plan.project.is_remote:
            raise UsageError(
                f"{plan.project.name} is a remote project, so it has no files to change.",
                hint="Apply it as a commit, or to a new branch.",
            )
        if selection.to is plan.request.policy.apply_to:
            selection = replace(selection, to=None)
        if not (selection.is_partial and plan.files):
            return replace(selection, only=(), hunks={})
        change = self.get(plan)
        if (chosen := selected(change, selection)) == change:
            return replace(selection, only=(), hunks={})
        whole = {file.path: file for file in change}
        narrowed = (path_text(file.path) for file in chosen if file != whole[file.path])
        return replace(
            selection,
            only=tuple(path_text(file.path) for file in chosen),
            hunks={path: tuple(sorted(set(selection.hunks[path]))) for path in narrowed},
        )

    def file(self, plan: Plan, position: int) -> FileChange:
        """One file of the change, by its place in `plan.files`."""
        _require_stored(plan)
        if 0 <= position < len(plan.files) and (file := self._table.file(plan.id, position)):
            return file
        raise NotFoundError(f"The change of plan {plan.id} has no file number {position}.")


def _require_stored(plan: Plan) -> None:
    if plan.state.collected:
        raise PlanError(
            f"The change of plan {plan.id} has been collected.",
            hint="The plan still lists its files.",
        )
