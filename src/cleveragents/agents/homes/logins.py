"""Keeping a person's login file and an agent's copy of it in step.

A refresh token works once, so whoever renews a login must pass the new one to all who hold it.
Beside each copy is a record, out of the agent's reach, of what both files held when they last
agreed. That shows which side has renewed, even to another process after this one was killed.
Every plan syncs with the person's file under one lock, and so with every other plan.

Only new tokens come back from an agent, and only into an entry that the person's file has already.
So it cannot add a provider, a server or a setting, and it cannot log the person out.
"""

import errno
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from cleveragents.agents.homes import private_files
from cleveragents.domain.secrets import FEWEST_CHARS
from cleveragents.workspace import files

RENEWED_FIELD = re.compile(
    r"(access|refresh|id)(_?token)?|last_refresh|expiry_date|(refresh_?token_?)?expires(_?at)?",
    re.IGNORECASE,
)
SECRET_FIELD = re.compile(r"access|refresh|.*(token|key|secret)", re.IGNORECASE)
TOKEN = re.compile(r"[!-~]{1,32768}")

Entry = dict[str, Any]


class Login(msgspec.Struct, frozen=True):
    """The person's file at `source`, its copy at `name` in the home, and what they `agreed` on."""

    source: str
    name: str
    agreed: Entry


def share(source: Path, home: Path, name: str, record: Path) -> None:
    """Copy a login into a home, if the person has it. `sync` then takes the record."""
    if not record.exists() and (login := _entry(private_files.read(*_place(source)))):
        private_files.write(home, name, _encoded(login))
        _save(record, Login(str(source), name, login))


def sync(record: Path, home: Path) -> list[str]:
    """Pass a renewal on, either way. Return the values to blank in the agent's output."""
    with ExitStack() as locks:
        with suppress(FileNotFoundError):  # Its plan has ended.
            locks.enter_context(files.locked(record.parent))
        if not (login := _load(record)):
            return []
        with suppress(FileNotFoundError):
            locks.enter_context(files.locked(Path(login.source).resolve().parent))
        persons = _entry(private_files.read(*_place(Path(login.source))))
        agents = _entry(private_files.read(home, login.name))
        merged = with_renewals(persons, login.agreed, agents)
        if merged != persons:
            _write_back(Path(login.source), _encoded(merged))
        if persons and persons != login.agreed:
            with suppress(OSError):  # The agent has put something else in its place.
                private_files.write(home, login.name, _encoded(merged))
        if persons and merged != login.agreed:
            _save(record, Login(login.source, login.name, merged))
    return [*secrets_of(merged), *secrets_of(agents)]


def end(record: Path, home: Path) -> None:
    """Sync for the last time. After an `OSError` the record stays, and so must the copy."""
    sync(record, home)
    with files.locked(record.parent):
        record.unlink(missing_ok=True)


def copy_name(record: Path) -> str | None:
    login = _load(record)
    return login.name if login else None


def with_renewals(persons: Entry, agreed: Entry, agents: Entry) -> Entry:
    """The person's login with the agent's new tokens, in each entry that only the agent renewed."""
    merged = dict(persons)
    if not _renewals(persons, agreed):
        merged |= _renewals(agents, agreed)
    for key, entry in persons.items():
        if all(isinstance(each.get(key), dict) for each in (persons, agreed, agents)):
            merged[key] = with_renewals(entry, agreed[key], agents[key])
    return merged


def secrets_of(settings: Entry) -> Iterator[str]:
    """The tokens and keys in a login or in settings, at any depth."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from secrets_of(value)
        elif isinstance(value, str) and len(value) >= FEWEST_CHARS and SECRET_FIELD.fullmatch(key):
            yield value


def _renewals(entry: Entry, agreed: Entry) -> Entry:
    """A blanked token is no renewal: an agent blanks one that another has just used up."""
    return {
        key: value
        for key, value in entry.items()
        if key in agreed and value != agreed[key] and RENEWED_FIELD.fullmatch(key)
        if (type(value) in (int, float) and 0 < value < 2**63)
        or (isinstance(value, str) and TOKEN.fullmatch(value))
    }


def _write_back(source: Path, content: bytes) -> None:
    try:
        private_files.write(*_place(source), content)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EACCES, errno.EROFS):
            raise
        source.write_bytes(content)  # A container may be given the file without its folder.
    files.sync(bytes(source))


def _place(source: Path) -> tuple[Path, str]:
    """The person's own links are followed, so that a rename does not replace one."""
    real = source.resolve()
    return real.parent, real.name


def _entry(content: bytes | None) -> Entry:
    """A file that is missing or half written holds nothing."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(content or b"", type=Entry)
    return {}


def _encoded(login: Entry) -> bytes:
    return json.dumps(login, indent=2).encode()


def _load(record: Path) -> Login | None:
    with suppress(FileNotFoundError, ValueError):
        return msgspec.json.decode(record.read_bytes(), type=Login)
    return None


def _save(record: Path, login: Login) -> None:
    private_files.write(record.parent, record.name, msgspec.json.encode(login))
