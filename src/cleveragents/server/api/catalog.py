"""What plans are started from: projects, actions and profiles."""

from litestar import delete, get, post, put
from litestar.params import FromPath, FromQuery, JSONBody

from cleveragents.domain.access import Caller
from cleveragents.domain.action import Action
from cleveragents.domain.profile import AutomationProfile
from cleveragents.domain.project import Project
from cleveragents.server.api.bodies import NewProfile
from cleveragents.server.callers import CallersSession

CUSTOM = "/profiles/{namespace:str}/{name:str}"


@get("/me", sync_to_thread=False, tags=["catalog"])
def get_caller(session: CallersSession) -> Caller:
    """The name and role of the token."""
    return session.caller


@get("/projects", sync_to_thread=True, tags=["catalog"])
def list_projects(session: CallersSession) -> list[Project]:
    """The named projects."""
    return session.app.projects.list()


@get("/actions", sync_to_thread=True, tags=["catalog"])
def list_actions(session: CallersSession, project: FromQuery[str | None] = None) -> list[Action]:
    """The built-in actions and the user's, with those of a named project if one is given."""
    within = session.app.projects.get(project) if project else None
    return [found.action for found in session.app.actions.list(within)]


@get("/profiles", sync_to_thread=True, tags=["catalog"])
def list_profiles(session: CallersSession) -> list[AutomationProfile]:
    """The built-in profiles from strictest to loosest, then the custom ones."""
    return session.app.profiles.list_profiles()


@post("/profiles", sync_to_thread=True, tags=["catalog"])
def create_profile(session: CallersSession, data: JSONBody[NewProfile]) -> AutomationProfile:
    """Store a custom profile. What is left out comes from the one that it `extends`."""
    session.caller.require_admin("create a profile")
    return session.app.profiles.create_profile(data.given())


@put(CUSTOM, sync_to_thread=True, tags=["catalog"])
def update_profile(
    session: CallersSession,
    namespace: FromPath[str],
    name: FromPath[str],
    data: JSONBody[NewProfile],
) -> AutomationProfile:
    """Replace a custom profile. 409 if `schema_version` is given and is not the current one."""
    session.caller.require_admin("change a profile")
    return session.app.profiles.update_profile(f"{namespace}/{name}", data.given())


@delete(CUSTOM, sync_to_thread=True, tags=["catalog"])
def delete_profile(session: CallersSession, namespace: FromPath[str], name: FromPath[str]) -> None:
    """Delete a custom profile. Plans that use it go on as they are."""
    session.caller.require_admin("delete a profile")
    session.app.profiles.delete_profile(f"{namespace}/{name}")


ROUTES = [
    *(get_caller, list_projects, list_actions),
    *(list_profiles, create_profile, update_profile, delete_profile),
]
