"""Makes a project's own Python import from the workspace what it would import from the checkout.

With no sandbox, this file's folder is on PYTHONPATH, so every interpreter that a command starts
runs it, whichever environment it belongs to. It must work on Python 3.7 and later.
"""

from __future__ import annotations

import os
import sys
from importlib import machinery, util

CHECKOUT, TREE, *DEPENDENCIES = os.environ.get("CLEVERAGENTS_REDIRECT", "\n").split("\n")
UNTOUCHED = tuple(folder + os.sep for folder in (TREE, os.path.realpath(sys.prefix), *DEPENDENCIES))


def twin(path: str) -> str:
    """The workspace's copy of a path among the checkout's sources, or else the path itself."""
    real = os.path.realpath(path)
    if (real + os.sep).startswith(CHECKOUT + os.sep) and not (real + os.sep).startswith(UNTOUCHED):
        return TREE + real[len(CHECKOUT) :]
    return path


class Redirect:
    """Some editable installs add a finder, with paths of its own, and not a `sys.path` entry."""

    @classmethod
    def find_spec(
        cls, name: str, path: object, target: object = None
    ) -> machinery.ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        specs = (each.find_spec(name, path) for each in later if hasattr(each, "find_spec"))  # type: ignore[arg-type]
        spec = next(filter(None, specs), None)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        origin = twin(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"No module named {name!r} in the workspace", name=name)
        return util.spec_from_file_location(name, origin)


here = os.path.dirname(__file__)
sys.path[:] = [twin(entry) if CHECKOUT else entry for entry in sys.path if entry != here]
if CHECKOUT:
    sys.meta_path.insert(0, Redirect)

# This file hides the environment's own, if it has one.
hidden = machinery.PathFinder.find_spec("sitecustomize")
if hidden and hidden.loader:
    hidden.loader.exec_module(util.module_from_spec(hidden))
