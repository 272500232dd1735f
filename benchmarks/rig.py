"""A cluster on one machine: bare remotes, and worker processes that share only a database."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from throwaway_postgres import ThrowawayPostgres

from cleveragents import CleverAgents
from cleveragents.store.plans import Standing


class Rig:
    """`app` is a client, with a home of its own like each worker."""

    def __init__(self, root: Path, server: ThrowawayPostgres) -> None:
        self.root, self.server, self.app = root, server, CleverAgents()
        self.workers: dict[subprocess.Popen, Path] = {}
        self._homes = 0

    def add_remote(self, name: str) -> Path:
        """A bare repository with one commit, as the project `name`."""
        remote, seed = self.root / f"{name}.git", self.root / f"{name}-seed"
        git(self.root, "init", "-q", "-b", "main", seed)
        (seed / "README").write_text(f"{name}\n")
        git(seed, "add", "README")
        git(seed, "commit", "-qm", "Begin")
        git(self.root, "clone", "-q", "--bare", seed, remote)
        self.app.projects.add(name, remote, "main")
        return remote

    def start_worker(self, *options: object) -> subprocess.Popen:
        self._homes += 1
        home = self.root / f"worker{self._homes}"
        home.mkdir()
        with open(home / "log", "wb") as log:
            worker = subprocess.Popen(
                [sys.executable, "-m", "cleveragents", "worker", "--json", *map(str, options)],
                env=os.environ | {"CLEVERAGENTS_HOME": str(home)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.workers[worker] = home
        return worker

    def kill(self, worker: subprocess.Popen) -> None:
        worker.kill()
        worker.wait()
        del self.workers[worker]

    def await_workers(self) -> None:
        listening = "SELECT COUNT(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"
        self.wait(lambda: self.server.execute(listening)[0][0] >= len(self.workers))

    def is_at_rest(self) -> bool:
        sql = "SELECT 1 FROM plans WHERE standing IN (?, ?) LIMIT 1"
        return not self.app.installation.store.database.rows(
            sql, [Standing.RUNNABLE.value, Standing.RUNNING.value]
        )

    def wait(self, condition: Callable[[], object], seconds: float = 900) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            self.require_workers_alive()
            if time.monotonic() > deadline:
                raise SystemExit(f"Gave up after {seconds} seconds.")
            time.sleep(0.1)

    def require_workers_alive(self) -> None:
        for worker, home in self.workers.items():
            if worker.poll() is not None:
                raise SystemExit(f"A worker exited:\n{(home / 'log').read_text()[-4000:]}")


@contextmanager
def rig(**server_settings: object) -> Iterator[Rig]:
    """The server syncs every commit, as a real one does."""
    with (
        tempfile.TemporaryDirectory(prefix="cluster-") as folder,
        ThrowawayPostgres(**server_settings) as server,
    ):
        root = Path(folder)
        (root / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.invalid\n")
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "GIT_CONFIG_NOSYSTEM": "1",
            "CLEVERAGENTS_HOME": str(root / "client"),
            "CLEVERAGENTS_DATABASE_URL": server.url(),
        }
        with mock.patch.dict(os.environ, environment, clear=True):
            cluster = Rig(root, server)
            try:
                yield cluster
            finally:
                for worker in list(cluster.workers):
                    cluster.kill(worker)
                cluster.app.close()


def git(folder: Path, *arguments: object) -> str:
    return subprocess.check_output(["git", "-C", folder, *map(str, arguments)], text=True)


def report(figures: dict[str, object], *, as_json: bool) -> None:
    lines = (f"{name:<32}{value}" for name, value in figures.items())
    print(json.dumps(figures) if as_json else "\n".join(lines))
