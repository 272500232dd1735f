"""The migration to format 2, in which a plan is its request, one tagged state and its revisions.

This works on plain JSON, so that it stays the same when the domain's types change.
"""

import json
from typing import Any

from cleveragents.store.database import Database

Json = dict[str, Any]

_REQUEST = "project task agent author created_at action arguments folder policy"
_CONTROLS = "autonomy limits paused before_pause granted"
_WORK = """strategy strategy_rewritten messages answered_step repair_rounds restarts
    workspace_claim confined used_network spend seconds_before_retry"""
_UNUSED_COLUMNS = "project title automation_profile phase processing_state waiting_on paused"
_UNEXAMINED = "an earlier version made it, and did not look for secrets or discarded work"
# Only a change that landed earns trust.
_WITHDRAW_APPROVAL = (
    "DELETE FROM answers WHERE plan_id = ? AND gate = 'select_tool' AND approved = 1"
)


def upgrade(database: Database) -> None:
    database.rows(
        "CREATE TABLE shown (plan_id TEXT NOT NULL, person TEXT NOT NULL, question TEXT, "
        "change TEXT, PRIMARY KEY (plan_id, person))"
    )
    database.rows("CREATE TABLE last_machine (id TEXT NOT NULL)")
    database.rows("ALTER TABLE trusted_files ADD COLUMN settings TEXT")
    for column in _UNUSED_COLUMNS.split():
        database.rows(f"ALTER TABLE plans DROP COLUMN {column}")
    if database.dialect == "postgresql":
        database.rows("DROP FUNCTION IF EXISTS wake_workers CASCADE")
    page = (
        "SELECT position, standing, body FROM plans WHERE position > ? ORDER BY position LIMIT 500"
    )
    position = 0
    while rows := database.rows(page, [position]):
        for position, standing, body in rows:
            old = json.loads(body)
            if standing == "finished" and _may_overwrite(old):
                standing = "shelved"
            sql = "UPDATE plans SET standing = ?, body = ? WHERE position = ?"
            database.rows(sql, [standing, json.dumps(_plan(old)), position])
            if not old.get("landing", {}).get("paths"):
                database.rows(_WITHDRAW_APPROVAL, [old["id"]])


def _may_overwrite(old: Json) -> bool:
    """Format 1 did not record what a change did to uncommitted work."""
    return any(file["status"] != "added" for file in old.get("proposal", {}).get("files", ()))


def _was_refused_at_apply(old: Json) -> bool:
    message: str = old.get("fault", {}).get("message", "")
    return message.startswith("The select_tool gate is closed")


def _plan(old: Json) -> Json:
    checks = [_some(check, "command folder") for check in old.get("checks", ())]
    return _some(old, "id decision questions_asked updated_at") | {
        "request": _some(old, _REQUEST) | {"checks": checks},
        "state": _state(old),
        "revisions": [_revision(old)] if "proposal" in old else [],
        "controls": _some(old, _CONTROLS),
        "work": _some(old, _WORK),
    }


def _revision(old: Json) -> Json:
    proposal, checks = old["proposal"], old.get("checks", [])
    revision = _some(proposal, "digest files report left_out unplanned") | {
        "author": "agent",
        "reasons_to_ask": proposal.get("holds", []),
        "overwrites_uncommitted": _may_overwrite(old),
    }
    if "landing" not in old and proposal.get("files"):
        revision["reasons_to_always_ask"] = [_UNEXAMINED]
    if proposal.get("set_aside"):
        return revision | {"status": "set_aside"}
    if any(check["passed"] is not None for check in checks):
        run = {"purpose": "execute", "tree": proposal.get("checked_tree"), "checks": checks}
        return revision | {"status": "finished", "runs": [run]}
    is_finished = old.get("phase") == "apply" or old.get("processing_state") == "complete"
    is_finished = is_finished or _was_refused_at_apply(old)
    return revision | {"status": "finished" if is_finished else "partial"}


def _state(old: Json) -> Json:
    phase, processing = old.get("phase", "strategize"), old.get("processing_state", "queued")
    question, fault = old.get("question"), _fault(old.get("fault"))
    if question and "selection" in old:
        question = question | {"selection": old["selection"]}
    ended = _some(old, "collected")
    if processing == "cancelled":
        return {"type": "Cancelled", "phase": phase} | ended
    if processing == "errored":
        return {
            "type": "Errored",
            "phase": "execute" if phase == "apply" else phase,
            "fault": fault,
            "at_apply": _was_refused_at_apply(old),
        }
    if processing in ("applied", "reverted"):
        state = {"type": processing.capitalize(), "landed": _landed(old["landing"]), "fault": fault}
        if processing == "applied":
            state |= {"question": question, "failure": _failure(old["landing"])}
        return state | ended
    if phase == "apply":
        return _operation_state(old)
    if processing == "processing":
        return {"type": "Running", "phase": phase, "owner": old["owner"], "question": question}
    if question:
        return {"type": "Waiting", "phase": phase, "question": question, "fault": fault}
    return {"type": "Queued", "phase": phase}


def _operation_state(old: Json) -> Json:
    journal, landing = old.get("journal"), old.get("landing")
    if landing and not journal:
        return {"type": "AfterApply", "landed": _landed(landing), "owner": old["owner"]}
    by_person = not old.get("decision", {}).get("passes")
    operation: Json = {"type": "apply", "selection": old.get("selection", {}), "branch": None}
    if landing:
        operation = {"type": "revert", "landed": _landed(landing), "failure": _failure(landing)}
    state: Json = {"type": "OperationQueued", "operation": operation | {"by_person": by_person}}
    if "owner" in old:
        state |= {"type": "Operating", "owner": old["owner"]}
    if journal:
        state["intent"] = {"result": _landed(journal)} | _some(journal, "parent pack")
        if journal.get("written") and "commit" not in journal:
            # Nothing tells its files from a person's, so they stay, as an uncommitted Apply.
            state["intent"]["result"] |= {"to": "files", "branch": None}
            state["intent"]["written"] = len(journal.get("paths", ()))
    return state


def _landed(landing: Json) -> Json:
    return _some(landing, "to paths partial commit branch folders")


def _failure(landing: Json) -> Json | None:
    return {"message": landing["failure"]} if "failure" in landing else None


def _fault(fault: Json | None) -> Json | None:
    """The hints of format 1 were written for a terminal."""
    return fault and _some(fault, "message keeps_work") | {"terminal_hint": fault.get("hint")}


def _some(document: Json, keys: str) -> Json:
    return {key: document[key] for key in keys.split() if key in document}
