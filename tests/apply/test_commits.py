"""`--to commit` and `--to branch`."""

import os

import pytest

from cleveragents import PlanError
from cleveragents.domain.errors import ConflictError, GitError
from tests.apply.conftest import BOTTOM, SAVE, TOP
from tests.support import POEM, need

AGENTS = POEM.replace("verse 2\n", "agent\n")
SHOUT = "sed -i s/agent/AGENT/ poem.txt"


def test_a_commit_holds_the_change_alone_and_staged_work_stays_staged(app, repo, propose):
    repo.sh(f"{BOTTOM}; echo staged > note.txt; git add -A; echo later >> poem.txt; touch ideas")
    mine, staged = repo.files(), repo.sh("git diff --cached | grep '^[+-]'")
    plan = propose(TOP)

    app.plans.apply_plan(plan, to="commit")
    assert repo.sh("git show HEAD:poem.txt") == AGENTS
    assert repo.sh("git show --name-only --format='%an%n%B'").split("\n") == [
        *("Tester", "Tidy up", "", f"CleverAgents-Plan: {plan}", "", "", "poem.txt", ""),
    ]
    assert repo.sh("git diff --cached | grep '^[+-]'") == staged

    repo.sh("echo 1 > later; git add later; git commit -qm later later")
    app.plans.revert_plan(plan)
    assert repo.sh("git log --format=%s") == 'Revert "Tidy up"\nlater\nTidy up\nwork\n'
    assert repo.sh("git diff --cached | grep '^[+-]'") == staged
    assert repo.files() == mine | {"later": (0o644, b"1\n")}


@pytest.mark.parametrize("to", ["commit", "branch"])
def test_a_change_to_uncommitted_lines_is_not_committed(app, repo, propose, to):
    repo.write("ideas", "mine\n")
    plan, mine, state = propose("echo agent >> ideas"), repo.files(), repo.git_state()
    with pytest.raises(ConflictError, match=r"ideas \(not committed\).*apply to the files"):
        app.plans.apply_plan(plan, to=to)
    assert (repo.files(), repo.git_state()) == (mine, state)


@pytest.mark.parametrize("mark", ["--skip-worktree", "--assume-unchanged"])
def test_local_edits_hidden_from_git_stay_hidden(app, repo, propose, mark):
    repo.sh(f"git update-index {mark} poem.txt; {BOTTOM}")
    app.plans.apply_plan(propose(f"{TOP}; echo new > note.txt"), to="commit")
    assert repo.sh("git diff-index HEAD; git show HEAD:poem.txt") == AGENTS
    assert "mine" in repo.read("poem.txt")


def test_a_change_that_leaves_nothing_to_commit_lands_as_files(app, repo, propose):
    repo.write("ideas", "mine\n")
    plan = propose("rm ideas")
    assert app.plans.apply_plan(plan, to="commit").state.landed.to == "files"
    app.plans.revert_plan(plan)
    assert (repo.read("ideas"), repo.sh("git rev-list --count HEAD")) == ("mine\n", "1\n")


def test_every_commit_hook_runs_from_a_relative_hooks_path(app, repo, propose, hook):
    repo.sh("git config core.hooksPath .husky")
    hook("pre-commit", "git diff --cached --name-only > ../saw", ".husky")
    hook("prepare-commit-msg", 'echo "Source: $2" >> "$1"', ".husky")
    hook("commit-msg", 'echo "Change-Id: 1" >> "$1"', ".husky")
    hook("post-commit", "git status -s poem.txt note.txt >> ../saw", ".husky")
    repo.sh("echo staged > note.txt; git add note.txt")
    app.plans.apply_plan(propose(TOP), to="commit")
    assert repo.read("../saw") == "poem.txt\nM  note.txt\n"
    assert "Source: message\nChange-Id: 1\n" in repo.sh("git log -1 --format='%(trailers)'")


def test_a_hooks_background_job_holds_nothing_up(app, repo, propose, hook):
    os.mkfifo(repo.path / "../go")
    hook("post-commit", "cat ../go &")
    assert app.plans.apply_plan(propose(TOP), to="commit").state.landed.commit
    repo.sh("echo > ../go")


@pytest.mark.parametrize("name", ["pre-commit", "commit-msg"])
def test_a_failing_hook_loses_nothing(app, repo, propose, hook, name):
    hook(name, "echo not today; exit 1")
    repo.sh(f"{BOTTOM}; git add -A")
    plan, mine, state = propose(f"{TOP}; rm note.txt"), repo.files(), repo.git_state()
    with pytest.raises(GitError, match=f"{name} hook refused the commit.\nnot today"):
        app.plans.apply_plan(plan, to="commit")
    assert (repo.files(), repo.git_state()) == (mine, state)
    assert app.plans.get_plan(plan).waiting_on == "select_tool"


def test_a_hook_that_rewrites_a_file_and_fails_leaves_the_whole_change(app, repo, propose, hook):
    hook("pre-commit", f"{SHOUT}; exit 1")
    plan, state = propose(f"{TOP}; echo 1 > new"), repo.git_state()
    with pytest.raises(GitError, match=r"made no commit.*poem.txt changed again"):
        app.plans.apply_plan(plan, to="commit")
    assert ("AGENT" in repo.read("poem.txt"), repo.read("new")) == (True, "1\n")
    assert (app.plans.get_plan(plan).state.landed.to, repo.git_state()) == ("files", state)


def test_a_hooks_formatting_is_committed_but_not_the_work_it_sweeps_up(app, repo, propose, hook):
    hook("pre-commit", f"{SHOUT}; git add -A")
    repo.sh(f"{BOTTOM}; touch ideas")
    plan, mine = propose(TOP), repo.files()
    app.plans.apply_plan(plan, to="commit")
    assert repo.sh("git show HEAD:poem.txt") == AGENTS.replace("agent", "AGENT")
    assert repo.sh("git status -s") == " M poem.txt\n?? ideas\n"
    app.plans.revert_plan(plan)
    assert (repo.files(), repo.sh("git show HEAD:poem.txt")) == (mine, POEM)


@pytest.mark.parametrize("to", ["commit", "branch"])
def test_commits_are_signed_or_not_made(app, repo, propose, to):
    need("ssh-keygen")
    repo.sh("git config gpg.format ssh; git config commit.gpgSign true")
    repo.sh("git config user.signingKey $HOME/key; git config gpg.ssh.allowedSignersFile ~/signers")
    plan, state = propose(TOP), repo.git_state()
    with pytest.raises(GitError, match="Nothing was applied"):
        app.plans.apply_plan(plan, to=to)
    assert (repo.read("poem.txt"), repo.git_state()) == (POEM, state)

    repo.sh('ssh-keygen -qt ed25519 -N "" -f ~/key; echo "tester $(cat ~/key.pub)" > ~/signers')
    commit = app.plans.apply_plan(plan, to=to).state.landed.commit
    assert repo.sh(f"git log -1 --format=%G? {commit}") == "G\n"


def test_a_missing_identity_is_named_before_anything_is_written(app, repo, propose):
    repo.sh("git config --global --remove-section user; git config user.useConfigOnly true")
    with pytest.raises(GitError, match=r"user\.name"):
        app.plans.apply_plan(propose(TOP), to="commit")
    assert repo.read("poem.txt") == POEM


def test_a_locked_index_stops_the_commit_and_keeps_its_lock(app, repo, propose, hook):
    hook("pre-commit", "touch .git/index.lock")
    plan, state = propose(TOP), repo.git_state()
    with pytest.raises(GitError, match=r"index\.lock"):
        app.plans.apply_plan(plan, to="commit")
    repo.sh("rm .git/index.lock")
    assert (repo.read("poem.txt"), repo.git_state()) == (POEM, state)


def test_a_commit_made_meanwhile_is_not_dropped(app, repo, propose, hook):
    hook("pre-commit", "git update-ref HEAD $(git commit-tree -p HEAD -m mine HEAD^{tree})")
    with pytest.raises(GitError, match="Nothing was applied"):
        app.plans.apply_plan(propose(TOP), to="commit")
    assert (repo.sh("git log --format=%s"), repo.sh("git status -s")) == ("mine\nwork\n", "")


def test_a_conflict_left_by_a_stash_is_not_resolved_by_a_commit(app, repo, propose):
    repo.sh(f"echo 1 >> poem.txt; git stash -q; echo 2 >> poem.txt; {SAVE}; ! git stash pop")
    with pytest.raises(PlanError, match="middle of a merge"):
        app.plans.apply_plan(propose(TOP), to="commit")


def test_a_branch_leaves_the_checkout_alone_and_revert_deletes_it(app, repo, propose, configure):
    configure("apply_to: branch\nafter_apply: [touch ran]")
    repo.sh(f"{BOTTOM}; git add -A")
    plan, mine, state = propose(TOP), repo.files(), repo.git_state()
    app.plans.apply_plan(plan)
    assert (repo.sh(f"git show cleveragents/{plan}:poem.txt"), repo.files()) == (AGENTS, mine)
    app.plans.revert_plan(plan)
    assert repo.git_state() == state


@pytest.mark.parametrize(
    "use",
    [
        "git checkout -q $B",
        "git merge -q $B",
        "git checkout -q $B; git commit -qm mine --allow-empty; git checkout -q main",
    ],
)
def test_revert_keeps_a_branch_that_the_person_has_used(app, repo, propose, use):
    plan = app.plans.apply_plan(propose(TOP), to="branch")
    repo.sh(f"B={plan.state.landed.branch}; {use}")
    state = repo.git_state()
    with pytest.raises(PlanError, match=f"git revert {plan.state.landed.commit}"):
        app.plans.revert_plan(plan.id)
    assert repo.git_state() == state


def test_a_project_can_make_commits_its_default(app, cli, repo, propose):
    cli("config", "set", "apply_to", "commit", "--project")
    repo.commit()
    assert app.plans.apply_plan(propose(TOP)).state.landed.to == "commit"
    assert app.plans.apply_plan(propose(BOTTOM), to="files").state.landed.to == "files"


def test_a_commit_that_the_next_one_would_undo_is_refused(app, repo, propose):
    repo.sh("sed -i 's/^verse 2$/staged/' poem.txt; git add -A; git show HEAD:poem.txt > poem.txt")
    plan, state = propose(TOP), repo.git_state()
    with pytest.raises(ConflictError, match=r"what you have staged: poem\.txt"):
        app.plans.apply_plan(plan, to="commit")
    assert (repo.read("poem.txt"), repo.git_state()) == (POEM, state)


def test_an_empty_branch_is_not_made(app, repo, propose):
    repo.write("ideas", "mine\n")
    with pytest.raises(PlanError, match="branch would be empty"):
        app.plans.apply_plan(propose("rm ideas"), to="branch")
    assert repo.sh("git branch") == "* main\n"


def test_revert_on_a_branch_that_lacks_the_commit_names_the_one_that_has_it(app, repo, propose):
    plan = app.plans.apply_plan(propose(TOP), to="commit").id
    repo.sh("git switch -qc other HEAD~")
    with pytest.raises(PlanError, match="seems to be in main"):
        app.plans.revert_plan(plan)
    repo.sh("git switch -q main")
    app.plans.revert_plan(plan)
    assert repo.sh("git show HEAD:poem.txt") == POEM


def test_a_commit_that_was_rewritten_and_pruned_can_still_be_reverted(app, repo, propose):
    plan = app.plans.apply_plan(propose(TOP), to="commit").id
    repo.sh("git commit -q --amend -m new; git reflog expire --expire=now --all; git prune")
    app.plans.revert_plan(plan)
    assert (repo.sh("git show HEAD:poem.txt"), repo.sh("git status -s")) == (POEM, "")


def test_a_hook_that_empties_the_message_calls_the_commit_off(app, repo, propose, hook):
    hook("commit-msg", ': > "$1"')
    plan, mine, state = propose(TOP), repo.files(), repo.git_state()
    with pytest.raises(GitError, match="emptied"):
        app.plans.apply_plan(plan, to="commit")
    assert (repo.files(), repo.git_state()) == (mine, state)
