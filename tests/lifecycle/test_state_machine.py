"""No sequence of operations passes a closed gate without an approval, or changes a terminal plan.

The machine keeps its own account of each gate, from the requests alone, and judges every
transition that the ledger commits against it.
"""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from cleveragents import PlanError

# Whether each profile passes Execute and Apply unasked.
OPEN = {
    "manual": {"execute": False, "apply": False},
    "review": {"execute": True, "apply": False},
    "full-auto": {"execute": True, "apply": True},
}
ORDER = ["strategize", "execute", "apply"]
profiles = st.sampled_from(["manual", *OPEN])


def test_gates_hold_under_any_sequence_of_operations(app, repo, configure):
    configure("core: {sandbox: off}")
    entered = set()

    class Lifecycle(RuleBasedStateMachine):
        @initialize(profile=profiles, check=st.sampled_from([[], [], ["true"], ["false"]]))
        def create(self, profile, check):
            app.ledger.listeners.clear()
            repo.write("note.txt", "old\n")
            self.open, self.open_before_pause = OPEN[profile], None
            self.checks_fail, self.approving, self.faults = check == ["false"], None, []
            self.digests = ["0" * 64]
            self.plan = app.plans.create_plan(
                "Edit", command="echo new > note.txt", automation_profile=profile, checks=check
            )
            app.ledger.listeners.append(self.judge)

        def judge(self, transition):
            before, after = transition.before, transition.plan
            if ORDER.index(after.phase) > ORDER.index(before.phase):
                approved = self.approving is not None and self.approving == before.digest
                entered.add((after.phase, approved))
                if not (approved or self.open[after.phase]):
                    self.faults.append(f"entered {after.phase} through a closed gate")
                if after.phase == "apply" and self.checks_fail:
                    self.faults.append("entered apply on failed checks")

        def attempt(self, verb, *arguments, **options):
            before = self.plan
            try:
                getattr(app if verb == "run" else app.plans, verb)(before.id, *arguments, **options)
                refused = False
            except PlanError:
                refused = True
            self.plan = app.plans.get_plan(before.id)
            self.digests += [self.plan.digest] * bool(self.plan.digest)
            reverting = verb == "revert_plan" and before.processing_state == "applied"
            if refused or (before.is_terminal and not reverting):
                assert self.plan == before

        @rule(verb=st.sampled_from(["run", "run", "retry_plan", "revert_plan"]))
        def work(self, verb):
            self.attempt(verb)

        @rule(verb=st.sampled_from(["start", "complete"]))
        def step_by_hand(self, verb):
            if self.plan.phase != "apply":
                self.attempt(f"{verb}_{self.plan.phase}")

        @rule(
            verb=st.sampled_from(["approve_plan", "execute_plan", "apply_plan"]),
            age=st.sampled_from([1, 1, 1, 2, 3]),
        )
        def approve_and_run(self, verb, age):
            self.approving = self.digests[max(-age, -len(self.digests))]
            self.attempt(verb, digest=self.approving)
            self.approving = None
            self.attempt("run")

        @rule(choice=st.integers(0, 9))
        def turn_down(self, choice):
            if choice < 8:
                self.attempt("revise_plan", "Try again")
            else:
                self.attempt("reject_plan" if choice == 8 else "cancel_plan")

        @rule(profile=profiles)
        def set_level(self, profile):
            self.open, self.open_before_pause = OPEN[profile], None
            self.attempt("set_plan_automation_level", profile)

        @rule()
        def pause(self):
            self.open, self.open_before_pause = OPEN["manual"], self.open_before_pause or self.open
            self.attempt("pause_plan")

        @rule(profile=st.none() | profiles)
        def resume(self, profile):
            at_most = (
                self.open_before_pause | {"apply": False} if self.open_before_pause else self.open
            )
            self.open, self.open_before_pause = OPEN[profile] if profile else at_most, None
            self.attempt("resume_plan", profile)

        @invariant()
        def only_an_applied_plan_shows_in_the_checkout(self):
            landed = self.plan.processing_state == "applied" and self.plan.files
            assert repo.read("note.txt") == ("new\n" if landed else "old\n")
            assert not self.faults

    run_state_machine_as_test(Lifecycle, settings=settings(max_examples=80, stateful_step_count=25))
    assert entered == {(phase, approved) for phase in ORDER[1:] for approved in (True, False)}
