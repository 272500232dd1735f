import json
import subprocess

import pytest

from tests.support import eventually


class Remote:
    """A bare repository, named `api`, and a colleague's checkout that pushes to it."""

    def __init__(self, repo, path):
        self.repo, self.path = repo, path
        repo.sh(f"git clone -q --bare --template= . {path} && git remote add origin {path}")

    def git(self, command):
        return self.repo.sh(f"git -C {self.path} {command}")

    def read(self, name, branch="main"):
        return self.git(f"show {branch}:{name}")

    def subjects(self, branch="main"):
        return self.git(f"log --format=%s {branch}").splitlines()

    def push(self, name, content):
        self.repo.sh("git pull -q --ff-only origin main")
        self.repo.write(name, content)
        self.repo.commit()
        self.repo.sh("git push -q origin main")

    def hook(self, script):
        """Run a script before each push is accepted."""
        hook = self.path / "hooks/pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\n{script}\n")
        hook.chmod(0o755)

    def hold_first_push(self):
        """The first push makes the file `held`, waits for `go`, and leaves `hook-ended`."""
        self.hook(
            "mkdir held 2>/dev/null || exit 0\n"
            "for i in $(seq 1200); do test -e go && break; sleep 0.05; done; touch hook-ended"
        )


@pytest.fixture
def remote(repo, app, tmp_path):
    remote = Remote(repo, tmp_path / "api.git")
    app.projects.add("api", remote.path, "main")
    yield remote
    (remote.path / "go").touch()


class Workers:
    """Worker processes, each on a machine of its own as far as it can tell."""

    def __init__(self, folder, env):
        self._folder, self._env, self.homes = folder, env, {}

    def start(self, *options, home=None):
        log = self._folder / f"worker{len(self.homes)}.log"
        with open(log, "wb") as output:
            process = subprocess.Popen(
                ["cleveragents", "worker", "--json", "--dead-after", "2", *map(str, options)],
                env=self._env | {"CLEVERAGENTS_HOME": str(home or log.with_suffix(""))},
                stdin=subprocess.DEVNULL,
                stderr=output,
            )
        self.homes[process] = log.with_suffix("")
        return process

    def log(self, process):
        text = self.homes[process].with_suffix(".log").read_text()
        return [json.loads(line) for line in text[: text.rfind("\n") + 1].splitlines()]

    def await_message(self, process, start):
        eventually(lambda: any(line["message"].startswith(start) for line in self.log(process)))


@pytest.fixture
def workers(tmp_path, env):
    workers = Workers(tmp_path, env)
    yield workers
    for process in workers.homes:
        process.kill()
        process.wait()
