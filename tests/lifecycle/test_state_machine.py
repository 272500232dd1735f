"""Under any sequence of commands, failures and kills, the gates hold and `actions` tells the truth.

The machine keeps its own account of each plan's profile and approvals, from the requests alone, and
judges every transition that the ledger commits against it.
"""

import itertools
import os
from contextlib import suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from cleveragents import CleverAgentsError, Gate, Strategy
from cleveragents.domain.access import Caller, Role
from cleveragents.domain.errors import DisconnectedError
from cleveragents.domain.operation import Selection
from cleveragents.domain.permissions import Command
from tests.model_server import ModelServer, call, propose, say

# The gates that each profile passes unasked.
OPEN = {
    "manual": set(),
    "team/two": {"create_tool", "edit_file", "run_command"},
    "review": {"create_tool", "edit_file", "run_command"},
    "ci": set(Gate) - {"use_network"},
    "full-auto": set(Gate),
}
CALLERS = [
    Caller("author", Role.ADMIN),
    Caller("root", Role.ADMIN),
    Caller("lead", Role.APPROVER),
    Caller("wall", Role.VIEWER),
]
STEPS = (
    call("write", path="note.txt", content="new\n"),
    call("run", command="true"),
    call("run", command="true", network=True),
)
# A profile, whether the agent is a model, the check, and the `after_apply` command.
SETTINGS = list(
    itertools.product(OPEN, (True, False), ("test ! -e broken", "false"), ("true", "false"))
)
callers = st.sampled_from(CALLERS)


def reply(request):
    """A model that edits, runs a command and uses the network, whatever it is told."""
    turns = request.turns
    told = [text for kind, _, text in turns if kind == "user" and "call propose" in text.lower()]
    calls = [text for kind, _, text in turns if kind == "call"]
    if calls.count("propose") < len(told):
        return propose()
    taken = len(calls) - calls.count("propose")
    return STEPS[taken] if taken < len(STEPS) else say("Done")


def test_gates_hold_and_an_action_succeeds_exactly_when_it_is_listed(app, repo, configure):
    two = {"name": "team/two", "extends": "review", "approvers": 2, "author_may_approve": False}
    app.profiles.create_profile(two)
    commands, passed, succeeded, seen_states = app.commands, set(), set(), set()

    def give(command, caller, plan, digest):
        def approve(**options):
            return commands.approve(caller, plan.id, digest, **options)

        {
            Command.EXECUTE: lambda: approve(gate=Gate.CREATE_TOOL),
            Command.APPLY: lambda: approve(gate=Gate.SELECT_TOOL),
            Command.APPROVE: approve,
            Command.ALWAYS: lambda: approve(always=True),
            Command.SKIP_CHECKS: lambda: approve(selection=Selection(skip_checks=True)),
            Command.REJECT: lambda: commands.reject(caller, plan.id, digest, ""),
            Command.REVISE: lambda: commands.revise(caller, plan.id, digest, "Again"),
            Command.DENY: lambda: commands.deny(caller, plan.id, digest, ""),
            Command.EDIT_STRATEGY: lambda: commands.edit_strategy(
                caller, plan.id, digest, Strategy("echo new > note.txt")
            ),
            Command.RETRY: lambda: commands.retry(caller, plan.id, fresh=False),
            Command.REVERT: lambda: commands.revert(caller, plan.id),
            Command.CANCEL: lambda: commands.cancel(caller, plan.id),
            Command.PAUSE: lambda: commands.pause(caller, plan.id),
            Command.RESUME: lambda: commands.resume(caller, plan.id, None),
            Command.SET_AUTOMATION: lambda: commands.set_automation(
                caller, plan.id, "team/two" if plan.profile.approvers > 1 else "manual"
            ),
        }[command]()

    class RolledBackError(Exception):
        pass

    def would_succeed(command, caller, plan):
        """Give the command for real, in a transaction that is then undone."""
        try:
            with app.installation.store.database.transaction():
                give(command, caller, plan, plan.digest_to_answer)
                raise RolledBackError
        except RolledBackError:
            return True
        except CleverAgentsError:
            return False

    class Lifecycle(RuleBasedStateMachine):
        @initialize(setting=st.sampled_from(SETTINGS))
        def create(self, setting):
            profile, is_model, check, after_apply = setting
            app.ledger.listeners.clear()
            configure(f"core: {{sandbox: off}}\nafter_apply: ['{after_apply}']")
            repo.sh("rm -f broken; echo old > note.txt")
            self.open, self.open_before_pause, self.granted = OPEN[profile], None, set()
            self.needed = 2 if profile == "team/two" else 1
            self.checks_fail, self.mine, self.faults = check == "false", None, []
            self.answer, self.approvals, self.digests = None, {}, []
            agent = server.agent()
            self.plan = app.plans.create_plan(
                "Edit",
                by="author",
                automation_profile=profile,
                checks=[check],
                **(agent if is_model else {"command": "echo new > note.txt"}),
            )
            app.ledger.listeners.append(self.judge)

        def judge(self, transition):
            before, after = transition.before, transition.plan
            seen_states.add(type(after.state).__name__)
            for event in transition.events:
                if event.kind == "passed":
                    gate = event.decision.gate
                    self.require(gate in self.open | self.granted, f"{gate} passed unasked")
                    self.require(gate != "select_tool" or not self.checks_fail, "checks ignored")
                    passed.add((gate, "rule"))
                if event.kind == "approved":
                    names = self.approvals.get(self.answer, set())
                    self.require(len(names) >= self.needed, "too few approvals")
                    self.require(self.answer[0] == before.digest_to_answer, "a stale approval")
                    passed.add((before.waiting_on, "person"))
            kinds = {event.kind for event in transition.events}
            order = ["strategize", "execute", "apply"]
            if order.index(after.phase) > order.index(before.phase):
                self.require(kinds & {"passed", "approved"}, f"entered {after.phase} by no gate")

        def require(self, holds, fault):
            self.faults += [] if holds else [fault]

        def give(self, command, caller, digest):
            before = self.plan
            if command in ("approve", "execute", "apply", "always", "skip_checks"):
                self.answer = digest, command is Command.SKIP_CHECKS
                if self.needed == 1 or caller.name != "author":
                    self.approvals.setdefault(self.answer, set()).add(caller.name)
            expected = self.open, self.open_before_pause, self.granted
            self.expect(command, before)
            try:
                give(command, caller, before, digest)
                succeeded.add(command)
            except CleverAgentsError:
                self.open, self.open_before_pause, self.granted = expected
                assert app.ledger.get(before.id) == before
            self.read()

        def expect(self, command, plan):
            if command is Command.PAUSE:
                self.open_before_pause = self.open_before_pause or self.open
                self.open, self.granted = set(), set()
            elif command is Command.RESUME and self.open_before_pause is not None:
                self.open, self.open_before_pause = self.open_before_pause & OPEN["review"], None
            elif command is Command.SET_AUTOMATION:
                self.open = OPEN["team/two" if self.needed == 2 else "manual"]
                self.open_before_pause, self.granted = None, set()
            elif command is Command.ALWAYS:
                self.granted = self.granted | {plan.waiting_on}

        def read(self):
            self.plan = app.plans.get_plan(self.plan.id)
            self.digests += filter(None, [self.plan.digest])

        @rule(caller=callers, choice=st.integers(0, 100), runs=st.booleans())
        def do_something_listed(self, caller, choice, runs):
            if listed := sorted(app.queries.allowed_to(caller)(self.plan)):
                self.give(listed[choice % len(listed)], caller, self.plan.digest_to_answer)
            if runs:
                self.run()

        @rule(command=st.sampled_from(Command))
        def approve_until_listed(self, command):
            for caller in CALLERS[1:3] * 5:
                if command in app.queries.allowed_to(CALLERS[1])(self.plan):
                    self.give(command, CALLERS[1], self.plan.digest_to_answer)
                    return
                self.give(Command.APPROVE, caller, self.plan.digest_to_answer)
                self.run()

        @rule(rounds=st.integers(1, 9))
        def approve_and_run(self, rounds):
            for caller in itertools.islice(itertools.cycle(CALLERS[1:3]), rounds):
                self.run()
                self.give(Command.APPROVE, caller, self.plan.digest_to_answer)

        @rule(caller=callers, age=st.integers(1, 4))
        def approve_an_earlier_question(self, caller, age):
            self.give(Command.APPROVE, caller, ["0" * 64, *self.digests][-age:][0])

        @rule()
        def run(self):
            app.run(self.plan.id)
            self.read()

        @rule(transactions=st.integers(0, 9))
        def run_until_killed(self, transactions):
            count = itertools.count()

            def die(transition):
                if next(count) >= transactions:
                    raise DisconnectedError("Killed.")

            app.ledger.listeners.append(die)
            with suppress(DisconnectedError):
                app.run(self.plan.id)
            app.ledger.listeners.remove(die)
            if owner := app.ledger.get(self.plan.id).state.owner:
                app.installation.store.owners.release(owner)
            self.read()

        @rule(slip=st.sampled_from(["touch broken", "rm -f broken", "echo mine > note.txt"]))
        def get_in_the_way(self, slip):
            if self.plan.waiting_on == "select_tool":
                repo.sh(slip)
                self.mine = "mine\n" if "mine" in slip else self.mine

        @invariant()
        def exactly_the_listed_actions_succeed(self):
            listeners, app.ledger.listeners = app.ledger.listeners, []
            for caller in CALLERS:
                possible = {each for each in Command if would_succeed(each, caller, self.plan)}
                assert possible == app.queries.allowed_to(caller)(self.plan), caller
            app.ledger.listeners = listeners

        @invariant()
        def only_an_applied_plan_shows_in_the_checkout(self):
            landed = self.plan.state.landed or getattr(self.plan.state.operation, "landed", None)
            stands = landed and landed.paths and self.plan.processing_state != "reverted"
            assert repo.read("note.txt") == ("new\n" if stands else self.mine or "old\n")
            assert not self.faults

    budget = settings(
        max_examples=int(os.environ.get("EXAMPLES", 40)),
        stateful_step_count=14,
        phases=[Phase.generate],
    )
    with ModelServer(*[reply] * 100_000) as server:
        # These courses reach every gate and command, so that the coverage does not rest on luck.
        courses = [(("manual", True, "true", "false"), command) for command in Command]
        courses += [((profile, True, "false", "true"), Command.REVERT) for profile in OPEN]
        courses += [((profile, True, "true", "false"), Command.REVERT) for profile in OPEN]
        courses += [(("review", False, "true", "false"), Command.APPLY)]
        for setting, command in courses:
            machine = Lifecycle()
            machine.create(setting)
            machine.approve_until_listed(command)
            machine.approve_and_run(2)
            machine.only_an_applied_plan_shows_in_the_checkout()
        run_state_machine_as_test(Lifecycle, settings=budget)
    assert passed >= {(gate, by) for gate in Gate for by in ("rule", "person")}
    assert succeeded == set(Command)
    assert len(seen_states) == 10
