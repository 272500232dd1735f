"""Commands for an installation on many machines."""

import click

from cleveragents.cli.invocation import Invocation, invoked
from cleveragents.domain.errors import UsageError
from cleveragents.domain.formatting import counted


@click.command()
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    metavar="N",
    help="How many plans to work on at once.",
)
@click.option(
    "--dead-after",
    type=click.IntRange(1, 3600),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="After this long a silence, other workers take this one's plans.",
)
@click.option(
    "--metrics-port", type=click.IntRange(1, 65535), metavar="N", help="Serve Prometheus metrics."
)
@click.option(
    "--metrics-host",
    default="127.0.0.1",
    show_default=True,
    metavar="HOST",
    help="Serve them here.",
)
@click.option("--json-logs", "--json", "as_json", is_flag=True, help="Log JSON lines.")
def worker(
    concurrency: int, dead_after: int, metrics_port: int | None, metrics_host: str, as_json: bool
) -> None:
    """Run the plans of remote projects, until stopped.

    On SIGTERM it takes no more work, and exits when its running phases have ended.
    """
    from cleveragents.presentation.logs import log_to_stderr, log_transition
    from cleveragents.services.app import CleverAgents
    from cleveragents.worker.worker import Worker

    log_to_stderr(as_json=as_json)
    with CleverAgents() as app:
        working = Worker(app, concurrency, dead_after)
        app.ledger.listeners.append(log_transition)
        if metrics_port:
            from prometheus_client import start_http_server

            from cleveragents.services.metrics import measure

            try:
                start_http_server(metrics_port, metrics_host, measure(app.installation, app.ledger))
            except (OSError, UnicodeError) as error:
                raise UsageError(
                    f"Cannot serve metrics on {metrics_host}:{metrics_port}: {error}.",
                    hint="Choose another --metrics-port or --metrics-host.",
                ) from error
        working.work()


@click.command()
@invoked
def move_database(call: Invocation) -> None:
    """Copy this machine's SQLite database to PostgreSQL.

    CLEVERAGENTS_DATABASE_URL names the new database, which must be empty.
    """
    from cleveragents.config.settings import Settings
    from cleveragents.services import database_move

    rows = database_move.move_database(Settings())
    call.done(
        {"rows": rows},
        f"Copied {counted(rows['plans'], 'plan')}, {counted(sum(rows.values()), 'row')} in all. "
        "Keep CLEVERAGENTS_DATABASE_URL set from now on: the SQLite file stays as it was.",
    )
