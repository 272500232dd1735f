"""Any tree, any edits by an agent, and any edits by a person meanwhile."""

import os
import shutil

from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from cleveragents.domain.errors import ConflictError
from tests.support import files_in

PATHS = st.sampled_from(["a", "a/b", "a/b/c", "d/e", "-f", os.fsdecode(b"g\xff\n")])
SLOTS = (1, 8, 15)
MODES = st.sampled_from([0o644, 0o755, 0o600])
ENDINGS = st.sampled_from([b"\n", b"\r\n", b"\xe9\n", b"\0\n"])
MAKE = st.tuples(st.just("make"), PATHS, st.tuples(ENDINGS, MODES))
LINK = st.tuples(st.just("link"), PATHS, st.sampled_from(["d", "nowhere"]))
# These choose among the files that are there, so that the two sides often meet in one.
WHICH = st.integers(0, 2)
LINE = st.tuples(st.just("line"), WHICH, st.sampled_from(SLOTS))
OTHER = st.tuples(st.sampled_from(["delete", "chmod"]), WHICH, MODES)
EDITS = st.tuples(st.lists(LINE, max_size=2), st.lists(MAKE | LINK | OTHER, max_size=2)).map(
    lambda kinds: kinds[0] + kinds[1]
)


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def edit(root, edits, who):
    """Every line that `who` writes bears their name."""
    for number, (kind, where, detail) in enumerate(edits):
        mark = b"%s%d" % (who, number)
        if kind in ("make", "link"):
            path = root / where
            for folder in reversed(path.relative_to(root).parents[:-1]):
                if (root / folder).is_symlink() or not (root / folder).is_dir():
                    clear(root / folder)
                    (root / folder).mkdir()
            clear(path)
            if kind == "link":
                path.symlink_to(detail)
            else:
                path.write_bytes(b"".join(b"%s-%d%s" % (mark, n, detail[0]) for n in range(18)))
                path.chmod(detail[1])
        elif names := sorted(name for name, file in files_in(root).items() if type(file) is tuple):
            path = root / names[where % len(names)]
            if kind == "line":
                lines = path.read_bytes().split(b"\n")
                path.write_bytes(b"\n".join([*lines[:detail], mark, *lines[detail + 1 :]]))
            elif kind == "chmod":
                path.chmod(detail)
            else:
                path.unlink()


def lines_by(who, tree):
    files = ((name, file[1]) for name, file in tree.items() if type(file) is tuple)
    return {(name, line) for name, text in files for line in text.split(b"\n") if who in line}


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    tree=st.lists(MAKE, min_size=1, max_size=4),
    links=st.lists(LINK, max_size=1),
    staged=st.booleans(),
    agents=EDITS,
    persons=EDITS,
)
def test_apply_merges_or_writes_nothing_and_revert_restores_every_byte(
    app, repo, tree, links, staged, agents, persons
):
    for name in set(os.listdir()) - {".git"}:
        clear(repo.path / name)
    edit(repo.path, links + tree, b"base")
    if staged:
        repo.sh("git add -A")
    base, index = repo.files(), (repo.path / ".git/index").read_bytes()

    plans = app.plans
    plan = plans.create_plan("Edit", command="true", automation_profile="review").id
    plans.start_strategize(plan)
    plans.complete_strategize(plan)
    plans.start_execute(plan)
    workspace = plans.workspace(plan)
    assert files_in(workspace) == base
    edit(workspace, agents, b"agent")
    theirs = files_in(workspace)
    plans.complete_execute(plan)
    edit(repo.path, persons, b"person")
    mine = repo.files()

    def changed(side):
        return {name for name in {*base, *side} if base.get(name) != side.get(name)}

    try:
        plans.apply_plan(plan)
    except ConflictError:
        event("conflict")
        assert repo.files() == mine
        tops = [{name.split("/")[0] for name in changed(side)} for side in (mine, theirs)]
        assert tops[0] & tops[1], "the two sides never met"
        return

    merged, both = repo.files(), changed(mine) & changed(theirs)
    event("merged within a file" if both else "merged")
    for name in {*base, *mine, *theirs, *merged} - both:
        assert merged.get(name) == (theirs if name in changed(theirs) else mine).get(name)
    assert lines_by(b"person", merged) == lines_by(b"person", mine)
    assert lines_by(b"agent", merged) == lines_by(b"agent", theirs)

    plans.revert_plan(plan)
    assert (repo.files(), (repo.path / ".git/index").read_bytes()) == (mine, index)
