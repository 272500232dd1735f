"""What an ACP agent is told, and how its strategy is read back."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from cleveragents.agents.acp.memory import Memory
from cleveragents.agents.job import Job
from cleveragents.domain.agent import Strategy
from cleveragents.domain.gate import Reply, Step

STRATEGIZE = """\
Plan this task, but do not carry it out yet: edit nothing until the plan is approved. You may run \
tests, since this copy is thrown away.
Read what you need, and any AGENTS.md or CLAUDE.md in the folders that you will change. End your \
reply with one JSON object:
{"summary": "what is wrong and what you will do", "steps": ["..."], \
"paths": ["each file that you will change"], "risks": ["..."], \
"questions": ["only what the person must decide, with what you assume if they do not"]}"""
EXECUTE = """\
Carry out this task now: the strategy is approved, and this is a fresh copy. Keep to the \
strategy, and do not commit. Nobody can answer questions. End with a short report."""
SAY_SOMETHING = "You ended with no report. Finish any work that is left, and then report."
OBJECT_START = re.compile(r'\{\s*"')


def briefing(job: Job, memory: Memory) -> str:
    """The first prompt of a start. It is complete, so a fresh session can go on from it."""
    parts = [
        EXECUTE if memory.executing else STRATEGIZE,
        _section("This copy of the project", [str(job.sandbox.root)]),
        _section("Task", [job.task]),
        _section("Arguments", (f"{name}: {value}" for name, value in job.arguments.items())),
        _section("Approved strategy" if memory.executing else "Earlier strategy", _lines(job)),
        _section("Checks that the change must pass", job.checks),
        _section("Paths that you must not change", job.forbidden_paths),
        _section("Steps already taken, whose effects are kept", memory.notes.values()),
        _section("Feedback to act on, newest last", job.messages[memory.messages_read :]),
    ]
    return "\n\n".join(filter(None, parts))


def answer(step: Step, reply: Reply) -> str:
    """Tells the agent what became of a step. The protocol has no place for a reason."""
    asked = f"{step.gate}: {step.text}"
    if reply.verdict == "yes":
        return (
            "This step was waiting and has not been taken. It is now approved: repeat it exactly, "
            f"then go on.\n{asked}\n{step.detail}"
        ).strip()
    reason = f"The reason: {reply.reason}" if reply.reason else "No reason was given."
    return f"This step was refused.\n{asked}\n{reason}\nDo not try it again. Go on without it."


def refused(reply: Reply) -> str:
    """How a step that was not allowed stands in the notes."""
    return f"refused: {reply.reason or 'no reason given'}"


def strategy_in(reply: str) -> Strategy:
    """The last JSON object in a reply that has a summary, or else the whole reply as a summary."""
    decoder = json.JSONDecoder(strict=False)
    for start in reversed(list(OBJECT_START.finditer(reply))):
        with suppress(ValueError, RecursionError):
            found, _ = decoder.raw_decode(reply, start.start())
            if isinstance(summary := found.get("summary"), str) and summary.strip():
                lists = (_texts(found.get(key)) for key in ("steps", "paths", "risks", "questions"))
                return Strategy(summary.strip(), *lists)
    return Strategy(reply)


def _texts(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(item if isinstance(item, str) else json.dumps(item) for item in items if item)


def _lines(job: Job) -> Iterable[str]:
    if strategy := job.strategy:
        yield strategy.summary
        yield from (f"{number}. {step}" for number, step in enumerate(strategy.steps, 1))
        yield from (f"Path: {path}" for path in strategy.paths)
        yield from (f"Risk: {risk}" for risk in strategy.risks)
        yield from (f"Question: {question}" for question in strategy.questions)


def _section(heading: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    return body and f"## {heading}\n{body}"
