"""What the person does while Apply is at work, and what an agent does to their uncommitted work."""

import os
import signal
import sys
import time

import pytest

from cleveragents import CleverAgentsError, ConflictError, PlanError, StaleError
from cleveragents.domain.errors import GitError
from cleveragents.workspace import files
from tests.apply.conftest import BOTTOM, SAVE, TOP
from tests.apply.test_interruptions import dies
from tests.support import FAILED, POEM, eventually

NOTE = "echo new > note.txt"
CLASH = "sed -i 's/^verse 2$/mine/' poem.txt"


def once(app, happened, script, repo):
    """Run the person's script after the first transaction of which `happened` is true."""

    def listen(transition):
        if happened(transition):
            app.ledger.listeners.remove(listen)
            repo.sh(script)

    app.ledger.listeners.append(listen)


def checked(transition):
    return any(event.kind == "checked" for event in transition.events)


def about_to_swap(transition):
    return transition.plan.state.intent and transition.plan.state.intent.stamps


@pytest.mark.parametrize("moment", [checked, about_to_swap])
@pytest.mark.parametrize("theirs", [NOTE, "git merge -q side"])
def test_a_refused_apply_keeps_the_persons_copy_of_the_change(app, repo, propose, moment, theirs):
    repo.sh(f"git switch -qc side; {NOTE}; {SAVE}; git switch -q main")
    plan = propose(f"{NOTE}; {TOP}", checks=["true"])
    repo.write("elsewhere", "1\n")
    once(app, moment, f"{theirs}; {CLASH}", repo)
    with pytest.raises(ConflictError, match=r"poem\.txt.*Nothing was applied\.") as refused:
        app.plans.apply_plan(plan)
    assert [conflict.path for conflict in refused.value.conflicts] == ["poem.txt"]
    assert (repo.read("note.txt"), "mine" in repo.read("poem.txt")) == ("new\n", True)


@pytest.mark.parametrize("moment", [checked, about_to_swap])
def test_a_save_during_apply_is_merged_and_outlives_revert(app, repo, propose, moment):
    plan = propose(f"echo 1 > a; {TOP}", checks=["true"])
    repo.write("elsewhere", "1\n")
    once(app, moment, BOTTOM, repo)
    app.plans.apply_plan(plan)
    assert {"agent", "mine"} <= set(repo.read("poem.txt").split())
    app.plans.revert_plan(plan)
    assert repo.read("poem.txt") == POEM.replace("verse 38", "mine")


def test_a_formatters_save_does_not_keep_part_of_a_refused_change(app, repo, propose):
    repo.write("zed", "old\n")
    plan = propose(f"{TOP}; echo agent > zed")
    once(app, about_to_swap, "echo mine > zed", repo)
    once(app, lambda each: each.plan.state.intent and each.plan.state.intent.written, BOTTOM, repo)
    with pytest.raises(ConflictError, match=r"Nothing was applied\."):
        app.plans.apply_plan(plan)
    assert (repo.read("poem.txt"), repo.read("zed")) == (POEM.replace("verse 38", "mine"), "mine\n")


@pytest.mark.parametrize("since", [f"{NOTE}; {TOP}", "git commit -qm mine note.txt"])
def test_recovery_undoes_nothing_that_the_person_did_after_the_kill(app, repo, propose, since):
    plan = propose(f"echo 1 > a; {NOTE}; {TOP}; echo 1 > z")
    assert dies("SIGKILL", 9, "apply", plan)
    assert (repo.read("note.txt"), repo.read("poem.txt")) == ("new\n", POEM)
    repo.sh(since)
    poem = repo.read("poem.txt")
    assert "note.txt" in app.plans.get_plan(plan).error
    assert sorted(repo.files()) == ["note.txt", "poem.txt"]
    assert (repo.read("note.txt"), repo.read("poem.txt")) == ("new\n", poem)


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_lets_a_hook_finish_and_its_output_is_kept(app, cli, repo, propose, hook, how):
    wait = ": > ../in; until test -e ../go; do sleep 0.02; done"
    hook("pre-commit", f"mv poem.txt ../aside; {wait}; mv ../aside poem.txt; echo put back")
    plan = propose(NOTE)
    repo.sh(BOTTOM)
    mine, applying = repo.files(), cli.start("apply", "--to", "commit")
    eventually((repo.path / "../in").exists)
    os.killpg(applying.pid, how)
    time.sleep(0.1)
    (repo.path / "../go").touch()
    cli.finish(applying, FAILED)
    assert (repo.files(), "put back" in app.ledger.output(plan).tail) == (mine, True)


def test_a_hook_that_reformats_and_fails_gets_another_try(app, repo, propose, hook):
    hook("pre-commit", "grep -q agent poem.txt || exit 0; sed -i s/agent/AGENT/ poem.txt; exit 1")
    repo.sh(BOTTOM)
    plan, mine = propose(TOP), repo.files()
    app.plans.apply_plan(plan, to="commit")
    assert repo.sh("git show HEAD:poem.txt") == POEM.replace("verse 2\n", "AGENT\n")
    app.plans.revert_plan(plan)
    assert repo.files() == mine


def test_a_hook_that_edits_other_lines_and_keeps_failing_leaves_none_of_the_change(
    app, repo, propose, hook
):
    hook("pre-commit", f"{BOTTOM}; exit 1")
    with pytest.raises(GitError, match=r"Nothing was applied\."):
        app.plans.apply_plan(propose(TOP), to="commit")
    assert repo.read("poem.txt") == POEM.replace("verse 38", "mine")


def test_python_does_not_run_bytecode_from_before_a_quick_revert(app, repo, propose):
    def value():
        return repo.sh(f"{sys.executable} -c 'import module; print(module.VALUE)'")

    repo.write("module.py", "VALUE = 1\n")
    plan = propose("echo 'VALUE = 2' > module.py")
    app.plans.apply_plan(plan)
    assert value() == "2\n"
    app.plans.revert_plan(plan)
    assert value() == "1\n"


def run(app, command, profile="full-auto"):
    return app.run(app.plans.create_plan("Go", command=command, automation_profile=profile).id)


@pytest.mark.parametrize(
    ("person", "agent", "discarded"),
    [
        (f"{BOTTOM}; echo 1 > draft", "git stash -uq", ["draft", "poem.txt"]),
        (BOTTOM, f"git checkout -q .; {TOP}", ["poem.txt"]),
        (f"{BOTTOM}; {CLASH}", "sed -i '38s/.*/verse 38/' poem.txt", ["poem.txt"]),
        (f"{BOTTOM}; git add -A", "git reset -q --hard", ["poem.txt"]),
        ("echo mine >> poem.txt", "git checkout -q .; sed -i '$s/$/!/' poem.txt", ["poem.txt"]),
        ("sed -i 20d poem.txt", f"git checkout -q .; {TOP}", ["poem.txt"]),
        (BOTTOM, "rm poem.txt", ["poem.txt"]),
        ("rm note.txt", "git checkout -q .", ["note.txt"]),
        ("chmod +x note.txt", "git checkout -q .", ["note.txt"]),
        (r"printf '\0' > note.txt", "git checkout -q .", ["note.txt"]),
        ("touch empty; seq 9 > draft", "rm empty; : > draft", ["draft", "empty"]),
        (
            "git config core.autocrlf true; rm *; git checkout -q .; sed -i s/38/mine/ poem.txt",
            "git stash -q",
            ["poem.txt"],
        ),
        ("seq 30 > draft", "git clean -qfd; echo agent > draft", ["draft"]),
        ("echo verse mine >> poem.txt", "git stash -q; echo verse agent >> poem.txt", ["poem.txt"]),
        (BOTTOM, "git checkout -q .; sed -i s/verse/VERSE/ poem.txt", ["poem.txt"]),
        ("sed -i '9s/^/  /' poem.txt", f"git checkout -q .; {TOP}", ["poem.txt"]),
        ("sed -i '9{h;d};20G' poem.txt", f"git checkout -q .; {TOP}", ["poem.txt"]),
        (r"printf '\0' > data", "echo junk > data", ["data"]),
        ("sed -i '9s/9/nine/' poem.txt", "git stash -q; sed -i '9s/$/!/' poem.txt", ["poem.txt"]),
        ("sed -i 20d poem.txt", "git checkout -q .; sed -i '20s/$/!/' poem.txt", ["poem.txt"]),
        ("sed -i '9s/$/ or me/' poem.txt", "git stash -q; sed -i 's/ /e /' poem.txt", ["poem.txt"]),
        ("sed -i '9s/^/  /' poem.txt", "git stash -q; sed -i '9s/$/!/' poem.txt", ["poem.txt"]),
        ("sed -i 9s/9/10/ poem.txt", "git stash -q; git mv poem.txt moved", ["poem.txt"]),
        ("rm poem.txt", f"git checkout -q .; {TOP}", ["poem.txt"]),
        ("echo 'old circumference(old)' >> note.txt", "sed -i s/circumference/edge/ note.txt", []),
        ("sed -i 20d poem.txt", "sed -i s/verse/line/ poem.txt", []),
        (BOTTOM, f"sed -i s/mine/Mine/ poem.txt; {TOP}", []),
        (BOTTOM, "mv poem.txt moved", []),
        (BOTTOM, "rm note.txt", []),
        ("sed -i 20d poem.txt", TOP, []),
        ("seq 30 > draft", "mv draft moved; echo more >> moved", []),
        ("seq 30 > draft", "cat draft >> note.txt; rm draft", []),
        ("echo 'total = old(items)' > w.py", "mv w.py x.py; sed -i s/old/new/ x.py", []),
        ("echo 'timeout = 60' >> poem.txt", "sed -i s/60/90/ poem.txt", []),
        ("echo 'call(one, two)' >> note.txt", r"sed -i 's/[(,]/&\n    /g' note.txt", []),
        ("git config core.autocrlf true; rm *; git checkout -q .", "rm poem.txt", []),
    ],
)
def test_discarding_uncommitted_work_asks_under_every_profile(app, repo, person, agent, discarded):
    repo.sh(person)
    plan = run(app, agent)
    assert list(plan.revision.discards) == discarded
    assert plan.waiting_on == ("select_tool" if discarded else None)


def test_ci_fails_on_a_discard_and_gc_keeps_the_only_copy(app, repo):
    repo.write("draft", "mine\n")
    plan = run(app, "git stash -uq", "ci")
    assert (plan.processing_state, "uncommitted work: draft" in plan.error) == ("errored", True)
    app.plans.apply_plan(plan.id)
    assert ("draft" in repo.files(), app.housekeeping.collect(0).changes) == (False, 0)
    app.plans.revert_plan(plan.id)
    assert repo.read("draft") == "mine\n"


def test_a_change_to_the_projects_rules_asks_even_after_resume(app):
    plan = run(app, "mkdir .cleveragents; echo 'checks: []' > .cleveragents/config.yaml")
    assert "rules for agents" in plan.decision.reason
    assert app.plans.resume_plan(plan.id, "full-auto").waiting_on == "select_tool"


@pytest.mark.parametrize("profile", ["full-auto", "review"])
def test_a_commit_to_another_branch_names_it_and_asks_first(app, repo, configure, profile):
    configure("apply_to: commit")
    plan = app.plans.create_plan("Go", command=NOTE, automation_profile=profile)
    repo.sh("git switch -qc release")
    if app.run(plan.id).error is None:
        with pytest.raises(PlanError):
            app.plans.apply_plan(plan.id)
    assert "for main, and the checkout is now on release" in app.plans.get_plan(plan.id).error
    assert app.plans.resume_plan(plan.id, "full-auto").waiting_on == "select_tool"
    assert repo.sh("git show release:note.txt") == "old\n"
    assert app.plans.apply_plan(plan.id).state.landed.branch == "release"


def test_a_switch_while_the_checks_run_again_stops_the_commit(app, repo, propose):
    plan = propose(NOTE, checks=["true"])
    repo.sh(f"echo 1 > elsewhere; {SAVE}")
    once(app, checked, "git switch -qc release", repo)
    with pytest.raises(PlanError, match="now on release"):
        app.plans.apply_plan(plan, to="commit")
    assert repo.read("note.txt") == "old\n"


@pytest.mark.parametrize(
    "command",
    [
        "git mv conf settings",
        "cp -r conf settings",
        "mv conf settings; sed -i s/two/2/ settings/key",
        "echo PORT=1 >> conf/key; cp -r conf settings",
        "git mv conf settings; sed -i 's/^/export /' settings/key; mkdir conf; : > conf/key",
    ],
)
def test_a_private_file_stays_private_under_another_name(app, repo, command):
    repo.sh(f"mkdir conf; echo /conf/key | tee .gitignore > .worktreeinclude; : > conf/app; {SAVE}")
    repo.write("conf/key", "TOKEN=a-sample-secret\ntwo\n")
    plan = run(app, command)
    assert ("settings/app" in plan.files, "settings/key" in plan.files) == (True, False)
    assert "settings/key" in plan.revision.left_out


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        ("grep -o a-sample-secret key | sed 's/.*/the token is \"&\", in a sentence/' > doc", True),
        ('. ./key; echo "curl x?key=$API_TOKEN&page=1" >> note.txt', True),
        ("echo 'The password is hu!ter.2.' >> note.txt", True),
        ("echo 'key = q8Zr2LmXv0Tn5Kp7Wb3Yd9Hs1Fg6Jc4A=' >> note.txt", True),
        ("echo 'It is P@ss!w0rd#7' >> note.txt", True),
        (". ./key; touch cache-$API_TOKEN", True),
        ("iconv -t utf-16 key > wide", True),
        (": > .gitignore", True),
        ("tar czf backup.data key", True),
        ("grep _ key | sed 's/=.*/=/' > key.example", False),
        ("echo 'Serve at http://localhost:3000 for development' > doc", False),
    ],
)
def test_a_secret_that_is_repeated_in_another_file_asks(app, repo, command, asks):
    repo.sh(f"echo key | tee .gitignore > .worktreeinclude; echo http://localhost:3000 > a; {SAVE}")
    keys = "q8Zr2LmXv0Tn5Kp7Wb3Yd9Hs1Fg6Jc4A=\nDB=User=sa;Password=P@ss!w0rd#7;\nUNSET_TOKEN=\n"
    urls = "URL=http://localhost:3000\nDATABASE=postgres://me:hu!ter.2@db/app\n"
    repo.write("key", "API_TOKEN=a-sample-secret\nMODE=development\n" + urls + keys)
    plan = run(app, command)
    assert (len(plan.files), plan.waiting_on) == (1, "select_tool" if asks else None)


@pytest.mark.parametrize(
    ("command", "content"),
    [
        ("rm a.key; git checkout -q a.key; echo more >> a.key", "second\nmore\n"),
        ("git checkout -q HEAD~ a.key", "first\n"),
        ("git checkout -q HEAD~ && git checkout -q - && echo more >> a.key", "second\nmore\n"),
        ("echo more >> a.key; git diff | grep '^ second'", "second\nmore\n"),
        ("git mv -f note.txt a.key", "old\n"),
        ("echo more >> a.key; git stash -q && git stash pop", "second\nmore\n"),
        ('touch a.key; test -z "$(git status -s)" && echo clean > a.key', "clean\n"),
    ],
)
def test_a_filtered_file_that_the_agent_checks_out_is_as_the_person_sees_it(
    app, repo, command, content
):
    rot13 = "tr a-z n-za-m"
    repo.sh(f"git config filter.rot.clean '{rot13}'; git config filter.rot.smudge '{rot13}'")
    repo.sh(f"echo '*.key filter=rot' > .gitattributes; echo first > a.key; {SAVE}")
    repo.sh(f"echo second > a.key; {SAVE}")
    plan = app.plans.create_plan(
        "Go", command=command, automation_profile="ci", checks=[f"grep {content.split()[0]} a.key"]
    )
    assert (app.run(plan.id).error, repo.read("a.key")) == (None, content)


def test_gc_keeps_a_change_that_only_edited_uncommitted_lines(app, repo):
    repo.sh(BOTTOM)
    assert run(app, "sed -i s/mine/Mine/ poem.txt").processing_state == "applied"
    assert app.housekeeping.collect(0).changes == 0


def test_a_change_to_rules_that_are_behind_a_link_asks(app, repo):
    repo.sh("mkdir conf; echo 'forbidden_paths: [b]' > conf/config.yaml; ln -s conf .cleveragents")
    repo.commit()
    assert "rules for agents" in run(app, ": > .cleveragents/config.yaml").decision.reason


def test_a_file_that_was_aside_at_a_kill_outlives_git_clean(app, repo, propose):
    repo.sh(BOTTOM)
    plan, mine = propose(f"{NOTE}; rm poem.txt"), repo.files()
    assert dies("SIGKILL", 3, "apply", plan)
    assert "poem.txt" not in repo.files()
    repo.sh("git clean -qfd")
    assert app.plans.get_plan(plan).error.endswith("Nothing was applied.")
    assert repo.files() == mine


@pytest.mark.parametrize("verdict", ["exit 0", "exit 1"])
@pytest.mark.parametrize("slip", ["stash -q", "merge -q --no-ff --no-commit side", "add -u"])
def test_git_work_during_a_hook_is_not_taken_for_the_hooks(app, repo, propose, hook, slip, verdict):
    repo.sh(f"git switch -qc side; echo 1 > side; {SAVE}; git switch -q main")
    hook(
        "pre-commit",
        f"test -e ../ran && exit; : > ../ran; env -u GIT_INDEX_FILE git {slip}; {verdict}",
    )
    plan, head = propose(f"{NOTE}; echo 1 > added"), repo.sh("git rev-parse HEAD")
    if (slip, verdict) == ("add -u", "exit 0"):
        assert app.plans.apply_plan(plan, to="commit").state.landed.commit
        return
    with pytest.raises(CleverAgentsError, match=r"Nothing was applied\.") as refused:
        app.plans.apply_plan(plan, to="commit")
    assert (repo.sh("git rev-parse HEAD"), repo.read("note.txt")) == (head, "old\n")
    assert "added" not in repo.files()
    place = {"add -u": "git's index", "stash -q": "stash"}.get(slip, "merge")
    assert place in refused.value.message


def test_the_question_about_another_branch_is_a_new_one_and_switching_back_answers_it(
    app, repo, configure, propose
):
    configure("apply_to: commit")
    plan = app.plans.get_plan(propose(NOTE))
    repo.sh("git switch -qc release")
    with pytest.raises(PlanError, match="now on release"):
        app.plans.apply_plan(plan.id, digest=plan.digest)
    with pytest.raises(StaleError):
        app.plans.apply_plan(plan.id, digest=plan.digest)
    repo.sh("git switch -q main")
    assert app.plans.apply_plan(plan.id).state.landed.branch == "main"


def test_a_save_while_a_hook_fails_is_not_committed_as_its_edit(app, repo, propose, hook):
    hook("pre-commit", f"test -e ../ran && exit; : > ../ran; {BOTTOM}; exit 1")
    with pytest.raises(GitError, match=r"Nothing was applied\."):
        app.plans.apply_plan(propose(TOP), to="commit")
    assert repo.read("poem.txt") == POEM.replace("verse 38", "mine")


def test_revert_keeps_a_save_that_a_hook_staged(app, repo, propose, hook):
    hook("pre-commit", "test -e ../ran && exit; : > ../ran; sed -i s/38/7/ poem.txt; git add -u")
    app.plans.revert_plan(app.plans.apply_plan(propose(TOP), to="commit").id)
    assert repo.read("poem.txt") == POEM.replace("38", "7")


def test_a_copy_with_only_short_values_stays_out_and_a_trivial_twin_lands(cli, repo):
    repo.sh(f"echo 'local*' | tee .gitignore > .worktreeinclude; {SAVE}")
    repo.sh("echo PIN=4829 > local.env; echo {} > local.json")
    copying = ("run", "Go", "-p", "ci", "--command")
    assert "left out: a.env" in cli(*copying, "cp local.env a.env; echo {} > a.json").out
    near = cli(*copying, "(cat local.env; echo X=1) > b.env", "--json", code=FAILED).json
    assert (near["left_out"], "a.json" in repo.files()) == (["b.env"], True)


def test_a_save_in_the_instant_before_the_exchange_is_merged(app, repo, propose, monkeypatch):
    exchange, plan = files.exchange, propose(TOP)

    def save_first(*names):
        monkeypatch.setattr(files, "exchange", exchange)
        repo.sh(BOTTOM)
        return exchange(*names)

    monkeypatch.setattr(files, "exchange", save_first)
    app.plans.apply_plan(plan)
    assert {"agent", "mine"} <= set(repo.read("poem.txt").split())
    assert sorted(repo.files()) == ["note.txt", "poem.txt"]


def test_a_commit_while_the_agent_works_does_not_hide_a_discard(app, repo):
    repo.write("draft", "mine\n")
    once(app, lambda each: each.plan.work.workspace_claim, SAVE, repo)
    assert run(app, "git stash -uq").revision.discards == ("draft",)


def test_revert_names_a_file_that_had_the_change_before_apply(app, repo, propose):
    plan = propose(f"{NOTE}; {TOP}")
    repo.sh(NOTE)
    app.plans.revert_plan(app.plans.apply_plan(plan).id)
    assert any("note.txt had the change" in event.message for event in app.ledger.events(plan))
