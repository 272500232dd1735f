"""Confinement by Seatbelt, through the `sandbox-exec` that comes with macOS."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cleveragents.sandbox.backend import Rules
from cleveragents.sandbox.paths import real

PROGRAM = "/usr/bin/sandbox-exec"
BASICS = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
(allow network-bind network-inbound (local ip "localhost:*"))"""
WHOLE_NETWORK = """\
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))"""
KEYCHAIN = '(allow mach-lookup (global-name "com.apple.SecurityServer"))'


@dataclass(frozen=True)
class Seatbelt:
    name = "Seatbelt"
    has_namespaces = has_overlays = False

    def wrap(self, rules: Rules, argv: Sequence[str]) -> list[str]:
        """Paths go in as parameters, so that no name is ever read as part of the profile."""
        lines, parameters = [BASICS], []
        for number, (path, verdict) in enumerate(_verdicts(rules)):
            lines.append(f'({verdict} (subpath (param "PATH{number}")))')
            parameters += ["-D", f"PATH{number}={path}"]
        lines += [f'(allow network-outbound (remote tcp "localhost:{n}"))' for n in rules.ports]
        lines += [WHOLE_NETWORK] if rules.network else []
        lines += [KEYCHAIN] if any(path.name == "Keychains" for path in rules.readable) else []
        return [PROGRAM, *parameters, "-p", "\n".join(lines), *argv]


def _verdicts(rules: Rules) -> Iterator[tuple[Path, str]]:
    """The last rule that matches decides, so each folder comes before what is in it."""
    verdicts = {
        **dict.fromkeys(map(real, rules.readable), "allow file-read*"),
        **dict.fromkeys(rules.masked, "deny file-read-data"),
        **dict.fromkeys(
            map(real, rules.writable), "allow file-read* file-write* network-bind network-outbound"
        ),
    }
    for path in sorted(verdicts, key=lambda path: path.parts):
        yield path, verdicts[path].replace("file-read*", "file-read* file-read-data")
