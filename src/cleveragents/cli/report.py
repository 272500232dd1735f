"""A plan as painted lines."""

from collections.abc import Iterator

from cleveragents.cli.terminal import Cell, indented, paint, table, wrapped
from cleveragents.domain.errors import listed
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.plan import Phase, Plan, PlanRow, ProcessingState
from cleveragents.domain.profile import Gate
from cleveragents.domain.words import counted, one_line, plain_output

MOST_FILES = 40
CHECK_LINES = 25
EVENT_STYLES = {
    **dict.fromkeys((EventKind.ERRORED, EventKind.REFUSED, EventKind.REJECTED), "bad"),
    **dict.fromkeys((EventKind.APPLIED, EventKind.REVERTED, EventKind.APPROVED), "good"),
    **dict.fromkeys((EventKind.ASKED, EventKind.NOTICE), "warn"),
}
EXIT_HINT = (
    "Some codemods fail whenever they edit, or when findings remain. For those, start a plan whose "
    "command ends in `|| true`, and let the checks judge."
)
DIFF_STYLES = {"+": "good", "-": "bad", "@": "name"}


def status(row: PlanRow) -> tuple[str, str]:
    if row.waiting_on or row.paused:
        return row.status, "warn"
    styles = {"errored": "bad", "applied": "good", "cancelled": "dim", "reverted": "dim"}
    return row.status, styles.get(row.processing_state, "name")


def headline(plan: Plan) -> str:
    return f"{paint(f'Plan {plan.id}', 'strong')}  {paint(*status(plan.row))}  {paint(plan.title)}"


def details(plan: Plan) -> Iterator[str]:
    """Everything about a plan but its diff."""
    yield headline(plan)
    facts = {
        "Project": f"{plan.project.name} ({plan.project.key})",
        "Action": plan.action,
        "Agent": plan.agent.label,
        "Profile": f"{plan.automation_profile}, from the {plan.profile_source} layer",
        "Network": "allowed" if plan.policy.network or plan.agent.network else None,
        "Spend": str(plan.spend) if plan.spend.seconds else None,
        "Digest": plan.digest,
        "Approved": _approvals(plan),
    }
    yield from (f"  {line}" for line in table([(k, "dim"), v] for k, v in facts.items() if v))
    if plan.task.strip() != plan.title:
        yield from section("Task", wrapped(plan.task.rstrip(), head="  "))
    yield from strategy(plan)
    yield from change(plan)
    yield from step(plan)


def _approvals(plan: Plan) -> str | None:
    if not (plan.question and plan.question.approvals):
        return None
    choice = f": {plan.selection}. Yours counts with theirs only for the same choice"
    return f"by {listed(plan.question.approvals)}{choice if plan.selection else ''}"


def at_gate(plan: Plan) -> Iterator[str]:
    """What there is to judge where the plan has stopped."""
    if plan.question and plan.question.step:
        yield from step(plan)
    elif plan.phase is Phase.STRATEGIZE:
        yield from strategy(plan)
    elif plan.fault and plan.agent.is_plain_command and not (plan.has_work or plan.failed_checks):
        return  # The fault is all that there is to see.
    elif plan.processing_state is not ProcessingState.CANCELLED and not plan.landing:
        yield from change(plan)


def strategy(plan: Plan) -> Iterator[str]:
    if not (intent := plan.strategy):
        return
    if plan.agent.is_command:  # Not wrapped: a line break would change its meaning.
        lines = indented(f"$ {intent.summary}")
        lines += [f"  {paint(f'{k}=', 'dim')}{one_line(v)}" for k, v in plan.arguments.items()]
    else:
        lines = wrapped(intent.summary.rstrip(), head="  ")
    points = [(f"{number}.", text) for number, text in enumerate(intent.steps, start=1)]
    points += [(paint("Paths:", "dim"), ", ".join(intent.paths))] if intent.paths else []
    points += [(paint("Risk:", "warn"), risk) for risk in intent.risks]
    for label, text in points:
        lines += wrapped(one_line(text), head=f"  {label} ")
    yield from section("Strategy", lines)


def step(plan: Plan) -> Iterator[str]:
    if plan.question and (waiting := plan.question.step):
        if waiting.gate is Gate.EDIT_FILE:
            lines = [*indented(waiting.text), *diff_lines(waiting.detail)]
        else:
            lines = indented(f"$ {waiting.text}\n{waiting.detail}")
        wants = {Gate.EDIT_FILE: "edit", Gate.USE_NETWORK: "use the network"}.get(
            waiting.gate, "run"
        )
        where = "" if plan.confined else ", with no sandbox"
        yield from section(f"The agent wants to {wants}{where}", lines)


def change(plan: Plan) -> Iterator[str]:
    if not (proposal := plan.proposal):
        return
    if proposal.report:
        yield from section("The agent's report", wrapped(proposal.report.rstrip(), head="  "))
    added, removed = sum(f.added for f in proposal.files), sum(f.removed for f in proposal.files)
    heading = "Change before the retry" if proposal.set_aside else "Change"
    title = f"{heading}: {counted(len(proposal.files), 'file')}, +{added} -{removed}"
    yield from section(title if proposal.files else "Change: none", _files(plan))
    yield from _checks(plan)
    cautions = [
        *(hold[0].upper() + hold[1:] for hold in proposal.holds),
        proposal.unplanned and f"Not named in the strategy: {listed(proposal.unplanned)}",
        proposal.left_out and f"Ignored by git, so left out: {listed(proposal.left_out)}",
        plan.confined is False and "It ran unconfined, with no sandbox",
    ]
    for caution in (each for each in cautions if each):
        yield from wrapped(one_line(caution), "warn", head=paint("! ", "warn"))


def _files(plan: Plan) -> list[str]:
    assert plan.proposal
    landed = set(plan.landing.paths) if plan.landing else None
    rows: list[list[Cell]] = [
        [
            (file.status, "dim"),
            file.path,
            ("binary", "dim") if file.binary else (f"+{file.added}", "good"),
            ("" if file.binary else f"-{file.removed}", "bad"),
            (f"mode {file.mode}" if file.mode else "", "warn"),
            ("not applied" if landed is not None and file.path not in landed else "", "dim"),
        ]
        for file in plan.proposal.files[:MOST_FILES]
    ]
    more = len(plan.proposal.files) - MOST_FILES
    return [f"  {line}" for line in (*table(rows), *([f"and {more:,} more"] if more > 0 else []))]


def _checks(plan: Plan) -> Iterator[str]:
    lines = [] if plan.checks else [paint("  None: this change is unchecked", "warn")]
    for check in plan.checks:
        verdict = {True: ("passed", "good"), False: ("failed", "bad"), None: ("not run", "dim")}
        lines.append(f"  {paint(*verdict[check.passed])}  {one_line(check.command)}")
        if check.passed is False:
            last = plain_output(check.output).rstrip().splitlines()[-CHECK_LINES:]
            lines += [f"    {paint(line, 'dim')}" for line in last]
    yield from section("Checks", lines)


def fault(plan: Plan) -> Iterator[str]:
    if plan.fault:
        yield ""
        first, _, rest = plain_output(plan.fault.message).partition("\n")
        yield from wrapped(first, "bad")
        yield from indented(rest) if rest else ()
        if hint := plan.fault.hint or (EXIT_HINT if _failed_after_editing(plan) else None):
            yield from wrapped(hint)


def _failed_after_editing(plan: Plan) -> bool:
    errored = plan.processing_state is ProcessingState.ERRORED and plan.phase is Phase.EXECUTE
    return errored and plan.agent.is_plain_command and plan.has_work and not plan.failed_checks


def next_steps(plan: Plan) -> Iterator[str]:
    if commands := _next_commands(plan):
        rows: list[list[Cell]] = [
            [(f"cleveragents {command.replace('ID', plan.id)}", "name"), (meaning, "dim")]
            for command, meaning in commands.items()
        ]
        yield from section("Next", [f"  {line}" for line in table(rows)])


def _next_commands(plan: Plan) -> dict[str, str]:
    read = {"diff ID": "read the change"} if plan.files and not plan.collected else {}
    resume = {"resume ID": "go on"} if plan.paused else {}
    overrule = {"apply ID --skip-checks": "land it anyway"} if plan.failed_checks else {}
    listens = plan.can_be_revised and not plan.agent.is_plain_command
    revise = {'revise ID "…"': "send it back with feedback"} if listens else {}
    reject = {"reject ID": "end the plan"}
    match plan.waiting_on, plan.processing_state:
        case Gate.CREATE_TOOL, _:
            return {"execute ID": "run this strategy in a workspace"} | revise | reject | resume
        case Gate.SELECT_TOOL, _:
            redo = {"retry ID": "redo the work on today's files"} if plan.fault else {}
            return read | (overrule or {"apply ID": "land it"}) | redo | revise | reject | resume
        case Gate.REPAIR, _:
            return {"approve ID": "let the agent repair it"} | read | overrule | reject | resume
        case Gate.REVERT, _:
            return {"approve ID": "revert the change", "reject ID": "keep it"}
        case Gate(), _:
            return {
                "approve ID": "allow this step",
                "approve ID --always": "allow such steps for the rest of this plan",
                'deny ID "…"': "refuse, and tell the agent why",
            } | resume
        case None, ProcessingState.ERRORED:
            again = {"retry ID": "try this phase again"}
            return read | again | revise | overrule | {"cancel ID": "give up"}
        case None, ProcessingState.APPLIED if plan.landing and plan.landing.paths:
            return {} if plan.collected else {"revert ID": "take it out again"}
        case None, ProcessingState.QUEUED | ProcessingState.PROCESSING:
            idle = {} if plan.is_running else {"resume ID": "run it here, if nothing else has"}
            return resume or {"log ID --follow": "watch it"} | idle | {"cancel ID": "stop it"}
    return read or {"log ID": "see what happened"}


def diff_lines(patch: str) -> Iterator[str]:
    in_header = False
    for line in patch.removesuffix("\n").split("\n") if patch else ():
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@"))
        style = "strong" if in_header else DIFF_STYLES.get(line[:1], "plain")
        ends_crlf = line.endswith("\r")
        yield paint(line.removesuffix("\r"), style) + paint("␍" * ends_crlf, "dim")


def event_text(event: Event) -> str:
    first = plain_output(event.message).partition("\n")[0]
    return paint(first, EVENT_STYLES.get(event.kind, "plain"))


def section(title: str, lines: list[str]) -> list[str]:
    return ["", paint(title, "strong"), *lines]
