"""Arguments and options that several commands share, and how a shell completes them."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from cleveragents.cli.invocation import options
from cleveragents.domain.errors import CleverAgentsError, UsageError

if TYPE_CHECKING:
    from cleveragents.services.app import CleverAgents

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def completing(names: Callable[["CleverAgents"], Iterable[str]]) -> Completer:
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        from cleveragents.services.app import CleverAgents

        try:
            with CleverAgents() as app:
                return [name for name in names(app) if name.startswith(typed)]
        except CleverAgentsError:
            return []

    return complete


PLANS = completing(
    lambda app: (
        plan.id for plan in app.queries.newest(app.projects.here(), ended_too=True, limit=50)
    )
)
PROFILES = completing(lambda app: (profile.name for profile in app.profiles.list_profiles()))
PROJECTS = completing(lambda app: (project.name for project in app.projects.list()))
ACTIONS = completing(
    lambda app: (each.action.name for each in app.actions.list(app.projects.here()))
)

plan_argument = click.argument("plan_id", metavar="[PLAN]", required=False, shell_complete=PLANS)
digest_option = click.option(
    "--digest", metavar="DIGEST", help="Answer only if the gate still shows what has this digest."
)
detach_option = click.option("--detach", is_flag=True, help="Run the plan in the background.")
project_option = click.option(
    "--project", metavar="DIR|NAME", shell_complete=PROJECTS, help="The project to work on."
)
profile_option = click.option(
    "--automation-profile",
    "-p",
    metavar="PROFILE",
    shell_complete=PROFILES,
    help="How much the plan does unasked.",
)
autonomy_options = options(
    profile_option,
    click.option("--automation-level", metavar="LEVEL", help="A profile, by its level's name."),
)
limit_options = options(
    click.option("--timeout", "timeout_seconds", type=float, metavar="SECONDS", help="Time limit."),
    click.option("--max-cost", "max_cost_usd", type=float, metavar="USD", help="Money limit."),
    click.option("--max-tokens", type=int, metavar="N", help="Token limit."),
    click.option("--max-steps", type=int, metavar="N", help="Limit on the agent's steps."),
    click.option("--max-change-mb", type=int, metavar="MB", help="Limit on the change's size."),
)


def plan_and_text(words: tuple[str, ...], what: str) -> tuple[str | None, str]:
    """Split the words of `[PLAN] TEXT`."""
    if not 1 <= len(words) <= 2:
        raise UsageError(f"Give the {what} as one argument.", hint="Put it in quotes.")
    if len(words) == 1 and re.fullmatch("(?=.*[0-9])[0-9a-f]{4,12}", words[0]):
        raise UsageError(
            f"The {what} is missing.", hint=f"Give it after the plan's id, {words[0]}."
        )
    return (words[0] if len(words) == 2 else None), words[-1]
