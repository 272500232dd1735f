"""The values that are blanked in all that is stored, shown or sent to a model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import unquote

BLANK = "[redacted]"
FEWEST_CHARS = 8
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|DATABASE_URL", re.IGNORECASE)
LOGIN_IN_URL = re.compile(r"(?:^|://)([^\s:/]*:([^\s/]+)@)")


def secrets_in(environment: Mapping[str, str]) -> tuple[str, ...]:
    """The values of variables that are named like credentials, and the password in any URL."""
    found = []
    for name, value in environment.items():
        values = [value] if SECRET_NAME.search(name) else []
        for login, password in LOGIN_IN_URL.findall(value):
            found.append(login)
            values += [password, unquote(password)]
        # Output is blanked line by line, and a key's line ends may be written as `\n`.
        lines = (line.strip() for each in values for line in re.split(r"\n|\\n", each))
        found += [line for line in lines if len(line) >= FEWEST_CHARS]
    return longest_first(found)


def longest_first(secrets: Iterable[str]) -> tuple[str, ...]:
    """The order for `redact`, in which a secret that holds another is blanked whole."""
    return tuple(sorted(set(secrets), key=len, reverse=True))


def redact(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, BLANK)
    return text
