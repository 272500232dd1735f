"""One lifecycle in each library: Strategize, wait, Execute, wait, Apply. See lifecycle.py.

python benchmarks/lifecycle_contenders.py NAME, in an empty folder, prints the mean cost of one.
Each contender sets itself up, and returns a function that runs a lifecycle and checks its course.
"""

import json
import sqlite3
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import TypedDict

from harness import require, run, timed

WARM_UPS, LIFECYCLES = 20, 100
PHASES = ["strategize", "execute", "apply"]
FULL = 2  # SQLite's `synchronous`: each commit is on the disk before it returns.

Lifecycle = Callable[[], None]


def cleveragents() -> Lifecycle:
    from cleveragents import CleverAgents, Settings

    run("git", "init", "repo")
    run("git", "-C", "repo", "commit", "--allow-empty", "--message", "Start")
    app = CleverAgents(Settings(home="state", default_automation_profile="manual"))
    app.projects.add("api", "repo")
    app.actions.create({"name": "local/nothing", "task": "Do nothing", "command": "true"})
    require(
        app.installation.store.database.rows("PRAGMA synchronous") == [(FULL,)], "it does not sync"
    )
    plans = app.plans

    def lifecycle() -> None:
        plan_id = plans.use_action("local/nothing", "api").id
        plans.start_strategize(plan_id)
        require(plans.complete_strategize(plan_id).waiting_on, "it did not wait")
        plans.execute_plan(plan_id)
        plans.start_execute(plan_id)
        require(plans.complete_execute(plan_id).waiting_on, "it did not wait")
        require(plans.apply_plan(plan_id).processing_state == "applied", "it did not finish")

    return lifecycle


def langgraph(durability: str = "sync") -> Lifecycle:
    """With "sync" each step is stored before the next begins, as ours is. "exit" stores least."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        done: list[str]

    builder = StateGraph(State).add_sequence(
        [(phase, lambda state, phase=phase: {"done": [*state["done"], phase]}) for phase in PHASES]
    )
    connection = sqlite3.connect("state.db", check_same_thread=False)
    saver = SqliteSaver(connection)
    saver.setup()
    require(connection.execute("PRAGMA synchronous").fetchone() == (FULL,), "it does not sync")
    # Interrupts that are declared cost less than `interrupt()`, which runs its node twice.
    graph = builder.add_edge(START, PHASES[0]).compile(saver, interrupt_before=PHASES[1:])

    def lifecycle() -> None:
        thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
        for reached, given in enumerate([{"done": []}, None, None], start=1):
            state = graph.invoke(given, thread, durability=durability)
            require(state["done"] == PHASES[:reached], f"it stopped at {state}")

    return lifecycle


def dbos() -> Lifecycle:
    """A waiting workflow polls. The approvals are sent at once, so that it waits least."""
    from dbos import DBOS

    DBOS(
        config={
            "name": "lifecycle",
            "system_database_url": "sqlite:///state.db",
            "notification_listener_polling_interval_sec": 0.01,
            "log_level": "ERROR",
        }
    )

    @DBOS.step()
    def step(phase: str) -> str:
        return phase

    @DBOS.workflow()
    def workflow() -> list[str]:
        return [step(PHASES[0]), *(step(phase) for phase in PHASES[1:] if DBOS.recv(phase))]

    def lifecycle() -> None:
        handle = DBOS.start_workflow(workflow)
        for phase in PHASES[1:]:
            DBOS.send(handle.workflow_id, True, phase)
        require(handle.get_result() == PHASES, "it did not finish")

    DBOS.launch()
    return lifecycle


def sqlite() -> Lifecycle:
    """The floor: a guarded update and an event for each of our seven calls, and no rules."""
    database = sqlite3.connect("state.db", isolation_level="IMMEDIATE")
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE plans (id TEXT PRIMARY KEY, state INTEGER);"
        "CREATE TABLE events (plan_id TEXT, at REAL, state INTEGER)"
    )
    move = (
        "INSERT INTO plans VALUES (?, ?) ON CONFLICT DO UPDATE SET state = excluded.state "
        "WHERE state = excluded.state - 1"
    )

    def lifecycle() -> None:
        plan_id = uuid.uuid4().hex
        for state in range(7):
            with database:
                require(database.execute(move, (plan_id, state)).rowcount, "it did not move")
                database.execute(
                    "INSERT INTO events VALUES (?, ?, ?)", (plan_id, time.time(), state)
                )

    return lifecycle


CONTENDERS = {each.__name__: each for each in (cleveragents, langgraph, dbos, sqlite)}
CONTENDERS["langgraph_on_exit"] = partial(langgraph, "exit")


def main() -> None:
    lifecycle = CONTENDERS[sys.argv[1]]()
    for _ in range(WARM_UPS):
        lifecycle()
    with timed() as sample:
        for _ in range(LIFECYCLES):
            lifecycle()
    print(json.dumps({unit: total / LIFECYCLES for unit, total in sample.items()}))


if __name__ == "__main__":
    main()
