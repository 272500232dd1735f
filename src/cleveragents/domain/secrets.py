"""The values that are blanked in all that is stored, shown or sent to a model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from urllib.parse import unquote

from cleveragents.domain.mcp import McpServer

BLANK = "[redacted]"
FEWEST_CHARS = 8
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|DATABASE_URL", re.IGNORECASE)
KEY_IN_URL = re.compile(r"(?<==)[^&]+|(?<=/)[\w-]{20,}")
LOGIN_IN_URL = re.compile(r"(?:^|://)([^\s:/]*:([^\s/]+)@)")


def secrets_in(environment: Mapping[str, str]) -> tuple[str, ...]:
    """The values of variables that are named like credentials, and the password in any URL."""
    found = []
    for name, value in environment.items():
        values = [value] if SECRET_NAME.search(name) else []
        if "HEADERS" in name:
            values += (header.split()[-1] for header in value.splitlines() if header.strip())
        for login, password in LOGIN_IN_URL.findall(value):
            found.append(login)
            values += [password, unquote(password)]
        # Output is blanked line by line, and a key's line ends may be written as `\n`.
        lines = (line.strip() for each in values for line in re.split(r"\n|\\n", each))
        found += [line for line in lines if len(line) >= FEWEST_CHARS]
    return longest_first(found)


def secrets_of(server: McpServer, environment: Mapping[str, str]) -> tuple[str, ...]:
    """What may be a key in an MCP server's settings, and all but a path that a variable gave it."""
    url, words = server.url or "", [part for word in server.args for part in word.split("=", 1)]
    named = {f"KEY {name}": value.rpartition(" ")[2] for name, value in server.headers.items()}
    named |= {f"{name} {n}": value for n, (name, value) in enumerate(pairwise(["", *words]))}
    named |= {f"KEY {value}": value for value in KEY_IN_URL.findall(url)}
    whole = "\0".join((url, *server.args, *server.env.values(), *server.headers.values()))
    filled_in = {name: value for name, value in environment.items() if value in whole}
    named |= {f"KEY ${name}": value for name, value in filled_in.items() if value[:1] != "/"}
    return secrets_in(named | server.env | {"URL": url})


def longest_first(secrets: Iterable[str]) -> tuple[str, ...]:
    """The order for `redact`, in which a secret that holds another is blanked whole."""
    return tuple(sorted(set(secrets), key=len, reverse=True))


def redact(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, BLANK)
    return text
