"""Deciding gates from a plan's profile and the record of people's answers, and adding to it."""

import hashlib

from cleveragents.domain.confidence import Outline, answer, estimate
from cleveragents.domain.gate import Confidence, Decision, Step, Term, decide
from cleveragents.domain.moves import gates
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import AutomationProfile, Autonomy, Gate
from cleveragents.domain.review_rules import matching, protected_by
from cleveragents.domain.revision import Revision
from cleveragents.services.installation import Installation
from cleveragents.services.ledger import Transition
from cleveragents.services.profiles import AutomationProfileService
from cleveragents.store.answers import Record

COMMAND_GATES = (Gate.RUN_COMMAND, Gate.USE_NETWORK)


class Gatekeeper:
    def __init__(self, installation: Installation) -> None:
        self._installation, self._profiles = installation, AutomationProfileService(installation)
        self._answers = installation.store.answers

    def arrive(self, transition: Transition, gate: Gate, *, scored: bool = True) -> None:
        """Bring a plan to a gate that is not a step's. It passes, waits, or is refused."""
        self.act_on(transition, self.judge(transition.plan, gate, scored=scored))

    def act_on(self, transition: Transition, decision: Decision, step: Step | None = None) -> None:
        autonomy = self._autonomy_in_force(transition.plan)
        transition.make(gates.decide, autonomy, decision, transition.now, step)

    def profile_in_force(self, plan: Plan) -> AutomationProfile:
        return self._autonomy_in_force(plan).profile

    def judge(self, plan: Plan, gate: Gate, *, scored: bool = True) -> Decision:
        threshold = self.profile_in_force(plan).threshold(gate)
        confidence = self._confidence(plan, gate, None) if scored else None
        if gate is Gate.CREATE_TOOL and plan.strategy and plan.strategy.questions:
            return decide(gate, threshold, confidence, ("the strategy has questions for you",))
        if gate is not Gate.SELECT_TOOL or not plan.revision:
            return decide(gate, threshold, confidence)
        reasons = _reasons_to_ask_at_apply(plan, plan.revision) if scored else ()
        return decide(gate, threshold, confidence, reasons, plan.revision.reasons_to_always_ask)

    def judge_step(self, plan: Plan, step: Step) -> Decision:
        """A step that wants the network runs something too, so it must pass both gates."""
        if step.gate in COMMAND_GATES and self.asks_every_command(plan):
            reason = "there is no sandbox, so every command asks"
            return Decision(step.gate, False, reason, 1, may_grant=False)
        decision = self._judge_step_at(plan, step.gate, step)
        if decision.passes and step.gate is Gate.USE_NETWORK:
            command = self._judge_step_at(plan, Gate.RUN_COMMAND, step)
            return decision if command.passes else command
        return decision

    def judge_again(self, plan: Plan) -> Decision | None:
        """What the profile now makes of the open question. Failed checks leave it to a person."""
        question = plan.state.question
        if question is None or (question.gate is Gate.SELECT_TOOL and plan.failed_checks):
            return None
        if question.step:
            return self.judge_step(plan, question.step)
        return self.judge(plan, question.gate, scored=plan.confidence is not None)

    def asks_every_command(self, plan: Plan) -> bool:
        """With no sandbox, only the user's own `sandbox: off` lets a model's commands pass."""
        return not plan.work.confined and self._installation.core().sandbox != "off"

    def learn(self, plan: Plan, gate: Gate, *, approved: bool) -> None:
        """Add a person's answer to the record. `plan` is as it was when they answered."""
        step = plan.state.question.step if plan.state.question else None
        for record in _records(plan, gate, step).values():
            self._answers.add(record, plan.id, answer(approved, _outline(plan, gate)))

    def withdraw_approval(self, plan: Plan) -> None:
        """An Apply that was reverted earns nothing."""
        self._answers.withdraw_approval(plan.id, Gate.SELECT_TOOL)

    def _autonomy_in_force(self, plan: Plan) -> Autonomy:
        return self._profiles.capped(plan.controls.autonomy, plan.request.policy.ceiling)

    def _judge_step_at(self, plan: Plan, gate: Gate, step: Step) -> Decision:
        threshold = self.profile_in_force(plan).threshold(gate)
        if gate in plan.controls.granted or (
            gate is Gate.USE_NETWORK and plan.request.policy.network
        ):
            return Decision(gate, True, "a person allowed it for this plan", threshold)
        if threshold == 0:
            return decide(gate, threshold, None)
        confidence = self._confidence(plan, gate, step)
        reasons = (
            _reasons_to_ask_at_step(plan, step) if confidence else ("the command cannot be parsed",)
        )
        return decide(gate, threshold, confidence, reasons)

    def _confidence(self, plan: Plan, gate: Gate, step: Step | None) -> Confidence | None:
        """With several records, as a command with several programs has, the weakest counts."""
        outline = _outline(plan, gate)
        estimates = {
            program: estimate(self._answers.here(record), self._answers.elsewhere(record), outline)
            for program, record in _records(plan, gate, step).items()
        }
        if not estimates:
            return None
        program = min(estimates, key=lambda each: estimates[each].value)
        weakest = estimates[program]
        named = (
            [Term(f"the weakest record is that of `{program}`", 0)] if len(estimates) > 1 else []
        )
        fewest = min(each.answers for each in estimates.values())
        return Confidence(weakest.value, fewest, (*named, *weakest.terms))


def _records(plan: Plan, gate: Gate, step: Step | None) -> dict[str, Record]:
    """The record of each program that a command runs, or else the agent's one record."""
    agent = plan.agent
    identity = [agent.kind, str(getattr(agent, agent.kind)), agent.base_url or ""]
    identity += sorted(map("=".join, agent.set_env.items()))  # These can choose its model.
    if gate is Gate.SELECT_TOOL and not plan.checks:
        identity.append("unchecked")

    def record(program: str) -> Record:
        subject = hashlib.sha256("\0".join([*identity, program]).encode()).hexdigest()[:32]
        return Record(subject, gate, plan.project.key)

    if not step or gate not in COMMAND_GATES:
        return {"": record("")}
    if step.opaque:
        return {step.text: record(f"{step.text}\0{step.detail}")}
    from cleveragents.domain.shell import record_keys

    return {program: record(program) for program in record_keys(step.text) or ()}


def _outline(plan: Plan, gate: Gate) -> Outline | None:
    if gate is not Gate.SELECT_TOOL or plan.revision is None:
        return None
    return Outline(
        files=plan.revision.files,
        checks_passed=not plan.failed_checks if plan.checks else None,
        repair_rounds=plan.work.repair_rounds,
        steps=plan.spend.steps or None,
        unplanned_paths=len(plan.revision.unplanned),
    )


def _reasons_to_ask_at_apply(plan: Plan, revision: Revision) -> tuple[str, ...]:
    # A plain command may go unchecked, on a record of that same command approved unchecked.
    if plan.checks or plan.agent.is_plain_command:
        return revision.reasons_to_ask
    return ("the plan has no checks", *revision.reasons_to_ask)


def _reasons_to_ask_at_step(plan: Plan, step: Step) -> tuple[str, ...]:
    if step.gate is not Gate.EDIT_FILE:
        return ()
    if step.opaque:
        return ("the agent did not say which files it would edit",)
    protected = matching(step.paths or [step.text], protected_by(plan.request.policy))
    return tuple(f"{path} is a protected path" for path in protected)
