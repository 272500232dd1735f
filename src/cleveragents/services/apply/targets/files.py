"""The checkout's files as a target."""

from cleveragents.domain.change import Change, path_text
from cleveragents.domain.errors import PlanError, listed
from cleveragents.domain.fault import Fault
from cleveragents.domain.operation import Outcome, Overtaken, Written
from cleveragents.services.apply.journal import Journal
from cleveragents.services.apply.order import Order
from cleveragents.services.apply.targets.file_write import FileWrite
from cleveragents.services.apply.targets.target import Preview
from cleveragents.workspace import change_search
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.files import outcome


class FilesTarget:
    """It stands once every file is in place."""

    def __init__(self, checkout: Checkout, order: Order, journal: Journal) -> None:
        self._checkout, self._order, self._journal = checkout, order, journal
        self._files = FileWrite(checkout, order, journal)

    def prepare(self) -> None:
        self._files.prepare()
        if self._order.undoes:
            vet_revert(self._checkout, self._order, self._journal, self._files.merged)

    def preview(self) -> Preview:
        return Preview(outcome(self._files.merged), follows_saves=True)

    def write(self) -> Written | Overtaken:
        return self._files.write(self._order.result)

    def settle(self, fault: Fault) -> Outcome:
        if not self._files.take_stock():
            return self._files.refuse(fault)
        self._files.finish()
        return Written(self._journal.intent.result)


def vet_revert(checkout: Checkout, order: Order, journal: Journal, merged: Change) -> None:
    """Refuse a Revert whose change stands only elsewhere, and say what one may leave behind."""
    paths, since = [file.path for file in order.change], order.plan.request.created_at
    if not merged:
        refs = change_search.refs_with(checkout, order.change, order.undone_commit, since=since)
        if refs:
            raise PlanError(
                f"The change is not in your files, and seems to be in {listed(refs)}.",
                hint="Switch to that branch or pop that stash, and revert again.",
            )
    if own := sorted(set(order.result.paths).difference(map(path_text, paths))):
        journal.notice(f"{listed(own)} had the change before Apply, and so keeps it")
    undone = outcome(merged)
    note_nothing_to_undo(journal, [path for path in paths if path not in undone])
    if paths and (staged := change_search.staged_among(checkout, paths)):
        journal.notice(
            f"What you staged in {listed(map(path_text, staged))} stays staged, and may hold the "
            "plan's lines"
        )


def note_nothing_to_undo(journal: Journal, paths: list[bytes]) -> None:
    if paths:
        named = listed(map(path_text, paths))
        journal.notice(f"Nothing to undo in {named}: undone already, or moved")
