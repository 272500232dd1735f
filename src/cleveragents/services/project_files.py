"""A project's config and actions as it has them, even where a sparse checkout leaves them out."""

import os
from pathlib import Path

from cleveragents.config import documents, files
from cleveragents.config.files import PROJECT_ACTIONS, PROJECT_CONFIG
from cleveragents.domain.mcp import AGENT_FILES


def config(root: Path) -> bytes | None:
    if files.is_present(path := root / PROJECT_CONFIG):
        return documents.read(path)
    return _left_out(root).get(path)


def actions(root: Path) -> dict[Path, bytes]:
    folder = root / PROJECT_ACTIONS
    found = {path: content for path, content in _left_out(root).items() if path.parent == folder}
    paths = {*found, *(folder.iterdir() if folder.is_dir() else ())}
    return {
        path: documents.read(path) if os.path.lexists(path) else found[path]
        for path in sorted(paths)
        if path.suffix.lower() in (".yaml", ".yml")
    }


def link_targets(root: Path) -> list[str]:
    """The paths in the project to which `.cleveragents`, or anything in it, is a link."""
    folder = root / PROJECT_CONFIG.parent
    paths = (folder, *folder.glob("*"), *(root / PROJECT_ACTIONS).glob("*"))
    targets = (Path(os.path.realpath(path)) for path in paths if path.is_symlink())
    return [str(target.relative_to(root)) for target in targets if target.is_relative_to(root)]


def _left_out(root: Path) -> dict[Path, bytes]:
    """The files of `.cleveragents` that git has, and was told not to check out."""
    if (root / ".git").is_dir() and not (root / ".git/info/sparse-checkout").exists():
        return {}  # The usual case needs no git process.
    from cleveragents.workspace.git import Git

    git = Git(root)
    entries = git.records("ls-files", "-z", "-t", "--", PROJECT_CONFIG.parent)
    return {
        root / os.fsdecode(path): git("cat-file", "--filters", b":" + path)
        for path in (entry[2:] for entry in entries if entry.startswith(b"S "))
    }


def agent_files(root: Path) -> dict[Path, bytes]:
    """Those of the project's settings for agents that need trust."""
    return {
        root / name: documents.read(root / name) for name in AGENT_FILES if (root / name).is_file()
    }
