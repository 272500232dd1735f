import base64
import os

import pytest

from cleveragents.domain.gate import Step
from cleveragents.domain.profile import Gate
from tests.model_server import WIRES, Answer, Fault, call, propose, say
from tests.support import POEM, eventually


def test_read_gives_a_numbered_range_and_the_files_length(bench):
    bench.tree.write("poem.txt", POEM)
    middle, end, past = bench.results(
        call("read", path="poem.txt", start=2, lines=2),
        call("read", path=f"{bench.checkout.path}/poem.txt", start="40", lines=None),
        call("read", path="poem.txt", start=99),
    )
    assert middle == "2\tverse 2\n3\tverse 3\n[The file has 40 lines.]"
    assert end == "40\tverse 40\n"
    assert past == "[The file has 40 lines.]"


def test_search_finds_lines_and_lists_files_but_not_ignored_ones(bench):
    for name in ("a.py", "src [1]/naïve.py", "src [1]/b.txt", "build/c.py"):
        bench.tree.write(name, "one\r\ntwo words\r\n")
    bench.tree.write(".gitignore", "build/\n")
    bench.tree.write("empty.py", "")
    assert bench.results(
        call("search", pattern=r"tw[aeiou]\s", glob="*.py"),
        call("search", pattern="one", path="src [1]/b.txt"),
        call("search", path="src [1]", glob="*.txt"),
        call("search"),
        call("search", pattern="--version"),
    ) == [
        "a.py:2:two words\nsrc [1]/naïve.py:2:two words",
        "src [1]/b.txt:1:one",
        "src [1]/b.txt",
        ".gitignore\na.py\nempty.py\nsrc [1]/b.txt\nsrc [1]/naïve.py",
        "Nothing found.",
    ]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"pattern": r"(?i)RETRIES = \d+", "glob": "*.{ts,tsx}"}, "src/net/a.ts:2:retries = 3"),
        ({"pattern": "tries", "path": "src", "glob": "src/**/*.ts"}, "src/net/a.ts:2:retries = 3"),
        ({"pattern": "tries", "glob": "!net"}, "b.py:1:tries"),
        ({"pattern": "3", "context": 1}, "src/net/a.ts\n1-first\n2:retries = 3"),
        ({"pattern": r"^\<first\>$", "after": 1}, "src/net/a.ts\n1:first\n2-retries = 3"),
        ({"pattern": "caf.*end"}, "[id]/old:1:caf\ufffd end"),
        ({"glob": "[id]/*,src"}, "[id]/old\nsrc/net/a.ts"),
        ({"pattern": "forced"}, "dist/kept:1:forced"),
        ({"pattern": "needle"}, f"long:1:…{'é' * 234}needle"),
        ({"pattern": r"\A\b{start}tries", "glob": "**.py,*.ts,!src"}, "b.py:1:tries"),
        ({"pattern": r"(?<=^t)ri[^\>][[:^space:]]$|\Q^$\E"}, "b.py:1:tries"),
        ({"pattern": "^tries"}, "b.py:1:tries"),
        ({"pattern": "made", "path": "dist"}, "dist/c.js:1:made"),
        ({"pattern": "made"}, "Nothing found."),
        ({"pattern": "tries", "glob": "*.go"}, "No file there matches `glob`."),
    ],
)
def test_search_takes_what_a_model_would_give_ripgrep(bench, query, found):
    files = {
        "src/net/a.ts": "first\r\nretries = 3\n",
        "b.py": "\ufefftries\n",
        "dist/c.js": "made\n",
    }
    for name, text in (files | {"long": "é" * 900 + "needle", ".gitignore": "dist\n"}).items():
        bench.tree.write(name, text)
    bench.tree.write("[id]/old", b"caf\xe9 end\n")
    bench.tree.sh("echo forced > dist/kept; git add -f dist/kept")
    assert bench.results(call("search", **query)) == [found]


def test_an_edit_says_where_it_landed_or_why_it_missed(bench):
    bench.tree.write("m.go", "func f() {\n\tif ok {\n\t\treturn 1\n\t}\n\treturn 1\n}\n")
    assert bench.results(
        call("edit", path="m.go", old="  if ok {\n    return 1", new="x"),
        call("edit", path="m.go", old="func g() {", new="x"),
        call("edit", path="m.go", old="return 1", new="return 2"),
        call("edit", path="m.go", old="return 1", new="return 2", all=True),
        call("edit", path="m.go", old="f()", new="g()"),
    ) == [
        "Error: `old` is not in the file. These lines differ only in whitespace, such as tabs:\n"
        "2\t\tif ok {\n3\t\t\treturn 1\n",
        "Error: `old` is not in the file. The closest is:\n1\tfunc f() {\n",
        "Error: `old` is in the file 2 times, at lines 3, 5. "
        "Include more lines around it, or set `all`.",
        "Replaced 2 times, at lines 3, 5.",
        "Done.\n1\tfunc g() {\n2\t\tif ok {\n3\t\t\treturn 2\n",
    ]


def test_a_background_process_lives_between_commands_and_ends_with_the_phase(bench):
    sleeper = f"sleep 300.{os.getpid()}"
    is_alive = call("run", command="kill -0 $(cat /tmp/pid)")
    _, alive, _, ended = bench.results(
        call("run", command=f"{sleeper} & echo $! > /tmp/pid"),
        is_alive,
        call("run", command=f"{sleeper} &", network=True),
        call("run", command="pgrep sleep"),
    )
    assert (alive, ended) == ("[The command exited with 0.]", "[The command exited with 1.]")
    assert eventually(lambda: sleeper not in bench.tree.sh("ps -eo args"))


def test_commands_go_on_after_one_ends_them_all(bench):
    killed, after = bench.results(
        call("run", command="kill -9 $PPID"), call("run", command="echo a")
    )
    assert ("with 0" in killed, after) == (False, "a\n[The command exited with 0.]")


@pytest.mark.parametrize("wire", WIRES)
def test_an_image_reaches_the_model_also_from_its_memory(bench, wire):
    bench.agent = bench.server.agent(wire)
    bench.tree.write("shot.png", picture := b"\x89PNG\r\n\x1a\n\0\xff")
    bench.strategize(call("read", path="shot.png"), propose())
    bench.execute(say("Done"))
    assert base64.b64encode(picture) in bench.server.requests[-1].raw


def test_a_model_that_takes_no_image_goes_on_without_it(bench):
    bench.tree.write("shot.png", b"\x89PNG")
    bench.execute(call("read", path="shot.png"), Fault(400, "no image input"), say("Done"))
    assert bench.server.requests[-1].results == ["[The model cannot be shown this image.]"]


def test_search_does_not_read_the_workspaces_git_config(bench):
    bench.tree.write("a.txt", "needle\n")
    bench.tree.write(".git/config", "[not valid")
    assert bench.results(call("search", pattern="needle")) == ["a.txt:1:needle"]


def test_an_edit_is_shown_as_a_diff_and_keeps_the_mode(bench):
    bench.tree.write("go.sh", b"echo a\r\n", mode=0o755)
    bench.results(
        call("edit", path="./go.sh", old="a", new="b"),
        call("write", path="new/file.txt", content="hello\n"),
    )
    assert bench.tree.files()["go.sh"] == (0o755, b"echo b\r\n")
    assert bench.tree.read("new/file.txt") == "hello\n"
    assert bench.supervisor.asked[0] == Step(
        Gate.EDIT_FILE, "go.sh", "--- a/go.sh\n+++ b/go.sh\n@@ -1 +1 @@\n-echo a\n+echo b\n"
    )
    assert bench.supervisor.steps == ["edit go.sh", "create new/file.txt"]


def test_file_tools_stay_inside_the_workspace(bench, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("far away\n")
    bench.tree.write(".env", "far away\n")
    bench.tree.sh(f"ln -s {outside} far; ln -s .. up; ln -s loop loop; ln -s .env e; mkfifo pipe")
    bench.job["private_paths"] = frozenset({".env"})
    before = bench.tree.files(), bench.tree.read(".git/config")
    paths = ["../outside.txt", str(outside), "far", "up/outside.txt", "loop", "pipe"]
    paths += [".git/config", "sub/.GIT/config", ".env", "e", "missing/../.env", "a\0b"]
    results = bench.results(
        *(call("read", path=path) for path in paths),
        *(call("write", path=path, content="x") for path in paths),
        *(call("search", pattern="far", path=path) for path in ("up", ".env", ".git")),
    )
    assert all(result.startswith("Error: ") for result in results), results
    assert bench.results(call("search", pattern="far away")) == ["Nothing found."]
    assert b"1\\tfar away" not in bench.server.requests[-1].raw
    assert outside.read_text() == "far away\n"
    assert (bench.tree.files(), bench.tree.read(".git/config")) == before
    assert bench.supervisor.asked == []


def test_dependencies_are_readable_and_links_from_them_lead_to_the_workspace(bench):
    bench.layout["dependencies"] = ("node_modules",)
    bench.layout["sources"] = {"node_modules": (bench.checkout.path / "node_modules",)}
    bench.checkout.write("node_modules/pad/index.js", "padding\n")
    bench.checkout.write("own/index.js", "the person's\n")
    bench.checkout.sh("ln -s ../own node_modules/own")
    bench.tree.write("own/index.js", "the agent's\n")
    assert bench.results(
        call("read", path="node_modules/pad/index.js"),
        call("search", pattern="pad", path="node_modules/pad"),
        call("read", path="node_modules/own/index.js"),
        call("write", path="node_modules/pad/index.js", content="x"),
    ) == [
        "1\tpadding\n",
        "node_modules/pad/index.js:1:padding",
        "1\tthe agent's\n",
        "Error: node_modules holds installed packages or a build, and is read-only.",
    ]


def test_an_edit_waits_for_the_strategy(bench):
    bench.strategize(call("write", path="new", content="x"), propose())
    assert "until your strategy is approved" in bench.server.requests[-1].results[0]
    assert not (bench.tree.path / "new").exists()


def test_commands_start_where_the_person_stood_and_report_how_they_ended(bench):
    bench.layout["folder"] = "sub"
    assert bench.results(
        call("run", command="pwd; exit 3"), call("run", command="sleep 60", seconds=1)
    ) == [
        f"{bench.checkout.path}/sub\n[The command exited with 3.]",
        "[The command ran out of time.]",
    ]
    assert "The person is in sub/" in bench.server.requests[0].prompts[0]


@pytest.mark.parametrize(
    ("wanted", "granted", "gate"),
    [
        (False, False, Gate.RUN_COMMAND),
        (True, False, Gate.USE_NETWORK),
        (False, True, Gate.RUN_COMMAND),
        (True, True, Gate.RUN_COMMAND),
    ],
)
def test_a_command_asks_once_and_has_the_network_only_if_allowed(bench, wanted, granted, gate):
    bench.job["network"] = granted
    command = "readlink /proc/self/ns/net"
    [result] = bench.results(call("run", command=command, network=wanted))
    assert bench.supervisor.asked == [Step(gate, command)]
    assert (os.readlink("/proc/self/ns/net") in result) == (wanted or granted)


def test_long_results_are_capped(bench):
    bench.tree.write("long.txt", ("x" * 200 + "\n") * 20_000)
    bench.tree.write("wide.txt", "x" * 100_000)
    results = bench.results(
        call("read", path="long.txt"),
        call("read", path="wide.txt"),
        call("search", pattern="x"),
        call("run", command="seq 100000"),
    )
    assert all(len(result) < 33_000 for result in results)
    assert results[0].endswith("x\n[The file has 20000 lines.]")
    assert results[2].endswith("Narrow the search.]")
    assert results[3].endswith("100000\n[The command exited with 0.]")


def test_a_models_mistakes_go_back_to_it_and_count_as_steps(bench):
    mistakes = {
        "no such tool": call("delete", path="a"),
        "missing required field `path`": call("read"),
        "unknown field `cmd`": call("run", cmd="ls"),
        "No such file": call("edit", path="gone", old="a", new="b"),
        "parenthesis": call("search", pattern="(a"),
        "already approved": propose(),
        "EOF": Answer(calls=(("run", '{"command": "touch half'),)),
        "hex escape": Answer(calls=(("write", r'{"path": "a", "content": "\ud800"}'),)),
    }
    for reason, result in zip(mistakes, bench.results(*mistakes.values()), strict=True):
        assert reason in result
    assert len(bench.supervisor.steps) == len(mistakes)
    assert bench.tree.files() == {}


def test_a_key_in_a_file_reaches_neither_the_model_nor_the_memory(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sample-key-123")
    bench.tree.write("notes", "key: sample-key-123\n")
    bench.execute(call("read", path="notes") + call("run", command="env; cat notes"), say("Done"))
    assert bench.server.requests[-1].results[0] == "1\tkey: [redacted]\n"
    assert b"sample-key" not in bench.supervisor.memory + bench.supervisor.shown.encode()
