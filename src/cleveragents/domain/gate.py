"""Whether a gate opens by itself, and what a person is asked when it does not."""

from typing import Literal

from msgspec import Struct, field

from cleveragents.domain.operation import Selection
from cleveragents.domain.profile import Gate

FEWEST_ANSWERS = 3


class Term(Struct, frozen=True):
    """One reason behind a confidence, and how far it moved the estimate (-1 to 1)."""

    reason: str
    effect: float


class Confidence(Struct, frozen=True):
    """The estimated chance that the person would approve, and the answers on record for it."""

    value: float
    answers: int
    terms: tuple[Term, ...] = ()


class Decision(Struct, frozen=True):
    """What a profile made of a gate.

    `reasons_to_ask` close the gate at any threshold above 0, and `reasons_to_always_ask` close it
    at 0 too. Without `may_grant`, a person cannot open it for the rest of the plan.
    """

    gate: Gate
    passes: bool
    reason: str
    threshold: float
    confidence: Confidence | None = None
    reasons_to_ask: tuple[str, ...] = field(default=(), name="holds")
    reasons_to_always_ask: tuple[str, ...] = ()
    may_grant: bool = True


def decide(
    gate: Gate,
    threshold: float,
    confidence: Confidence | None,
    reasons_to_ask: tuple[str, ...] = (),
    reasons_to_always_ask: tuple[str, ...] = (),
) -> Decision:
    """Whether a gate lets the plan pass without asking, and why."""
    if reasons_to_always_ask:
        passes, reason = False, "; ".join(reasons_to_always_ask)
    elif threshold == 0:
        passes, reason = True, "a threshold of 0 always passes"
    elif threshold == 1:
        passes, reason = False, "a threshold of 1 always asks"
    elif reasons_to_ask:
        passes, reason = False, "; ".join(reasons_to_ask)
    elif confidence is None:
        passes, reason = True, f"there is nothing to score, and {threshold:g} is below 1"
    elif confidence.answers < FEWEST_ANSWERS:
        passes = False
        reason = f"{confidence.answers} of the {FEWEST_ANSWERS} answers needed are on record"
    else:
        passes = confidence.value >= threshold
        relation = "reaches" if passes else "is below"
        reason = f"confidence {confidence.value:.2f} {relation} the threshold of {threshold:g}"
    return Decision(
        gate, passes, reason, threshold, confidence, reasons_to_ask, reasons_to_always_ask
    )


class Step(Struct, frozen=True):
    """Something an agent wants to do: `text` is the path or command, `detail` the exact edit.

    An edit with no `paths` is to the one path in its text. The text of an `opaque` step is only
    the title of a tool, and says nothing that can be relied on. `reason` is the agent's own word
    on why it wants the step.
    """

    gate: Gate
    text: str
    detail: str = ""
    paths: tuple[str, ...] = ()
    opaque: bool = False
    reason: str = ""


class Reply(Struct, frozen=True):
    """The answer to a step. With "wait", the agent saves its place and stops."""

    verdict: Literal["yes", "no", "wait"]
    reason: str = ""


class Question(Struct, frozen=True, omit_defaults=True):
    """A closed gate. Its digest names exactly what is shown, on this one occasion.

    `approvals` names those who have approved so far, all of them for the same `selection`.
    """

    gate: Gate
    digest: str
    asked_at: float
    step: Step | None = None
    approvals: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    may_grant: bool = True
