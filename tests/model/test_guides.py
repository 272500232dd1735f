"""The project's guides and skills reach the model."""

from pathlib import Path

from tests.model_server import call, propose


def opening(bench):
    bench.strategize(propose())
    return bench.server.requests[0].prompts[0]


def test_each_guide_above_the_person_is_given_once_with_its_imports(bench, tmp_path):
    (tmp_path / "outside.md").write_text("Far away.")
    bench.tree.write("AGENTS.md", "Use tabs.")
    bench.tree.write("CLAUDE.md", "@AGENTS.md, @docs/a.md. @../outside.md `see @docs/c.md` me@b.md")
    bench.tree.write("docs/a.md", "First. @b.md")
    bench.tree.write("docs/b.md", "Second. @a.md")
    bench.tree.write("docs/c.md", "Only named.")
    bench.tree.write("api/CLAUDE.local.md", "Mind the routes.")
    bench.layout["folder"] = "api"
    text = opening(bench)
    given = ("Use tabs.", "First.", "Second.", "Mind the routes.", "Far away.", "Only named.")
    assert [text.count(each) for each in given] == [1, 1, 1, 1, 0, 0]


def test_a_nested_guide_comes_with_the_first_file_below_it(bench):
    bench.tree.write("web/AGENTS.md", "Use hooks.")
    bench.tree.write("web/src/app.js", "one\n")
    results = bench.results(*[call("read", path="web/src/app.js")] * 2)
    assert results == ["1\tone\n\n\nGuide web/AGENTS.md:\nUse hooks.", "1\tone\n"]


def test_a_nested_guide_comes_before_the_first_edit_below_it(bench):
    bench.tree.write("web/AGENTS.md", "Use hooks.")
    write = call("write", path="web/app.js", content="x")
    first, second = bench.results(write, write)
    assert (first[:12], first[-10:], second) == ("Not done yet", "Use hooks.", "Not run.")
    assert bench.results(write) == ["Done."]


def test_a_long_guide_is_cut_at_its_end_and_both_are_told(bench):
    bench.tree.write("AGENTS.md", "A rule.\n" * 9000)
    assert "Read AGENTS.md from line 4001" in opening(bench)
    assert "AGENTS.md is too long" in bench.supervisor.shown


def test_skills_are_listed_and_read_on_demand(bench, env):
    (own := Path(env["HOME"], ".agents/skills/tides")).mkdir(parents=True)
    (own / "SKILL.md").write_text(
        "---\r\nname: tides\r\ndescription: >\r\n  At sea\r\n---\r\nRun it."
    )
    (own / "table").write_text("noon\n")
    bench.tree.write(".claude/skills/ship/SKILL.md", "---\ndescription: Use: to ship\n---\nTag it.")
    bench.tree.write(".claude/skills/notes/README.md", "")
    skill, table = bench.results(
        call("skill", name="tides"), call("run", command=f"cat {own}/table")
    )
    assert (skill, table[:5]) == (f"Its files are in {own}.\n\nRun it.", "noon\n")
    first = bench.server.requests[0].prompts[0]
    assert ("- tides: At sea\n- ship: Use: to ship\n" in first, "Tag it." in first) == (True, False)
