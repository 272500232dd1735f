"""Commands that start a plan."""

import functools
import os
import sys
from typing import Any

import click

from cleveragents.cli import parameters, terminal
from cleveragents.cli.commands.driving import drive
from cleveragents.cli.invocation import ExitCode, Invocation, invoked, options
from cleveragents.domain.errors import UsageError

plan_options = options(
    click.option("--command", metavar="CMD", help="Let this shell command do the work."),
    click.option("--agent", metavar="NAME", help="Let a preset or configured agent do the work."),
    click.option(
        "--model",
        metavar="NAME",
        help="Let this model do the work, as PROVIDER:NAME. With --agent, that agent's model.",
    ),
    click.option("--base-url", metavar="URL", help="The server that runs the model."),
    click.option("--api-key-env", metavar="NAME", help="The variable that holds the server's key."),
    parameters.autonomy_options,
    click.option(
        "--check", "checks", metavar="CMD", multiple=True, help="A further check. Repeatable."
    ),
    click.option("--network", is_flag=True, help="Let the agent and the checks use the network."),
    parameters.limit_options,
    parameters.detach_option,
)


@click.command()
@click.argument("task")
@parameters.project_option
@plan_options
@invoked
def run(call: Invocation, task: str, project: str | None, detach: bool, **chosen: Any) -> ExitCode:
    """Start a plan for a task."""
    return drive(call, lambda: call.app.plans.create_plan(task, project, **chosen), detach=detach)


@click.command()
@click.argument("action", shell_complete=parameters.ACTIONS)
@click.option("--arg", "pairs", metavar="KEY=VALUE", multiple=True, help="An action's argument.")
@click.option(
    "--project",
    "projects",
    metavar="DIR|NAME",
    multiple=True,
    shell_complete=parameters.PROJECTS,
    help="The project to work on. Repeatable.",
)
@click.option("--all-projects", is_flag=True, help="Work on every named project.")
@plan_options
@invoked
def use(
    call: Invocation,
    action: str,
    pairs: tuple[str, ...],
    projects: tuple[str, ...],
    all_projects: bool,
    detach: bool,
    **chosen: Any,
) -> ExitCode:
    """Start a plan from an action, on one project or on many."""
    create = functools.partial(
        call.app.plans.use_action, action, arguments=_arguments(pairs), **chosen
    )
    if len(projects) <= 1 and not all_projects:
        return drive(call, lambda: create(*projects), detach=detach)
    from cleveragents.cli.batch import Batch

    named = [project.name for project in call.app.projects.list()] if all_projects else []
    if not (named or projects):
        raise UsageError("No project has a name yet.", hint="Run `cleveragents project add`.")
    return Batch(call, [*projects, *named]).drive(create, detach=detach)


@click.command()
@parameters.profile_option
@invoked
def demo(call: Invocation, automation_profile: str | None) -> ExitCode:
    """Try it on a scratch repository, with no key or network.

    The profile is manual unless you choose one. With no terminal and no profile chosen, the demo
    answers both gates itself, under the name "demo".
    """
    from cleveragents.cli import report
    from cleveragents.cli.driver import Driver, exit_code
    from cleveragents.services import demo as sample

    plans, driver = call.app.plans, Driver(call)
    profile = call.app.profiles.get_profile(automation_profile or "manual").name
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    root = sample.create_repository()
    call.app.config.trust(call.app.projects.locate(root).project)
    introduction = (
        f"Made {root}: one of its tests fails, and loans.py has an uncommitted edit.\n"
        "sed plays the agent. Nothing reaches those files before the change is applied.\n"
    )
    terminal.say(terminal.paint(introduction), err=True)
    plan = driver.carry_on(
        lambda: plans.create_plan(
            sample.TASK,
            root,
            command=sample.COMMAND,
            automation_profile=profile,
        )
    )
    while plan.waiting_on and not plan.error and not (automation_profile or call.is_interactive):
        patch = call.app.changes.patch(plan).decode()
        terminal.say(*report.at_gate(plan), *report.diff_lines(patch), "", err=True)
        approve = functools.partial(plans.approve_plan, plan.id, digest=plan.digest, by="demo")
        plan = driver.carry_on(approve)
    driver.conclude(plan)
    return ExitCode.DONE if plan.is_terminal else exit_code(plan)


@click.command(hidden=True)
@click.argument("plan_ids", nargs=-1)
@invoked
def work_on(call: Invocation, plan_ids: tuple[str, ...]) -> None:
    """Run queued plans. This is the process that `--detach` leaves behind."""
    for plan_id in plan_ids:
        call.app.run(plan_id)


def _arguments(pairs: tuple[str, ...]) -> dict[str, str]:
    arguments: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name in arguments:
            raise UsageError(
                f"Cannot use `--arg {pair}`.", hint="Give each one once, as KEY=VALUE."
            )
        arguments[name] = value
    return arguments
