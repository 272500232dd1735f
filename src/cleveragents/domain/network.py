"""The hosts and local ports that a `network` list names."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

LOCALHOST = "localhost"
LOOPBACK_NAMES = (LOCALHOST, "127.0.0.1", "::1", "0.0.0.0")
WEB_PORTS = {"http": 80, "https": 443}
LOWEST_LOCAL_PORT = 1024
_HOST = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*|[0-9a-f:]+")


class Endpoint(NamedTuple):
    """A host, which may begin with `*.`. With no port it stands for those of HTTP and HTTPS."""

    host: str
    port: int | None = None

    @classmethod
    def at(cls, host: str, port: int | None) -> "Endpoint":
        """In its one spelling."""
        name = host.lower().removesuffix(".")
        if name in LOOPBACK_NAMES:
            return cls(LOCALHOST, port)
        return cls(name, None if port in WEB_PORTS.values() else port)

    @property
    def is_local(self) -> bool:
        return self.host == LOCALHOST

    def covers(self, other: "Endpoint") -> bool:
        return self.port == other.port and fnmatchcase(other.host, self.host)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def parse_endpoint(text: str) -> Endpoint:
    """Read `host`, `host:port` or a URL. A `ValueError` says what is wrong with it."""
    problem = f"`{text}` is not like example.com, *.example.com or localhost:5432"
    try:
        parts = urlsplit(text.strip() if "://" in text else f"//{text.strip()}")
        endpoint = Endpoint.at(parts.hostname or "", parts.port)
    except ValueError:
        raise ValueError(problem) from None
    if parts.username or parts.password:
        raise ValueError("an entry of `network` has a user or password: give only host and port")
    is_bare_number = endpoint.host.isdigit()
    if is_bare_number or not _HOST.fullmatch(endpoint.host) or (parts.path and not parts.scheme):
        raise ValueError(problem)
    if endpoint.is_local and (endpoint.port or 0) < LOWEST_LOCAL_PORT:
        raise ValueError(f"`{text}` needs a port of {LOWEST_LOCAL_PORT} or more: localhost:5432")
    return endpoint


def endpoints_of_urls(urls: Iterable[str]) -> list[str]:
    """The entries that reach those URLs. Any that no entry can reach is passed over."""
    found = []
    for url in urls:
        with suppress(ValueError):
            found.append(str(parse_endpoint(re.sub(r"//[^/]*@", "//", url))))
    return list(dict.fromkeys(found))
