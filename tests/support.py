"""A scratch home and git repository, and the installed command to drive them with."""

import glob
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

DONE, FAILED, USAGE, WAITING = 0, 1, 2, 3
POEM = "".join(f"verse {number}\n" for number in range(1, 41))


def lacking(what):
    """Skip for want of something on a user's machine; in CI, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    return shutil.which(program) or lacking(program)


def need_sandbox():
    """The back end that can do everything."""
    from cleveragents.sandbox.probe import choose_backend

    backend = choose_backend(Path(tempfile.gettempdir())).backend
    return backend if backend and backend.has_overlays else lacking("bubblewrap, with overlays")


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def workspaces_holding(home, name):
    """The tree of each workspace in that home in which a command has made `name`."""
    # Unlike `Path.glob`, this passes over a folder that goes away while it is being read.
    found = glob.glob(f"workspaces/*/*/tree/{name}", root_dir=home)
    return [Path(home, path).parent for path in found]


def clean_environment(root):
    """No settings or credentials of the machine: only programs, and a home under `root`."""
    home = root / "home"
    home.mkdir(exist_ok=True)
    (home / ".gitconfig").write_text(
        "[user]\nname = Tester\nemail = tester@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    coverage = {name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")}
    return coverage | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "HOME": str(home),
        "USER": "tester",
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "CLEVERAGENTS_HOME": str(root / "state"),
    }


class Repo:
    """A real git repository."""

    def __init__(self, path, env):
        self.path, self.env = path, env
        path.mkdir(parents=True)
        self.sh("git init -q --template=")

    def sh(self, script):
        done = subprocess.run(
            ["sh", "-ec", script], cwd=self.path, env=self.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout)

    def write(self, name, content, mode=None):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        if mode:
            file.chmod(mode)

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def commit(self):
        self.sh("git add -A && git commit -qm work")

    def files(self):
        return files_in(self.path)

    def git_state(self):
        return self.sh("git show-ref --head || true; git ls-files -s; cat .git/HEAD .git/config")


def files_in(root):
    """Each file's mode and bytes, and each link's target."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*names, *folders)):
            if path.is_symlink():
                found[str(path.relative_to(root))] = os.readlink(path)
            elif path.is_file() and path.name != ".git":
                mode = stat.S_IMODE(path.stat().st_mode)
                found[str(path.relative_to(root))] = (mode, path.read_bytes())
    return found


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    """The installed `cleveragents`, with no terminal."""

    def __init__(self, cwd, env, seconds=90):
        self.cwd, self.env, self._seconds = cwd, env, seconds

    def start(self, *args, cwd=None, env=None, **options):
        return subprocess.Popen(
            ["cleveragents", *map(str, args)],
            cwd=cwd or self.cwd,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
            start_new_session=True,
            **options,
        )

    def finish(self, process, code=None):
        try:
            out, err = process.communicate(timeout=self._seconds)
        finally:
            process.kill()
        assert "Traceback (most recent call last)" not in err, err
        assert code in (None, process.returncode), (process.returncode, out, err)
        return Ran(process.returncode, out, err)

    def __call__(self, *args, code=DONE, **options):
        return self.finish(self.start(*args, **options), code)
