"""Writing a script for `scripted_agent.py`, and reading what it heard."""

import json
import shlex
import shutil
import sys
from pathlib import Path

from cleveragents.agents.acp.prompts import SAY_SOMETHING

STRATEGY = {"summary": "Renew the note", "steps": ["Write it"], "paths": ["note.txt"], "risks": []}


def say(text):
    return ["say", text]


def run(command):
    return ["tool", {"kind": "execute", "rawInput": {"command": command}}, command]


def edit(path, old, new):
    diff = {"type": "diff", "path": str(path), "oldText": old, "newText": new}
    write = f"printf %s {shlex.quote(new)} > {shlex.quote(str(path))}"
    return ["tool", {"kind": "edit", "content": [diff]}, write]


def end(**result):
    return ["end", {"result": {"stopReason": "end_turn"} | result}]


PROPOSE = [say(f"I looked.\n```json\n{json.dumps(STRATEGY)}\n```")]
RENEW = edit("note.txt", "old\n", "new\n")


class Script:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        program = shutil.copy(Path(__file__).with_name("scripted_agent.py"), folder)
        command = shlex.join([sys.executable, "-IS", str(program), str(folder)])
        self.spec = {"acp": command, "acp_mode": "ask", "mounts": [str(folder)]}

    def write(self, *turns, **settings):
        (self.folder / "script.json").write_text(json.dumps({"turns": turns, **settings}))

    def heard(self, method):
        lines = (self.folder / "heard.jsonl").read_text().splitlines()
        return [sent["params"] for sent in map(json.loads, lines) if sent.get("method") == method]

    @property
    def prompts(self):
        """Less the reminders to report."""
        texts = (params["prompt"][0]["text"] for params in self.heard("session/prompt"))
        return [text for text in texts if text != SAY_SOMETHING]
