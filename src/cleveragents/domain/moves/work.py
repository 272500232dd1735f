"""Moves made by whoever runs Strategize or Execute."""

from msgspec.structs import replace

from cleveragents.domain.agent import Spend, Strategy
from cleveragents.domain.errors import PlanError
from cleveragents.domain.event import RUNNER, Event, EventKind
from cleveragents.domain.evidence import OLD_TESTS_FAIL
from cleveragents.domain.fault import Fault
from cleveragents.domain.formatting import counted
from cleveragents.domain.gate import Reply, Step
from cleveragents.domain.moves.move import Move
from cleveragents.domain.permissions import wrong_state
from cleveragents.domain.plan import Plan
from cleveragents.domain.revision import CheckRun, Evidence, Revision
from cleveragents.domain.state import Errored, Phase, Queued, Running, Waiting

UNPRICED = "This model has no known price, so the limit on money has no effect. Set its `price`"


def start(plan: Plan, owner: str, phase: Phase) -> Move:
    if plan.controls.paused:
        raise PlanError(f"Plan {plan.id} is paused.", hint="Resume it first.")
    if plan.state != Queued(phase):
        raise wrong_state(plan, f"start the {phase} phase of")
    if plan.revision and plan.revision.status == "finished":
        plan = with_revision(plan, replace(plan.revision, status="reopened"))
    event = Event(EventKind.STARTED, RUNNER, f"{phase.capitalize()} started")
    return Move(replace(plan, state=Running(phase, owner)), event)


def log(plan: Plan, kind: EventKind, message: str, actor: str = RUNNER) -> Move:
    return Move(plan, Event(kind, actor, message))


def charge(plan: Plan, spend: Spend) -> Move:
    is_first_unpriced = spend.unpriced_tokens and not plan.spend.unpriced_tokens
    return Move(
        replace(plan, work=replace(plan.work, spend=plan.spend + spend)),
        Event(EventKind.NOTICE, RUNNER, UNPRICED) if is_first_unpriced else None,
    )


def keep_answer(plan: Plan, answered: tuple[Step, Reply] | None) -> Move:
    """Set the answer that waits for the agent. With None, the agent has used it up."""
    return Move(replace(plan, work=replace(plan.work, answered_step=answered)))


def claim_workspace(plan: Plan, claim: str | None) -> Move:
    """Name the workspace to come back to. With None, later work starts from the stored change."""
    return Move(replace(plan, work=replace(plan.work, workspace_claim=claim)))


def record_sandbox(plan: Plan, problem: str | None) -> Move:
    """`problem` is why there is no sandbox, if there is none."""
    return Move(
        replace(plan, work=replace(plan.work, confined=problem is None)),
        Event(EventKind.NOTICE, RUNNER, f"Running unconfined: {problem}") if problem else None,
    )


def add_revision(plan: Plan, revision: Revision) -> Move:
    """Work that the agent had not finished is replaced. Every other revision is kept."""
    if plan.revision and plan.revision.status == "partial":
        return Move(with_revision(plan, revision))
    return Move(replace(plan, revisions=(*plan.revisions, revision)))


def finish_revision(
    plan: Plan,
    run: CheckRun | None,
    comparisons: tuple[CheckRun, ...] = (),
    evidence: Evidence | None = None,
) -> Move:
    assert plan.revision
    evidence = evidence or Evidence()
    reasons = [OLD_TESTS_FAIL] if evidence.old_tests_pass is False else []
    finished = replace(
        plan.revision,
        status="finished",
        runs=(run,) if run else (),
        comparisons=comparisons,
        evidence=evidence,
        reasons_to_ask=(*plan.revision.reasons_to_ask, *reasons),
    )
    return Move(_between_steps(with_revision(plan, finished)))


def complete_strategize(plan: Plan, strategy: Strategy) -> Move:
    """The gate that follows takes the plan from its owner, in the same transaction."""
    work = replace(plan.work, strategy=strategy, strategy_rewritten=False)
    event = Event(EventKind.COMPLETED, RUNNER, "The strategy is ready")
    return Move(_between_steps(replace(plan, work=work)), event)


def complete_execute(plan: Plan) -> Move:
    """The gate that follows takes the plan from its owner, in the same transaction."""
    changed = f"{counted(len(plan.files), 'file')} changed"
    event = Event(EventKind.COMPLETED, RUNNER, changed if plan.checks else f"{changed}, unchecked")
    return Move(claim_workspace(plan, None).plan, event)


def suspend(plan: Plan) -> Move:
    """The agent stopped between steps. The plan needs no process until it can go on."""
    question = plan.state.question
    return Move(
        replace(plan, state=Waiting(plan.phase, question) if question else Queued(plan.phase)),
        Event(EventKind.SUSPENDED, RUNNER, "The agent stopped and its work is kept"),
    )


def fail(plan: Plan, fault: Fault) -> Move:
    event = Event(EventKind.ERRORED, RUNNER, fault.message)
    return Move(replace(plan, state=Errored(plan.phase, fault)), event)


def with_revision(plan: Plan, latest: Revision) -> Plan:
    return replace(plan, revisions=(*plan.revisions[:-1], latest))


def _between_steps(plan: Plan) -> Plan:
    return keep_answer(plan, None).plan
