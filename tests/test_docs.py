"""The manual's examples run, its references are current, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import pytest

from cleveragents.config import documents, files
from cleveragents.domain.profile import AutomationProfile
from docs.generate import PAGES

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BREAK = "<next command>"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in MANUAL if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pages_with("console")
def test_each_command_prints_what_the_page_shows(page, env, tmp_path):
    text = "".join(blocks(page, "console"))
    steps = re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    script = "".join(re.sub("(?m)^> ", "", command) + f'echo "{BREAK}$?"\n' for command, _ in steps)
    ran = subprocess.run(
        ["bash", "-c", f"exec 2>&1 </dev/null\n{script}"],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    results = re.findall(rf"(.*?){BREAK}(\d+)\n", ran.stdout, re.DOTALL)
    for (command, shown), (printed, code) in zip(steps, results, strict=True):
        assert code in ("0", "3") or "failed" in shown, (command, printed)
        lines = iter(printed.splitlines())
        assert all(line in lines for line in shown.splitlines()), (command, printed)


@pages_with("yaml")
def test_each_file_is_valid(page):
    for block in blocks(page, "yaml"):
        document = documents.load(block.encode(), page)
        if "task" in document:
            assert files.parse_action(document, page).name
        elif "name" in document:
            assert documents.convert(document, AutomationProfile, page).name
        elif "steps" not in document:
            assert files.parse_config(page, block.encode()).keys


@pages_with("python")
def test_each_program_runs(page, repo, env):
    program = "".join(blocks(page, "python"))
    ran = subprocess.run(["python", "-c", program], env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", PAGES)
def test_the_references_are_current(page):
    assert (ROOT / "docs" / page).read_text() == PAGES[page](), "run docs/generate.py"


def test_every_link_leads_somewhere():
    for page in MANUAL:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, (page.name, target, anchor)
