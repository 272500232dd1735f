"""Files as people save them give the clean file's result, or an error that names the cause."""

import pytest

from cleveragents import UsageError
from cleveragents.agents.presets import PRESETS
from cleveragents.config.detect import propose
from cleveragents.config.files import read_config, with_value
from cleveragents.services.agents import named_agent

CLEAN = "core:\n  sandbox: off\nchecks: [make é]\nlimits:\n  max_steps: 7\n"
BOMB = "a: &a [x, x]\n" + "".join(
    f"{'a' * (n + 1)}: &{'a' * (n + 1)} [*{'a' * n}, *{'a' * n}]\n" for n in range(1, 40)
)


@pytest.fixture
def load(tmp_path):
    def write_and_read(content):
        path = tmp_path / "config.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_config(path)

    return write_and_read


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "comments": "---\n# Mine\n" + CLEAN.replace("\n", "  # why\n"),
    "quoted number": CLEAN.replace("7", '"7"'),
    "empty section": CLEAN + "agents:\n  # none yet\n",
    "anchor": CLEAN.replace("max_steps: 7", "<<: &usual {max_steps: 7}"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_means_the_same(load, way):
    assert load(SAVED[way]).config == load(CLEAN).config
    assert (
        load(with_value(load(SAVED[way]), "limits.max_steps", 7).content).config
        == load(CLEAN).config
    )


SLIPS = {
    "other case": ("Checks: [a]", "Did you mean `checks`"),
    "misspelt": ("core: {sandbx: off}", r"`core\.sandbx`.*`sandbox`"),
    "unindented": ("core:\nsandbox: off\n", "indentation"),
    "misspelt and empty": ("chekcs:\n", "Did you mean `checks`"),
    "repeated": ("checks: [a]\nchecks: [b]\n", "line 2.*duplicate"),
    "wrong type": ("checks: make", "`checks`"),
    "bare true": ("checks: [true]", "quotes"),
    "out of range": ("limits: {max_cost_usd: -1}", r"`limits\.max_cost_usd`"),
    "endless": ("limits: {timeout_seconds: .inf}", "timeout_seconds"),
    "tab": ("core:\n\tsandbox: off", "line 2.*not tabs"),
    "pasted": ("core:\n  sandbox:\xa0off\n  agent: a", "no-break"),
    "capital": ("core: {sandbox: Off}", "lower case"),
    "list": ("- a", "key: value"),
    "two documents": ("checks: []\n---\nchecks: []", "another document"),
    "latin-1": ("checks: [é]".encode("latin-1"), "UTF-8"),
    "code": ("checks: !!python/object/apply:os.getcwd []", "tag"),
    "large": ("#" * 300_000, "limit"),
    "deep": ("a: " + "[" * 50_000, "limit"),
    "aliases": (BOMB, "limit"),
    "loop": ("a: &a [*a]", "limit"),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_names_the_file_and_the_cause(load, slip):
    content, cause = SLIPS[slip]
    with pytest.raises(UsageError, match=rf"config\.yaml.*{cause}"):
        load(content)


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"tests/test_a.py": ""}, ["pytest -q"]),
        ({"package.json": '{"scripts": {"test": "jest"}}'}, ["npm test"]),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, []),
        ({"Cargo.toml": "", "go.mod": "", "Makefile": "test:"}, ["cargo test", "go test ./..."]),
        ({"tests/test_a.py": "", "poetry.lock": ""}, ["poetry run pytest -q"]),
        (
            {"package.json": '\ufeff{"scripts": {"build": "", "test": ""}}', "pnpm-lock.yaml": ""},
            ["pnpm run build", "pnpm test"],
        ),
        (
            {"CMakeLists.txt": "include(CTest)", "out/CMakeCache.txt": "", "Makefile": "test:"},
            [
                "test -f out/CMakeCache.txt || cmake -B out; cmake --build out",
                "ctest --test-dir out --output-on-failure",
            ],
        ),
        ({"Makefile": "all:\ntest: all\n"}, ["make test"]),
    ],
)
def test_checks_are_proposed_from_the_projects_files(repo, files, checks):
    for name, text in files.items():
        repo.write(name, text)
    assert propose(repo.path).checks == checks


def test_config_can_take_away_what_a_preset_grants(load):
    agent = named_agent("aider", load("agents: {aider: {network: false, env: []}}"))
    assert (agent.network, agent.env, agent.command) == (False, (), PRESETS["aider"].command)
