"""The servers that a person has pointed their agent at, in place of its provider's own."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cleveragents.domain.network import endpoints_of_urls

SERVER_VARIABLE = re.compile(r".*_(BASE_URL|API_BASE|API_URL|ENDPOINT|ENDPOINT_URL\w*)")
SERVER_SETTING = re.compile(
    r"""^[^#\n]*?(?:base_?url|api[-_]base)\\?["']?\s*[=:]\s*\\?["']?(https?://[^\s"'\\]+)""",
    re.IGNORECASE | re.MULTILINE,
)
SETTINGS_FILES = (".json", ".jsonc", ".toml", ".yml", ".yaml")


def configured_endpoints(env: Mapping[str, str], settings: Iterable[Path]) -> list[str]:
    """From its variables, and from the files and folders of settings that it can only read."""
    urls = [value for name, value in env.items() if SERVER_VARIABLE.fullmatch(name)]
    texts = list(env.values())
    for path in settings:
        for file in filter(lambda each: each.suffix in SETTINGS_FILES, (path, *path.glob("*"))):
            with suppress(OSError):
                texts.append(file.read_text(errors="replace"))
    return endpoints_of_urls(
        [*urls, *(url for text in texts for url in SERVER_SETTING.findall(text))]
    )
