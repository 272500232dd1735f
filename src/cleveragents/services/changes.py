"""Reading a plan's change."""

from contextlib import suppress

from msgspec.structs import replace

from cleveragents.domain.change import Change, FileChange, Hunk, path_text
from cleveragents.domain.errors import NotFoundError, PlanError, UsageError
from cleveragents.domain.plan import Plan, Selection
from cleveragents.domain.project import Destination
from cleveragents.services.landing.selection import selected
from cleveragents.services.projects import ProjectService
from cleveragents.store.store import Store
from cleveragents.workspace import blobs, patch


class ChangeService:
    """A plan's change as the agent made it, whatever part of it has landed."""

    def __init__(self, store: Store, projects: ProjectService) -> None:
        self._table, self._projects = store.changes, projects

    def get(self, plan: Plan) -> Change:
        """For each path, the mode and bytes before and after."""
        _require_stored(plan)
        return self._table.get(plan.id, "proposed")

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

    def validated(self, plan: Plan, selection: Selection | None) -> Selection | None:
        """The selection in its plainest form: None if it asks for nothing special."""
        if selection and selection.to is Destination.FILES and plan.project.is_remote:
            raise UsageError(
                f"{plan.project.name} is a remote project, so it has no files to change.",
                hint="Push a commit with `--to commit`, or a new branch with `--to branch`.",
            )
        if selection and selection.to is plan.policy.apply_to:
            selection = replace(selection, to=None)
        if (
            selection
            and (selection.only or selection.hunks)
            and plan.files
            and not plan.is_terminal
        ):
            change = self.get(plan)
            chosen = selected(change, selection)
            if chosen == change:
                selection = replace(selection, only=(), hunks={})
            else:
                selection = replace(selection, only=tuple(path_text(file.path) for file in chosen))
        return None if selection == Selection() else selection

    def file(self, plan: Plan, position: int) -> FileChange:
        """One file of the change, by its place in `plan.files`."""
        _require_stored(plan)
        if 0 <= position < len(plan.files) and (file := self._table.file(plan.id, position)):
            return file
        raise NotFoundError(f"The change of plan {plan.id} has no file number {position}.")


def _require_stored(plan: Plan) -> None:
    if plan.collected:
        raise PlanError(
            f"The change of plan {plan.id} has been collected.",
            hint=f"`cleveragents show {plan.id}` still lists its files.",
        )
