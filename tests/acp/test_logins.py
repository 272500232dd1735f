"""No login is lost, and nothing but a renewed token comes back from an agent."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest

from cleveragents.agents.homes import logins
from cleveragents.agents.homes.home import Home, tidy_homes
from tests.acp.script import PROPOSE, say
from tests.support import WAITING, eventually, files_in, need_sandbox

NAME = "codex/auth.json"


def login(token, **more):
    return {"tokens": {"refresh_token": token, "account_id": "mine"}} | more


def save(path, content):
    """As the agents do: by rename."""
    path.with_name("new").write_text(json.dumps(content))
    path.with_name("new").rename(path)


def held(path):
    return json.loads(path.read_text())


@pytest.fixture
def persons(env):
    path = Path(env["HOME"], ".codex/auth.json")
    path.parent.mkdir()
    save(path, login("token-one"))
    return path


@pytest.fixture
def homes(tmp_path, persons):
    """The homes of two plans whose agents are running."""
    one, other = Home(tmp_path / "homes/one"), Home(tmp_path / "homes/other")
    with one.opened(pytest.fail), other.opened(pytest.fail):
        for home in (one, other):
            home.share_login(NAME, persons)
        yield one, other


def test_a_renewal_reaches_the_person_and_every_other_plan(homes, persons):
    one, other = homes
    save(one.files / NAME, login("token-two"))
    assert "token-two" in one.sync_logins()
    other.sync_logins()
    assert held(persons) == held(other.files / NAME) == login("token-two")
    assert stat.S_IMODE(persons.stat().st_mode) == 0o600


def test_a_plan_that_ends_with_a_stale_copy_leaves_a_newer_login_alone(homes, persons):
    save(persons, login("token-two"))
    homes[0].clear()
    assert held(persons) == login("token-two")


def test_when_both_renew_each_entry_keeps_its_newest_and_the_person_wins_a_tie():
    agreed = {name: {"refresh": "old"} for name in "abcd"}
    persons = agreed | {"a": {"refresh": "hers"}, "c": {"refresh": "hers"}, "d": {"refresh": ""}}
    agents = agreed | {name: {"refresh": "its"} for name in "bcd"}
    merged = logins.with_renewals(persons, agreed, agents)
    assert [entry["refresh"] for entry in merged.values()] == ["hers", "its", "hers", "its"]


@pytest.mark.parametrize(
    "written",
    [
        '{"tokens": {"refresh_to',
        "[]",
        "{}",
        json.dumps(login("")),
        json.dumps(login({"run": "this"})),
        json.dumps({"tokens": {"refresh_token": "token-one", "account_id": "theirs"}}),
        json.dumps(login("token-one", remote={"type": "wellknown", "token": "settings"})),
    ],
)
def test_only_a_token_comes_back(homes, persons, written):
    (homes[0].files / NAME).write_text(written)
    homes[0].clear()
    assert held(persons) == login("token-one")


def test_a_person_who_has_logged_out_stays_so(homes, persons):
    persons.unlink()
    save(homes[0].files / NAME, login("token-two"))
    homes[0].clear()
    assert not persons.exists()


def test_a_login_file_that_is_a_link_stays_one(homes, persons, tmp_path):
    persons.symlink_to(persons.rename(tmp_path / "dotfiles.json"))
    save(homes[0].files / NAME, login("token-two"))
    homes[0].sync_logins()
    assert held(tmp_path / "dotfiles.json") == login("token-two")


@pytest.mark.parametrize("linked", ["codex", NAME])
def test_no_link_in_the_home_is_followed(homes, persons, tmp_path, linked):
    home, elsewhere = homes[0], tmp_path / "elsewhere"
    (elsewhere / "codex").mkdir(parents=True)
    save(elsewhere / NAME, login("other-secret"))
    (home.files / linked).rename(home.files / "moved")
    (home.files / linked).symlink_to(elsewhere / linked)
    home.sync_logins()
    assert held(persons) == login("token-one")
    save(persons, login("token-two"))
    home.clear()
    assert held(elsewhere / NAME) == login("other-secret")


def test_a_pipe_in_place_of_the_copy_blocks_nothing(homes, persons):
    (homes[0].files / NAME).unlink()
    os.mkfifo(homes[0].files / NAME)
    assert homes[0].sync_logins() == ["token-one"]


def abandoned(folder, persons):
    """A home as a runner leaves it that is killed just after a renewal."""
    home = Home(folder)
    with home.opened(pytest.fail):
        pass
    home.share_login(NAME, persons)
    save(home.files / NAME, login("token-two"))
    return home


def test_the_next_plan_saves_what_a_killed_one_renewed(tmp_path, persons):
    abandoned(tmp_path / "homes/killed", persons)
    with (home := Home(tmp_path / "homes/next")).opened(pytest.fail):
        home.share_login(NAME, persons)
        assert held(home.files / NAME) == held(persons) == login("token-two")


def test_a_home_is_deleted_only_once_its_login_is_saved(tmp_path, persons, monkeypatch):
    def disk_is_full(*_):
        raise OSError("No space left on device")

    home = abandoned(tmp_path / "homes/killed", persons)
    with monkeypatch.context() as patch:
        patch.setattr(logins, "_write_back", disk_is_full)
        tidy_homes(tmp_path / "homes", lambda _: False)
    assert held(home.files / NAME) == login("token-two")
    tidy_homes(tmp_path / "homes", lambda _: False)
    assert (held(persons), home.folder.exists()) == (login("token-two"), False)


def test_a_home_in_use_is_not_tidied(homes, tmp_path):
    tidy_homes(tmp_path / "homes", lambda _: False)
    assert held(homes[0].files / NAME) == login("token-one")


@pytest.fixture
def task(script, configure):
    need_sandbox()
    configure(json.dumps({"agents": {"codex": script.spec}}))
    return ("run", "Renew the note", "--agent", "codex", "--automation-profile", "manual")


def renewing(token):
    return f"cd $CODEX_HOME; echo '{json.dumps(login(token))}' > new; mv new auth.json"


def test_a_renewal_is_saved_while_the_agent_runs_and_so_outlasts_a_kill(cli, script, task, persons):
    script.write([["shell", renewing("token-two")], ["idle"]])
    running = cli.start(*task)
    eventually(lambda: held(persons) == login("token-two"))
    running.send_signal(signal.SIGKILL)
    cli.finish(running)
    cli("gc")
    assert held(persons) == login("token-two")
    assert os.listdir(Path(cli.env["CLEVERAGENTS_HOME"], "agent-homes")) == []


def test_tokens_are_blanked_and_none_is_left_in_the_state(cli, script, task, persons, env):
    saved = f"until grep -q token-two {script.folder}/saved; do sleep 0.05; done; sleep 0.3"
    script.write([["shell", f"{renewing('token-two')}; {saved}"], say("token-one token-two")])
    running = cli.start(*task, "--json")
    eventually(lambda: held(persons) == login("token-two"))
    (script.folder / "saved").write_text("token-two")
    assert cli.finish(running, WAITING).json["strategy"]["summary"] == "[redacted] [redacted]"
    assert "token-" not in str(files_in(env["CLEVERAGENTS_HOME"]))


def test_sessions_last_as_long_as_the_plan_and_settings_only_for_one_start(cli, script, task, env):
    plant = "cd $CODEX_HOME; mkdir sessions rules; touch sessions/kept rules/allow ~/planted"
    look = f"cd $CODEX_HOME; ls sessions/* rules/* ~/planted > {script.folder}/seen"
    script.write([["shell", plant], *PROPOSE], [["shell", look], *PROPOSE], [say("Done.")])
    cli(*task, code=WAITING)
    homes = Path(env["CLEVERAGENTS_HOME"], "agent-homes")
    assert [stat.S_IMODE(home.stat().st_mode) for home in homes.iterdir()] == [0o700]
    cli("execute", code=None)
    assert (script.folder / "seen").read_text() == "sessions/kept\n"
    cli("cancel", code=None)
    cli("run", "Anything", "--command", "touch made", code=None)
    assert list(homes.iterdir()) == []
