"""Apply and Revert: what was ordered, what is about to be written, and how it ended."""

from msgspec import Struct

from cleveragents.domain.errors import listed
from cleveragents.domain.fault import Fault
from cleveragents.domain.formatting import counted
from cleveragents.domain.project import Destination


class Selection(Struct, frozen=True, omit_defaults=True):
    """What to apply, and where. `hunks` narrows some of the chosen paths, by hunk number from 0."""

    to: Destination | None = None
    only: tuple[str, ...] = ()
    hunks: dict[str, tuple[int, ...]] = {}
    skip_checks: bool = False

    @property
    def is_partial(self) -> bool:
        return bool(self.only or self.hunks)

    @property
    def files_text(self) -> str:
        paths = (f"part of {path}" if path in self.hunks else path for path in self.only)
        return f"only {listed(paths)}"

    def __str__(self) -> str:
        parts = (
            self.is_partial and self.files_text,
            self.to and f"to {self.to}",
            self.skip_checks and "skipping the checks",
        )
        return ", ".join(part for part in parts if part)


class Landed(Struct, frozen=True, omit_defaults=True):
    """What an Apply put where.

    `hunks` are the hunks that were taken from files that landed in part. `branch` is the branch
    that has the `commit`. `folders` were there before the Apply, and have their modes with them.
    """

    to: Destination
    paths: tuple[str, ...] = ()
    partial: bool = False
    hunks: dict[str, tuple[int, ...]] = {}
    commit: str | None = None
    branch: str | None = None
    folders: tuple[tuple[bytes, int], ...] = ()

    def count(self, files_in_change: int) -> str:
        every = counted(files_in_change, "file")
        in_part = f" ({len(self.hunks):,} in part)" if self.hunks else ""
        return f"{len(self.paths):,} of {every}{in_part}" if self.partial else every

    def described(self, files_in_change: int) -> str:
        on_branch = f" on branch {self.branch}" if self.branch else ""
        where = f" as commit {self.commit[:10]}" if self.commit else " to the checkout"
        is_new_branch = self.to is Destination.BRANCH
        return self.count(files_in_change) + ("" if is_new_branch else where) + on_branch


class Apply(Struct, frozen=True, tag="apply"):
    """`branch` is the only branch that it may commit to. With None, any will do."""

    selection: Selection
    by_person: bool
    branch: str | None


class Revert(Struct, frozen=True, tag="revert"):
    """`failure` is the fault of `after_apply` that led to it, if one did."""

    landed: Landed
    by_person: bool
    failure: Fault | None = None


Operation = Apply | Revert


class Intent(Struct, frozen=True, omit_defaults=True):
    """The journal's entry for a write that has begun. Its files are stored apart, in order.

    `result` is what will stand if the write completes, and `parent` the commit that it starts from.
    A push carries its commit's objects in `pack`. A write to files has a stamp for each, by which
    to know our own file from another with the same bytes. The first `written` of them are in place.
    """

    result: Landed
    parent: str | None = None
    pack: bytes = b""
    stamps: tuple[str, ...] = ()
    written: int = 0


class Written(Struct, frozen=True):
    """The write stands. With a `fault`, the files are in place and their commit was not made."""

    result: Landed
    fault: Fault | None = None


class Refused(Struct, frozen=True):
    """The write does not stand. `left` are files that others edited before it could be undone."""

    fault: Fault
    left: tuple[str, ...] = ()


class Overtaken(Struct, frozen=True):
    """Someone else changed the target first, and nothing was written. It can be tried again."""

    reason: str


Outcome = Written | Refused
