"""The person's settings for their package managers, such as a mirror, without the credentials."""

import re
from contextlib import suppress
from pathlib import Path

from cleveragents.sandbox.caches import locate

FILES = (
    *("~/.npmrc", "~/.yarnrc", "~/.yarnrc.yml", "$CONFIG/pnpm/rc", "$CONFIG/pnpm/config.yaml"),
    *("$CONFIG/pip/pip.conf", "~/.pip/pip.conf", "$CONFIG/uv/uv.toml"),
    *("$CONFIG/pypoetry/config.toml", "$CONFIG/mise/config.toml", "$CONFIG/go/env"),
    *("$CARGO_HOME/config.toml ~/.cargo/config.toml", "~/.m2/settings.xml"),
)
SYSTEM_FILES = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/gitconfig")
# A proxy goes too: commands are given the one that they are to use.
PRIVATE_WORD = rb"auth|token|passw|secret|credential|key|user|proxy|header"
PRIVATE_SETTING = re.compile(
    rb"^(?![ \t]*\[)([^=\n]*?(%s)[^=\n]*[=: ].*|[ \t]*[#;].*)\n?" % PRIVATE_WORD,
    re.IGNORECASE | re.MULTILINE,
)
VARIABLES_TABLE = re.compile(rb"^\[env\b.*\n(?:(?!\[).*\n?)*", re.MULTILINE)
PRIVATE_ELEMENT = re.compile(rb"<(servers|proxies|properties)>.*?</\1>|<!--.*?-->", re.DOTALL)
USER_IN_URL = re.compile(rb"(?<=://)[^/\s]*@")
URL_PATH = re.compile(rb"""(://[^/\s]*)([^\s"'<]*)""")
# A part of a path that looks random, or the value of a query.
TOKEN_IN_PATH = re.compile(
    rb"(?<=/)(?=[\w-]*\d)((?=[\w-]*[a-z])(?=[\w-]*[A-Z])[\w-]{12,}|[^\W_]{20,})|(?<==)[^&]+"
)


def settings_files(home: Path) -> dict[Path, bytes]:
    """What commands are to find in each such file that the person has."""
    found = {}
    for path in (locate(places, home) for places in FILES):
        with suppress(OSError):
            found[path] = without_credentials(path.read_bytes())
    return found


def system_files_with_credentials() -> list[Path]:
    found = []
    for path in map(Path, SYSTEM_FILES):
        with suppress(OSError):
            if re.search(rb"(?i)://[^/\s]*@|token|passw|extraheader", path.read_bytes()):
                found.append(path)
    return found


def holds_credentials(path: Path) -> bool:
    """Whether it is one of those files, and commands get it only without something in it."""
    return path in (locate(each, Path.home()) for each in FILES) and may_have_credentials(path)


def may_have_credentials(path: Path) -> bool:
    signs = rb"(?i)%s|\[env|<servers|<properties" % PRIVATE_WORD
    try:
        content = path.read_bytes()
    except OSError:
        return True
    return bool(re.search(signs, content)) or without_logins_in_urls(content) != content


def without_logins_in_urls(text: bytes) -> bytes:
    """The host stays, so that a private package is never looked for in a public registry."""
    return URL_PATH.sub(
        lambda url: url[1] + TOKEN_IN_PATH.sub(b"withheld", url[2]), USER_IN_URL.sub(b"", text)
    )


def without_credentials(content: bytes) -> bytes:
    text = without_logins_in_urls(content)
    if b"<settings" in text:
        return PRIVATE_ELEMENT.sub(b"", text)
    return PRIVATE_SETTING.sub(b"", VARIABLES_TABLE.sub(b"", text))
