"""A project's guides and skills, for an agent that is told to ignore the project's settings.

They are read from the workspace, where the repository or the agent may have put a link to anywhere.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cleveragents.agents.homes import private_files
from cleveragents.agents.homes.home import Home
from cleveragents.agents.homes.launch import Launch

GUIDES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
SKILL_FIELDS = ("name", "description", "when_to_use", "disable-model-invocation")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", re.DOTALL)


def folders(launch: Launch) -> list[Path]:
    """From the workspace's root down to the folder in which the agent works."""
    folder = Path(launch.job.sandbox.layout.folder)
    return [*reversed(folder.parents), folder]


def read(launch: Launch, name: Path) -> str | None:
    """A file of the workspace, unless it leads out of there or is private."""
    tree = launch.job.sandbox.layout.tree.resolve()
    real = Path(os.path.realpath(tree / name))
    if not real.is_relative_to(tree) or str(real.relative_to(tree)) in launch.job.private_paths:
        return None
    content = private_files.read(tree, str(real.relative_to(tree)))
    return None if content is None else content.decode("utf-8-sig", errors="replace")


def guides(launch: Launch, *own_names: str) -> Iterator[Path]:
    """Each folder's guides with the agent's own names, or else one written for another agent."""
    for folder in folders(launch):
        own, others = (
            [folder / name for name in names if read(launch, folder / name)]
            for names in (own_names, GUIDES)
        )
        yield from own or others[:1]


def add_skills(launch: Launch, home: Home, target: str, *sources: str) -> None:
    """Copy the instructions of the project's skills to the agent's own folder for them."""
    sandbox = launch.job.sandbox
    for source in (folder / each for folder in reversed(folders(launch)) for each in sources):
        for path in sorted((sandbox.layout.tree / source).glob("*/SKILL.md")):
            folder, name = source / path.parent.name, f"{target}/{path.parent.name}"
            text = read(launch, folder / path.name)
            if text and not os.path.lexists(home.files / name):
                home.write(f"{name}/SKILL.md", instructions_only(text, sandbox.root / folder))


def instructions_only(skill: str, folder: Path) -> str:
    """A skill without the fields that can allow a tool or set a hook. Its files are in `folder`."""
    text = "\n".join(skill.splitlines())
    head, body = found.groups() if (found := _FRONT_MATTER.match(text)) else ("", text)
    fields = re.split(r"\n(?=\S)", head)
    kept = "".join(f"{field}\n" for field in fields if field.partition(":")[0] in SKILL_FIELDS)
    body = body.replace("${CLAUDE_SKILL_DIR}", str(folder))
    return f"---\n{kept}---\nThe files of this skill are in {folder}\n\n{body}\n"
