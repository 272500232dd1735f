"""With no sandbox the workspace cannot sit at the checkout's path, so dependencies are redirected.

Left alone, an editable install or a linked package would make the checks test the checkout's code
and not the agent's.
"""

import os
from pathlib import Path

from cleveragents.sandbox.layout import Layout

REDIRECT = Path(__file__).with_name("redirect")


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


def redirect_imports(layout: Layout, python_path: str | None) -> dict[str, str]:
    """The variables that set `redirect/sitecustomize.py` to work."""
    dependencies = (layout.checkout / name for name in layout.dependencies)
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(REDIRECT), python_path))),
        "CLEVERAGENTS_REDIRECT": "\n".join(map(str, (layout.checkout, layout.tree, *dependencies))),
    }


def _redirected(path: Path, layout: Layout) -> Path | None:
    """The workspace's twin of a path in the checkout's own sources."""
    if not path.is_relative_to(layout.checkout):
        return None
    relative = path.relative_to(layout.checkout)
    if any(relative.is_relative_to(name) for name in layout.dependencies):
        return None
    return layout.tree / relative
