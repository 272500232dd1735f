"""One decision at the Apply gate, with 100 past answers and with 100,000."""

from contextlib import ExitStack

import scenes
from harness import (
    Contender,
    Ratio,
    Sample,
    arguments,
    interleaved,
    report,
    require,
    scratch,
    timed,
)
from msgspec.structs import replace

from cleveragents import CleverAgents, Gate, Plan, Settings
from cleveragents.services.gatekeeper import Gatekeeper

DECISIONS = 50
FEW, MANY, SPREAD = "100 answers", "100,000 answers", "100,000 answers in 10 projects"
# With other projects on record, a decision reads a second window of answers.
RECORDS = {FEW: (100, 1), MANY: (100_000, 1), SPREAD: (100_000, 10)}
TARGETS = {MANY: 2, SPREAD: 2}


def record_answers(app: CleverAgents, plan: Plan, answers: int, projects: int) -> None:
    gatekeeper = Gatekeeper(app.installation)
    places = [plan.project, *(replace(plan.project, location=f"/{n}") for n in range(1, projects))]
    with app.installation.store.database.transaction():
        for number in range(answers):
            request = replace(plan.request, project=places[number % projects])
            past = replace(plan, id=f"{number:012x}", request=request)
            gatekeeper.learn(past, Gate.SELECT_TOOL, approved=number % 7 > 0)


def contender(app: CleverAgents, plan: Plan) -> Contender:
    gatekeeper = Gatekeeper(app.installation)

    def once() -> Sample:
        with timed() as sample:
            for _ in range(DECISIONS):
                confidence = gatekeeper.judge(plan, Gate.SELECT_TOOL).confidence
        require(confidence and confidence.answers >= 100, f"the record was not read: {confidence}")
        return {unit: total / DECISIONS for unit, total in sample.items()}

    return once


def main() -> None:
    options = arguments(__doc__, rounds=21).parse_args()
    with scratch() as folder, ExitStack() as apps:
        repo = scenes.repository(folder / "repo", files=10)
        contenders = {}
        for name, (answers, projects) in RECORDS.items():
            app = apps.enter_context(CleverAgents(Settings(home=folder / name)))
            plan = scenes.waiting_plan(app, repo)
            record_answers(app, plan, answers, projects)
            contenders[name] = contender(app, plan)
        medians = interleaved(contenders, options.rounds)
    few = medians[FEW]["CPU ms"]
    ratios = [
        Ratio(f"{name} / {FEW}", "CPU ms", medians[name]["CPU ms"], few, target)
        for name, target in TARGETS.items()
    ]
    report(options, medians, ratios)


if __name__ == "__main__":
    main()
