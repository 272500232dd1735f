"""What the log says about past gates: how a profile would have done, and how the agents did."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from msgspec import Struct

from cleveragents.domain.event import EventKind
from cleveragents.domain.gate import Decision, decide
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import AutomationProfile, Gate
from cleveragents.domain.project import Project
from cleveragents.domain.state import ProcessingState
from cleveragents.store.plans import PlanFilter
from cleveragents.store.store import Store

BANDS = 5
REFUSALS = {
    EventKind.REJECTED: "rejected",
    EventKind.REVISED: "sent back",
    EventKind.DENIED: "denied",
}


class GateVisit(Struct):
    """One time that a plan came to a gate. `regret` says how the person showed disapproval."""

    plan: Plan
    decision: Decision
    asked: bool
    waited_seconds: float = 0.0
    regret: str | None = None


class Miss(Struct, frozen=True):
    """Something that the person turned down, and that the profile would have let through."""

    plan_id: str
    title: str
    gate: Gate
    outcome: str
    confidence: float | None


class Simulation(Struct, frozen=True):
    """Of the `questions` answered, the profile would have `saved` some, and `added` others."""

    profile: str
    questions: int
    saved: int
    added: int
    let_through: list[Miss]


class AgentStats(Struct, frozen=True):
    agent: str
    action: str | None
    plans: int
    approvals: int
    refusals: int
    reverts: int
    cost_usd: float
    unpriced_tokens: int
    waited_seconds: float


class Band(Struct, frozen=True):
    """The answers whose confidence fell in one range: the mean prediction, and the real share."""

    low: float
    high: float
    answers: int
    predicted: float
    actual: float


class Stats(Struct, frozen=True):
    agents: list[AgentStats]
    calibration: list[Band]


class HistoryService:
    """Reads the whole log, or one project's part of it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def simulate(self, profile: AutomationProfile, project: Project | None = None) -> Simulation:
        """Decide every past gate again under `profile`, with the confidence that it had then."""
        visits = self._visits(self._plans(project))
        passing = [visit for visit in visits if _would_pass(profile, visit.decision)]
        questions, saved = (sum(visit.asked for visit in some) for some in (visits, passing))
        added = len(visits) - len(passing) - (questions - saved)
        misses = [
            Miss(
                each.plan.id, each.plan.request.title, each.decision.gate, each.regret, _score(each)
            )
            for each in passing
            if each.regret
        ]
        return Simulation(profile.name, questions, saved, added, misses)

    def stats(self, project: Project | None = None) -> Stats:
        """Totals for each agent and action, and how well confidence has predicted the answers."""
        plans = self._plans(project)
        answers = [visit for visit in self._visits(plans) if visit.asked]
        groups: dict[tuple[str, str | None], tuple[list[Plan], list[GateVisit]]]
        groups = defaultdict(lambda: ([], []))
        for plan in plans.values():
            groups[plan.agent.label, plan.request.action][0].append(plan)
        for answer in answers:
            groups[answer.plan.agent.label, answer.plan.request.action][1].append(answer)
        agents = [_totals(*key, *group) for key, group in groups.items()]
        return Stats(sorted(agents, key=lambda each: -each.plans), _bands(answers))

    def _plans(self, project: Project | None) -> dict[str, Plan]:
        wanted = PlanFilter(project.key if project else None)
        return {plan.id: plan for plan in self._store.plans.each(wanted)}

    def _visits(self, plans: dict[str, Plan]) -> list[GateVisit]:
        """Gates that passed by themselves, and questions that were answered."""
        visits: list[GateVisit] = []
        asked_at: dict[str, float] = {}
        at_apply: dict[str, GateVisit] = {}
        for event in self._store.events.about_gates():
            if (plan := plans.get(event.plan_id)) is None or event.decision is None:
                continue
            visit, regret = None, REFUSALS.get(event.kind)
            if event.kind is EventKind.ASKED:
                asked_at[plan.id] = event.at
            elif event.kind is EventKind.PASSED:
                visit = GateVisit(plan, event.decision, asked=False)
            elif event.kind is not EventKind.REFUSED and plan.id in asked_at:
                waited = event.at - asked_at.pop(plan.id)
                visit = GateVisit(plan, event.decision, True, waited, regret)
            elif regret and plan.id in at_apply:  # An Apply failed, and put the question back.
                at_apply[plan.id].regret = regret
            if visit:
                visits.append(visit)
                if visit.decision.gate is Gate.SELECT_TOOL:
                    at_apply[plan.id] = visit
        for last in at_apply.values():
            last.regret = _afterthought(last.plan) or last.regret
        return visits


def _afterthought(plan: Plan) -> str | None:
    if plan.processing_state is ProcessingState.REVERTED:
        return "reverted"
    return "applied in part" if plan.state.landed and plan.state.landed.partial else None


def _would_pass(profile: AutomationProfile, then: Decision) -> bool:
    threshold = profile.threshold(then.gate)
    if then.confidence is None and threshold > 0:
        return False  # Nothing was scored at the time, so nothing can be claimed for it now.
    reasons = then.reasons_to_ask, then.reasons_to_always_ask
    return decide(then.gate, threshold, then.confidence, *reasons).passes


def _score(visit: GateVisit) -> float | None:
    confidence = visit.decision.confidence
    return confidence.value if confidence else None


def _totals(
    agent: str, action: str | None, plans: list[Plan], answers: list[GateVisit]
) -> AgentStats:
    refusals = sum(answer.regret in REFUSALS.values() for answer in answers)
    return AgentStats(
        agent,
        action,
        plans=len(plans),
        approvals=len(answers) - refusals,
        refusals=refusals,
        reverts=sum(plan.processing_state is ProcessingState.REVERTED for plan in plans),
        cost_usd=sum(plan.spend.cost_usd for plan in plans),
        unpriced_tokens=sum(plan.spend.unpriced_tokens for plan in plans),
        waited_seconds=sum(answer.waited_seconds for answer in answers),
    )


def _bands(answers: Iterable[GateVisit]) -> list[Band]:
    bands: dict[int, list[tuple[float, bool]]] = defaultdict(list)
    for answer in answers:
        if (score := _score(answer)) is not None:
            bands[min(int(score * BANDS), BANDS - 1)].append((score, not answer.regret))
    return [
        Band(band / BANDS, (band + 1) / BANDS, len(pairs), *map(fmean, zip(*pairs, strict=True)))
        for band, pairs in sorted(bands.items())
    ]
