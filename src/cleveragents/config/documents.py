"""Reading YAML strictly: any slip is an error that names the file and the key."""

import io
import re
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cleveragents.domain.errors import UsageError

T = TypeVar("T")

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000


def read(path: Path) -> bytes:
    if not path.is_file():
        raise UsageError(f"{path} is not a file.", hint="Check the path.")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise UsageError(
            f"{path} is over the limit of {MAX_BYTES // 1024} KiB.", hint="Shorten it."
        )
    return content


def load(content: bytes, source: object) -> dict[str, Any]:
    """The mapping in a YAML document. An empty document is an empty mapping."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _constructor()
    try:
        _require_small(content, source)
        document = yaml.load(content)
    except (YAMLError, ValueError, TypeError) as error:
        raise UsageError(f"{source}: {_yaml_problem(error)}.", hint=_remedy(content)) from error
    if not isinstance(document, dict | None):
        raise UsageError(f"{source} must hold `key: value` lines.", hint=_remedy(content))
    return document or {}


def load_file(path: Path) -> dict[str, Any]:
    return load(read(path), path)


def dump(value: object) -> str:
    """A value as YAML that `load` and `convert` turn back into it."""
    from ruamel.yaml import YAML

    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump(without_blanks(msgspec.json.decode(msgspec.json.encode(value)), type(value)), text)
    return text.getvalue()


def convert(document: Any, kind: type[T], source: object) -> T:
    """Validate plain data as `kind`. A number in quotes counts as that number."""
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        key = place.rpartition("$")[2].strip(".`")
        if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
            name = f"{key}.{unknown[1]}".lstrip(".")
            raise UsageError(
                f"{source}: unknown key `{name}`.", hint=_nearest(unknown[1], kind)
            ) from None
        quote = re.match(r"Expected `str\b.*got `(bool|int|float|object|date)", problem)
        hint = "Put the value in quotes." if quote else None
        if re.match(r"Expected `(int|float)\b.*got `str`", problem):
            hint = "Write a plain number, with no unit or leading zero."
        if problem.startswith("Invalid enum"):
            hint = "Choices are in lower case. `cleveragents config schema config` lists them."
        raise UsageError(
            f"{source}: {f'`{key}`: ' if key else ''}{problem}.",
            hint=hint,
        ) from None


def without_blanks(document: Any, kind: type) -> Any:
    """A known key with nothing after it, such as a section that is commented out, is not set."""
    if not isinstance(document, dict):
        return document
    return {
        key: without_blanks(value, kind)
        for key, value in document.items()
        if value is not None or key not in _known_keys(kind)
    }


@cache
def _constructor() -> type:
    """Reads a whole number as one only in plain decimals: `0644` and `0x10` stay as typed."""
    from ruamel.yaml.constructor import SafeConstructor

    class Constructor(SafeConstructor):
        def whole_number(self, node: Any) -> Any:
            return node.value if re.match("[+-]?0.", node.value) else self.construct_yaml_int(node)

    Constructor.add_constructor("tag:yaml.org,2002:int", Constructor.whole_number)
    return Constructor


@cache
def _known_keys(kind: type) -> frozenset[str]:
    shapes = msgspec.json.schema(kind)["$defs"].values()
    return frozenset(name for shape in shapes for name in shape.get("properties", ()))


def _require_small(content: bytes, source: object) -> None:
    """Count values as aliases would expand them, before anything is expanded."""
    from ruamel.yaml import YAML
    from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in YAML(typ="safe", pure=True).parse(content):
        if isinstance(event, AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _ in opened)
            total += MAX_VALUES if inside_itself else sizes.get(event.anchor, 1)
        elif isinstance(event, CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, ScalarEvent):
            total += 1
        if total > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise UsageError(
                f"{source} is over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels.",
                hint="Simplify it.",
            )


def _yaml_problem(error: Exception) -> str:
    if problem := getattr(error, "problem", None):
        mark = getattr(error, "problem_mark", None)
        return f"line {mark.line + 1}: {problem}" if mark else str(problem)
    if hasattr(error, "encoding"):
        return "it is not text in UTF-8, or in UTF-16 with a byte order mark"
    return str(error)


def _remedy(content: bytes) -> str:
    usual_causes = {
        b"\xc2\xa0": "It has no-break spaces, as pasted text often does: retype them.",
        b"\n\t": "Indent with spaces, not tabs.",
        b"```": "Remove the ``` lines around it.",
    }
    return next((fix for sign, fix in usual_causes.items() if sign in content), "Correct the file.")


def _nearest(key: str, kind: type) -> str:
    from difflib import get_close_matches

    known = _known_keys(kind)
    if key in known:
        return "It belongs in another section: check its indentation."
    nearest = get_close_matches(key.lower(), known, n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else "Remove it."
