"""Where agents and checks run: the workspace, with a clean environment."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from cleveragents.sandbox import bubblewrap, process, unconfined
from cleveragents.sandbox.layout import Access, Layout
from cleveragents.sandbox.process import Launch, Outcome

# Variables that tell tools where they live or how to behave, and hold no secret.
HARMLESS = (
    *("HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "CI", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "VOLTA_HOME", "JAVA_HOME", "GOROOT", "GOPATH"),
    *("RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "CARGO_HOME", "LD_LIBRARY_PATH", "LC_*"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
NO_TERMINAL = {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}
# Bytecode would join the change, and Python trusts it after a same-sized edit in the same second.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
MOST_RESTARTS = 10


def inherited(names: Iterable[str]) -> dict[str, str]:
    """This process's variables with the given names, which may end in `*`."""
    patterns = [name for name in names if "*" in name]
    wanted = set(names)
    return {
        name: os.environ[name]
        for name in os.environ
        if name in wanted or any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def sandbox_problem() -> str | None:
    """Why commands cannot be confined on this machine, or None if they can."""
    return bubblewrap.probe(os.environ.get("PATH", os.defpath)).problem


class Sandbox:
    """Runs commands in one workspace. With `confined` false, only the environment is cleaned.

    Every command gets the variables in `env`, beside the harmless ones of this process.
    """

    def __init__(
        self,
        layout: Layout,
        *,
        confined: bool,
        writable: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.layout, self.confined, self.writable = layout, confined, writable
        self._env = dict(env or {})

    @property
    def root(self) -> Path:
        """The workspace's path as commands see it."""
        return self.layout.checkout if self.confined else self.layout.tree

    @property
    def keeps_layers(self) -> bool:
        """Whether a folder can be mounted under an overlay whose writes outlast the command."""
        support = bubblewrap.probe(os.environ.get("PATH", os.defpath)) if self.confined else None
        return bool(support and bubblewrap.keeps_layers(support, self.layout.tree.parent))

    def starting_in(self, folder: str) -> "Sandbox":
        """This sandbox, with commands starting in another folder of the workspace."""
        layout = replace(self.layout, folder=folder)
        return Sandbox(layout, confined=self.confined, writable=self.writable, env=self._env)

    def run(
        self,
        command: str,
        *,
        timeout_seconds: float,
        access: Access | None = None,
        shell: Sequence[str] = process.BASH,
        on_output: Callable[[str], None] = lambda text: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Run a shell command to its end."""

        def attempt(tries_left: int) -> Outcome:
            launch = self.launch(command, access or Access(), shell)

            def never_started(output: str) -> bool:
                return tries_left > 0 and bubblewrap.lost_a_socket(launch.argv, output)

            outcome = process.run(
                launch,
                timeout_seconds=timeout_seconds,
                on_output=lambda text: None if never_started(text) else on_output(text),
                should_stop=should_stop,
            )
            return attempt(tries_left - 1) if never_started(outcome.output) else outcome

        return attempt(MOST_RESTARTS)

    def launch(self, command: str, access: Access, shell: Sequence[str] = process.BASH) -> Launch:
        """How to start a shell command, for a caller that talks to it through `process.started`."""
        env = self._environment | inherited(PROXIES if access.network else ()) | access.env
        argv, cwd = [*shell, command], self.layout.tree / self.layout.folder
        cwd.mkdir(parents=True, exist_ok=True)
        if self.confined:
            support = bubblewrap.probe(os.environ.get("PATH", os.defpath))
            argv[:0] = bubblewrap.wrap(
                support, self.layout, access, search_path=env["PATH"], writable=self.writable
            )
        else:
            unconfined.link_dependencies(self.layout)
        env["PWD"] = str(self.root / self.layout.folder)
        return Launch(argv, cwd, env, process.secrets_in(os.environ), hunt_strays=not self.confined)

    @cached_property
    def _environment(self) -> dict[str, str]:
        env = inherited(HARMLESS) | self._env | NO_TERMINAL | NO_BYTECODE
        programs = [*self._project_programs(), os.environ.get("PATH", os.defpath)]
        env["PATH"] = os.pathsep.join(programs)
        if any(name.endswith(".venv") for name in self.layout.dependencies):
            env["UV_NO_SYNC"] = "1"  # Or `uv run` would install the project again, or fail to.
        if not self.confined:
            env["TMPDIR"] = str(self.layout.scratch)
            env["GIT_CEILING_DIRECTORIES"] = str(self.layout.tree.parent)
            env |= unconfined.redirect_imports(self.layout, env.get("PYTHONPATH"))
            for name in self.layout.dependencies:
                if env.get("VIRTUAL_ENV") == str(self.layout.checkout / name):
                    env["VIRTUAL_ENV"] = str(self.layout.tree / name)
        return env

    def _project_programs(self) -> list[str]:
        """The project's own tools, nearest first, so that `pytest` works with nothing activated."""
        here = Path(self.layout.folder)
        nearby = [
            name for name in self.layout.dependencies if here.is_relative_to(Path(name).parent)
        ]
        return [
            str(self.root / name / programs)
            for name in sorted(nearby, key=lambda name: -name.count("/"))
            for programs in ("bin", ".bin")
            if any(
                (source / programs).is_dir()
                for source in self.layout.sources.get(name, [self.layout.tree / name])
            )
        ]
