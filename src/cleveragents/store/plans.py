"""Plans. Each is one JSON document, beside the columns that lists and queues need."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from cleveragents.domain.plan import Plan
from cleveragents.domain.state import Applied
from cleveragents.store.database import Table

INSERT = (
    "INSERT INTO plans (updated_at, standing, owner, body, id, project_key, machine) "
    "VALUES (?, ?, ?, ?, ?, ?, ?)"
)
UPDATE = "UPDATE plans SET updated_at = ?, standing = ?, owner = ?, body = ? WHERE id = ?"
PAGE_ROWS = 500
NO_LIMIT = 2**62


class Standing(StrEnum):
    """What a plan needs next. A stopped plan is errored or paused.

    Of the terminal plans, a finished one holds contents that can be collected, and a shelved one
    holds work that may exist nowhere else: the agent's that is not applied, or the person's that
    the change overwrote.
    """

    RUNNABLE = "runnable"
    RUNNING = "running"
    WAITING = "waiting"
    STOPPED = "stopped"
    FINISHED = "finished"
    SHELVED = "shelved"
    COLLECTED = "collected"


OPEN = (Standing.RUNNABLE, Standing.RUNNING, Standing.WAITING, Standing.STOPPED)


class PlanFilter(NamedTuple):
    """Which plans to list, newest first. `before` is the id of the last plan of the page before."""

    project_key: str | None = None
    standings: tuple[Standing, ...] = ()
    before: str | None = None
    limit: int | None = None


class PlanTable(Table):
    def insert(self, plan: Plan) -> None:
        self._database.rows(
            INSERT, [*_values(plan), plan.id, plan.project.key, plan.project.machine]
        )

    def update(self, plan: Plan) -> None:
        self._database.rows(UPDATE, [*_values(plan), plan.id])

    def get(self, plan_id: str, *, lock: bool = False) -> Plan | None:
        """With `lock`, nobody else changes the plan until this transaction ends."""
        suffix = " FOR UPDATE" if lock and self._database.dialect == "postgresql" else ""
        body = self._value(f"SELECT body FROM plans WHERE id = ?{suffix}", plan_id)
        return _decode(body) if body else None

    def ids_starting(self, prefix: str, limit: int) -> list[str]:
        sql = "SELECT id FROM plans WHERE id >= ? AND id < ? ORDER BY id LIMIT ?"
        return [row[0] for row in self._database.rows(sql, [prefix, f"{prefix}g", limit])]

    def matching(self, wanted: PlanFilter) -> list[Plan]:
        return [_decode(body) for (body,) in self._select(wanted)]

    def each(self, wanted: PlanFilter) -> Iterator[Plan]:
        """Every matching plan, read a page at a time."""
        size = min(wanted.limit or PAGE_ROWS, PAGE_ROWS)
        while page := self.matching(wanted._replace(limit=size)):
            yield from page
            wanted = wanted._replace(before=page[-1].id)

    def owners(self) -> list[tuple[str, str]]:
        """The id and owner of each plan that a process owns."""
        sql = "SELECT id, owner FROM plans WHERE standing = ?"
        return [(row[0], row[1]) for row in self._database.rows(sql, [Standing.RUNNING.value])]

    def open_project_keys(self) -> set[str]:
        """The projects that have an unfinished plan."""
        marks = ", ".join("?" * len(OPEN))
        sql = f"SELECT DISTINCT project_key FROM plans WHERE standing IN ({marks})"
        return {key for (key,) in self._database.rows(sql, [each.value for each in OPEN])}

    def runnable_on(self, machine: str | None, before: float, limit: int) -> list[Plan]:
        """The oldest runnable plans of that machine, or of none, untouched since `before`."""
        sql = (
            "SELECT body FROM plans WHERE standing = ? AND COALESCE(machine, '') = ? "
            "AND updated_at < ? ORDER BY position LIMIT ?"
        )
        rows = self._database.rows(sql, [Standing.RUNNABLE.value, machine or "", before, limit])
        return [_decode(body) for (body,) in rows]

    def count(self, standing: Standing) -> int:
        count: int = self._value("SELECT COUNT(*) FROM plans WHERE standing = ?", standing.value)
        return count

    def unchanged_since(self, standing: Standing) -> float | None:
        """The earliest time at which a plan of that standing last changed."""
        sql = "SELECT MIN(updated_at) FROM plans WHERE standing = ?"
        since: float | None = self._value(sql, standing.value)
        return since

    def oldest(self, standing: Standing, before: float, limit: int = NO_LIMIT) -> list[str]:
        """Among the `limit` oldest plans of that standing, those untouched since `before`."""
        sql = (
            "SELECT id FROM (SELECT id, updated_at FROM plans WHERE standing = ? "
            "ORDER BY position LIMIT ?) AS oldest WHERE updated_at < ?"
        )
        return [row[0] for row in self._database.rows(sql, [standing.value, limit, before])]

    def _select(self, wanted: PlanFilter) -> list[tuple[Any, ...]]:
        conditions: dict[str, tuple[str, ...]] = {"1 = 1": ()}
        if wanted.project_key:
            # Open plans are few beside a project's whole history, so they are found by standing:
            # no index serves an expression.
            only_open = wanted.standings and set(wanted.standings) <= set(OPEN)
            project = "project_key || ''" if only_open else "project_key"
            conditions[f"{project} = ?"] = (wanted.project_key,)
        if wanted.standings:
            marks = ", ".join("?" * len(wanted.standings))
            conditions[f"standing IN ({marks})"] = tuple(map(str, wanted.standings))
        if wanted.before:
            conditions["position < (SELECT position FROM plans WHERE id = ?)"] = (wanted.before,)
        sql = f"SELECT body FROM plans WHERE {' AND '.join(conditions)} ORDER BY position DESC"
        parameters = [value for values in conditions.values() for value in values]
        return self._database.rows(f"{sql} LIMIT ?", [*parameters, wanted.limit or NO_LIMIT])


def standing_of(plan: Plan) -> Standing:
    state = plan.state
    if state.owner:
        return Standing.RUNNING
    if state.question:
        return Standing.WAITING
    if state.collected:
        return Standing.COLLECTED
    if plan.is_terminal:
        return Standing.SHELVED if _may_hold_only_copy(plan) else Standing.FINISHED
    return Standing.RUNNABLE if plan.is_runnable else Standing.STOPPED


def _may_hold_only_copy(plan: Plan) -> bool:
    if not (plan.revision and plan.revision.files):
        return any(revision.files for revision in plan.revisions)
    is_whole = isinstance(plan.state, Applied) and not plan.state.landed.partial
    return not is_whole or bool(plan.revision.discards) or plan.revision.overwrites_uncommitted


def _values(plan: Plan) -> list[Any]:
    body = msgspec.json.encode(plan).decode()
    return [plan.updated_at, standing_of(plan).value, plan.state.owner, body]


def _decode(body: str) -> Plan:
    return msgspec.json.decode(body, type=Plan)
