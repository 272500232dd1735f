"""Skills: folders with a `SKILL.md`, which a model is told of and reads when one fits its task."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cleveragents.agents.model.files import Files, ToolError
from cleveragents.agents.model.splice import shown
from cleveragents.config import documents
from cleveragents.domain.errors import UsageError

FOLDERS = (".claude/skills", ".agents/skills")
FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)
MOST_SKILLS, DESCRIPTION_CHARS = 50, 400


class Skill(NamedTuple):
    """`folder` is where commands find its other files."""

    description: str
    text: str
    folder: Path


def find_skills(files: Files) -> dict[str, Skill]:
    """The person's and the project's, by name. The project's replace theirs."""
    found = {}
    for folder, content in (*_persons(), *_projects(files)):
        _, _, rest = shown(content).partition("---\n")
        header, _, text = rest.partition("\n---")
        try:
            about = documents.load(header.encode(), folder)
        except UsageError:  # People write a colon in a description, and other tools put up with it.
            about = dict(FIELD.findall(header))
        is_for_people = str(about.get("disable-model-invocation")).strip().lower() == "true"
        if about.get("description") and not is_for_people:
            description = " ".join(str(about["description"]).split())[:DESCRIPTION_CHARS]
            found[str(about.get("name") or folder.name).strip()] = Skill(
                description, text.strip(), folder
            )
    return dict(list(found.items())[-MOST_SKILLS:])


def _persons() -> Iterator[tuple[Path, bytes]]:
    for file in (
        path for name in FOLDERS for path in sorted(Path.home().glob(f"{name}/*/SKILL.md"))
    ):
        with suppress(OSError):
            yield file.parent, file.read_bytes()


def _projects(files: Files) -> Iterator[tuple[Path, bytes]]:
    for name in FOLDERS:
        with suppress(ToolError, OSError):
            for entry in sorted(files.real(files.resolve(name)).iterdir()):
                with suppress(ToolError, OSError):
                    path = files.resolve(f"{name}/{entry.name}/SKILL.md")
                    yield files.root / path.parent, files.read(path)
