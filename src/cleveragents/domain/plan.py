"""A plan: what was asked, where it stands, and the revisions of its change."""

from msgspec import Struct, field
from msgspec.structs import replace

from cleveragents.domain.agent import AgentSpec, Limits, Spend, Strategy
from cleveragents.domain.gate import Decision, Reply, Step
from cleveragents.domain.profile import (
    AutomationLevel,
    AutomationProfile,
    Autonomy,
    Gate,
    ProfileSource,
)
from cleveragents.domain.project import Policy, Project
from cleveragents.domain.revision import Check, Evidence, Revision
from cleveragents.domain.state import (
    Ended,
    Errored,
    OperationQueued,
    Phase,
    ProcessingState,
    Queued,
    State,
    processing_state_of,
)


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was asked, and under which rules. No move changes it.

    `folder` is where the person stood. `branch` is the one that their checkout was on, if Apply is
    configured to commit.
    """

    project: Project
    task: str
    agent: AgentSpec
    author: str
    created_at: float
    action: str | None = None
    arguments: dict[str, str] = {}
    folder: str = "."
    branch: str | None = None
    checks: tuple[Check, ...] = ()
    policy: Policy = field(default_factory=Policy)

    @property
    def title(self) -> str:
        return self.task.strip().partition("\n")[0][:120]


class Controls(Struct, frozen=True, omit_defaults=True):
    """How much the plan may do unasked. `granted` are the gates that a person opened for it."""

    autonomy: Autonomy
    limits: Limits
    paused: bool = False
    before_pause: Autonomy | None = None
    granted: tuple[Gate, ...] = ()

    @property
    def unpaused_profile(self) -> AutomationProfile:
        return (self.before_pause or self.autonomy).profile


class Message(Struct, frozen=True):
    """Something said to the agent after its task: a person's feedback, or what a check printed."""

    text: str
    from_person: bool


class Work(Struct, frozen=True, omit_defaults=True):
    """What the agent has proposed, been told and used so far.

    `edited_command` is a command agent's command line, once a person has edited it. `answered_step`
    holds the answer to a step until the agent takes it. `confined` is None until something has run.
    No result of `setup` or of a check from before `retried_at` is used again.
    """

    strategy: Strategy | None = None
    strategy_rewritten: bool = False
    edited_command: str | None = None
    messages: tuple[Message, ...] = ()
    answered_step: tuple[Step, Reply] | None = None
    repair_rounds: int = 0
    restarts: int = 0
    workspace_claim: str | None = None
    confined: bool | None = None
    used_network: bool = False
    spend: Spend = field(default_factory=Spend)
    seconds_before_retry: float = 0.0
    retried_at: float = 0.0


class Plan(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A plan at one moment. Only a move changes it. This is also its stored form.

    `decision` is what the profile made of the latest gate. `parent` is the id of the plan that
    this one builds on.
    """

    id: str
    request: Request
    parent: str | None = None
    state: State
    revisions: tuple[Revision, ...] = ()
    controls: Controls
    work: Work = field(default_factory=Work)
    decision: Decision | None = None
    questions_asked: int = 0
    updated_at: float

    @property
    def project(self) -> Project:
        return self.request.project

    @property
    def agent(self) -> AgentSpec:
        edited, asked_for = self.work.edited_command, self.request.agent
        return replace(asked_for, command=edited) if edited else asked_for

    @property
    def profile(self) -> AutomationProfile:
        return self.controls.autonomy.profile

    @property
    def revision(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]

    @property
    def digest_to_answer(self) -> str | None:
        """What an answer names: the open question, or else the change of a plan that errored."""
        if isinstance(self.state, Errored) and self.revision:
            return self.revision.digest
        return self.digest

    @property
    def had_network(self) -> bool:
        """Whether any of the agent's commands was let onto the whole network."""
        return self.request.policy.network or self.agent.network is True or self.work.used_network

    @property
    def endpoints(self) -> tuple[str, ...]:
        """The hosts and local ports that the agent's commands may reach unasked."""
        return tuple(dict.fromkeys((*self.request.policy.endpoints, *self.agent.endpoints)))

    @property
    def is_terminal(self) -> bool:
        return isinstance(self.state, Ended)

    @property
    def is_runnable(self) -> bool:
        return isinstance(self.state, Queued | OperationQueued) and not self.controls.paused

    @property
    def is_under_way(self) -> bool:
        """Whether it moves on with no help from a person."""
        return self.is_runnable or bool(self.state.owner and not self.state.question)

    # The attributes that docs/python.md promises. They mean what they do in JSON.

    @property
    def phase(self) -> Phase:
        return self.state.phase

    @property
    def processing_state(self) -> ProcessingState:
        return processing_state_of(self.state)

    @property
    def automation_profile(self) -> str:
        return self.profile.name

    @property
    def automation_level(self) -> AutomationLevel:
        return self.profile.level

    @property
    def profile_source(self) -> ProfileSource:
        return self.controls.autonomy.source

    @property
    def waiting_on(self) -> Gate | None:
        return self.state.question.gate if self.state.question else None

    @property
    def digest(self) -> str | None:
        return self.state.question.digest if self.state.question else None

    @property
    def confidence(self) -> float | None:
        confidence = self.decision and self.decision.confidence
        return confidence.value if confidence else None

    @property
    def strategy(self) -> Strategy | None:
        return self.work.strategy

    @property
    def files(self) -> list[str]:
        return [file.path for file in self.revision.files] if self.revision else []

    @property
    def checks(self) -> tuple[Check, ...]:
        """The checks with their latest results on the present change, if they have run on it."""
        revision = self.revision
        if revision and revision.status == "finished" and revision.runs:
            return revision.runs[-1].checks
        return self.request.checks

    @property
    def evidence(self) -> Evidence:
        is_current = self.revision and self.revision.status == "finished"
        return self.revision.evidence if self.revision and is_current else Evidence()

    @property
    def spend(self) -> Spend:
        return self.work.spend

    @property
    def error(self) -> str | None:
        return self.state.fault.message if self.state.fault else None
