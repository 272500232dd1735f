"""With no sandbox the workspace cannot sit at the checkout's path, so dependencies are redirected.

Left alone, an editable install or a linked package would make the checks test the checkout's code
and not the agent's, and a package manager would install into the person's own folders.
"""

import os
import shlex
import shutil
from pathlib import Path

from cleveragents.sandbox.layout import Layout

REDIRECT = Path(__file__).with_name("redirect")
NODE_CACHES = (".cache", ".vite", ".vite-temp", ".tmp")
LARGEST_SCRIPT_BYTES = 100_000


def link_dependencies(layout: Layout) -> None:
    """Make each dependency folder of the checkout appear in the workspace."""
    for name in layout.sources:
        real, link = layout.checkout / name, layout.tree / name
        if os.path.lexists(link) or not link.parent.is_dir():
            continue
        if real.name == "node_modules":
            _link_packages(real, link, layout)
        elif (real / "pyvenv.cfg").is_file():
            _layer_environment(real, link)
        else:
            link.symlink_to(real)


def _link_packages(real: Path, mirror: Path, layout: Layout) -> None:
    mirror.mkdir()
    for entry in (each for each in real.iterdir() if each.name not in NODE_CACHES):
        twin = mirror / entry.name
        if entry.is_dir() and (entry.name.startswith("@") or entry.name == ".bin"):
            _link_packages(entry, twin, layout)
        elif entry.is_file() and not entry.is_symlink():
            shutil.copy(entry, twin)
        else:
            twin.symlink_to(_redirected(entry.resolve(), layout) or entry)


def _layer_environment(real: Path, layer: Path) -> None:
    """An empty virtual environment that also has the packages and programs of `real`."""
    (layer / "bin").mkdir(parents=True)
    shutil.copy(real / "pyvenv.cfg", layer)
    for packages in real.glob("lib/*/site-packages"):
        (own := layer / packages.relative_to(real)).mkdir(parents=True)
        # Last in order, so that whatever is installed here comes first.
        (own / "~checkout.pth").write_text(f"import site; site.addsitedir({str(packages)!a})\n")
    place = shlex.quote(str(layer))
    (layer / "bin/activate").write_text(f'export VIRTUAL_ENV={place} PATH={place}/bin:"$PATH"\n')
    for program in (each for each in real.glob("bin/*") if each.stem != "activate"):
        twin = layer / "bin" / program.name
        if script := _script(program):
            twin.write_bytes(_moved(script, real, layer))
            shutil.copymode(program, twin)
        else:
            twin.symlink_to(program)


def _moved(script: bytes, real: Path, layer: Path) -> bytes:
    """A program of one environment, made to start the interpreter of the other."""
    programs = bytes(layer) + b"/bin/"
    for place in {real, real.resolve()}:
        script = script.replace(bytes(place) + b"/bin/", programs)
    if b" " in programs and script.startswith(b"#!" + programs):
        return b'#!/usr/bin/env -S "%s"%s' % (programs, script.removeprefix(b"#!" + programs))
    return script


def _script(program: Path) -> bytes | None:
    small = program.is_file() and program.stat().st_size < LARGEST_SCRIPT_BYTES
    content = program.read_bytes() if small else b""
    return content if b"\0" not in content else None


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
