"""What a model can do. A call is first prepared, which has no effect, and then carried out."""

import json
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from pydantic_ai.messages import BinaryImage, ToolCallPart
from pydantic_ai.tools import ToolDefinition

from cleveragents.agents.job import Job
from cleveragents.agents.model import calls, edits, splice
from cleveragents.agents.model.commands import Commands
from cleveragents.agents.model.files import Files, ToolError
from cleveragents.agents.model.search import search
from cleveragents.agents.model.skills import find_skills
from cleveragents.domain.agent import Strategy
from cleveragents.domain.gate import Step
from cleveragents.domain.profile import Gate
from cleveragents.domain.secrets import BLANK, redact

if TYPE_CHECKING:
    from cleveragents.agents.model.mcp_servers import McpTools

LONGEST_COMMAND_CHARS = 15_000
EDIT_AROUND = f"{BLANK} stands for a secret in this file. Edit around it."
IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
LARGEST_IMAGE_BYTES = 3_700_000  # Which is 5 MB in base64, the least that providers take.


class Result(NamedTuple):
    """What the model is told. One that `has_changed` a thing may mend one that `has_failed`."""

    text: str
    image: BinaryImage | None = None
    has_failed: bool = False
    has_changed: bool = False


class Prepared(NamedTuple):
    """A tool call that is ready. One with a `step` has an effect, and must pass that gate first.

    `folder` is where it reads or writes a file. If it `ends_reply`, the calls after it are not run.
    """

    description: str
    carry_out: Callable[[], Result]
    step: Step | None = None
    strategy: Strategy | None = None
    folder: PurePosixPath | None = None
    ends_reply: bool = False


class Tools:
    """The tools of one phase. Both have the same, so that the provider's prompt cache holds."""

    def __init__(
        self, job: Job, servers: "McpTools | None", *, strategizing: bool, result_chars: int
    ) -> None:
        self._job, self._strategizing, self._result_chars = job, strategizing, result_chars
        self._servers, self.files = servers, Files(job.sandbox, job.private_paths)
        self.skills = find_skills(self.files)
        folders = (skill.folder for skill in self.skills.values())
        self.commands = Commands(job, (f for f in folders if not f.is_relative_to(self.files.root)))
        self.definitions: dict[str, ToolDefinition] = {
            name: calls.definition(name) for name in calls.TOOLS if name != "skill" or self.skills
        }
        if servers:
            self.definitions |= {name: tool.definition for name, tool in servers.tools.items()}

    def prepare(self, call: ToolCallPart) -> Prepared:
        """The same call on the same files gives an equal step, which an approval relies on."""
        if self._servers and call.tool_name in self._servers.tools:
            return _server_call(self._servers, call)
        match calls.parsed(call, self.definitions):
            case calls.Read() as read:
                path = self.files.resolve(read.path)
                return Prepared(f"read {path}", lambda: self._read(path, read), folder=path.parent)
            case calls.Search() as query:
                path = self.files.resolve(query.path)
                return Prepared(
                    f"search {path} for {query.pattern}" if query.pattern else f"list {path}",
                    lambda: Result(search(self.files, self.commands, path, query)),
                )
            case calls.Edit(given, old, new, everywhere):
                before = self.files.read(path := self._writable(given))
                if BLANK in old and BLANK.encode() not in before:
                    raise ToolError(EDIT_AROUND)
                return self._change(
                    path, before, *edits.edited(before, old, new, everywhere=everywhere)
                )
            case calls.Write(given, content):
                if not self.files.real(path := self._writable(given)).exists():
                    return self._change(path, None, content.encode(), "Done.")
                before = self.files.read(path)
                return self._change(path, before, splice.rewritten(before, content), "Done.")
            case calls.Run() as run:
                return self._command(run)
            case calls.Propose() as proposal:
                return self._proposal(proposal)
            case calls.Skill(name):
                if not (skill := self.skills.get(name)):
                    raise ToolError(f"The skills are: {', '.join(self.skills)}.")
                text = f"Its files are in {skill.folder}.\n\n{skill.text}"
                return Prepared(f"use the skill {name}", lambda: Result(text))

    def _read(self, path: PurePosixPath, read: calls.Read) -> Result:
        if self.files.real(path).is_dir():
            return Result(search(self.files, self.commands, path, calls.Search()))
        if kind := IMAGES.get(path.suffix.lower()):
            if len(content := self.files.read_bytes(path)) > LARGEST_IMAGE_BYTES:
                raise ToolError(f"{path} is too large to look at. Make a smaller copy.")
            return Result(f"The image {path}:", BinaryImage(content, media_type=f"image/{kind}"))
        # Secrets go before any line is cut, or a part of one would not be recognised.
        text = redact(splice.shown(self.files.read(path)), self._job.sandbox.secrets)
        lines, room, kept = splice.lines_of(text), self._result_chars - 100, list[str]()
        for number, line in enumerate(lines[read.start - 1 :][: read.lines], read.start):
            numbered = f"{number}\t{line}"
            if kept and len(numbered) > room:
                break
            kept.append(numbered)
            room -= len(numbered)
        if not kept or read.start - 1 + len(kept) < len(lines):
            kept.append(f"[The file has {len(lines)} lines.]")
        return Result("".join(kept))

    def _writable(self, given: str) -> PurePosixPath:
        if self._strategizing:
            raise ToolError("Edits wait until your strategy is approved. Call propose.")
        if dependency := self.files.dependency_of(path := self.files.resolve(given)):
            raise ToolError(f"{dependency} holds installed packages or a build, and is read-only.")
        return path

    def _change(
        self, path: PurePosixPath, before: bytes | None, after: bytes, said: str
    ) -> Prepared:
        if after == before:
            raise ToolError("That changes nothing.")
        text, secrets = (before or b"").decode(errors="replace"), self._job.sandbox.secrets
        if after.count(BLANK.encode()) > text.count(BLANK) and redact(text, secrets) != text:
            raise ToolError(EDIT_AROUND)

        def carry_out() -> Result:
            self.files.write(path, after)
            return Result(said, has_changed=True)

        step = Step(
            Gate.EDIT_FILE, str(path), redact(splice.diff(str(path), before, after), secrets)
        )
        verb = "create" if before is None else "edit"
        return Prepared(f"{verb} {path}", carry_out, step, folder=path.parent)

    def _command(self, run: calls.Run) -> Prepared:
        if len(run.command) > LONGEST_COMMAND_CHARS or "\0" in run.command:
            raise ToolError("The command is too long or holds a NUL. Write it to a file.")

        def carry_out() -> Result:
            outcome = self.commands.run(run.command, run.seconds, network=run.network)
            advice = f"\n[For the person: {outcome.advice}]" if outcome.advice else ""
            text, has_passed = (
                f"{outcome.output}[The command {outcome.ending}.]",
                outcome.exit_code == 0,
            )
            return Result(text + advice, has_failed=not has_passed, has_changed=has_passed)

        gate = Gate.USE_NETWORK if run.network and not self._job.network else Gate.RUN_COMMAND
        return Prepared(f"run {run.command}", carry_out, Step(gate, run.command))

    def _proposal(self, proposal: calls.Propose) -> Prepared:
        if not self._strategizing:
            raise ToolError("The strategy is already approved. Carry it out.")
        if not proposal.summary.strip():
            raise ToolError("`summary` is empty.")
        root = f"{self.files.root}/"
        paths = tuple(path.removeprefix(root).removeprefix("./") for path in proposal.paths)
        strategy = Strategy(
            proposal.summary, proposal.steps, paths, proposal.risks, proposal.questions
        )
        return Prepared("propose a strategy", lambda: Result("Submitted."), strategy=strategy)


def _server_call(servers: "McpTools", call: ToolCallPart) -> Prepared:
    """What a server at a URL does is outside the sandbox, so a call to one uses the network."""
    tool, arguments = servers.tools[call.tool_name], call.args_as_dict(raise_if_invalid=True)
    title, detail = f"{tool.name} on the MCP server {tool.server}", json.dumps(arguments, indent=2)
    step = Step(
        Gate.USE_NETWORK if tool.is_remote else Gate.RUN_COMMAND, title, detail, opaque=True
    )
    return Prepared(f"call {title}", lambda: Result(servers.call(tool, arguments)), step)
