"""An action: a reusable task template."""

import re
from collections.abc import Mapping

from msgspec import Struct

from cleveragents.domain.errors import UsageError, unknown_name

NAMESPACED = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}/[a-z0-9][a-z0-9._-]{0,63}")
ARGUMENT_NAME = re.compile(r"[a-z][a-z0-9_]*")
PLACEHOLDER = re.compile(rf"\{{({ARGUMENT_NAME.pattern})\}}")


class Argument(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A value that an action asks for. With no default, it is required."""

    description: str = ""
    default: str | None = None


class Action(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A task with arguments, and optionally the agent, checks and profile to run it with."""

    name: str
    task: str
    description: str = ""
    arguments: dict[str, Argument] = {}
    command: str | None = None
    agent: str | None = None
    model: str | None = None
    base_url: str | None = None
    checks: tuple[str, ...] = ()
    automation_profile: str | None = None

    def __post_init__(self) -> None:
        for name in self.arguments:
            if not ARGUMENT_NAME.fullmatch(name):
                raise ValueError(f"The argument name `{name}` must match {ARGUMENT_NAME.pattern}")
        if sum(bool(choice) for choice in (self.command, self.agent, self.model)) > 1:
            raise ValueError("An action takes only one of `command`, `agent` and `model`")

    def bind(self, given: Mapping[str, str]) -> dict[str, str]:
        """A value for every argument, from those given and the defaults."""
        for name in given.keys() - self.arguments.keys():
            raise unknown_name("argument", name, self.arguments)
        values = {}
        for name, argument in self.arguments.items():
            if (value := given.get(name, argument.default)) is None:
                meaning = f" ({argument.description})" if argument.description else ""
                raise UsageError(
                    f"{self.name} needs the argument {name}{meaning}.",
                    hint="Give it a value.",
                    terminal_hint=f"Add `--arg {name}=VALUE`.",
                )
            values[name] = value
        return values

    def task_with(self, values: Mapping[str, str]) -> str:
        """The task with each `{argument}` filled in. Other braces are ordinary text."""
        return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), self.task)


def require_namespaced(kind: str, name: str) -> str:
    if not NAMESPACED.fullmatch(name):
        raise UsageError(
            f"{name!r} is not a valid {kind} name.",
            hint="Use namespace/name, in letters, digits and dashes, such as local/nightly.",
        )
    return name
