"""Reading plans and moving them. A request only queues work, which the server or a worker runs."""

import asyncio
import os
from functools import partial
from typing import Annotated

from litestar import Response, get, post
from litestar.concurrency import sync_to_thread
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter
from msgspec import Struct

from cleveragents.domain.errors import UsageError
from cleveragents.domain.gate import Decision
from cleveragents.domain.operation import Revert, Selection
from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Phase
from cleveragents.presentation.view import PlanView
from cleveragents.server.api import bodies
from cleveragents.server.callers import AnyRequest, CallersSession, Session
from cleveragents.services.queries import Tray
from cleveragents.services.scheduling.scheduler import Place

POLL_SECONDS = 0.05
PLAN = "/plans/{plan_id:str}"
read = partial(get, sync_to_thread=True, tags=["plans"])
move = partial(post, sync_to_thread=True, tags=["plans"], status_code=200)
awaited = partial(post, tags=["plans"], status_code=200)


class PlanPage(Struct, frozen=True):
    plans: list[PlanView]
    next: str | None


@read("/plans")
def list_plans(
    session: CallersSession,
    tray: FromQuery[Tray | None] = None,
    project: FromQuery[str | None] = None,
    before: FromQuery[str | None] = None,
    limit: Annotated[int, QueryParameter(ge=1, le=200)] = 50,
) -> PlanPage:
    """Plans, newest first. For the following page, pass `next` as `before`."""
    within = session.app.projects.get(project) if project else None
    found = session.app.queries.page(tray, limit, before=before, project=within)
    return PlanPage([session.view(plan) for plan in found.plans], found.next)


@move("/plans", status_code=201)
def start_plan(session: CallersSession, data: JSONBody[bodies.NewPlan]) -> PlanView:
    """Queue a task or an action."""
    options = data.given("project", "task", "action", "arguments")
    starter, caller, project = session.app.starter, session.caller, data.project
    if caller.is_admin and not os.path.isabs(project):
        session.app.projects.get(project)  # It must be a name: a caller has no current folder.
    if data.action is not None and data.task is None:
        return session.view(
            starter.from_action(caller, data.action, project, data.arguments, options)
        )
    if data.task is not None and data.action is None and not data.arguments:
        return session.view(starter.from_task(caller, data.task, project, options))
    raise UsageError("Give either a `task`, or an `action` with its `arguments`.")


@read(PLAN)
def get_plan(session: CallersSession, plan_id: FromPath[str]) -> PlanView:
    """One plan, by its id or a unique prefix."""
    return session.view(session.app.queries.get(plan_id))


@read(f"{PLAN}/diff", media_type="text/plain")
def get_diff(session: CallersSession, plan_id: FromPath[str]) -> Response[bytes]:
    """The change, as a patch that `git apply` accepts."""
    plan = session.app.queries.get(plan_id)
    headers = {"Content-Disposition": f'attachment; filename="{plan.id}.patch"'}
    return Response(session.app.changes.patch(plan), headers=headers, media_type="text/plain")


@read(f"{PLAN}/output", media_type="text/plain")
def get_output(session: CallersSession, plan_id: FromPath[str]) -> str:
    """The end of what the agent and the checks printed."""
    return session.app.ledger.output(session.app.queries.get(plan_id).id).tail


@read(f"{PLAN}/checks/{{number:int}}/output", media_type="text/plain")
def get_check_output(session: CallersSession, plan_id: FromPath[str], number: FromPath[int]) -> str:
    """All that one check printed in its latest run. They count from 1."""
    return session.app.ledger.check_output(session.app.queries.get(plan_id).id, number)


@read(f"{PLAN}/decision")
def get_decision(session: CallersSession, plan_id: FromPath[str]) -> Decision | None:
    """What the profile made of the latest gate, with the reasons behind the confidence."""
    return session.app.queries.get(plan_id).decision


@awaited(f"{PLAN}/approve")
async def approve(
    request: AnyRequest,
    session: CallersSession,
    plan_id: FromPath[str],
    data: JSONBody[bodies.Approval],
) -> PlanView:
    """Say yes at the waiting gate. 409 if `digest` is not that of what the gate shows now."""
    hunks = {path: tuple(numbers) for path, numbers in (data.hunks or {}).items()}
    selection = Selection(data.to, tuple(data.only or ()), hunks, data.skip_checks)
    answer = partial(session.app.commands.approve, selection=selection, always=data.always)
    plan = await sync_to_thread(answer, session.caller, plan_id, data.digest)
    if isinstance(plan.state.operation, Revert):
        return await _outcome(request, session, plan)
    return await sync_to_thread(session.view, plan)


@move(f"{PLAN}/reject")
def reject(
    session: CallersSession, plan_id: FromPath[str], data: JSONBody[bodies.Refusal]
) -> PlanView:
    """End the plan and keep its diff. At the revert gate, keep the change."""
    return session.view(
        session.app.commands.reject(session.caller, plan_id, data.digest, data.reason)
    )


@move(f"{PLAN}/deny")
def deny(
    session: CallersSession, plan_id: FromPath[str], data: JSONBody[bodies.Refusal]
) -> PlanView:
    """Say no to the waiting step. The agent reads the reason and goes on."""
    return session.view(
        session.app.commands.deny(session.caller, plan_id, data.digest, data.reason)
    )


@move(f"{PLAN}/revise")
def revise(
    session: CallersSession, plan_id: FromPath[str], data: JSONBody[bodies.Revision]
) -> PlanView:
    """Send the strategy or the change back to the agent."""
    return session.view(
        session.app.commands.revise(session.caller, plan_id, data.digest, data.feedback)
    )


@move(f"{PLAN}/strategy")
def edit_strategy(
    session: CallersSession, plan_id: FromPath[str], data: JSONBody[bodies.NewStrategy]
) -> PlanView:
    """Replace the waiting strategy, which then needs an approval of its own."""
    return session.view(
        session.app.commands.edit_strategy(session.caller, plan_id, data.digest, data.strategy)
    )


@move(f"{PLAN}/retry")
def retry(
    session: CallersSession, plan_id: FromPath[str], data: JSONBody[bodies.Retry]
) -> PlanView:
    """Redo the current phase on today's files."""
    return session.view(
        session.app.commands.retry(session.caller, plan_id, fresh=data.fresh, **data.given("fresh"))
    )


@awaited(f"{PLAN}/revert")
async def revert(request: AnyRequest, session: CallersSession, plan_id: FromPath[str]) -> PlanView:
    """Take out what the plan landed. This one returns when it is done."""
    plan = await sync_to_thread(session.app.commands.revert, session.caller, plan_id)
    return await _outcome(request, session, plan)


@move(f"{PLAN}/cancel")
def cancel(session: CallersSession, plan_id: FromPath[str]) -> PlanView:
    """End the plan, and stop its agent."""
    return session.view(session.app.commands.cancel(session.caller, plan_id))


@move(f"{PLAN}/pause")
def pause(session: CallersSession, plan_id: FromPath[str]) -> PlanView:
    """Stop the agent at its next step, and ask at every gate."""
    return session.view(session.app.commands.pause(session.caller, plan_id))


@awaited(f"{PLAN}/resume")
async def resume(
    request: AnyRequest,
    session: CallersSession,
    plan_id: FromPath[str],
    data: JSONBody[bodies.Resumption],
) -> PlanView:
    """Lift a pause, and pass the waiting gate if the profile now does."""
    profile = data.automation_profile
    plan = await sync_to_thread(session.app.commands.resume, session.caller, plan_id, profile)
    return await _outcome(request, session, plan)


@move(f"{PLAN}/automation")
def set_automation(
    session: CallersSession, plan_id: FromPath[str], data: JSONBody[bodies.NewAutomation]
) -> PlanView:
    """Give the plan another profile or level. This moves nothing by itself."""
    return session.view(
        session.app.commands.set_automation(session.caller, plan_id, data.automation_profile)
    )


async def _outcome(request: AnyRequest, session: Session, plan: Plan) -> PlanView:
    """The plan once its queued Apply or Revert has ended, if anyone is there to run it.

    The wait holds no thread, and the operation goes on if the request is dropped.
    """
    app, is_revert = session.app, isinstance(plan.state.operation, Revert)
    has_runner = app.scheduler.place(plan) is not Place.HERE
    while has_runner and plan.phase is Phase.APPLY and plan.is_under_way:
        if request.app.state.stopping.is_set() or await sync_to_thread(app.scheduler.warning, plan):
            break
        await asyncio.sleep(POLL_SECONDS)
        plan = await sync_to_thread(app.ledger.get, plan.id)
    if is_revert and plan.state.fault:
        raise plan.state.fault.as_error()
    return await sync_to_thread(session.view, plan)


ROUTES = [
    *(list_plans, start_plan, get_plan, get_diff, get_output, get_check_output, get_decision),
    *(approve, reject, deny, revise, edit_strategy),
    *(retry, revert, cancel, pause, resume, set_automation),
]
