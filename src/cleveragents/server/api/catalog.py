"""What plans are started from: projects, actions and profiles."""

from litestar import delete, get, post, put
from litestar.params import FromPath, FromQuery, JSONBody

from cleveragents.domain.access import Caller
from cleveragents.domain.action import Action
from cleveragents.domain.profile import AutomationProfile
from cleveragents.domain.project import Project
from cleveragents.server.api.bodies import NewProfile
from cleveragents.server.callers import CallersDesk

CUSTOM = "/profiles/{namespace:str}/{name:str}"


@get("/me", sync_to_thread=False, tags=["catalog"])
def get_caller(desk: CallersDesk) -> Caller:
    """The name and role of the token."""
    return desk.caller


@get("/projects", sync_to_thread=True, tags=["catalog"])
def list_projects(desk: CallersDesk) -> list[Project]:
    """The named projects."""
    return desk.app.projects.list()


@get("/actions", sync_to_thread=True, tags=["catalog"])
def list_actions(desk: CallersDesk, project: FromQuery[str | None] = None) -> list[Action]:
    """The built-in actions and the user's, with those of a named project if one is given."""
    within = desk.app.projects.get(project) if project else None
    return [found.action for found in desk.app.actions.list(within)]


@get("/profiles", sync_to_thread=True, tags=["catalog"])
def list_profiles(desk: CallersDesk) -> list[AutomationProfile]:
    """The built-in profiles from strictest to loosest, then the custom ones."""
    return desk.app.profiles.list_profiles()


@post("/profiles", sync_to_thread=True, tags=["catalog"])
def create_profile(desk: CallersDesk, data: JSONBody[NewProfile]) -> AutomationProfile:
    """Store a custom profile. What is left out comes from the one that it `extends`."""
    return desk.create_profile(data.given())


@put(CUSTOM, sync_to_thread=True, tags=["catalog"])
def update_profile(
    desk: CallersDesk, namespace: FromPath[str], name: FromPath[str], data: JSONBody[NewProfile]
) -> AutomationProfile:
    """Replace a custom profile. 409 if `schema_version` is given and is not the current one."""
    return desk.update_profile(f"{namespace}/{name}", data.given())


@delete(CUSTOM, sync_to_thread=True, tags=["catalog"])
def delete_profile(desk: CallersDesk, namespace: FromPath[str], name: FromPath[str]) -> None:
    """Delete a custom profile. Plans that use it go on as they are."""
    desk.delete_profile(f"{namespace}/{name}")


ROUTES = [
    *(get_caller, list_projects, list_actions),
    *(list_profiles, create_profile, update_profile, delete_profile),
]
