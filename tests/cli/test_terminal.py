"""Questions asked in place, on a real pseudo-terminal."""

import os
import pty
import select
import subprocess
from contextlib import suppress

import pytest

from tests.support import DONE, FAILED, POEM, USAGE, WAITING, eventually

EDIT = ("--command", "echo new > note.txt")


class Terminal:
    def __init__(self, words, env):
        self.screen, self._read_to = "", 0
        self._ours, theirs = pty.openpty()
        self.process = subprocess.Popen(
            ["cleveragents", *words], stdin=theirs, stdout=theirs, stderr=theirs, env=env
        )
        os.close(theirs)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def answer(self, question, keys):
        eventually(lambda: question in self._drain()[self._read_to :])
        self._read_to = len(self.screen)
        self.type(keys)

    def exit_code(self):
        eventually(lambda: self._drain() and self.process.poll() is not None)
        self._drain()
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def _drain(self):
        with suppress(OSError):
            while select.select([self._ours], [], [], 0)[0] and (data := os.read(self._ours, 4096)):
                self.screen += data.decode(errors="replace")
        return self.screen


@pytest.fixture
def terminal(repo, env):
    opened = []

    def start(*words, **more):
        opened.append(Terminal(words, env | {"TERM": "xterm", "PAGER": "cat"} | more))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


def test_both_gates_show_their_subject_and_ask(terminal, repo):
    screen = terminal("run", "Edit", *EDIT)
    screen.answer("Execute this strategy?", "y\n")
    screen.answer("Apply this change?", "yes\n")
    assert (screen.exit_code(), repo.read("note.txt")) == (DONE, "new\n")
    assert "\x1b[32m+new" in screen.screen


def test_typing_ahead_an_empty_line_and_end_of_input_approve_nothing(terminal, cli):
    screen = terminal("run", "Edit", *EDIT, NO_COLOR="1")
    screen.type("y\ny\n")
    screen.answer("Execute this strategy?", "\n")
    screen.answer("Execute this strategy?", "\x04")
    assert (screen.exit_code(), cli("show", "--json").json["waiting_on"]) == (
        WAITING,
        "create_tool",
    )
    assert "\x1b" not in screen.screen


@pytest.mark.parametrize(("keys", "taken"), [("nyn", [15]), ("na", [15, 30]), ("yd", [3])])
def test_hunks_can_be_picked_at_the_gate(terminal, repo, keys, taken):
    command = "sed -i.old -E 's/^verse (3|15|30)$/new/' poem.txt; rm poem.txt.old"
    screen = terminal("run", "Edit", "--command", command, "-p", "review")
    screen.answer("Apply this change?", "p\n")
    for key in keys:
        screen.answer("Take this?", f"{key}\n")
    assert screen.exit_code() == DONE
    verses = ["new" if number in taken else f"verse {number}" for number in range(1, 41)]
    assert repo.read("poem.txt").splitlines() == verses


def test_the_strategy_can_be_edited_and_is_then_shown_again(terminal, cli):
    screen = terminal("run", "Edit", *EDIT, EDITOR="""sh -c 'echo "touch mine" > "$0"'""")
    screen.answer("Execute this strategy?", "e\n")
    screen.answer("Execute this strategy?", "y\n")
    screen.answer("Apply this change?", "n\n")
    assert (screen.exit_code(), cli("show", "--json").json["files"]) == (DONE, ["mine"])
    assert "$ touch mine" in screen.screen


def test_an_answer_from_elsewhere_ends_the_question(terminal, cli):
    screen = terminal("run", "Edit", *EDIT, "-p", "review")
    screen.answer("Apply this change?", "")
    cli("apply")
    assert screen.exit_code() == DONE


def test_prose_breaks_between_words_and_commands_stay_whole(terminal):
    task = "Edit\n\n" + "carefully " * 12 + "with `make all the things` please"
    terminal("run", task, *EDIT, "--json").exit_code()
    screen = terminal("show", COLUMNS="40", NO_COLOR="1")
    assert screen.exit_code() == DONE
    assert screen.screen.count("  carefully carefully carefully\r\n") == 3
    assert "`make all the things`" in screen.screen


def test_a_command_to_approve_is_never_wrapped(terminal):
    command = "echo " + "word " * 20 + "> note.txt"
    screen = terminal("run", "Edit", "--command", command, COLUMNS="40", NO_COLOR="1")
    screen.answer("Execute this strategy?", "l\n")
    assert f"$ {command}\r\n" in screen.screen


def test_apply_interactive_takes_the_chosen_hunks_within_the_chosen_paths(terminal, cli, repo):
    command = "sed -i -E 's/^verse (3|30)$/new/' poem.txt; echo new > note.txt"
    cli("run", "Edit", "--command", command, "-p", "review", code=WAITING)
    assert "needs a terminal" in cli("apply", "--interactive", code=USAGE).err
    quitting = terminal("apply", "--interactive")
    quitting.answer("Take this?", "q\n")
    assert (quitting.exit_code(), repo.read("poem.txt")) == (FAILED, POEM)

    screen = terminal("apply", "--interactive", "--only", "poem.txt")
    for key in "ny":
        screen.answer("Take this?", f"{key}\n")
    assert screen.exit_code() == DONE
    assert (repo.read("poem.txt"), repo.read("note.txt")) == (
        POEM.replace("verse 30", "new"),
        "old\n",
    )
