"""The `cleveragents` command: its table of contents, and the one place that handles errors."""

import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from cleveragents.cli import terminal
from cleveragents.cli.commands import (
    answer,
    catalog,
    cluster,
    insight,
    read,
    serve,
    setup,
    start,
    steer,
)
from cleveragents.cli.invocation import ExitCode
from cleveragents.domain.errors import CleverAgentsError, Terminated, UsageError, system_error

SECTIONS: dict[str, list[click.Command]] = {
    "Start a plan": [start.run, start.use, start.demo],
    "Read it": [read.list_plans, read.show, read.diff, read.log, insight.explain],
    "Answer its gates": [
        *(answer.execute, answer.apply, answer.approve),
        *(answer.reject, answer.revise, answer.deny),
    ],
    "Steer it": [
        *(steer.retry, steer.revert, steer.cancel),
        *(steer.pause, steer.resume, steer.set_automation),
    ],
    "Set up": [
        *(setup.init, setup.trust, setup.config, catalog.profile, catalog.action, catalog.project),
        setup.completion,
    ],
    "Run it on many machines": [cluster.worker, cluster.move_database],
    "Share it": [serve.serve, serve.token],
    "Look after it": [setup.doctor, insight.stats, setup.gc],
}


class Contents(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:<14}", each.get_short_help_str(62)) for each in commands]
                )


@click.group(
    cls=Contents,
    commands=[*(command for section in SECTIONS.values() for command in section), start.work_on],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 done, 1 failed or refused, 2 bad usage, 3 the plan waits for a person.",
)
@click.version_option(package_name="cleveragents")
def cleveragents() -> None:
    """Hand work on a git repository to a coding agent, and choose how much it does unasked.

    A plan goes Strategize, Execute (in a private workspace, with your checks), Apply. Wherever a
    command takes a PLAN, a unique prefix will do, or nothing when only one plan fits.
    """


def main() -> NoReturn:
    terminal.prepare_streams()
    # However we are asked to stop, unwind as for Ctrl-C, so that the plan records it.
    for request in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(request) == signal.SIG_DFL:
            signal.signal(request, _terminate)
    try:
        sys.exit(cleveragents.main(prog_name="cleveragents", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(ExitCode.USAGE)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "cleveragents"
        _fail(UsageError(error.format_message(), hint=f"See `{command} --help`."))
    except (click.Abort, KeyboardInterrupt):
        _fail(
            CleverAgentsError("Interrupted.", hint="`cleveragents list` shows where plans stand.")
        )
    except click.ClickException as error:
        _fail(CleverAgentsError(error.format_message()))
    except CleverAgentsError as error:
        _fail(error)
    except OSError as error:
        _fail(system_error(error))


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _fail(error: CleverAgentsError) -> NoReturn:
    from cleveragents.presentation.next_steps import terminal_hint

    terminal.complain(error.message, hint := terminal_hint(error))
    if "--json" in sys.argv:
        import json

        with suppress(OSError):  # The failure may be that standard output cannot be written.
            click.echo(json.dumps({"error": error.message, "hint": hint}))
    sys.exit(ExitCode.USAGE if isinstance(error, UsageError) else ExitCode.FAILED)
