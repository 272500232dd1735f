"""The project's `after_apply` commands."""

import os
from pathlib import Path

from cleveragents.domain.fault import Fault
from cleveragents.sandbox import process
from cleveragents.services.lease import Lease
from cleveragents.workspace import git
from cleveragents.workspace.checkout import Checkout
from cleveragents.workspace.private_files import persons_secrets

OUTPUT_CHARS = 2000
PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")


def after_apply(lease: Lease, root: Path) -> Fault | None:
    """Run the project's commands in the real checkout, as the person. Return the first failure."""
    if not lease.plan.request.policy.after_apply:
        return None
    secrets, env = persons_secrets(Checkout(root)), git.environment()
    env["PATH"] = os.pathsep.join([*_installed_programs(root), env.get("PATH", os.defpath)])
    for command in lease.plan.request.policy.after_apply:
        lease.output(f"$ {command}\n")
        outcome = process.run(
            process.Launch([*process.STRICT_BASH, command], root, env, secrets),
            timeout_seconds=lease.plan.controls.limits.timeout_seconds,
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
