"""What a model can do. A call is first prepared, which has no effect, and then carried out."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from cleveragents.agents.job import Job
from cleveragents.agents.model import splice
from cleveragents.agents.model.files import Files, ToolError
from cleveragents.agents.model.search import search
from cleveragents.domain.agent import Strategy
from cleveragents.domain.gate import Step
from cleveragents.domain.profile import Gate
from cleveragents.domain.secrets import BLANK, redact
from cleveragents.sandbox.layout import Access

LONGEST_COMMAND_CHARS = 30_000
Positive = Annotated[int, Meta(ge=1)]


# These docstrings are what the model reads, in every request: each word is paid for many times.
class Read(Struct, frozen=True, forbid_unknown_fields=True):
    """Read a file from line `start`."""

    path: str
    start: Positive = 1
    lines: Positive = 400


class Search(Struct, frozen=True, forbid_unknown_fields=True):
    """Find lines by POSIX extended regex. With no pattern, list files."""

    pattern: str = ""
    path: str = "."
    glob: str = ""


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    """Replace the one exact occurrence of `old`."""

    path: str
    old: str
    new: str


class Write(Struct, frozen=True, forbid_unknown_fields=True):
    """Create or replace a file."""

    path: str
    content: str


class Run(Struct, frozen=True, forbid_unknown_fields=True):
    """Run a command in a fresh sh. Set `network` only if it needs it."""

    command: str
    network: bool = False
    seconds: Positive = 300


class Propose(Struct, frozen=True, forbid_unknown_fields=True):
    """Submit your strategy. `paths`: each file you will change."""

    summary: str
    steps: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()


Call = Read | Search | Edit | Write | Run | Propose
TOOLS: dict[str, type[Call]] = {
    tool.__name__.lower(): tool for tool in (Read, Search, Edit, Write, Run, Propose)
}


class Prepared(NamedTuple):
    """A tool call that is ready. One with a `step` has an effect, and must pass that gate first."""

    description: str
    carry_out: Callable[[], str]
    step: Step | None = None
    strategy: Strategy | None = None


def definitions() -> list[ToolDefinition]:
    """The same tools in both phases, so that the provider's prompt cache holds across them."""
    described = []
    for name, tool in TOOLS.items():
        schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
        properties = {
            field: {key: value for key, value in about.items() if key in ("type", "items")}
            for field, about in schema["properties"].items()
        }
        parameters = {"type": "object", "properties": properties, "required": schema["required"]}
        described.append(
            ToolDefinition(
                name=name,
                description=schema["description"],
                parameters_json_schema=parameters,
                strict=False,
            )
        )
    return described


class Tools:
    """The tools of one phase."""

    def __init__(self, job: Job, *, strategizing: bool, result_chars: int) -> None:
        self._job, self._strategizing, self._result_chars = job, strategizing, result_chars
        self.files = Files(job.sandbox, job.private_paths)

    def prepare(self, call: ToolCallPart) -> Prepared:
        """The same call on the same files gives an equal step, which an approval relies on."""
        match _parsed(call):
            case Read() as read:
                return Prepared(f"read {read.path}", lambda: self._read(read))
            case Search(pattern, given, glob):
                path, should_stop = self.files.resolve(given), self._job.supervisor.should_stop
                return Prepared(
                    f"search {path} for {pattern}" if pattern else f"list {path}",
                    lambda: search(self.files, pattern, path, glob, should_stop),
                )
            case Edit(given, old, new):
                before = self.files.read(path := self._writable(given))
                return self._change(path, before, splice.edited(before, old, new))
            case Write(given, content):
                if not self.files.real(path := self._writable(given)).exists():
                    return self._change(path, None, content.encode())
                before = self.files.read(path)
                return self._change(path, before, splice.rewritten(before, content))
            case Run() as run:
                return self._command(run)
            case Propose() as proposal:
                return self._proposal(proposal)

    def _read(self, read: Read) -> str:
        lines = splice.lines_of(splice.shown(self.files.read(self.files.resolve(read.path))))
        room = self._result_chars - 100
        kept: list[str] = []
        for number, line in enumerate(lines[read.start - 1 :][: read.lines], read.start):
            numbered = f"{number}\t{line}"
            if kept and len(numbered) > room:
                break
            kept.append(numbered)
            room -= len(numbered)
        if not kept or read.start - 1 + len(kept) < len(lines):
            kept.append(f"[The file has {len(lines)} lines.]")
        return "".join(kept)

    def _writable(self, given: str) -> PurePosixPath:
        if self._strategizing:
            raise ToolError("Edits wait until your strategy is approved. Call propose.")
        if dependency := self.files.dependency_of(path := self.files.resolve(given)):
            raise ToolError(f"{dependency} holds installed packages or a build, and is read-only.")
        return path

    def _change(self, path: PurePosixPath, before: bytes | None, after: bytes) -> Prepared:
        if after == before:
            raise ToolError("That changes nothing.")
        blank, text = BLANK.encode(), (before or b"").decode(errors="replace")
        if (
            after.count(blank) > text.count(BLANK)
            and redact(text, self._job.sandbox.secrets) != text
        ):
            raise ToolError(f"{BLANK} stands for a secret in this file. Edit around it.")

        def carry_out() -> str:
            self.files.write(path, after)
            return "Done."

        step = Step(Gate.EDIT_FILE, str(path), splice.diff(str(path), before, after))
        return Prepared(f"{'create' if before is None else 'edit'} {path}", carry_out, step)

    def _command(self, run: Run) -> Prepared:
        job, supervisor = self._job, self._job.supervisor
        if len(run.command) > LONGEST_COMMAND_CHARS or "\0" in run.command:
            raise ToolError("The command is too long or holds a NUL. Write it to a file.")

        def carry_out() -> str:
            outcome = job.sandbox.run(
                run.command,
                timeout_seconds=min(run.seconds, supervisor.seconds_left()),
                access=Access(network=run.network or job.network),
                on_output=supervisor.output,
                should_stop=supervisor.should_stop,
            )
            advice = f"\n[For the person: {outcome.advice}]" if outcome.advice else ""
            return f"{outcome.output}[The command {outcome.ending}.]{advice}"

        gate = Gate.USE_NETWORK if run.network and not job.network else Gate.RUN_COMMAND
        return Prepared(f"run {run.command}", carry_out, Step(gate, run.command))

    def _proposal(self, proposal: Propose) -> Prepared:
        if not self._strategizing:
            raise ToolError("The strategy is already approved. Carry it out.")
        if not proposal.summary.strip():
            raise ToolError("`summary` is empty.")
        root = f"{self._job.sandbox.root}/"
        paths = tuple(path.removeprefix(root).removeprefix("./") for path in proposal.paths)
        strategy = Strategy(proposal.summary, proposal.steps, paths, proposal.risks)
        return Prepared("propose a strategy", lambda: "Submitted.", strategy=strategy)


def _parsed(call: ToolCallPart) -> Call:
    if call.tool_name not in TOOLS:
        raise ToolError(f"There is no such tool. The tools are: {', '.join(TOOLS)}.")
    # Small models send null for what they mean to leave out, and numbers as strings.
    arguments = call.args_as_dict(raise_if_invalid=True)
    given = {name: value for name, value in arguments.items() if value is not None}
    parsed: Call = msgspec.convert(given, TOOLS[call.tool_name], strict=False)
    return parsed
