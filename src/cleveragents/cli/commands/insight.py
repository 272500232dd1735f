"""Commands that say why a gate decided as it did, and how well the gates have done."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from cleveragents.cli import parameters
from cleveragents.cli.invocation import Invocation, invoked
from cleveragents.cli.terminal import Cell, paint, shortened, table, wrapped
from cleveragents.domain.formatting import counted, duration

if TYPE_CHECKING:
    from cleveragents.domain.gate import Decision
    from cleveragents.domain.profile import Autonomy
    from cleveragents.domain.project import Project
    from cleveragents.services.history import Simulation, Stats

BAR_WIDTH = 20
LAYERS = {
    "plan": "the plan itself",
    "action": "the action",
    "project": "the project's config",
    "global": "the global default",
}


@click.command()
@parameters.plan_argument
@invoked
def explain(call: Invocation, plan_id: str | None) -> None:
    """Say why a plan has its profile, and why each gate asked."""
    plan = call.plan_to_read(plan_id)
    events = call.app.ledger.events(plan.id)
    latest = {event.decision.gate: event.decision for event in events if event.decision}
    refused = [event.decision for event in events if event.kind == "refused"]
    autonomy = plan.controls.autonomy
    if not plan.is_terminal:  # A ceiling that was set since holds at its next gate.
        autonomy = call.app.profiles.capped(autonomy, plan.request.policy.ceiling)
    document = {
        "id": plan.id,
        "automation_profile": autonomy.profile.name,
        "profile_source": plan.profile_source,
        "chosen": autonomy.chosen,
        "tightened_by": autonomy.tightened_by,
        "profile": autonomy.profile,
        "decisions": list(latest.values()),
    }
    gates = (line for each in latest.values() for line in _decision(each, each in refused))
    call.result(document, lambda: [*_autonomy(autonomy), *gates])


@click.command()
@click.argument("profile", shell_complete=parameters.PROFILES)
@parameters.project_option
@invoked
def simulate(call: Invocation, profile: str, project: str | None) -> None:
    """Replay your past gates under another profile."""
    outcome = call.app.history.simulate(
        call.app.profiles.get_profile(profile), _scope(call, project)
    )
    call.result(outcome, lambda: _simulation(outcome))


@click.command()
@parameters.project_option
@invoked
def stats(call: Invocation, project: str | None) -> None:
    """Show each agent's approvals, reverts, cost and waiting."""
    totals = call.app.history.stats(_scope(call, project))
    call.result(totals, lambda: _stats(totals) if totals.agents else ["There are no plans yet."])


def _scope(call: Invocation, project: str | None) -> "Project | None":
    return call.app.projects.locate(project).project if project else None


def _autonomy(autonomy: "Autonomy") -> Iterator[str]:
    from cleveragents.domain.profile import Gate

    yield paint(f"Profile {autonomy.profile.name}", "strong")
    yield paint(f"  {LAYERS[autonomy.source].capitalize()} chose {autonomy.chosen}.")
    yield from (paint(f"  Tightened by {reason}.") for reason in autonomy.tightened_by)
    thresholds = (f"{gate} {autonomy.profile.threshold(gate):g}" for gate in Gate)
    yield from wrapped(", ".join(thresholds), "dim", head="  ")


def _decision(decision: "Decision", was_refused: bool) -> Iterator[str]:
    closed = paint("refused", "bad") if was_refused else paint("asked", "warn")
    verdict = paint("passed", "good") if decision.passes else closed
    yield ""
    yield f"{paint(f'Gate {decision.gate}', 'strong')} {verdict}: {paint(decision.reason)}"
    rows: list[list[Cell]] = [[("threshold", "dim"), f"{decision.threshold:g}", ""]]
    if confidence := decision.confidence:
        record = f"from 0.50, with {counted(confidence.answers, 'answer')} on record"
        rows.append([("confidence", "dim"), f"{confidence.value:.2f}", record])
        rows += [
            ["", (f"{term.effect:+.2f}", "bad" if term.effect < 0 else "good"), term.reason]
            for term in confidence.terms
        ]
    reasons = (*decision.reasons_to_always_ask, *decision.reasons_to_ask)
    rows += [[("always asks", "dim"), "", reason] for reason in reasons]
    yield from (f"  {line}" for line in table(rows))


def _simulation(outcome: "Simulation") -> Iterator[str]:
    yield paint(
        f"You answered {counted(outcome.questions, 'question')}. {outcome.profile} would have "
        f"saved {outcome.saved} of them, and asked {outcome.added} more."
    )
    if not outcome.let_through:
        yield paint("It would have let through nothing that you turned down or reverted.", "good")
        return
    yield paint(
        f"It would have let through {len(outcome.let_through)} that you did not want:", "warn"
    )
    rows: list[list[Cell]] = [
        [(miss.plan_id, "name"), miss.gate, miss.outcome, shortened(miss.title, 60)]
        for miss in outcome.let_through
    ]
    yield from table(rows, ["PLAN", "GATE", "YOU", "TASK"])


def _stats(totals: "Stats") -> Iterator[str]:
    from cleveragents.domain.agent import cost_text

    rows = (
        [
            *map(str, (each.plans, each.approvals, each.refusals, each.reverts)),
            cost_text(each.cost_usd, each.unpriced_tokens),
            duration(each.waited_seconds),
            shortened(each.agent, 60) + (f", in {each.action}" if each.action else ""),
        ]
        for each in totals.agents
    )
    yield from table(rows, ["PLANS", "YES", "NO", "REVERTED", "COST", "WAITED", "AGENT"])
    if totals.calibration:
        yield from ("", paint("Approval, as predicted and as it turned out", "strong"))
    chart: list[list[Cell]] = []
    for band in totals.calibration:
        span, answers = f"{band.low:.1f} to {band.high:.1f}", counted(band.answers, "answer")
        chart.append([span, ("predicted", "dim"), (_bar(band.predicted), "dim")])
        chart.append([(answers, "dim"), "actual", (_bar(band.actual), "name")])
    yield from table(chart)


def _bar(share: float) -> str:
    return f"{'█' * round(share * BAR_WIDTH):·<{BAR_WIDTH}} {share:.0%}"
