"""The commands around Apply: the checks once more before it, and `after_apply` after it."""

import os
from pathlib import Path

from cleveragents.domain.change import Change
from cleveragents.domain.errors import PlanError
from cleveragents.domain.event import EventKind
from cleveragents.domain.plan import Fault, Landing
from cleveragents.sandbox import process
from cleveragents.services.running.checker import Checker
from cleveragents.services.running.lease import Lease
from cleveragents.services.running.workbench import Workbench
from cleveragents.workspace import git
from cleveragents.workspace.files import Versions

OUTPUT_CHARS = 2000
PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")


def recheck(
    lease: Lease, workbench: Workbench, result: Versions, proposed: Change, landing: Landing
) -> None:
    """Raise unless the checks pass on what would land. They run only if they have not seen it."""
    plan = lease.plan
    assert plan.proposal
    moved = any(result.get(file.path, file.after) != file.after for file in proposed)
    # A branch lacks the uncommitted work that the checks saw, just as a part lacks the rest.
    if plan.policy.recheck == "touched" and not (moved or landing.partial or landing.branch):
        return
    with workbench.fresh(plan, at=landing.parent) as workspace:
        if workspace.fingerprint(result) == plan.proposal.checked_tree:
            return
        lease.log(EventKind.NOTICE, "What would land is not what the checks saw, so they run again")
        workbench.set_up(lease, workspace)
        workspace.put(result)
        checks = Checker(workbench, lease, workspace).run(result)
    for check in checks:
        if not check.passed:
            raise PlanError(
                f"The check `{check.command}` fails on what would land.\n"
                f"{check.output[-OUTPUT_CHARS:]}".strip(),
                hint=f"Run `cleveragents retry {plan.id}` to redo the work on your current files, "
                "or `apply --skip-checks`.",
            )


def after_apply(lease: Lease, root: Path) -> Fault | None:
    """Run the project's commands in the real checkout, as the person. Return the first failure."""
    secrets, env = process.secrets_in(os.environ), git.environment()
    env["PATH"] = os.pathsep.join([*_installed_programs(root), env.get("PATH", os.defpath)])
    for command in lease.plan.policy.after_apply:
        lease.output(f"$ {command}\n")
        outcome = process.run(
            process.Launch(["/bin/sh", "-c", command], root, env, secrets),
            timeout_seconds=lease.plan.limits.timeout_seconds,
            on_output=lease.output,
            should_stop=lease.should_stop,
        )
        if outcome.exit_code != 0:
            failure = f"After Apply, `{command}` {outcome.ending}."
            return Fault(f"{failure}\n{outcome.output[-OUTPUT_CHARS:]}".strip())
    return None


def _installed_programs(root: Path) -> list[str]:
    """The project's tools. Only folders that git ignores count, since no change can add to one."""
    asked = {  # Git does not look behind a link, so there it is asked about the link.
        bytes(name.parent if (root / name.parent).is_symlink() else name): root / name
        for name in map(Path, PROGRAMS)
        if (root / name).is_dir()
    }
    ignored = git.ignored(git.Git(root), asked)
    return [str(folder) for name, folder in asked.items() if name in ignored]
