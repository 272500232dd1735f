"""The protocol of a place that an Apply or a Revert writes to."""

from types import MappingProxyType
from typing import NamedTuple, Protocol

from cleveragents.domain.fault import Fault
from cleveragents.domain.operation import Outcome, Overtaken, Written
from cleveragents.workspace.files import Versions


class Preview(NamedTuple):
    """What would land: `versions` laid over the checkout, or over a remote's commit `base`.

    `without_change` gives the tree that it is compared with. If it `follows_saves`, it is the
    person's files, and any save alters it. If it `is_rewritten`, a hook has altered it.
    """

    versions: Versions
    without_change: Versions = MappingProxyType({})
    base: str | None = None
    follows_saves: bool = False
    is_rewritten: bool = False


class Rewritten:
    """A hook has altered what would land. Check the new preview, and then write again to finish."""


class Target(Protocol):
    """Carries out one order. A method that cannot do its part raises the reason."""

    def prepare(self) -> None:
        """Merge the change with the target as it is now. Nothing that anyone sees is changed."""

    def preview(self) -> Preview:
        """What the checks must pass on. Only an Apply asks."""

    def write(self) -> Written | Overtaken | Rewritten:
        """Record the intent in the journal, and then write."""

    def settle(self, fault: Fault) -> Outcome:
        """Leave a write that `fault` stopped either whole or undone.

        It goes by the journal, since it may run in another process, and more than once.
        """
