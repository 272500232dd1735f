"""Commands for sharing plans: the server, and the tokens that open it."""

import time
from typing import TYPE_CHECKING, Any

import click

from cleveragents.cli import terminal
from cleveragents.cli.invocation import Invocation, invoked
from cleveragents.cli.terminal import Cell, paint, table

if TYPE_CHECKING:
    from cleveragents.server.site import Site


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    metavar="N",
    help="Listen on this port, not 8765. 0 takes any free one.",
)
@click.option("--host", default="127.0.0.1", help="Listen on this address, not on loopback.")
@click.option("--url", help="The address that people use, in place of the config's server_url.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    default=4,
    metavar="N",
    help="Run N plans at once, not 4.",
)
@click.option(
    "--grace",
    "grace_seconds",
    type=click.IntRange(0, 86_400),
    default=30,
    metavar="SECONDS",
    help="On stopping, give running commands this long to end, not 30.",
)
@click.option("--json-logs", is_flag=True, help="Log every plan's events, as JSON lines.")
@invoked
def serve(call: Invocation, json_logs: bool, **options: Any) -> None:
    """Serve the review page and the API, and run queued plans."""
    from cleveragents.presentation import logs
    from cleveragents.server import serving

    if json_logs:
        logs.log_to_stderr(as_json=True)
        call.on_notice = logs.log.warning
        call.app.ledger.listeners.append(logs.log_transition)

    def announce(site: "Site", link: str) -> None:
        lines = [
            f"Serving on port {site.port}. This link signs you in as an admin, so keep it private:",
            f"\n  {paint(link, 'name')}\n",
            paint("Let others in with `cleveragents token create`. Stop with Ctrl-C.", "dim"),
        ]
        call.result({"url": site.url, "port": site.port, "sign_in": link}, lambda: lines)

    serving.serve(call.app, on_ready=announce, **options)


@click.group()
def token() -> None:
    """Create, list and revoke the server's tokens."""


@token.command("create")
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["viewer", "approver", "admin"], case_sensitive=False),
    required=True,
    help="A viewer reads, an approver answers and steers, and an admin may do anything.",
)
@invoked
def create_token(call: Invocation, name: str, role: str) -> None:
    """Make a token. The log records its holder's answers under NAME."""
    from cleveragents.domain.access import Role

    secret = call.app.tokens.create(name, Role(role))
    terminal.say(f"Created {name} as {role}. The token is shown only this once.", err=True)
    call.done({"name": name, "role": role, "token": secret}, secret)


@token.command("list")
@invoked
def list_tokens(call: Invocation) -> None:
    """List the tokens, without their secrets."""
    tokens = call.app.tokens.list()
    rows: list[list[Cell]] = [
        [(each.name, "name"), each.role, time.strftime("%F", time.localtime(each.created_at))]
        for each in tokens
    ]
    call.result(
        tokens, lambda: table(rows, ["NAME", "ROLE", "CREATED"]) if rows else ["No tokens."]
    )


@token.command("revoke")
@click.argument("name")
@invoked
def revoke_token(call: Invocation, name: str) -> None:
    """End a token, and every browser sign-in under its name."""
    call.app.tokens.revoke(name)
    call.done({"name": name}, f"Revoked {name}.")
