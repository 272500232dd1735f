"""With no sandbox the workspace cannot sit at the checkout's path, so dependencies are redirected.

Left alone, an editable install or a linked package would make the checks test the checkout's code
and not the agent's.
"""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from cleveragents.domain.errors import UsageError
from cleveragents.sandbox.layout import Layout

FINDER_MAPPING = re.compile(r"^MAPPING\b.*?= *(\{.*\})$", re.MULTILINE)


def link_dependencies(layout: Layout) -> None:
    """Make each dependency folder of the checkout appear in the workspace."""
    for name in layout.dependencies:
        real, link = layout.checkout / name, layout.tree / name
        if os.path.lexists(link) or not link.parent.is_dir():
            continue
        if real.name == "node_modules":
            _link_packages(real, link, layout)
        else:
            link.symlink_to(real)


def _link_packages(real: Path, mirror: Path, layout: Layout) -> None:
    mirror.mkdir()
    for package in real.iterdir():
        if package.name.startswith("@") and package.is_dir():
            _link_packages(package, mirror / package.name, layout)
        else:
            (mirror / package.name).symlink_to(_redirected(package.resolve(), layout) or package)


def import_path(layout: Layout, search_path: str) -> list[Path]:
    """The workspace folders to import from, in place of each editable install of the checkout."""
    prefixes = {Path(entry).parent for entry in search_path.split(os.pathsep) if entry}
    sites = [site for prefix in prefixes for site in prefix.glob("lib/python*/site-packages")]
    return list(dict.fromkeys(folder for site in sites for folder in _editable(site, layout)))


def _editable(site: Path, layout: Layout) -> Iterator[Path]:
    for file in site.glob("*.pth"):
        for line in file.read_text(errors="replace").splitlines():
            if line.startswith("import") and str(layout.checkout) in line:
                raise _cannot_redirect(file)
            if line.startswith("/") and (moved := _redirected(Path(line).resolve(), layout)):
                yield moved
    for file in site.glob("_*editable*.py"):
        source = file.read_text(errors="replace")
        if str(layout.checkout) not in source:
            continue
        if not (mapping := FINDER_MAPPING.search(source)):
            raise _cannot_redirect(file)
        for package, folder in ast.literal_eval(mapping[1]).items():
            if moved := _redirected(Path(folder), layout):
                if moved.name != package:
                    raise _cannot_redirect(file)
                yield moved.parent


def _redirected(path: Path, layout: Layout) -> Path | None:
    """The workspace's twin of a path in the checkout's own sources."""
    if not path.is_relative_to(layout.checkout):
        return None
    relative = path.relative_to(layout.checkout)
    if any(relative.is_relative_to(name) for name in layout.dependencies):
        return None
    return layout.tree / relative


def _cannot_redirect(file: Path) -> UsageError:
    return UsageError(
        f"{file} imports code straight from the checkout. With no sandbox, checks would test "
        "that code and not the agent's.",
        hint="Install bubblewrap, or reinstall the project with a path-based editable install.",
    )
