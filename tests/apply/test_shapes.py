"""Exact bytes in repositories as people keep them, whichever way a change lands."""

import pytest

from cleveragents import PlanError
from cleveragents.domain.errors import ConflictError
from tests.apply.conftest import SAVE, SUBMODULE, TOP, by_hand, folders_in
from tests.support import files_in, need

FOLDERS = f"mkdir -p x y/z; echo 1 | tee x/f y/f y/z/f; {SAVE}"
CLONE = "mv .git ../origin.git; rm -rf ./*; git clone -q {} file://$PWD/../origin.git ."
BINARY = r"printf '\0\1' > new.bin"
ROT13 = "tr a-z n-za-m"
DIVERGED = (
    f"git checkout -qb side; echo side > note.txt; {SAVE};"
    f"git checkout -q main; echo main > note.txt; {SAVE}"
)
IS_CLEAN = 'dirt=$(git status -s) && test -z "$dirt" || exit 1'
OTHER_INDEX = "cp $(git rev-parse --git-path index) ../i || :; export GIT_INDEX_FILE=$PWD/../i"
STAGE_ALL = "git add -A --sparse; git write-tree"

SHAPES = {
    "autocrlf": (
        "git config core.autocrlf true; rm *.txt; git checkout -q .",
        r"sed -i 's/^verse 2\r/agent\r/' poem.txt; printf 'a\r\n' > new.txt",
    ),
    "crlf committed before autocrlf": (
        rf"printf 'a\r\nb\r\n' > w; {SAVE}; git config core.autocrlf input",
        "sed -i s/b/c/ w",
    ),
    "eol attribute and byte order mark": (
        rf"echo '*.bat eol=crlf' > .gitattributes; printf '\357\273\277a\r\nb\r\n' > w.bat; {SAVE}",
        "sed -i s/b/c/ w.bat",
    ),
    "working-tree-encoding": (
        r"echo 'u text working-tree-encoding=UTF-16LE' > .gitattributes;"
        rf"printf 'a\0\n\0' > u; {SAVE}",
        r"printf 'b\0\n\0' >> u",
    ),
    "filter run by relative path": (
        f"mkdir bin; echo '{ROT13}' > bin/rot; echo '*.key filter=rot' > .gitattributes;"
        "git config filter.rot.clean 'sh bin/rot'; git config filter.rot.smudge 'sh bin/rot';"
        f"echo secret > a.key; {SAVE}",
        "echo more >> a.key; echo hidden > b.key",
    ),
    "lfs": (
        f"git lfs install --local --skip-repo; git lfs track '*.bin'; seq 999 > big.bin; {SAVE}",
        f"seq 5000 >> big.bin; {BINARY}",
    ),
    "names": (
        r"""touch -- -rf ':(top)x' '*' 'a\b' 'q"' 测;"""
        rf"""touch "$(printf 'caf\351')" "$(printf 'a\nb')"; {SAVE}""",
        r"""for f in ./*; do echo x >> "$f"; done; mkdir :d; echo y > "$(printf ':d/\377\t ')" """,
    ),
    "modes, links and renames": (
        f"ln -s note.txt l; ln -s nowhere m; echo x > run; chmod +x run; {SAVE}",
        f"mv poem.txt p; chmod +x note.txt; chmod -x run; ln -sf p l; rm m; echo m > m; {BINARY}",
    ),
    "file to folder": (":", "mv poem.txt p; mkdir -p poem.txt/a; mv p poem.txt/a/b"),
    "folder to file": (FOLDERS, "rm -r y; echo file > y"),
    "folder to link": (FOLDERS, "rm -r y; ln -s x y"),
    "link to folder": (f"{FOLDERS}; ln -s x l; {SAVE}", "rm l; mkdir l; echo 2 > l/f"),
    "emptied folder": (FOLDERS, "rm -r y"),
    "detached": ("git checkout -q --detach", TOP),
    "unborn": ("rm -rf .git ./*; git init -q", "mkdir d; echo 1 > d/f"),
    "sparse": (f"{FOLDERS}; git sparse-checkout set --no-cone /x", "echo 2 > x/f; echo 3 > new"),
    "sparse index": (f"{FOLDERS}; git sparse-checkout set --sparse-index x", "echo 2 > x/f"),
    "shallow": (f"{FOLDERS}; {CLONE.format('--depth 1')}", TOP),
    "partial": (
        f"echo far > far; mkdir d; mv far d; {SAVE}; git config uploadpack.allowFilter true;"
        f"{CLONE.format('--filter=blob:none --sparse')}; rm -rf ../origin.git",
        TOP,
    ),
    "shared": ("mv .git ../origin.git; rm ./*; git clone -q --shared ../origin.git .", TOP),
    "split index": ("git config core.splitIndex true; git update-index --split-index", TOP),
    "sha256": (f"rm -rf .git; git init -q --object-format=sha256; {SAVE}", f"rm note*; {BINARY}"),
    "linked worktree": (
        "mkdir ../first; mv .git ./* ../first; git -C ../first worktree add -q $PWD",
        TOP,
    ),
    "beside a submodule": (SUBMODULE, "cat lib/f >> note.txt"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_change_lands_exactly_and_comes_out_again(app, repo, propose, tmp_path, shape):
    setup, command = SHAPES[shape]
    if shape == "lfs":
        need("git-lfs")
    repo.sh(setup)
    before = (repo.files(), folders_in(repo.path))
    expected = by_hand(command, repo.path, tmp_path / "copy")
    tree = repo.sh(f"cd ../copy; {OTHER_INDEX}; {STAGE_ALL}")

    for to in ("files", "branch", "commit"):
        # A workspace's git has none of the person's filters but LFS.
        plan = propose(command if "filter" in shape else f"{IS_CLEAN}; {command}")
        landing = app.plans.apply_plan(plan, to=to).state.landed
        assert repo.files() == (before[0] if to == "branch" else expected)
        if to != "files":
            assert repo.sh(f"git rev-parse {landing.commit}^{{tree}}") == tree
            assert repo.sh("git status -s") == ""
        app.plans.revert_plan(plan)
        assert (repo.files(), folders_in(repo.path)) == before
        assert repo.sh("git status -s") == ""

    (tmp_path / "patch").write_bytes(app.changes.patch(app.plans.get_plan(plan)))
    repo.sh("git apply ../patch")
    assert repo.sh(STAGE_ALL) == tree


def test_a_command_starts_in_the_persons_folder_which_outlasts_its_files(app, repo, monkeypatch):
    repo.sh(FOLDERS)
    monkeypatch.chdir(repo.path / "x")
    plan = app.plans.create_plan("Move", command="mv f ../g", automation_profile="full-auto")
    assert app.run(plan.id).files == ["g", "x/f"]
    assert (repo.read("g"), list((repo.path / "x").iterdir())) == ("1\n", [])


def test_revert_restores_a_private_folder_and_file_with_their_modes(app, repo, propose):
    repo.write("keys/id", "secret\n", 0o600)
    (repo.path / "keys").chmod(0o700)
    app.plans.revert_plan(app.plans.apply_plan(propose("rm -r keys")).id)
    assert repo.sh("stat -c %a keys keys/id").split() == ["700", "600"]


def test_an_edit_in_a_submodule_lands_in_its_files_but_in_no_commit(app, repo, propose):
    repo.sh(SUBMODULE)
    plan = propose("echo more >> lib/f")
    for to in ("commit", "branch"):
        with pytest.raises(ConflictError, match=r"lib/f \(inside the submodule lib\)"):
            app.plans.apply_plan(plan, to=to)
    app.plans.apply_plan(plan)
    assert repo.sh("git -C lib status -s") == " M f\n"
    app.plans.revert_plan(plan)
    assert repo.sh("git status -s") == ""


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_half_way_through_an_operation_only_a_commit_is_refused(app, repo, propose, operation):
    repo.sh(f"{DIVERGED}; ! git {operation} side")
    before, state = repo.files(), repo.git_state()
    plan = propose(TOP)
    with pytest.raises(PlanError, match=f"middle of a {operation}"):
        app.plans.apply_plan(plan, to="commit")
    assert repo.files() == before
    app.plans.apply_plan(plan)
    assert ("agent" in repo.read("poem.txt"), repo.git_state()) == (True, state)
    assert app.plans.apply_plan(propose("echo 1 > new"), to="branch").state.landed.branch


def test_an_agent_can_check_out_an_lfs_file_again(app, repo, propose):
    need("git-lfs")
    repo.sh(SHAPES["lfs"][0])
    plan = propose("rm big.bin; git checkout -q big.bin; wc -l < big.bin > note.txt")
    assert app.plans.apply_plan(plan).files == ["note.txt"]
    assert repo.read("note.txt") == "999\n"


def test_a_rename_that_the_disk_cannot_tell_apart_does_not_delete_the_file(app, repo, propose):
    plan = propose("mv note.txt Note.txt")
    repo.sh("ln note.txt Note.txt")  # As a disk that ignores letter case shows it.
    before = files_in(repo.path)
    with pytest.raises(ConflictError, match=r"another name for note\.txt"):
        app.plans.apply_plan(plan)
    assert repo.files() == before
