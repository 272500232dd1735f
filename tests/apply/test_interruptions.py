"""Whole or nothing: kills, Ctrl-C, full disks, permissions, and two at once."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cleveragents.domain.errors import ConflictError
from tests.apply.conftest import BOTTOM, TOP, folders_in
from tests.support import FAILED, POEM, Cli, Repo, eventually, lacking, need

SWAP = f"{TOP}; rm note.txt; mkdir note.txt; echo 1 > note.txt/f"


def dies(how, step, *arguments):
    """Whether the command got as far as that step, and so was stopped there."""
    dying = Path(__file__).with_name("dying.py")
    done = subprocess.run([sys.executable, dying, how, str(step), *arguments], capture_output=True)
    assert b"Traceback" not in done.stderr
    return done.returncode != 0


@pytest.mark.parametrize(("how", "stride"), [("SIGKILL", 1), ("SIGINT", 3)])
def test_stopping_at_any_step_leaves_the_checkout_whole_or_untouched(
    app, repo, propose, how, stride
):
    def checkout():
        return repo.files(), folders_in(repo.path)

    repo.write("gone/f", "1\n")
    plan = propose(f"{SWAP}; rm -r gone")
    for verb, done, names in (
        ("apply", "applied", ["note.txt/f"]),
        ("revert", "reverted", ["gone/f", "note.txt"]),
    ):
        before, step = checkout(), 1
        while dies(how, step, verb, plan):
            assert how == "SIGKILL" or not app.ledger.get(plan).state.intent
            if app.plans.get_plan(plan).processing_state == done:
                break
            assert checkout() == before
            step += stride
        assert step > 4
        assert sorted(repo.files()) == [*names, "poem.txt"]
        assert ("agent" in repo.read("poem.txt")) == (verb == "apply")


def test_recovery_leaves_alone_what_was_edited_after_the_crash(app, cli, repo, propose):
    plan = propose(f"echo 1 > a; echo new > note.txt; {TOP}")
    assert dies("SIGKILL", 8, "apply", plan)
    assert (repo.read("note.txt"), repo.read("poem.txt")) == ("new\n", POEM)
    repo.sh(f"echo mine >> note.txt; {BOTTOM}")
    assert "left alone: note.txt, poem.txt" in cli("list").err
    assert sorted(repo.files()) == ["note.txt", "poem.txt"]
    assert (repo.read("note.txt"), "mine" in repo.read("poem.txt")) == ("new\nmine\n", True)


def killed_in_hook(cli, repo, hook, name, *arguments, how=signal.SIGKILL):
    """Signal the command's whole process group while git is inside a hook."""
    when = 'test "$1" = prepared || exit 0' if name == "reference-transaction" else ":"
    hook(name, f'{when}; rm "$0"; touch ../in; until test -e ../go; do sleep 0.02; done')
    process = cli.start(*arguments)
    eventually((repo.path / "../in").exists)
    os.killpg(process.pid, how)
    (repo.path / "../go").touch()
    cli.finish(process)
    (repo.path / "../in").unlink()


@pytest.mark.parametrize(
    ("to", "name", "how", "lands"),
    [
        ("commit", "pre-commit", signal.SIGKILL, False),
        ("commit", "pre-commit", signal.SIGINT, False),
        ("commit", "reference-transaction", signal.SIGKILL, True),
        ("commit", "reference-transaction", signal.SIGINT, True),
        ("commit", "post-commit", signal.SIGKILL, True),
        ("branch", "reference-transaction", signal.SIGKILL, True),
    ],
)
def test_a_stopped_commit_is_whole_or_undone_and_leaves_no_lock(
    app, cli, repo, propose, hook, to, name, how, lands
):
    plan = propose(SWAP)
    killed_in_hook(cli, repo, hook, name, "apply", "--to", to, how=how)
    assert (app.plans.get_plan(plan).processing_state == "applied") == lands
    assert repo.sh("git status -s; find .git -name '*.lock'") == ""
    assert repo.sh("git rev-list --all --count") == ("2\n" if lands else "1\n")
    if lands:
        (repo.path / "../go").unlink()
        killed_in_hook(cli, repo, hook, name, "revert", how=how)
        assert app.plans.get_plan(plan).processing_state == "reverted"
        assert repo.sh("git status -s; git branch; cat poem.txt") == f"* main\n{POEM}"


def test_ctrl_c_lets_a_hook_put_back_what_it_set_aside(app, cli, repo, propose, hook):
    hook(
        "pre-commit",
        "mv poem.txt ../aside; trap 'sleep 0.6; mv ../aside poem.txt; exit 1' INT; : > ../in;"
        "while :; do sleep 0.02 || :; done",
    )
    plan = propose(SWAP)
    repo.sh(BOTTOM)
    mine, applying = repo.files(), cli.start("apply", "--to", "commit")
    eventually((repo.path / "../in").exists)
    os.killpg(applying.pid, signal.SIGINT)
    cli.finish(applying, FAILED)
    eventually((repo.path / "poem.txt").exists)
    assert (repo.files(), app.plans.get_plan(plan).waiting_on) == (mine, "select_tool")


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = [need("mount"), "-t", "tmpfs", "-o", "size=4m", "small", disk]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("only root can mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leaving):
    (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))


@pytest.mark.parametrize("full", ["checkout", pytest.param("state", marks=pytest.mark.sqlite)])
def test_a_full_disk_changes_nothing_and_the_plan_lands_later(tmp_path, env, small_disk, full):
    repo = Repo((small_disk if full == "checkout" else tmp_path) / "project", env)
    cli = Cli(repo.path, env | ({"CLEVERAGENTS_HOME": str(small_disk)} if full == "state" else {}))
    repo.write("a", "old\n")
    cli("run", "Grow", "--command", "echo new > a; mkdir d; seq 60000 > d/big", code=None)
    cli("execute", code=None)
    fill(small_disk, leaving=250_000)
    refused = cli("apply", code=FAILED)
    assert "room" in refused.out + refused.err
    assert (repo.read("a"), sorted(os.listdir(repo.path))) == ("old\n", [".git", "a"])
    (small_disk / "ballast").unlink()
    cli("apply")
    assert sorted(repo.files()) == ["a", "d/big"]


def without_privilege(*arguments):
    """Run the command bound by file permissions, as root is not."""
    drop = [need("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    if subprocess.run([*drop, "true"]).returncode != 0:
        lacking("a way to give up root's privileges")
    return subprocess.run([*drop, "cleveragents", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("edit", ["echo 2 > z/f", "rm z/f"])
def test_an_unwritable_folder_stops_all_of_the_change(repo, propose, edit):
    repo.write("z/f", "1\n")
    propose(f"{TOP}; rm note.txt; {edit}")
    repo.sh("chmod 555 z; chmod 444 poem.txt")
    before = repo.files()
    refused = without_privilege("apply")
    assert "Cannot write z/f: Permission denied" in refused.stdout + refused.stderr
    assert (refused.returncode, repo.files()) == (FAILED, before)
    repo.sh("chmod 755 z")
    assert without_privilege("apply").returncode == 0
    assert repo.files()["poem.txt"] == (0o444, POEM.replace("verse 2\n", "agent\n").encode())


def test_plans_applied_at_once_take_turns(app, cli, repo, propose):
    plans = [propose(f"sed -i 's/^verse {n}$/agent/' poem.txt") for n in (5, 15, 25, 35)]
    started = [cli.start("apply", plan, "--to", "commit") for plan in plans]
    assert [cli.finish(process).code for process in started] == [0, 0, 0, 0]
    assert (repo.sh("git grep -ch agent HEAD"), repo.sh("git status -s")) == ("4\n", "")


def test_of_two_rivals_applied_at_once_one_lands_whole(app, repo, propose):
    def apply(plan):
        try:
            return app.plans.apply_plan(plan).id
        except ConflictError:
            return None

    plans = {propose(f"for n in $(seq 30); do echo {word} > f$n; done"): word for word in "ab"}
    with ThreadPoolExecutor() as pool:
        (winner,) = filter(None, pool.map(apply, plans))
    assert repo.sh("cat f*") == f"{plans[winner]}\n" * 30
