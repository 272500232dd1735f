"""The pages, in real Chromium."""

import shlex

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import clean_environment, need

HTML = "<img src=x onerror=alert(1)><script>alert(2)</script></pre></table>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program, env = need("chromium"), clean_environment(tmp_path_factory.mktemp("chromium"))
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, env=env, args=[only_loopback])


@pytest.fixture
def page(browser, server):
    """Signed in by the owner's link. No script may fail, raise an alert or leave the server."""
    slips = []
    with browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: slips.append(error))
        page.on("dialog", lambda dialog: (slips.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security" in line.text and slips.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(server.url) or slips.append(sent.url))
        page.goto(server.link)
        expect(page.locator("h1")).to_have_text("Inbox")
        yield page
    assert slips == []


def visit(page, path):
    page.goto(path)
    expect(page.locator("main")).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def confirm(page, name):
    button(page.get_by_role("dialog"), name).click()


def test_a_plan_is_started_taken_through_both_gates_in_part_and_reverted(page, repo):
    page.get_by_role("link", name="New plan").click()
    page.get_by_role("textbox", name="Task").fill("Write two notes")
    page.get_by_label("Command").fill("echo new > note.txt; echo new > other.txt")
    page.get_by_role("textbox", name="Checks").fill("cat poem.txt")
    button(page, "Start the plan").click()

    button(page, "Approve and execute").click()
    expect(page.locator("#file-0 .diff .added")).to_have_text("new")
    expect(page.locator("#question")).to_contain_text("1 check passed")
    page.get_by_label("Apply other.txt").uncheck()
    expect(page.locator("#chosen")).to_have_text("1 of 2 files chosen")
    assert repo.read("note.txt") == "old\n"
    button(page, "Approve and apply").click()
    expect(page.locator("#status")).to_have_text("applied in part")
    assert repo.read("note.txt") == "new\n"
    assert "other.txt" not in repo.files()
    expect(page.locator(".timeline .approved").first).to_contain_text("tester")

    button(page, "Revert").click()
    confirm(page, "Revert")
    expect(page.locator("#status")).to_have_text("reverted")
    assert repo.read("note.txt") == "old\n"


def test_a_browser_keeps_no_cookie_for_another_port_to_receive(page):
    assert page.context.cookies() == []


def test_the_patch_is_downloaded_whole(page, server):
    plan = server.admin.propose("printf '\\377\\n' > note.txt")
    visit(page, f"/plans/{plan['id']}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download patch").click()
    assert download.value.suggested_filename == f"{plan['id']}.patch"
    assert b"+\xff\n" in download.value.path().read_bytes()


def redo(server, repo, plan):
    """Someone else has the work done again, and it comes out differently."""
    repo.write("poem.txt", "another poem\n")
    server.approver.move(plan, "retry")
    server.approver.until(plan, waiting_on="select_tool")


def test_an_open_page_is_never_given_a_new_change(page, server, repo):
    plan = server.admin.propose("head -1 poem.txt > note.txt")
    visit(page, f"/plans/{plan['id']}")
    expect(page.locator(".diff .added")).to_have_text("verse 1")
    redo(server, repo, plan)
    expect(page.get_by_role("alert")).to_contain_text("has moved on")
    expect(button(page, "Approve and apply")).to_be_hidden()
    expect(page.locator(".diff .added")).to_have_text("verse 1")

    page.get_by_role("link", name="Show the latest").click()
    expect(page.locator(".diff .added")).to_have_text("another poem")
    expect(button(page, "Approve and apply")).to_be_visible()


def test_a_page_that_missed_the_news_cannot_approve(page, server, repo):
    plan = server.admin.propose("head -1 poem.txt > note.txt")
    page.route("**/api/events*", lambda route: None)
    visit(page, f"/plans/{plan['id']}")
    redo(server, repo, plan)
    button(page, "Approve and apply").click()
    expect(page.locator("#toast")).to_contain_text("Your answer was not used")
    expect(page.locator("#stale")).to_be_visible()
    assert server.admin.read(plan)["waiting_on"] == "select_tool"


def test_html_stays_text_everywhere_at_a_phones_width(page, server):
    name, content = shlex.quote('"><img src=x>\r.html'), shlex.quote(f"{HTML}\u202e{'w' * 300}")
    check = f"echo {shlex.quote(HTML)}"
    plan = server.admin.propose(f"echo {content} > {name}; touch b", task=HTML, checks=[check])
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/", "/new", "/profiles", f"/plans/{plan['id']}"):
        visit(page, path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("h1")).to_contain_text(HTML)
    expect(page.locator("#file-0 .path")).to_have_text('"><img src=x>\\r.html')
    expect(page.locator("#file-0 .diff .added")).to_contain_text(f"{HTML}\\u202e")
    expect(page.locator(".checks .output")).to_have_text(HTML)
    expect(page.locator("main img, main script")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(button(page, "Approve and apply")).to_be_in_viewport()

    page.get_by_label("Apply b").uncheck()
    button(page, "Approve and apply").click()
    landed = server.admin.until(plan, processing_state="applied")["landed"]
    assert landed["paths"] == ['"><img src=x>\r.html']


def test_the_keyboard_goes_from_a_live_inbox_to_an_approval(page, server, repo):
    plan = server.admin.propose("echo new > note.txt; echo new > other.txt")
    expect(page.locator(".row")).to_contain_text("waiting: change")
    for key in ("j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#question")).to_be_visible()
    for key in "jxa":
        page.keyboard.press(key)
    expect(button(page, "Approve and apply")).to_be_focused()
    assert server.admin.read(plan) == plan
    page.keyboard.press("Enter")
    assert server.admin.until(plan, processing_state="applied")["landed"]["paths"] == ["other.txt"]


def test_a_plan_is_paused_resumed_given_a_profile_revised_and_rejected(page, server, configure):
    configure("""agents: {echo: {command: 'echo "$CLEVERAGENTS_TASK" > note.txt'}}""")
    plan = server.admin.propose(None, agent="echo")
    visit(page, f"/plans/{plan['id']}")
    page.keyboard.press("p")
    button(page, "Resume").click()
    expect(page.locator(".timeline .resumed")).to_be_visible()
    page.get_by_label("More").click()
    button(page, "Change the profile").click()
    page.get_by_role("combobox").select_option("trusted")
    confirm(page, "Change")
    expect(page.locator("#details")).to_contain_text("trusted")

    button(page, "Revise").click()
    page.get_by_role("textbox").fill("Rhyme it")
    confirm(page, "Send back")
    expect(page.locator(".diff .added").last).to_have_text("Rhyme it")
    button(page, "Reject").click()
    confirm(page, "Reject")
    expect(page.locator("#status")).to_have_text("cancelled")


def test_an_admin_edits_a_command_and_lands_it_over_its_failed_check(page, server, repo):
    plan = server.admin.start("true", "manual", checks=["echo Not good; false"])
    visit(page, f"/plans/{server.admin.until(plan, waiting_on='create_tool')['id']}")
    page.get_by_label("More").click()
    button(page, "Edit the strategy").click()
    page.get_by_role("textbox").fill("echo edited > note.txt")
    confirm(page, "Save")
    expect(page.locator(".command")).to_have_text("echo edited > note.txt")
    button(page, "Approve and execute").click()
    expect(page.locator(".checks .output")).to_have_text("Not good")
    expect(page.locator("#approve")).to_have_count(0)
    page.get_by_label("More").click()
    button(page, "Apply, skipping the checks").click()
    page.get_by_label("Skip the checks").check()
    confirm(page, "Apply anyway")
    expect(page.locator("#status")).to_have_text("applied")
    assert repo.read("note.txt") == "edited\n"


def test_a_large_change_loads_each_diff_as_it_is_opened(page, server):
    plan = server.admin.propose("for n in $(seq 100 299); do echo line $n > $n.txt; done")
    visit(page, f"/plans/{plan['id']}")
    expect(page.locator(".files li")).to_have_count(200)
    expect(page.locator("#file-199 .diff")).to_have_count(0)
    page.get_by_role("link", name="299.txt").click()
    expect(page.locator("#file-199 .diff .added")).to_have_text("line 299")
    assert page.locator(".diff").count() < 100


def test_a_custom_profile_is_made_edited_and_deleted(page, app):
    visit(page, "/profiles")
    expect(page.locator("tbody tr")).to_have_count(8)
    button(page, "Copy review").click()
    page.get_by_role("textbox", name="Name").fill("no namespace")
    confirm(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("not a valid profile name")
    page.get_by_role("textbox", name="Name").fill("team/bold")
    confirm(page, "Create")
    button(page, "Edit team/bold").click()
    page.get_by_role("spinbutton", name="Apply").fill("0.9")
    confirm(page, "Save")
    expect(page.locator("tbody tr").last).to_contain_text("≥ 90%")
    assert app.profiles.get_profile("team/bold").select_tool == 0.9
    button(page, "Edit team/bold").click()
    confirm(page, "Delete…")
    button(page, "Delete").click()
    expect(page.locator("tbody tr")).to_have_count(8)


def test_a_long_description_leaves_room_for_the_thresholds(page, app):
    app.profiles.create_profile({"name": "team/long", "description": "w" * 300})
    visit(page, "/profiles")
    expect(page.get_by_role("columnheader", name="Revert")).to_be_in_viewport()


def test_a_link_to_a_plan_leads_there_after_signing_in_and_a_viewer_has_no_buttons(page, server):
    plan = server.admin.propose()
    page.get_by_label("Signed in as tester").click()
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    visit(page, f"/plans/{plan['id']}")
    page.get_by_label("Token").fill(server.viewer.token)
    button(page, "Sign in").click()
    expect(page.locator("#question")).to_contain_text("Apply this change?")
    expect(page.locator("main button")).to_have_count(0)


def test_a_choice_of_files_outlasts_a_failed_apply_and_no_flag_is_shown(page, server, repo):
    plan = server.admin.propose("echo new | tee note.txt other.txt", checks=["test -e other.txt"])
    visit(page, f"/plans/{plan['id']}")
    page.get_by_label("Apply other.txt").uncheck()
    button(page, "Approve and apply").click()
    expect(page.locator("#status")).to_have_text("apply failed")
    page.reload()
    expect(page.locator("#question")).to_contain_text("1 check failed")
    expect(page.get_by_label("Apply other.txt")).not_to_be_checked()
    assert "--" not in page.locator("main").inner_text()

    page.get_by_label("Apply other.txt").check()
    button(page, "Approve and apply").click()
    expect(page.locator("#status")).to_have_text("applied")
    assert repo.read("other.txt") == "new\n"


def test_the_page_has_the_evidence_and_a_checks_whole_output(page, server):
    plan = server.admin.propose("echo new > note.txt", checks=["seq 9000; grep new note.txt"])
    visit(page, f"/plans/{plan['id']}")
    expect(page.locator("#evidence")).to_contain_text("which failed before")
    page.locator(".checks summary").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the whole output").click()
    assert len(download.value.path().read_text().splitlines()) == 9001
