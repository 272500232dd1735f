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
from cleveragents.presentation.next_steps import offered, plan_hint
from cleveragents.server.callers import PUBLIC, CallersSession, Session
from cleveragents.server.pages import diff
from cleveragents.server.pages.rendering import Html, render
from cleveragents.services.queries import Tray

page_at = partial(get, sync_to_thread=True, media_type="text/html")

INBOX_ROWS = {Tray.WAITING: 20, Tray.STOPPED: 5, Tray.ACTIVE: 10, Tray.ENDED: 5}
TRAY_ROWS = 50
# The page fetches the rest, so that its first paint does not wait on the size of the change.
FIRST_FILES = 8
LATEST_EVENTS = 40
STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}


@page_at("/")
def inbox(
    session: CallersSession,
    tray: FromQuery[Tray | None] = None,
    before: FromQuery[str | None] = None,
) -> Html:
    wanted = {tray: TRAY_ROWS} if tray else INBOX_ROWS
    pages = {
        each: session.app.queries.page(each, rows, before=before) for each, rows in wanted.items()
    }
    return render("inbox.html", me=session.caller, pages=pages, only=tray)


@page_at("/plans/{plan_id:str}")
def plan_page(
    session: CallersSession, plan_id: FromPath[str], log: FromQuery[bool] = False
) -> Html:
    app = session.app
    plan = app.queries.get(plan_id)
    events = app.ledger.events(plan.id)
    profile = app.profiles.capped(plan.controls.autonomy, plan.request.policy.ceiling).profile
    return render(
        "plan.html",
        me=session.caller,
        plan=plan,
        profile=profile,
        can=offered(plan, session.allowed(plan)),
        hint=plan_hint(plan),
        profiles=app.profiles.list_profiles(),
        output=app.ledger.output(plan.id).tail,
        events=events if log else events[-LATEST_EVENTS:],
        earlier=0 if log else max(len(events) - LATEST_EVENTS, 0),
        files=diff.entries(plan, stop=FIRST_FILES),
    )


@page_at("/plans/{plan_id:str}/changes/{digest:str}/files")
def later_files(session: CallersSession, plan_id: FromPath[str], digest: FromPath[str]) -> Html:
    plan = _with_change(session, plan_id, digest)
    return render("files.html", plan=plan, files=diff.entries(plan, start=FIRST_FILES))


@page_at("/plans/{plan_id:str}/changes/{digest:str}/files/{position:int}")
def file_diff(
    session: CallersSession, plan_id: FromPath[str], digest: FromPath[str], position: FromPath[int]
) -> Html:
    plan = _with_change(session, plan_id, digest)
    file, patch = (
        session.app.changes.file(plan, position),
        session.app.changes.file_patch(plan, position),
    )
    _with_change(session, plan_id, digest)  # It may have been replaced while it was being read.
    choice = diff.choice_of(plan)
    taken = choice.hunks.get(plan.files[position]) if choice else None
    return render("diff.html", plan=plan, shown=diff.file_rows(file, patch, taken))


@page_at("/new")
def new_plan(session: CallersSession, project: FromQuery[str | None] = None) -> Html:
    app = session.app
    projects = {each.name: each for each in app.projects.list()}
    here = app.projects.here() if session.caller.is_admin else None
    if here and here not in projects.values():
        projects[here.location] = here
    chosen = project if project in projects else next(iter(projects), None)
    return render(
        "new.html",
        me=session.caller,
        projects=projects,
        chosen=chosen,
        **_on_offer(session, projects[chosen] if chosen else None),
        profiles=app.profiles.list_profiles(),
    )


@page_at("/profiles")
def profiles(session: CallersSession) -> Html:
    return render("profiles.html", me=session.caller, profiles=session.app.profiles.list_profiles())


@page_at("/sign-in", opt=PUBLIC)
def sign_in_form() -> Html:
    return render("sign-in.html")


@page_at("/static/{name:str}", opt=PUBLIC, cache_control=CacheControlHeader(max_age=300))
def static(name: FromPath[str]) -> Response[bytes]:
    if name not in STATIC:
        raise NotFoundException
    return Response(STATIC[name].read_bytes(), media_type=mimetypes.guess_type(name)[0])


def _on_offer(session: Session, project: Project | None) -> dict[str, Any]:
    """A fault in one project's files is shown beside the choice of project, not in its place."""
    try:
        actions = [found.action for found in session.app.actions.list(project)]
        return {
            "actions": actions,
            "agents": session.app.starter.configured_agents(project) if project else [],
        }
    except CleverAgentsError as error:
        return {"fault": f"{error.message} {error.hint or ''}"}


def _with_change(session: Session, plan_id: str, digest: str) -> Plan:
    plan = session.app.queries.get(plan_id)
    if not plan.revision or plan.revision.digest != digest:
        raise StaleError("The plan has a different change now.", hint="Reload the page.")
    return plan


ROUTES = [inbox, plan_page, later_files, file_diff, new_plan, profiles, sign_in_form, static]
