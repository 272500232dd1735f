"""A plan: one use of an action on a project, and all that is known about it."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field

from cleveragents.domain.agent import AgentSpec, Limits, Spend, Strategy
from cleveragents.domain.change import FileSummary
from cleveragents.domain.errors import listed
from cleveragents.domain.gate import Decision, Question, Reply, Step
from cleveragents.domain.profile import (
    AutomationLevel,
    AutomationProfile,
    Autonomy,
    Gate,
    ProfileSource,
)
from cleveragents.domain.project import Destination, Policy, Project


class Phase(StrEnum):
    STRATEGIZE = "strategize"
    EXECUTE = "execute"
    APPLY = "apply"


class ProcessingState(StrEnum):
    QUEUED = "queued"
    PROCESSING = "processing"
    COMPLETE = "complete"
    ERRORED = "errored"
    APPLIED = "applied"
    REVERTED = "reverted"
    CANCELLED = "cancelled"


TERMINAL = (ProcessingState.APPLIED, ProcessingState.REVERTED, ProcessingState.CANCELLED)


class Check(Struct, frozen=True):
    """A command that a change must pass. `passed` is None until it has run on the current one.

    A configured check runs at the top of the project, and a typed one in the person's `folder`.
    """

    command: str
    folder: str = "."
    passed: bool | None = None
    output: str = ""
    seconds: float = 0.0


class Message(Struct, frozen=True):
    """Something said to the agent after its task: a person's feedback, or what a check printed."""

    text: str
    from_person: bool


class Proposal(Struct, frozen=True, omit_defaults=True):
    """The outline of a plan's change, whose bytes are stored apart.

    `left_out` are ignored files that the agent wrote, `unplanned` the paths that its strategy did
    not name, and `checked_tree` identifies the whole tree that the checks saw. Once a retry has
    `set_aside` a change, it is only for reading, until there is another to replace it.
    """

    digest: str
    files: tuple[FileSummary, ...] = ()
    report: str = ""
    left_out: tuple[str, ...] = ()
    unplanned: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()
    checked_tree: str | None = None
    set_aside: bool = False


class Selection(Struct, frozen=True, omit_defaults=True):
    """What to apply, and where. `hunks` narrows some of the chosen paths, by hunk number from 0."""

    to: Destination | None = None
    only: tuple[str, ...] = ()
    hunks: dict[str, tuple[int, ...]] = {}
    skip_checks: bool = False

    def __str__(self) -> str:
        paths = [f"part of {path}" if path in self.hunks else path for path in self.only]
        parts = (
            paths and f"only {listed(paths)}",
            self.to and f"to {self.to}",
            self.skip_checks and "skipping the checks",
        )
        return ", ".join(part for part in parts if part)


class Landing(Struct, frozen=True, omit_defaults=True):
    """An Apply or Revert, as intended and then as done. `folders` were there before, with modes.

    `written` says that the files are in place, and only their commit is still to make. An
    intent to push carries the commit's objects in `pack`, and the tip that it builds on.
    `failure` is what went wrong in `after_apply`.
    """

    to: Destination
    paths: tuple[str, ...] = ()
    partial: bool = False
    reverting: bool = False
    written: bool = False
    commit: str | None = None
    branch: str | None = None
    parent: str | None = None
    pack: bytes = b""
    failure: str | None = None
    folders: tuple[tuple[bytes, int], ...] = ()


class Fault(Struct, frozen=True, omit_defaults=True):
    """Why a plan stopped. With `keeps_work`, a retry carries on from where the agent was."""

    message: str
    hint: str | None = None
    keeps_work: bool = False


class Plan(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A plan at one moment. This is also its stored form, so a new field needs a default."""

    id: str
    project: Project
    task: str
    agent: AgentSpec
    author: str
    created_at: float
    updated_at: float
    action: str | None = None
    arguments: dict[str, str] = {}
    folder: str = "."

    autonomy: Autonomy
    limits: Limits
    policy: Policy = field(default_factory=Policy)
    paused: bool = False
    before_pause: Autonomy | None = None

    phase: Phase = Phase.STRATEGIZE
    processing_state: ProcessingState = ProcessingState.QUEUED
    owner: str | None = None
    fault: Fault | None = None

    decision: Decision | None = None
    question: Question | None = None
    questions_asked: int = 0
    answered_step: tuple[Step, Reply] | None = None
    granted: tuple[Gate, ...] = ()

    strategy: Strategy | None = None
    strategy_rewritten: bool = False
    messages: tuple[Message, ...] = ()
    proposal: Proposal | None = None
    checks: tuple[Check, ...] = ()
    repair_rounds: int = 0
    workspace_claim: str | None = None
    confined: bool | None = None
    used_network: bool = False
    restarts: int = 0
    spend: Spend = field(default_factory=Spend)
    seconds_before_retry: float = 0.0

    selection: Selection | None = None
    journal: Landing | None = None
    landing: Landing | None = None
    collected: bool = False

    @property
    def profile(self) -> AutomationProfile:
        return self.autonomy.profile

    @property
    def unpaused_profile(self) -> AutomationProfile:
        return (self.before_pause or self.autonomy).profile

    @property
    def automation_profile(self) -> str:
        return self.profile.name

    @property
    def automation_level(self) -> AutomationLevel:
        return self.profile.level

    @property
    def profile_source(self) -> ProfileSource:
        return self.autonomy.source

    @property
    def waiting_on(self) -> Gate | None:
        return self.question.gate if self.question else None

    @property
    def digest(self) -> str | None:
        return self.question.digest if self.question else None

    @property
    def change_digest(self) -> str | None:
        return self.proposal.digest if self.proposal else None

    @property
    def digest_to_answer(self) -> str | None:
        """What an answer names: the open question, or else the change of a plan that errored."""
        errored = self.processing_state is ProcessingState.ERRORED
        return self.digest or (self.change_digest if errored else None)

    @property
    def confidence(self) -> float | None:
        confidence = self.decision and self.decision.confidence
        return confidence.value if confidence else None

    @property
    def files(self) -> list[str]:
        return [file.path for file in self.proposal.files] if self.proposal else []

    @property
    def has_work(self) -> bool:
        """Whether the agent has changed anything since its phase last started afresh."""
        return bool(self.proposal and self.proposal.files and not self.proposal.set_aside)

    @property
    def error(self) -> str | None:
        return self.fault.message if self.fault else None

    @property
    def title(self) -> str:
        return self.task.strip().partition("\n")[0][:120]

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]

    @property
    def apply_failed(self) -> bool:
        """Whether it is back at its gate because Apply could not land it."""
        return self.waiting_on is Gate.SELECT_TOOL and self.fault is not None

    @property
    def had_network(self) -> bool:
        """Whether any of the agent's commands was let onto the network."""
        return self.policy.network or self.agent.network or self.used_network

    @property
    def can_be_revised(self) -> bool:
        """Whether it has stopped with something that feedback could build on."""
        if self.processing_state is ProcessingState.ERRORED and self.fault:
            # A command that failed halfway would do its first half again.
            resumable = not self.agent.is_command and (self.fault.keeps_work or self.has_work)
            return bool(resumable or self.failed_checks) and not self.limits.reached(self.spend)
        return self.waiting_on in (Gate.CREATE_TOOL, Gate.SELECT_TOOL, Gate.REPAIR)

    @property
    def is_terminal(self) -> bool:
        return self.processing_state in TERMINAL

    @property
    def is_running(self) -> bool:
        return self.processing_state is ProcessingState.PROCESSING

    @property
    def is_runnable(self) -> bool:
        queued = self.processing_state is ProcessingState.QUEUED
        return queued and not self.question and not self.paused

    @property
    def row(self) -> "PlanRow":
        return PlanRow(
            self.id,
            self.project.name,
            self.title,
            self.automation_profile,
            self.phase,
            self.processing_state,
            self.waiting_on,
            self.paused,
            self.updated_at,
        )


class PlanRow(NamedTuple):
    """A plan as a list shows it."""

    id: str
    project: str
    title: str
    automation_profile: str
    phase: str
    processing_state: str
    waiting_on: str | None
    paused: bool
    updated_at: float

    @property
    def status(self) -> str:
        """Where the plan stands, in a few plain words."""
        if self.waiting_on:
            return f"waiting: {GATE_SUBJECTS[Gate(self.waiting_on)]}"
        if self.processing_state == ProcessingState.PROCESSING:
            return PHASES_UNDER_WAY[Phase(self.phase)]
        return "paused" if self.paused else str(self.processing_state)


PHASES_UNDER_WAY = {
    Phase.STRATEGIZE: "strategizing",
    Phase.EXECUTE: "executing",
    Phase.APPLY: "applying",
}
GATE_SUBJECTS = {
    Gate.CREATE_TOOL: "strategy",
    Gate.SELECT_TOOL: "change",
    Gate.EDIT_FILE: "edit",
    Gate.RUN_COMMAND: "command",
    Gate.USE_NETWORK: "network",
    Gate.REPAIR: "repair",
    Gate.REVERT: "revert",
}
GATE_QUESTIONS = {
    Gate.CREATE_TOOL: "Execute this strategy?",
    Gate.SELECT_TOOL: "Apply this change?",
    Gate.EDIT_FILE: "Allow this edit?",
    Gate.RUN_COMMAND: "Allow this command?",
    Gate.USE_NETWORK: "Allow this to use the network?",
    Gate.REPAIR: "Let the agent repair the failed checks?",
    Gate.REVERT: "Revert the change?",
}
