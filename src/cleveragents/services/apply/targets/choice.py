"""Which target carries out an order."""

from contextlib import ExitStack

from cleveragents.domain.project import Destination
from cleveragents.services.apply.journal import Journal
from cleveragents.services.apply.order import Order
from cleveragents.services.apply.targets.branch import BranchDeletion, BranchTarget
from cleveragents.services.apply.targets.commit import CommitTarget
from cleveragents.services.apply.targets.files import FilesTarget
from cleveragents.services.apply.targets.push import PushTarget, RemoteBranchDeletion
from cleveragents.services.apply.targets.target import Target
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.clone import Clone


def target_for(checkout: Checkout, order: Order, journal: Journal, scope: ExitStack) -> Target:
    """Whatever the target opens stays open until `scope` closes."""
    deletes_branch = order.undoes and order.result.to is Destination.BRANCH
    if isinstance(checkout, Clone):
        if deletes_branch:
            return RemoteBranchDeletion(checkout, order, journal)
        return PushTarget(checkout, order, journal, scope)
    if deletes_branch:
        return BranchDeletion(checkout, order, journal)
    if order.result.to is Destination.BRANCH:
        return BranchTarget(checkout, order, journal, scope)
    if order.result.to is Destination.COMMIT:
        return CommitTarget(checkout, order, journal, scope)
    return FilesTarget(checkout, order, journal)
