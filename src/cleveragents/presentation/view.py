"""A plan as `--json` and the HTTP API give it."""

from msgspec import Struct

from cleveragents.domain.agent import AgentKind, Limits, Spend, Strategy
from cleveragents.domain.change import FileSummary
from cleveragents.domain.gate import Step
from cleveragents.domain.operation import Landed, Selection
from cleveragents.domain.permissions import OPTIONS, Command
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import AutomationLevel, Gate, ProfileSource
from cleveragents.domain.project import Destination, Project
from cleveragents.domain.revision import Check, Evidence
from cleveragents.domain.state import Phase, ProcessingState


class LandedView(Struct, frozen=True):
    """What Apply put where."""

    to: Destination
    paths: tuple[str, ...]
    partial: bool
    hunks: dict[str, tuple[int, ...]]
    commit: str | None
    branch: str | None


class RevisionView(Struct, frozen=True):
    author: str
    digest: str


class ConflictView(Struct, frozen=True):
    path: str
    reason: str


class PlanView(Struct, frozen=True, kw_only=True):
    """The public form of a plan. Times are seconds since the Unix epoch."""

    id: str
    parent: str | None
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
    actions: list[Command]
    action_options: list[Command]
    waiting_on: Gate | None
    digest: str | None
    change_digest: str | None
    step: Step | None
    approvals: tuple[str, ...]
    confidence: float | None
    strategy: Strategy | None
    revisions: list[RevisionView]
    report: str
    files: list[str]
    file_summaries: tuple[FileSummary, ...]
    unplanned: tuple[str, ...]
    left_out: tuple[str, ...]
    discards: tuple[str, ...]
    checks: tuple[Check, ...]
    evidence: Evidence
    confined: bool | None
    spend: Spend
    limits: Limits
    chosen: Selection | None
    landed: LandedView | None
    error: str | None
    hint: str | None
    conflicts: list[ConflictView]


def view(plan: Plan, allowed: set[Command], hint: str | None) -> PlanView:
    """`allowed` is what the reader may do, and `hint` the remedy in the words of their face."""
    request, revision = plan.request, plan.revision
    question, landed = plan.state.question, plan.state.landed
    return PlanView(
        id=plan.id,
        parent=plan.parent,
        task=request.task,
        action=request.action,
        project=plan.project,
        agent=plan.agent.label,
        agent_kind=plan.agent.kind,
        author=request.author,
        created_at=request.created_at,
        updated_at=plan.updated_at,
        phase=plan.phase,
        processing_state=plan.processing_state,
        paused=plan.controls.paused,
        automation_profile=plan.automation_profile,
        automation_level=plan.automation_level,
        profile_source=plan.profile_source,
        actions=sorted(allowed - OPTIONS),
        action_options=sorted(allowed & OPTIONS),
        waiting_on=plan.waiting_on,
        digest=plan.digest,
        change_digest=revision.digest if revision else None,
        step=question.step if question else None,
        approvals=question.approvals if question else (),
        confidence=plan.confidence,
        strategy=plan.strategy,
        revisions=[RevisionView(each.author, each.digest) for each in plan.revisions],
        report=revision.report if revision else "",
        files=plan.files,
        file_summaries=revision.files if revision else (),
        unplanned=revision.unplanned if revision else (),
        left_out=revision.left_out if revision else (),
        discards=revision.discards if revision else (),
        checks=plan.checks,
        evidence=plan.evidence,
        confined=plan.work.confined,
        spend=plan.spend,
        limits=plan.controls.limits,
        chosen=question.selection if question and question.approvals else plan.state.chosen,
        landed=_landed_view(landed) if landed else None,
        error=plan.error,
        hint=hint,
        conflicts=[ConflictView(*each) for each in plan.state.fault.conflicts]
        if plan.state.fault
        else [],
    )


def _landed_view(landed: Landed) -> LandedView:
    return LandedView(
        landed.to, landed.paths, landed.partial, landed.hunks, landed.commit, landed.branch
    )
