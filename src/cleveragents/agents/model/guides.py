"""What a project tells agents: its guides, with the files that those import."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from cleveragents.agents.model.files import Files, ToolError
from cleveragents.agents.model.splice import shown

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.override.md", "CLAUDE.local.md")
CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
IMPORT = re.compile(r"(?<![^\s(*_\[])@([\w./-]*\w)")
DEEPEST_IMPORT = 5


class Guides:
    """Gives each guide once, and adds its path to `given`. `notice` hears of any that is cut."""

    def __init__(
        self, files: Files, given: list[str], most_chars: int, notice: Callable[[str], None]
    ) -> None:
        self._files, self._given, self._most_chars, self._notice = files, given, most_chars, notice

    def new_for(self, folder: PurePosixPath) -> str:
        """Those not given yet that apply in a folder, the outermost first."""
        if self._files.dependency_of(folder):
            return ""
        paths = (place / name for place in (*reversed(folder.parents), folder) for name in NAMES)
        by_text = {text: path for first in paths for path, text in self._with_imports(first, 0)}
        room, parts = self._most_chars, []
        for text, path in by_text.items():
            parts.append(f"Guide {path}:\n{self._fitted(path, text, max(room, 0))}")
            room -= len(text)
        return "\n\n".join(parts)

    def _with_imports(
        self, named: PurePosixPath, depth: int
    ) -> Iterator[tuple[PurePosixPath, str]]:
        try:
            path = self._files.resolve(str(named))
            text = "" if str(path) in self._given else shown(self._files.read(path)).rstrip()
        except (ToolError, OSError):
            return
        if text:
            self._given.append(str(path))
            yield path, text
        for name in IMPORT.findall(CODE.sub("", text)) if depth < DEEPEST_IMPORT else ():
            yield from self._with_imports(path.parent / name, depth + 1)

    def _fitted(self, path: PurePosixPath, text: str, room: int) -> str:
        if len(text) <= room:
            return text
        kept = text[: text.rfind("\n", 0, room) + 1]
        line = kept.count("\n") + 1
        self._notice(
            f"{path} is too long to send whole. The model is told to read on from line {line}."
        )
        return f"{kept}[The guide goes on. Read {path} from line {line} before you edit.]"
