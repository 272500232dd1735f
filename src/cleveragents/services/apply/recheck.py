"""The checks once more, on what Apply would land."""

from msgspec.structs import replace

from cleveragents.domain.event import EventKind
from cleveragents.domain.fault import Cause, Fault, FaultError
from cleveragents.domain.moves import operations
from cleveragents.domain.operation import Apply
from cleveragents.domain.revision import Check
from cleveragents.services.apply.order import Order
from cleveragents.services.apply.targets.target import Preview, Target
from cleveragents.services.execution.checker import Checker
from cleveragents.services.execution.workbench import Workbench
from cleveragents.services.lease import Lease
from cleveragents.store.store import Store
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.files import outcome

MOST_RUNS = 3
NOT_WHAT_THEY_SAW = "What would land is not what the checks saw, so they run again"
KEEPS_CHANGING = Fault(
    f"Your files changed while the checks ran, {MOST_RUNS} times in a row.",
    "Apply again when nothing is saving files, or set `recheck: touched`.",
)


class Recheck:
    def __init__(
        self, store: Store, workbench: Workbench, lease: Lease, order: Order, checkout: Checkout
    ) -> None:
        self._store, self._workbench, self._lease = store, workbench, lease
        self._order, self._checkout = order, checkout

    def until_settled(self, target: Target) -> None:
        """Raise unless the checks have passed on the very tree that would land now."""
        runs_left = MOST_RUNS
        while self.require_pass(target, may_run=runs_left > 0):
            runs_left -= 1
            is_on_files = target.preview().follows_saves
            if not is_on_files or self._order.plan.request.policy.recheck == "touched":
                return
            target.prepare()

    def require_pass(self, target: Target, *, may_run: bool = True) -> bool:
        """Raise unless the checks pass on what would land. Return whether they had to run."""
        lease, operation = self._lease, self._lease.plan.state.operation
        if (
            not (isinstance(operation, Apply) and lease.plan.checks)
            or operation.selection.skip_checks
        ):
            return False
        assert lease.plan.revision
        earlier, preview = lease.plan.revision.runs, target.preview()
        run, has_run = earlier[0], False
        if self._is_due(preview):
            with self._workbench.fresh(
                lease.plan, at=preview.base, checkout=self._checkout
            ) as base:
                checker = Checker(self._store, self._workbench, lease, base)
                if (known := checker.known(preview.versions)) and not known.failed:
                    run = known if known in earlier else replace(known, purpose="apply")
                elif not may_run:
                    raise FaultError(KEEPS_CHANGING)
                else:
                    lease.log(EventKind.NOTICE, NOT_WHAT_THEY_SAW)
                    run, has_run = (
                        checker.run("apply", preview.versions, preview.without_change),
                        True,
                    )
        if run != earlier[-1]:
            lease.make(operations.record_recheck, None if run == earlier[0] else run)
        for check in run.failed:
            raise FaultError(_failure(check, preview))
        return has_run

    def _is_due(self, preview: Preview) -> bool:
        """With `recheck: touched`, only when the versions are not just the change's own."""
        order = self._order
        own = outcome(order.change)
        is_as_proposed = all(
            own.get(path, False) == version for path, version in preview.versions.items()
        )
        return (
            order.plan.request.policy.recheck == "always"
            or order.result.partial
            or not is_as_proposed
        )


def _failure(check: Check, preview: Preview) -> Fault:
    message = f"The check `{check.command}` fails on what would land"
    hint = "Mend your files and apply again, or retry the plan on them."
    if preview.is_rewritten:
        message += ", now that your commit hook has rewritten it"
        hint = "Mend the hook or the check, or apply to the files."
    elif not (preview.follows_saves or preview.base):
        message += ", which is a commit with none of your uncommitted work"
        hint = "Commit what it needs, apply to the files, or retry the plan."
    before = " It fails without the change too." if check.passed_before is False else ""
    return Fault(f"{message}.{before}", hint, Cause.CHECKS)
