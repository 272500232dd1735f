"""A PostgreSQL server for one run of the tests or of a benchmark. It listens on a socket only."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path
from urllib.parse import quote

import psycopg

START_SECONDS = 120


def programs() -> Path | None:
    """The folder of the server's programs: on the path, or else Debian's newest."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
    return newest and newest.parent


class ThrowawayPostgres:
    """Started on entry and deleted on exit. `settings` are the server's own."""

    def __init__(self, **settings: object) -> None:
        if not (found := programs()):
            raise SystemExit("This needs PostgreSQL's server. On Debian: apt install postgresql")
        self._programs, self._numbers = found, count()
        self._settings = {"listen_addresses": "", "max_connections": 300} | settings

    def __enter__(self) -> "ThrowawayPostgres":
        # A socket's path is limited to about 100 bytes, which rules out a deep TMPDIR.
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-", dir="/tmp"))
        self._as_owner = {"cwd": self.folder, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, os.getegid())
            self.folder.chmod(0o750)  # Root reaches the socket even without its capabilities.
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        subprocess.run(
            [self._programs / "initdb", *options, "data"],
            check=True,
            stdout=subprocess.DEVNULL,
            **self._as_owner,
        )
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@{quote(str(self.folder), safe='')}/{database}"

    def create_database(self, template: str = "template0") -> str:
        """The name of a new database."""
        name = f"scratch{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def execute(self, sql: str, database: str = "postgres") -> list[tuple]:
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def start(self) -> None:
        settings = self._settings | {"unix_socket_directories": self.folder}
        options = [f"--{name}={value}" for name, value in settings.items()]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *options],
                stdout=log,
                stderr=log,
                **self._as_owner,
            )
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.execute("SELECT 1")
                return
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self.folder / 'log').read_text()}")

    def crash(self) -> None:
        """Stop with no warning to clients and no checkpoint, so that the next start recovers."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
