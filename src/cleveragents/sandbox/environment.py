"""The variables that a command gets."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from cleveragents.sandbox import caches, toolchains
from cleveragents.sandbox.layout import Layout
from cleveragents.sandbox.tool_settings import without_logins_in_urls

# Variables that tell tools where they live or how to behave, and hold no secret.
HARMLESS = (
    *(
        "HOME",
        "USER",
        "LOGNAME",
        "LANG",
        "LANGUAGE",
        "LC_*",
        "TZ",
        "CI",
        "VIRTUAL_ENV",
        "CC",
        "CXX",
    ),
    *("PYENV_VERSION", "NVM_DIR", "RUSTUP_TOOLCHAIN", "CONDA_DEFAULT_ENV", "UV_NATIVE_TLS"),
    *(*toolchains.MOVED_BY, *toolchains.INSTALLATIONS, *toolchains.LOADED, *caches.VARIABLES),
)
REGISTRIES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    *("npm_config_registry", "NPM_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY", "GOPROXY"),
)
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
PERSONS_PROXY = (*PROXIES, "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy")
NO_TERMINAL = {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}
# Bytecode would join the change, and Python trusts it after a same-sized edit in the same second.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
# These then use their caches at once, where they would retry for a minute and fail.
OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "npm_config_offline": "true"}
REDIRECT, SHIMS = Path(__file__).with_name("redirect"), Path(__file__).with_name("shims")


def inherited(names: Iterable[str]) -> dict[str, str]:
    """This process's variables with the given names, which may end in `*`."""
    wanted = set(names)
    patterns = [name for name in wanted if "*" in name]
    return {
        name: os.environ[name]
        for name in os.environ
        if name in wanted or any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def usual_variables(layout: Layout, root: Path) -> dict[str, str]:
    """For a workspace that commands see at `root`."""
    env = inherited(HARMLESS) | NO_TERMINAL | NO_BYTECODE
    for name, url in inherited(REGISTRIES).items():
        env[name] = os.fsdecode(without_logins_in_urls(os.fsencode(url)))

    def in_workspace(path: str) -> str:
        is_inside = f"{path}/".startswith(f"{layout.checkout}/")
        return str(root) + path.removeprefix(str(layout.checkout)) if is_inside else path

    has_venv = any(name.endswith(".venv") for name in layout.dependencies)
    persons = map(in_workspace, os.environ.get("PATH", os.defpath).split(os.pathsep))
    shims = [str(SHIMS)] if has_venv and (layout.checkout / "pyproject.toml").exists() else []
    env["PATH"] = os.pathsep.join([*shims, *_project_programs(layout, root), *persons])
    if "LD_LIBRARY_PATH" in env:  # Or the programs that confine a command would load the agent's.
        folders = filter(os.path.isabs, env["LD_LIBRARY_PATH"].split(os.pathsep))
        env["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    env["PWD"] = str(root / layout.folder)
    if "VIRTUAL_ENV" in env:
        is_copied = ".venv" in layout.dependencies and not (layout.checkout / ".venv").exists()
        env["VIRTUAL_ENV"] = str(root / ".venv") if is_copied else in_workspace(env["VIRTUAL_ENV"])
    return env


def away_from_the_checkout(layout: Layout, python_path: str | None) -> dict[str, str]:
    """For a workspace at its own path. This sets `redirect/sitecustomize.py` to work."""
    dependencies = (layout.checkout / name for name in layout.dependencies)
    return {
        "TMPDIR": str(layout.scratch),
        "GIT_CEILING_DIRECTORIES": str(layout.tree.parent),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(REDIRECT), python_path))),
        "CLEVERAGENTS_REDIRECT": "\n".join(map(str, (layout.checkout, layout.tree, *dependencies))),
    }


def through_proxy(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    return {
        **dict.fromkeys((*PROXIES, "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1"),
        "NODE_USE_ENV_PROXY": "1",
    }


def for_java_builds(env: dict[str, str], proxy_port: int | None) -> dict[str, str]:
    """Java takes its home, its scratch folder and its proxy from none of the usual variables."""
    options = {"user.home": env.get("HOME"), "java.io.tmpdir": env.get("TMPDIR")}
    for scheme in ("http", "https") if proxy_port else ():
        options |= {f"{scheme}.proxyHost": "127.0.0.1", f"{scheme}.proxyPort": str(proxy_port)}
        options["aether.connector.http.useSystemProperties"] = "true"
    # Maven splits its options at spaces, whatever the quotes.
    words = [f"-D{name}={value}" for name, value in options.items() if value and " " not in value]
    return {name: " ".join([*words, env.get(name, "")]) for name in ("MAVEN_OPTS", "GRADLE_OPTS")}


def _project_programs(layout: Layout, root: Path) -> list[str]:
    """The project's own tools, nearest first, so that `pytest` works with nothing activated."""
    here = Path(layout.folder)
    nearby = [name for name in layout.dependencies if here.is_relative_to(Path(name).parent)]
    return [
        str(root / name / programs)
        for name in sorted(nearby, key=lambda name: -name.count("/"))
        for programs in ("bin", ".bin")
        if any(
            (each / programs).is_dir() for each in layout.sources.get(name, [layout.tree / name])
        )
    ]
