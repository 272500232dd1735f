"""A journalled write to the checkout's files, which undoes only what it recorded having written.

docs/architecture.md has the diagram of its steps.
"""

from typing import NamedTuple

from msgspec.structs import replace

from cleveragents.domain.change import Change, FileChange, path_text
from cleveragents.domain.errors import Conflict, ConflictError, listed
from cleveragents.domain.fault import Fault
from cleveragents.domain.operation import Intent, Landed, Overtaken, Refused, Written
from cleveragents.domain.project import Destination
from cleveragents.services.apply.journal import Journal
from cleveragents.services.apply.order import Order
from cleveragents.workspace import change_search, commits
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.merge import FileTree, conflict, merge_into
from cleveragents.workspace.writer import Writer, in_order

MOST_TRIES = 5


class Undoing(NamedTuple):
    """The `change` that takes a write back, and the written paths that it has to leave alone."""

    change: Change
    left: tuple[str, ...]


class FileWrite:
    def __init__(self, checkout: Checkout, order: Order, journal: Journal) -> None:
        self._checkout, self._order, self._journal = checkout, order, journal
        # A write that undoes another puts back the folders that were there before that one.
        self._folders = dict(order.undoes.folders if order.undoes else ())
        self._last_round: tuple[int, Writer] | None = None
        self._kept: list[str] = []
        self.merged: Change = []

    def prepare(self) -> None:
        with self._checkout.reading():
            self.merged = in_order(merge_into(self._checkout.path, self._order.change))

    def write(self, result: Landed) -> Written | Overtaken:
        """A file that is saved once the write has begun is merged again, and the write goes on."""
        tree = FileTree(self._checkout.path)
        if saved := [file for file in self.merged if tree.read(file.path) != file.before]:
            return Overtaken(f"{listed(path_text(file.path) for file in saved)} changed just now.")
        if not (self.merged or self._order.undoes) and result.to is Destination.FILES:
            return Written(replace(result, paths=()))  # The files have the change already.
        result = replace(result, folders=tuple(tree.folders(self.merged).items()))
        self._journal.record(Intent(result, self._checkout.head()), self.merged)
        for _ in range(MOST_TRIES):
            if not (rest := self._write_rest()):
                self.finish()
                return Written(result)
            intent = self._journal.intent
            done = self.merged[: intent.written]
            self.merged = [*done, *in_order(merge_into(self._checkout.path, rest))]
            self._journal.record(replace(intent, stamps=intent.stamps[: len(done)]), self.merged)
        raise conflict([Conflict(path_text(rest[0].path), "it keeps changing")])

    def take_stock(self) -> bool:
        """Record how far a stopped write came, clear up after it, and say whether it is whole."""
        self.merged, intent = self._journal.files(), self._journal.intent
        writer = self._writer(self.merged)
        written = max(intent.written, writer.count_written(intent.stamps))
        if self._last_round:
            written = max(written, self._last_round[0] + self._last_round[1].written)
        if written != intent.written:
            self._journal.record(replace(intent, written=written))
        self._clear(writer, self.merged[:written])
        # An earlier attempt to undo it may have been cut short too.
        back, tree = [file.swapped() for file in self.merged], FileTree(self._checkout.path)
        self._clear(self._undoer(back), [file for file in back if tree.read(file.path)])
        return written >= len(self.merged)

    def finish(self) -> None:
        self._writer(self.merged).finish()

    def plan_undo(self) -> Undoing:
        """What takes back the recorded files, and nothing that is anyone else's.

        The process that wrote a file may merge its lines out again, as after a formatter's save.
        After a kill, anything may have happened since, so only a file that is untouched goes back.
        """
        intent, root = self._journal.intent, self._checkout.path
        committed = commits.paths_committed_since(self._checkout, intent.parent)
        tree, writer = FileTree(root), self._writer(self.merged)
        back, left = [], []
        for file, stamp in zip(self.merged[: intent.written], intent.stamps, strict=False):
            if (now := tree.read(file.path)) == file.before:
                continue
            is_untouched = now == file.after and (not now or writer.has_stamp(file.path, stamp))
            if file.path not in committed and (is_untouched or self._last_round):
                back.append(file.swapped())
            else:
                left.append(path_text(file.path))
        if not self._last_round:  # Someone may have cleaned away the signs of a later swap.
            later = self.merged[intent.written :]
            aside = _perhaps_set_aside(tree, later) if intent.stamps else []
            back += [FileChange(file.path, None, file.before) for file in aside]
            later = later[len(aside) :]
            left += [path_text(file.path) for file in later if tree.read(file.path) != file.before]
        while True:
            try:
                return Undoing(in_order(merge_into(root, back)), tuple(left))
            except ConflictError as error:
                left += [path for path, _ in error.conflicts]
                back = [file for file in back if path_text(file.path) not in left]

    def refuse(self, fault: Fault) -> Refused:
        """Undo the write, and say where the person's git commands may have taken it meanwhile."""
        checkout, written = self._checkout, self.merged[: self._journal.intent.written]
        left = self._undo()
        if written:
            places = ["git's index"] if change_search.is_staged(checkout, written) else []
            since = self._order.plan.request.created_at
            places += change_search.stashes_with(checkout, written, since=since)
            if places:
                fault = fault.followed_by(f"Some of what was written is now in {listed(places)}.")
        return Refused(fault, left)

    def _undo(self) -> tuple[str, ...]:
        """Take the write back, and return the paths that had to be left alone."""
        for _ in range(MOST_TRIES):
            change, left = self.plan_undo()
            writer = self._undoer(change)
            try:
                writer.draft()
                writer.swap()
            finally:
                self._clear(writer, change[: writer.written])
            if writer.written == len(change):
                break
        self._undoer([file.swapped() for file in self.merged]).finish()
        unwritten = (path_text(file.path) for file in change[writer.written :])
        return (*left, *unwritten, *self._kept)

    def _write_rest(self) -> Change:
        """Swap the files that are still to write, and return those from the first that changed."""
        intent = self._journal.intent
        rest = self.merged[intent.written :]
        writer = self._writer(rest)
        self._last_round = intent.written, writer
        intent = replace(intent, stamps=intent.stamps + writer.draft())
        self._journal.record(intent)
        writer.swap()
        self._journal.record(replace(intent, written=intent.written + writer.written))
        self._clear(writer, rest[: writer.written])
        return rest[writer.written :]

    def _clear(self, writer: Writer, replaced: Change) -> None:
        for path in writer.clear(replaced):
            self._kept.append(path_text(path))
            self._journal.notice(
                "A file was written just as it was being replaced. Your earlier version is kept as "
                f"{listed([path_text(path)])}"
            )

    def _writer(self, change: Change) -> Writer:
        return Writer(self._checkout.path, self._order.plan.id, change, self._folders)

    def _undoer(self, change: Change) -> Writer:
        folders = dict(self._journal.intent.result.folders)
        return Writer(self._checkout.path, f"undo-{self._order.plan.id}", change, folders)


def _perhaps_set_aside(tree: FileTree, later: Change) -> Change:
    """The missing files that a killed write may have moved aside, for `git clean` to delete.

    They are its deletions, and the one file that it was replacing. The journal has their bytes.
    """
    aside = []
    for file in later:
        if not file.before or tree.read(file.path):
            break
        aside.append(file)
        if file.after:
            break
    return aside
