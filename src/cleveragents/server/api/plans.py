"""Reading plans and moving them. A move returns at once; the work that it queues runs after."""

from functools import partial
from typing import Annotated

from litestar import Response, get, post
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter
from msgspec import Struct

from cleveragents.domain.gate import Decision
from cleveragents.domain.plan import Selection
from cleveragents.domain.view import PlanView, view
from cleveragents.server.api import bodies
from cleveragents.server.callers import CallersDesk
from cleveragents.services.team.inbox import Tray, page

PLAN = "/plans/{plan_id:str}"
read = partial(get, sync_to_thread=True, tags=["plans"])
move = partial(post, sync_to_thread=True, tags=["plans"], status_code=200)


class PlanPage(Struct, frozen=True):
    plans: list[PlanView]
    next: str | None


@read("/plans")
def list_plans(
    desk: CallersDesk,
    tray: FromQuery[Tray | None] = None,
    project: FromQuery[str | None] = None,
    before: FromQuery[str | None] = None,
    limit: Annotated[int, QueryParameter(ge=1, le=200)] = 50,
) -> PlanPage:
    """Plans, newest first. For the following page, pass `next` as `before`."""
    key = desk.app.projects.get(project).key if project else None
    found = page(desk.app.ledger, tray, limit, before=before, project_key=key)
    return PlanPage([view(plan) for plan in found.plans], found.next)


@move("/plans", status_code=201)
def start_plan(desk: CallersDesk, data: JSONBody[bodies.NewPlan]) -> PlanView:
    """Queue a task or an action."""
    options = data.given("project", "task", "action", "arguments")
    return view(desk.start(data.project, data.task, data.action, data.arguments, options))


@read(PLAN)
def get_plan(desk: CallersDesk, plan_id: FromPath[str]) -> PlanView:
    """One plan, by its id or a unique prefix."""
    return view(desk.app.plans.get_plan(plan_id))


@read(f"{PLAN}/diff", media_type="text/plain")
def get_diff(desk: CallersDesk, plan_id: FromPath[str]) -> Response[bytes]:
    """The change, as a patch that `git apply` accepts."""
    plan = desk.app.plans.get_plan(plan_id)
    headers = {"Content-Disposition": f'attachment; filename="{plan.id}.patch"'}
    return Response(desk.app.changes.patch(plan), headers=headers, media_type="text/plain")


@read(f"{PLAN}/output", media_type="text/plain")
def get_output(desk: CallersDesk, plan_id: FromPath[str]) -> str:
    """The end of what the agent and the checks printed."""
    return desk.app.ledger.output(desk.app.plans.get_plan(plan_id).id).tail


@read(f"{PLAN}/decision")
def get_decision(desk: CallersDesk, plan_id: FromPath[str]) -> Decision | None:
    """What the profile made of the latest gate, with the reasons behind the confidence."""
    return desk.app.plans.get_plan(plan_id).decision


@move(f"{PLAN}/approve")
def approve(desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.Approval]) -> PlanView:
    """Say yes at the waiting gate. 409 if `digest` is not that of what the gate shows now."""
    hunks = {path: tuple(numbers) for path, numbers in (data.hunks or {}).items()}
    selection = Selection(data.to, tuple(data.only or ()), hunks, data.skip_checks)
    return view(desk.approve(plan_id, data.digest, selection, always=data.always))


@move(f"{PLAN}/reject")
def reject(desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.Refusal]) -> PlanView:
    """End the plan and keep its diff. At the revert gate, keep the change."""
    return view(desk.reject(plan_id, data.digest, data.reason))


@move(f"{PLAN}/deny")
def deny(desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.Refusal]) -> PlanView:
    """Say no to the waiting step. The agent reads the reason and goes on."""
    return view(desk.deny(plan_id, data.digest, data.reason))


@move(f"{PLAN}/revise")
def revise(desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.Revision]) -> PlanView:
    """Send the strategy or the change back to the agent."""
    return view(desk.revise(plan_id, data.digest, data.feedback))


@move(f"{PLAN}/strategy")
def edit_strategy(
    desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.NewStrategy]
) -> PlanView:
    """Replace the waiting strategy, which then needs an approval of its own."""
    return view(desk.edit_strategy(plan_id, data.digest, data.strategy))


@move(f"{PLAN}/retry")
def retry(desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.Retry]) -> PlanView:
    """Redo the current phase on today's files."""
    return view(desk.retry(plan_id, fresh=data.fresh, **data.given("fresh")))


@move(f"{PLAN}/revert")
def revert(desk: CallersDesk, plan_id: FromPath[str]) -> PlanView:
    """Take out what the plan landed. This one returns when it is done."""
    return view(desk.revert(plan_id))


@move(f"{PLAN}/cancel")
def cancel(desk: CallersDesk, plan_id: FromPath[str]) -> PlanView:
    """End the plan, and stop its agent."""
    return view(desk.cancel(plan_id))


@move(f"{PLAN}/pause")
def pause(desk: CallersDesk, plan_id: FromPath[str]) -> PlanView:
    """Stop the agent at its next step, and ask at every gate."""
    return view(desk.pause(plan_id))


@move(f"{PLAN}/resume")
def resume(
    desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.Resumption]
) -> PlanView:
    """Lift a pause, and pass the waiting gate if the profile now does."""
    return view(desk.resume(plan_id, data.automation_profile))


@move(f"{PLAN}/automation")
def set_automation(
    desk: CallersDesk, plan_id: FromPath[str], data: JSONBody[bodies.NewAutomation]
) -> PlanView:
    """Give the plan another profile or level. This moves nothing by itself."""
    return view(desk.set_automation(plan_id, data.automation_profile))


ROUTES = [
    *(list_plans, start_plan, get_plan, get_diff, get_output, get_decision),
    *(approve, reject, deny, revise, edit_strategy),
    *(retry, revert, cancel, pause, resume, set_automation),
]
