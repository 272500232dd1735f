"""What each page reads."""

import mimetypes
from functools import partial
from pathlib import Path
from typing import Any

from litestar import Response, get
from litestar.datastructures import CacheControlHeader
from litestar.exceptions import NotFoundException
from litestar.params import FromPath, FromQuery

from cleveragents.domain.errors import CleverAgentsError, StaleError
from cleveragents.domain.plan import Plan
from cleveragents.domain.project import Project
from cleveragents.server.callers import PUBLIC, CallersDesk
from cleveragents.server.pages import diff
from cleveragents.server.pages.choices import choices
from cleveragents.server.pages.rendering import Html, render
from cleveragents.services.team.desk import Desk
from cleveragents.services.team.inbox import Tray, page

page_at = partial(get, sync_to_thread=True, media_type="text/html")

INBOX_ROWS = {Tray.WAITING: 20, Tray.STOPPED: 5, Tray.ACTIVE: 10, Tray.ENDED: 5}
TRAY_ROWS = 50
# The page fetches the rest, so that its first paint does not wait on the size of the change.
FIRST_FILES = 8
LATEST_EVENTS = 40
STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}


@page_at("/")
def inbox(
    desk: CallersDesk, tray: FromQuery[Tray | None] = None, before: FromQuery[str | None] = None
) -> Html:
    wanted = {tray: TRAY_ROWS} if tray else INBOX_ROWS
    pages = {
        each: page(desk.app.ledger, each, rows, before=before) for each, rows in wanted.items()
    }
    return render("inbox.html", me=desk.caller, pages=pages, only=tray)


@page_at("/plans/{plan_id:str}")
def plan_page(desk: CallersDesk, plan_id: FromPath[str], log: FromQuery[bool] = False) -> Html:
    app = desk.app
    plan = app.plans.get_plan(plan_id)
    events = app.ledger.events(plan.id)
    profile = app.gatekeeper.profile_in_force(plan)
    return render(
        "plan.html",
        me=desk.caller,
        plan=plan,
        profile=profile,
        can=choices(plan, profile, desk.caller),
        profiles=app.profiles.list_profiles(),
        output=app.ledger.output(plan.id).tail,
        events=events if log else events[-LATEST_EVENTS:],
        earlier=0 if log else max(len(events) - LATEST_EVENTS, 0),
        files=diff.entries(plan, stop=FIRST_FILES),
    )


@page_at("/plans/{plan_id:str}/changes/{digest:str}/files")
def later_files(desk: CallersDesk, plan_id: FromPath[str], digest: FromPath[str]) -> Html:
    plan = _with_change(desk, plan_id, digest)
    return render("files.html", plan=plan, files=diff.entries(plan, start=FIRST_FILES))


@page_at("/plans/{plan_id:str}/changes/{digest:str}/files/{position:int}")
def file_diff(
    desk: CallersDesk, plan_id: FromPath[str], digest: FromPath[str], position: FromPath[int]
) -> Html:
    plan = _with_change(desk, plan_id, digest)
    file, patch = desk.app.changes.file(plan, position), desk.app.changes.file_patch(plan, position)
    _with_change(desk, plan_id, digest)  # It may have been replaced while it was being read.
    return render("diff.html", plan=plan, shown=diff.file_rows(file, patch))


@page_at("/new")
def new_plan(desk: CallersDesk, project: FromQuery[str | None] = None) -> Html:
    app = desk.app
    projects = {each.name: each for each in app.projects.list()}
    here = app.projects.here() if desk.caller.is_admin else None
    if here and here not in projects.values():
        projects[here.location] = here
    chosen = project if project in projects else next(iter(projects), None)
    return render(
        "new.html",
        me=desk.caller,
        projects=projects,
        chosen=chosen,
        **_on_offer(desk, projects[chosen] if chosen else None),
        profiles=app.profiles.list_profiles(),
    )


@page_at("/profiles")
def profiles(desk: CallersDesk) -> Html:
    return render("profiles.html", me=desk.caller, profiles=desk.app.profiles.list_profiles())


@page_at("/sign-in", opt=PUBLIC)
def sign_in_form() -> Html:
    return render("sign-in.html")


@page_at("/static/{name:str}", opt=PUBLIC, cache_control=CacheControlHeader(max_age=300))
def static(name: FromPath[str]) -> Response[bytes]:
    if name not in STATIC:
        raise NotFoundException
    return Response(STATIC[name].read_bytes(), media_type=mimetypes.guess_type(name)[0])


def _on_offer(desk: Desk, project: Project | None) -> dict[str, Any]:
    """A fault in one project's files is shown beside the choice of project, not in its place."""
    try:
        actions = [found.action for found in desk.app.actions.list(project)]
        return {"actions": actions, "agents": desk.agents(project) if project else []}
    except CleverAgentsError as error:
        return {"fault": str(error)}


def _with_change(desk: Desk, plan_id: str, digest: str) -> Plan:
    plan = desk.app.plans.get_plan(plan_id)
    if plan.change_digest != digest:
        raise StaleError("The plan has a different change now.", hint="Reload the page.")
    return plan


ROUTES = [inbox, plan_page, later_files, file_diff, new_plan, profiles, sign_in_form, static]
