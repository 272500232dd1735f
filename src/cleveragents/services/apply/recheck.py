"""The checks once more, on what Apply would land."""

from cleveragents.domain.event import EventKind
from cleveragents.domain.fault import Cause, Fault, FaultError
from cleveragents.domain.moves import operations
from cleveragents.domain.project import Destination
from cleveragents.domain.revision import CheckRun
from cleveragents.services.apply.order import Order
from cleveragents.services.apply.targets.target import Preview
from cleveragents.services.execution.checker import Checker
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.lease import Lease


def recheck(lease: Lease, workbench: Workbench, order: Order, preview: Preview) -> None:
    """Raise unless the checks pass on what would land. The plan keeps their results."""
    assert lease.plan.revision
    earlier = lease.plan.revision.runs
    run = _run(lease, workbench, preview, earlier) if _is_due(order, preview) else earlier[0]
    if run is not earlier[-1]:
        lease.make(operations.record_recheck, None if run is earlier[0] else run)
    for check in run.failed:
        message = f"The check `{check.command}` fails on what would land."
        hint = "Mend your files and apply again, or retry the plan on them."
        raise FaultError(Fault(message, hint, Cause.CHECKS))


def _is_due(order: Order, preview: Preview) -> bool:
    moved = any(preview.versions.get(file.path, file.after) != file.after for file in order.change)
    # A branch lacks the uncommitted work that the checks saw, just as a part lacks the rest.
    lacks_something = order.result.partial or order.result.to is Destination.BRANCH
    return order.plan.request.policy.recheck == "always" or moved or lacks_something


def _run(
    lease: Lease, workbench: Workbench, preview: Preview, earlier: tuple[CheckRun, ...]
) -> CheckRun:
    """The checks run only if they have not already passed on this very tree."""
    with workbench.fresh(lease.plan, at=preview.base) as workspace:
        tree = workspace.fingerprint(preview.versions)
        if passed := next((run for run in earlier if run.tree == tree and not run.failed), None):
            return passed
        lease.log(EventKind.NOTICE, "What would land is not what the checks saw, so they run again")
        workbench.set_up(lease, workspace)
        workspace.put(preview.versions)
        return CheckRun("apply", tree, Checker(workbench, lease, workspace).run(preview.versions))
