"""Where a plan stands. A plan is in exactly one of these states, which holds all that goes with it.

docs/architecture.md has the diagram of the moves between them.
"""

from enum import StrEnum

from msgspec import Struct

from cleveragents.domain.fault import Fault
from cleveragents.domain.gate import Question
from cleveragents.domain.operation import Intent, Landed, Operation, Selection
from cleveragents.domain.profile import Gate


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


class _State(Struct, frozen=True, omit_defaults=True, tag=True):
    """What may be asked of any state. A state that has one of these has it as a field."""

    @property
    def phase(self) -> Phase:
        return Phase.APPLY

    @property
    def owner(self) -> str | None:
        return None

    @property
    def question(self) -> Question | None:
        return None

    @property
    def fault(self) -> Fault | None:
        return None

    @property
    def chosen(self) -> Selection | None:
        """What was chosen for an Apply that then failed, or was paused."""
        return None

    @property
    def operation(self) -> Operation | None:
        return None

    @property
    def intent(self) -> Intent | None:
        return None

    @property
    def landed(self) -> Landed | None:
        return None

    @property
    def collected(self) -> bool:
        """Whether `gc` has taken the bytes of the change."""
        return False


class Queued(_State, frozen=True):
    """Strategize or Execute is ready to run."""

    phase: Phase


class Running(_State, frozen=True):
    """An owner is running Strategize or Execute. With a `question`, its agent waits at a step."""

    phase: Phase
    owner: str
    question: Question | None = None


class Waiting(_State, frozen=True):
    """At a closed gate, with no process. With a `fault`, an Apply failed and came back to it."""

    phase: Phase
    question: Question
    fault: Fault | None = None
    chosen: Selection | None = None


class Errored(_State, frozen=True):
    """Stopped by a fault. `at_apply` says that its change had come as far as the Apply gate."""

    phase: Phase
    fault: Fault
    at_apply: bool = False
    chosen: Selection | None = None


class OperationQueued(_State, frozen=True):
    """An Apply or a Revert is ready to run."""

    operation: Operation


class Operating(_State, frozen=True):
    """An owner is running an Apply or a Revert. It has written nothing until it has an `intent`."""

    operation: Operation
    owner: str
    intent: Intent | None = None


class AfterApply(_State, frozen=True):
    """The change is in place, and an owner is running the project's `after_apply` commands."""

    landed: Landed
    owner: str


class Applied(_State, frozen=True):
    """The change is in place. With a `question`, the plan asks whether to revert it.

    `failure` is the fault of `after_apply`. `fault` is the latest, which may be a Revert's.
    """

    landed: Landed
    fault: Fault | None = None
    failure: Fault | None = None
    question: Question | None = None
    collected: bool = False


class Reverted(_State, frozen=True):
    landed: Landed
    fault: Fault | None = None
    collected: bool = False


class Cancelled(_State, frozen=True):
    phase: Phase
    collected: bool = False


Ended = Applied | Reverted | Cancelled
State = Queued | Running | Waiting | Errored | OperationQueued | Operating | AfterApply | Ended

_PROCESSING_STATES = {
    **dict.fromkeys((Queued, Waiting, OperationQueued), ProcessingState.QUEUED),
    **dict.fromkeys((Running, Operating, AfterApply), ProcessingState.PROCESSING),
    Errored: ProcessingState.ERRORED,
    Applied: ProcessingState.APPLIED,
    Reverted: ProcessingState.REVERTED,
    Cancelled: ProcessingState.CANCELLED,
}


def processing_state_of(state: State) -> ProcessingState:
    """The state's public name. A phase is complete while it waits at the gate that follows it."""
    if isinstance(state, Waiting) and state.question.gate in (Gate.CREATE_TOOL, Gate.SELECT_TOOL):
        return ProcessingState.COMPLETE
    return _PROCESSING_STATES[type(state)]
