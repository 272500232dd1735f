"""Checks an installation made from the wheel: `python -m tests.installed FOLDER/bin`."""

import json
import os
import sys
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support import Cli, clean_environment, eventually


def fetched(url):
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply,
    ):
        return reply.read()
    return None


def check(programs, scratch):
    path = os.pathsep.join([programs, os.defpath])
    cli = Cli(scratch, clean_environment(scratch) | {"PATH": path, "TMPDIR": str(scratch)})
    plan = cli("demo", "--json").json
    assert plan["processing_state"] == "applied"
    assert cli("revert", plan["id"], "--json").json["processing_state"] == "reverted"

    server = cli.start("serve", "--port", 0, "--json")
    try:
        port = json.loads(server.stdout.readline())["port"]
        eventually(lambda: fetched(f"http://127.0.0.1:{port}/healthz"))
    finally:
        server.terminate()
        cli.finish(server)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check(sys.argv[1], Path(folder))
    print("The installed wheel ran the demo and the server.")
