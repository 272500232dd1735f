"""Projects: the repository around a folder needs no set-up, and any can be given a name."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cleveragents.domain.errors import UsageError, unknown_name
from cleveragents.domain.project import Project
from cleveragents.services.installation import Installation
from cleveragents.workspace.root import find_root, require_root

if TYPE_CHECKING:
    from cleveragents.workspace.checkout import Checkout
    from cleveragents.workspace.clone import Clone

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class ProjectFolder(NamedTuple):
    """A project, and the folder in it where the person stands."""

    project: Project
    folder: str = "."


class ProjectService:
    """Names for repositories."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._table = installation.store.projects
        self._clones = installation.folder / "clones"

    def add(self, name: str, path: str | os.PathLike[str], branch: str | None = None) -> Project:
        """Give a name to the checkout at `path`, or to a branch of the git remote there.

        An address with no `branch` stands for the remote's default branch.
        """
        from cleveragents.workspace import remote

        if not NAME.fullmatch(name):
            raise UsageError(
                f"{name!r} is not a valid project name.", hint="Use letters, digits, `.` and `-`."
            )
        is_address = isinstance(path, str) and remote.is_address(path)
        if is_address or branch is not None:
            address = remote.require_address(str(path)) if is_address else str(_folder(path))
            project = Project(name, address, branch=remote.find_branch(address, branch))
        else:
            project = self._local(require_root(_folder(path)), name)
        self._table.add(project)
        if (stored := self.get(name)) != project:
            raise UsageError(
                f"The name {name} already stands for {stored.key}.",
                hint=f"Choose another, or run `cleveragents project remove {name}`.",
            )
        return project

    def get(self, name: str) -> Project:
        """The project with that name."""
        if project := self._table.get(name):
            return project
        raise unknown_name("project", name, (project.name for project in self.list()))

    def list(self) -> list[Project]:
        """Every named project."""
        return self._table.list()

    def remove(self, name: str) -> None:
        """Forget the name. The repository and its plans stay."""
        self._table.delete(self.get(name).name)

    def locate(self, project: str | os.PathLike[str] | None = None) -> ProjectFolder:
        """A project given by name, by folder, or as None for the current folder."""
        named = isinstance(project, str) and NAME.fullmatch(project)
        if named and (self._table.get(named[0]) or not os.path.isdir(named[0])):
            return ProjectFolder(self.get(named[0]))
        folder = _folder(project or os.curdir)
        root = require_root(folder)
        inside = folder.relative_to(root)
        return ProjectFolder(self._local(root), "." if ".git" in inside.parts else str(inside))

    def here(self) -> Project | None:
        """The project around the current folder, if there is one."""
        root = find_root(_folder(os.curdir))
        return self._local(root) if root else None

    def root(self, project: Project) -> Path:
        """Where the project's files are on this machine. Read them inside `current`."""
        if project.is_remote:
            return self.clone(project).root
        if project.machine != self._installation.store.owners.machine:
            raise UsageError(
                f"The checkout of {project.name} is on another machine.", hint="Run this there."
            )
        return Path(project.location)

    def checkout(self, project: Project) -> "Checkout":
        from cleveragents.workspace.checkout import Checkout

        return self.clone(project) if project.is_remote else Checkout(self.root(project))

    def current_branch(self, project: Project) -> str | None:
        """The branch that the project's checkout is on, if this machine has one."""
        with suppress(UsageError):
            return None if project.is_remote else self.checkout(project).current_branch()
        return None

    def remove_unused_clones(self) -> int:
        """Delete the clones of remotes with neither a name nor an unfinished plan; count them."""
        from cleveragents.workspace.clone import remove_all_but

        named = {project.key for project in self.list()}
        unfinished = self._installation.store.plans.open_project_keys()
        return remove_all_but(self._clones, named | unfinished)

    def clone(self, project: Project) -> "Clone":
        from cleveragents.workspace.clone import Clone

        return Clone(self._clones, project)

    @contextmanager
    def current(self, project: Project, commit: str | None = None) -> Iterator[None]:
        """Hold a remote project's files at its branch's tip, or at `commit`. A checkout just is."""
        if project.is_remote:
            with self.clone(project).showing(commit):
                yield
        else:
            yield

    @contextmanager
    def after_apply_root(self, project: Project, commit: str | None) -> Iterator[Path]:
        """The checkout, or for a remote project a throwaway one of the commit that landed."""
        if project.is_remote and commit:
            with self.clone(project).copy_at(commit) as root:
                yield root
        else:
            yield self.root(project)

    def _local(self, root: Path, name: str | None = None) -> Project:
        name = name or self._table.name_of(str(root)) or root.name
        return Project(name, str(root), self._installation.store.owners.machine)


def _folder(path: str | os.PathLike[str]) -> Path:
    try:
        folder = Path(path).expanduser().resolve(strict=True)
        str(folder).encode()
    except OSError as error:
        raise UsageError(f"Cannot open the folder {path}: {error.strerror}.") from error
    except UnicodeEncodeError as error:
        raise UsageError(f"The path {path!r} is not UTF-8.", hint="Rename the folder.") from error
    return folder
