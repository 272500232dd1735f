"""Finding the checkout around a folder, without the cost of starting git."""

from pathlib import Path

from cleveragents.domain.errors import UsageError


def find_root(folder: Path) -> Path | None:
    return next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)


def require_root(folder: Path) -> Path:
    if (folder / "HEAD").is_file() and (folder / "objects").is_dir():
        raise UsageError(
            f"{folder} is a bare repository or a git folder, which has no files to work on.",
            hint="Run this in a checkout.",
        )
    if root := find_root(folder):
        return root
    raise UsageError(
        f"{folder} is not in a git repository.",
        hint="Name a folder in one, or run `git init` there.",
        terminal_hint="Change to one, name one with --project, or run `git init`.",
    )
