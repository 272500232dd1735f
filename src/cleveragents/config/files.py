"""Configuration files: reading them, laying one over another, and setting a key."""

import io
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from cleveragents.config import documents
from cleveragents.config.schema import Config
from cleveragents.domain.action import Action, require_namespaced
from cleveragents.domain.errors import UsageError, listed, unknown_name

PROJECT_CONFIG = Path(".cleveragents/config.yaml")
PROJECT_ACTIONS = Path(".cleveragents/actions")

# The project's list adds to the user's. For every other key, the project's value replaces theirs.
ADDITIVE = ("protected_paths", "forbidden_paths", "env", "mounts", "build_folders", "network")


class ConfigFile(NamedTuple):
    """A file's exact bytes, the keys that it sets, and their validated form."""

    path: Path
    content: bytes | None
    document: dict[str, Any]
    config: Config

    @property
    def keys(self) -> list[str]:
        return list(flatten(self.document))


def read_config(path: Path) -> ConfigFile:
    """Read and validate a file. One that does not exist sets nothing."""
    return parse_config(path, documents.read(path) if is_present(path) else None)


def is_present(path: Path) -> bool:
    """Raises for a file that is there under a name that would be passed over."""
    # Every gate reads the user's file, and `access` reports a missing one without an exception.
    if os.access(path, os.F_OK, follow_symlinks=False):
        return True
    if os.access(misnamed := str(path).removesuffix("yaml") + "yml", os.F_OK):
        raise UsageError(f"{misnamed} would be ignored.", hint=f"Rename it to {path.name}.")
    return False


@lru_cache(maxsize=64)
def parse_config(path: Path, content: bytes | None) -> ConfigFile:
    if content is None:
        return ConfigFile(path, None, {}, Config())
    document = documents.without_blanks(documents.load(content, path), Config)
    return ConfigFile(path, content, document, documents.convert(document, Config, path))


def parse_action(document: Mapping[str, Any], source: object) -> Action:
    plain = documents.without_blanks(dict(document), Action)
    if isinstance(arguments := document.get("arguments"), dict):
        plain["arguments"] = {name: _argument(details) for name, details in arguments.items()}
    action = documents.convert(plain, Action, source)
    return replace(action, name=require_namespaced("action", action.name.lower()))


def _argument(details: Any) -> Any:
    """An argument may be a bare name, and a whole number is a fine default."""
    details = documents.without_blanks(details, Action)
    if isinstance(details, dict) and type(details.get("default")) is int:
        return details | {"default": str(details["default"])}
    return {} if details is None else details


def layered(user: ConfigFile, project: ConfigFile) -> ConfigFile:
    """The project's keys over the user's, as if they were one file."""
    if not project.document:
        return user
    document = overlay(user.document, project.document)
    for name, theirs in project.document.get("agents", {}).items():
        mine, merged = user.document.get("agents", {}).get(name), document["agents"][name]
        # A key that was configured for one server is never sent to another.
        if mine and "api_key_env" not in theirs and _server(mine) != _server(merged):
            merged.pop("api_key_env", None)
    return ConfigFile(
        project.path, None, document, documents.convert(document, Config, project.path)
    )


def _server(agent: dict[str, Any]) -> str:
    return str(agent.get("base_url") or agent.get("model", "").partition(":")[0])


def overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = under | over
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            merged[key] = overlay(under[key], over[key])
        elif key in ADDITIVE and isinstance(under[key], list) and isinstance(over[key], list):
            merged[key] = [*under[key], *over[key]]
    return merged


def flatten(document: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each value under its dotted key."""
    flat: dict[str, Any] = {}
    for key, value in document.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def every_key(config: Config) -> dict[str, Any]:
    """Each dotted key with its value, defaults included."""
    values = msgspec.structs.asdict(config)
    values |= {name: msgspec.structs.asdict(values[name]) for name in ("core", "limits")}
    return flatten(msgspec.to_builtins(values))


def with_value(file: ConfigFile, key: str, value: Any) -> ConfigFile:
    """The file with one key set, keeping its comments. Nothing is written."""
    from ruamel.yaml import YAML

    known = every_key(Config())
    if key not in known and key.split(".")[0] not in Config.__struct_fields__:
        raise unknown_name("configuration key", key, known)
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    loaded = yaml.load(file.content or b"")
    document = section = {} if loaded is None else loaded
    *sections, last = key.split(".")
    for name in sections:
        if section.get(name) is None:
            section[name] = {}
        if not isinstance(section := section[name], dict):
            raise unknown_name("configuration key", key, known)
    section[last] = value
    text = io.BytesIO()
    yaml.dump(document, text)
    # The loader drops the comments of a file that holds nothing else.
    comments = (file.content or b"").rstrip() + b"\n" if loaded is None and file.content else b""
    new = parse_config(file.path, comments + text.getvalue())
    before, after = flatten(file.document), flatten(new.document)
    others = (name for name in after if not f"{name}.".startswith(f"{key}."))
    if shared := [name for name in others if after[name] != before.get(name)]:
        raise UsageError(
            f"Through an anchor, setting {key} would also change {listed(shared)}.",
            hint=f"Edit {file.path} by hand.",
        )
    return new


def typed_value(key: str, words: tuple[str, ...]) -> Any:
    """The value that words on a command line stand for. A list takes one word an item."""
    takes_list = isinstance(every_key(Config()).get(key), list | tuple) or key.endswith(ADDITIVE)
    takes_list &= not (key.endswith(("_network", ".network")) and words in (("true",), ("false",)))
    if not words:
        raise UsageError(f"No value was given for {key}.", hint="An empty list is written '[]'.")
    if takes_list:
        if len(words) == 1 and words[0].startswith("[") and not words[0].startswith("[ "):
            return documents.load(f"value: {words[0]}".encode(), key)["value"]
        return list(words)
    if len(words) != 1:
        raise UsageError(f"{key} takes one value.", hint="Put it in quotes if it has spaces.")
    if key.startswith("limits.") or key.endswith("network"):
        return documents.load(f"value: {words[0]}".encode(), key)["value"]
    return words[0]


def save(file: ConfigFile) -> None:
    """Replace the file whole, so that a full disk leaves the old one."""
    path = file.path.resolve()
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.touch(path.stat().st_mode & 0o777 if path.exists() else 0o666)
        draft.write_bytes(file.content or b"")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
