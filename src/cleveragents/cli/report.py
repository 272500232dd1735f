"""A plan as painted lines."""

import os
from collections.abc import Iterator
from pathlib import Path

from cleveragents.cli.terminal import Cell, indented, paint, table, wrapped
from cleveragents.domain.check_output import failure_lines
from cleveragents.domain.errors import listed
from cleveragents.domain.event import Event, EventKind
from cleveragents.domain.formatting import counted
from cleveragents.domain.permissions import Command
from cleveragents.domain.plan import Plan
from cleveragents.domain.profile import Gate
from cleveragents.domain.revision import Check
from cleveragents.domain.state import Phase
from cleveragents.presentation import wording
from cleveragents.presentation.escaping import one_line, plain_output
from cleveragents.presentation.next_steps import plan_hint_for_terminal, terminal_steps

MOST_FILES = 40
WIDEST_ALIGNED_STEP = 44
CHECK_LINES = 25
EVENT_STYLES = {
    **dict.fromkeys((EventKind.ERRORED, EventKind.REFUSED, EventKind.REJECTED), "bad"),
    **dict.fromkeys((EventKind.APPLIED, EventKind.REVERTED, EventKind.APPROVED), "good"),
    **dict.fromkeys((EventKind.ASKED, EventKind.NOTICE), "warn"),
}
DIFF_STYLES = {"+": "good", "-": "bad", "@": "name"}


def headline(plan: Plan) -> str:
    status = paint(wording.status(plan), wording.tone(plan))
    return f"{paint(f'Plan {plan.id}', 'strong')}  {status}  {paint(plan.request.title)}"


def details(plan: Plan) -> Iterator[str]:
    """Everything about a plan but its diff."""
    yield headline(plan)
    facts = {
        "Project": f"{plan.project.name} ({plan.project.key})",
        "Action": plan.request.action,
        "Agent": plan.agent.label,
        "Profile": f"{plan.automation_profile}, from the {plan.profile_source} layer",
        "Network": wording.network(plan),
        "Commits to": None if plan.state.landed else plan.request.branch,
        "Landed": plan.state.landed and plan.state.landed.described(len(plan.files)),
        "Spend": str(plan.spend) if plan.spend.seconds else None,
        "Digest": plan.digest,
        "Approved": _approvals(plan),
    }
    yield from (f"  {line}" for line in table([(k, "dim"), v] for k, v in facts.items() if v))
    if plan.request.task.strip() != plan.request.title:
        yield from section("Task", wrapped(plan.request.task.rstrip(), head="  "))
    yield from strategy(plan)
    yield from change(plan)
    yield from step(plan)


def _approvals(plan: Plan) -> str | None:
    if not ((question := plan.state.question) and question.approvals):
        return None
    choice = f": {question.selection}. Yours counts with theirs only for the same choice"
    return f"by {listed(question.approvals)}{choice if str(question.selection) else ''}"


def at_gate(plan: Plan) -> Iterator[str]:
    """What there is to judge where the plan has stopped."""
    if plan.state.question and plan.state.question.step:
        yield from step(plan)
    elif plan.phase is Phase.STRATEGIZE:
        yield from strategy(plan)
    elif not (plan.is_terminal or plan.state.landed or _is_only_a_fault(plan)):
        yield from change(plan)
    elif plan.processing_state == "applied" and plan.decision and plan.decision.passes:
        yield from _cautions(wording.left_out(plan))  # Nobody has been shown the change.


def _is_only_a_fault(plan: Plan) -> bool:
    """Whether it is a command that failed, and left nothing else to see."""
    has_work = plan.revision and plan.revision.is_work
    return bool(plan.error and plan.agent.is_plain_command and not (has_work or plan.failed_checks))


def strategy(plan: Plan) -> Iterator[str]:
    if not (intent := plan.strategy):
        return
    if plan.agent.fixed_strategy:  # Not wrapped: a line break would change its meaning.
        lines = indented(f"$ {intent.summary}")
        lines += [
            f"  {paint(f'{k}=', 'dim')}{one_line(v)}" for k, v in plan.request.arguments.items()
        ]
    else:
        lines = wrapped(intent.summary.rstrip(), head="  ")
    points = [(f"{number}.", text) for number, text in enumerate(intent.steps, start=1)]
    points += [(paint("Paths:", "dim"), ", ".join(intent.paths))] if intent.paths else []
    points += [(paint("Risk:", "warn"), risk) for risk in intent.risks]
    points += [(paint("Question:", "warn"), question) for question in intent.questions]
    for label, text in points:
        lines += wrapped(one_line(text), head=f"  {label} ")
    if intent.questions and plan.waiting_on == Gate.CREATE_TOOL:
        lines += wrapped(
            "Answer with `revise`, or go on and leave them to the agent.", "dim", head="  "
        )
    yield from section("Strategy", lines)


def step(plan: Plan) -> Iterator[str]:
    if plan.state.question and (waiting := plan.state.question.step):
        if waiting.gate is Gate.EDIT_FILE:
            lines = [*indented(waiting.text), *diff_lines(waiting.detail)]
        else:
            lines = indented(f"$ {waiting.text}\n{waiting.detail}")
        if waiting.reason:
            lines += wrapped(one_line(waiting.reason), head=f"  {paint('It says:', 'dim')} ")
        wants = {Gate.EDIT_FILE: "edit", Gate.USE_NETWORK: "use the network"}.get(
            waiting.gate, "run"
        )
        where = "" if plan.work.confined else ", with no sandbox"
        yield from section(f"The agent wants to {wants}{where}", lines)


def change(plan: Plan) -> Iterator[str]:
    if not (revision := plan.revision):
        return
    if revision.report:
        yield from section("The agent's report", wrapped(revision.report.rstrip(), head="  "))
    added, removed = sum(f.added for f in revision.files), sum(f.removed for f in revision.files)
    heading = "Change before the retry" if revision.status == "set_aside" else "Change"
    heading += f" (revision {len(plan.revisions)})" if len(plan.revisions) > 1 else ""
    title = f"{heading}: {counted(len(revision.files), 'file')}, +{added} -{removed}"
    yield from section(title if revision.files else "Change: none", _files(plan))
    yield from _checks(plan)
    yield from _cautions(wording.cautions(plan))


def _cautions(cautions: list[str]) -> Iterator[str]:
    for caution in cautions:
        yield from wrapped(one_line(caution), "warn", head=paint("! ", "warn"))


def _files(plan: Plan) -> list[str]:
    assert plan.revision
    rows: list[list[Cell]] = [
        [
            (file.status, "dim"),
            file.path,
            ("binary", "dim") if file.binary else (f"+{file.added}", "good"),
            ("" if file.binary else f"-{file.removed}", "bad"),
            (f"mode {file.mode}" if file.mode else "", "warn"),
            (wording.part_applied(plan.state.landed, file), "dim"),
        ]
        for file in plan.revision.files[:MOST_FILES]
    ]
    more = len(plan.revision.files) - MOST_FILES
    return [f"  {line}" for line in (*table(rows), *([f"and {more:,} more"] if more > 0 else []))]


def _checks(plan: Plan) -> Iterator[str]:
    lines = [] if plan.checks else [paint("  None: this change is unchecked", "warn")]
    for number, check in enumerate(plan.checks, start=1):
        lines += check_result(check, f"cleveragents log {plan.id} --check {number}")
    if evidence := wording.evidence(plan):
        lines += wrapped(one_line(f"{'. '.join(evidence)}."), head="  ")
    yield from section("Checks", lines)


def check_result(check: Check, to_read_all: str | None = None) -> Iterator[str]:
    verdict = {True: ("passed", "good"), False: ("failed", "bad"), None: ("not run", "dim")}
    note = paint(f"  ({before})", "warn") if (before := wording.before(check)) else ""
    yield f"  {paint(*verdict[check.passed])}  {one_line(check.command)}{note}"
    if check.passed is False:
        shown = failure_lines(plain_output(check.output), CHECK_LINES)
        yield from (f"    {paint(line, 'dim')}" for line in shown)
        if to_read_all and (check.output_id or "…" in shown):
            yield f"    All of it: {paint(to_read_all, 'name')}"
        if check.advice:
            yield from wrapped(check.advice, "warn", head="    ")


def fault(plan: Plan) -> Iterator[str]:
    if plan.error:
        yield ""
        first, _, rest = plain_output(plan.error).partition("\n")
        yield from wrapped(first, "bad")
        yield from indented(rest) if rest else ()
        if hint := plan_hint_for_terminal(plan):
            yield from wrapped(hint)


def next_steps(plan: Plan, allowed: set[Command]) -> Iterator[str]:
    def as_typed(path: str) -> str:
        is_inside = Path.cwd().is_relative_to(plan.project.location)
        return os.path.relpath(Path(plan.project.location, path)) if is_inside else path

    steps = terminal_steps(plan, allowed, as_typed).items()
    lengths = (len(line) for line, _ in steps)
    width = max((length for length in lengths if length <= WIDEST_ALIGNED_STEP), default=0)
    lines = []
    for line, meaning in steps:
        head = "  " + paint(one_line(f"cleveragents {line:<{width}}"), "name") + "  "
        if len(line) > width:  # Its meaning goes on the next line, in the same column as the rest.
            lines.append(head.rstrip())
            head = " " * (len("  cleveragents   ") + width)
        lines += wrapped(meaning, "dim", head=head)
    yield from section("Next", lines)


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
