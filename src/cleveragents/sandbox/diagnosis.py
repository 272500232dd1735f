"""Whether the sandbox is why a command failed, and the line of config that would mend it.

What the command printed only gives leads. Each is then checked against the machine.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cleveragents.domain.errors import listed
from cleveragents.domain.network import LOCALHOST, Endpoint, endpoints_of_urls, parse_endpoint
from cleveragents.sandbox.tool_settings import holds_credentials

DATABASE_PORTS = {3306, 5432, 5672, 6379, 9200, 11211, 27017}  # For an error that names no port.
MOST_NAMED, MOST_LEADS, MOST_WORDS = 3, 50, 500
NO_FILE = re.compile(
    r"no such file|not found|not exist|cannot (open|find|access)|can't open|unable to (open|read)"
    r"|permission denied|not permitted|\b(ENOENT|EACCES)\b|could not (open|find|read)"
    r"|error when loading",
    re.IGNORECASE,
)
NO_NAME = re.compile(
    r"resolve host|name resolution|name or service not known|\b(EAI_AGAIN|ENOTFOUND)\b|dns error"
    r"|UnknownHost|network is unreachable|ENETUNREACH|failed to resolve '|lookup address",
    re.IGNORECASE,
)
OFFLINE = re.compile(
    r"network (was|connectivity is) disabled|ENOTCACHED|offline mode \(|but --offline was", re.I
)
NO_SERVER = re.compile(r"connection refused|ECONNREFUSED|(couldn't|failed to|cannot) connect", re.I)
NO_TMP = re.compile(r"(?<![\w/])/tmp\b.*(denied|permitted)|(denied|permitted).*[ '\"]/tmp\b")
QUOTES = r"""'"`\u2018\u2019"""
PATH = re.compile(
    rf"(?<![\w.~/{QUOTES}-])(/[^\s{QUOTES}:,;()<>\[\]]+)|[{QUOTES}](/[^{QUOTES}\n]+)[{QUOTES}]"
)
RELATIVE = re.compile(r"(?<![\w./-])[\w.-]+/[\w./-]*\w")
URL = re.compile(r"""https?://[^\s'"`<>()/]+""")
HOST = re.compile(r"""(?:host[=: ]+|EAI_AGAIN |ENOTFOUND |Exception: )['"]?([\w-]+(?:\.[\w-]+)+)""")
# No message of ours suggests showing these.
KEPT_HIDDEN = re.compile(
    r"/\.(ssh|aws|gnupg|kube|docker|netrc|env\b|git-credentials|pypirc|npmrc|config/(gh|gcloud))"
    r"|gradle\.properties|docker\.sock|podman\.sock|credential|secret|token|^/(etc|proc|dev|run/user)/"
)
NO_NETWORK = (
    "It wanted the network, which the sandbox closes. List the hosts under `network` in your "
    "config, as `cleveragents init` does for your registries."
)
HOLDS_A_TOKEN = (
    "It wanted {}, which the sandbox hides because it may hold a credential. Move that out of "
    "the file, or set CLEVERAGENTS_HOME to a folder outside your home."
)
IN_CONFIG = "To allow that, add this to your config and start a new plan:"


def advice(
    output: str,
    *,
    refused: Sequence[Endpoint],
    allowed: Sequence[Endpoint] | None,
    is_hidden: Callable[[Path], bool],
    as_on_host: Callable[[Path], Path],
    left_out: Callable[[list[str]], list[str]],
    has_tmp: bool,
) -> str | None:
    """`allowed` is None if the command had the whole network."""
    said = []
    paths = _hidden_paths(output, is_hidden, as_on_host)
    for path in [each for each in paths if holds_credentials(Path(each).expanduser())]:
        said.append(HOLDS_A_TOKEN.format(path))
        paths.remove(path)
    if paths:
        said.append(f"It wanted {listed(paths)}, which the sandbox hides. {IN_CONFIG}")
        said.append(f"  mounts: {json.dumps(paths, ensure_ascii=False)}")
    words = (w for line in _lines_with(NO_FILE, output) for w in re.findall(r"[\w./-]+", line))
    if ignored := left_out(list(dict.fromkeys(words))[:MOST_WORDS])[:MOST_NAMED]:
        said.append(f"It wanted {listed(ignored)}, which git ignores. List it in .worktreeinclude.")
    if not has_tmp and any(map(NO_TMP.search, _lines_near(NO_FILE, output))):
        said.append("It wanted /tmp, which this sandbox closes. Have it use $TMPDIR.")
    if allowed is not None:
        leads = dict.fromkeys((*refused, *_unresolved_hosts(output), *_local_servers(output)))
        closed = [str(lead) for lead in leads if not any(each.covers(lead) for each in allowed)]
        if wanted := closed[:MOST_NAMED]:
            said.append(f"It wanted {listed(wanted)}, which the sandbox closes. {IN_CONFIG}")
            said.append(f"  network: {json.dumps(wanted)}")
        elif not allowed and (OFFLINE.search(output) or NO_NAME.search(output)):
            said.append(NO_NETWORK)
    return "\n".join(said) or None


def _hidden_paths(
    output: str, is_hidden: Callable[[Path], bool], as_on_host: Callable[[Path], Path]
) -> list[str]:
    lines = _lines_near(NO_FILE, output)
    named = [bare.rstrip(".") or quoted for line in lines for bare, quoted in PATH.findall(line)]
    named += (word for line in _lines_with(NO_FILE, output) for word in RELATIVE.findall(line))
    paths = (as_on_host(Path(name)) for name in list(dict.fromkeys(named))[:MOST_LEADS])
    found = [path for path in paths if not KEPT_HIDDEN.search(str(path)) and _is_readable(path)]
    home = Path.home()
    return [
        f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)
        for path in found
        if path.is_absolute() and not home.is_relative_to(path) and is_hidden(path)
    ][:MOST_NAMED]


def _is_readable(path: Path) -> bool:
    return "\0" not in str(path) and os.access(path, os.R_OK)


def _unresolved_hosts(output: str) -> Iterator[Endpoint]:
    for line in _lines_near(NO_NAME, output):
        for name in endpoints_of_urls((*URL.findall(line), *HOST.findall(line))):
            yield parse_endpoint(name)


def _local_servers(output: str) -> Iterable[Endpoint]:
    """The numbers near a refused connection on which something does listen on this machine."""
    near = " ".join(_lines_near(NO_SERVER, output))
    if not near:
        return ()
    numbers = set(map(int, re.findall(r"(?<![\d.])\d{4,5}\b", near))) or DATABASE_PORTS
    import psutil

    with suppress(psutil.Error):
        sockets = psutil.net_connections("tcp")
        ports = {each.laddr[1] for each in sockets if each.laddr and each.status == "LISTEN"}
        return [Endpoint(LOCALHOST, port) for port in sorted(numbers & ports)]
    return ()


def _lines_with(sign: re.Pattern[str], output: str) -> list[str]:
    return [line[:1000] for line in output.splitlines() if sign.search(line)][:MOST_LEADS]


def _lines_near(sign: re.Pattern[str], output: str) -> Iterator[str]:
    """Tools often name the address a few lines before the reason."""
    lines = [line[:1000] for line in output.splitlines()]
    for number in [n for n, line in enumerate(lines) if sign.search(line)][:MOST_LEADS]:
        yield from lines[max(number - 4, 0) : number + 2]
