"""A plan as `--json` and the HTTP API give it."""

from msgspec import Struct

from cleveragents.domain.agent import AgentKind, Limits, Spend, Strategy
from cleveragents.domain.change import FileSummary
from cleveragents.domain.gate import Step
from cleveragents.domain.plan import Check, Phase, Plan, ProcessingState
from cleveragents.domain.profile import AutomationLevel, Gate, ProfileSource
from cleveragents.domain.project import Destination, Project


class Landed(Struct, frozen=True):
    """What Apply put where."""

    to: Destination
    paths: tuple[str, ...]
    partial: bool
    commit: str | None
    branch: str | None


class PlanView(Struct, frozen=True, kw_only=True):
    """The public form of a plan. Times are seconds since the Unix epoch."""

    id: str
    task: str
    action: str | None
    project: Project
    agent: str
    agent_kind: AgentKind
    author: str
    created_at: float
    updated_at: float
    phase: Phase
    processing_state: ProcessingState
    paused: bool
    automation_profile: str
    automation_level: AutomationLevel
    profile_source: ProfileSource
    waiting_on: Gate | None
    digest: str | None
    change_digest: str | None
    step: Step | None
    approvals: tuple[str, ...]
    confidence: float | None
    strategy: Strategy | None
    report: str
    files: list[str]
    file_summaries: tuple[FileSummary, ...]
    unplanned: tuple[str, ...]
    left_out: tuple[str, ...]
    checks: tuple[Check, ...]
    confined: bool | None
    spend: Spend
    limits: Limits
    landed: Landed | None
    error: str | None
    hint: str | None


def view(plan: Plan) -> PlanView:
    question, proposal, landing = plan.question, plan.proposal, plan.landing
    return PlanView(
        id=plan.id,
        task=plan.task,
        action=plan.action,
        project=plan.project,
        agent=plan.agent.label,
        agent_kind=plan.agent.kind,
        author=plan.author,
        created_at=plan.created_at,
        updated_at=plan.updated_at,
        phase=plan.phase,
        processing_state=plan.processing_state,
        paused=plan.paused,
        automation_profile=plan.automation_profile,
        automation_level=plan.automation_level,
        profile_source=plan.profile_source,
        waiting_on=plan.waiting_on,
        digest=plan.digest,
        change_digest=plan.change_digest,
        step=question.step if question else None,
        approvals=question.approvals if question else (),
        confidence=plan.confidence,
        strategy=plan.strategy,
        report=proposal.report if proposal else "",
        files=plan.files,
        file_summaries=proposal.files if proposal else (),
        unplanned=proposal.unplanned if proposal else (),
        left_out=proposal.left_out if proposal else (),
        checks=plan.checks,
        confined=plan.confined,
        spend=plan.spend,
        limits=plan.limits,
        landed=Landed(landing.to, landing.paths, landing.partial, landing.commit, landing.branch)
        if landing
        else None,
        error=plan.error,
        hint=plan.fault.hint if plan.fault else None,
    )
